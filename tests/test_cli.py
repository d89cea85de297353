import subprocess
import sys
import tomllib

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import dynacomp
from dynacomp.cli import app
from dynacomp.io.netcdf import read_dataset
from studies import PROJECT


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, directory in enumerate("ab"):
        (tmp_path / directory).mkdir()
        np.save(tmp_path / directory / "x.npy", np.random.default_rng(seed).normal(0, 3, (5, 300)))
    return lambda command_line: CliRunner().invoke(
        app, command_line.split(), catch_exceptions=False
    )


def test_help_imports_no_heavy_modules():
    code = "from dynacomp.cli import app; app(['--help'])"
    process = subprocess.run([sys.executable, "-Ximporttime", "-c", code], capture_output=True)
    imported_modules = {line.split(b"|")[-1].strip() for line in process.stderr.splitlines()}
    assert b"typer" in imported_modules
    assert not imported_modules & {b"numpy", b"pandas", b"pydantic", b"rich", b"snakemake"}
    assert all(
        command in process.stdout for command in (b"init", b"measure", b"inspect", b"compare")
    )


def test_measure_separates_outputs_of_same_named_files(cli, tmp_path):
    options = "--rate-hz 50 --method pca --latent-dims 1,3 --set time_axis=columns"
    for directory in "ab":
        assert "Pareto front" in cli(f"measure {directory}/x.npy {options}").stdout
    measurements = [read_dataset(path) for path in tmp_path.glob("measured/*/measurement.nc")]
    fronts = {result.attrs["source"]: result["front"] for result in measurements}
    assert fronts.keys() == {"a/x.npy", "b/x.npy"}
    expected = dynacomp.measure(np.load("b/x.npy").T, 50, method="pca", latent_dims=[1, 3])
    np.testing.assert_allclose(fronts["b/x.npy"], expected["front"], rtol=1e-6)


def test_inspect_accepts_sheet_columns(cli):
    assert "300 frames" in cli("inspect a/x.npy --rate-hz 2 --set time_axis=columns").stdout


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("measure absent.csv", "absent.csv"),
        ("measure a/x.npy --set time_axis=columns", "rate_hz"),
        ("measure a/x.npy --seeds one", "comma-separated integers"),
        ("measure a/x.npy --set steps", "KEY=VALUE"),
        ("measure a/x.npy --set window_s=30", "as --window-s"),
        ("measure a/x.npy --set path=b", "any key but the file"),
        ("measure a/x.npy --out b/x.npy", "a file is in the way"),
        ("inspect a", "is a directory"),
        ("init a/x.npy", "not a directory"),
        ("init study --recordings absent", "no such directory"),
        ("compare a b", "has no tables"),
    ],
)
def test_invalid_input_prints_message_without_traceback(cli, command_line, expected_message):
    result = cli(command_line)
    assert result.exit_code == 1
    assert expected_message in result.stderr


def test_version_and_license_match_across_files(cli):
    citation = yaml.safe_load((PROJECT / "CITATION.cff").read_text())
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"{project['name']} {citation['version']}\n"
    assert f"## {dynacomp.__version__}" in (PROJECT / "CHANGELOG.md").read_text()
    assert citation["license"] == project["license"]
