"""The closed-form measures, against theory and simulated ground truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import dynacomp
from dynacomp.measures.shared_variance import compute_shared_scores
from dynacomp.simulation.ground_truth import generate_smooth_noise, mix_sources


def simulate_signals(sources=6, count=12, frame_count=90, channel_count=120, seed=0):
    rng = np.random.default_rng(seed)
    return np.stack(
        [
            mix_sources(generate_smooth_noise((frame_count, sources), 4, rng), channel_count, rng)
            for _ in range(count)
        ]
    )


def compute_mean_scores(windows):
    return dynacomp.decompose(windows).to_dataframe().mean()


def compute_eigenvalues(windows):
    centred = windows - windows.mean(axis=1, keepdims=True)
    return np.linalg.svd(centred, compute_uv=False) ** 2 / windows[0].size


SIGNAL = simulate_signals()
WHITE_NOISE = np.random.default_rng(1).normal(size=SIGNAL.shape)
TRUE_EIGENVALUES = compute_eigenvalues(SIGNAL)
TRUE_DIMENSION = np.mean(TRUE_EIGENVALUES.sum(axis=1) ** 2 / (TRUE_EIGENVALUES**2).sum(axis=1))
NOISES = {
    "even": WHITE_NOISE / 2,
    "as large as the signal": WHITE_NOISE,
    "in a few channels": WHITE_NOISE * np.where(np.arange(120) < 12, 2, 0.2),
    "shared between channels": mix_sources(
        WHITE_NOISE[..., :10].reshape(-1, 10), 120, np.random.default_rng(2)
    ).reshape(WHITE_NOISE.shape)
    / 2,
}


@pytest.mark.parametrize("noise", NOISES)
def test_decompose_recovers_signal_from_white_noise(noise):
    scores = compute_mean_scores(SIGNAL + NOISES[noise])
    assert scores["signal_variance"] == pytest.approx(TRUE_EIGENVALUES.sum(axis=1).mean(), rel=0.03)
    assert scores["noise_variance"] == pytest.approx(NOISES[noise].var(axis=1).mean(), rel=0.05)
    assert scores["dimension"] == pytest.approx(TRUE_DIMENSION, rel=0.05)


def test_signal_floor_matches_noise_free_front():
    scores = dynacomp.decompose(SIGNAL + WHITE_NOISE, [1, 2, 4, 8])["signal_floor"].mean("window")
    assert scores.values == pytest.approx(
        [TRUE_EIGENVALUES[:, dim:].sum(axis=1).mean() for dim in (1, 2, 4, 8)], abs=0.02
    )


def test_decompose_is_robust_to_missing_values():
    is_missing = np.random.default_rng(3).random(SIGNAL.shape) < 0.2
    is_missing[:, :, :5] = True
    scores = compute_mean_scores(np.where(is_missing, np.nan, SIGNAL + WHITE_NOISE / 2))
    assert scores["dimension"] == pytest.approx(TRUE_DIMENSION, rel=0.03)
    assert scores["noise_variance"] == pytest.approx(0.25, rel=0.05)
    assert compute_mean_scores(np.where(is_missing, np.nan, WHITE_NOISE))["dimension"] == 0


@pytest.mark.parametrize(
    "windows",
    [
        WHITE_NOISE,
        np.random.default_rng(4).permutation(SIGNAL + WHITE_NOISE / 2, axis=1),
        np.random.default_rng(5).poisson(0.2, SIGNAL.shape),
        generate_smooth_noise((90, 12, 120), 1.5, np.random.default_rng(6)).swapaxes(0, 1),
        np.full((2, 30, 5), 0.1),
    ],
    ids=["white", "shuffled", "Poisson", "smoothed private", "constant"],
)
def test_decompose_scores_noise_near_zero(windows):
    scores = compute_mean_scores(windows)
    assert scores["dimension"] == 0
    assert scores["memory_bits"] < 0.15


@pytest.mark.parametrize("periods", [(20, 9), (14, 3.3), (2.3, 3)])
def test_two_rhythms_have_dimension_four(periods):
    phases = 2 * np.pi * np.arange(90)[:, None] / periods
    sources = np.hstack([np.sin(phases), np.cos(phases)])
    window = mix_sources(sources, 120, np.random.default_rng(0)) + WHITE_NOISE[0] / 2
    assert compute_mean_scores(window[None])["dimension"] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("ar_coefficient", [0.5, 0.9])
def test_memory_matches_autoregressive_predictive_information(ar_coefficient):
    sources = lfilter(
        [1], [1, -ar_coefficient], np.random.default_rng(0).normal(size=(4, 3000, 3)), axis=1
    )
    assert compute_mean_scores(sources)["memory_bits"] == pytest.approx(
        -1.5 * np.log2(1 - ar_coefficient**2), rel=0.05
    )


def test_memory_agrees_between_truncated_and_dense_solvers():
    window = simulate_signals(count=1, frame_count=420, channel_count=410)
    window += np.random.default_rng(0).normal(size=window.shape)
    assert compute_mean_scores(window)["memory_bits"] == pytest.approx(
        compute_mean_scores(window[..., :399])["memory_bits"], rel=0.02
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(2, 50), st.integers(1, 30), st.sampled_from([0, 0.3, 0.9, 1]), st.integers(-12, 12)
)
def test_decompose_is_invariant_to_units_offsets_and_channel_order(
    frame_count, channel_count, missing_fraction, exponent
):
    rng = np.random.default_rng([frame_count, channel_count])
    window = rng.normal(size=(frame_count, channel_count)).cumsum(axis=0)
    window[rng.random(window.shape) < missing_fraction] = np.nan
    transformed = (window[:, ::-1] + 100) * 10.0**exponent
    scores = dynacomp.decompose([window, transformed]).to_dataframe().to_numpy()
    assert scores[1] / [100.0**exponent, 100.0**exponent, 1, 1] == pytest.approx(
        scores[0], rel=1e-6, abs=1e-9, nan_ok=True
    )
    assert np.isnan(scores).all() or ((scores >= 0).all() and scores[0, 2] <= channel_count)


def test_decompose_rejects_invalid_input():
    with pytest.raises(dynacomp.InputError, match="window, time, channel"):
        dynacomp.decompose(WHITE_NOISE[0])
    with pytest.raises(dynacomp.InputError, match="latent_dims"):
        dynacomp.decompose(WHITE_NOISE, [0])


@pytest.mark.parametrize("mixings", [1, 30], ids=["steady relations", "changing relations"])
def test_shared_dimension_ignores_smoothed_private_noise(mixings):
    rng = np.random.default_rng(0)
    signal = np.concatenate(simulate_signals(4, mixings, 1800 // mixings, 60))
    signal += 0.3 * rng.normal(size=signal.shape)
    clean, noisy = (
        compute_shared_scores(values, np.arange(0, 1800, 60), 60).mean()
        for values in (signal, signal + 0.6 * generate_smooth_noise(signal.shape, 1.5, rng))
    )
    assert noisy["shared_dimension"] == pytest.approx(clean["shared_dimension"], rel=0.08)
    assert clean["shared_dimension"] > 1.2


def test_real_worm_dimension_is_robust_to_added_noise(shared_data):
    rng, windows = np.random.default_rng(0), []
    for path in sorted((shared_data / "dag2023_flavell_moving").glob("*.h5")):
        values = dynacomp.read(path)["activity"].values[:800, :130]
        windows.extend(
            (values / values.mean(axis=0))[: len(values) // 25 * 25].reshape(-1, 25, 130)
        )
    noise = np.sqrt(np.var(windows, axis=1).mean()) * rng.normal(size=np.shape(windows))
    assert compute_mean_scores(windows + noise)["dimension"] == pytest.approx(
        compute_mean_scores(windows)["dimension"], rel=0.1
    )
