from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.stats import entropy

import dynacomp
from dynacomp import InputError
from dynacomp.papers.stephens.maxent import potts
from dynacomp.papers.stephens.maxent.entropies import compute_plug_in_entropies, estimate_entropies
from dynacomp.papers.stephens.maxent.ising import compute_pairwise_entropy
from dynacomp.papers.stephens.maxent.landscape import find_energy_basins
from dynacomp.papers.stephens.maxent.patterns import (
    count_patterns,
    enumerate_patterns,
    index_patterns,
)

SEED_STRATEGY = st.integers(0, 2**32 - 1)


def simulate_ising_model(cell_count, sample_count, seed, coupling_sd=0.6):
    """Return random fields and couplings, all states, their exact probabilities, and samples."""
    rng = np.random.default_rng(seed)
    fields = rng.normal(-1, 0.3, cell_count)
    upper_triangle = np.triu(rng.normal(0, coupling_sd, (cell_count, cell_count)), 1)
    states = np.array(list(product([0, 1], repeat=cell_count)))
    probabilities = np.exp(states @ fields + ((states @ upper_triangle) * states).sum(axis=1))
    probabilities /= probabilities.sum()
    return (
        fields,
        upper_triangle + upper_triangle.T,
        states,
        probabilities,
        rng.choice(states, sample_count, p=probabilities),
    )


def test_fit_ising_recovers_true_fields_couplings_and_entropy():
    fields, couplings, states, probabilities, samples = simulate_ising_model(7, 200_000, 0)
    model = dynacomp.fit_ising(samples)
    np.testing.assert_allclose(model.fields, fields, atol=0.05)
    np.testing.assert_allclose(model.couplings, couplings, atol=0.06)
    assert model.entropy_bits == pytest.approx(entropy(probabilities, base=2), abs=0.01)
    assert model.entropy_bits == pytest.approx(
        entropy(model.compute_probabilities(states), base=2), abs=1e-5
    )


@given(SEED_STRATEGY, st.integers(1, 7), st.integers(5, 400))
def test_fit_ising_matches_moments_and_bounds_entropy(seed, cell_count, sample_count):
    *_, states, _, samples = simulate_ising_model(cell_count, sample_count, seed, coupling_sd=1.5)
    probabilities = dynacomp.fit_ising(samples).compute_probabilities(states)
    assert probabilities.sum() == pytest.approx(1)
    np.testing.assert_allclose(
        (states.T * probabilities) @ states, samples.T @ samples / sample_count, atol=2e-3
    )
    entropies = compute_plug_in_entropies(
        count_patterns(samples.astype(np.uint8), 2), compute_pairwise_entropy
    )
    assert entropies.S1 + 0.02 >= entropies.S2 >= entropies.Sfull - 1e-6


@given(SEED_STRATEGY, st.sampled_from([(2, 3), (2, 70), (26, 4), (26, 15)]))
def test_index_patterns_counts_patterns_of_any_width(seed, shape):
    level_count, variable_count = shape
    rng = np.random.default_rng(seed)
    states = rng.choice(rng.integers(level_count, size=(6, variable_count), dtype=np.uint8), 40)
    patterns, pattern_indices = index_patterns(states, level_count)
    np.testing.assert_array_equal(patterns.states[pattern_indices], states)
    assert sorted(patterns.counts) == sorted(Counter(map(bytes, states)).values())


def test_pairwise_model_captures_no_parity_information():
    states = np.tile([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], (50, 1)).astype(np.uint8)
    entropies = compute_plug_in_entropies(count_patterns(states, 2), compute_pairwise_entropy)
    assert entropies == pytest.approx((3, 3, 2, 0), abs=1e-6)


def test_fit_ising_sampled_matches_exact_fit_and_reported_misfit():
    *_, states, _, samples = simulate_ising_model(12, 30_000, 1, coupling_sd=0.4)
    exact_model, sampled_model = (
        dynacomp.fit_ising(samples, method) for method in ("exact", "sampled")
    )
    probabilities = sampled_model.compute_probabilities(states)
    assert probabilities.sum() == pytest.approx(1, abs=0.01)
    assert sampled_model.entropy_bits == pytest.approx(exact_model.entropy_bits, abs=0.015)
    pair_indices, target_moments = np.triu_indices(12), samples.T @ samples / len(samples)
    z_scores = (
        (states.T * probabilities / probabilities.sum()) @ states - target_moments
    ) / np.sqrt(target_moments * (1 - target_moments) / len(samples))
    assert sampled_model.converged
    assert np.sqrt(np.mean(z_scores[pair_indices] ** 2)) < 1.5


def test_estimate_entropies_removes_most_sampling_bias():
    *_, states, probabilities, _ = simulate_ising_model(6, 1, 2)
    rng = np.random.default_rng(0)
    sample_sets = (rng.choice(states, 400, p=probabilities).astype(np.uint8) for _ in range(60))
    estimates = np.array(
        [estimate_entropies(samples, 2, compute_pairwise_entropy, 5) for samples in sample_sets]
    )
    plug_in, corrected, standard_error = estimates[:, :, 2].T
    true_entropy = entropy(probabilities, base=2)
    assert plug_in.mean() < true_entropy - 0.07
    assert corrected.mean() == pytest.approx(true_entropy, abs=0.035)
    assert standard_error.mean() == pytest.approx(corrected.std(), rel=0.35)


@pytest.mark.parametrize("seed", range(5))
def test_potts_fit_is_independent_of_initial_model(seed):
    samples = np.random.default_rng(seed).integers(5, size=(40, 4), dtype=np.uint8)
    subset = count_patterns(samples[:30], 5)
    expected = potts.fit_patterns(subset)
    model = potts.fit_patterns(subset, dynacomp.fit_potts(samples, 5))
    np.testing.assert_allclose(
        model.compute_probabilities(expected.states), expected.probabilities, atol=1e-6
    )


