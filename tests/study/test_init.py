import re

import numpy as np
import pandas as pd
import pytest
import yaml
import yte
from scipy.io import savemat

from dynacomp import InputError
from dynacomp.io.sheet import read_sheet
from dynacomp.shipped import PROFILES, profile
from dynacomp.study.init.scaffold import create_study

RAW_FLUORESCENCE = np.random.default_rng(0).normal(200, 10, (60, 4))


def write_csv(path, values=None, has_timestamps=True):
    if values is None:
        values = np.random.default_rng(list(bytes(path))).normal(200, 10, RAW_FLUORESCENCE.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(values).add_prefix("n") if isinstance(values, np.ndarray) else values
    table.set_axis(pd.Index(np.arange(60) / 2, name="time_s")).to_csv(path, index=has_timestamps)


def read_rows(study, sheet="recordings.tsv"):
    rows = read_sheet(
        study / "config" / sheet, lambda text, directory: (directory / text).resolve()
    )
    return {row.recording: row for row in rows}


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_create_study_pairs_files_by_name_and_reports_skipped_files(tmp_path):
    data_directory = tmp_path / "data"
    states = pd.DataFrame({"state": ["forward"] * 60})
    for name in [
        *("w1_green", "w1_red", "w10_GCaMP", "w10_gcamp_RFP", "w2_red", "resting_state"),
        *("Immobilized/w3/green", "Immobilized/w3/red", "GFP ctl/=w4"),
    ]:
        write_csv(data_directory / f"{name}.csv")
    write_csv(data_directory / "w1_behavior.csv", states)
    write_csv(data_directory / "untimed.csv", RAW_FLUORESCENCE / 200, has_timestamps=False)
    np.save(data_directory / "untimed_states.npy", np.arange(60) % 2)
    (data_directory / "strains.csv").write_text("worm,age\n1,60\n2,62\n3,61\n")
    (data_directory / "notes.txt").write_text("Tuesday\nthe laser drifted\n")
    output = "\n".join(create_study(tmp_path / "my study", data_directory))

    drafted_rows = read_rows(tmp_path / "my study")
    assert {
        name: (row.red and row.red.stem, row.behaviour and row.behaviour.stem)
        for name, row in drafted_rows.items()
    } == {
        "w1_green": ("w1_red", "w1_behavior"),
        "w10_GCaMP": ("w10_gcamp_RFP", None),
        "Immobilized-w3": ("red", None),
        "untimed": (None, "untimed_states"),
        **dict.fromkeys(["GFP ctl-=w4", "resting_state"], (None, None)),
    }
    assert [name for name, row in drafted_rows.items() if row.condition != "moving"] == [
        "Immobilized-w3"
    ]
    assert [name for name, row in drafted_rows.items() if row.indicator != "gcamp"] == [
        "GFP ctl-=w4"
    ]
    for name in ("notes.txt", "w2_red.csv", "strains.csv"):
        assert f"left out {name}" in output
    assert re.search("untimed: has no times.*set `signal`", output)


def test_create_study_pairs_behaviour_whose_name_lacks_the_signal(tmp_path):
    for name in ("m1_dff", "m1_red", "m2_eeg"):
        write_csv(tmp_path / f"data/{name}.csv")
    for name in ("m1_behavior", "m2_states", "m2_eeg_states"):
        write_csv(tmp_path / f"data/{name}.csv", pd.DataFrame({"state": ["rest"] * 60}))
    create_study(tmp_path / "study", tmp_path / "data")

    rows = read_rows(tmp_path / "study")
    assert {name: (row.red, row.behaviour.stem) for name, row in rows.items()} == {
        "m1_dff": (None, "m1_behavior"),
        "m2_eeg": (None, "m2_eeg_states"),
    }


def test_create_study_drafts_one_row_per_worm(tmp_path):
    def make_cell_array(value):
        return np.array([value, value[::-1] if value.ndim > 1 else value, None], dtype=object)[:2]

    worms = {
        "deltaFOverF_bc": make_cell_array(RAW_FLUORESCENCE / 1000),
        "tv": make_cell_array(np.arange(60) / 2),
    }
    savemat(tmp_path / "wt.mat", {"WT": worms})
    create_study(tmp_path)
    assert {name: row.worm for name, row in read_rows(tmp_path).items()} == {
        "wt-worm1": 1,
        "wt-worm2": 2,
    }


def test_create_study_uses_relative_paths_inside_study(tmp_path):
    write_csv(tmp_path / "here/data/w.csv")
    create_study(tmp_path / "here")
    moved_directory = (tmp_path / "here").rename(tmp_path / "there")
    assert [row.path for row in read_rows(moved_directory).values()] == [
        moved_directory / "data/w.csv"
    ]


def test_create_study_selects_zscore_only_if_all_recordings_are_zscored(tmp_path):
    write_csv(
        tmp_path / "worms/z.csv",
        (RAW_FLUORESCENCE - RAW_FLUORESCENCE.mean(0)) / RAW_FLUORESCENCE.std(0),
    )
    create_study(tmp_path / "alone", tmp_path / "worms")
    write_csv(tmp_path / "worms/raw.csv")
    assert "z: z-scored" in "\n".join(create_study(tmp_path / "mixed", tmp_path / "worms"))
    configs = [(tmp_path / name / "config/config.yaml").read_text() for name in ("alone", "mixed")]
    assert [yaml.safe_load(text)["units"] for text in configs] == ["zscore", "fold_change"]


def test_create_study_never_overwrites_files(tmp_path):
    write_csv(tmp_path / "data/w.csv")
    create_study(study := tmp_path / "study")
    assert all(row.simulated for row in read_rows(study).values())
    for path in read_all_files(study):
        path.write_text("mine")
    original_files = read_all_files(tmp_path)
    for recordings in (None, tmp_path / "data", tmp_path / "data"):
        create_study(study, recordings)
    assert original_files.items() < read_all_files(tmp_path).items()
    assert list(read_rows(study, "recordings.draft.tsv")) == ["w"]


def test_create_study_rejects_directory_without_recordings(tmp_path):
    with pytest.raises(InputError, match="holds no recording"):
        create_study(tmp_path / "study", tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("profile_name", PROFILES)
def test_create_study_profiles_extend_packaged_profiles(tmp_path, profile_name):
    create_study(tmp_path)
    text = (tmp_path / profile_name / "config.yaml").read_text()
    assert yte.process_yaml(f"{text}jobs: 7\n") == profile(profile_name) | {"jobs": 7}
