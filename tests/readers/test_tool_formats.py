"""Suite2p, CaImAn, Inscopix, Minian and EDF files, and files that only look like traces."""

import json
import pickle

import edfio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import dynacomp
from dynacomp.io.readers.registry import list_source_files
from dynacomp.study.init.draft import draft_sheet
from dynacomp.study.inspection import describe_file
from readers.lab_files import format_table, get_read_error, save_text
from readers.tool_files import (
    DENOISED,
    EEG,
    FLUORESCENCE,
    IS_CELL,
    NEUROPIL,
    format_inscopix_table,
    make_iscell,
    make_minian_traces,
    save_caiman,
    save_edf,
    save_minian,
    save_plane,
    save_tree,
)

EXPECTED_TRACES = (FLUORESCENCE - 0.7 * NEUROPIL)[IS_CELL].T


@pytest.mark.parametrize("relative_path", ["", "suite2p", "suite2p/plane0", "suite2p/plane0/F.npy"])
def test_read_suite2p_subtracts_neuropil_without_unpickling(tmp_path, relative_path, monkeypatch):
    plane = save_plane(tmp_path / "suite2p/plane0")
    monkeypatch.delattr(pickle, "load")
    recording = dynacomp.read(tmp_path / relative_path, rate_hz=5)
    assert_allclose(recording.activity, EXPECTED_TRACES)
    assert recording.neuron.values.tolist() == ["roi_0", "roi_2", "roi_5"]
    assert recording.signal == "raw"
    assert not recording.named.any()
    assert "`rate_hz`" in get_read_error(tmp_path / relative_path, plane / "F.npy")
    assert {plane / "Fneu.npy", plane / "iscell.npy"} < {
        *list_source_files(tmp_path / relative_path)
    }
    assert "kept the 3 of 6 traces that iscell accepts" in describe_file(tmp_path / relative_path)


def test_read_suite2p_accepts_more_cells_than_frames(tmp_path):
    save_plane(
        tmp_path, np.tile(FLUORESCENCE[:, :12], (5, 1)), np.tile(NEUROPIL[:, :12], (5, 1)), [1] * 30
    )
    assert dynacomp.read(tmp_path, rate_hz=5).activity.shape == (12, 30)


def test_read_suite2p_concatenates_planes_in_numerical_order(tmp_path):
    save_plane(tmp_path / "plane2")
    save_plane(tmp_path / "plane3", flags=[0] * 6)
    save_plane(tmp_path / "plane10", 2 * FLUORESCENCE[:, :-1], 2 * NEUROPIL[:, :-1])
    recording = dynacomp.read(tmp_path, rate_hz=5)
    assert_allclose(recording.activity, np.hstack([EXPECTED_TRACES, 2 * EXPECTED_TRACES])[:-1])
    assert recording.neuron.values[[0, -1]].tolist() == ["plane2/roi_0", "plane10/roi_5"]
    assert not recording.named.any()

    (combined := tmp_path / "combined").mkdir()
    np.save(combined / "iscell.npy", make_iscell(np.r_[IS_CELL, [0] * 6, IS_CELL]))
    assert dynacomp.read(tmp_path, rate_hz=5).sizes["neuron"] == 6
    np.save(combined / "iscell.npy", make_iscell(np.r_[IS_CELL, [0] * 12]))
    assert "planes mark 6 cells, and `combined` marks 3" in get_read_error(tmp_path, rate_hz=5)
    assert dynacomp.read(tmp_path, rate_hz=5, variable="F").sizes["neuron"] == 6

    save_plane(tmp_path / "plane3", FLUORESCENCE[:, :30], NEUROPIL[:, :30])
    assert "from 30 to 60 frames" in get_read_error(tmp_path, rate_hz=5, variable="F")


def test_read_suite2p_loads_second_channel_and_requires_iscell(tmp_path):
    save_plane(tmp_path)
    np.save(tmp_path / "F_chan2.npy", FLUORESCENCE[::-1])
    assert "left out F_chan2" in describe_file(tmp_path)
    recording = dynacomp.read(tmp_path, rate_hz=5, red_variable="F_chan2")
    assert_allclose(recording.red, FLUORESCENCE[::-1][IS_CELL].T)
    (tmp_path / "iscell.npy").unlink()
    assert "iscell.npy is missing" in get_read_error(tmp_path / "F.npy", rate_hz=5)


def test_list_source_files_does_not_treat_lone_f_npy_as_suite2p(tmp_path):
    np.save(tmp_path / "F.npy", FLUORESCENCE.T)
    assert list_source_files(tmp_path) == [tmp_path]


def test_read_suite2p_uses_rate_from_mat_file(tmp_path):
    arrays = {"F": FLUORESCENCE, "Fneu": NEUROPIL, "iscell": make_iscell()}
    savemat(path := tmp_path / "Fall.mat", arrays | {"ops": {"fs": 7.5}})
    recording = dynacomp.read(path)
    assert_allclose(recording.activity, EXPECTED_TRACES)
    assert_allclose(recording.time, np.arange(60) / 7.5)


