"""The Pareto front of each state: error against latent dimension, with and without noise."""

from itertools import cycle, product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dynacomp.core.labels import format_indicator
from dynacomp.core.scores import LOSS, ScoreName
from dynacomp.core.tables import Analysis
from dynacomp.plotting import marks, style
from dynacomp.plotting.notes import describe_untested_contrasts
from dynacomp.plotting.page import Page

FRONT_SCORES = (LOSS.name, ScoreName.SIGNAL_FLOOR)
MAX_CONFIDENCE_BANDS = 6  # more would hide the lines


def plot_state_fronts(analysis: Analysis) -> style.Plot:
    """Draw one row of panels per indicator and group."""
    means = analysis.select_primary("ranking", "indicator", "latent_dim")
    means = means[means["measure"].isin(FRONT_SCORES)]
    if means.empty:
        raise style.NoDataError("no animal has enough windows in any state")
    colours = marks.assign_state_colours(means["state"])
    line_styles: dict[str, dict[str, Any]] = {
        state: {"color": colour, "marker": marker, "ls": dash, "mfc": "none"}
        for (state, colour), (dash, marker) in zip(
            colours.items(), cycle(product(("-", "--", ":"), "os^vD")), strict=False
        )
    }
    page = Page(style.PAGE_IN, analysis["recordings"]["simulated"].any())
    first_axes_by_score: dict[str, Axes] = {}
    groups = means.groupby(["indicator", "group"])
    for (indicator, group), rows in groups:
        if len(groups) > 1:
            page.add_heading(", ".join(filter(None, [format_indicator(indicator), group])))
        score_names = [name for name in FRONT_SCORES if name in {*rows["measure"]}]
        for axes, name in zip(
            page.add_row(len(score_names), 2.1, gap=0.8), score_names, strict=True
        ):
            if (first_axes := first_axes_by_score.setdefault(name, axes)) is not axes:
                axes.sharey(first_axes)
            score_rows = rows[rows["measure"] == name].sort_values("latent_dim")
            for state, front in score_rows.groupby("state"):
                dims, interval_bounds = (
                    front["latent_dim"],
                    front[["ci_low", "ci_high"]].to_numpy(float).T,
                )
                axes.plot(dims, front["mean"], **line_styles[state])
                if len(colours) <= MAX_CONFIDENCE_BANDS:
                    axes.fill_between(
                        dims, *interval_bounds, color=colours[state], alpha=0.12, lw=0
                    )
            marks.set_dimension_axis(axes, score_rows["latent_dim"])
            axes.set_ylabel(LOSS.axis_label if name == LOSS.name else "Signal variance left over")
            page.register_panel(
                axes, score_rows, "As recorded" if name == LOSS.name else "With the noise taken out"
            )
    page.add_legend(
        [
            Line2D([], [], label=f" {marks.shorten_label(state)}", **line_style)
            for state, line_style in line_styles.items()
        ]
    )
    tests = analysis.select_primary(
        "tests", measure=LOSS.name, comparison="states", confounded=True
    )
    return page.build_plot(describe_untested_contrasts(tests))
