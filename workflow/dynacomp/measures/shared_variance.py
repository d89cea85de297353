"""Variance shared between channels in each window, from which the loss's causes are found.

Within one window, smooth noise that is private to each channel looks like many slow sources. Over a
recording it does not, since no channel can be predicted from the others. Each channel is regressed
on the others at other times, and a window's Gram matrix is replaced by K = (prediction)(data)'. No
channel is multiplied by itself there, so private noise of any colour adds nothing on average.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dynacomp.measures.signal import find_noise_rows
from dynacomp.measures.spectrum import (
    MIN_FRAMES,
    compute_dct,
    compute_row_power,
    subsample_channels,
)
from dynacomp.preprocessing.gaps import interpolate_missing

SHARED_COLUMNS = ["shared_dimension", "shared_variance", "smoothing_frames"]
MIN_CHANNELS = 6  # fewer are not enough to estimate shared variance
MAX_CHANNELS = 256  # more are subsampled
SMOOTHING_TOLERANCE = 0.35  # frames; a larger difference in `smoothing_frames` is a confound
FOLD_COUNT = 8
RIDGE_PENALTY = 0.1  # times a channel's variance
MIN_LOCAL_GAIN = 0.08  # within-window weights are used if they predict this much more variance
DETECTION_Z = 2.5
MIN_PRIVATE_FRACTION = 0.6  # of a row's power, that other channels do not predict
_MIN_RELATIVE_VARIANCE = 1e-3  # of the channels' mean variance


def compute_shared_scores(
    values: np.ndarray, first_frames: np.ndarray, window_length: int
) -> pd.DataFrame:
    """Compute `SHARED_COLUMNS` for the windows at `first_frames` in (time, channel) `values`."""
    values = subsample_channels(values, MAX_CHANNELS)
    if not np.isfinite(values).all():
        values = interpolate_missing(values, np.arange(len(values)))
    windows = [values[first : first + window_length] for first in first_frames]
    weights = (
        fold_weights
        for count, fold_weights in _generate_fold_weights(values, first_frames, window_length)
        for _ in range(count)
    )
    table = pd.DataFrame(
        map(_compute_scores, windows, weights), columns=SHARED_COLUMNS, dtype=float
    )
    if window_length >= 2 * MIN_FRAMES and values.shape[1] >= MIN_CHANNELS:
        sample_indices = range(0, len(windows), -(-len(windows) // FOLD_COUNT))
        column_index = SHARED_COLUMNS.index("shared_variance")
        local_variances = np.array(
            [_compute_local_scores(windows[index])[column_index] for index in sample_indices]
        )
        gain = np.nan_to_num(local_variances) - table["shared_variance"][sample_indices].fillna(0)
        variance = sum(windows[index].var(axis=0, dtype=float).mean() for index in sample_indices)
        if gain.sum() > MIN_LOCAL_GAIN * variance:
            return pd.DataFrame(map(_compute_local_scores, windows), columns=SHARED_COLUMNS)
    return table


def _compute_local_scores(window: np.ndarray) -> np.ndarray:
    """Score each half of `window` with weights from the other, for non-stationary correlations."""
    first, second = (half - half.mean(axis=0, dtype=float) for half in np.array_split(window, 2))
    scores = [
        _compute_scores(a, _fit_channel_regression(b.T @ b))
        for a, b in ((first, second), (second, first))
    ]
    return np.mean([half_scores for half_scores in scores if half_scores[0] > 0] or scores, axis=0)


def _fit_channel_regression(covariance: np.ndarray) -> np.ndarray:
    """Fit ridge weights from `covariance`; column i predicts channel i from all the others."""
    variances = covariance.diagonal()
    variances = variances.clip(_MIN_RELATIVE_VARIANCE * variances.mean() or 1)
    precision = np.linalg.inv(covariance + np.diag(RIDGE_PENALTY * variances))
    return np.eye(len(variances)) - precision / precision.diagonal()


def _generate_fold_weights(
    values: np.ndarray, first_frames: np.ndarray, window_length: int
) -> Iterator[tuple[int, np.ndarray | None]]:
    """Yield each fold's window count, and weights fitted to windows that do not overlap it."""

    def sum_covariances(starts: np.ndarray) -> np.ndarray:
        total = np.zeros((values.shape[1],) * 2)
        for start in starts:
            window = values[start : start + window_length]
            window = window - window.mean(axis=0, dtype=float)
            total += window.T @ window / (window.var() or 1)  # equal weight per window
        return total

    total_covariance = sum_covariances(first_frames)
    for fold in np.array_split(first_frames, min(FOLD_COUNT, len(first_frames))):
        is_overlapping = (first_frames > fold[0] - window_length) & (
            first_frames < fold[-1] + window_length
        )
        if is_overlapping.all() or values.shape[1] < MIN_CHANNELS:
            yield len(fold), None
        else:
            yield (
                len(fold),
                _fit_channel_regression(
                    total_covariance - sum_covariances(first_frames[is_overlapping])
                ),
            )


