"""Reductions of arrays by integer group codes, for loops in which `groupby` would dominate."""

from collections.abc import Iterable, Iterator

import numpy as np


def sum_by_code(
    values: np.ndarray, codes: np.ndarray, code_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sum and count the rows of `values` that have each of `codes`, column by column.

    NaN is skipped, and an empty sum is NaN. Both results have shape (`code_count`, n_columns).
    """
    column_count, is_known = values.shape[1], ~np.isnan(values)
    cells = (codes[:, None] * column_count + np.arange(column_count))[is_known]
    counts = np.bincount(cells, minlength=code_count * column_count)
    sums = np.where(counts > 0, np.bincount(cells, values[is_known], len(counts)), np.nan)
    return sums.reshape(code_count, column_count), counts.reshape(code_count, column_count)


def average_by_code(values: np.ndarray, codes: np.ndarray, code_count: int) -> np.ndarray:
    """Average as `sum_by_code` sums."""
    sums, counts = sum_by_code(values, codes, code_count)
    return sums / counts


def average_finite_by_code(values: np.ndarray, codes: np.ndarray, code_count: int) -> np.ndarray:
    """Average the finite `values` that have each of `codes`, shape (n_rows,); NaN if none.

    They are summed in sorted order, so the result is bitwise independent of the order of the rows.
    """
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[np.argsort(values[rows])]
    counts = np.bincount(codes[rows], minlength=code_count)
    return np.bincount(codes[rows], values[rows], code_count) / np.where(counts, counts, np.nan)


def combine_codes(columns: Iterable[np.ndarray], row_count: int) -> np.ndarray:
    """Return an integer for each row that orders the rows by their nonnegative `columns`."""
    combined, size = np.zeros(row_count, np.int64), 1
    for codes in columns:
        if (code_count := int(codes.max(initial=0)) + 1) > 1:
            if size * code_count >= 2**63:
                combined, size = np.unique(combined, return_inverse=True)[1], row_count
            combined, size = combined * code_count + codes, size * code_count
    return combined


def iterate_finite_blocks(values: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yield the indices of the rows and columns of each set of columns with equal finite rows."""
    is_finite = np.isfinite(values.T)
    columns_by_mask: dict[bytes, list[int]] = {}
    for column, mask in enumerate(is_finite):
        columns_by_mask.setdefault(mask.tobytes(), []).append(column)
    for columns in columns_by_mask.values():
        if len(rows := np.flatnonzero(is_finite[columns[0]])):
            yield rows, columns
