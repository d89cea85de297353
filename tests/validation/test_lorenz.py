from itertools import product

import numpy as np
import pytest
from scipy.linalg import solve_continuous_lyapunov

from dynacomp.papers.li import lorenz
from dynacomp.papers.li.settings import NOISE_LEVELS, RHOS

INTERVAL_COUNT = len(lorenz.TIMES) - 1


def compute_jacobian(rho):
    x, y, z = lorenz.compute_fixed_point(rho)
    return np.array([[-10, 10, 0], [rho - z, -1, -x], [y, x, -8 / 3]])


def integrate_at_resolutions(steps_per_frame, rhos, noise_levels, seed=0):
    """Return trajectories for each of `steps_per_frame`, all driven by the same Brownian path."""
    rng, max_step_count = np.random.default_rng(seed), max(steps_per_frame)
    increments = rng.normal(
        0, np.sqrt(30 / INTERVAL_COUNT / max_step_count), (INTERVAL_COUNT * max_step_count, 3)
    )
    rho, noise = np.array(list(product(rhos, noise_levels))).T
    initial_states = np.array([lorenz.compute_fixed_point(value) + 1 for value in rho])
    return [
        lorenz.integrate_sde(
            initial_states,
            rho,
            noise,
            increments.reshape(INTERVAL_COUNT * step_count, -1, 3).sum(axis=1),
        )
        for step_count in steps_per_frame
    ]


@pytest.mark.parametrize("rho", RHOS)
def test_compute_drift_is_zero_at_fixed_point(rho):
    assert lorenz.compute_drift(lorenz.compute_fixed_point(rho), rho) == pytest.approx(0, abs=1e-12)


def test_integrate_sde_converges_at_default_step():
    coarse, default, fine_trajectory = integrate_at_resolutions(
        [1, lorenz.STEPS_PER_FRAME, 4 * lorenz.STEPS_PER_FRAME], RHOS, NOISE_LEVELS[1:]
    )
    # Chaotic trajectories eventually diverge, so rho 28 is compared over its first frames.
    # The strongest noise makes rho 20 chaotic too: that is run 8, which is excluded.
    for run_slice, frame_slice in ((slice(8), slice(-200, None)), (slice(9, 12), slice(200))):
        trajectory_sd = fine_trajectory[run_slice, frame_slice].std(axis=1).mean(axis=1)
        errors = [
            np.sqrt(
                ((trajectories - fine_trajectory)[run_slice, frame_slice] ** 2).mean(axis=(1, 2))
            )
            / trajectory_sd
            for trajectories in (coarse, default)
        ]
        assert errors[1].max() < 0.02
        assert (errors[0] > 5 * errors[1]).all()


def test_integrate_sde_matches_ode_without_noise():
    (trajectories,) = integrate_at_resolutions([lorenz.STEPS_PER_FRAME], [20.0], [0.0])
    ode_trajectory = lorenz.integrate_ode(lorenz.compute_fixed_point(20) + 1, 20)
    assert np.abs(trajectories[0] - ode_trajectory).max() < 0.01


def test_simulate_trajectories_matches_linearised_covariance_at_weak_noise():
    runs = np.stack(
        [lorenz.simulate_trajectories([(0.5, 0.1), (6, 0.1)], seed) for seed in range(6)]
    )
    for index, rho in enumerate((0.5, 6)):
        expected = solve_continuous_lyapunov(compute_jacobian(rho), -(0.1**2) * np.eye(3))
        deviations = runs[:, index, 400:] - lorenz.compute_fixed_point(rho)
        assert (deviations**2).mean(axis=(0, 1)) == pytest.approx(np.diag(expected), rel=0.35)


def test_simulate_trajectories_decays_at_linearised_rate_for_rho_20():
    distance = np.linalg.norm(
        lorenz.simulate_trajectories([(20, 0)], 0)[0] - lorenz.compute_fixed_point(20), axis=1
    )
    slope = np.polyfit(lorenz.TIMES[400:], np.log(distance[400:]), 1)[0]
    assert slope == pytest.approx(np.linalg.eigvals(compute_jacobian(20)).real.max(), rel=0.02)


def test_simulate_trajectories_depends_on_seed_and_not_on_other_conditions():
    batch = lorenz.simulate_trajectories(list(product(RHOS, NOISE_LEVELS[1:])), 3)
    assert batch.shape == (12, 1200, 3)
    assert lorenz.simulate_trajectories([(6, 0.5)], 3)[0] == pytest.approx(batch[4])
    assert np.abs(lorenz.simulate_trajectories([(6, 0.5)], 4)[0] - batch[4]).max() > 0.1
