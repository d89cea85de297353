"""The Leifer, Flavell and Zimmer labs' layouts, written by each format's own library."""

import json

import h5py
import hdf5storage
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import dynacomp
from dynacomp.io.readers.registry import list_source_files
from readers.lab_files import (
    GREEN,
    NAMES,
    RED,
    TIME,
    VELOCITY,
    get_read_error,
    save_heat_data,
    save_text,
)

RATIO = GREEN / RED


def test_read_heat_data_loads_behaviour(tmp_path):
    behavior = {
        "ethogram": np.tile([1, -1, 0, 2, np.nan], 8),
        "v": np.full(40, 0.1 / 200),
        "x_pos": 0.1 * TIME,
        "y_pos": np.zeros(40),
    }
    path = save_heat_data(tmp_path / "any name.dat", behavior=behavior, clTime=[31, 32, 33])
    recording = dynacomp.read(path)
    assert_array_equal(recording.green, GREEN)
    assert_array_equal(recording.red, RED)
    assert_allclose(recording.time, TIME)
    assert_allclose(recording.centerline_time, [-0.5, 0.5, 1.5])
    assert recording.state.values[:5].tolist() == ["forward", "reverse", "pause", "turn", ""]
    assert_allclose(recording.velocity, 0.1)
    save_heat_data(path, behavior=behavior | {"v": np.full(40, 0.1)})
    assert_allclose(dynacomp.read(path).velocity, 0.1)


def test_read_heat_data_masks_outliers_and_flagged_volumes(tmp_path):
    corrected = GREEN.T.copy()
    corrected[1, 7] = np.nan
    path = save_heat_data(tmp_path / "heatData.mat", gPhotoCorr=corrected, flagged_volumes=[0, 20])
    recording = dynacomp.read(path)
    expected = GREEN.copy()
    expected[7, 1] = expected[[0, 20]] = np.nan
    assert_array_equal(recording.green, expected)
    assert np.isnan(recording.red).sum() == 6


@pytest.mark.parametrize(
    ("start", "first_frame"), [([0.25, 0.25, 0.5], 1), ([0, 0.5, 0.25], 2), ([9, 0.25, 0.5], 1)]
)
def test_read_heat_data_crops_and_logs_invalid_timestamps(tmp_path, caplog, start, first_frame):
    time = np.concatenate([start, TIME[3:36]])
    path = save_heat_data(tmp_path / "heatData.mat", time=time)
    with caplog.at_level("INFO"):
        recording = dynacomp.read(path)
    assert_array_equal(recording.green, GREEN[first_frame:36])
    assert_allclose(recording.time, time[first_frame:] - time[first_frame])
    assert "from 40 volumes to the 36" in caplog.text
    assert f"left out the first {first_frame} volumes" in caplog.text


def test_read_heat_data_rejects_inconsistent_timestamps(tmp_path):
    path = save_heat_data(tmp_path / "heatData.mat", time=np.arange(41))
    assert "3 by 40, and hasPointsTime has 41" in get_read_error(path)
    save_heat_data(path, time=np.where(TIME == 7.5, 1, TIME))
    assert "runs backwards at frame 31, from 7.25 to 1 s" in get_read_error(path)


def test_read_heat_data_prefers_ms_file_and_applies_dataset_list(tmp_path):
    directory = tmp_path / "BrainScanner20200130_105254_MS"
    save_heat_data(directory / "heatData.mat", green=2 * GREEN)
    path = save_heat_data(directory / "heatDataMS.mat")
    listing = tmp_path / "AML32_moving_datasets.txt"
    listing.write_text("BrainScanner20200130_110803 5\nBrainScanner20200130_105254 29\n")
    assert_array_equal(dynacomp.read(directory).green, GREEN[:30])
    assert list_source_files(directory) == [path, listing]


def test_read_tmac_prefers_masked_activity(tmp_path):
    masked = np.where(GREEN > 950, np.nan, RATIO)
    savemat(tmp_path / "tmac_output.mat", {"a": RATIO, "a_nan": masked, "m": RED, "sample_rate": 4})
    recording = dynacomp.read(tmp_path)
    assert_array_equal(recording.activity, masked)
    assert_allclose(recording.time, TIME)
    assert recording.signal == "ratio"


