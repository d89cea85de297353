"""Draw per-animal means, and estimates with their confidence intervals, one per labelled row."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from dynacomp.core.scores import Score
from dynacomp.core.text_formatting import format_p_value
from dynacomp.plotting import marks, style
from dynacomp.plotting.page import Page, measure_text_width
from dynacomp.plotting.ticks import set_ticks
from dynacomp.statistics.results import ALPHA

MAX_PANEL_COLUMNS = 4
MAX_PAGE_HEIGHT_IN = 9.3  # a figure that would be taller puts all its scores side by side
MAX_CONTRASTS = 12
MAX_PANEL_HEIGHT_IN = 3.3


def add_labelled_row(
    page: Page,
    labels: Sequence[str],
    panel_count: int,
    row_height_in: float,
    left: float = 0,
    **row_options: Any,
) -> list[Axes]:
    """Add `panel_count` panels that share y tick `labels`, listed downwards at the left."""
    height = np.clip(row_height_in * len(labels), 0.4, max(MAX_PANEL_HEIGHT_IN, 0.09 * len(labels)))
    panels = page.add_row(
        panel_count, height, left=left or measure_label_margin(labels), gap=0.22, **row_options
    )
    for axes in panels:
        axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.6))
        axes.spines["left"].set_visible(False)
    font_size = min(style.FONT_PT, 0.9 * 72 * height / len(labels))
    set_ticks(panels[0].yaxis, range(len(labels)), labels, size=font_size)
    panels[0].tick_params(axis="y", length=0)
    return panels


def measure_label_margin(labels: Sequence[str]) -> float:
    """Return the left margin that `labels` need, in inches."""
    return measure_text_width(labels) + 0.15


def draw_connected_dots(axes: Axes, values: pd.DataFrame, colours: Sequence[str]) -> None:
    """Draw a dot per value of an (animal, row) table, with a line through each animal's dots."""
    x = np.column_stack([values.to_numpy(dtype=float), np.full(len(values), np.nan)])  # ends a line
    y = np.broadcast_to(np.arange(x.shape[1]), x.shape)
    is_finite = np.isfinite(x)
    is_on_line = is_finite | (y == len(values.columns))
    axes.plot(x[is_on_line], y[is_on_line], c="0.72", lw=0.45, solid_capstyle="butt", zorder=1)
    rows, animals = np.nonzero(is_finite.T)  # by row, since each change of colour has a cost
    dot_colours = to_rgba_array(colours)[rows]
    size = 9 if len(x) < 30 else 4
    axes.scatter(x[animals, rows], rows, size, dot_colours, linewidths=0, alpha=0.85, zorder=2)


def draw_intervals(axes: Axes, rows: pd.DataFrame, estimate: str = "difference") -> None:
    """Draw the `estimate` of `rows` with its 95% interval and `p_holm`, filled if significant."""
    x, low, high, p = rows[[estimate, "ci_low", "ci_high", "p_holm"]].to_numpy(dtype=float).T
    y = np.arange(len(rows))
    axes.axvline(0, color=style.GREY, lw=0.5, zorder=0)
    axes.hlines(y, low, high, color=style.BLACK, lw=0.8)
    fill_colours = np.where(p < ALPHA, style.BLACK, "white")
    axes.scatter(x, y, 12, fill_colours, edgecolors=style.BLACK, linewidths=0.7, zorder=3)
    axes.margins(x=0.12)
    for row_index in np.flatnonzero(np.isfinite(p)):
        text_options: dict[str, Any] = {
            "size": style.SMALL_PT,
            "ha": "right",
            "va": "bottom",
            "color": "0.25",
        }
        axes.text(
            1,
            row_index - 0.13,
            format_p_value(p[row_index]),
            transform=axes.get_yaxis_transform(),
            **text_options,
        )


