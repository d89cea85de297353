"""Tests of reading trace tables in the formats that users and spreadsheets produce."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import dynacomp
from dynacomp.core.neuron_classes import get_neuron_class
from dynacomp.io.neuron_names import make_unique_names
from readers.lab_files import (
    GREEN,
    NAMES,
    RED,
    TIME,
    format_table,
    get_read_error,
    make_trace_columns,
    save_text,
)

CANONICAL_TEXT = format_table(make_trace_columns())
TRACE_TABLE = pd.DataFrame(make_trace_columns())
NEURON_COLUMNS = dict(zip(NAMES, GREEN.T, strict=True))
FORMAT_VARIANTS = {
    "semicolons and decimal commas": format_table(make_trace_columns(), ";", ","),
    "tabs and decimal commas": format_table(make_trace_columns(), "\t", ","),
    "quoted decimal commas": TRACE_TABLE.to_csv(index=False, decimal=","),
    "aligned with spaces": TRACE_TABLE.to_string(index=False),
    "byte-order mark and CRLF": "\ufeff" + CANONICAL_TEXT.replace("\n", "\r\n"),
    "header as typed": CANONICAL_TEXT.replace("time_s,AVAL", " Time (s) , AVAL "),
    "title and empty rows": "Worm 3, day 2\n\n"
    + CANONICAL_TEXT.replace("\n2.0,", "\n\n,,,\n2.0,")
    + ",,,\n",
    "comments": "# exported 2024\n" + CANONICAL_TEXT + "# end\n",
    "index from pandas": TRACE_TABLE.to_csv(),
    "row names from R": TRACE_TABLE.set_axis(range(1, 41)).to_csv(index_label=False),
    "trailing separator": CANONICAL_TEXT.replace("\n", ",\n"),
    "milliseconds last": format_table(NEURON_COLUMNS | {"t [ms]": 1000 * TIME}),
    "imaging time": format_table({"Imaging time (min)": TIME / 60} | NEURON_COLUMNS),
    "behaviour columns": format_table(
        make_trace_columns() | {"Speed": RED[:, 0], "stim": TIME // 5}
    ),
    "not neurons": format_table(
        make_trace_columns() | {"Background": RED[:, 0], "Velocity (px/s)": RED[:, 1]}
    ),
    "names in lower case": CANONICAL_TEXT.lower(),
    "ImageJ's Multi Measure": format_table(
        {"time": TIME}
        | {
            f"{measure}({name})": trace * (measure == "Mean")
            for name, trace in NEURON_COLUMNS.items()
            for measure in ("Area", "Mean", "Min", "Max")
        }
    ),
    "frame and time": format_table({"Frame": range(40)} | make_trace_columns()),
    "notes": format_table(make_trace_columns() | {"notes": ['"lost, then\nfound"'] + [""] * 39}),
}


@pytest.mark.parametrize("text", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_read_accepts_format_variants(tmp_path, text):
    recording = dynacomp.read(save_text(tmp_path / "worm.csv", text))
    assert recording.neuron.values.tolist() == NAMES
    assert_allclose(recording.activity, GREEN)
    assert_allclose(recording.time, TIME)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("repeat_count", [1, 500])
def test_read_detects_encoding(tmp_path, encoding, repeat_count):
    columns = {"Zelle ä": np.tile(GREEN[:, 0], repeat_count), "note": ["µµµ"] * 40 * repeat_count}
    recording = dynacomp.read(
        save_text(tmp_path / "a.csv", format_table(columns), encoding), rate_hz=4
    )
    assert recording.neuron.values.tolist() == ["Zelle ä"]


@given(
    values=arrays(float, (12, 3), elements=st.floats(-1e6, 1e6) | st.just(np.nan)),
    delimiters=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("|", ".")]),
    missing_token=st.sampled_from(["", "NaN", "NA", "n/a", "#N/A", "#DIV/0!"]),
    line_terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    has_index=st.booleans(),
)
def test_read_round_trips_pandas_csv(
    tmp_path_factory, values, delimiters, missing_token, line_terminator, has_index
):
    values[0] = GREEN[0]
    path = tmp_path_factory.mktemp("table") / "worm.csv"
    pd.DataFrame(values, columns=NAMES).assign(time_s=TIME[:12]).to_csv(
        path,
        sep=delimiters[0],
        decimal=delimiters[1],
        na_rep=missing_token,
        lineterminator=line_terminator,
        index=has_index,
    )
    assert_allclose(dynacomp.read(path).activity, values, rtol=1e-12, atol=1e-12)


def test_read_selects_worksheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "worm.xlsx") as writer:
        pd.DataFrame({"About": ["Day 2"]}).to_excel(writer, sheet_name="Notes")
        TRACE_TABLE.to_excel(writer, sheet_name="Green", startrow=2, startcol=1)
    assert_allclose(dynacomp.read(path).activity, GREEN)
    with pd.ExcelWriter(path, mode="a") as writer:
        pd.DataFrame(make_trace_columns(RED)).to_excel(writer, sheet_name="Red")
    assert "['Green', 'Red'] could each be the table" in get_read_error(path)
    assert_allclose(dynacomp.read(path, variable="green", red_variable="red").red, RED)


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("name", ["frame", "Zeit", ""])
@pytest.mark.parametrize("clock", [np.arange(1, 41), TIME], ids=["frames", "seconds"])
def test_read_excludes_clock_column_from_neurons(tmp_path, name, clock, has_header):
    path = tmp_path / "worm.csv"
    if name == "frame" and clock is TIME:
        name = "Timestamp"
    pd.DataFrame({name: clock} | NEURON_COLUMNS).to_csv(path, index=False, header=has_header)
    recording = dynacomp.read(path, rate_hz=4)
    assert_allclose(recording.activity, GREEN)
    assert_allclose(recording.time, TIME)


def test_read_excludes_nonuniform_second_clock(tmp_path):
    camera_times = np.cumsum(np.tile([0.1, 0.25, 0.4], 40))
    columns = {"time_s": np.arange(120) / 4, "camera": camera_times, "AVAL": GREEN.ravel()}
    assert dynacomp.read(save_text(tmp_path / "a.csv", format_table(columns))).neuron.values == [
        "AVAL"
    ]


def test_read_treats_skipped_frame_numbers_as_gap(tmp_path):
    frames = np.r_[0:20, 28:48]
    path = save_text(tmp_path / "worm.csv", format_table({"frame": frames} | NEURON_COLUMNS))
    assert_allclose(dynacomp.read(path, rate_hz=4).time, frames / 4)


def test_read_detects_integer_header(tmp_path):
    pd.DataFrame(GREEN).to_csv(path := tmp_path / "worm.csv", index=False)
    assert_allclose(dynacomp.read(path, rate_hz=4).activity, GREEN)


def test_read_transposes_table_with_one_row_per_neuron(tmp_path):
    TRACE_TABLE.set_index("time_s").T.rename_axis("time_s").to_csv(path := tmp_path / "worm.csv")
    assert "set `time_axis` to columns" in get_read_error(path)
    recording = dynacomp.read(path, time_axis="columns")
    assert_allclose(recording.activity, GREEN)
    assert_allclose(recording.time, TIME)
    assert recording.neuron.values.tolist() == NAMES


def test_read_pairs_channels_by_name(tmp_path):
    green = save_text(tmp_path / "green.csv", CANONICAL_TEXT)
    red = save_text(
        tmp_path / "red.csv", format_table(make_trace_columns(RED[:, ::-1], NAMES[::-1]))
    )
    two_channel_columns = make_trace_columns(GREEN, [f"{name}_green" for name in NAMES])
    two_channel_columns |= make_trace_columns(RED[:, ::-1], [f"RFP {name}" for name in NAMES[::-1]])
    combined_path = save_text(tmp_path / "both.csv", format_table(two_channel_columns))
    for recording in (dynacomp.read(green, red=red), dynacomp.read(combined_path)):
        assert recording.neuron.values.tolist() == NAMES
        assert_allclose(recording.green, GREEN)
        assert_allclose(recording.red, RED)


MISMATCHED_RED_TABLES = {
    "40 frames of 3 neurons, but its red channel": TRACE_TABLE[:-1],
    "do not pair up: ['aval', 'avar']": TRACE_TABLE.rename(columns={"AVAL": "AVAR"}),
    "frame 1 is at 0 s, but at 5 s": TRACE_TABLE.assign(time_s=TIME + 5),
    "red channel must be raw fluorescence": pd.DataFrame(make_trace_columns(RED - 510)),
}


@pytest.mark.parametrize("expected_message", MISMATCHED_RED_TABLES)
def test_read_rejects_mismatched_red_channel(tmp_path, expected_message):
    MISMATCHED_RED_TABLES[expected_message].to_csv(red := tmp_path / "red.csv", index=False)
    assert expected_message in get_read_error(
        save_text(tmp_path / "green.csv", CANONICAL_TEXT), red=red
    )


TEXT_WITHOUT_TIMES = format_table(NEURON_COLUMNS)
INVALID_TABLES = {
    "runs backwards at line 10, from 1.75 to 1": CANONICAL_TEXT.replace("\n2.0,", "\n1.0,"),
    "repeats at line 10": CANONICAL_TEXT.replace("\n2.0,", "\n1.75,"),
    "line 10 has no time_s": CANONICAL_TEXT.replace("\n2.0,", "\n,"),
    "line 41 has 3 cells, not 4; the file may be truncated": CANONICAL_TEXT[:-10],
    "line 2, column AVAL: 'lost' is not a number": TEXT_WITHOUT_TIMES.replace(
        str(GREEN[0, 0]), "lost"
    ),
    "line 2, column AVAL: 'a.u.' is not a number": TEXT_WITHOUT_TIMES.replace(
        "\n", "\na.u.,a.u.,a.u.\n", 1
    ),
    "line 2, column F: '3 counts' is not": format_table(NEURON_COLUMNS | {"F": ["3 counts"] * 40}),
    "could mark decimals or thousands": format_table({"t": TIME, "F": ["1,234"] * 40}, "\t"),
    "could be two columns, or one with a decimal comma": "905,03\n893,7\n911,25\n",
    "rises steadily by 125": format_table({"Zeit": 500 * TIME} | NEURON_COLUMNS),
    "`rate_hz` is 4, but the file's own times give 2 Hz": format_table(
        {"t": 2 * TIME} | NEURON_COLUMNS
    ),
    "has no rows below its header": "time_s,AVAL\n",
    "all 120 values": format_table(make_trace_columns(GREEN * np.nan)),
    "quotation mark that is never closed": CANONICAL_TEXT.replace("\n2.0,", '\n"2.0,'),
    "over the limit of 50,000": ",".join(["1.5"] * 50_001),
}


@pytest.mark.parametrize("expected_message", INVALID_TABLES)
def test_read_rejects_invalid_trace_table(tmp_path, expected_message):
    assert expected_message in get_read_error(
        save_text(tmp_path / "worm.csv", INVALID_TABLES[expected_message]), rate_hz=4
    )


def test_read_rejects_table_over_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("dynacomp.io.limits.MAX_VALUES", 100)
    assert "over the limit of 100 values" in get_read_error(
        save_text(tmp_path / "worm.csv", CANONICAL_TEXT)
    )


@pytest.mark.parametrize(
    ("values", "expected_signal", "contradictory_signal"),
    [
        (GREEN, "raw", "dff"),
        ((GREEN - GREEN.mean(0)) / GREEN.std(0), "zscore", "raw"),
        (GREEN / 900 - 1, "unknown", "zscore"),
    ],
)
def test_read_infers_signal_and_rejects_contradiction(
    tmp_path, values, expected_signal, contradictory_signal
):
    path = save_text(tmp_path / "worm.csv", format_table(make_trace_columns(values)))
    assert dynacomp.read(path).signal == expected_signal
    assert f"`signal` is {contradictory_signal}" in get_read_error(
        path, signal=contradictory_signal
    )


def test_read_applies_crop_and_exclusions(tmp_path):
    path = save_text(tmp_path / "worm.csv", CANONICAL_TEXT)
    recording = dynacomp.read(path, start_s=1, stop_s=9, exclude_s="2-3, 5.5 to 6")
    expected_frames = np.r_[4:8, 12:22, 24:36]
    assert_array_equal(recording.frame, expected_frames)
    assert_allclose(recording.time, TIME[expected_frames])
    assert_allclose(recording.activity, GREEN[expected_frames])
    assert "leaves 0 frames of a recording that runs from 0 to 9.75" in get_read_error(
        path, start_s=60
    )
    assert "has 60-70, but the recording runs from 0" in get_read_error(path, exclude_s="60-70")


@given(
    st.lists(st.sampled_from(["", "1", "2", "AVAL", "aval", "AVAL (2)", "RIM?", "roi_3", "RIS"]))
)
def test_make_unique_names_marks_only_certain_labels_as_identities(labels):
    names, identity_flags = make_unique_names(labels)
    assert len(set(names)) == len(labels)
    identities = {
        name for name, is_identity in zip(names, identity_flags, strict=True) if is_identity
    }
    assert identities <= {"AVAL", "AVAL (2)", "RIS"} & {*map(str.upper, labels)}
    assert ("RIS" in identities) == (labels.count("RIS") == 1)


def test_make_unique_names_canonicalizes_only_worm_neurons():
    names, _ = make_unique_names(["Smdvl", "vb2", "DB01", "Fp1", "year"])
    assert names == ["SMDVL", "VB02", "DB01", "Fp1", "year"]


def test_get_neuron_class_strips_side_and_number():
    names = ["AVAL", "SMDDL", "RMD", "vb2", "I2L", "AVL", "RIR", "roi_3"]
    assert [*map(get_neuron_class, names)] == ["AVA", "SMD", "RMD", "VB", "I2", "AVL", "RIR", ""]
