"""Criteria for excluding neurons.

Each `flag_` function returns one exclusion reason per neuron, which is "" if the neuron is usable.
"""

import numpy as np

from dynacomp.errors import InputError

MAX_MISSING_FRACTION = 0.5
MAX_NEGATIVE_FRACTION = 0.25
_SCREENED_FRAMES = 4096


def flag_constant_neurons(values: np.ndarray) -> np.ndarray:
    """Flag the neurons of (time, neuron) `values` that are constant or all NaN."""
    # The first frames clear most neurons, which saves reading the rest of a long recording.
    reasons = _flag_constant_columns(values[:_SCREENED_FRAMES])
    if (is_flagged := reasons != "").any():
        reasons[is_flagged] = _flag_constant_columns(values[:, is_flagged])
    return reasons


def flag_incomplete_neurons(is_observed: np.ndarray) -> np.ndarray:
    """Flag neurons above `MAX_MISSING_FRACTION`, ignoring frames in which no neuron is observed."""
    if is_observed.all():
        return np.full(is_observed.shape[1], "", object)
    missing_fraction = 1 - is_observed.sum(axis=0) / max(is_observed.any(axis=1).sum(), 1)
    reason = f"missing in over {MAX_MISSING_FRACTION:.0%} of frames"
    return _select_first_reason({reason: missing_fraction > MAX_MISSING_FRACTION})


def flag_nonpositive_neurons(values: np.ndarray, channel_name: str) -> np.ndarray:
    """Flag neurons with no positive baseline; raise `InputError` if the whole channel has none."""
    is_finite = np.isfinite(values)
    counts, sums = is_finite.sum(axis=0), values.sum(axis=0, where=is_finite, dtype=np.float64)
    negative_counts = (values < 0).sum(axis=0)
    if is_finite.any() and (
        sums.sum() <= 0 or negative_counts.sum() > MAX_NEGATIVE_FRACTION * counts.sum()
    ):
        raise InputError(
            f"{channel_name} has mean {sums.sum() / counts.sum():.3g} and is negative in "
            f"{negative_counts.sum() / counts.sum():.0%} of its values; "
            "raw fluorescence must be positive"
        )
    is_nonpositive = (sums <= 0) | (negative_counts > MAX_NEGATIVE_FRACTION * counts)
    return _select_first_reason(
        {
            f"{channel_name} has no values": counts == 0,
            f"{channel_name} is not positive": is_nonpositive,
        }
    )


def flag_two_channel_neurons(green: np.ndarray, red: np.ndarray) -> np.ndarray:
    """Flag unusable neurons in raw `green` and `red`. A constant `red` only means no motion."""
    return merge_reasons(
        flag_constant_neurons(green),
        flag_nonpositive_neurons(green, "the green channel"),
        flag_nonpositive_neurons(red, "the red channel"),
    )


def merge_reasons(*reason_arrays: np.ndarray) -> np.ndarray:
    """Return each neuron's first non-empty reason in `reason_arrays`."""
    return np.select([reasons != "" for reasons in reason_arrays], reason_arrays, "")


def _flag_constant_columns(values: np.ndarray) -> np.ndarray:
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    return _select_first_reason({"no values": np.isnan(minima), "constant": minima == maxima})


def _select_first_reason(masks_by_reason: dict[str, np.ndarray]) -> np.ndarray:
    return np.select(list(masks_by_reason.values()), list(masks_by_reason), "").astype(object)
