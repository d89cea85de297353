"""Figs. 4 and 5: pairwise models of words and of spikes, and their energy landscapes."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from dynacomp.papers.stephens.figures.source_data import build_long_table
from dynacomp.plotting import style
from dynacomp.plotting.marks import draw_placeholder

# Draws a dataset on the main and side axes of one row, and returns the plotted arrays.
type RowDrawer = Callable[[Axes, Axes, xr.Dataset], list[xr.DataArray]]

_MODEL_COLOURS = {"observed": style.BLUE, "pairwise": style.VERMILION, "independent": style.GREY}
_MAX_MARKED_NON_WORDS = 100
_MAX_LISTED_NON_WORDS = 12
_MAX_WORD_BASINS = 10
_MAX_WORDS_PER_BASIN = 6
_MAX_SPIKE_BASINS = 4
_MAX_REPEATS = 60


def plot_zipf(words: xr.Dataset | None, groups: xr.Dataset | None) -> style.Plot:
    """Plot Fig. 4 from the results of `word_model` and `group_entropies`."""
    return _plot_rows({"words": (_draw_word_zipf, words), "spikes": (_draw_spike_zipf, groups)})


def plot_landscapes(words: xr.Dataset | None, landscape: xr.Dataset | None) -> style.Plot:
    """Plot Fig. 5 from the results of `word_model` and `spike_landscape`."""
    return _plot_rows(
        {"spikes": (_draw_spike_basins, landscape), "words": (_draw_word_basins, words)}
    )


def _plot_rows(rows: Mapping[str, tuple[RowDrawer, xr.Dataset | None]]) -> style.Plot:
    """Draw the two `rows` as panels A and B. A row whose dataset is None shows a placeholder."""
    is_simulated = any(dataset.simulated for _, dataset in rows.values() if dataset is not None)
    figure = style.create_figure(style.PAGE_IN, 5.2, simulated=is_simulated)
    axes_grid = figure.subplots(2, 2, width_ratios=[2.4, 1])
    plotted_arrays = []
    for (main_axes, side_axes), letter, name in zip(axes_grid, "AB", rows, strict=True):
        draw_row, dataset = rows[name]
        style.set_panel_letter(main_axes, letter)
        if dataset is None:
            draw_placeholder(main_axes, f"This study has no {name}")
            side_axes.set_axis_off()
        else:
            plotted_arrays += draw_row(main_axes, side_axes, dataset)
    return style.Plot(figure, build_long_table(plotted_arrays))


def _draw_word_zipf(main_axes: Axes, side_axes: Axes, words: xr.Dataset) -> list[xr.DataArray]:
    counts, probabilities = words["count"].values, words["probability"].values
    frequencies = np.sort(counts[counts > 0])[::-1] / counts.sum()
    curves = {"observed": frequencies, "pairwise": probabilities}
    plotted_arrays = _draw_rank_curves(main_axes, curves, "words")
    non_word_indices = np.flatnonzero(counts == 0)[:_MAX_MARKED_NON_WORDS]
    main_axes.plot(
        non_word_indices + 1,
        probabilities[non_word_indices],
        "o",
        label="likeliest non-words",
        mfc="none",
        mew=0.5,
        color=style.GREEN,
    )
    non_words = words["word"].values[non_word_indices[:_MAX_LISTED_NON_WORDS]]
    text = "\n".join("  ".join(line) for line in np.array_split(non_words, 2))
    main_axes.text(0.02, 0.04, text, color=style.GREEN, transform=main_axes.transAxes)
    main_axes.set_ylim(bottom=0.1 / counts.sum())
    main_axes.legend(loc="upper right")
    main_axes.set_title(f"{words.tokens:,} words, {words.distinct_words:,} distinct")
    entropy_names = ["S0", "S1", "S2", "Sfull"]
    entropies = [words.attrs[name] for name in entropy_names]
    side_axes.bar_label(side_axes.bar(entropy_names, entropies, color=style.GREY), fmt="%.2f")
    side_axes.set(ylabel="entropy (bits)", title=f"Pairs capture {words.captured:.1%}")
    return [*plotted_arrays, xr.DataArray(entropies, {"entropy": entropy_names}, name="word_bits")]


def _draw_spike_zipf(main_axes: Axes, side_axes: Axes, groups: xr.Dataset) -> list[xr.DataArray]:
    curves = {model: groups["zipf"].sel(model=model).values for model in _MODEL_COLOURS}
    plotted_arrays = _draw_rank_curves(main_axes, curves, "spikes")
    main_axes.set_ylim(0.1 / groups.samples, 1.5)
    main_axes.legend(loc="upper right")
    entropies = groups[["S1", "S2", "Sfull"]].isel(group=0).sel(estimate="corrected")
    text = ", ".join(f"{name} {float(value):.3f}" for name, value in entropies.items())
    main_axes.set_title(f"First group of {groups.group_size} cells: {text} bits")
    captured_fractions = groups["captured"].sel(estimate="corrected", drop=True)
    side_axes.hist(100 * captured_fractions.dropna("group"), 20, color=style.GREY)
    side_axes.set(xlabel="multi-information captured (%)", ylabel="groups")
    side_axes.set_title(f"Pairs capture {groups.attrs['captured']:.1%} on average")
    return [*plotted_arrays, captured_fractions]


def _draw_rank_curves(
    axes: Axes, curves: Mapping[str, np.ndarray], name_prefix: str
) -> list[xr.DataArray]:
    """Draw each model's sorted probabilities in `curves` against rank, on log-log axes."""
    plotted_arrays = []
    for model, probabilities in curves.items():
        ranks, colour = np.arange(len(probabilities)) + 1, _MODEL_COLOURS[model]
        axes.plot(ranks, probabilities, ".", ms=2.5, color=colour, label=model, rasterized=True)
        name = f"{name_prefix}_{model}"
        plotted_arrays.append(xr.DataArray(probabilities, {"rank": ranks}, name=name))
    style.set_log_scale(axes, "x")
    style.set_log_scale(axes, "y")
    axes.set(xlabel="rank", ylabel="probability")
    return plotted_arrays


