"""Run the tutorial's commands verbatim, and check the output that it documents."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from studies import PROJECT

TUTORIAL_TEXT = (PROJECT / "docs/tutorial.md").read_text()
# Replaces the download: looks up the URL in datasets.tsv, and copies the local file.
CURL_STUB = """curl() {
  cp "$DATA/$(awk -F'\\t' -v url="$5" '$3 == url {print $1}' "$LIST")" "$4"
}
"""


def extract_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL_TEXT, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_tutorial_commands_produce_documented_results(shared_data, tmp_path):
    environment = {"DATA": str(shared_data), "LIST": str(PROJECT / "resources/datasets.tsv")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    *command_blocks, relabel_commands = extract_code_blocks("sh")

    def run_shell(commands, directory):
        script = ["bash", "-ec", "exec 2>&1\n" + CURL_STUB + commands]
        process = subprocess.run(
            script, cwd=directory, env=os.environ | environment, capture_output=True
        )
        assert process.returncode == 0, process.stdout.decode()
        return " ".join(process.stdout.decode().split())

    output, study = run_shell("".join(command_blocks), tmp_path), tmp_path / "crawling"
    results = study / "results/crawling"
    assert " ".join(extract_code_blocks("text")[0].split()) in output
    assert re.search(r"forward is above pause because of both amplitude[^.]* slow drift", output)
    assert "reverse is above pause mainly because of amplitude" in output
    assert re.search(r"in (4[5-9]|5[0-5])% of the reverse windows", output)
    report = (results / "report.html").read_text()
    assert not re.findall(r"\bnan\b", re.sub("<[^>]*>", " ", report))
    assert "reconstruction loss rises in 7 of 7 animals" in report
    assert all(question in report for question in re.findall(r"\*\*([^*]*\?)\*\*", TUTORIAL_TEXT))
    assert {path.name for path in study.glob("paper/*")} == {
        *re.findall(r"`(measures\.\w+)`", TUTORIAL_TEXT)
    }

    def read_window_states():
        return pd.read_csv(results / "tables/windows.tsv", sep="\t")["state"]

    original_states, fit_mtimes = (
        read_window_states(),
        {path: path.stat().st_mtime_ns for path in results.glob("fits/*")},
    )
    run_shell(relabel_commands, study)
    assert (read_window_states() == "pause").sum() > (original_states == "pause").sum()
    assert fit_mtimes == {path: path.stat().st_mtime_ns for path in fit_mtimes} != {}
