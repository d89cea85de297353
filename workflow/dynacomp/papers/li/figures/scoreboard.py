"""The figure of the scoreboard."""

import textwrap

import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from dynacomp.plotting.style import GREY, PAGE_IN, SKY, VERMILION, Plot, create_figure

SECTION_HEADINGS = {
    "must_not_differ": "Must not differ: studies with a false difference, at most 7%",
    "must_be_found": "Must be found: studies that find it, at least 80%",
    "windows": "Mean scores: the largest change, the score left, or the steps in order",
}
OUTCOME_COLOURS = {"pass": to_rgba(SKY, 0.4), "fail": to_rgba(VERMILION, 0.6)}


def plot_scoreboard(scoreboard: pd.DataFrame) -> Plot:
    """Plot `scoreboard` as a grid with one row per trial and one column per measure."""
    measures = scoreboard["measure"].unique().tolist()
    figure = create_figure(PAGE_IN, 1.1 + 0.24 * scoreboard["trial"].nunique(), simulated=True)
    axes = figure.subplots()
    row_labels, row_index = {}, 0
    for section_kind, section_rows in scoreboard.groupby("kind", sort=False):
        axes.text(
            -0.48, row_index + 0.15, SECTION_HEADINGS[str(section_kind)], va="center", weight="bold"
        )
        for trial, trial_rows in section_rows.groupby("trial", sort=False):
            row_index += 1
            row_labels[row_index] = trial
            for measure, result, outcome in trial_rows[["measure", "result", "outcome"]].to_numpy():
                column_index = measures.index(measure)
                colour = OUTCOME_COLOURS.get(outcome, to_rgba(GREY, 0.2))
                axes.add_patch(
                    Rectangle(
                        (column_index - 0.48, row_index - 0.45), 0.96, 0.9, color=colour, lw=0
                    )
                )
                cell_label = (
                    f"{outcome}  {result:.0%}" if outcome in OUTCOME_COLOURS else "not installed"
                )
                axes.text(column_index, row_index, cell_label, ha="center", va="center")
        row_index += 1
    for column_index, measure in enumerate(measures):
        outcomes = scoreboard.loc[scoreboard["measure"] == measure, "outcome"]
        if outcomes.isin(OUTCOME_COLOURS).all():
            total_label = f"{(outcomes == 'pass').sum()} of {len(outcomes)}"
            axes.text(
                column_index, row_index + 0.1, total_label, ha="center", va="center", weight="bold"
            )
    row_labels[row_index] = "trials passed"
    axes.set(xlim=(-0.5, len(measures) - 0.5), ylim=(row_index + 0.6, -0.5))
    axes.set_xticks(range(len(measures)), [textwrap.fill(name, 14) for name in measures])
    axes.set_yticks(list(row_labels), list(row_labels.values()))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return Plot(figure, scoreboard)