@pytest.mark.parametrize("header", ['{"method": "box", "n": [1, 2]}', "{'a b': nan, broken"])
def test_read_pairs_green_txt_with_red_txt(tmp_path, header):
    green = np.where(GREEN > 950, np.nan, GREEN)
    np.savetxt(tmp_path / "green.txt", green, header=header, comments="#")
    np.savetxt(tmp_path / "red.txt", RED, header=header, comments="#")
    for path in (tmp_path, tmp_path / "green.txt"):
        recording = dynacomp.read(path, rate_hz=4)
        assert_allclose(recording.green, green)
        assert_allclose(recording.red, RED)


def save_flavell(path, velocity=VELOCITY, splits=((1, 26), (25, 40))):
    with h5py.File(path, "w") as file:
        file["gcamp/trace_array_original"] = RATIO
        file["gcamp/idx_splits"] = splits
        file["timing/timestamp_confocal"] = TIME + 6e5
        file["behavior/velocity"] = velocity
    return path


def test_read_flavell_labels_segments(tmp_path):
    recording = dynacomp.read(save_flavell(tmp_path / "worm.h5"))
    assert recording.stretch.values.tolist() == [0] * 25 + [1] * 15


def test_read_flavell_rejects_inconsistent_arrays(tmp_path):
    path = save_flavell(tmp_path / "worm.h5", velocity=VELOCITY[:-1])
    assert get_read_error(path) == "velocity has 39 values, but the traces 40 frames"
    assert "[1, 80], but there are 40 frames" in get_read_error(
        save_flavell(path, splits=[[1], [80]])
    )
    message = get_read_error(save_flavell(path), signal="raw")
    assert "`signal` is raw, but these traces are ratio" in message


ZSCORES = ((RATIO - RATIO.mean(0)) / RATIO.std(0)).T.tolist()
LABELS = {"1": {"label": "AVAL", "confidence": 4}, "3": {"label": "RMD?"}}
FLAT_JSON = {
    "trace_array": ZSCORES,
    "trace_original": RATIO.T.tolist(),
    "timestamp_confocal": (TIME + 3).tolist(),
    "avg_timestep": 0.25 / 60,
    "velocity": VELOCITY.tolist(),
    "labeled": LABELS,
}
NESTED_JSON = {
    "gcamp": {"trace_array": ZSCORES, "trace_array_original": RATIO.T.tolist()},
    "timing": {"timestamp_confocal": (TIME + 3).tolist()},
    "behavior": {"velocity": VELOCITY.tolist()},
    "metadata": {"uid": "2026-01-01-01"},
    "label": LABELS,
}
INTERVAL_ONLY_JSON = {
    name: value for name, value in FLAT_JSON.items() if name != "timestamp_confocal"
}


@pytest.mark.parametrize(
    "content", [FLAT_JSON, NESTED_JSON, INTERVAL_ONLY_JSON], ids=["2023", "2026", "minutes"]
)
def test_read_wormwideweb_supports_each_schema(tmp_path, content):
    recording = dynacomp.read(save_text(tmp_path / "worm.txt", json.dumps(content)))
    assert_array_equal(recording.activity, RATIO)
    assert_array_equal(recording.velocity, VELOCITY)
    assert_allclose(recording.time, TIME)
    assert recording.neuron.values.tolist() == ["AVAL", "2", "RMD?"]
    assert recording.named.values.tolist() == [True, False, False]


def test_read_wormwideweb_rejects_ragged_traces(tmp_path):
    ragged = FLAT_JSON | {"trace_original": [RATIO[:, 0].tolist(), RATIO[:-2, 1].tolist()]}
    assert "from 38 to 40" in get_read_error(save_text(tmp_path / "worm.json", json.dumps(ragged)))


def make_cell_array(*entries):
    cells = np.empty((1, len(entries)), object)
    for index, entry in enumerate(entries):
        cells[0, index] = entry
    return cells


