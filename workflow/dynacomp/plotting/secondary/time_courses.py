"""The figures of the scores around events, and against covariates."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from dynacomp.core.labels import format_event, select_main_scores
from dynacomp.core.scores import Score
from dynacomp.core.systems import get_profile
from dynacomp.core.tables import Analysis
from dynacomp.core.text_formatting import format_count, format_p_value
from dynacomp.plotting import marks, style
from dynacomp.plotting.estimates import add_label_column, select_most_significant
from dynacomp.plotting.page import Page
from dynacomp.statistics.results import ALPHA

MAX_ROWS = 5


def plot_events(analysis: Analysis) -> style.Plot:
    def draw_time_course(axes: Axes, rows: pd.DataFrame, score: Score) -> pd.DataFrame:
        rows, half_window_s = rows.sort_values("lag_s"), analysis.primary_analysis["window_s"] / 2
        lag, change, low, high = (
            rows[["lag_s", "difference", "ci_low", "ci_high"]].to_numpy(float).T
        )
        axes.axvspan(-half_window_s, half_window_s, color="0.92", lw=0, zorder=0)
        axes.axhline(0, color=style.GREY, lw=0.5)
        axes.fill_between(lag, low, high, color=style.BLUE, alpha=0.25, lw=0)
        axes.plot(lag, change, "o-", color=style.BLUE, markevery=(rows["p_holm"] < ALPHA).tolist())
        axes.set(
            xlabel="Time (s)",
            ylabel=f"Change ({score.unit.split()[0]})" if score.unit else "Change",
        )
        return rows

    if analysis["events"].empty:
        raise style.NoDataError("the study has no events, and no state gives way to another")
    table = add_label_column(
        analysis["events"], ["kind", "event", "group"], lambda row: f"Around {format_event(row)}"
    )
    return _plot_score_grid(analysis, table, draw_time_course)


def plot_covariates(analysis: Analysis) -> style.Plot:
    def draw_animal_lines(axes: Axes, rows: pd.DataFrame, score: Score) -> pd.DataFrame:
        bins = analysis["covariate_bins"].merge(rows[["group", "covariate", "measure"]])
        sorted_bins = bins.sort_values("x")
        points = sorted_bins[["x", "mean"]].to_numpy()
        animal_lines = [
            points[indices] for indices in sorted_bins.groupby("animal").indices.values()
        ]
        axes.add_collection(
            LineCollection(animal_lines, colors=style.BLUE, linewidths=0.6, alpha=0.7)
        )
        axes.plot(bins["x"], bins["mean"], "o", ms=1.8, mew=0, color=style.BLUE)
        name = rows["covariate"].iloc[0]
        profile = get_profile(analysis.primary_analysis["system"])
        is_mm_per_s = profile.has_ethogram and name in ("speed", "velocity")
        axes.set(
            xlabel=f"{name} (mm/s)" if is_mm_per_s else marks.shorten_label(name), ylabel=score.unit
        )
        if np.isfinite(p := rows["p_holm"].iloc[0]):
            axes.margins(y=0.18)
            axes.text(0.04, 0.92, format_p_value(p), size=style.SMALL_PT, transform=axes.transAxes)
        return pd.concat([bins.assign(mark="animal"), rows.assign(mark="test")])

    if analysis["covariates"].empty:
        raise style.NoDataError("the behaviour has no speed or other column of numbers")
    keys = ["covariate", "group"]
    table = add_label_column(
        analysis["covariates"],
        keys,
        lambda row: f"Against {marks.format_side_label(row.covariate, row.group)}",
    )
    return _plot_score_grid(analysis, table, draw_animal_lines)


def _plot_score_grid(
    analysis: Analysis,
    table: pd.DataFrame,
    draw_panel: Callable[[Axes, pd.DataFrame, Score], pd.DataFrame],
) -> style.Plot:
    """Call `draw_panel` on a grid with one row per `label` of `table` and one column per score."""
    scores = select_main_scores(table["measure"])
    table = table[table["measure"].isin([score.name for score in scores])]
    labels, notes = select_most_significant(table, MAX_ROWS)
    width = style.PAGE_IN if len(scores) > 1 else style.COLUMN_IN
    page = Page(width, analysis["recordings"]["simulated"].any())
    subject_noun = get_profile(analysis.primary_analysis["system"]).subject_noun
    for label in labels:
        animal_count = int(table.loc[table["label"] == label, "n_animals"].max())
        page.add_heading(f"{label}, in {format_count(animal_count, subject_noun)}")
        for axes, score in zip(page.add_row(len(scores), 0.95, above=0.2), scores, strict=True):
            rows = table[(table["label"] == label) & (table["measure"] == score.name)]
            if rows.empty:
                marks.draw_placeholder(axes, "Not measured")
            page.register_panel(
                axes, draw_panel(axes, rows, score) if len(rows) else rows, score.label
            )
    return page.build_plot(notes)
