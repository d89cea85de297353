"""A successful run has verified every result, and a failed run leaves no stale report."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from studies import PROJECT, Study

pytestmark = pytest.mark.slow
# Without these capabilities, file permissions apply to root too.
DROP_CAPABILITIES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
UNPRIVILEGED_PREFIX = DROP_CAPABILITIES if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("finished"), worm_count=1, methods=["pca"])
    study.run_snakemake()
    return study


@pytest.fixture
def study(finished, tmp_path):
    """A finished study whose recording has changed since, to a file with an older mtime."""
    study = finished.copy(tmp_path / "study")
    study.write_worm("worm0", seed=9)
    for path in study.directory.glob("worm0-*"):
        os.utime(path, (1e9, 1e9))
    return study


def run_expecting_failure(study, *prefix):
    """Run Snakemake under the command `prefix`, and return its stderr."""
    result = subprocess.run(
        [*prefix, *study.build_command()], cwd=study.directory, capture_output=True
    )
    assert result.returncode == 1 and b"Traceback" not in result.stderr, result.stderr.decode()
    return result.stderr.decode()


def test_unreadable_file_fails_and_moves_report(study):
    (study.directory / "worm0-red.csv").chmod(0)
    assert "worm0-red.csv: cannot be read (Permission denied)" in run_expecting_failure(
        study, *UNPRIVILEGED_PREFIX
    )
    assert not (study.results / "report.html").exists()
    assert (study.results / "outdated/report.html").exists()


def test_read_only_results_warn_that_report_is_stale(study):
    subprocess.run(["chmod", "-R", "a-w", study.results], check=True)
    assert "report.html is out of date" in run_expecting_failure(study, *UNPRIVILEGED_PREFIX)


def test_full_disk_fails_and_removes_report(study):
    if subprocess.run(["sh", "-c", "unshare -Urm true"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    fill_disk_script = """
        mv results kept && mkdir results && mount -t tmpfs -o size=16m none results
        cp -a kept/small results && rm results/small/recordings/*
        cat /dev/zero >results/filler 2>&- || true
        "$@"; status=$?; test ! -e results/small/report.html && exit $status"""
    assert "No space left on device" in run_expecting_failure(
        study, "unshare", "-Urm", "sh", "-c", fill_disk_script, "sh"
    )


@pytest.mark.parametrize("change", [{"posture": {"eigenworms": "gone.csv"}}, {"seeds": "gone"}])
def test_invalid_setting_fails_and_moves_report(study, change):
    study.configure(**change)
    assert "gone" in run_expecting_failure(study)
    assert not (study.results / "report.html").exists()


def test_failed_job_leaves_no_stale_table_with_keep_going(finished, study):
    (study.directory / "worm0-path.csv").write_text("time_s,n0\n")
    (study.results / "tables/mine.tsv").write_text("mine")
    last_line = study.run_snakemake("--keep-going", expect_success=False).splitlines()[-1]
    assert "worm0-path.csv" in last_line
    assert [path.name for path in study.results.glob("tables/*.tsv")] == ["mine.tsv"]
    assert not (study.results / "report.html").exists()

    study.write_worm("worm0")
    output_lines = study.run_snakemake().splitlines()
    assert (
        len(output_lines) < 60
        and output_lines[-1] == f"Report: {study.results.resolve()}/report.html"
    )
    assert study.read_tables() == finished.read_tables()
    assert not (study.results / "outdated").exists()


def test_dry_run_touch_and_copy_do_not_hide_changed_data(finished, study, tmp_path):
    assert "worm0-path.csv has changed" in study.run_snakemake("--dry-run")
    for option in ("--report", "--touch"):
        assert f"{option} needs current results" in study.run_snakemake(
            option, expect_success=False
        )
    subprocess.run(["cp", "-r", study.directory, tmp_path / "copy"], check=True)
    shutil.rmtree(tmp_path / "copy/.snakemake")
    for path in sorted((tmp_path / "copy/results").rglob("*")):
        os.utime(path, (4e9, 4e9))
    copy = Study(tmp_path / "copy")
    copy.run_ranking("--rerun-triggers", "mtime")
    assert copy.read_tables() != finished.read_tables()
    assert not (copy.results / "report.html").exists()


def test_user_file_in_download_directory_is_checksummed(tmp_path):
    study = Study.create(tmp_path, worm_count=1)
    (user_file := tmp_path / "resources/downloads/mine.csv").parent.mkdir(parents=True)
    study.write_sheet([study.read_sheet()[0] | {"path": "resources/downloads/mine.csv"}])
    contents = []
    for seed in (0, 9):
        study.write_worm("worm0", seed=seed)
        shutil.copy(tmp_path / "worm0-path.csv", user_file)
        os.utime(user_file, (1e9, 1e9))
        study.run_snakemake("results/small/recordings/worm0.nc")
        contents.append((study.results / "recordings/worm0.nc").read_bytes())
    assert contents[0] != contents[1]


def test_partial_run_moves_downstream_results(study):
    (study.results / "figures/mine.png").write_text("mine")
    assert "--allowed-rules would" in study.run_snakemake(
        "--allowed-rules", "analyse", expect_success=False
    )
    study.run_snakemake("results/small/recordings/worm0.nc")
    remaining_paths = [*study.results.glob("tables/*.tsv"), *study.results.glob("figures/**/*.png")]
    assert [path.name for path in remaining_paths] == ["mine.png"]
    assert (study.results / "outdated/tables/ranking.tsv").exists()


def test_removed_recording_moves_its_figure(finished, tmp_path):
    study = finished.copy(tmp_path / "study")
    study.write_sheet([study.read_sheet()[0] | {"recording": "renamed"}])
    study.run_ranking()
    assert not [*study.results.glob("figures/**/*.png")]
    assert (study.results / "tables/ranking.tsv").exists()


def test_config_syntax_error_moves_report(finished, tmp_path):
    study = finished.copy(tmp_path / "study")
    (study.directory / "config").mkdir()
    (study.directory / "config/config.yaml").write_text("study: small\nseeds: [0, 1\n")
    command = [
        argument
        for argument in study.build_command()
        if argument not in ("--configfile", "config.yaml")
    ]
    result = subprocess.run(command, cwd=study.directory, capture_output=True, text=True)
    assert result.returncode == 1 and "config.yaml, line" in result.stderr
    assert not (study.results / "report.html").exists()


@pytest.mark.parametrize("target", ["reprot", "results/small/fits/wrom0.nc"])
def test_mistyped_target_keeps_current_report(finished, tmp_path, target):
    study = finished.copy(tmp_path / "study")
    output = study.run_snakemake(target, expect_success=False)
    assert Path(target).stem in output and "Traceback" not in output
    assert (study.results / "report.html").exists() and not (study.results / "outdated").exists()


def test_params_can_be_listed_and_overridden(finished, tmp_path):
    study = finished.copy(tmp_path / "study")
    output = study.run_snakemake("--list-changes", "params", "--config", "correction=none")
    assert "traces/worm0.nc" in output and "recordings/worm0.nc" not in output
    (study.directory / "Snakefile").write_text(
        f'include: "{PROJECT}/Snakefile"\n'
        "use rule correct as mine with:\n    params: correction='none'\n"
        "ruleorder: mine > correct\n"
    )
    study.project = study.directory
    study.run_ranking()
    assert set(study.read_table("windows")["correction"]) == {"none"}
    study.project = PROJECT
    assert "traces/worm0.nc has changed" in study.run_snakemake("--dry-run")
