"""The discrete cosine transform (DCT) of a window: one row per frequency, one column per channel.

The transform is orthogonal, so white noise gives every row the same expected power, however it is
correlated between channels. Dynamics concentrate their power in a subset of the rows.
"""

import numpy as np
from scipy.fft import dct, idct

MIN_FRAMES = 8
MIN_OBSERVED_FRACTION = 0.5  # a channel observed in fewer of the frames is dropped
_IMPUTATION_ITERATIONS = 2


def compute_dct(window: np.ndarray) -> np.ndarray:
    """Transform (time, channel) to (frequency, channel), from the lowest nonzero frequency up."""
    return dct(window, norm="ortho", axis=0)[1:]


def invert_dct(coefficients: np.ndarray) -> np.ndarray:
    """Invert `compute_dct`, which gives the centred window."""
    return idct(np.vstack([np.zeros_like(coefficients[:1]), coefficients]), norm="ortho", axis=0)


def compute_row_power(coefficients: np.ndarray) -> np.ndarray:
    return np.einsum("fc,fc->f", coefficients, coefficients)


def subsample_channels(values: np.ndarray, max_channels: int) -> np.ndarray:
    """Select at most `max_channels` columns of `values` at random, with a fixed seed."""
    if values.shape[1] <= max_channels:
        return values
    return values[:, np.sort(np.random.default_rng(0).permutation(values.shape[1])[:max_channels])]


def impute_missing(window: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `window` centred and without NaN, and the factor by which its noise variance rose.

    Interpolation would turn white noise into a smooth signal. Instead, a gap takes a Wiener
    estimate, and the residuals of the observed values are divided by the observed fraction. The
    signal then keeps its amplitude, and white noise stays white.
    """
    is_observed = np.isfinite(window)
    if is_observed.all():
        centred = window - window[0]  # so that a constant channel is exactly zero
        return centred - centred.mean(axis=0), 1.0
    is_kept = is_observed.mean(axis=0) >= MIN_OBSERVED_FRACTION
    window, is_observed = window[:, is_kept], is_observed[:, is_kept]
    if not is_kept.any():
        return window, 1.0
    values = np.where(
        is_observed, window - np.max(window, axis=0, where=is_observed, initial=-np.inf), 0
    )
    weight = is_observed / is_observed.mean(axis=0)
    values -= (values * weight).mean(axis=0)
    gain = _compute_wiener_gain(compute_row_power(compute_dct(values * weight)))
    filled = _fill_from_neighbours(values, is_observed)
    for _ in range(_IMPUTATION_ITERATIONS):
        smooth = idct(gain[:, None] * dct(filled, norm="ortho", axis=0), norm="ortho", axis=0)
        filled = smooth + weight * (values - smooth)
    residual_power = ((filled - smooth) ** 2).sum(axis=0)
    noise_inflation = (
        residual_power.sum() / (residual_power @ is_observed.mean(axis=0))
        if residual_power.any()
        else 1.0
    )
    return filled - filled.mean(axis=0), float(noise_inflation)


def _fill_from_neighbours(values: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Fill each gap with the mean of the observed values on its two sides."""
    frame, channel = np.arange(len(values))[:, None], np.arange(values.shape[1])
    previous_index = np.maximum.accumulate(np.where(is_observed, frame, is_observed.argmax(axis=0)))
    last_observed = len(values) - 1 - is_observed[::-1].argmax(axis=0)
    next_index = np.minimum.accumulate(np.where(is_observed, frame, last_observed)[::-1])[::-1]
    return (values[previous_index, channel] + values[next_index, channel]) / 2


def _compute_wiener_gain(power: np.ndarray) -> np.ndarray:
    """Compute the signal fraction of each frequency, or 0 up to one half. Index 0 is the mean."""
    smoothed_power = np.convolve(np.pad(power, 1, "edge"), np.ones(3) / 3, "valid")
    gain = 1 - np.median(smoothed_power) / np.maximum(smoothed_power, np.finfo(float).tiny)
    return np.append(1, np.where(gain > 0.5, gain, 0))
