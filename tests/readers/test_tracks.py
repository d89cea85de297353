"""Posture files that may hold several animals: Tierpsy, WCON and SLEAP."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dynacomp.errors import AmbiguousInputError
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.sleap import read_head_positions
from dynacomp.study.inspection import describe_file
from readers.lab_files import save_text
from readers.tool_files import SKELETONS, format_wcon, save_sleap, save_tierpsy


@pytest.mark.parametrize(
    ("table", "skeletons", "units", "per_mm"),
    [
        ("features_timeseries", "coordinates/skeletons", {}, 1000),
        ("trajectories_data", "coordinates/skeletons", {"xy_units": "pixels"}, None),
        ("trajectories_data", "skeleton", {"microns_per_pixel": 4}, 250),
    ],
    ids=["features", "featuresN", "skeletons"],
)
def test_read_centerlines_selects_tierpsy_track(tmp_path, table, skeletons, units, per_mm):
    path = save_tierpsy(tmp_path / "a.hdf5", table, skeletons, **units)
    with pytest.raises(AmbiguousInputError, match="set `worm` to 1 for track 3, 2 for track 8"):
        read_centerlines(path)
    track = read_centerlines(path, worm=2)
    assert_array_equal(track.points, np.insert(SKELETONS[10:], 10, np.nan, axis=0))
    assert_allclose(track.time, np.arange(2, 23) / 30)
    assert track.units_per_mm == per_mm


def test_read_centerlines_loads_real_tierpsy_file(shared_data):
    track = read_centerlines(shared_data / "other_tools/tierpsy/n2_SWIM_1.hdf5", worm=4)
    assert track.points.shape == (399, 49, 2)
    assert_allclose(track.time[0], 1243 / 30, rtol=1e-4)
    assert track.units_per_mm is None


@pytest.mark.parametrize(("unit", "per_mm"), [("mm/1000", 1000), ("inch", 1 / 25.4)])
def test_read_centerlines_selects_wcon_animal(tmp_path, unit, per_mm):
    path = save_text(tmp_path / "a.wcon", format_wcon(unit, ["a", "b"]))
    with pytest.raises(AmbiguousInputError, match="holds 2 animals"):
        describe_file(path)
    assert "7 points in 3 frames" in describe_file(path, worm=2)
    track = read_centerlines(path, worm=2)
    assert_allclose(track.points, SKELETONS[:3, :7] + [1, 0])
    assert_allclose(track.units_per_mm, per_mm)


def test_posture_readers_load_real_wcon_and_sleap_files(shared_data):
    track = read_centerlines(shared_data / "other_tools/wcon_real/smaller.wcon")
    assert track.points.shape == (212, 49, 2)
    sleap_path = shared_data / "other_tools/sleap/predictions.analysis.h5"
    with pytest.raises(AmbiguousInputError, match="holds 2 animals"):
        read_head_positions(sleap_path, 3000)
    with h5py.File(sleap_path) as file:
        assert_array_equal(read_head_positions(sleap_path, 3000, worm=2), file["tracks"][1, :, 0].T)


def test_read_head_positions_merges_only_non_overlapping_tracks(tmp_path):
    heads = np.stack([SKELETONS[:, 0], SKELETONS[:, 40]])
    with pytest.raises(AmbiguousInputError, match="holds 2 animals"):
        read_head_positions(path := save_sleap(tmp_path / "a.h5", heads), 30)
    assert_array_equal(read_head_positions(path, 30, worm=2), heads[1])
    heads[0, 12:] = heads[1, :12] = np.nan
    assert_array_equal(read_head_positions(save_sleap(path, heads), 30), np.nansum(heads, axis=0))
