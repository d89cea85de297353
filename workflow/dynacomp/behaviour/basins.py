"""States from the basins of the body wave's phase dynamics, in place of the ethogram."""

import logging

import numpy as np
import xarray as xr

from dynacomp.behaviour.phase.labels import compute_basin_states
from dynacomp.behaviour.settings import EthogramSettings
from dynacomp.core.timestamps import estimate_frame_interval, find_nearest, find_valid_runs

logger = logging.getLogger(__name__)


def label_basins(posture: xr.Dataset, time: np.ndarray, settings: EthogramSettings) -> np.ndarray:
    """Return the basin at each of `time`, computed at the posture's rate to resolve the wave.

    The fitted model may lack an attractor for a direction in which the worm clearly moves. Those
    frames get the label "", since every available basin would be wrong.
    """
    posture_time, amplitude, velocity = (
        posture[key].values for key in ("time", "amplitude", "velocity")
    )
    posture_states = compute_basin_states(posture_time, amplitude, settings.phase, velocity)
    for state, sign in (("forward", 1), ("reverse", -1)):
        is_moving = sign * velocity > settings.pause_mm_per_s
        if is_moving.any() and state not in posture_states:
            posture_states[is_moving] = ""
            percent = 100 * is_moving.mean()
            logger.warning(
                "the phase has no %s basin; %.0f%% of frames are left unlabelled", state, percent
            )

    states, half_interval = (
        np.full(len(time), "", posture_states.dtype),
        estimate_frame_interval(posture_time) / 2,
    )
    for run in find_valid_runs(posture_time, posture_states != "", settings.bridge_s):
        frame_span = slice(
            *np.searchsorted(
                time, [posture_time[run[0]] - half_interval, posture_time[run[-1]] + half_interval]
            )
        )
        states[frame_span] = posture_states[run][find_nearest(posture_time[run], time[frame_span])]
    return states
