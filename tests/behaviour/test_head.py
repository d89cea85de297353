import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlers import simulate_bouts
from dynacomp.behaviour.curves import has_centerline
from dynacomp.behaviour.head import head_first
from dynacomp.behaviour.labels import label_frames
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.errors import InputError
from dynacomp.io.posture.sleap import read_head_positions
from dynacomp.simulation.crawling import PIXELS_PER_MM, write_crawl

REVERSAL_FRAMES = slice(210, 250)


def flip_randomly(values, seed=0):
    is_flipped = np.random.default_rng(seed).random(len(values)) < 0.5
    return np.where(is_flipped[:, None, None], values[:, ::-1], values)


@pytest.fixture(scope="module")
def isolated_reversal():
    """Times and centerlines that are missing just before and just after a reversal."""
    *_, simulation = simulate_bouts()
    points = simulation.centerlines_px.copy()
    points[190:210] = points[250:320] = np.nan
    return simulation.time, points


@given(st.integers(0, 1000))
def test_head_first_undoes_random_flips(seed):
    *_, simulation = simulate_bouts(seed=seed)
    oriented = head_first(simulation.time, flip_randomly(simulation.centerlines_px, seed))
    np.testing.assert_array_equal(oriented, simulation.centerlines_px)


@pytest.mark.parametrize("has_random_appearance", [False, True])
def test_head_first_masks_isolated_reversal(isolated_reversal, has_random_appearance):
    time, points = isolated_reversal
    appearance = (
        np.random.default_rng(0).normal(size=points.shape) if has_random_appearance else None
    )
    expected = points.copy()
    expected[REVERSAL_FRAMES] = np.nan
    np.testing.assert_array_equal(
        head_first(time, flip_randomly(points), looks=appearance), expected
    )


def test_head_first_orients_isolated_reversal_by_width(isolated_reversal):
    time, points = isolated_reversal
    width = np.random.default_rng(0).normal(np.linspace(8, 6, 25), 1, (len(time), 25))[..., None]
    np.testing.assert_array_equal(
        head_first(time, flip_randomly(points), None, flip_randomly(width)), points
    )


def test_head_first_prefers_majority_of_marks_to_body_wave():
    *_, simulation = simulate_bouts([("reverse", 20), ("forward", 3)])
    points = simulation.centerlines_px
    head = points[:, 0] + 3
    head[::7], head[100:] = points[::7, -1], np.nan
    np.testing.assert_array_equal(head_first(simulation.time, flip_randomly(points), head), points)
    with pytest.raises(InputError, match="pixels of the same video"):
        head_first(simulation.time, points, 4 * head)


def test_head_first_orients_real_centerlines(shared_data):
    with h5py.File(shared_data / "worm_centerlines_wormpose/features.h5") as file:
        points = file["skeletons"][:]
    oriented = head_first(np.arange(len(points)) / 15, flip_randomly(points))
    assert has_centerline(oriented).sum() > 550
    np.testing.assert_array_equal(
        oriented[has_centerline(oriented)], points[has_centerline(oriented)]
    )


def write_sleap(path, tracks, names):
    with h5py.File(path, "w") as file:
        file["tracks"], file["node_names"] = tracks, [name.encode() for name in names]
    return path


def test_label_frames_uses_sleap_head_for_reversing_worm(tmp_path):
    recording, states, simulation = simulate_bouts([("reverse", 20), ("forward", 5)])
    write_crawl(simulation, tmp_path / "unused.wcon", tmp_path / "stage.csv")
    np.save(tmp_path / "lines.npy", flip_randomly(simulation.centerlines_px))
    row = BehaviourColumns(
        centerlines=tmp_path / "lines.npy",
        stage=tmp_path / "stage.csv",
        pixels_per_mm=PIXELS_PER_MM,
        sleap=write_sleap(tmp_path / "a.h5", simulation.centerlines_px[:, :1].T[None], ["head"]),
    )
    assert np.mean(label_frames(recording, row)["state"].values == states) > 0.95


def test_read_head_merges_tracks_and_pads_missing_frames(tmp_path):
    tracks = np.full((2, 2, 2, 3), np.nan)
    tracks[0, :, 1, 0], tracks[1, :, 1, 2] = (1, 2), (3, 4)
    tracks[0, :, 0, :2] = tracks[1, :, 0, 2] = 99
    head = read_head_positions(write_sleap(tmp_path / "a.h5", tracks, ["tail", "Nose"]), 4)
    np.testing.assert_array_equal(head, [[1, 2], [np.nan] * 2, [3, 4], [np.nan] * 2])


@pytest.mark.parametrize(
    ("shape", "names", "message"),
    [
        ((1, 2, 2, 9), ["head", "tail"], "has 9 frames, but the video has 4"),
        ((1, 2, 2, 4), ["a", "b"], r"none of its nodes \(a, b\)"),
        ((4, 3, 2, 1), ["head", "mid", "tail"], r"not \(track, 2, node, frame\)"),
    ],
)
def test_read_head_rejects_invalid_sleap_file(tmp_path, shape, names, message):
    with pytest.raises(InputError, match=rf"a\.h5: .*{message}"):
        read_head_positions(write_sleap(tmp_path / "a.h5", np.ones(shape), names), 4)
