import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import circulant
from scipy.optimize import approx_fprime

import dynacomp
from dynacomp.preprocessing import tmac
from dynacomp.preprocessing.bleaching import fit_bleaching_curve
from dynacomp.preprocessing.neuron_exclusion import flag_constant_neurons
from dynacomp.simulation.worms import WormParameters, simulate_worm

TRUE_PARAMETERS = np.array([0.05, 0.02, 6.0, 2.0, 0.003, 0.002])


def build_covariances(parameters, frame_count):
    """Build the time-domain covariance of the activity, and of green and red stacked."""
    v_a, v_m, l_a, l_m, v_g, v_r = parameters
    lag = np.minimum(np.arange(frame_count), frame_count - np.arange(frame_count))
    a, m = (circulant(v * np.exp(-0.5 * (lag / s) ** 2)) for v, s in ((v_a, l_a), (v_m, l_m)))
    identity = np.eye(frame_count)
    return a, np.block([[a + m + v_g * identity, m], [m, m + v_r * identity]])


def sample_channels(frame_count, seed):
    _, joint_covariance = build_covariances(TRUE_PARAMETERS, frame_count)
    return np.split(
        np.linalg.cholesky(joint_covariance)
        @ np.random.default_rng(seed).normal(size=2 * frame_count),
        2,
    )


@pytest.mark.parametrize("worm", [1, 3, 6, 9, 11, 13, 16])
def test_correct_motion_matches_reference_implementation(shared_data, worm):
    directory = shared_data / "wormspy2025_ash_two_channel"
    red, green = np.genfromtxt(directory / f"worm{worm}.csv", delimiter=",", skip_header=1).T
    reference = np.load(directory / f"worm{worm}.reference.npz")
    corrected = dynacomp.correct_motion(green[:, None], red[:, None])
    is_finite = np.isfinite(green + red)
    for name, reference_name in (("activity", "a"), ("motion", "m")):
        assert (
            np.corrcoef(corrected[name][is_finite, 0], reference[reference_name][is_finite, 0])[
                0, 1
            ]
            > 0.999
        )


@pytest.mark.parametrize("frame_count", [80, 81])
def test_tmac_likelihood_and_posterior_match_dense_computation(frame_count):
    green, red = sample_channels(frame_count, 0)
    activity, joint_covariance = build_covariances(TRUE_PARAMETERS, frame_count)
    y = np.concatenate([green, red])
    expected_loss = (
        np.linalg.slogdet(joint_covariance)[1] + y @ np.linalg.solve(joint_covariance, y)
    ) / frame_count
    loss, _ = tmac.compute_negative_log_likelihood(
        np.log(TRUE_PARAMETERS), tmac.compute_band_statistics(green, red)
    )
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    expected = activity @ np.linalg.solve(joint_covariance, y)[:frame_count]
    np.testing.assert_allclose(
        tmac.compute_posterior_means(green, red, TRUE_PARAMETERS)[0], expected, atol=1e-5
    )


@given(st.integers(0, 10_000))
def test_tmac_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    bands = tmac.compute_band_statistics(*rng.normal(0, 0.2, (2, 300)))
    log_parameters = np.log(TRUE_PARAMETERS) + rng.normal(0, 0.5, 6)
    numerical_gradient = approx_fprime(
        log_parameters, lambda x: tmac.compute_negative_log_likelihood(x, bands)[0], 1e-7
    )
    np.testing.assert_allclose(
        tmac.compute_negative_log_likelihood(log_parameters, bands)[1],
        numerical_gradient,
        atol=1e-4,
    )


def test_fit_parameters_recovers_true_parameters():
    parameters, has_converged = tmac.fit_parameters(*sample_channels(1000, 1))
    assert has_converged
    np.testing.assert_allclose(parameters, TRUE_PARAMETERS, rtol=0.3)


def test_correct_motion_recovers_activity_and_flags_unusable_neurons():
    worm = simulate_worm(
        WormParameters({"forward": 0.2}, {"forward": 0.15}, neuron_count=8), seed=0
    )
    green, red = worm.green.copy(), worm.red.copy()
    green[:, 0], red[:, 1] = 7.0, np.nan
    original_green = green.copy()
    result = dynacomp.correct_motion(green, red, worm.time)
    np.testing.assert_array_equal(green, original_green)
    expected_reasons = {0: "constant", 1: "the red channel has no values", 7: "no values"}
    assert result["status"].values.tolist() == [
        expected_reasons.get(neuron_index, "ok") for neuron_index in range(8)
    ]
    assert np.isnan(result["activity"][:, list(expected_reasons)]).all()
    for neuron_index in range(2, 7):
        assert (
            np.corrcoef(result["activity"][:, neuron_index], worm.activity[:, neuron_index])[0, 1]
            > 0.97
        )


def test_correct_motion_does_not_smooth_across_gap():
    time = np.r_[np.arange(300), 400 + np.arange(300)] / 5
    noise = np.random.default_rng(0).normal(0, 0.05, (2, 600))
    level = np.where(time < 70, 0.5, 1.5)
    activity = dynacomp.correct_motion(level + noise[0], 1 + noise[1], time)["activity"].values
    assert activity[300, 0] - activity[299, 0] > 0.85


@given(st.floats(-1, 3))
def test_fit_bleaching_curve_fits_decay_and_ignores_growth(decay_exponent):
    time = np.sort(np.random.default_rng(0).uniform(100, 700, 200))
    decay = np.exp(-decay_exponent * (time - time[0]) / np.ptp(time))
    curve = fit_bleaching_curve(np.outer(decay, [1, 5, 20]), time)
    np.testing.assert_allclose(curve, np.minimum(decay, 1), atol=1e-5)


def test_correct_motion_rejects_centred_or_mismatched_channels():
    centred = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.raises(dynacomp.InputError, match="green channel has mean"):
        dynacomp.correct_motion(centred, centred + 10)
    with pytest.raises(dynacomp.InputError, match=r"\(100, 3\) and red \(99, 3\)"):
        dynacomp.correct_motion(centred + 10, centred[1:] + 10)


def test_flag_constant_neurons_considers_every_frame():
    values = np.tile([1.0, 1.0, np.nan, np.nan, np.nan], (10_000, 1))
    values[-2:, [0, 2]], values[-1, 3] = [[2], [3]], 2
    assert flag_constant_neurons(values).tolist() == ["", "constant", "", "constant", "no values"]
