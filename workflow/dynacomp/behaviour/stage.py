"""Infer the orientation of the stage axes in the image. A wrong sign swaps forward and reverse."""

import logging
from typing import get_args

import numpy as np

from dynacomp.behaviour.body_wave import estimate_wave_shift
from dynacomp.behaviour.curves import compute_segment_lengths
from dynacomp.behaviour.settings import StageAxes
from dynacomp.behaviour.velocity import smooth_series
from dynacomp.errors import InputError

logger = logging.getLogger(__name__)

_SMOOTHING_S = 1.0
_MIN_PATH_LENGTH = 1.0  # body lengths
_MIN_SIMILARITY, _DEFAULT_AXES_MARGIN = 0.4, 0.15  # cosine similarities
_MIN_GAIN, _MAX_GAIN = 0.1, 5.0  # the worm's path length over the wave's; below 1 if it slips


def map_to_image_axes(stage: np.ndarray, axes: str) -> np.ndarray:
    """Map (frame, 2) `stage` positions to the image's x and y, for `axes` such as `-y,x`."""
    column_by_axis = {"x": stage[:, 0], "y": stage[:, 1], "-x": -stage[:, 0], "-y": -stage[:, 1]}
    return np.column_stack([column_by_axis[name] for name in axes.split(",")])


def infer_stage_axes(time: np.ndarray, points_mm: np.ndarray, stage: np.ndarray) -> str:
    """Return the stage axes along the image's x and y: `x,y` unless others fit clearly better.

    A worm moves against its body wave, whichever end is the head. That gives a velocity independent
    of the stage, which is compared with that from each orientation of `stage`. Raises `InputError`
    if none matches in direction and magnitude.
    """
    body_length = compute_segment_lengths(points_mm).sum(axis=1)[1:]
    body_axis = (points_mm[1:, 0] - points_mm[1:, -1]) / body_length[:, None]
    wave_velocity = (
        body_axis * (body_length * estimate_wave_shift(points_mm) / np.diff(time))[:, None]
    )
    velocities = [
        smooth_series(time[1:], wave_velocity, _SMOOTHING_S, _SMOOTHING_S),
        smooth_series(time[1:], points_mm[1:].mean(axis=1), _SMOOTHING_S, _SMOOTHING_S, order=1),
        smooth_series(time[1:], stage[1:], _SMOOTHING_S, _SMOOTHING_S, order=1),
    ]
    is_finite = np.isfinite(velocities).all(axis=(0, 2))
    wave_velocity, image_velocity, stage_velocity = (values[is_finite] for values in velocities)
    intervals_s = np.minimum(np.diff(time), _SMOOTHING_S)[is_finite]
    wave_mm = np.linalg.norm(wave_velocity, axis=1) @ intervals_s
    if wave_mm < _MIN_PATH_LENGTH * np.nanmedian(body_length):
        return "x,y"

    velocity_by_axes = {
        axes: image_velocity + map_to_image_axes(stage_velocity, axes)
        for axes in get_args(StageAxes)
    }
    similarity = {
        axes: _compute_cosine_similarity(wave_velocity, velocity)
        for axes, velocity in velocity_by_axes.items()
    }
    best_axes = max(
        similarity, key=lambda axes: similarity[axes] + _DEFAULT_AXES_MARGIN * (axes == "x,y")
    )
    travel_mm = np.linalg.norm(velocity_by_axes[best_axes], axis=1) @ intervals_s
    if similarity[best_axes] < _MIN_SIMILARITY or not _MIN_GAIN < travel_mm / wave_mm < _MAX_GAIN:
        remedy = "Check the stage's units and clock"
        if not np.nansum(np.abs(stage_velocity)):
            remedy = "If the camera follows the worm, give `stage`"
        raise InputError(
            f"the worm travels {travel_mm:.3g} mm and the wave along its body {wave_mm:.3g} mm, in "
            f"directions of cosine similarity {similarity[best_axes]:.2f}. {remedy}. If the worm "
            'does slip this much, skip this check by setting posture.stage_axes, such as "x,y"'
        )
    logger.info(
        "stage axes %s; travel agrees with the body's wave at %.2f",
        best_axes,
        similarity[best_axes],
    )
    return best_axes


def _compute_cosine_similarity(vector_a: np.ndarray, vector_b: np.ndarray) -> float:
    return float(
        (vector_a * vector_b).sum() / (np.linalg.norm(vector_a) * np.linalg.norm(vector_b) + 1e-300)
    )
