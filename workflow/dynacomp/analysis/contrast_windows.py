"""The identity of a contrast, and the mean scores of the windows on its two sides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynacomp.analysis.confounding import find_confounds, select_comparable_animals
from dynacomp.analysis.samples import (
    Sample,
    average_over_seeds,
    build_samples,
    compute_window_means,
)
from dynacomp.core.scores import LOSS
from dynacomp.core.tables import CONTRAST_KEYS, WINDOW_KEYS
from dynacomp.statistics.grouping import average_by_code

type ContrastId = tuple[str, frozenset[tuple[str, str]]]


def get_contrast_id(row: Any) -> ContrastId:
    """Return a key for the contrast in `row` that does not depend on the order of its sides."""
    sides = (row["group"], row["state_a"]), (row["group_b"], row["state_b"])
    return row["comparison"], frozenset(sides)


def index_by_contrast(table: pd.DataFrame, column: str) -> dict[ContrastId, dict[str, Any]]:
    """Return the rows of `table` as dictionaries, by `get_contrast_id` and then by `column`."""
    rows: dict[ContrastId, dict[str, Any]] = {}
    for row in table.to_dict("records"):
        rows.setdefault(get_contrast_id(row), {})[row[column]] = row
    return rows


def build_scored_windows(fits: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return one row per labelled window of one analysis, with `columns` averaged over seeds."""
    windows = compute_window_means(fits, LOSS.name)
    missing = [name for name in columns if name not in windows]
    return windows.join(average_over_seeds(fits, WINDOW_KEYS, missing), on=WINDOW_KEYS)


class ContrastMeans(NamedTuple):
    """What distinguishes the compared animals on the two sides of a contrast."""

    means: dict[str, np.ndarray]  # by column, for sides a and b: within animals, then over them
    confounds: dict[str, str]


def compute_contrast_means(
    windows: pd.DataFrame, tests: pd.DataFrame, columns: Sequence[str]
) -> dict[ContrastId, ContrastMeans]:
    """Average the `columns` of one analysis's `windows` on each side of each row of `tests`."""
    sides: dict[tuple[str, Any, str], tuple[Sample, np.ndarray]] = {}
    for level in ("state", "condition"):
        for group, rows in windows.groupby("group"):
            animal_means = rows.groupby([level, "animal"])[[*columns]].mean()
            means_by_cell = dict(zip(animal_means.index, animal_means.to_numpy(float), strict=True))
            for label, sample in build_samples(rows, level).items():
                values = np.array([means_by_cell[label, animal] for animal in sample.animal])
                sides[level, group, label] = sample, values
    results = {}
    for contrast in tests[CONTRAST_KEYS].to_dict("records"):
        level = "condition" if contrast["comparison"] == "conditions" else "state"
        all_a, values_a = sides[level, contrast["group"], contrast["state_a"]]
        all_b, values_b = sides[level, contrast["group_b"], contrast["state_b"]]
        a, b = select_comparable_animals(all_a, all_b, all_a.shares_recording_with(all_b))
        values = np.vstack([values_a[all_a.find_animals_in(a)], values_b[all_b.find_animals_in(b)]])
        means = average_by_code(values, np.repeat([0, 1], [len(a.animal), len(b.animal)]), 2)
        results[get_contrast_id(contrast)] = ContrastMeans(
            dict(zip(columns, means.T, strict=True)), find_confounds(a, b)
        )
    return results
