"""Tests of `state_variable`, `states`, arrays of codes, hypnograms and fictive states."""

from collections import Counter
from datetime import time

import edfio
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import dynacomp
from dynacomp.analysis.samples import compute_window_means, pool_fictive_states
from dynacomp.api.inputs import label_recording, load_recording
from dynacomp.behaviour.labels import label_frames
from dynacomp.core.sheet import BehaviourColumns, TraceColumns, make_row
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.sheet import read_sheet
from readers.lab_files import format_table, save_text

TIME_S = np.arange(600.0)
VALUES = np.random.default_rng(0).normal(500, 10, (600, 3))
TRACE_COLUMNS = {"time_s": TIME_S} | {f"roi_{index}": VALUES[:, index] for index in range(3)}
TASK_TABLE = (
    "onset,duration,stim_type,hand\n0,100,face,left\n200,100,house,right\n400,100,face,left\n"
)
FAMILIES_TABLE = (
    "Behavior,Start (s),Stop (s)\nleft zone,0,300\nrearing,50,100\nfreezing,150,350\n"
    "right zone,300,600\nrearing,450,500\n"
)


@pytest.fixture
def traces_path(tmp_path):
    return save_text(tmp_path / "traces.csv", format_table(TRACE_COLUMNS))


def count_states(path, table=None, **cells):
    """Count the frames of each state, passing each stage only its columns as the workflow does."""
    if table is not None:
        cells["behaviour"] = save_text(path.with_name("labels.csv"), table)
    row = make_row({"recording": "a", "path": path} | cells)
    dynacomp.read(path, **cells)  # as the preflight check does
    recording = dynacomp.read(**row.select_columns(TraceColumns))
    labels = label_frames(recording, BehaviourColumns(**row.select_columns(BehaviourColumns)))
    return Counter(labels["state"].values.tolist())


def get_requested_column(path, table=None, **cells):
    with pytest.raises(AmbiguousInputError) as caught:
        count_states(path, table, **cells)
    return caught.value.column


def test_state_variable_selects_label_column(traces_path):
    assert get_requested_column(traces_path, TASK_TABLE) == "state_variable"
    assert get_requested_column(traces_path, TASK_TABLE, state_variable="foot") == "state_variable"
    counts = count_states(traces_path, TASK_TABLE, state_variable="Stim Type")
    assert counts == {"face": 200, "house": 100, "": 300}


def test_state_variable_selects_code_column_of_trace_table(tmp_path):
    columns = TRACE_COLUMNS | {"phase": np.repeat([3, 7], 300)}
    path = save_text(tmp_path / "traces.csv", format_table(columns))
    assert count_states(path, state_variable="phase", states="3=rest") == {"rest": 300, "": 300}
    assert dynacomp.read(path, state_variable="phase").sizes["neuron"] == 3
    assert get_requested_column(path, state_variable="absent") == "state_variable"


def test_state_variable_in_container_is_kept_beside_behaviour_table(tmp_path):
    np.savez(path := tmp_path / "a.npz", traces=VALUES, time_s=TIME_S, task=np.repeat([1, 2], 300))
    table = format_table({"time_s": TIME_S, "velocity": np.sin(TIME_S) / 10})
    assert count_states(path, table, state_variable="task") == {"1": 300, "2": 300}
    assert count_states(path, TASK_TABLE, state_variable="hand")["left"] == 200


def test_states_selects_one_family_of_overlapping_labels(traces_path):
    assert get_requested_column(traces_path, FAMILIES_TABLE) == "states"
    assert get_requested_column(traces_path, FAMILIES_TABLE, states="freezng") == "states"
    zones = count_states(traces_path, FAMILIES_TABLE, states="left zone, Right_Zone")
    assert zones == {"left zone": 300, "right zone": 300}
    postures = count_states(traces_path, FAMILIES_TABLE, states="freezing, rearing")
    assert postures == {"freezing": 200, "rearing": 100, "": 300}


def test_states_does_not_extend_transition_over_unselected_state(traces_path):
    table = "time_s,state\n0,a\n100,b\n400,a\n"
    assert count_states(traces_path, table, states="a") == {"a": 300, "": 300}


def test_states_selects_among_ethogram_states(traces_path):
    table = format_table({"time_s": TIME_S, "velocity": np.repeat([0.1, -0.1], 300)})
    assert count_states(traces_path, table, states="forward, pause") == {"forward": 300, "": 300}
    assert get_requested_column(traces_path, states="forward") == "states"


@pytest.mark.parametrize("dtype", [int, bool])
def test_binary_columns_become_states(traces_path, dtype):
    flags = np.repeat(np.eye(3, dtype=dtype), [30, 15, 15], axis=1)
    columns = {"time_s": TIME_S[::10]} | dict(zip(["walk", "groom", "rest"], flags, strict=True))
    assert count_states(traces_path, format_table(columns)) == {
        "walk": 300,
        "groom": 150,
        "rest": 150,
    }
    table = format_table(columns | {"light": np.ones(60, dtype), "jump": np.zeros(60, dtype)})
    assert get_requested_column(traces_path, table) == "states"
    assert get_requested_column(traces_path, table, states="walk, light") == "states"
    assert count_states(traces_path, table, states="walk, jump") == {"walk": 300, "": 300}


