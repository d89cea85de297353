"""`dynacomp inspect`."""

import numpy as np
from typer.testing import CliRunner

from dynacomp.cli import app
from dynacomp.study.inspection import describe_file
from readers.lab_files import (
    GREEN,
    TIME,
    format_table,
    make_trace_columns,
    save_heat_data,
    save_text,
)


def inspect_file(path, **sheet_columns):
    return [
        tuple(line.split(maxsplit=1)) for line in describe_file(path, **sheet_columns).splitlines()
    ]


def test_describe_file_summarizes_recording(tmp_path):
    path = save_heat_data(
        tmp_path / "heatDataMS.mat",
        time=TIME + 3 * (TIME > 5),
        flagged_volumes=[3, 4],
        behavior={"ethogram": np.repeat([1, 1, 1, -1], 10)},
    )
    assert inspect_file(tmp_path) == [
        ("file", str(path)),
        ("format", "Leifer heatData"),
        ("traces", "3 neurons by 40 frames, green and red"),
        ("signal", "raw fluorescence"),
        ("time", "0 to 12.75 s at 4 Hz; gaps: 1, the longest 3.25 s"),
        ("missing", "5.0% of values, 2 whole frames"),
        ("neurons", "1, 2, 3"),
        ("named", "none"),
        ("states", "forward 75%, reverse 25%"),
        ("note", "blanked 2 flagged volumes"),
    ]


def test_describe_file_names_missing_columns(tmp_path):
    np.save(path := tmp_path / "worm.npy", GREEN / 900 - 1)
    assert "set `rate_hz`" in dict(inspect_file(path))["time"]
    assert "set `signal`" in dict(inspect_file(path))["signal"]
    assert dict(inspect_file(path, rate_hz=4))["time"] == "0 to 9.75 s at 4 Hz; no gaps"


def test_describe_file_detects_behaviour_sheet_and_centerlines(tmp_path):
    save_text(tmp_path / "bouts.csv", "start,stop,state\n0,4,Backward\n4,9,fwd\n")
    save_text(tmp_path / "sheet.csv", "recording,path\na,bouts.csv\nb,demo:b\n")
    np.save(tmp_path / "body.npy", np.ones((30, 11, 2)))
    assert {path.name: dict(inspect_file(path))["format"] for path in tmp_path.iterdir()} == {
        "bouts.csv": "behaviour table of 2 rows",
        "sheet.csv": "sheet of 2 recordings, 2 animals",
        "body.npy": "centerlines of 11 points in 30 frames",
    }


def test_inspect_command_escapes_control_characters_and_reports_errors(tmp_path):
    text = format_table(
        make_trace_columns(names=["AVAL", "\x1b[2J", "3"]) | {"state": ["fwd"] * 40}
    )
    path = save_text(tmp_path / "worm.csv", text)
    result = CliRunner().invoke(app, ["inspect", str(path)], color=True)
    assert result.exit_code == 0
    assert "neurons   AVAL, ?[2J, 3\n" in result.output
    save_text(path, text.replace("\n2.0,", "\n1.0,"))
    result = CliRunner().invoke(app, ["inspect", str(path)])
    assert result.exit_code == 1
    assert f"{path}: time_s runs backwards at line 10" in result.output
