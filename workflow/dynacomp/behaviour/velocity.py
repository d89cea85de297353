"""Signed velocity from centerlines and position (Li et al., section VIII.9)."""

import numpy as np
import scipy

from dynacomp.behaviour.curves import resample_centerlines
from dynacomp.core.timestamps import estimate_frame_interval, find_valid_runs, interpolate_columns

_POINT_COUNT = 21
_NECK_INDEX = 3  # 15% of the body length from the head


def smooth_series(
    time: np.ndarray, values: np.ndarray, sigma_s: float, bridge_s: float, order: int = 0
) -> np.ndarray:
    """Return Gaussian-filtered (frame, column) `values`, or their time derivative if `order=1`.

    Each run of finite frames is filtered separately on a uniform grid. It is padded by point
    reflection, which preserves a constant velocity.
    """
    result = np.full(values.shape, np.nan)
    frame_interval = estimate_frame_interval(time)
    for run in find_valid_runs(time, np.isfinite(values).all(axis=1), bridge_s):
        if len(run) < 2:
            continue
        start_s, end_s = time[run[[0, -1]]]
        grid, step = np.linspace(
            start_s, end_s, round((end_s - start_s) / frame_interval) + 2, retstep=True
        )
        pad = int(4 * sigma_s / step) + 2
        uniform_values = interpolate_columns(time[run], values[run], grid)
        uniform_values = np.pad(uniform_values, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
        uniform_values = scipy.ndimage.gaussian_filter1d(uniform_values, sigma_s / step, axis=0)
        if order:
            uniform_values = np.gradient(uniform_values, step, axis=0)
        span = slice(run[0], run[-1] + 1)
        result[span] = interpolate_columns(grid, uniform_values[pad:-pad], time[span])
    return result


def compute_signed_velocity(
    time: np.ndarray, points_mm: np.ndarray, camera_mm: np.ndarray, sigma_s: float, bridge_s: float
) -> np.ndarray:
    """Return the velocity of the centre of mass along the head's direction, in mm/s.

    `points_mm` are head-first centerlines in image coordinates, and `camera_mm` is the camera's
    (frame, 2) position on the plate. The head's direction runs from 15% of the body to its tip.
    """
    body = resample_centerlines(points_mm, _POINT_COUNT)
    centroid_velocity = smooth_series(
        time, body.mean(axis=1) + camera_mm, sigma_s, bridge_s, order=1
    )
    heading = smooth_series(time, body[:, 0] - body[:, _NECK_INDEX], sigma_s, bridge_s)
    return (centroid_velocity * heading).sum(axis=1) / np.linalg.norm(heading, axis=1)