DFF = RATIO / RATIO.min(0) - 1
STATE_CODES = np.repeat([1.0, 2, 3, 4], 10)
STATE_FLAGS = {
    name: 1.0 * (code == STATE_CODES)
    for code, name in enumerate(["fwd", "rev1", "revsus", "vt"], 1)
}
FLAG_STATE_STRUCT = {
    "deltaFOverF_bc": make_cell_array(DFF[:30, :2], DFF),
    "tv": make_cell_array(TIME[:30], TIME),
    "fps": make_cell_array(4.0, 4.0),
    "NeuronNames": make_cell_array(
        make_cell_array("1", "2"), make_cell_array("AVAL", "2", "SMDVL")
    ),
    "States": make_cell_array(
        {name: flags[:30] for name, flags in STATE_FLAGS.items()}, STATE_FLAGS
    ),
}
CODED_STATE_STRUCT = {
    "traces": make_cell_array(DFF[:30, :2], DFF),
    "timeVectorSeconds": make_cell_array(TIME[:30], TIME),
    "IDs": make_cell_array(
        make_cell_array(make_cell_array("RIS"), np.empty(0)),
        make_cell_array(make_cell_array("AVAL"), np.empty(0), make_cell_array("SMDVL")),
    ),
    "States": make_cell_array(STATE_CODES[:30], STATE_CODES),
}


@pytest.mark.parametrize("struct", [FLAG_STATE_STRUCT, CODED_STATE_STRUCT], ids=["flags", "codes"])
@pytest.mark.parametrize("version", ["7.3", "5"])
def test_read_zimmer_selects_worm(tmp_path, struct, version):
    path = tmp_path / "WT_NoStim.mat"
    if version == "5":
        savemat(path, {"WT_NoStim": struct})
    else:
        hdf5storage.savemat(str(path), {"WT_NoStim": struct}, store_python_metadata=False)
    recording = dynacomp.read(path, worm=2)
    assert_array_equal(recording.activity, DFF)
    assert_array_equal(recording.time, TIME)
    assert recording.neuron.values.tolist() == [NAMES[0], "2", NAMES[2]]
    assert recording.state.values[::10].tolist() == ["forward", "reverse", "reverse", "turn"]
    assert recording.signal == "dff"
    assert_array_equal(dynacomp.read(path, worm=1).activity, DFF[:30, :2])
    for worm in (None, 3):
        assert "holds 2 worms; set `worm`" in get_read_error(path, worm=worm)


def test_read_zimmer_decodes_zero_based_states(tmp_path):
    state_names = make_cell_array("QUIESCENCE", "FORWARD", "REVERSAL", "VTURN", "DTURN", "NOSTATE")
    five_states = {"fiveStates": np.repeat([0.0, 2, 4, 5], 10), "fiveStateNames": state_names}
    struct = {name: value for name, value in CODED_STATE_STRUCT.items() if name != "States"}
    content = {"n2_let": struct | {"FiveStates": make_cell_array(five_states, five_states)}}
    hdf5storage.savemat(str(path := tmp_path / "n2_let.mat"), content, store_python_metadata=False)
    recording = dynacomp.read(path, worm=2)
    assert recording.state.values[::10].tolist() == ["quiescence", "reverse", "turn", ""]
    assert recording.shown["condition"] == "immobilised"


def test_read_zimmer_supports_struct_array(tmp_path):
    worms = np.empty(2, [(name, object) for name in ("traces", "timeVectorSeconds", "IDs")])
    worms[0], worms[1] = (
        (DFF[:30, :2], TIME[:30], make_cell_array("1", "2")),
        (DFF, TIME, make_cell_array(*NAMES)),
    )
    savemat(path := tmp_path / "WT.mat", {"WT": worms})
    assert "holds 2 worms" in get_read_error(path)
    recording = dynacomp.read(path, worm=2)
    assert_array_equal(recording.activity, DFF)
    assert recording.neuron.values.tolist() == NAMES


def test_read_zimmer_treats_wbstruct_as_one_worm(tmp_path):
    worm = {
        "deltaFOverF": 2 * DFF,
        "deltaFOverF_bc": DFF,
        "tv": TIME,
        "ID1": make_cell_array(*NAMES[:2]),
    }
    savemat(path := tmp_path / "wbstruct.mat", worm | {"simple": worm})
    for variable in (None, "simple"):
        recording = dynacomp.read(path, variable=variable)
        assert_array_equal(recording.activity, DFF)
        assert recording.neuron.values.tolist() == [*NAMES[:2], "3"]
    savemat(path, worm | {"exclusionList": [2]})
    assert_array_equal(dynacomp.read(path).activity, DFF[:, [0, 2]])


def test_read_flavell_treats_food_encounter_as_one_based_frame(tmp_path):
    with h5py.File(path := save_flavell(tmp_path / "worm.h5"), "a") as file:
        file["timing/time_food_encounter"] = 9
    assert dynacomp.read(path).events == [{"event": "food encounter", "start_s": 2, "stop_s": None}]