def _draw_spike_basins(
    main_axes: Axes, side_axes: Axes, landscape: xr.Dataset
) -> list[xr.DataArray]:
    basin_count, repeat_count = landscape.sizes["basin"], landscape.repeats
    if basin_count < 2 or repeat_count < 2:
        draw_placeholder(
            main_axes, f"{basin_count} minima, {repeat_count} repeats: it takes two of each"
        )
        side_axes.set_axis_off()
        return [landscape["share"]]
    probabilities = landscape["probability"].assign_coords(basin=np.arange(basin_count))
    probabilities = probabilities[1 : _MAX_SPIKE_BASINS + 1]
    time_s = landscape.bin_s * np.arange(landscape.sizes["bin"])
    for basin_index, curve in enumerate(probabilities, start=1):
        active_count = int(landscape["minimum"][basin_index].sum())
        reliability = landscape.reliability[basin_index - 1]
        label = f"G{basin_index}: {active_count} cells fire, r = {reliability:.2f}"
        main_axes.plot(time_s, curve, lw=0.7, label=label)
    main_axes.set(xlabel="time in the repeat (s)", ylabel="probability of the basin")
    main_axes.set_ylim(0, 1.3 * float(probabilities.max()))
    main_axes.set_title(f"{landscape.cells} cells, {repeat_count} repeats, {basin_count} minima")
    main_axes.legend(ncols=2, loc="upper center")
    entry_patterns = landscape["entry"][:_MAX_REPEATS]
    side_axes.imshow(
        entry_patterns.T,
        cmap=ListedColormap(["white", "black"]).with_extremes(bad="0.85"),
        vmin=0,
        vmax=1,
        aspect="auto",
        origin="lower",
        interpolation="none",
    )
    side_axes.set(xlabel="repeat (grey: stays out)", ylabel="cell", title="Spikes on entering G1")
    return [probabilities.rename("basin_probability"), entry_patterns]


def _draw_word_basins(main_axes: Axes, side_axes: Axes, words: xr.Dataset) -> list[xr.DataArray]:
    """Draw the energy levels in the deepest basins, omitting labels that would overlap."""
    table = words.to_dataframe()
    table["energy"] = -np.log(table["probability"])
    minima = table.index[table.index == table["basin"]][:_MAX_WORD_BASINS]
    plotted_words = table[table["basin"].isin(minima)].groupby("basin").head(_MAX_WORDS_PER_BASIN)
    min_energy = plotted_words["energy"].min()
    for position, minimum in enumerate(minima, start=1):
        energies = plotted_words.loc[plotted_words["basin"] == minimum, "energy"]
        main_axes.hlines(energies, position - 0.45, position - 0.15, color=style.BLACK, lw=0.8)
        last_label_energy = -np.inf
        for word, energy in energies[energies < min_energy + 7.8].items():
            if energy - last_label_energy > 0.35:
                main_axes.text(position - 0.1, energy, word, va="center", fontsize=6)
                last_label_energy = energy
    main_axes.set(xlabel="basin", ylabel="energy, -ln P", xticks=np.arange(len(minima)) + 1)
    main_axes.set(xlim=(0.4, len(minima) + 0.6), ylim=(min_energy - 0.5, min_energy + 8))
    main_axes.set_title(f"The deepest of {words.minima} basins among words")
    basin_weights = table.groupby("basin")["probability"].sum().sort_values(ascending=False)
    side_axes.plot(np.arange(len(basin_weights)) + 1, basin_weights, ".", color=style.BLACK)
    style.set_log_scale(side_axes, "y")
    side_axes.set(xlabel="basin, by weight", ylabel="probability")
    side_axes.set_title(f"{words.basin_entropy_bits:.2f} of {words.S2:.2f} bits in basins")
    return [
        plotted_words["energy"].to_xarray(),
        basin_weights.rename("basin_weight").rename_axis("word").to_xarray(),
    ]
