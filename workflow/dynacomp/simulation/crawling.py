"""Simulate a worm that crawls through prescribed states, recorded by a tracking camera."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dynacomp.io.atomic_write import write_atomically
from dynacomp.io.posture.wcon import write_wcon

PIXELS_PER_MM = 250.0

_SPEED_MM_PER_S = {"forward": 0.16, "reverse": -0.13, "turn": 0.0, "pause": 0.0}
_BODY_LENGTH_MM = 1.0
_WAVELENGTH_BODY_LENGTHS, _WAVE_AMPLITUDE_RAD = 0.65, 0.65
_TURN_BEND_RAD, _TURN_ROTATION_RAD = 5.0, 2.0  # head-to-tail bend, and change of heading
_POINT_COUNT = 25
_IMAGE_CENTRE_PX = 256.0


class SimulatedCrawl(NamedTuple):
    """The result of `crawl`, with one row per video frame.

    Attributes
    ----------
    time : ndarray, shape (n_frames,)
        Frame times in seconds.
    centerlines_px : ndarray, shape (n_frames, 25, 2)
        x and y from head to tail, at 250 pixels per mm. NaN in dropped frames.
    stage_mm : ndarray, shape (n_frames, 2)
        The stage's x and y in mm.
    velocity : ndarray, shape (n_frames,)
        The true velocity in mm/s, negative in reversals.

    Examples
    --------
    >>> worm = crawl(np.array([0.0, 2.0]), np.array(["reverse", "reverse"]), seed=0)
    >>> bool((worm.velocity < 0).all())
    True
    """

    time: np.ndarray
    centerlines_px: np.ndarray
    stage_mm: np.ndarray
    velocity: np.ndarray


def crawl(time: np.ndarray, states: np.ndarray, seed: int, rate_hz: float = 10.0) -> SimulatedCrawl:
    """Simulate the centerlines and stage positions of a crawling worm.

    The body wave travels towards the tail at the worm's speed, and towards the head in a reversal.
    In a turn the worm bends into a C, to alternating sides, and rotates without advancing. The
    stage follows with a lag, the points have Gaussian noise, and 1% of the frames are dropped.

    Parameters
    ----------
    time : ndarray, shape (n_times,)
        Increasing times in seconds. The simulation covers the first to the last.
    states : ndarray of str, shape (n_times,)
        The state from each time on: "forward", "reverse", "turn" or "pause".
    seed : int
        The seed of the random number generator.
    rate_hz : float, default 10.0
        The camera's frame rate in hertz.

    Returns
    -------
    SimulatedCrawl
        Times, centerlines, stage positions and true velocity, with one row per frame.

    Examples
    --------
    >>> worm = crawl(np.array([0.0, 2.0]), np.array(["forward", "forward"]), seed=0)
    >>> worm.centerlines_px.shape
    (22, 25, 2)
    """
    rng = np.random.default_rng(seed)
    frame_count = int((time[-1] - time[0]) * rate_hz) + 2
    frame_times = time[0] + np.arange(frame_count) / rate_hz
    frame_states = np.asarray(states)[np.searchsorted(time, frame_times, side="right") - 1]

    def smooth_series(values: np.ndarray, sigma_s: float) -> np.ndarray:
        return gaussian_filter1d(values, sigma_s * rate_hz, axis=0, mode="nearest")

    def generate_noise(sigma_s: float) -> np.ndarray:
        """Return Gaussian noise smoothed over `sigma_s`, with a variance of about 1."""
        white_noise = rng.normal(size=frame_count)
        return smooth_series(white_noise, sigma_s) * np.sqrt(3.5 * sigma_s * rate_hz)

    velocity = smooth_series(np.array([_SPEED_MM_PER_S[state] for state in frame_states]), 0.15)
    velocity *= np.exp(0.15 * generate_noise(3.0))
    is_turning = frame_states == "turn"
    turn_numbers = np.cumsum(np.diff(is_turning, prepend=False) & is_turning)
    bend = smooth_series(is_turning * (-1.0) ** turn_numbers, 0.25)
    turn_frame_counts = np.maximum(np.bincount(turn_numbers, is_turning), rate_hz)
    turn_rate = is_turning / turn_frame_counts[turn_numbers]
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(
        _TURN_ROTATION_RAD * bend * turn_rate + 0.3 * velocity * generate_noise(4.0) / rate_hz
    )

    centerlines_mm = _build_centerlines(
        heading, np.cumsum(velocity) / rate_hz, bend + 0.04 * generate_noise(0.4)
    )
    direction = np.column_stack([np.cos(heading), np.sin(heading)])
    centroid_mm = np.cumsum(velocity[:, None] * direction, axis=0) / rate_hz
    stage_mm = smooth_series(np.pad(centroid_mm, ((3, 0), (0, 0)), "edge")[:-3], 1.0)
    centerlines_mm += (centroid_mm - stage_mm)[:, None]
    centerlines_px = centerlines_mm * PIXELS_PER_MM + _IMAGE_CENTRE_PX
    centerlines_px += rng.normal(scale=0.3, size=centerlines_px.shape)
    centerlines_px[rng.random(frame_count) < 0.01] = np.nan
    return SimulatedCrawl(frame_times, centerlines_px, stage_mm, velocity)


def write_crawl(worm: SimulatedCrawl, centerlines_path: Path, stage_path: Path) -> None:
    """Write the centerlines as WCON, at `PIXELS_PER_MM`, and the stage positions as CSV."""
    write_wcon(centerlines_path, worm.time, worm.centerlines_px, "pixels", "Simulated worm")
    with write_atomically(stage_path) as temporary_path:
        rows = np.column_stack([worm.time, worm.stage_mm])
        np.savetxt(temporary_path, rows, "%.4f", ",", header="time_s,x_mm,y_mm", comments="")


def _build_centerlines(
    heading: np.ndarray, distance_mm: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """Return head-first centerlines (frame, point, 2) relative to their centroids, in mm."""
    segment_count = _POINT_COUNT - 1
    arc_length = (np.arange(segment_count) + 0.5) / segment_count  # 0 at the head, 1 at the tail
    wave_position = arc_length - distance_mm[:, None] / _BODY_LENGTH_MM
    wave = np.sin(2 * np.pi * wave_position / _WAVELENGTH_BODY_LENGTHS)
    undulation = _WAVE_AMPLITUDE_RAD * (1 - 0.6 * np.abs(bend))[:, None] * wave
    turn_angles = _TURN_BEND_RAD * bend[:, None] * (arc_length - 0.5)
    angles = (heading + np.pi)[:, None] + undulation + turn_angles
    segments = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * _BODY_LENGTH_MM / segment_count
    points = np.pad(np.cumsum(segments, axis=1), ((0, 0), (1, 0), (0, 0)))
    return points - points.mean(axis=1, keepdims=True)
