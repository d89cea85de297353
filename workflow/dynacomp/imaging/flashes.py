"""Detect light flashes, and align two cameras' clocks on the flashes that both recorded."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from dynacomp.errors import InputError
from dynacomp.imaging.noise import estimate_robust_std

MAX_FLASHES = 200
_MIN_Z_SCORE = 10.0
_BASELINE_WINDOW_S = 10.0
_MAX_RELATIVE_DRIFT = 0.02  # a camera's nominal frame rate can have this relative error


class ClockFit(NamedTuple):
    """The behaviour camera's time is `offset_s + rate * t`, where t is the movie's time.

    The field names are the keys of a recording's attribute `camera_clock`.
    """

    offset_s: float
    rate: float
    flashes: int  # the number of matched flashes
    error_s: float  # the largest absolute residual


def detect_flash_frames(
    time: np.ndarray, brightness: np.ndarray, min_excess: float = 0
) -> np.ndarray:
    """Mark frames whose `brightness` exceeds the baseline by 10 deviations and by `min_excess`.

    The baseline and standard deviation are estimated by medians, which flashes do not inflate.
    """
    window = min(2 * int(_BASELINE_WINDOW_S / 2 / np.median(np.diff(time))) + 3, len(time))
    baseline = median_filter(brightness.astype(float), window, mode="reflect")
    excess = brightness - baseline
    quantization_std = 0.3 if (brightness % 1 == 0).all() else 0.0
    noise_std = max(estimate_robust_std(excess), quantization_std)
    return excess > np.maximum(max(_MIN_Z_SCORE * noise_std, min_excess), 0.03 * np.abs(baseline))


def estimate_flash_onsets(time: np.ndarray, is_flash: np.ndarray) -> np.ndarray:
    """Return each flash's expected onset time, which is the midpoint of its first frame."""
    return time[is_flash & ~np.append(False, is_flash[:-1])] + np.median(np.diff(time)) / 2


def match_flashes(
    movie_onsets: np.ndarray, camera_onsets: np.ndarray, frame_interval_s: float
) -> ClockFit:
    """Find the unique alignment of two series of onset times. Either may lack some flashes.

    `frame_interval_s` is the longer of the two cameras' frame intervals.
    """
    summary = (
        f"the movie has flashes at {_format_times(movie_onsets)} s, "
        f"and `frames` at {_format_times(camera_onsets)} s"
    )
    if max(len(movie_onsets), len(camera_onsets)) > MAX_FLASHES:
        raise InputError(
            f"{summary}; more than {MAX_FLASHES} flashes are flicker, which cannot synchronize "
            "the clocks; check the illumination"
        )
    tolerance_s = 2 * frame_interval_s
    step_count = min(int(_MAX_RELATIVE_DRIFT * np.ptp(movie_onsets) / frame_interval_s), 1000)
    step_offsets = np.arange(-step_count, step_count + 1)
    candidates = []
    for rate in 1 + _MAX_RELATIVE_DRIFT * step_offsets / max(step_count, 1):
        offsets = (camera_onsets[:, None] - rate * movie_onsets).ravel()
        order = np.argsort(offsets)
        stops = np.searchsorted(offsets[order], offsets[order] + tolerance_s)
        counts = stops - np.arange(len(order))
        best_starts = np.flatnonzero(counts == counts.max())[:2]
        candidates += [frozenset(order[start : stops[start]].tolist()) for start in best_starts]
    pairs = max(candidates, key=len)
    if len(pairs) <= min(len(movie_onsets), len(camera_onsets)) / 2:
        raise InputError(f"{summary}, which cannot be aligned; check `posture_rate_hz`")
    if any(
        len(other_pairs) == len(pairs) and not other_pairs & pairs for other_pairs in candidates
    ):
        raise InputError(
            f"{summary}, which can be aligned in more than one way; record two or more flashes at "
            "uneven intervals with both cameras"
        )
    camera_indices, movie_indices = np.divmod(sorted(pairs), len(movie_onsets))
    movie_onsets, camera_onsets = movie_onsets[movie_indices], camera_onsets[camera_indices]
    # With closely spaced flashes, a slope would only fit the rounding of onsets to frames.
    has_drift = np.ptp(camera_onsets - movie_onsets) > 1.5 * frame_interval_s
    rate = np.polyfit(movie_onsets, camera_onsets, 1)[0] if has_drift else 1.0
    offsets = camera_onsets - rate * movie_onsets
    offset_s = (offsets.max() + offsets.min()) / 2
    return ClockFit(float(offset_s), float(rate), len(pairs), float(np.ptp(offsets) / 2))


def _format_times(times: np.ndarray) -> str:
    text = ", ".join(f"{time:.2f}" for time in times[:8])
    return f"{text} ..." if len(times) > 8 else text