def test_read_suite2p_loads_real_directory(shared_data):
    recording = dynacomp.read(shared_data / "other_tools/suite2p_pynapple", rate_hz=30)
    assert recording.activity.shape == (2000, 20)


def test_read_caiman_needs_no_sheet_columns(tmp_path):
    recording = dynacomp.read(save_caiman(path := tmp_path / "results.hdf5"))
    assert_array_equal(recording.activity, DENOISED[[0, 2, 5]].T)
    assert_allclose(recording.time, np.arange(60) / 20)
    assert "`rate_hz` is 10" in get_read_error(path, rate_hz=10)
    assert dynacomp.read(save_caiman(path, rate=30), rate_hz=10).time[10] == 1


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"YrA": FLUORESCENCE / 900}, (DENOISED + FLUORESCENCE / 900)[[0, 2, 5]]),
        ({"F_dff": DENOISED / 5, "YrA": FLUORESCENCE}, DENOISED[[0, 2, 5]] / 5),
        ({"idx_components": "NoneType"}, DENOISED),
        ({"accepted_list": [1, 2], "rejected_list": [0]}, DENOISED[[1, 2]]),
        ({"accepted_list": np.empty(0), "rejected_list": [0]}, DENOISED[[2, 5]]),
    ],
    ids=["residual", "dff", "already selected", "accepted by a person", "rejected by a person"],
)
def test_read_caiman_selects_array_and_components(tmp_path, overrides, expected):
    assert_allclose(
        dynacomp.read(save_caiman(tmp_path / "a.hdf5", **overrides)).activity, expected.T
    )


@pytest.mark.parametrize(
    ("statuses", "expected_columns"),
    [
        (["accepted", "rejected", "accepted"], [0, 2]),
        (["undecided", "accepted", "undecided"], [1]),
        (["undecided", "undecided", "rejected"], [0, 1]),
    ],
)
@pytest.mark.parametrize("has_decimal_comma", [False, True])
def test_read_inscopix_selects_cells_by_status(
    tmp_path, statuses, expected_columns, has_decimal_comma
):
    text = format_inscopix_table(statuses)
    text = "Mouse 1\n" + text.replace(",", ";").replace(".", ",") if has_decimal_comma else text
    recording = dynacomp.read(save_text(tmp_path / "cells.csv", text))
    assert recording.neuron.values.tolist() == [f"C0{k}" for k in expected_columns]
    assert_allclose(recording.activity, DENOISED[expected_columns].T, atol=1e-6)
    assert_allclose(recording.time, np.arange(60) / 20)


def test_read_minian_uses_dimension_names_and_miniscope_timestamps(tmp_path):
    save_minian(tmp_path, frames=np.arange(0, 120, 2))
    assert "`rate_hz`" in get_read_error(tmp_path, tmp_path / "minian/C.zarr")
    assert_allclose(dynacomp.read(tmp_path, rate_hz=20).time, np.arange(60) / 10)
    columns = {"Frame Number": range(120), "Time Stamp (ms)": 40 * np.arange(120)}
    timestamps_path = save_text(tmp_path / "timeStamps.csv", format_table(columns))
    recording = dynacomp.read(tmp_path / "minian")
    assert_array_equal(recording.activity, DENOISED.T)
    assert_allclose(recording.time, 0.08 * np.arange(60))
    assert timestamps_path in list_source_files(tmp_path)


def test_read_minian_discards_and_merges_labelled_units(tmp_path):
    make_minian_traces(unit_labels=[0, -1, 4, 4, -1, 9]).to_netcdf(path := tmp_path / "a.nc")
    recording = dynacomp.read(path, rate_hz=20)
    assert_allclose(recording.activity.T, [DENOISED[0], DENOISED[2:4].mean(axis=0), DENOISED[5]])
    assert recording.neuron.values.tolist() == ["unit_0", "unit_4", "unit_9"]


def test_read_rejects_pickle_codec_in_zarr(tmp_path):
    metadata_path = save_minian(tmp_path) / "minian/C.zarr/C/.zarray"
    metadata = json.loads(metadata_path.read_text()) | {"filters": [{"id": "pickle"}]}
    metadata_path.write_text(json.dumps(metadata))
    assert "pickled" in get_read_error(tmp_path / "minian/C.zarr", rate_hz=20)


def test_read_edf_loads_neural_channels_events_and_stages(tmp_path):
    notes = [(0, 1, "Sleep stage W"), (1, 2, "Sleep stage R"), (2.5, None, "lights on")]
    path = save_edf(tmp_path / "night.edf", notes=notes)
    recording = dynacomp.read(path, system="any")
    assert recording.neuron.values.tolist() == ["EEG Fpz", "EEG Pz"]
    assert_allclose(recording.activity, EEG[:2].T, atol=0.01)
    assert_allclose(recording.time, np.arange(400) / 100)
    assert recording.state.values.tolist() == ["W"] * 100 + ["R"] * 200 + [""] * 100
    assert recording.events[1:] == [
        {"event": "Sleep stage R", "start_s": 1, "stop_s": 3},
        {"event": "lights on", "start_s": 2.5, "stop_s": None},
    ]
    assert_allclose(dynacomp.read(path, keep="EOG left").activity, EEG[2:].T, atol=0.01)
    path.write_bytes(path.read_bytes()[:-700])
    assert "truncated" in get_read_error(path)


