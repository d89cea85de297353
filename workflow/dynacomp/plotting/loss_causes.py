"""The figure that decomposes each difference in loss into its causes."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dynacomp.core.labels import CAUSE_DESCRIPTIONS
from dynacomp.core.tables import CONTRAST_KEYS, Analysis
from dynacomp.plotting import estimates, marks, style
from dynacomp.plotting.page import Page

MAX_CONTRASTS = 30
MIN_VISIBLE_FRACTION = 0.002  # of the largest part; smaller causes are not drawn
CAUSE_COLOURS = dict(
    zip(CAUSE_DESCRIPTIONS, [*style.PALETTE[:5], style.SKY, style.YELLOW, "0.75"], strict=True)
)
_TOTAL_MARKER: dict[str, Any] = {
    "marker": "D",
    "ls": "",
    "ms": 3.5,
    "mfc": "white",
    "mec": style.BLACK,
    "mew": 0.8,
}


def plot_loss_causes(analysis: Analysis) -> style.Plot:
    verdicts = analysis["answer"]
    tested = verdicts.loc[verdicts["loss"] != "untested", [*CONTRAST_KEYS, "loss"]]
    rows = tested.merge(analysis["loss_causes"]).dropna(subset="part")
    if rows.empty:
        raise style.NoDataError("no difference in loss could be tested")
    components = rows.pivot(index=CONTRAST_KEYS, columns="cause", values="part").fillna(0)
    totals = components.sum(axis=1).sort_values(key=abs, ascending=False)
    largest_totals = totals.head(MAX_CONTRASTS)
    components = components.loc[largest_totals.index].mul(
        np.where(largest_totals < 0, -1, 1), axis=0
    )
    sides = zip(largest_totals.index.to_frame().itertuples(), largest_totals < 0, strict=True)
    labels = [marks.format_contrast_label(row, is_reversed) for row, is_reversed in sides]

    width = style.COLUMN_IN if estimates.measure_label_margin(labels) < 1.5 else style.PAGE_IN
    page = Page(width, analysis["recordings"]["simulated"].any())
    [axes] = estimates.add_labelled_row(page, labels, 1, 0.26, above=0.05)
    y, bar_ends = (
        np.arange(len(components)),
        np.zeros((2, len(components))),
    )  # of the bars on each side of zero
    max_parts = components.abs().max()
    causes = [
        cause
        for cause in CAUSE_DESCRIPTIONS
        if max_parts.get(cause, 0) > MIN_VISIBLE_FRACTION * max_parts.max()
    ]
    for cause in causes:
        component = components[cause].to_numpy()
        side_index = (component > 0).astype(int)
        axes.barh(
            y, component, 0.62, bar_ends[side_index, y], color=CAUSE_COLOURS[cause], linewidth=0
        )
        bar_ends[side_index, y] += component
    axes.axvline(0, color=style.BLACK, lw=0.5)
    axes.plot(largest_totals.abs(), y, **_TOTAL_MARKER)
    axes.use_sticky_edges = False
    axes.set_xlabel("Difference in mean squared error")
    page.register_panel(axes, rows)
    handles = [Patch(color=CAUSE_COLOURS[cause], label=cause.replace("_", " ")) for cause in causes]
    page.add_legend([*handles, Line2D([], [], label="total", **_TOTAL_MARKER)])
    notes = [f"The causes are {'; '.join(CAUSE_DESCRIPTIONS[cause] for cause in causes)}."]
    if len(totals) > MAX_CONTRASTS:
        notes.append(f"Of {len(totals)} pairs, the {MAX_CONTRASTS} largest are shown.")
    return page.build_plot(notes)
