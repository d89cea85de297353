"""Validation of the arrays that users pass to tracking and naming."""

import numpy as np
from numpy.typing import ArrayLike

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import find_inliers

MAX_CELLS = 2000
_OUTLIER_RADIUS_FACTOR = 8


def validate_cell_array(
    values: ArrayLike, parameter: str, column_count: int = 3, max_extra_columns: int = 0
) -> np.ndarray:
    """Convert `values` to a finite (cell, `column_count`) array, dropping allowed extra columns.

    `parameter` names the argument in error messages.
    """
    try:
        array = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(
            f"{parameter} must be an array of numbers, with one row per cell"
        ) from None
    if array.size == 0:
        return np.empty((0, column_count))
    if array.ndim != 2 or not column_count <= array.shape[1] <= column_count + max_extra_columns:
        raise InputError(
            f"{parameter} must have the shape (cell, {column_count}), not {array.shape}"
        )
    if len(array) > MAX_CELLS:
        raise InputError(
            f"{parameter}: {len(array)} cells exceed the limit of {MAX_CELLS}; remove spurious "
            "detections"
        )
    array = array[:, :column_count]
    is_finite = np.isfinite(array).all(axis=1)
    if not is_finite.all():
        row_index = is_finite.argmin()
        raise InputError(
            f"{parameter}: row {row_index} is {array[row_index].tolist()}; "
            "remove rows that are not finite"
        )
    return array


def select_usable_rows(positions: np.ndarray) -> np.ndarray:
    """Return the row indices to match, in an order that is independent of the input order.

    Duplicate `positions`, and those several body lengths from the rest, are excluded.
    """
    rows = np.unique(positions, axis=0, return_index=True)[1]
    return rows[find_inliers(positions[rows], _OUTLIER_RADIUS_FACTOR)] if len(rows) else rows
