"""The sheet's `reference`, and the times of a DataFrame."""

import numpy as np
import pandas as pd
import pytest

import dynacomp
from dynacomp.api.inputs import load_recording
from dynacomp.io.sheet import read_sheet


@pytest.fixture
def table():
    names = [*(f"c{index}" for index in range(8)), "EOG", "pitch"]
    values = np.random.default_rng(0).normal(size=(200, 10)).cumsum(axis=0)
    return pd.DataFrame(values, pd.Index(np.arange(200) / 2, name="time_s"), names)


@pytest.mark.parametrize("kind", ["channels", "timed table", "untimed table", "array"])
def test_reference_is_aligned_with_cropped_traces(table, tmp_path, kind):
    signals = table[["EOG", "pitch"]]
    (table if kind == "channels" else table.drop(columns=signals.columns)).to_csv(
        tmp_path / "a.csv"
    )
    signals.to_csv(tmp_path / "motion.csv", index=kind == "timed table")
    np.save(tmp_path / "motion.npy", signals.to_numpy())
    cell = {"channels": "EOG, pitch", "array": "motion.npy"}.get(kind, "motion.csv")
    (tmp_path / "sheet.tsv").write_text(f"recording\tpath\treference\na\ta.csv\t{cell}\n")
    [row] = read_sheet(tmp_path / "sheet.tsv", lambda name, directory: directory / name, "any")
    recording = dynacomp.read(row.path, reference=row.reference, system="any", start_s=10)
    assert recording.sizes["neuron"] == 8
    np.testing.assert_allclose(recording["reference"], signals.loc[10:], atol=1e-5)


def test_velocity_beside_reference_channels_is_not_a_reference(table, tmp_path):
    table.assign(velocity=np.sin(np.arange(200) / 9) / 10).to_csv(tmp_path / "a.csv")
    recording = dynacomp.read(tmp_path / "a.csv", reference="EOG; pitch", system="any")
    assert recording["reference"].shape == (200, 2)


def test_reference_of_wrong_length_is_refused(table, tmp_path):
    table.iloc[:, :8].to_csv(tmp_path / "a.csv")
    table.iloc[:150, 8:].to_csv(tmp_path / "motion.csv", index=False)
    with pytest.raises(dynacomp.InputError, match=r"motion.csv: has 150 rows and no times"):
        dynacomp.read(tmp_path / "a.csv", reference=tmp_path / "motion.csv", system="any")


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.reset_index(),
        lambda table: table.set_axis(pd.to_timedelta(table.index, "s")),
        lambda table: table.set_axis(pd.Index(table.index * 1000, name="Time (ms)")),
    ],
    ids=["index", "column", "timedelta", "milliseconds"],
)
def test_data_frame_keeps_its_times_and_gaps(table, convert):
    table = table.drop(table.index[50:120])
    recording, _ = load_recording(convert(table), {"reference": "EOG"})
    np.testing.assert_allclose(recording["time"], table.index)
    assert recording["neuron"].values.tolist() == [*table.columns.drop("EOG")]
    np.testing.assert_allclose(recording["reference"][:, 0], table["EOG"], atol=1e-5)