@pytest.mark.parametrize(
    ("names", "states"),
    [("Wake REM", "Wake REM"), ("sleep_stage_W sleep_stage_2", "W 2"), ("R L", "")],
)
def test_read_edf_accepts_alternative_stage_names(tmp_path, names, states):
    path = save_edf(tmp_path / "a.edf", notes=[*zip((0, 2), (2, 2), names.split(), strict=True)])
    recording = dynacomp.read(path, system="any")
    assert (
        recording.state.values[::200].tolist() if "state" in recording else []
    ) == states.split()


def test_read_bdf_excludes_status_channel(tmp_path):
    labelled = zip(["A1", "A2", "Status"], ["uV", "uV", "Boolean"], EEG, strict=True)
    signals = [
        edfio.BdfSignal(values, 100, label=label, physical_dimension=unit)
        for label, unit, values in labelled
    ]
    edfio.Bdf(signals).write(path := tmp_path / "a.bdf")
    assert_allclose(dynacomp.read(path).activity, EEG[:2].T, atol=1e-3)


def test_read_edf_rejects_mixed_sampling_rates(tmp_path):
    path = save_edf(tmp_path / "a.edf", ["C3", "C4", "Pulse"], [100, 100, 10])
    assert "Pulse at 10 Hz; name channels of one rate in `keep`" in get_read_error(path)
    assert dynacomp.read(path, drop="Pulse").activity.shape == (400, 2)


TABLE_BODY = "".join(f"{k},{k % 7}.5,{k % 5}.1,0.9,{k % 3}.2,{k % 4}.7,0.8\n" for k in range(40))


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        ("scorer" + ",net" * 6 + "\nbodyparts,a,a,a,b,b,b\ncoords" + ",x,y,likelihood" * 2, "pose"),
        ("frame_idx,head.x,head.y,head.score,tail.x,tail.y,tail.score", "pose"),
        ("Frame_410nm,Mean_410nm,Time_410nm,Frame_470nm,Mean_470nm,Time_470nm,TTL", "photometry"),
        ("FrameCounter,Timestamp,LedState,Stim,Output0,Region0G,Region1R", "photometry"),
        ("frame,CH1-405,CH1-465,CH2-405,CH2-465,Events,TTL", "photometry"),
    ],
)
def test_read_rejects_pose_and_photometry_tables(tmp_path, header, expected_message):
    assert expected_message in get_read_error(
        save_text(tmp_path / "a.csv", f"{header}\n{TABLE_BODY}"), rate_hz=10
    )


def test_read_accepts_pose_table_with_keep(tmp_path):
    path = save_text(tmp_path / "a.csv", f"frame,a_x,a_y,a_score,b_x,b_y,b_score\n{TABLE_BODY}")
    assert dynacomp.read(path, rate_hz=10, keep="a_x, b_y").sizes["neuron"] == 2


def test_read_accepts_neurons_numbered_like_wavelengths(tmp_path):
    columns = {
        f"cell_{n}": values for n, values in zip([7, 123, 405, 470], FLUORESCENCE, strict=False)
    }
    recording = dynacomp.read(save_text(tmp_path / "a.csv", format_table(columns)), rate_hz=5)
    assert recording.sizes["neuron"] == 4


def test_read_rejects_spike_sorter_and_pose_files(tmp_path):
    np.save(spikes := tmp_path / "spike_times.npy", np.arange(300) ** 2)
    for path in (spikes, tmp_path):
        assert "spike sorter" in get_read_error(path, spikes, rate_hz=10)
    assert "pose" in get_read_error(
        save_tree(tmp_path / "a.h5", {"df_with_missing/table": FLUORESCENCE})
    )


def test_draft_sheet_lists_each_tool_output_as_one_recording(tmp_path):
    data_directory = tmp_path / "data"
    save_plane(data_directory / "mouse1/suite2p/plane0")
    for line_number, name in enumerate(["plane0", "plane1"], start=2):
        save_plane(
            data_directory / "mouse2/suite2p" / name,
            np.roll(FLUORESCENCE, 9 * line_number, 1)[::-1],
        )
    save_plane(
        data_directory / "mouse2/suite2p/combined",
        *np.tile([FLUORESCENCE, NEUROPIL], (2, 1)),
        [*IS_CELL] * 2,
    )
    save_minian(data_directory / "mouse3")
    save_caiman(data_directory / "mouse4.hdf5", C=DENOISED[:, ::-1])
    save_edf(data_directory / "mouse5.edf")
    (data_directory / "mouse6").mkdir()
    for name in ("spike_times", "amplitudes"):
        np.save(data_directory / f"mouse6/{name}.npy", FLUORESCENCE.ravel())
    draft_result = draft_sheet(data_directory, tmp_path / "study")
    assert [row["recording"] for row in draft_result.rows] == [f"mouse{n}" for n in range(1, 6)]
    assert draft_result.system == "any"
    assert any("spike sorter" in cause for cause in draft_result.skipped)
