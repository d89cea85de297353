import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import ortho_group

import dynacomp
from dynacomp.reconstruction import rate
from reconstruction.signals import simulate_oscillations


@pytest.mark.parametrize("coefficient", [0, 0.5, 0.95])
def test_rate_of_autoregression_matches_innovation_variance(coefficient):
    innovation_stds = np.array([1.0, 0.3, 0.05])
    innovations = innovation_stds * np.random.default_rng(0).standard_normal((20_000, 3))
    path = lfilter([1], [1, -coefficient], innovations, axis=0) @ ortho_group.rvs(3, random_state=0)
    expected = np.log2(1 + innovation_stds**2 / 0.1**2).sum() / 2
    assert rate.compute_rate_bits((path + 7) / 0.1) == pytest.approx(expected, rel=0.01)


def test_forecast_errors_match_explicit_leave_one_out(monkeypatch):
    monkeypatch.setattr(rate, "PENALTIES", np.array([0.01]))
    path = np.random.default_rng(0).standard_normal((12, 3)).cumsum(axis=0)
    previous, next_states = path[:-1], path[1:]
    penalty = (
        0.01 * np.linalg.norm(previous - previous.mean(axis=0), 2) ** 2 * np.diag([1, 1, 1, 0])
    )
    design = np.column_stack([previous, np.ones(11)])
    for step_index, error in enumerate(rate.compute_forecast_errors(path)):
        x, y = np.delete(design, step_index, axis=0), np.delete(next_states, step_index, axis=0)
        forecast = design[step_index] @ np.linalg.solve(x.T @ x + penalty, x.T @ y)
        np.testing.assert_allclose(error, next_states[step_index] - forecast)


def test_forecast_errors_do_not_overfit_noise():
    errors = rate.compute_forecast_errors(np.random.default_rng(0).standard_normal((20, 40)))
    assert errors.var() > 0.9


def test_shuffling_time_raises_rate_and_preserves_pca_floor():
    windows = simulate_oscillations(6)
    shuffled = windows[:, np.random.default_rng(0).permutation(30)]
    fits, surrogates = (dynacomp.fit(x, device="cpu", threads=1) for x in (windows, shuffled))
    np.testing.assert_allclose(surrogates["pca_floor"], fits["pca_floor"])
    assert (surrogates["rate_bits"] > 1.3 * fits["rate_bits"]).all()