def draw_means_and_differences(
    page: Page,
    scores: Sequence[Score],
    animals: pd.DataFrame,
    tests: pd.DataFrame,
    means: pd.DataFrame | None = None,
) -> list[str]:
    """Draw one column per score: per-animal means above, and tested differences below.

    Each table has the columns `measure` and `label`. `animals` also has `state`, and sets the order
    of the rows. Returns notes for the caption.
    """
    label_rows, colours = (
        animals.drop_duplicates("label"),
        marks.assign_state_colours(animals["state"]),
    )
    side_labels, side_colours = [*label_rows["label"]], [*label_rows["state"].map(colours)]
    tests = tests[tests["p"].notna() & tests["measure"].isin([score.name for score in scores])]
    contrast_labels, notes = select_most_significant(tests, MAX_CONTRASTS)
    contrast_height_in = 0.27 if any("\n" in label for label in contrast_labels) else 0.2
    required_height_in = ceil(len(scores) / MAX_PANEL_COLUMNS) * (
        0.22 * len(side_labels) + contrast_height_in * len(contrast_labels) + 1.3
    )
    column_count = (
        len(scores)
        if required_height_in > MAX_PAGE_HEIGHT_IN
        else min(len(scores), MAX_PANEL_COLUMNS)
    )
    row_options = {
        "columns": column_count,
        "left": measure_label_margin([*side_labels, *contrast_labels]),
    }
    for start in range(0, len(scores), column_count):
        row_scores = scores[start : start + column_count]
        mean_panels = add_labelled_row(
            page, side_labels, len(row_scores), 0.22, above=0.34, below=0.38, **row_options
        )
        difference_panels = contrast_labels and add_labelled_row(
            page,
            contrast_labels,
            len(row_scores),
            contrast_height_in,
            above=0.05,
            below=0.5,
            **row_options,
        )
        for index, score in enumerate(row_scores):
            score_animals = animals[animals["measure"] == score.name]
            values = score_animals.pivot(index="animal", columns="label", values="mean")
            draw_connected_dots(
                mean_panels[index], values.reindex(columns=side_labels), side_colours
            )
            mean_panels[index].set_xlabel(score.unit)
            tables = [score_animals.assign(mark="animal")]
            if means is not None:
                tables.append(mean := means[means["measure"] == score.name].assign(mark="mean"))
                y = mean["label"].map(side_labels.index)
                mean_panels[index].plot(mean["mean"], y, "|", ms=9, mew=1.1, c=style.BLACK)
            if difference_panels:
                rows = tests[
                    (tests["measure"] == score.name) & tests["label"].isin(contrast_labels)
                ]
                draw_intervals(
                    difference_panels[index], rows.set_index("label").reindex(contrast_labels)
                )
                difference_panels[index].set_xlabel("Difference")
                tables.append(rows.assign(mark="test"))
            page.register_panel(
                mean_panels[index], pd.concat(tables, ignore_index=True), score.label
            )
    return notes


def select_most_significant(tests: pd.DataFrame, max_count: int) -> tuple[list[str], list[str]]:
    """Return the `max_count` labels with the lowest p-values, in the order of `tests`.

    The second result holds a caption note if any label was omitted.
    """
    min_p_values = tests["p_holm"].fillna(1).groupby(tests["label"], sort=False).min()
    note = f"Of {len(min_p_values)} comparisons, the {max_count} with the least p-values are shown."
    return [*min_p_values.index[min_p_values.rank(method="first") <= max_count]], [note] if len(
        min_p_values
    ) > max_count else []


def add_label_column(
    table: pd.DataFrame, keys: list[str], format_label: Callable[[Any], str]
) -> pd.DataFrame:
    """Add a `label` column, from `format_label` of each distinct row of the columns `keys`.

    Labels that collide after shortening get a numeric suffix.
    """
    rows = table[keys].drop_duplicates()
    labels = pd.Series([format_label(row) for row in rows.itertuples()], rows.index, str)
    repeat_index = labels.groupby(labels).cumcount()
    labels = labels.where(repeat_index == 0, labels + " [" + (repeat_index + 1).astype(str) + "]")
    return table.merge(rows.assign(label=labels), on=keys)