def _compute_scores(window: np.ndarray, weights: np.ndarray | None) -> list[float]:
    if weights is None or len(window) < MIN_FRAMES or not np.ptp(window, axis=0).any():
        return [np.nan] * len(SHARED_COLUMNS)
    rows = compute_dct(window.astype(float))
    is_noise_row = find_noise_rows(compute_row_power(rows))
    predicted = rows @ weights
    smoothing = _estimate_smoothing_width(
        compute_row_power(rows - predicted), compute_row_power(rows)
    )
    power = np.sum(predicted * rows, axis=1)
    noise_power = power[is_noise_row].mean()
    trace = np.sum(power - noise_power)
    if trace <= DETECTION_Z * np.sqrt(2 * np.sum(rows**2 @ weights**2 * rows**2)):
        return [0.0, trace / window.size, smoothing]
    return [_compute_dimension(rows, is_noise_row, weights), trace / window.size, smoothing]


def _compute_dimension(rows: np.ndarray, is_noise_row: np.ndarray, weights: np.ndarray) -> float:
    """Compute the participation ratio of K.

    tr K^2 = tr(W C W C), where C is the covariance with private variance removed from its diagonal.
    """
    signal_rows, noise_power = (
        rows[~is_noise_row],
        np.sum(rows[is_noise_row] @ weights * rows[is_noise_row]) / is_noise_row.sum(),
    )
    predicted = signal_rows @ weights
    covariance, private = (
        signal_rows.T @ predicted,
        np.sum(signal_rows * (signal_rows - predicted), axis=0),
    )
    product = covariance - private[:, None] * weights
    power = np.sum(predicted * signal_rows, axis=1) - noise_power
    trace = power.sum()
    trace_of_square = np.sum(product * product.T) - noise_power * (
        2 * trace + len(signal_rows) * noise_power
    )
    pair_products = trace**2 - power @ power
    if trace <= 0 or pair_products <= 0:
        return 1.0
    return max(trace**2 / max(trace_of_square, trace**2 / len(signal_rows)), 1)


def _estimate_smoothing_width(private: np.ndarray, power: np.ndarray) -> float:
    """Estimate the width, in frames, of the Gaussian filter that gives white noise this spectrum.

    Only high frequencies that are mostly `private` are used, since signal power also decays.
    """
    rows = np.flatnonzero(
        (private > MIN_PRIVATE_FRACTION * power) & (4 * np.arange(len(power)) >= len(power))
    )
    if len(rows) < 3:
        return 0.0
    middle, top = np.split(rows, [len(rows) // 3])
    log_decay = np.log(np.median(private[middle]) / np.median(private[top]))
    frequencies = np.pi * np.array([middle.mean(), top.mean()]) / len(power)
    return float(np.sqrt(max(log_decay, 0) / (frequencies[1] ** 2 - frequencies[0] ** 2)))
