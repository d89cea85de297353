"""The workflow inside users' Snakefiles: `include`, `module`, hooks, and edits during a run."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from studies import PROJECT, Study

pytestmark = pytest.mark.slow

RANKING = "results/small/tables/ranking.tsv"
# A rule that edits a file after the tables are written. Its hook replaces the workflow's.
EDITING_SNAKEFILE = f"""
include: "{PROJECT}/Snakefile"

rule edit:
    input: "{RANKING}"
    shell: "sh edit.sh"
"""
USER_HOOK = "\nonsuccess:\n    print('user hook')\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("finished"), worm_count=1, methods=["pca"])
    study.run_ranking()
    return study


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy(tmp_path / "study")


def write_snakefile(study, text):
    (study.directory / "Snakefile").write_text(text)
    study.project = study.directory


@pytest.mark.parametrize(
    ("file_name", "sed_script", "hook"),
    [
        ("recordings.tsv", "s/^worm0/renamed/", ""),
        ("config.yaml", "s/steps: 30/steps: 40/", USER_HOOK),
        ("worm0-behaviour.csv", "s/reverse/pause/", ""),
    ],
    ids=["sheet", "config", "data"],
)
def test_edit_during_run_fails_and_moves_tables(study, file_name, sed_script, hook):
    write_snakefile(study, EDITING_SNAKEFILE + hook)
    (study.directory / "edit.sh").write_text(f"sed -i '{sed_script}' {file_name}")
    output = study.run_snakemake("edit", expect_success=False)
    assert re.search(f"During the run, .*{file_name} has changed. Run again.", output)
    assert not list(study.results.glob("tables/*.tsv"))
    assert (study.results / "outdated/tables/ranking.tsv").exists()


def test_comment_added_during_run_keeps_results(finished, study):
    write_snakefile(study, EDITING_SNAKEFILE)
    (study.directory / "edit.sh").write_text("echo '# a comment' >>config.yaml")
    study.run_snakemake("edit")
    assert study.read_tables() == finished.read_tables()


def test_missing_sheet_is_not_replaced_by_demo_sheet(study):
    study.configure(recordings="config/recordings.tsv")
    output = study.run_ranking(expect_success=False)
    assert "config/recordings.tsv: no such file" in output
    assert not (study.directory / "resources/demo").exists()


def test_stray_json_among_manifests_does_not_hide_failure_cause(study):
    stray_contents = ["[]", "null", '{"outputs": 1, "inputs": []}', '{"outputs": {"a": []}}']
    for index, content in enumerate(stray_contents):
        (study.results / f"receipts/stray{index}.json").write_text(content)
    (study.results / "receipts/read/worm0.json").write_text("[]")
    (study.directory / "worm0-path.csv").write_text("time_s,n0\n")
    output = study.run_ranking(expect_success=False)
    assert "worm0-path.csv" in output.splitlines()[-1] and "Traceback" not in output


def test_reversed_timestamps_without_snakemake_metadata_rerun_nothing(study):
    shutil.rmtree(study.directory / ".snakemake")
    for index, path in enumerate(sorted(study.results.rglob("*"), key=os.path.getmtime)):
        os.utime(path, (1e9 - index, 1e9 - index))
    assert "Nothing to be done" in study.run_ranking()


def test_input_without_producer_does_not_turn_result_into_source(study):
    study.write_sheet([study.read_sheet()[0] | {"red": "demo:absent/red.tsv"}])
    assert "resources/demo/absent/red.tsv" in study.run_ranking(expect_success=False)


def test_use_rule_that_drops_trigger_is_refused(study):
    override = "use rule correct as mine with:\n    input: recording='mine/{recording}.nc'\n"
    write_snakefile(study, f'include: "{PROJECT}/Snakefile"\n{override}')
    assert "rule mine: list RERUN_TRIGGER first" in study.run_ranking(expect_success=False)


def test_list_changes_input_lists_outputs_of_changed_data(study):
    study.write_worm("worm0", seed=9)
    output = study.run_snakemake(RANKING, "--list-changes", "input")
    assert output.count("recordings/worm0.nc") == 1 and "traces/worm0.nc" not in output


def test_documented_module_runs_without_profile_and_detects_changed_data(finished, tmp_path):
    study = finished.copy(tmp_path / "host", with_results=False)
    examples = re.findall(
        r"```snakemake\n(.*?)```", (PROJECT / "docs/cluster.md").read_text(), re.S
    )
    (snakefile,) = (example for example in examples if "module dynacomp:" in example)
    (study.directory / "Snakefile").write_text(snakefile)
    config = (study.directory / "config.yaml").read_text()
    (study.directory / "config.yaml").write_text("dynacomp:\n" + re.sub("(?m)^", "  ", config))

    def run_host():
        command = [sys.executable, "-m", "snakemake", "--cores", "1"]
        result = subprocess.run(command, cwd=study.directory, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "Select jobs to execute" not in result.stderr
        return (study.directory / "top_states.tsv").read_text()

    top_states = run_host()
    assert study.read_tables() == finished.read_tables()
    study.write_worm("worm0", seed=9)
    for path in study.directory.glob("worm0-*"):
        os.utime(path, (1e9, 1e9))
    assert run_host() != top_states
