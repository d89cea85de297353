"""The Lorenz-96 system: chaos whose dimension rises with its forcing."""

import numpy as np
from numpy.random import Generator

_TIME_STEP = 0.025
_STEPS_PER_FRAME = 2
_TRANSIENT_FRAMES = 100


def simulate_lorenz96(
    forcing: float, frame_count: int, rng: Generator, variable_count: int = 40
) -> np.ndarray:
    """Return a trajectory on the attractor, of shape (frame, variable), every 0.05 time units."""
    ahead, behind, two_behind = (np.roll(np.arange(variable_count), k) for k in (-1, 1, 2))

    def compute_drift(x: np.ndarray) -> np.ndarray:
        return (x[ahead] - x[two_behind]) * x[behind] - x + forcing

    state = forcing + rng.standard_normal(variable_count)
    trajectory = np.empty((_STEPS_PER_FRAME * (_TRANSIENT_FRAMES + frame_count), variable_count))
    for step_index in range(len(trajectory)):  # the classical Runge-Kutta method
        k1 = compute_drift(state)
        k2 = compute_drift(state + _TIME_STEP / 2 * k1)
        k3 = compute_drift(state + _TIME_STEP / 2 * k2)
        k4 = compute_drift(state + _TIME_STEP * k3)
        trajectory[step_index] = state = state + _TIME_STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return trajectory[::_STEPS_PER_FRAME][_TRANSIENT_FRAMES:]
