"""Behavioural states from the basins of the phase dynamics."""

import logging

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from dynacomp.behaviour.phase.angle import FloatArray, compute_phase, estimate_phase_velocity
from dynacomp.behaviour.phase.attractors import find_basins
from dynacomp.behaviour.phase.inference import fit_langevin
from dynacomp.behaviour.phase.reversals import MIN_CRAWL_CYCLES_PER_S
from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.core.timestamps import build_uniform_timebase
from dynacomp.errors import InputError

logger = logging.getLogger(__name__)
_MAX_TRANSIENT_S = 2.0
_WARNING_FRACTION = 0.1  # of the frames


def compute_basin_states(
    time: ArrayLike,
    amplitudes: ArrayLike,
    settings: PhaseSettings = PhaseSettings(),  # noqa: B008
    velocity: ArrayLike | None = None,
) -> NDArray[np.str_]:
    """Return `forward`, `reverse`, `pause` or "" for each frame of (frame, mode) `amplitudes`.

    The signed `velocity` at the same frames, if given, determines which direction is forward.
    """
    timebase = build_uniform_timebase(time)
    uniform_velocity = None if velocity is None else timebase.scatter_values(velocity)
    phase = compute_phase(
        timebase.scatter_values(amplitudes), timebase.rate_hz, settings.forward, uniform_velocity
    )
    fit = fit_langevin(phase, settings)
    if not fit.has_converged:
        logger.info("the phase dynamics did not converge, so a smaller model gives the states")
        fit = fit_langevin(phase, settings.reduce_order())
    if not fit.has_converged:
        raise InputError(
            "the fit of the phase dynamics does not converge; set `ethogram.source: velocity`"
        )
    basins = find_basins(fit.model)
    logger.info("attractors of the phase: %s", ", ".join(basins.kinds))
    omega = estimate_phase_velocity(phase, settings.smoothing_s)
    states = basins.classify_frames(phase.angle, omega)
    is_inconsistent = _find_inconsistent_frames(states, omega, timebase.rate_hz)
    if (fraction := is_inconsistent[timebase.sample_indices].mean()) > _WARNING_FRACTION:
        logger.warning(
            "the phase velocity contradicts its basin in %.0f%% of frames, which are unlabelled; "
            "labels by velocity may suit this worm better",
            100 * fraction,
        )
    return np.where(is_inconsistent, "", states)[timebase.sample_indices]


def _find_inconsistent_frames(
    states: NDArray[np.str_], omega: FloatArray, rate_hz: float
) -> NDArray[np.bool_]:
    """Return a mask of the runs in which `omega` contradicts `states` for `_MAX_TRANSIENT_S`.

    A basin predicts where the trajectory converges; if it does not, the model is wrong there.
    """
    min_omega = 2 * np.pi * MIN_CRAWL_CYCLES_PER_S
    observed_states = np.select(
        [omega > min_omega, omega < -min_omega], ["forward", "reverse"], "pause"
    )
    structuring_element = np.ones(round(_MAX_TRANSIENT_S * rate_hz), bool)
    return ndimage.binary_opening((states != observed_states) & (states != ""), structuring_element)
