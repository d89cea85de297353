"""The figure of the channels that contribute most to a difference between two states."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dynacomp.analysis.highlights import select_leading_contributions
from dynacomp.core.labels import select_main_scores
from dynacomp.core.systems import get_profile
from dynacomp.core.tables import Analysis
from dynacomp.plotting import estimates, marks, style
from dynacomp.plotting.page import Page
from dynacomp.plotting.ticks import set_ticks
from dynacomp.statistics.results import ALPHA

MAX_BARS = 15


def plot_contributions(analysis: Analysis) -> style.Plot:
    """Draw one panel per difference and level, each labelled with its largest contributors."""
    channel_noun = get_profile(analysis.primary_analysis["system"]).channel_noun
    if not (leading_contributions := select_leading_contributions(analysis)):
        raise style.NoDataError("no difference between states was shown")
    panel_specs = [
        (test, level, level_rows.head(MAX_BARS).sort_values("share", ascending=False))
        for test, rows in leading_contributions
        for level, level_rows in sorted(
            rows.groupby("level"), key=lambda pair: pair[0] != channel_noun
        )
    ]
    names = [[marks.shorten_label(name, 32) for name in rows["name"]] for *_, rows in panel_specs]
    margin_in = estimates.measure_label_margin(
        [name for panel_names in names for name in panel_names]
    )
    column_count = min(len(panel_specs), 2 if margin_in > 0.9 else 3)
    width = style.PAGE_IN if column_count > 1 else style.COLUMN_IN
    page = Page(width, analysis["recordings"]["simulated"].any())
    row_options: dict[str, Any] = {
        "columns": column_count,
        "left": margin_in + 0.1,
        "gap": margin_in + 0.2,
        "above": 0.36,
    }
    height = max(0.5, 0.125 * max(map(len, names)))
    for index, (test, level, rows) in enumerate(panel_specs):
        if index % column_count == 0:
            panels = page.add_row(
                min(column_count, len(panel_specs) - index), height, **row_options
            )
        axes, [score] = panels[index % column_count], select_main_scores([test.measure])
        _draw_bars(axes, rows, names[index])
        axes.set_xlabel(f"Share of the difference, by {level} (%)")
        page.register_panel(
            axes, rows, f"{score.label}: {marks.format_contrast_label(test, test.difference < 0)}"
        )
    has_unpooled_channels = any((rows["n_animals"] == 1).all() for *_, rows in panel_specs)
    return page.build_plot(
        [f"Unnamed {channel_noun}s give a share of their own animal's difference."]
        if has_unpooled_channels
        else []
    )


def _draw_bars(axes: Axes, rows: pd.DataFrame, names: list[str]) -> None:
    bar_colours = np.where(rows["p_holm"] < ALPHA, style.BLUE, "0.72")
    axes.barh(range(len(rows)), 100 * rows["share"], 0.72, color=bar_colours, linewidth=0)
    set_ticks(axes.yaxis, range(len(rows)), names, size=6)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(rows) - 0.4, -0.6)
