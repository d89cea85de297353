import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml

import dynacomp
from dynacomp.core.sheet import COLUMNS, SheetRow
from dynacomp.execution.stages.artifact import write_artifact
from dynacomp.io import provenance
from dynacomp.io.checksums import compute_checksum
from dynacomp.io.sheet import read_sheet
from dynacomp.papers.config import StudyConfig
from dynacomp.study.artifact.code import find_dependency_versions, format_requirements
from dynacomp.study.artifact.portable import build_portable_study
from dynacomp.study.artifact.settings import ArtifactSettings
from dynacomp.study.locations import Locations
from studies import PROJECT


def test_build_portable_study_strips_local_paths_and_keeps_companions(tmp_path):
    data_directory = tmp_path / "alice"
    expected_files = [
        "run/a/heatData.mat",
        "run/x_datasets.txt",
        "b/green.txt",
        "b/red.txt",
        "basis.csv",
    ]
    for name in [*expected_files, "run/a/diary.txt"]:
        (data_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (data_directory / name).touch()
    (sheet := tmp_path / "sheet.csv").write_text(
        f"recording,path,note\na,alice/run/a,embargoed\nb,{data_directory}/b/green.txt,\nc,dataset:x/y.h5,\n"
    )
    settings = {"units": "zscore", "posture": {"eigenworms": data_directory / "basis.csv"}}
    settings["simplicity"] = {
        "words": {"texts": [data_directory / "run/a/diary.txt"]}
    }  # not a target
    config = StudyConfig(**settings, recordings=sheet, data_mirror=tmp_path)

    texts, files = build_portable_study(config, Locations(config, PROJECT))

    assert files == {f"data/{name}": data_directory / name for name in expected_files}
    paths = [line.split("\t")[1] for line in texts["config/recordings.tsv"].splitlines()]
    assert paths == ["path", "../data/run/a", "../data/b/green.txt", "dataset:x/y.h5"]
    assert not any(word in str(texts) for word in ("alice", "embargoed", str(tmp_path)))
    portable_config = StudyConfig(**yaml.safe_load(texts["config/config.yaml"]))
    assert str(portable_config.posture.eigenworms) == "data/basis.csv"
    assert portable_config.dump_grid() == config.dump_grid()


# Values for the columns that accept neither a path nor the number 2.
EXAMPLE_CELLS = {
    "recording": 'it\'s "a", b',
    "animal": "007",
    "group": "-/-",
    "indicator": "gfp",
    "condition": "immobilised",
    "simulated": "yes",
    "signal": "dff",
    "time_axis": "columns",
    "start_s": "0.00001",
    "stop_s": "1e3",
    "exclude_s": "0.00002-7.5 200-210",
    "keep": "AVAL, 3, 10-20, RM*",
    "drop": "AVB L; 7",
    "subject": "m1, m2",
    "behaviour_unit": "ms",
    "time_unit": "s",
    "voxel_um": "0.42 x 0.42 x 1.5",
    "neuropal_voxel_um": "0.2 0.2 1",
    "neuropal_channels": "4 2 1 3",
    "mirrored": "no",
}


def test_build_portable_study_round_trips_every_column(tmp_path):
    path_columns = [
        name for name in COLUMNS if "Path" in str(SheetRow.model_fields[name].annotation)
    ]
    cells = {
        name: f"{name}.csv" if name in path_columns else EXAMPLE_CELLS.get(name, "2")
        for name in COLUMNS
    }
    for directory in ("data", "config"):
        (tmp_path / directory).mkdir()
    for name in path_columns:
        (tmp_path / "data" / cells[name]).touch()
    pd.DataFrame([cells | {"drug": "none"}]).to_csv(
        sheet := tmp_path / "data/sheet.csv", index=False
    )
    locations = Locations(config := StudyConfig(recordings=sheet, factors=["drug"]), PROJECT)

    text = build_portable_study(config, locations).texts["config/recordings.tsv"]

    (packed_path := tmp_path / "config/recordings.tsv").write_text(text)
    original_rows, portable_rows = (
        read_sheet(path, locations.locate, factors=["drug"]) for path in (sheet, packed_path)
    )
    assert original_rows == portable_rows


def test_requirements_pin_only_runtime_dependencies():
    import llvmlite

    pins = dict(
        line.split("==") for line in format_requirements(find_dependency_versions()).splitlines()
    )
    assert pins["llvmlite"] == llvmlite.__version__
    assert "+" not in pins["torch"]
    assert not pins.keys() & {"pytest", "hypothesis", "dynacomp"}


@pytest.mark.parametrize("absent_baselines", [[], ["permutation entropy"]])
def test_write_artifact_pins_recorded_versions_and_extras(tmp_path, absent_baselines):
    (table := tmp_path / "scoreboard.tsv").touch()
    stage_settings = {"papers.li.stages.scoreboard.run_trials": {"absent": absent_baselines}}
    with provenance.track_provenance(
        provenance.Provenance(stage_settings, libraries={"numpy": "2.0.1"})
    ):
        provenance.write_sidecar(table)
    resource_paths = (
        PROJECT / "resources" / name for name in ("datasets.tsv", "automata_classes.tsv")
    )
    installed, archive = {"numpy": "2.4.0", "packaging": "24.0"}, tmp_path / "artifact.zip"

    write_artifact(
        [table], "s", {}, {}, *resource_paths, ArtifactSettings(), "", installed, archive
    )

    packed_path = zipfile.Path(archive, "s-artifact/")
    assert (packed_path / "envs/requirements.txt").read_text() == "numpy==2.0.1\npackaging==24.0\n"
    assert ('."[scoreboard]"' in (packed_path / "README.md").read_text()) == (not absent_baselines)


def test_write_artifact_holds_every_checksummed_file_of_zarr_store(tmp_path):
    values = np.random.default_rng(0).normal(200, 10, (60, 4))
    store, linked_array = tmp_path / "lab/worm.zarr", tmp_path / "scratch/array"
    store.mkdir(parents=True)
    linked_array.mkdir(parents=True)
    (store / ".zgroup").write_text('{"zarr_format": 2}')
    (store / "traces").symlink_to(linked_array)
    array_metadata = {"zarr_format": 2, "shape": [60, 4], "chunks": [60, 4], "dtype": "<f8"}
    array_metadata |= {"compressor": None, "fill_value": 0, "order": "C", "filters": None}
    (linked_array / ".zarray").write_text(json.dumps(array_metadata))
    (linked_array / "0.0").write_bytes(values.astype("<f8").tobytes())
    (sheet := tmp_path / "sheet.csv").write_text("recording,path,rate_hz\na,lab/worm.zarr,2\n")
    config = StudyConfig(recordings=sheet, artifact={"data": True})
    resource_paths = [
        PROJECT / "resources" / name for name in ("datasets.tsv", "automata_classes.tsv")
    ]

    texts, files = build_portable_study(config, Locations(config, PROJECT))
    archive = tmp_path / "artifact.zip"
    write_artifact([], "s", texts, files, *resource_paths, config.artifact, "", {}, archive)

    assert files.keys() == {
        f"data/worm.zarr/{name}" for name in (".zgroup", "traces/.zarray", "traces/0.0")
    }
    shutil.unpack_archive(archive, tmp_path)
    (row,) = read_sheet(
        tmp_path / "s-artifact/config/recordings.tsv", lambda cell, directory: directory / cell
    )
    assert compute_checksum(row.path) == compute_checksum(store)
    np.testing.assert_allclose(dynacomp.read(row.path, rate_hz=2)["activity"], values, rtol=1e-6)
