"""Figs. 4 and S3 to S5, and the loss of each class of automata against training length.

Each box plot summarises the rules of one class. Each rule is averaged over its starts and seeds.
"""

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.core.scores import ScoreName
from dynacomp.papers.li.figures.simulation_panels import (
    MSE_LABEL,
    UNEXPLAINED_COLUMN,
    MosaicFigure,
    add_unexplained_fraction,
    compute_mean_and_sem,
    draw_automaton_run,
    draw_legend,
)
from dynacomp.papers.li.settings import AUTOMATA_BEHAVIOURS, AUTOMATA_DIMS, WOLFRAM_CLASSES
from dynacomp.papers.li.validation_fits import select_fits
from dynacomp.plotting import marks, style
from dynacomp.reconstruction.methods.registry import METHODS

CLASS_COLOURS = dict(
    zip(WOLFRAM_CLASSES, [style.SKY, style.BLUE, style.ORANGE, style.VERMILION], strict=True)
)
EXAMPLE_RULES = {1: 168, 2: 108, 3: 30, 4: 110}  # by Wolfram class
PRIMARY_FIT_FILTER = {"method": "latent_sde", "latent_dim": AUTOMATA_DIMS["latent_sde"]}
RATE_LABEL = "Rate (bits per frame)"
INITIALIZATION_TITLES = {"pca": "From principal components", "random": "From random weights"}


def plot_loss_by_class(fits: pd.DataFrame, runs: xr.Dataset) -> style.Plot:
    """Plot Fig. 4, with the Latent SDE's rate added as panel f."""
    example_panels = ["a", "a2", "a3", "a4"]
    mosaic = MosaicFigure(style.PAGE_IN, 4.6, [[[example_panels]], [[list("bcdef")]]])
    for panel, (wolfram_class, rule) in zip(example_panels, EXAMPLE_RULES.items(), strict=True):
        table = draw_automaton_run(mosaic.axes[panel], runs, rule=rule)
        mosaic.finalize_panel(panel, table, xlabel=f"Class {wolfram_class}: rule {rule}")
    mosaic.axes["a"].set_ylabel("← Time")
    mosaic.share_y_axis("bcde")
    for panel, (method, latent_dim) in zip("bcde", AUTOMATA_DIMS.items(), strict=True):
        method_fits = select_fits(fits, "automata", method=method, latent_dim=latent_dim)
        table = _draw_class_boxes(mosaic.axes[panel], method_fits, ScoreName.MSE)
        y_label = MSE_LABEL if panel == "b" else ""
        mosaic.finalize_panel(panel, table, METHODS[method].label, ylabel=y_label)
    primary_fits = select_fits(fits, "automata", **PRIMARY_FIT_FILTER)
    table = _draw_class_boxes(mosaic.axes["f"], primary_fits, "rate_bits")
    mosaic.finalize_panel("f", table, METHODS["latent_sde"].label, ylabel=RATE_LABEL)
    return mosaic.to_plot()


def plot_loss_by_dimension(fits: pd.DataFrame) -> style.Plot:
    """Plot Fig. S3, with one column of panels per latent dimension."""
    row_specs = [
        ("pca", UNEXPLAINED_COLUMN, "PCA\nShare unexplained"),
        ("pca", ScoreName.MSE, f"PCA\n{MSE_LABEL}"),
        ("latent_sde", ScoreName.MSE, f"Latent SDE\n{MSE_LABEL}"),
    ]
    fits = add_unexplained_fraction(select_fits(fits, "automata"))
    fitted_dims = fits.query("method != 'var'")["latent_dim"]
    latent_dims = sorted({*fitted_dims, AUTOMATA_DIMS["latent_sde"]})
    layout = [
        [letter, *(f"{letter}{index}" for index in range(1, len(latent_dims)))] for letter in "abc"
    ]
    mosaic = MosaicFigure(style.PAGE_IN, 4.8, layout, sharex=True)
    for row_panels, (method, measure, y_label) in zip(layout, row_specs, strict=True):
        mosaic.share_y_axis(row_panels)
        for panel, latent_dim in zip(row_panels, latent_dims, strict=True):
            panel_fits = fits[(fits["method"] == method) & (fits["latent_dim"] == latent_dim)]
            mosaic.finalize_panel(
                panel,
                _draw_class_boxes(mosaic.axes[panel], panel_fits, measure),
                f"{latent_dim}-D",
                ylabel=y_label if panel == row_panels[0] else "",
                xlabel="Class" if row_panels is layout[-1] else "",
            )
    return mosaic.to_plot()