def test_array_of_codes_is_named_by_states(traces_path, tmp_path):
    codes = np.repeat([0, 1, 2], 200)
    np.save(array_path := tmp_path / "codes.npy", codes)
    savemat(container_path := tmp_path / "codes.mat", {"scores": codes})
    assert count_states(traces_path, behaviour=array_path) == {"0": 200, "1": 200, "2": 200}
    assert get_requested_column(traces_path, behaviour=container_path) == "state_variable"
    counts = count_states(
        traces_path, behaviour=container_path, state_variable="scores", states="0=rev, 2=backward"
    )
    assert counts == {"reverse": 400, "": 200}
    np.save(array_path, VALUES[:, 0])
    with pytest.raises(InputError, match="600 distinct values"):
        count_states(traces_path, behaviour=array_path)


@pytest.mark.parametrize(("start_time", "offset_s"), [(time(23, 59, 50), 0), (time(0, 0, 20), 30)])
def test_hypnogram_is_aligned_by_start_time(tmp_path, start_time, offset_s):
    signal = edfio.EdfSignal(VALUES[:, 0], 1, label="EEG Fz", physical_dimension="uV")
    edfio.Edf([signal], starttime=time(23, 59, 50)).write(path := tmp_path / "psg.edf")
    annotations = [(0, 300, "Sleep stage W"), (300, 300, "Sleep stage 2"), (250, 100, "arousal")]
    edfio.Edf(
        [], starttime=start_time, annotations=[edfio.EdfAnnotation(*item) for item in annotations]
    ).write(hypnogram_path := tmp_path / "hypnogram.edf")
    cells = {"behaviour": hypnogram_path, "system": "any"}
    assert count_states(path, **cells) == Counter({"W": 300, "2": 300 - offset_s, "": offset_s})


@pytest.mark.parametrize("column", ["events", "behaviour"])
def test_unitless_times_that_fit_as_minutes_require_unit(traces_path, column):
    table_path = save_text(traces_path.with_name("a.csv"), "start,stop,event\n3,6,drug\n")
    assert get_requested_column(traces_path, **{column: table_path}) == "behaviour_unit"
    assert count_states(traces_path, behaviour=table_path, behaviour_unit="min")["drug"] == 180
    save_text(table_path, "time,event\n5,food\n")
    assert get_requested_column(traces_path, **{column: table_path}) == "behaviour_unit"
    assert (
        dynacomp.read(traces_path, events=table_path, behaviour_unit="s").events[0]["start_s"] == 5
    )


@pytest.mark.parametrize("table", ["time_s,velocity\n0,0.1\n", "frame,state,velocity\n0,a,0.1\n"])
def test_velocity_table_with_one_row_is_refused(traces_path, table):
    with pytest.raises(InputError, match="only one row"):
        count_states(traces_path, table)


def test_epoch_length_that_contradicts_times_is_refused(traces_path):
    assert get_requested_column(traces_path, "time_s,state\n0,a\n100,b\n", epoch_s=30) == "epoch_s"


def test_measure_inputs_apply_state_columns_once(traces_path):
    table_path = save_text(traces_path.with_name("labels.csv"), TASK_TABLE)
    columns = {"behaviour": table_path, "state_variable": "stim_type", "states": "face=person"}
    labels = label_recording(*load_recording(traces_path, columns), None)
    assert Counter(labels["state"].values.tolist()) == {"person": 200, "": 400}


def test_immobilised_worm_has_fictive_states(traces_path):
    table = "start_s,stop_s,state\n0,200,fwd\n200,500,reversal\n"
    counts = count_states(traces_path, table, condition="immobilised")
    assert counts == {"fictive forward": 200, "fictive reverse": 300, "": 100}


def test_window_means_separate_fictive_from_crawling_states():
    fits = pd.DataFrame(
        [
            ("a", "moving", "forward"),
            ("b", "immobilised", "forward"),
            ("b", "immobilised", "fictive turn"),
            ("b", "immobilised", ""),
            ("c", "immobilised", ""),
        ],
        columns=["recording", "condition", "state"],
    ).assign(animal="", indicator="", method="pca", status="ok", window_s=1, latent_dim=1, mse=1.0)
    fits["start_s"] = fits.index
    states = compute_window_means(fits, "mse")["state"].tolist()
    assert states == ["forward", "fictive turn", "fictive forward", "immobilised"]
    pooled_states = compute_window_means(pool_fictive_states(fits), "mse")["state"].tolist()
    assert pooled_states == ["forward"] + ["immobilised"] * 4


def test_public_sheet_names_fictive_states(shared_data, pytestconfig):
    rows = read_sheet(
        pytestconfig.rootpath / "config/public.tsv",
        lambda cell, _: shared_data / cell.removeprefix("dataset:"),
        "worm",
    )
    rows = [row for row in rows if row.condition == "immobilised"]
    names = ["dorsal turn", "forward", "reverse", "slowing", "ventral turn"]
    assert len(rows) == 4
    for row in rows:
        counts = count_states(**row.model_dump(exclude_none=True))
        assert counts.keys() == {"", *(f"fictive {name}" for name in names)}
        assert counts["fictive reverse"] == np.isin(np.load(row.behaviour), [3, 4, 5]).sum()
