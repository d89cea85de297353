import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dynacomp
from dynacomp import InputError
from dynacomp.papers.stephens.pursuit.modes import count_significant_modes
from synthetic_pursuit import ERROR_SD, TIME_S, simulate_pursuit


def test_pursuit_modes_recovers_three_sensory_errors():
    error_sd = ERROR_SD / 3  # the modes are derivatives, so they are accurate only to first order
    gaze, errors = simulate_pursuit(200, error_sd=error_sd, noise_sd=0.05)
    modes = dynacomp.pursuit_modes(gaze, TIME_S)
    assert modes.latency_s == pytest.approx(0.09, abs=0.03)
    assert modes.significant_modes >= 3
    assert modes.share_of_trace > 0.98
    assert modes.overlap > 0.98
    residuals = modes["errors"].values - (errors - errors.mean(axis=0))
    assert (residuals.std(axis=0) < 0.2 * error_sd).all()


@pytest.mark.parametrize("true_mode_count", [0, 1, 2, 3])
def test_pursuit_modes_recovers_true_mode_count(true_mode_count):
    gaze, _ = simulate_pursuit(
        200, error_sd=ERROR_SD * (np.arange(3) < true_mode_count) / 2, noise_sd=0.5
    )
    modes = dynacomp.pursuit_modes(gaze, TIME_S, latency_s=0.1)
    assert modes.significant_modes == true_mode_count


def test_count_significant_modes_controls_false_positive_rate():
    rng = np.random.default_rng(0)
    noise_samples = rng.normal(size=(100, 2, 30, 4)) * [3, 2, 1, 1]
    assert (
        np.mean(
            [count_significant_modes(*pair, seed) > 0 for seed, pair in enumerate(noise_samples)]
        )
        <= 0.1
    )


def test_pursuit_modes_has_low_overlap_for_non_sensory_variation():
    gaze, _ = simulate_pursuit(100, error_sd=np.zeros(3))
    sinusoids = np.sin(2 * np.pi * np.outer([12, 16, 20], TIME_S)) * (TIME_S > 0.05)
    gaze[..., 1] += np.random.default_rng(1).normal(0, 0.01, (100, 3)) @ sinusoids
    assert dynacomp.pursuit_modes(gaze, TIME_S, latency_s=0.1).overlap < 0.2


@settings(max_examples=5)
@given(st.floats(-180, 180))
def test_pursuit_modes_is_invariant_to_target_direction(direction_deg):
    modes, reference_modes = (
        dynacomp.pursuit_modes(
            simulate_pursuit(20, noise_sd=0, direction_deg=target_direction)[0],
            TIME_S,
            target_direction,
            latency_s=0.1,
        )
        for target_direction in (direction_deg, 0)
    )
    np.testing.assert_allclose(abs(modes["errors"]), abs(reference_modes["errors"]), atol=1e-6)


def test_pursuit_modes_removes_condition_means():
    speed = np.tile([1, 1.4], 30)
    gaze = simulate_pursuit(60, error_sd=np.zeros(3))[0] * speed[:, None, None]
    modes = dynacomp.pursuit_modes(gaze, TIME_S, speed=speed, latency_s=0.1)
    assert modes["errors"].sel(error="speed_fraction").std() < 0.01


def test_pursuit_modes_recovers_errors_at_both_target_speeds():
    error_sd, speed = ERROR_SD / 3, np.repeat([0.5, 1.5], [60, 40])
    gaze, errors = simulate_pursuit(100, error_sd=error_sd, noise_sd=0.05)
    modes = dynacomp.pursuit_modes(gaze * speed[:, None, None], TIME_S, speed=speed, latency_s=0.1)
    assert modes.trials == 100
    for trial_slice in (slice(60), slice(60, None)):
        assert (
            (modes["errors"].values[trial_slice] - errors[trial_slice]).std(axis=0) < 0.2 * error_sd
        ).all()


def test_pursuit_modes_drops_trials_only_for_artefacts_within_windows():
    gaze, _ = simulate_pursuit(30)
    gaze[3, TIME_S > 0.15] += 1
    gaze[5, np.abs(TIME_S + 0.05) < 0.01] = np.nan
    gaze[7, TIME_S > 0.35] = np.nan
    modes = dynacomp.pursuit_modes(gaze, TIME_S, latency_s=0.1)
    assert set(range(30)) - set(modes["trial"].values) == {3, 5}


@pytest.mark.parametrize(
    ("build_arguments", "message_pattern"),
    [
        (lambda gaze: (gaze, TIME_S + 0.3), "time 0 must be the start"),
        (lambda gaze: (gaze[:8], TIME_S), "8 of 8 trials"),
        (lambda gaze: (400 * gaze, TIME_S), "in degrees"),
        (lambda gaze: (gaze[..., 0], TIME_S), "expected gaze"),
        (lambda gaze: (gaze, TIME_S, 180), "does not follow"),
        (lambda gaze: (gaze[:, ::10], TIME_S[::10]), "low_pass_hz"),
    ],
)
def test_pursuit_modes_rejects_invalid_input(build_arguments, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        dynacomp.pursuit_modes(*build_arguments(simulate_pursuit(20)[0]))
