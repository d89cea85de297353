"""Preflight checks for missing cells and duplicates, and the scaling of cropped recordings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dynacomp
from dynacomp.behaviour.labels import label_frames
from dynacomp.core.sheet import TraceColumns
from dynacomp.io.sheet import read_sheet
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.study.init.scaffold import create_study
from dynacomp.study.preflight import check_rows

TIME = np.arange(300) / 4


def make_traces(seed):
    noise = np.random.default_rng(seed).normal(0, 5, (300, 6))
    values = 500 + 50 * np.sin(TIME[:, None] + np.arange(6)) + noise
    return pd.DataFrame(values).add_prefix("n").assign(time_s=TIME)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parse_sheet(directory, text):
    (directory / "sheet.csv").write_text(text)
    return read_sheet(directory / "sheet.csv", lambda cell, directory: directory / cell)


def check_recordings(directory, *names, units="fold_change"):
    rows = parse_sheet(
        directory, "recording,path\n" + "".join(f"{name},{name}.csv\n" for name in names)
    )
    check_rows(directory / "sheet.csv", rows, units, ())


def test_check_rows_lists_all_missing_cells_and_skips_corrupt_files(tmp_path):
    make_traces(0).to_csv("good.csv")
    make_traces(1).drop(columns="time_s").to_csv("untimed.csv")
    (make_traces(2) / 500 - 1).assign(time_s=TIME).to_csv("dff.csv")
    (tmp_path / "cut.csv").write_text(make_traces(3).to_csv()[:-40])
    check_recordings(tmp_path, "good", "cut")
    with pytest.raises(dynacomp.InputError, match=r"untimed: .*`rate_hz`.*\n.*dff: .*`signal`"):
        check_recordings(tmp_path, "good", "untimed", "dff", "cut")
    make_traces(1).to_csv("untimed.csv")
    check_recordings(tmp_path, "good", "untimed")


DUPLICATE_TRANSFORMS = {
    "bytes": lambda table: table,
    "rounded": lambda table: table.round(2),
    "columns renamed and moved": lambda table: table.iloc[:, ::-1].rename(columns={"n0": "n9"}),
    "a part": lambda table: table[100:220],
    "rescaled": lambda table: (table / 7).round(2).assign(time_s=TIME),
    "dF/F": lambda table: (table / table.mean() - 1).round(4).assign(time_s=TIME),
    "some neurons": lambda table: table[["time_s", "n4", "n1"]],
}


@pytest.mark.parametrize("transform", DUPLICATE_TRANSFORMS.values(), ids=DUPLICATE_TRANSFORMS)
def test_check_rows_and_create_study_detect_duplicates(tmp_path, transform):
    make_traces(0).to_csv("b.csv", index=False)
    make_traces(1).to_csv("other.csv", index=False)
    transform(make_traces(0)).to_csv("b - Copy.csv", index=False)
    check_recordings(tmp_path, "b", "other")
    with pytest.raises(dynacomp.InputError, match="b - Copy: holds the same data as 'b'"):
        check_recordings(tmp_path, "b", "other", "b - Copy", units="as_given")
    (tmp_path / "sheet.csv").unlink()
    assert "left out b - Copy.csv: the same data as b" in create_study(tmp_path)
    drafted_rows = read_sheet(
        tmp_path / "config/recordings.tsv", lambda cell, directory: directory / cell
    )
    assert [row.recording for row in drafted_rows] == ["b", "other"]


def test_check_rows_allows_subset_in_another_group(tmp_path):
    make_traces(0).to_csv("a.csv", index=False)
    make_traces(0).to_csv("b.csv", index=False)
    sheet = "recording,path,group,keep\nall,a.csv,all,\nsome,b.csv,some,{}\n"
    check_rows(
        tmp_path / "sheet.csv", parse_sheet(tmp_path, sheet.format("1-3")), "fold_change", ()
    )
    with pytest.raises(dynacomp.InputError, match="some: holds the same data as 'all'"):
        check_rows(
            tmp_path / "sheet.csv", parse_sheet(tmp_path, sheet.format("")), "fold_change", ()
        )


def test_prepare_traces_scales_crops_of_one_file_equally(tmp_path):
    table = make_traces(0)
    table.iloc[150:, :6] *= 2
    table.iloc[280:, :6] *= 9
    table.to_csv("a.csv", index=False)
    cropped_rows = parse_sheet(
        tmp_path, "recording,path,start_s,stop_s\none,a.csv,,37.5\ntwo,a.csv,37.5,70\n"
    )
    uncropped = prepare_traces(dynacomp.read("a.csv", stop_s=70))["activity"]
    for row, frame_slice in zip(cropped_rows, (slice(150), slice(150, 280)), strict=True):
        recording = dynacomp.read(**row.select_columns(TraceColumns))
        assert_allclose(prepare_traces(recording)["activity"], uncropped[frame_slice])
        assert_allclose(label_frames(recording).time, TIME[frame_slice])


@pytest.mark.parametrize(
    ("column", "expected_message"),
    [
        ("centerlines", "`pixels_per_mm`"),
        ("frames", "`pixels_per_mm`"),
        ("behaviour", "system: any"),
    ],
)
def test_check_rows_reports_missing_behaviour_settings(tmp_path, column, expected_message):
    make_traces(0).to_csv("a.csv")
    np.save("centerlines.npy", np.random.default_rng(0).random((300, 11, 2)))
    pd.DataFrame({"velocity_cm_s": TIME}).to_csv("behaviour.csv")
    file = "behaviour.csv" if column == "behaviour" else "centerlines.npy"
    rows = parse_sheet(tmp_path, f"recording,path,{column}\na,a.csv,{file}\n")
    with pytest.raises(dynacomp.InputError, match=expected_message):
        check_rows(tmp_path / "sheet.csv", rows, "fold_change", ())