def test_fit_potts_matches_iterative_scaling():
    rng = np.random.default_rng(3)
    true_probabilities = rng.dirichlet(np.full(64, 0.5))
    samples = rng.choice(enumerate_patterns(4, 3), 3000, p=true_probabilities)
    table = np.histogramdd(samples, [np.arange(5)] * 3)[0] / len(samples)
    scaled_table = np.ones_like(table)
    for _, axis in product(range(300), range(3)):
        scaled_table *= table.sum(axis, keepdims=True) / scaled_table.sum(axis, keepdims=True).clip(
            1e-300
        )
    all_states = enumerate_patterns(4, 3)
    model = dynacomp.fit_potts(samples, 4)
    np.testing.assert_allclose(
        model.compute_probabilities(all_states), scaled_table[tuple(all_states.T)], atol=1e-6
    )


@given(SEED_STRATEGY)
def test_find_energy_basins_returns_all_local_minima(seed):
    *_, states, _, samples = simulate_ising_model(6, 3000, seed, coupling_sd=2)
    model = dynacomp.fit_ising(samples)
    probabilities = model.compute_probabilities(states)
    expected_minima = {
        tuple(state)
        for state, probability in zip(states, probabilities, strict=True)
        if probability > model.compute_probabilities(state ^ np.eye(6, dtype=int)).max()
    }
    basins = find_energy_basins(model, states.astype(np.uint8), probabilities)
    assert set(map(tuple, basins.minima)) == expected_minima
    assert (
        model.compute_probabilities(basins.minima[basins.basin_indices])
        >= probabilities * (1 - 1e-9)
    ).all()


def test_word_model_includes_non_word_implied_by_pairs():
    words = ["baa", "aba", "aab", "bbb", "abb", "bab", "bba"] * 20 + ["xyz"] * 60
    model = dynacomp.word_model(words)
    assert model["word"].values[model["count"] == 0].tolist() == ["aaa"]
    assert model["word"][0] == model["basin"][0] == "xyz"
    for i, j in combinations(range(3), 2):
        pair_probabilities = model["probability"].values[
            [word[i] + word[j] == "aa" for word in model["word"].values]
        ]
        assert pair_probabilities.sum() == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize("is_stimulus_locked", [True, False])
def test_spike_landscape_reliability_requires_stimulus_locking(is_stimulus_locked):
    rng = np.random.default_rng(4)
    is_burst = rng.random((1 if is_stimulus_locked else 60, 200, 1)) < 0.1
    spikes = rng.random((60, 200, 8)) < np.where(is_burst & (np.arange(8) < 5), 0.9, 0.03)
    landscape = dynacomp.spike_landscape(spikes)
    assert landscape["minimum"].values.tolist() == [[0] * 8, [1] * 5 + [0] * 3]
    assert (
        (landscape.reliability[0] > 0.9)
        if is_stimulus_locked
        else (abs(landscape.reliability[0]) < 0.25)
    )


def test_state_entropies_uses_equal_sample_sizes():
    rng = np.random.default_rng(5)
    states = np.repeat(["long", "short", "coupled", "rare", ""], [3000, 110, 400, 30, 50])
    activity = rng.normal(size=(len(states), 30))
    activity += 2 * (states == "coupled")[:, None] * rng.normal(size=(len(states), 1))
    entropies = dynacomp.state_entropies(activity, states, groups=20).set_index("state")
    assert list(entropies.index) == ["coupled", "long", "rare", "short"]
    assert entropies.loc[["long", "short"], "multi_information"].abs().max() < 0.08
    assert entropies.loc["coupled", "multi_information"] > 1
    assert np.isnan(entropies.loc["rare", "S2"])
    assert entropies.loc["coupled", "excess_multi_information"] > 0.8


def test_fit_ising_sampled_matches_exact_entropy_for_bursts():
    rng = np.random.default_rng(0)
    spikes = rng.random((30_000, 14)) < np.where(rng.random((30_000, 1)) < 0.1, 0.5, 0.03)
    model = dynacomp.fit_ising(spikes, "sampled")
    assert model.converged
    assert model.entropy_bits == pytest.approx(dynacomp.fit_ising(spikes).entropy_bits, abs=0.01)


def test_state_entropies_excess_is_independent_of_bout_duration():
    rng = np.random.default_rng(0)
    activity = gaussian_filter1d(rng.normal(size=(6000, 30)), 20, axis=0)
    states = np.where(np.arange(6000) % 100 < 5, "brief", "long")
    entropies = dynacomp.state_entropies(activity, states).set_index("state")
    difference = entropies.loc["brief"] - entropies.loc["long"]
    assert difference["S2"] > 1
    assert abs(difference["excess_S2"]) < 0.3


@pytest.mark.parametrize(
    ("spikes", "message_pattern"),
    [
        ([[0, 2], [1, 0]], "sample 0 of variable 1 is 2"),
        ([[0, 1], [np.nan, 0]], "sample 1 of variable 0 is nan"),
        ([[-1, 1], [1, 1]], "must be 0 or 1"),
        ([0, 1, 0], "sample, variable"),
        (np.zeros((10, 5000)), r"must be \(sample, cell\)"),
    ],
)
def test_fit_ising_rejects_invalid_spikes(spikes, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        dynacomp.fit_ising(spikes)


def test_state_entropies_keeps_frames_when_neuron_is_all_nan():
    activity = np.random.default_rng(0).normal(size=(100, 4))
    activity[:, 1] = np.nan
    entropies = dynacomp.state_entropies(activity, ["forward"] * 100, group_size=3, groups=1)
    assert entropies["S1"].item() == pytest.approx(3, abs=0.1)
