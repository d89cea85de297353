"""Eye velocity from gaze, in two windows: before the target moves, and in early pursuit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from dynacomp.errors import InputError
from dynacomp.papers.stephens.pursuit.settings import PursuitSettings

FloatArray = NDArray[np.float64]
_LATENCY_SEARCH_S = 0.3  # the eye is still accelerating this long after the target's onset


class EyeVelocities(NamedTuple):
    """Eye velocity in deg/s, along and across the target's direction of motion."""

    values: FloatArray  # (trial, time, 2); NaN near a blink
    background_window: slice
    pursuit_window: slice
    is_valid: NDArray[np.bool_]  # (trial,): neither window has a blink or a saccade


def compute_eye_velocities(
    gaze_deg: FloatArray,
    time_s: FloatArray,
    directions_deg: FloatArray,
    speeds: FloatArray,
    settings: PursuitSettings,
) -> EyeVelocities:
    """Differentiate `gaze_deg` (trial, time, 2), locate the windows, and flag invalid trials."""
    intervals_s = np.diff(time_s)
    interval_s = float(intervals_s.mean())
    if not (interval_s > 0 and np.allclose(intervals_s, interval_s, rtol=0.01, atol=0)):
        raise InputError(
            f"time_s has intervals from {intervals_s.min():g} to {intervals_s.max():g} s; resample "
            "to evenly spaced, increasing times"
        )
    if settings.low_pass_hz * interval_s >= 0.5:
        raise InputError(
            f"low_pass_hz is {settings.low_pass_hz:g}; at a sampling rate of {1 / interval_s:g} "
            f"Hz, it must be below {0.5 / interval_s:g}"
        )
    if not time_s[0] <= interval_s / 2 - settings.window_s < settings.window_s <= time_s[-1]:
        raise InputError(
            f"time_s is {time_s[0]:g} to {time_s[-1]:g} s; time 0 must be the start of the "
            f"target's motion, with at least window_s={settings.window_s:g} s on each side"
        )
    velocity = _differentiate_gaze(gaze_deg, interval_s, settings.low_pass_hz)
    velocity = _rotate_to_target(velocity, directions_deg)
    latency_s = settings.latency_s
    if latency_s is None:
        latency_s = _estimate_latency(time_s, _compute_trial_median(velocity)[:, 0])
    window_length = round(settings.window_s / interval_s)
    onset_index = round(-time_s[0] / interval_s)
    pursuit_index = round((latency_s - time_s[0]) / interval_s)
    if window_length < 3 or pursuit_index + window_length > len(time_s):
        raise InputError(
            f"the pursuit window, {latency_s:g} to {latency_s + settings.window_s:g} s, must have "
            f"at least three samples and end by {time_s[-1]:g} s; change latency_s or window_s"
        )
    background_window = slice(onset_index - window_length, onset_index)
    pursuit_window = slice(pursuit_index, pursuit_index + window_length)
    window_velocity = velocity[:, np.r_[background_window, pursuit_window]]
    max_deviations = np.empty(len(velocity))
    for speed in np.unique(speeds):
        group_velocity = window_velocity[speeds == speed]
        deviations = np.abs(group_velocity - _compute_trial_median(group_velocity))
        max_deviations[speeds == speed] = deviations.max(axis=(1, 2))
    is_valid = max_deviations < settings.stray_deg_per_s
    return EyeVelocities(velocity, background_window, pursuit_window, is_valid)


def _compute_trial_median(values: FloatArray) -> FloatArray:
    """Return the median of `values` over trials (axis 0), ignoring NaN."""
    return np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)


def _differentiate_gaze(gaze_deg: FloatArray, interval_s: float, cutoff_hz: float) -> FloatArray:
    """Differentiate `gaze_deg` after a zero-phase low-pass filter at `cutoff_hz`.

    Each run of finite samples is filtered separately, so that a blink's NaN does not propagate.
    """
    filter_sections = signal.butter(2, cutoff_hz, fs=1 / interval_s, output="sos")
    pad_length = 2 * max(round(1 / (cutoff_hz * interval_s)), 2)
    velocity = np.full(gaze_deg.shape, np.nan)
    for position, trial_velocity in zip(gaze_deg, velocity, strict=True):
        for run in np.ma.clump_unmasked(np.ma.masked_invalid(position.sum(axis=1))):
            if run.stop - run.start > pad_length:
                filtered_position = signal.sosfiltfilt(
                    filter_sections, position[run], axis=0, padlen=pad_length
                )
                trial_velocity[run] = np.gradient(filtered_position, interval_s, axis=0)
    return velocity


def _rotate_to_target(velocity: FloatArray, directions_deg: FloatArray) -> FloatArray:
    """Rotate each trial so that its target moves along x. Mirror leftward trials to keep y up."""
    target_direction = np.exp(1j * np.radians(directions_deg))[:, None]
    rotated_velocity = (velocity[..., 0] + 1j * velocity[..., 1]) / target_direction
    mirror_signs = np.where(target_direction.real < -1e-9, -1, 1)
    return np.stack([rotated_velocity.real, mirror_signs * rotated_velocity.imag], axis=-1)


def _estimate_latency(time_s: FloatArray, eye_speed: FloatArray) -> float:
    """Return the breakpoint of the constant-then-linear function that best fits `eye_speed`."""
    is_fitted = (np.abs(time_s) <= _LATENCY_SEARCH_S) & np.isfinite(eye_speed)
    breakpoints_s = time_s[is_fitted & (time_s >= 0)][:-1]
    ramps = np.maximum(time_s[is_fitted] - breakpoints_s[:, None], 0)
    if len(breakpoints_s):
        ramps -= ramps.mean(axis=1, keepdims=True)
    projections = ramps @ eye_speed[is_fitted] / np.linalg.norm(ramps, axis=1)
    if not (projections > 0).any():
        raise InputError(
            f"the eye does not follow the target within {_LATENCY_SEARCH_S} s of its onset; check "
            "direction_deg, or set latency_s"
        )
    return float(breakpoints_s[projections.argmax()])
