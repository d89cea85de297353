"""Agreement with reference values that independent scripts computed from the public files."""

import numpy as np
import pytest

import dynacomp
from dynacomp.behaviour.phase.angle import compute_phase, estimate_phase_velocity
from dynacomp.behaviour.phase.reversals import estimate_mean_passage_time, find_passage_times
from dynacomp.formats.frames import read_frames
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.papers.stephens.maxent import potts
from dynacomp.papers.stephens.maxent.entropies import compute_plug_in_entropies
from dynacomp.papers.stephens.maxent.ising import compute_pairwise_entropy
from dynacomp.papers.stephens.maxent.landscape import find_energy_basins
from dynacomp.papers.stephens.maxent.patterns import count_patterns
from dynacomp.papers.stephens.pursuit.gaze import read_goettker_trials
from dynacomp.papers.stephens.spike_files import read_spikes
from dynacomp.papers.stephens.text_files import read_words


@pytest.fixture(scope="module")
def retina_spikes(shared_data):
    path = shared_data / "retina_tkacik2014/bint_fishmovie32_100.mat"
    return read_spikes(path, axes=["repeat", "cell", "bin"])[..., :40].copy()


def test_fit_potts_matches_reference_for_austen(shared_data):
    text_paths = sorted(shared_data.glob("austen/*.txt"))
    words = read_words(text_paths, 4, shared_data / "wordlist_12dicts/3esl.txt")
    letter_codes = np.frombuffer("".join(words).encode(), np.uint8).reshape(-1, 4) - ord("a")
    model = potts.fit_potts(letter_codes, 26)
    entropies = compute_plug_in_entropies(
        count_patterns(letter_codes, 26), lambda _: model.entropy_bits
    )
    assert len(words) == pytest.approx(137_689, abs=2)
    assert entropies[:3] == pytest.approx((14.2304, 7.468, 6.9253), abs=0.001)
    assert 138 <= len(find_energy_basins(model, model.states, model.probabilities).minima) <= 146


def test_exact_entropies_match_reference_for_retina(retina_spikes):
    spikes = retina_spikes.reshape(-1, 40)
    for first_cell, expected in (
        (0, (1.649651, 1.609104, 1.603539)),
        (10, (1.942913, 1.89562, 1.888486)),
    ):
        patterns = count_patterns(spikes[:, first_cell : first_cell + 10], 2)
        entropies = compute_plug_in_entropies(patterns, compute_pairwise_entropy)
        assert entropies[:3] == pytest.approx(expected, abs=2e-6)
    assert dynacomp.fit_ising(spikes[:, :20]).entropy_bits == pytest.approx(3.415408, abs=2e-6)


@pytest.mark.slow
def test_spike_landscape_matches_reference_for_retina(retina_spikes):
    landscape = dynacomp.spike_landscape(retina_spikes)
    assert landscape.misfit < 1.5
    active_cells = [np.flatnonzero(minimum).tolist() for minimum in landscape["minimum"].values[:2]]
    assert active_cells == [[], [13, 20, 24, 25, 26, 31]]


def test_posture_modes_matches_reference_for_wormpose(shared_data):
    data_directory = shared_data / "worm_centerlines_wormpose"
    points = read_centerlines(data_directory / "features.h5").points
    modes = dynacomp.posture_modes(points, read_frames(data_directory / "frames"))
    assert modes.four_modes == pytest.approx(0.993, abs=0.001)
    assert modes.four_image_modes < 0.6


def test_phase_velocity_and_mean_wait_match_reference_for_foraging_worm(shared_data):
    phase = compute_phase(np.load(shared_data / "worm_oist_foraging/eigenworm.npy"), 16)
    assert np.nanmedian(estimate_phase_velocity(phase, 25 / 32)) / 6.283 == pytest.approx(
        0.35, abs=0.02
    )
    assert 27 <= estimate_mean_passage_time(find_passage_times(phase, 25 / 32).sum_by_run()) <= 35


def test_pursuit_modes_matches_reference_for_goettker(shared_data):
    data_directory = shared_data / "pursuit_goettker"
    trials = read_goettker_trials(
        data_directory / "e1v3b1.log", list(data_directory.glob("trial*.mat"))
    )
    modes = dynacomp.pursuit_modes(*trials[:4], latency_s=0.126)
    assert modes.trials == pytest.approx(87, abs=3)
    assert modes.share_of_trace == pytest.approx(0.88, abs=0.01)
    assert modes.overlaps == pytest.approx([0.97, 0.78, 0.01], abs=0.06)