def plot_loss_by_behaviour(fits: pd.DataFrame, runs: xr.Dataset) -> style.Plot:
    """Plot Fig. S4: the rules of class 2, grouped by their measured behaviour.

    Each example shows the last frames of the rule with the median loss in its group.
    """
    class2_fits = select_fits(fits, "automata", wolfram_class=2, **PRIMARY_FIT_FILTER)
    summary = compute_mean_and_sem(class2_fits, ["behaviour", "rule"], "start", ScoreName.MSE)
    summary = summary.sort_values("mean")
    sorted_rules = pd.concat(
        [summary[summary["behaviour"] == behaviour] for behaviour in AUTOMATA_BEHAVIOURS],
        ignore_index=True,
    )
    example_panels = ["a", "a2", "a3", "a4"]
    mosaic = MosaicFigure(style.PAGE_IN, 4.2, [example_panels, ["b"] * 4], height_ratios=[2, 3])
    axes = mosaic.axes["b"]
    cropped_runs = runs.isel(time=slice(-48, None), channel=slice(48))
    for panel, behaviour, colour in zip(
        example_panels, AUTOMATA_BEHAVIOURS, style.PALETTE, strict=False
    ):
        rules = sorted_rules[sorted_rules["behaviour"] == behaviour]
        if rules.empty:
            mosaic.finalize_panel(panel, rules)
            continue
        label = f"{behaviour} ({len(rules)} rules)"
        marks.draw_front(axes, rules.assign(latent_dim=rules.index), c=colour, ls="", label=label)
        median_rule = int(rules["rule"].iloc[len(rules) // 2])
        table = draw_automaton_run(mosaic.axes[panel], cropped_runs, rule=median_rule)
        mosaic.finalize_panel(panel, table, f"Rule {median_rule}", xlabel=behaviour)
    axes.set_xticks(sorted_rules.index, sorted_rules["rule"].astype(int), rotation=90, size=5)
    axes.set_xlim(-1, len(sorted_rules))
    draw_legend(axes)
    mosaic.finalize_panel("b", sorted_rules, "Latent SDE", xlabel="Class 2 rule", ylabel=MSE_LABEL)
    return mosaic.to_plot()


def plot_loss_by_live_cells(fits: pd.DataFrame, runs: xr.Dataset) -> style.Plot:
    """Plot Fig. S5: the loss of rule 54 by initial live cell count, and from a random row."""
    cell_counts = sorted(set(runs["live_cells"].values.tolist()))
    example_counts = {
        "a": cell_counts[0],
        "a2": cell_counts[len(cell_counts) // 2],
        "a3": cell_counts[-1],
    }
    mosaic = MosaicFigure(style.PAGE_IN, 2.4, [[*example_counts, "b"]], width_ratios=[1, 1, 1, 2.2])
    for panel, cell_count in example_counts.items():
        table = draw_automaton_run(mosaic.axes[panel], runs, live_cells=cell_count)
        mosaic.finalize_panel(panel, table, xlabel=f"{cell_count} live at first")
    axes = mosaic.axes["b"]
    rule54_fits = select_fits(fits, "rule54")
    summary = compute_mean_and_sem(rule54_fits, ["live_cells"], "start", ScoreName.MSE)
    marks.draw_front(axes, summary.assign(latent_dim=summary["live_cells"]), color=style.VERMILION)
    marks.set_dimension_axis(axes, cell_counts)
    random_row_fits = select_fits(fits, "automata", rule=54, **PRIMARY_FIT_FILTER)
    random_row_summary = compute_mean_and_sem(random_row_fits, ["rule"], "start", ScoreName.MSE)
    for mean_loss in random_row_summary["mean"]:
        axes.axhline(mean_loss, color=style.GREY, ls="--", label="random row")
        axes.legend(loc="lower right")
    table = pd.concat([summary, random_row_summary], ignore_index=True)
    mosaic.finalize_panel(
        "b", table, "Rule 54, Latent SDE", xlabel="Live cells at first", ylabel=MSE_LABEL
    )
    return mosaic.to_plot()


def plot_loss_by_training_length(fits: pd.DataFrame) -> style.Plot:
    """Plot the class means between the variance (the loss with no learning) and the PCA floor.

    Excluding flagged fits would bias the means in favour of short training. Fits that are worse
    than the mean are therefore included, and a point is omitted if any of its fits diverged.
    """
    groups = fits[fits["sweep"]].groupby(["weights_from", "wolfram_class", "steps"])
    score_columns = [ScoreName.MSE, ScoreName.VARIANCE, ScoreName.PCA_FLOOR, "rate_bits"]
    means = groups[score_columns].mean(skipna=False)
    means = means.assign(n_rules=groups.size()).dropna().reset_index()
    layout = [["a", "b", "c"], ["d", "e", "f"]]
    mosaic = MosaicFigure(style.PAGE_IN, 4.6, layout, sharex=True)
    for row_panels, (initialization, row_title) in zip(
        layout, INITIALIZATION_TITLES.items(), strict=True
    ):
        loss_panel, detail_panel, rate_panel = row_panels
        row_means = means[means["weights_from"] == initialization]
        for panel, table, title in (
            (loss_panel, row_means, row_title),
            (detail_panel, row_means[row_means["wolfram_class"] >= 3], "Classes 3 and 4"),
        ):
            _draw_training_curves(mosaic.axes[panel], table, ScoreName.MSE)
            mosaic.finalize_panel(panel, table, title, ylabel=MSE_LABEL)
        _draw_training_curves(mosaic.axes[rate_panel], row_means, "rate_bits")
        mosaic.finalize_panel(rate_panel, row_means, ylabel=RATE_LABEL)
    for panel in layout[-1]:
        mosaic.axes[panel].set_xlabel("Training steps")
    legend_axes = mosaic.axes["a"]
    for line_style, label in (("--", "variance"), (":", "PCA floor")):
        legend_axes.plot([], [], line_style, color=style.BLACK, label=label)
    handles, labels = legend_axes.get_legend_handles_labels()
    mosaic.figure.legend(handles, labels, loc="outside lower center", ncols=6)
    return mosaic.to_plot()


def _draw_training_curves(axes: Axes, means: pd.DataFrame, measure: str) -> None:
    """Draw `measure` against training steps, with one curve per class."""
    for wolfram_class, class_means in means.groupby("wolfram_class"):
        colour, step_counts = CLASS_COLOURS[int(wolfram_class)], class_means["steps"]
        label = f"class {wolfram_class:g}"
        axes.plot(step_counts, class_means[measure], "o-", color=colour, label=label)
        if measure == ScoreName.MSE:
            axes.plot(step_counts, class_means[ScoreName.VARIANCE], "--", color=colour, lw=0.7)
            axes.plot(step_counts, class_means[ScoreName.PCA_FLOOR], ":", color=colour)
    style.set_log_scale(axes, "x")


def _draw_class_boxes(axes: Axes, fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Draw one box plot of `measure` per class, and return the plotted values."""
    rule_means = fits.groupby(["wolfram_class", "rule"], as_index=False)[measure].mean()
    values_by_class = {
        wolfram_class: rule_means.loc[rule_means["wolfram_class"] == wolfram_class, measure]
        for wolfram_class in WOLFRAM_CLASSES
    }
    table = marks.draw_boxes(axes, values_by_class, CLASS_COLOURS)
    axes.set_xlabel("Class")
    return table.rename(columns={"label": "wolfram_class"}).assign(
        measure=str(measure),
        method=fits["method"].max(),
        latent_dim=fits["latent_dim"].max(),
        n_starts=fits["start"].nunique(),
    )
