"""Settings, curation and intervals that the files of analysis tools state."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import dynacomp
from dynacomp.errors import InputError
from dynacomp.io.readers.registry import list_source_files
from dynacomp.study.inspection import describe_file
from readers.lab_files import (
    GREEN,
    RED,
    TIME,
    format_table,
    get_read_error,
    make_trace_columns,
    save_text,
)
from readers.tool_files import (
    DENOISED,
    FLUORESCENCE,
    IS_CELL,
    NEUROPIL,
    SKELETONS,
    make_iscell,
    save_caiman,
    save_minian,
    save_plane,
    save_tree,
)

OPHYS = "processing/ophys"
REGIONS = f"{OPHYS}/ImageSegmentation/PlaneSegmentation"


def save_fall(directory, flags=IS_CELL, fluorescence=FLUORESCENCE, **ops):
    directory.mkdir(exist_ok=True)
    arrays = {"F": fluorescence, "Fneu": NEUROPIL, "iscell": make_iscell(flags)}
    savemat(directory / "Fall.mat", arrays | {"ops": {"fs": 7.5} | ops})
    return directory / "Fall.mat"


def compute_corrected(coefficient):
    return (FLUORESCENCE - coefficient * NEUROPIL)[IS_CELL].T


@pytest.mark.parametrize("has_npy_files", [False, True])
def test_read_suite2p_splits_joined_sessions(tmp_path, has_npy_files):
    save_fall(tmp_path, frames_per_folder=[25, 0, 35])
    if has_npy_files:
        save_plane(tmp_path)
    assert dynacomp.read(tmp_path).stretch.values.tolist() == [0] * 25 + [1] * 35


def test_read_suite2p_splits_at_joins_of_every_plane(tmp_path):
    save_fall(tmp_path / "plane0", frames_per_folder=[26, 34])
    save_fall(tmp_path / "plane1", frames_per_folder=[25, 35])
    assert dynacomp.read(tmp_path).stretch.values.tolist() == [0] * 25 + [1] + [2] * 34
    assert "unusable" not in describe_file(tmp_path)


def test_read_suite2p_keeps_single_session_whole(tmp_path):
    assert "stretch" not in dynacomp.read(save_fall(tmp_path, frames_per_folder=[60])).coords


@pytest.mark.parametrize("name", ["", "Fall.mat", "F.npy"])
def test_read_suite2p_combines_iscell_npy_with_fall_settings(tmp_path, name):
    save_fall(save_plane(tmp_path), flags=[1] * 6, neucoeff=0.4)
    recording = dynacomp.read(tmp_path / name)
    assert_allclose(recording.activity, compute_corrected(0.4))
    assert_allclose(recording.time, np.arange(60) / 7.5)
    assert {"Fall.mat", "iscell.npy"} <= {path.name for path in list_source_files(tmp_path / name)}
    with pytest.raises(InputError, match=r"`rate_hz` is 30.*7\.5 Hz"):
        dynacomp.read(tmp_path / name, rate_hz=30)


def test_read_suite2p_detects_fall_from_another_run(tmp_path):
    path = save_fall(save_plane(tmp_path), flags=[1] * 4, fluorescence=FLUORESCENCE[:4, :50])
    assert "out of date; set `path` to F.npy" in get_read_error(path)
    assert dynacomp.read(tmp_path / "F.npy", rate_hz=30).activity.shape == (60, 3)


@pytest.mark.parametrize("ops", [{"neucoeff": 0.3}, {"extraction": {"neuropil_coefficient": 0.3}}])
def test_read_suite2p_prefers_sheet_coefficient_to_file(tmp_path, ops):
    path = save_fall(tmp_path, **ops)
    assert_allclose(dynacomp.read(path).activity, compute_corrected(0.3))
    assert_allclose(dynacomp.read(path, neuropil=0.5).activity, compute_corrected(0.5))


def test_read_suite2p_requires_neuropil_if_planes_differ(tmp_path):
    save_fall(tmp_path / "plane0", neucoeff=0.3)
    save_fall(tmp_path / "plane1", neucoeff=0.6)
    assert "set `neuropil`" in get_read_error(tmp_path)
    assert_allclose(dynacomp.read(tmp_path, neuropil=0.5).activity[:, 3:], compute_corrected(0.5))


def test_read_suite2p_requires_neuropil_if_means_are_negative(tmp_path):
    path = save_plane(tmp_path, neuropil=5 * NEUROPIL) / "F.npy"
    assert "set `neuropil`" in get_read_error(path, rate_hz=5)
    assert_array_equal(dynacomp.read(path, rate_hz=5, neuropil=0).activity, compute_corrected(0))
    assert any("negative" in note for note in dynacomp.read(path, rate_hz=5, neuropil=0.7).notes)


def test_read_rejects_columns_that_do_not_apply(tmp_path):
    table = save_text(tmp_path / "a.csv", format_table(make_trace_columns()))
    assert "leave `neuropil` empty" in get_read_error(table, neuropil=0)
    assert "leave `axes` empty" in get_read_error(table, axes="trial, neuron, time", keep="AVAL")
    path = save_plane(tmp_path / "plane0") / "F.npy"
    assert "leave `neuropil` empty" in get_read_error(path, rate_hz=5, variable="Fneu", neuropil=1)
    (path.parent / "Fneu.npy").unlink()
    assert "leave `neuropil` empty" in get_read_error(path, rate_hz=5, neuropil=0.5)
    tifffile.imwrite(movie := tmp_path / "movie.tif", np.zeros((8, 16, 16), "u2"))
    with pytest.raises(InputError, match="leave `neuropil` empty"):
        describe_file(movie, neuropil=0.5)


def save_suite2p_nwb(path, rate_hz):
    arrays = {"nwb_version": "2.7", f"{REGIONS}/iscell": make_iscell()}
    attributes = []
    for group, values in {"Fluorescence": FLUORESCENCE, "Neuropil": NEUROPIL}.items():
        series = f"{OPHYS}/{group}/plane0"
        arrays |= {f"{series}/data": values.T, f"{series}/rois": np.arange(6)}
        arrays[f"{series}/starting_time"] = 0.0
        attributes.append((f"{series}/rois", "table", f"/{REGIONS}"))
        attributes.append((f"{series}/starting_time", "rate", rate_hz))
    return save_tree(path, arrays, attributes)


def test_read_suite2p_nwb_replaces_only_default_rate(tmp_path):
    path = save_suite2p_nwb(tmp_path / "ophys.nwb", 10.0)
    assert any("10 Hz, which is the default" in note for note in dynacomp.read(path).notes)
    assert_allclose(dynacomp.read(path, rate_hz=30).time, np.arange(60) / 30)
    assert "`rate_hz` is 30" in get_read_error(save_suite2p_nwb(path, 7.5), rate_hz=30)


@pytest.mark.parametrize("variable", [None, f"{OPHYS}/Fluorescence"])
def test_read_suite2p_nwb_applies_neuropil_column(tmp_path, variable):
    path = save_suite2p_nwb(tmp_path / "ophys.nwb", 7.5)
    recording = dynacomp.read(path, neuropil=0.2, variable=variable)
    assert_allclose(recording.activity, compute_corrected(0.2))


def test_read_caiman_ignores_dff_that_predates_selection(tmp_path):
    stale_dff = np.vstack([DENOISED, DENOISED]) / 5
    path = save_caiman(tmp_path / "a.hdf5", F_dff=stale_dff, idx_components="NoneType")
    assert_array_equal(dynacomp.read(path).activity, DENOISED.T)
    assert "out of date" in get_read_error(path, variable="F_dff")


@pytest.mark.parametrize(
    ("background", "signal", "expected_signal"),
    [
        ({"b": "NoneType"}, None, "arbitrary"),
        ({"b": np.empty((9, 0))}, None, "arbitrary"),
        ({"b": np.ones((9, 2))}, None, "dff"),
        ({"b/data": np.ones(9)}, None, "dff"),
        ({"b": np.ones((9, 2))}, "arbitrary", "arbitrary"),
    ],
    ids=["no background", "empty", "dense", "sparse", "detrend_only"],
)
def test_read_caiman_requires_background_for_dff(tmp_path, background, signal, expected_signal):
    path = save_caiman(tmp_path / "a.hdf5", F_dff=DENOISED / 5, **background)
    assert dynacomp.read(path, signal=signal).signal == expected_signal


@pytest.mark.parametrize("variable", [None, f"{OPHYS}/Fluorescence/RoiResponseSeries"])
@pytest.mark.parametrize(
    ("accepted", "rejected", "expected_rows"),
    [([], [], [0, 2, 5]), ([], [2], [0, 5]), ([0, 1, 2, 3], [], [0, 1, 2, 3])],
)
def test_read_caiman_nwb_selects_cells_and_adds_residuals(
    tmp_path, variable, accepted, rejected, expected_rows
):
    arrays, attributes = {"nwb_version": "2.7"}, []
    for name, rows in {"keep": [0, 2, 5], "accepted": accepted, "rejected": rejected}.items():
        arrays[f"{REGIONS}/{name}"] = np.isin(np.arange(7), rows)
    for name, values, rows in [
        ("Fluorescence/RoiResponseSeries", DENOISED, np.arange(6)),
        ("Fluorescence/Background_Fluorescence_Response", NEUROPIL[:1], [6]),
        ("residuals", NEUROPIL / 300, None),
    ]:
        arrays[f"{OPHYS}/{name}/data"] = values.T
        arrays[f"{OPHYS}/{name}/timestamps"] = np.arange(60) / 15
        if rows is not None:
            arrays[f"{OPHYS}/{name}/rois"] = rows
            attributes.append((f"{OPHYS}/{name}/rois", "table", f"/{REGIONS}"))
    recording = dynacomp.read(save_tree(tmp_path / "a.nwb", arrays, attributes), variable=variable)
    assert_allclose(recording.activity, (DENOISED + NEUROPIL / 300)[expected_rows].T)
    assert recording.signal == "arbitrary"


def save_units(path, arrays):
    """Write one unit that spikes at 100 Hz for 8 s."""
    spikes = {"units/spike_times": (np.arange(800) + 0.5) / 100, "units/spike_times_index": [800]}
    return save_tree(path, {"nwb_version": "2.7"} | spikes | arrays)


@pytest.mark.parametrize(
    ("start_s", "stop_s", "rate_hz", "expected_bins"),
    [(3.1, 3.9, 1, [3]), (2.9, 4.1, 1, [2, 3, 4]), (0.3, 0.5, 10, [3, 4]), (3, 3, 1, [3])],
)
def test_read_nwb_excludes_bins_that_overlap_invalid_times(
    tmp_path, start_s, stop_s, rate_hz, expected_bins
):
    table = "intervals/invalid_times"
    arrays = {f"{table}/start_time": [start_s], f"{table}/stop_time": [stop_s]}
    recording = dynacomp.read(save_units(tmp_path / "a.nwb", arrays), rate_hz=rate_hz)
    assert np.setdiff1d(np.arange(8 * rate_hz), recording.frame).tolist() == expected_bins


def test_read_nwb_masks_partly_observed_bins(tmp_path):
    spans = [[5.5, 8], [0, 1.5], [1.5, 2.6], [0.2, 0.4], [3.4, 5]]
    arrays = {"units/obs_intervals": spans, "units/obs_intervals_index": [len(spans)]}
    path = save_units(tmp_path / "a.nwb", arrays)
    expected = [100, 100, np.nan, np.nan, 100, np.nan, 100, 100]
    assert_array_equal(dynacomp.read(path, rate_hz=1).activity[:, 0], expected)
    assert "increase `rate_hz`" in get_read_error(path, rate_hz=0.25)


def test_read_minian_extrapolates_first_timestamp(tmp_path):
    columns = {"Frame Number": range(60), "Time Stamp (ms)": [935703178, *range(50, 3000, 50)]}
    save_text(save_minian(tmp_path) / "timeStamps.csv", format_table(columns))
    assert_allclose(dynacomp.read(tmp_path, rate_hz=20).time, np.arange(60) / 20)


def test_read_flavell_requires_rate_for_mismatched_timestamps(tmp_path):
    arrays = {"gcamp/trace_array_original": (GREEN / RED)[:30], "timing/timestamp_confocal": TIME}
    path = save_tree(tmp_path / "worm.h5", arrays)
    assert "`rate_hz` (the timestamps give 4)" in get_read_error(path)
    recording = dynacomp.read(path, rate_hz=4)
    assert_array_equal(recording.activity, (GREEN / RED)[:30])
    assert_allclose(recording.time, TIME[:30])


def test_describe_file_checks_centerlines(tmp_path):
    traces = save_text(tmp_path / "traces.csv", format_table(make_trace_columns()))
    x, y = SKELETONS.transpose(2, 0, 1)
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    with pytest.raises(InputError, match=r"x\.csv: is a table.*numpy\.savez"):
        describe_file(traces, centerlines=tmp_path / "x.csv", pixels_per_mm=557)
    path = tmp_path / "centerlines.npz"
    np.savez(path, points=np.stack([x, y], axis=-1), time_s=np.arange(30) / 3)
    with pytest.raises(InputError, match="pixels_per_mm"):
        describe_file(traces, centerlines=path)
    assert "centerlines in 30 frames" in describe_file(traces, centerlines=path, pixels_per_mm=557)
