"""The package as users get it, in new environments that reuse only this one's dependencies."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

from studies import PROJECT, SMALL_CONFIG, Study

OFFLINE_OPTIONS = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
PACKAGE_NAMES = ("dynacomp", "dynacomp_slurm", "snakemake_logger_plugin_dynacomp")


def run_command(*command, cwd):
    """Run `command` without `PYTHONPATH`, which could hide the installed package. Return stdout."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    """A new virtual environment in `directory`, into which pip installs `requirement`."""

    def __init__(self, directory, *requirement, cwd=None):
        venv.create(directory, symlinks=True)
        self.python, self.command = directory / "bin/python", directory / "bin/dynacomp"
        (site_packages,) = directory.glob("lib/python*/site-packages")
        (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        options = [*OFFLINE_OPTIONS, "--ignore-installed", "--no-compile"]
        run_command(
            self.python, "-m", "pip", "install", *options, *requirement, cwd=cwd or directory
        )
        self.library = site_packages / "dynacomp"
        self.files = {
            path.relative_to(site_packages).as_posix(): path.read_bytes()
            for name in PACKAGE_NAMES
            for path in (site_packages / name).rglob("*")
            if path.is_file()
        }
        assert {path.name.split("-")[0] for path in site_packages.glob("*/")} == set(PACKAGE_NAMES)
        imported_path = run_command(
            self.python, "-c", "import dynacomp; print(*dynacomp.__path__)", cwd=directory
        )
        assert Path(imported_path.strip()) == self.library

    def run_snakemake(self, *arguments, cwd):
        return run_command(self.python, "-m", "snakemake", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A commit of the working tree, with an ignored file that a run would leave."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_command("git", "ls-files", "-zco", "--exclude-standard", cwd=PROJECT).split(
        "\0"
    )[:-1]:
        if (PROJECT / name).exists() and name != ".venv":  # it may be a link, which git lists
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, directory / name, follow_symlinks=False)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run_command("git", *command, cwd=directory)
    (directory / "resources/downloads").mkdir()
    (directory / "resources/downloads/raw.tsv").touch()
    return directory


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """An installation from a wheel that is built from the source distribution, like a release."""
    dist_directory = tmp_path_factory.mktemp("built")
    run_command(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "sdist",
        "-d",
        dist_directory,
        cwd=repository,
    )
    run_command(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        *OFFLINE_OPTIONS,
        *dist_directory.glob("*.tar.gz"),
        cwd=dist_directory,
    )
    return Installation(tmp_path_factory.mktemp("wheel"), *dist_directory.glob("*.whl"))


@pytest.fixture(scope="module")
def study(wheel, tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    (data_directory := root / "data").mkdir()
    Study(data_directory).write_worm("worm")
    (data_directory / "worm-path.csv").rename(data_directory / "worm-green.csv")
    run_command(wheel.command, "init", "small", "--recordings", "data", cwd=root)
    config = root / "small/config/config.yaml"
    small_config = {key: value for key, value in SMALL_CONFIG.items() if key != "recordings"}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | small_config))
    wheel.run_snakemake("--cores", "all", cwd=config.parents[1])
    return Study(config.parents[1])


def test_wheel_and_git_url_install_whole_workflow(repository, wheel, tmp_path):
    from_git = Installation(tmp_path / "venv", f"git+{repository.as_uri()}")
    directory_names = ("workflow", "config", "envs", "profiles", "resources")
    expected = {
        name.removeprefix("workflow/")
        if Path(name).parts[1] in PACKAGE_NAMES
        else f"dynacomp/project/{name}"
        for name in run_command("git", "ls-files", *directory_names, cwd=repository).splitlines()
    }
    assert expected <= wheel.files.keys()
    assert from_git.files == wheel.files

    run_command(from_git.command, "init", "demo", cwd=tmp_path)
    for options in (["--cores", "all"], ["--profile", "slurm"]):
        jobs = from_git.run_snakemake(*options, "--dry-run", cwd=tmp_path / "demo")
        assert re.search(r"^fit_recording +11$", jobs, re.MULTILINE)


def test_new_study_runs_without_copy_of_workflow(study, wheel):
    assert {*study.read_table("ranking")["state"]} == {"forward", "reverse"}
    assert {*study.read_table("windows")["correction"]} == {"tmac"}
    user_files = [
        p for p in study.directory.rglob("*.*") if not {"results", ".snakemake"} & {*p.parts}
    ]
    assert not [path for path in user_files if path.suffix in (".smk", ".py")]
    assert not [path for path in user_files if str(wheel.library) in path.read_text()]


@pytest.mark.skipif("SLURM_PREFIX" not in os.environ, reason="needs Slurm; see tests/cluster")
def test_new_study_runs_on_slurm(study, wheel, tmp_path):
    moved_study = study.copy(tmp_path / "cluster")
    for directory_name in ("fits", "cache", "tables"):
        shutil.rmtree(moved_study.results / directory_name)
    target = "results/small/tables/windows.tsv"
    script = f"{wheel.python} -m snakemake {target} --profile slurm && scontrol -o show job"
    slurm = PROJECT / "tests/cluster/with-slurm", os.environ["SLURM_PREFIX"], "no-accounting"
    jobs = run_command(*slurm, "bash", "-c", script, cwd=moved_study.directory)
    assert jobs.count("JobState=COMPLETED") == 1
    assert moved_study.read_table("windows").equals(study.read_table("windows"))


def test_artifact_holds_whole_workflow_and_installs(repository, study, wheel, tmp_path):
    wheel.run_snakemake("artifact", "--cores", "1", cwd=study.directory)
    with zipfile.ZipFile(study.results / "artifact.zip") as archive:
        archive.extractall(tmp_path)
    directory = tmp_path / "small-artifact"
    for name in run_command("git", "ls-files", "workflow", "profiles", cwd=repository).splitlines():
        assert (directory / name).read_bytes() == (repository / name).read_bytes()

    (arguments,) = re.findall(
        "^pip install (.*)", (directory / "README.md").read_text(), re.MULTILINE
    )
    reviewer = Installation(tmp_path / "venv", *arguments.split(), cwd=directory)
    output = run_command(reviewer.command, "compare", "deposited", study.results, cwd=directory)
    assert "Reproduced exactly" in output


def test_build_hook_refuses_unsupported_python_with_remedy(repository, tmp_path):
    project = shutil.copytree(repository, tmp_path / "project", symlinks=True)
    settings_path = project / "pyproject.toml"
    requirement = 'requires-python = ">=3.99,<3.100"'
    settings_path.write_text(re.sub("requires-python = .*", requirement, settings_path.read_text()))
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    result = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert result.returncode and "Traceback" not in result.stderr
    assert f"needs Python 3.99, and this is {platform.python_version()}" in result.stderr
    assert "uv venv --seed --python 3.99" in result.stderr
    assert not list(project.glob("dist/*.whl"))
