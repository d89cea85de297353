"""The stochastic Lorenz system of section VIII.1.

    dx = a (y - x) dt + noise dW1
    dy = (x (rho - z) - y) dt + noise dW2
    dz = (x y - b z) dt + noise dW3

A seed (the column `start` in the tables) determines a unit Gaussian offset from the fixed point,
and a Brownian path. All values of rho and noise use the same seeds, so their runs are paired.
Trajectories are returned in the units of the equations.
"""

from collections.abc import Sequence

import numpy as np
import sdeint
from scipy.integrate import solve_ivp

A, B = 10.0, 8 / 3
TIMES = np.linspace(0, 30, 1200)
ANALYSED_FRAME_COUNT = 200  # taken from the end of each trajectory
STEPS_PER_FRAME = 10


def compute_drift(state: np.ndarray, rho: np.ndarray | float) -> np.ndarray:
    """Return the time derivative of `state`, whose first axis is (x, y, z)."""
    x, y, z = state
    return np.array([A * (y - x), x * (rho - z) - y, x * y - B * z])


def compute_fixed_point(rho: float) -> np.ndarray:
    """Return the origin if `rho` <= 1, and otherwise the fixed point with x > 0."""
    z = max(rho - 1, 0)
    return np.array([np.sqrt(B * z), np.sqrt(B * z), z])


def simulate_trajectories(conditions: Sequence[tuple[float, float]], seed: int) -> np.ndarray:
    """Return one trajectory per (rho, noise) pair in `conditions`, as (run, time, xyz)."""
    rng = np.random.default_rng(seed)
    offset = rng.standard_normal(3)
    step_count = (len(TIMES) - 1) * STEPS_PER_FRAME
    increments = rng.normal(0, np.sqrt(TIMES[-1] / step_count), (step_count, 3))
    rhos, noise_levels = np.array(conditions, dtype=float).T
    initial_states = np.array([compute_fixed_point(rho) + offset for rho in rhos])
    trajectories = np.empty((len(rhos), len(TIMES), 3))
    for run_index in np.flatnonzero(noise_levels == 0):
        trajectories[run_index] = integrate_ode(initial_states[run_index], rhos[run_index])
    is_noisy = noise_levels > 0
    if is_noisy.any():
        trajectories[is_noisy] = integrate_sde(
            initial_states[is_noisy], rhos[is_noisy], noise_levels[is_noisy], increments
        )
    return trajectories


def integrate_ode(initial_state: np.ndarray, rho: float) -> np.ndarray:
    """Return the noiseless trajectory (time, xyz), using an eighth-order Runge-Kutta method."""
    solution = solve_ivp(
        lambda _, state: compute_drift(state, rho),
        (0, TIMES[-1]),
        initial_state,
        method="DOP853",
        t_eval=TIMES,
        rtol=1e-10,
        atol=1e-12,
    )
    return solution.y.T


def integrate_sde(
    initial_states: np.ndarray, rhos: np.ndarray, noise_levels: np.ndarray, increments: np.ndarray
) -> np.ndarray:
    """Return trajectories (run, time, xyz) that share the Brownian `increments` (step, xyz).

    The number of steps per frame must be an integer. All runs are solved as one system with
    Roessler's SRI2, the method that `sdeint.itoint` uses. The noise is additive, so the repeated
    Ito integrals cancel and are passed as zero.
    """
    step_count = len(increments)
    diffusion = np.kron(np.eye(3), noise_levels[:, None])
    solution = sdeint.itoSRI2(
        lambda state, _: compute_drift(state.reshape(3, -1), rhos).ravel(),
        lambda *_: diffusion,
        initial_states.T.ravel(),
        np.linspace(0, TIMES[-1], step_count + 1),
        dW=increments,
        I=np.zeros((step_count, 3, 3)),
    )
    frames = solution[:: step_count // (len(TIMES) - 1)]
    return frames.reshape(len(TIMES), 3, -1).transpose(2, 0, 1)
