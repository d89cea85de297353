import runpy

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dynacomp
from dynacomp.imaging.tracking.scan_direction import detect_scan_directions
from dynacomp.imaging.tracking.tracks import MIN_TRACK_CONFIDENCE, follow
from studies import PROJECT

BENCHMARK = runpy.run_path(PROJECT / "benchmarks/tracking.py")
score_by_track, mark_correct_points = BENCHMARK["score_by_track"], BENCHMARK["mark_correct_points"]


def sample_centres(rng, nucleus_count=60, half_extent_um=(50, 13, 13)):
    """Return random nucleus centres that are at least 4 µm apart."""
    points = [np.zeros(3)]
    while len(points) < nucleus_count:
        point = rng.uniform(-1, 1, 3) * half_extent_um
        if np.linalg.norm(points - point, axis=1).min() > 4:
            points.append(point)
    return np.array(points)


def randomize_pose(centres, rng):
    """Scale `centres`, bend them by up to 90°, and apply a random rotation and shift."""
    x, y, z = centres.T * rng.uniform(0.93, 1.07, (3, 1))
    radius = 100 / rng.uniform(0.1, 1.6) * rng.choice([-1, 1])
    bent = [(radius + y) * np.sin(x / radius), (radius + y) * np.cos(x / radius) - radius, z]
    return Rotation.random(rng=rng).apply(np.transpose(bent)) + rng.normal(0, 30, 3)


def simulate_detections(volumes, rng, missed_fraction=0.1, spurious_count=3, noise_std=0.4):
    points, labels = [], []
    for volume in volumes:
        volume_labels = rng.permutation(
            [*np.flatnonzero(rng.random(len(volume)) > missed_fraction), *[-1] * spurious_count]
        )
        sources = volume[
            np.where(
                volume_labels < 0, rng.integers(len(volume), size=len(volume_labels)), volume_labels
            )
        ]
        points.append(
            sources
            + rng.normal(size=sources.shape) * np.where(volume_labels < 0, 6, noise_std)[:, None]
        )
        labels.append(volume_labels)
    return points, labels


def test_follow_handles_bends_rolls_flips_and_invalid_volumes():
    rng = np.random.default_rng(0)
    centres = sample_centres(rng)
    volumes = [randomize_pose(centres, rng) for _ in range(24)]
    points, labels = simulate_detections(volumes, rng)
    points[5], labels[5] = np.empty((0, 3)), np.empty(0, int)
    points[9], labels[9] = sample_centres(rng), np.full(60, -1)  # another animal
    points[7], labels[7] = points[7] * [1, 1, -1], np.full_like(labels[7], -1)  # a mirror image
    tracks = follow(points)
    assert score_by_track(tracks.track, labels) > 0.98
    assert all((tracks.track[index] == -1).all() for index in (7, 9))
    assert np.isnan(tracks.positions_um[[5, 7, 9]]).all()
    assert all(len(set(ids[ids >= 0])) == (ids >= 0).sum() for ids in tracks.track)
    is_confident = np.concatenate(tracks.confidence) >= MIN_TRACK_CONFIDENCE
    assert mark_correct_points(tracks.track, labels)[is_confident].mean() > 0.98

    track_by_neuron = dict(zip(labels[0], tracks.track[0], strict=True))
    missed = [
        (index, neuron)
        for index in range(10, 24)
        for neuron in track_by_neuron
        if neuron >= 0 and neuron not in labels[index]
    ]
    errors = [
        np.linalg.norm(tracks.positions_um[index, track_by_neuron[neuron]] - volumes[index][neuron])
        for index, neuron in missed
    ]
    assert np.median(errors) < 1.5, "a missed neuron is placed by its neighbours"


@pytest.mark.parametrize("half_extent_um", [(50, 13, 13), (18, 18, 18), (40, 40, 0)], ids=str)
def test_track_neurons_is_accurate_on_stationary_animal(half_extent_um):
    rng = np.random.default_rng(1)
    centres = sample_centres(rng, 40, half_extent_um)
    points, labels = simulate_detections(
        [centres + 0.3 * index for index in range(12)], rng, spurious_count=1, noise_std=0.2
    )
    assert score_by_track(dynacomp.track_neurons(points), labels) > 0.995


