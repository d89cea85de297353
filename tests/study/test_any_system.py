"""`system: any` makes no assumptions about worms, and `system: worm` rejects mouse data."""

import numpy as np
import pandas as pd
import pytest
import yaml

import dynacomp
from dynacomp.behaviour.labels import label_frames
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.io.sheet import read_sheet
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.study.init.scaffold import create_study

TIME = np.arange(120) / 4
NOISE = np.random.default_rng(0).normal(size=(120, 3))
MOUSE_VELOCITY = np.where(TIME < 25, 0.05 * NOISE[:, 0], 12)  # cm/s


def write_traces_csv(
    path, values=500 + 9 * NOISE, names=("a", "b", "c"), time=TIME, **extra_columns
):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(values, columns=names).assign(time_s=time, **extra_columns).to_csv(
        path, index=False
    )
    return path


def test_read_keeps_label_spelling_for_generic_system(tmp_path):
    labels = ["REM", "immobile", "none", "Back", "rem", "unscored"]
    path = write_traces_csv(tmp_path / "a.csv", state=np.repeat(labels, 20))
    states = {
        system: dynacomp.read(path, system=system)["state"].values[::20]
        for system in ("any", "worm")
    }
    assert states["any"].tolist() == ["REM", "immobile", "none", "Back", "REM", ""]
    assert states["worm"].tolist() == ["rem", "immobilised", "", "reverse", "rem", ""]


def test_label_frames_applies_no_ethogram_to_mouse(tmp_path):
    mouse = dynacomp.read(write_traces_csv(tmp_path / "a.csv", velocity_cm_s=MOUSE_VELOCITY))
    with pytest.raises(dynacomp.InputError, match=r"a\.csv.*`system: any`"):
        label_frames(mouse)
    for condition, state in {"": "all", "Immobilised": "Immobilised"}.items():
        labelled = label_frames(mouse, BehaviourColumns(system="any", condition=condition))
        assert set(labelled["state"].values) == {state}
        np.testing.assert_allclose(labelled["velocity"], 10 * MOUSE_VELOCITY)


def test_read_sheet_accepts_free_text_columns_and_factors(tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("recording,path,condition,Geno type\na,a.csv,Eyes shut,wt\nb,b.csv,,\n")
    rows = read_sheet(sheet, lambda cell, directory: directory / cell, "any", ["genotype"])
    assert [(row.condition, row.indicator, row.factors) for row in rows] == [
        ("Eyes shut", "", {"genotype": "wt"}),
        ("", "", {"genotype": ""}),
    ]
    with pytest.raises(dynacomp.InputError, match=r"(?s)no column `sex`.*'Eyes shut'.*system: any"):
        read_sheet(sheet, lambda cell, directory: directory / cell, "worm", ["genotype", "sex"])


def test_prepare_traces_keeps_values_for_generic_system(tmp_path):
    cooling = 20 - TIME[:, None] / 10 + 0.1 * NOISE
    recording = dynacomp.read(write_traces_csv(tmp_path / "a.csv", cooling), system="any")
    for units in ("as_given", "auto"):
        np.testing.assert_allclose(prepare_traces(recording, units=units)["activity"], cooling)
    zscores = prepare_traces(recording, units="zscore")["activity"]
    np.testing.assert_allclose(zscores, (cooling - cooling.mean(0)) / cooling.std(0), atol=1e-5)


def test_gap_frames_applies_to_tmac_and_ethogram(tmp_path):
    time = TIME + 5 * (TIME >= 15)
    velocity = np.where((time > 14) & (time < 21), 0.1, -0.1)
    red = write_traces_csv(tmp_path / "red.csv", 500 + NOISE[::-1], time=time)
    green = 500 + 50 * np.sin(time / 2)[:, None] + 5 * NOISE
    recording = dynacomp.read(
        write_traces_csv(tmp_path / "a.csv", green, time=time, vel=velocity), red=red
    )
    split_traces, joined_traces = (
        prepare_traces(recording, gap_frames=gap_frames)["activity"] for gap_frames in (1.5, 30)
    )
    assert (len(split_traces), len(joined_traces)) == (120, 140)
    assert abs(split_traces[59] - joined_traces[59]).max() > 1e-3
    assert "forward" not in label_frames(recording)["state"]
    assert "forward" in label_frames(recording, gap_frames=30)["state"]


@pytest.mark.parametrize(
    ("csv_options", "system", "units"),
    [
        ({"values": 30 * NOISE, "time": TIME / 50}, "any", "as_given"),
        ({"state": ["REM", "wake"] * 60}, "any", "as_given"),
        ({"velocity_cm_s": MOUSE_VELOCITY}, "any", "as_given"),
        ({"state": ["fwd", "roaming"] * 60}, "worm", "fold_change"),
        ({"names": ["AVAL", "AVAR", "x"], "state": ["roam", "dwell"] * 60}, "worm", "fold_change"),
    ],
)
def test_create_study_infers_system_and_units(tmp_path, csv_options, system, units):
    write_traces_csv(tmp_path / "s/a.csv", **csv_options)
    create_study(tmp_path / "s")
    config = yaml.safe_load((tmp_path / "s/config/config.yaml").read_text())
    assert (config["system"], config["units"]) == (system, units)
    assert ("moving" in (tmp_path / "s/config/recordings.tsv").read_text()) == (system == "worm")
