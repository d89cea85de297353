"""The phase of the body wave, and its smoothed velocity."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynacomp.errors import InputError

FloatArray = NDArray[np.float64]
_CANDIDATE_MODE_COUNT, _STEP_S, _ROTATION_WINDOW_S = 4, 0.25, 4.0
_MIN_RELATIVE_RADIUS = 0.25  # of the median, in the weighting of measurement noise


class Phase(NamedTuple):
    """The phase at uniformly spaced frames.

    `relative_variance` scales each frame's measurement variance.
    """

    angle: FloatArray  # rad, NaN in gaps
    relative_variance: FloatArray
    rate_hz: float


def wrap_angle(angle: FloatArray) -> FloatArray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def find_wave_modes(amplitudes: FloatArray, rate_hz: float) -> list[int]:
    """Return the indices of the two leading modes in whose plane the posture rotates most.

    They are the first two unless the worm coils so often that a bend has more variance than the
    wave. Rotation is measured between successive increments and summed over a few seconds, over
    which noise and bends cancel.
    """
    lag, span = (max(round(seconds * rate_hz), 1) for seconds in (_STEP_S, _ROTATION_WINDOW_S))
    leading_amplitudes = amplitudes[:, :_CANDIDATE_MODE_COUNT]
    increments = np.nan_to_num(leading_amplitudes[lag:] - leading_amplitudes[:-lag])

    def measure_rotation(pair: tuple[int, int]) -> float:
        dx, dy = increments[:, pair].T
        area = np.cumsum(dx[:-lag] * dy[lag:] - dy[:-lag] * dx[lag:])
        return float(np.abs(np.diff(area[::span])).sum())

    return list(max(combinations(range(leading_amplitudes.shape[1]), 2), key=measure_rotation))


def extract_wave_amplitudes(amplitudes: ArrayLike, rate_hz: float) -> FloatArray:
    """Return the two wave modes of (frame, mode) `amplitudes`, z-scored, with NaN in gaps."""
    values = np.asarray(amplitudes, dtype=float)
    if values.ndim != 2 or not 2 <= values.shape[1] <= len(values):
        raise InputError(
            f"amplitudes must be (frame, mode) with two modes or more, not {values.shape}"
        )
    values = values[:, find_wave_modes(values, rate_hz)]
    is_finite = np.isfinite(values).all(axis=1)
    finite_values = values[is_finite]
    if len(finite_values) < 2 or not np.ptp(finite_values, axis=0).all():
        raise InputError(
            f"`amplitudes` must vary over at least 2 finite frames; it has {len(finite_values)} "
            "finite frames"
        )
    return np.where(
        is_finite[:, None], values - finite_values.mean(axis=0), np.nan
    ) / finite_values.std(axis=0)


def compute_phase(
    amplitudes: ArrayLike,
    rate_hz: float,
    forward: str = "auto",
    velocity: ArrayLike | None = None,
) -> Phase:
    """Return the angle in the plane of the two wave modes, increasing during forward crawling.

    With `forward="auto"`, forward is the direction that agrees with `velocity`, or else the more
    frequent one. The angle's measurement error is inversely proportional to the radius.
    """
    a1, a2 = extract_wave_amplitudes(amplitudes, rate_hz).T
    angle, radius = np.arctan2(a2, a1), np.hypot(a1, a2)
    if forward == "auto":
        rotation_signs = np.sign(wrap_angle(np.diff(angle)))
        agreement = (
            0.0 if velocity is None else np.nansum(rotation_signs * np.asarray(velocity)[1:])
        )
        forward = "clockwise" if (agreement or np.nansum(rotation_signs)) < 0 else "anticlockwise"
    relative_variance = np.fmax(radius / np.nanmedian(radius), _MIN_RELATIVE_RADIUS) ** -2
    return Phase(-angle if forward == "clockwise" else angle, relative_variance, rate_hz)


def estimate_phase_velocity(phase: Phase, width_s: float) -> FloatArray:
    """Return the phase velocity in rad/s, as the slope of a local quartic; NaN near gaps.

    The filter acts on wrapped increments, so the angle is never unwrapped. Use it for labels and
    reversals only: a force or noise fitted to it would be strongly underestimated.
    """
    half_width = max(2, int(width_s * phase.rate_hz / 2))
    velocity = np.full(len(phase.angle), np.nan)
    if len(velocity) > 2 * half_width:
        slope_kernel = (
            np.linalg.pinv(np.vander(np.linspace(-1, 1, 2 * half_width + 1), 5))[-2] / half_width
        )
        increment_kernel = -np.cumsum(slope_kernel)[:-1] * phase.rate_hz
        velocity[half_width:-half_width] = np.correlate(
            wrap_angle(np.diff(phase.angle)), increment_kernel
        )
    return velocity
