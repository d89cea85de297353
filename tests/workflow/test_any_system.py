"""The workflow treats a simulated EEG as `system: any`, and `measure` agrees with it."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.signal import lfilter

import dynacomp
from studies import Study

RATE_HZ, CHANNEL_COUNT = 100, 6
SOURCE_COUNTS = {"REM": 6, "immobile": 2, "none": 1}


def write_eeg(path, seed):
    """Save an EEG in volts whose number of sources depends on the state, and return its row."""
    rng = np.random.default_rng(seed)
    states = np.repeat(rng.permutation([*SOURCE_COUNTS] * 2), 4 * RATE_HZ)
    sources = lfilter([1], [1, -1.7, 0.8], rng.normal(size=(len(states), CHANNEL_COUNT)), axis=0)
    sources *= np.arange(CHANNEL_COUNT) < pd.Series(states).map(SOURCE_COUNTS).to_numpy()[:, None]
    volts = 1e-5 * (1 + seed) * sources @ np.linalg.qr(rng.normal(size=(CHANNEL_COUNT,) * 2))[0]
    table = pd.DataFrame(volts + 1e-6 * rng.normal(size=volts.shape)).add_prefix("E")
    table.assign(time_s=np.arange(len(states)) / RATE_HZ, state=states).to_csv(path, index=False)
    return {"recording": path.stem, "path": path.name, "condition": "Sleep lab", "indicator": "EEG"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("eeg"))
    study.write_sheet([write_eeg(study.directory / f"person{n}.csv", n) for n in range(3)])
    config = {"study": "small", "recordings": "recordings.tsv", "system": "any"}
    config |= {"units": "as_given", "methods": ["pca"]}
    (study.directory / "config.yaml").write_text(yaml.safe_dump(config))
    study.run_snakemake()
    return study


def test_labels_keep_spelling_and_defaults_follow_data(study):
    ranking = study.read_table("ranking").query("measure == 'nll' and latent_dim == 2")
    assert ranking["state"].iloc[0] == "REM"
    assert {*ranking["state"]} == {*SOURCE_COUNTS}
    windows = study.read_table("windows")
    assert {*windows["latent_dim"]} == {1, 2, 4, 6}
    metadata = windows[["window_s", "condition", "indicator", "units"]].drop_duplicates()
    assert metadata.to_numpy().tolist() == [[1.2, "Sleep lab", "EEG", "as_given"]]


def test_results_contain_no_worm_terms(study):
    files = [study.results / "report.html", *study.results.glob("[tf]*/*.tsv")]
    assert len(files) > 10
    for file in files:
        text = re.sub(r"base64,[^\"']*|n_neurons", "", file.read_text())
        matches = re.findall(r".{0,30}(?:worm|gcamp|neuron|elegans|immobilised).{0,30}", text, re.I)
        assert not matches, file.name


def test_measure_matches_workflow_rows(study, tmp_path):
    columns = {"condition": "Sleep lab", "indicator": "EEG", "group": "rested", "animal": "P1"}
    dynacomp.measure(study.directory / "person1.csv", method="pca", out=tmp_path, **columns)
    measured = pd.read_csv(tmp_path / "windows.tsv", sep="\t")
    expected = study.read_table("windows").query("recording == 'person1'").reset_index(drop=True)
    pd.testing.assert_frame_equal(measured, expected.assign(**columns))


def test_added_recording_refits_no_other(study, tmp_path):
    study = study.copy(tmp_path / "grown")
    study.write_sheet([*study.read_sheet(), write_eeg(study.directory / "person7.csv", 7)])
    study.delete_logs()
    study.run_ranking()
    assert {*study.count_computed_fits()} == {"person7"}
