"""Classify forward, reverse, pause and turn from velocity and bend (Li et al., section VIII.9)."""

import numpy as np
from numpy.typing import ArrayLike

from dynacomp.behaviour.settings import EthogramSettings
from dynacomp.core.timestamps import (
    estimate_frame_interval,
    find_contiguous_runs,
    find_nearest,
    find_valid_runs,
    split_at_breaks,
)

_LABELS = np.array(["", "forward", "reverse", "pause", "turn"])
_UNKNOWN, _FORWARD, _REVERSE, _PAUSE, _TURN = range(5)


def compute_ethogram(
    time: np.ndarray,
    velocity: np.ndarray,
    settings: EthogramSettings,
    bend: np.ndarray | None = None,
    stretch: ArrayLike | None = None,
) -> np.ndarray:
    """Return each frame's state, or "" where it is unknown.

    `velocity` is signed, in mm/s. `bend` is the amplitude of the C-shaped eigenworm, in radians
    RMS; without it there are no turns. Short pauses, forward bouts and turns are removed in that
    order, and take the nearest label after each pass. No bout spans a gap in `time` or a change of
    `stretch`, the index of the recorded segment.
    """
    codes = np.where(velocity > 0, _FORWARD, _REVERSE)
    codes[np.abs(velocity) <= settings.pause_mm_per_s] = _PAUSE
    if bend is not None:
        overridable_codes = [_PAUSE, _FORWARD] if settings.turn_overrides_forward else [_PAUSE]
        codes[np.isin(codes, overridable_codes) & _is_bent(bend, settings)] = _TURN

    states = np.full(len(time), _UNKNOWN)
    min_span_s = settings.min_bout_s - estimate_frame_interval(time) - 1e-9
    is_finite = np.isfinite(velocity)
    runs = [
        run + segment.start
        for segment in find_contiguous_runs(time, stretch)
        for run in find_valid_runs(time[segment], is_finite[segment], settings.bridge_s)
    ]
    for run in runs:
        run_codes = codes[run]
        for state in (_PAUSE, _FORWARD, _TURN):
            run_codes = _remove_short_bouts(time[run], run_codes, state, min_span_s)
        span = slice(run[0], run[-1] + 1)
        states[span] = run_codes[find_nearest(time[run], time[span])]
    return _LABELS[states]


def _is_bent(bend: np.ndarray, settings: EthogramSettings) -> np.ndarray:
    finite_bend = bend[np.isfinite(bend)]
    if not finite_bend.size:
        return np.zeros(len(bend), bool)
    return np.abs(bend - finite_bend.mean()) > min(
        settings.turn_sd * finite_bend.std(), settings.turn_rad
    )


def _remove_short_bouts(
    time: np.ndarray, labels: np.ndarray, state_code: int, min_span_s: float
) -> np.ndarray:
    is_retained = np.ones(len(time), bool)
    for bout in split_at_breaks(np.arange(len(time)), np.diff(labels) != 0):
        if labels[bout[0]] == state_code and time[bout[-1]] - time[bout[0]] < min_span_s:
            is_retained[bout] = False
    if not is_retained.any():
        return np.full_like(labels, _UNKNOWN)
    return labels[is_retained][find_nearest(time[is_retained], time)]
