"""Each animal's value in each state, as inline SVG whose dots link to the explorer."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from textwrap import wrap
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dynacomp.core.scores import Score
from dynacomp.core.tables import Analysis
from dynacomp.plotting.marks import assign_state_colours, sort_by_state
from dynacomp.reporting.page import render_template

ROW_HEIGHT_PX, LABEL_CHARACTERS = 30, 15
# Neighbours along the axis take turns at these offsets, which are over a dot's radius apart.
_DOT_OFFSETS_PX = np.array([-3, 3, -9, 9])
_TEMPLATE = "dot_plot.svg.jinja"


def format_recording_link(recording: str, **parameters: str) -> str:
    """Return the URL fragment that opens `recording` in the explorer."""
    return f"#{urlencode({'recording': recording} | parameters)}"


class DotPlots:
    """The plots of the primary analysis. `page_url` is the explorer's, relative to the plots."""

    def __init__(self, analysis: Analysis, page_url: str = "") -> None:
        means = analysis.select_primary("animals").dropna(subset="mean")
        states, conditions = (means[means["level"] == level] for level in ("state", "condition"))
        # A lone condition is compared with nothing, and beside states it would read as one more.
        is_lone = len(states) > 0 and conditions.groupby(["group", "state"]).ngroups == 1
        levels = [states] if is_lone else [states, conditions]
        self._means = pd.concat(sort_by_state(level, "group") for level in levels)
        self._page_url = page_url
        self._recordings = _choose_recordings(analysis)
        self.measures = {*self._means["measure"]}
        names = [*analysis["windows"]["state"].unique(), *self._means["state"].unique()]
        self.colours = assign_state_colours(names)

    def render_plot(self, score: Score, aligned_measures: Collection[str] = ()) -> str:
        """Return the markup of the plot of `score`, which must be in `measures`.

        The plot has a row for each side with a value of `score` or of `aligned_measures`, so that
        the plots of those line up.
        """
        means = self._means[self._means["measure"].isin([score.name, *aligned_measures])]
        # A condition is listed after the states, unless a state has the same name.
        sides = means.drop_duplicates(["group", "state"])[["group", "state", "level"]]
        labels = [f"{state} ({group})" if group else state for group, state, _ in sides.to_numpy()]
        sides = sides.assign(
            label=labels,
            lines=[*map(_wrap_label, labels)],
            row_y=(np.arange(len(sides)) + 0.5) * ROW_HEIGHT_PX,
        )
        rows = sides.merge(means[means["measure"] == score.name])
        locator = MaxNLocator(4, steps=[1, 2, 5, 10])
        ticks = np.asarray(locator.tick_values(rows["mean"].min(), rows["mean"].max()))
        ranks = rows.groupby("row_y")["mean"].rank(method="first").to_numpy(int) - 1
        rows = rows.assign(
            x=np.interp(rows["mean"], ticks[[0, -1]], [0, 100]).round(2),
            y=rows["row_y"] + _DOT_OFFSETS_PX[ranks % len(_DOT_OFFSETS_PX)],
            colour=rows["state"].map(self.colours),
            link=[self._format_link(row, score) for row in rows.itertuples()],
        )
        dots = rows.sort_values("animal", kind="stable").to_dict("records")
        return render_template(
            Path(__file__).with_name(_TEMPLATE).read_text(encoding="utf-8"),
            score=score,
            row_height=ROW_HEIGHT_PX,
            height=len(sides) * ROW_HEIGHT_PX,
            sides=sides.assign(is_empty=~sides["row_y"].isin(rows["row_y"])).to_dict("records"),
            animals=[[*group] for _, group in groupby(dots, itemgetter("animal"))],
            ticks=[*zip(np.linspace(0, 100, len(ticks)), ticks, strict=True)],
        )

    def _format_link(self, row: Any, score: Score) -> str:
        key = row.group, row.animal
        recording = self._recordings.get((*key, row.state)) or self._recordings[key]
        return self._page_url + format_recording_link(
            recording, state=row.state, measure=score.name
        )


def _wrap_label(label: str) -> list[str]:
    """Return `label` on one line or two. A longer one loses the start of its second line."""
    first, *others = wrap(label, LABEL_CHARACTERS) or [""]
    return [first, f"…{label[1 - LABEL_CHARACTERS :]}"] if len(others) > 1 else [first, *others]


def _choose_recordings(analysis: Analysis) -> dict[Any, str]:
    """Map (group, animal) and (group, animal, state) to the recording with the most windows."""
    windows = analysis.select_primary("windows")
    recordings: dict[Any, str] = {}
    for columns in ([], ["condition"], ["state"]):
        keys = ["group", "animal", *columns, "recording"]
        counts = windows.groupby(keys).size().sort_values(kind="stable")
        recordings |= {key[:-1]: key[-1] for key in counts.index}
    return recordings
