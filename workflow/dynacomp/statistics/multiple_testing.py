"""Holm's correction for multiple comparisons, and significance stars."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike

STAR_THRESHOLDS = (0.05, 0.005, 0.0005, 0.00005)


def adjust_holm(p_values: ArrayLike) -> np.ndarray:
    """Apply Holm's step-down adjustment to `p_values`. NaN stays NaN and is not counted."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def adjust_holm_by_family(p_values: ArrayLike, families: Iterable[Hashable]) -> np.ndarray:
    """Apply `adjust_holm` to each set of `p_values` that have the same entry in `families`."""
    p, rows_by_family = np.array(p_values, dtype=float), defaultdict(list)
    for row, family in enumerate(families):
        rows_by_family[family].append(row)
    for rows in rows_by_family.values():
        p[rows] = adjust_holm(p[rows])
    return p


def format_stars(p: float) -> str:
    """Return one asterisk for each of `STAR_THRESHOLDS` that `p` is below."""
    return "".join(["*" for threshold in STAR_THRESHOLDS if p < threshold])


def format_all_stars(p_values: np.ndarray) -> np.ndarray:
    """Apply `format_stars` to each of `p_values`."""
    labels = np.array(["*" * count for count in range(len(STAR_THRESHOLDS) + 1)], object)
    return labels[(p_values[..., None] < STAR_THRESHOLDS).sum(axis=-1)]
