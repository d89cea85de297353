"""The estimators of a state's dimension and memory, against theory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import hilbert, lfilter

from dynacomp.measures.artefacts import find_hum_frequencies
from dynacomp.measures.increments import Lags
from dynacomp.measures.state_estimates import clean_traces, estimate_states, find_bouts
from dynacomp.simulation.ground_truth import generate_smooth_noise, mix_sources
from dynacomp.simulation.lorenz96 import simulate_lorenz96

RATE_HZ, WINDOW_S = 4, 15


def simulate_sources(source_count, channel_count=60, frame_count=4000, tau_s=1.0, seed=0):
    rng = np.random.default_rng(seed)
    decay = np.exp(-1 / (tau_s * RATE_HZ))
    sources = lfilter([1], [1, -decay], rng.normal(size=(frame_count, source_count)), axis=0)
    values = mix_sources(sources / sources.std(), channel_count, rng)
    return values + 0.3 * rng.normal(size=values.shape)


def estimate_one_state(values, **options):
    states, runs = np.full(len(values), "all"), [slice(0, len(values))]
    lags, references = Lags.from_window(WINDOW_S, RATE_HZ), options.pop("references", None)
    return estimate_states(clean_traces(values, states, runs, RATE_HZ, lags, references), **options)


def estimate_values(values, **options):
    return [estimate.leading.values[0] for estimate in estimate_one_state(values, **options)]


@pytest.mark.parametrize(
    ("source_count", "channel_count"), [(1, 20), (5, 30), (5, 130), (5, 700), (20, 60)]
)
def test_dimension_counts_equal_sources(source_count, channel_count):
    dimension, _ = estimate_values(simulate_sources(source_count, channel_count))
    assert dimension == pytest.approx(source_count, rel=0.1)


@pytest.mark.parametrize("periods", [(9, 14, 20), (4.3, 7.5, 14), (4, 6, 12), (2.4, 3, 20)])
def test_dimension_counts_rhythms_of_any_speed(periods):
    rng = np.random.default_rng(0)
    phases = (2 * np.pi / np.array(periods) + 0.1 * rng.normal(size=(2000, 3))).cumsum(axis=0)
    values = mix_sources(np.hstack([np.sin(phases), np.cos(phases)]), 100, rng)
    dimension, _ = estimate_values(values + 0.3 * rng.normal(size=values.shape))
    assert dimension == pytest.approx(6, rel=0.1)


def test_source_with_a_phase_of_its_own_in_each_channel_counts_once():
    """The analytic signal of a source gives every phase shift of it, in two real patterns."""
    rng = np.random.default_rng(0)
    sources = hilbert(generate_smooth_noise((4000, 4), 2, rng), axis=0)
    gains = rng.normal(size=(4, 60))
    noise = 0.3 * rng.normal(size=(4000, 60))
    shifted, _ = estimate_one_state(
        (sources @ (gains * np.exp(2j * np.pi * rng.random((4, 60))))).real + noise
    )
    aligned, _ = estimate_one_state(sources.real @ gains + noise)
    assert shifted.leading.values[0] == pytest.approx(8, rel=0.15)
    for estimate in (shifted, aligned):
        assert estimate.leading.values[0] * estimate.in_phase_fraction == pytest.approx(4, rel=0.15)


def test_dimension_ignores_white_noise_that_channels_share():
    values, rng = simulate_sources(5), np.random.default_rng(1)
    noise = mix_sources(rng.normal(size=(len(values), 10)), 60, rng)
    assert estimate_values(values + 0.7 * noise)[0] == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize("tau_s", [0.5, 1, 2])
def test_memory_is_the_time_constant(tau_s):
    _, memory_s = estimate_values(simulate_sources(8, frame_count=12000, tau_s=tau_s))
    assert memory_s == pytest.approx(tau_s, rel=0.2)


@pytest.mark.parametrize(
    "perturb",
    [
        lambda x, rng: x + 1.5 * rng.normal(size=x.shape),
        lambda x, rng: x + generate_smooth_noise(x.shape, 3, rng),
        lambda x, rng: x + 0.7 * np.diff(rng.normal(size=x.shape), axis=0, prepend=0),
        lambda x, rng: x + np.sin(np.arange(len(x))[:, None] * rng.uniform(0.5, 3, x.shape[1])),
        lambda x, rng: np.where(rng.random(x.shape) < 0.3, np.nan, x),
        lambda x, rng: x + np.linspace(0, 1, len(x))[:, None] * rng.normal(0, 10, x.shape[1]),
    ],
    ids=[
        "white noise",
        "smooth private noise",
        "blue noise",
        "private rhythms",
        "missing values",
        "drift",
    ],
)
def test_nuisance_biases_neither_measure(perturb):
    values = simulate_sources(5)
    perturbed = perturb(values, np.random.default_rng(1))
    assert estimate_values(perturbed) == pytest.approx(estimate_values(values), rel=0.1)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_estimates_ignore_each_channels_gain_offset_and_order(seed):
    values, rng = simulate_sources(4, 24, 600, seed=seed), np.random.default_rng(seed)
    transformed = rng.permutation(values * rng.lognormal(0, 3, 24) + rng.normal(size=24), axis=1)
    assert estimate_values(transformed) == pytest.approx(estimate_values(values), rel=1e-3)


def test_missing_stretch_costs_only_its_own_time():
    values = simulate_sources(5)
    values[:1000] = np.nan
    dimension, _ = estimate_one_state(values)
    assert dimension.leading.values[0] == pytest.approx(5, rel=0.1)
    assert dimension.duration_s == pytest.approx(750, abs=2)


def test_constant_reference_is_not_counted():
    dimension, _ = estimate_one_state(simulate_sources(5), references=np.ones((4000, 1)))
    assert dimension.reference_count == 0


def test_references_remove_their_sources():
    values, rng = simulate_sources(5), np.random.default_rng(1)
    motion = generate_smooth_noise((len(values), 4), 2, rng)
    contaminated = values + mix_sources(motion, 60, rng)
    assert estimate_values(contaminated)[0] > 7
    assert estimate_values(contaminated, references=motion)[0] == pytest.approx(5, rel=0.1)


def test_lorenz96_dimension_rises_with_forcing():
    rng, dimensions = np.random.default_rng(0), []
    for forcing in (5, 8, 16):
        values = simulate_lorenz96(forcing, 4000, rng)
        dimensions.append(
            estimate_values(values / values.std() + rng.normal(0, 0.3, values.shape))[0]
        )
    assert 2 < dimensions[0] < dimensions[1] < dimensions[2]


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (np.random.default_rng(0).normal(size=(2000, 40)), "no signal shared by the channels"),
        (np.ones((2000, 40)), "needs 6 varying channels, and has 0"),
        (simulate_sources(5, frame_count=80), "needs at least 8.75 s more, in bouts longer than"),
    ],
)
def test_unusable_state_has_a_reason_and_no_value(values, note):
    dimension, _ = estimate_one_state(values)
    assert dimension.note.startswith(note)
    assert np.isnan(dimension.leading.values[0])


@pytest.mark.parametrize(
    ("rate_hz", "hum_hz", "expected"), [(250, 60, [60]), (100, 60, [40]), (250, 0, [])]
)
def test_find_hum_frequencies_follows_aliasing(rate_hz, hum_hz, expected):
    values = simulate_sources(5, 20, 15000)
    values += 0.5 * np.sin(2 * np.pi * hum_hz * np.arange(15000)[:, None] / rate_hz)
    assert find_hum_frequencies(values, rate_hz) == expected


@given(st.lists(st.sampled_from("ab"), min_size=2, max_size=30), st.data())
def test_bouts_partition_frames_and_never_cross_a_gap(labels, data):
    states, gap = np.array(labels), data.draw(st.integers(1, len(labels) - 1))
    bouts = find_bouts(states, [slice(0, gap), slice(gap, len(states))])
    frames = [frame for slices in bouts.values() for bout in slices for frame in np.r_[bout]]
    assert sorted(frames) == list(range(len(states)))
    for state, slices in bouts.items():
        assert all({*states[bout]} == {state} for bout in slices)
        assert not any(bout.start < gap < bout.stop for bout in slices)


def test_curve_is_undefined_once_every_component_is_removed():
    """With 8 channels the predictor has 4 components, so nothing but rounding error is left."""
    for estimate in estimate_one_state(simulate_sources(6, 8)):
        assert np.isnan(estimate.leading.values).tolist()[::4] == [False, True]
