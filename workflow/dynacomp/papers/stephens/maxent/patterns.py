"""The distinct patterns in a set of samples, and their counts."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynacomp.errors import InputError


class PatternCounts(NamedTuple):
    """A histogram of samples whose variables take integer values from 0 to `level_count` - 1."""

    states: NDArray[np.uint8]  # (pattern, variable), all distinct
    counts: NDArray[np.int64]  # (pattern,), all positive
    level_count: int

    @property
    def frequencies(self) -> NDArray[np.float64]:
        return self.counts / self.counts.sum()

    def replace_counts(self, counts: NDArray[np.int64]) -> Self:
        """Return these patterns with new `counts`, dropping those whose count is zero."""
        return self._replace(states=self.states[counts > 0], counts=counts[counts > 0])


def validate_samples(samples: ArrayLike, level_count: int) -> NDArray[np.uint8]:
    """Return `samples` (sample, variable) as uint8, if all are integers in [0, `level_count`)."""
    values = np.asarray(samples)
    if values.ndim != 2 or values.size == 0 or values.dtype.kind not in "biuf":
        raise InputError(
            f"the samples have dtype {values.dtype} and shape {values.shape}; pass a non-empty "
            "numeric array of shape (sample, variable)"
        )
    with np.errstate(invalid="ignore"):
        states = values.astype(np.uint8)
    if states.max() >= level_count or (states != values).any():
        row_index, column_index = np.argwhere((states != values) | (states >= level_count))[0]
        allowed_values = "0 or 1" if level_count == 2 else f"integers from 0 to {level_count - 1}"
        raise InputError(
            f"values must be {allowed_values}, but sample {row_index} of variable {column_index} "
            f"is {values[row_index, column_index]}"
        )
    return states


def count_patterns(states: NDArray[np.uint8], level_count: int) -> PatternCounts:
    """Count the distinct rows of `states` (sample, variable)."""
    keys, counts = np.unique(_encode_states(states, level_count), return_counts=True)
    return PatternCounts(_decode_keys(keys, level_count, states.shape[1]), counts, level_count)


def index_patterns(
    states: NDArray[np.uint8], level_count: int
) -> tuple[PatternCounts, NDArray[np.intp]]:
    """Count the distinct rows of `states`, and also return the pattern index of each row."""
    keys, pattern_indices, counts = np.unique(
        _encode_states(states, level_count), return_inverse=True, return_counts=True
    )
    distinct_states = _decode_keys(keys, level_count, states.shape[1])
    return PatternCounts(distinct_states, counts, level_count), pattern_indices


def compute_strides(level_count: int, variable_count: int) -> NDArray[np.int64]:
    """Return strides such that `pattern @ strides` is its row in `enumerate_patterns`."""
    return level_count ** np.arange(variable_count, dtype=np.int64)


def enumerate_patterns(level_count: int, variable_count: int) -> NDArray[np.uint8]:
    """Return all `level_count ** variable_count` patterns, as (pattern, variable)."""
    return _decode_keys(np.arange(level_count**variable_count), level_count, variable_count)


def _encode_states(states: NDArray[np.uint8], level_count: int) -> NDArray:
    """Return one sortable key per row: int64 if it fits, which sorts much faster, or else bytes."""
    if level_count ** states.shape[1] < 2**63:
        return np.einsum("sv,v->s", states, compute_strides(level_count, states.shape[1]))
    rows = np.ascontiguousarray(np.packbits(states, axis=1) if level_count == 2 else states)
    return rows.view(f"V{rows.shape[1]}").ravel()


def _decode_keys(keys: NDArray, level_count: int, variable_count: int) -> NDArray[np.uint8]:
    if keys.dtype.kind == "V":
        rows = keys.view(np.uint8).reshape(len(keys), -1)
        return np.unpackbits(rows, axis=1, count=variable_count) if level_count == 2 else rows
    states = np.empty((len(keys), variable_count), np.uint8)
    for variable_index in range(variable_count):
        keys, states[:, variable_index] = np.divmod(keys, level_count)
    return states