@pytest.mark.parametrize("volume_count", [1, 2, 4])
def test_track_neurons_is_invariant_to_row_order(volume_count):
    rng = np.random.default_rng(2)
    centres, labels = sample_centres(rng, 20), [rng.permutation(20) for _ in range(volume_count)]
    assert score_by_track(dynacomp.track_neurons([centres[order] for order in labels]), labels) == 1


def test_detect_scan_directions_rejects_broken_alternation():
    rng = np.random.default_rng(0)
    centres = sample_centres(rng, 30)
    points = simulate_detections(
        [centres * [1, 1, (-1) ** index] for index in range(7) if index != 4], rng
    )[0]
    with pytest.raises(dynacomp.InputError, match="between volumes 3 and 4"):
        detect_scan_directions(points)


def test_track_neurons_leaves_duplicates_and_outliers_unassigned():
    centres = sample_centres(np.random.default_rng(2), 20)
    for track in dynacomp.track_neurons([np.vstack([centres, centres, [1e6, 0, 0]])] * 3):
        assert sorted(track[:20]) == list(range(20))
        assert (track[20:] == -1).all()


def test_follow_uses_appearance_to_separate_close_neurons():
    rng = np.random.default_rng(3)
    centres = sample_centres(rng, 40)
    centres[:8] = centres[8:16] + np.array([0, 2, 0])
    points, labels = simulate_detections(
        [centres] * 30, rng, missed_fraction=0.03, spurious_count=0, noise_std=0.9
    )
    mean_brightness = np.where(np.arange(40) < 8, 300, 100)
    brightness = [
        0.97**index * mean_brightness[neurons] * rng.lognormal(0, 0.1, len(neurons))
        for index, neurons in enumerate(labels)
    ]
    position_only_score = score_by_track(follow(points).track, labels)
    assert score_by_track(follow(points, appearance=brightness).track, labels) > max(
        position_only_score, 0.97
    )


def test_follow_merges_split_detections_into_one_track():
    rng = np.random.default_rng(4)
    centres = sample_centres(rng, 30)
    split_centres = np.vstack([centres[0] + np.array([[0, 0, 1.5], [0, 0, -1.5]]), centres[1:]])
    volumes = [
        points + rng.normal(0, [0.3, 0.3, 0.8], points.shape)
        for points in [centres, split_centres] * 50
    ]
    assert follow(volumes).track_count == 30


@pytest.mark.parametrize("volume_count", [2, 12])
def test_track_neurons_rejects_unrelated_clouds(volume_count):
    rng = np.random.default_rng(5)
    with pytest.raises(dynacomp.InputError, match="same pattern in only"):
        dynacomp.track_neurons([sample_centres(rng) for _ in range(volume_count)])


def test_track_neurons_rejects_clouds_with_only_outline_in_common():
    rng = np.random.default_rng(6)
    angles, x = rng.uniform(0, 2 * np.pi, (10, 120)), rng.uniform(-50, 50, (10, 120))
    with pytest.raises(dynacomp.InputError, match="cannot track"):
        dynacomp.track_neurons(np.dstack([x, 12 * np.cos(angles), 12 * np.sin(angles)]))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([], "0 of 0 volumes"),
        ([np.ones((50, 3))] * 3, "0 of 3 volumes"),
        ([np.ones((50, 2))], r"volume 0 must have the shape \(cell, 3\)"),
        ([np.eye(3), [[0, np.nan, 0]]], "volume 1: row 0"),
        ([np.ones((5000, 3))], "limit of 2000"),
        ([["a", "b", "c"]], "array of numbers"),
    ],
)
def test_track_neurons_rejects_invalid_points(points, message):
    with pytest.raises(dynacomp.InputError, match=message):
        dynacomp.track_neurons(points)


@pytest.mark.slow
def test_track_neurons_is_accurate_on_real_moving_worm(shared_data):
    points, labels = BENCHMARK["load_moving_worm"](shared_data / "volumes")
    assert score_by_track(dynacomp.track_neurons(points), labels) >= 0.9
