"""The figure of the entropies of small groups of neurons in each behavioural state."""

import pandas as pd
from matplotlib.axes import Axes

from dynacomp.analysis.confounding import RATE_TOLERANCE
from dynacomp.papers.stephens.maxent.settings import StateSettings
from dynacomp.papers.stephens.state_entropy import compute_animal_means, compute_state_means
from dynacomp.plotting import style
from dynacomp.plotting.marks import assign_state_colours, draw_placeholder, shorten_label

_MEASURE_LABELS = {
    "S2": "entropy of the pairwise model, S2 (bits)",
    "excess_S2": "S2, less that of rotated labels (bits)",
    "excess_multi_information": "S1 - Sfull, less that of rotated labels (bits)",
}


def plot_state_entropies(entropies: pd.DataFrame, settings: StateSettings) -> style.Plot:
    """Plot `entropies`, which has one row per recording and state, by indicator and group."""
    animal_means = compute_animal_means(entropies)
    state_means = compute_state_means(animal_means)
    cohorts = list(animal_means.groupby(["indicator", "group"]))
    height = 0.3 + 2.7 * max(len(cohorts), 1)
    figure = style.create_figure(
        style.PAGE_IN, height, simulated=bool(entropies["simulated"].any())
    )
    if not cohorts:
        draw_placeholder(
            figure.subplots(), f"No state has {settings.samples} frames in one recording"
        )
        return style.Plot(figure, state_means)
    min_rate_hz, max_rate_hz = entropies["rate_hz"].agg(["min", "max"])
    if max_rate_hz > (1 + RATE_TOLERANCE) * min_rate_hz:
        figure.supxlabel(
            f"Frame rates differ ({min_rate_hz:.3g} to {max_rate_hz:.3g} Hz): "
            "compare only the states of the same animals",
            fontsize=7,
        )
    colours = assign_state_colours(animal_means["state"])
    sample_label = f"{settings.group_size} neurons, {settings.samples} frames"
    axes_grid = figure.subplots(len(cohorts), len(_MEASURE_LABELS), squeeze=False, sharey="col")
    for axes_row, ((indicator, group), animals) in zip(axes_grid, cohorts, strict=True):
        cohort_states = set(animals["state"])
        cohort_colours = {state: colours[state] for state in colours if state in cohort_states}
        means = state_means[
            (state_means["indicator"] == indicator) & (state_means["group"] == group)
        ]
        for axes, (measure, y_label) in zip(axes_row, _MEASURE_LABELS.items(), strict=True):
            _draw_state_means(
                axes,
                animals[animals["measure"] == measure],
                means[means["measure"] == measure],
                cohort_colours,
            )
            axes.set_ylabel(y_label)
            axes.set_title(", ".join(filter(None, [indicator, shorten_label(group), sample_label])))
    return style.Plot(figure, state_means)


def _draw_state_means(
    axes: Axes, animal_means: pd.DataFrame, state_means: pd.DataFrame, colours: dict[str, str]
) -> None:
    """For each state in `colours`, draw a marker per animal, and the mean with its 95% interval."""
    for position, (state, colour) in enumerate(colours.items()):
        values = animal_means.loc[animal_means["state"] == state, "value"]
        axes.plot([position - 0.1] * len(values), values, "o", color=colour, alpha=0.6)
        summary = state_means[state_means["state"] == state]
        half_width = summary["ci_high"] - summary["mean"]
        x_positions = [position + 0.1] * len(summary)
        axes.errorbar(x_positions, summary["mean"], half_width, fmt="_", ms=8, color=style.BLACK)
    tick_labels = [shorten_label(state, 12) for state in colours]
    axes.set_xticks(range(len(colours)), tick_labels, rotation=30, ha="right")
    axes.set_xlim(-0.6, len(colours) - 0.4)
