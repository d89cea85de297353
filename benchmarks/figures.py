"""Time the drawing jobs of a finished study, by repeating them in one process as a worker does.

    python benchmarks/figures.py RESULTS OUTPUT_DIRECTORY [RULE ...]

RESULTS is a directory such as `results/public`, and is only read. The times include the imports.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

from dynacomp.execution.runner import JobRequest, run_job
from dynacomp.execution.stage_job import MANIFEST_DIRECTORY_NAME, StageJob

RULES = (
    *("draw_quality", "draw_dynamics", "draw_study", "draw_questions"),
    *("draw_recordings", "draw_activity", "write_report"),
)
OUTPUT_NAME_BY_FILE = {"report.html": "page", "answer.txt": "text"}


def load_job(manifest_path: Path, results: Path, output_directory: Path) -> StageJob:
    """Rebuild the job of `manifest_path`, with its outputs moved to `output_directory`."""
    manifest = json.loads(manifest_path.read_bytes())
    inputs = {
        name: [str(results.parents[1] / path) for path, _ in files]
        for name, files in manifest["inputs"].items()
    }
    outputs = defaultdict(list)
    for path in map(Path, manifest["outputs"]):
        if path.suffix != ".json":
            default_name = "index" if path.suffix == ".nc" else "figures"
            name = OUTPUT_NAME_BY_FILE.get(path.name, default_name)
            outputs[name].append(str(output_directory.joinpath(*path.parts[2:])))
    stage, code_digest = manifest["code"].split()
    return StageJob(stage, code_digest, manifest["settings"], inputs, dict(outputs), None)


def time_rule(rule: str, results: Path, output_directory: Path) -> list[float]:
    """Run each job of `rule`, and return their CPU seconds."""
    directory, cpu_seconds = results / MANIFEST_DIRECTORY_NAME, []
    for path in sorted([*directory.glob(f"{rule}.json"), *directory.glob(f"{rule}/*.json")]):
        job = load_job(path, results, output_directory)
        start_s = time.process_time()
        if cause := run_job(JobRequest(job, 1, str(output_directory / f"{rule}.log"), None)):
            sys.exit(cause)
        cpu_seconds.append(time.process_time() - start_s)
    return cpu_seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("rules", nargs="*", default=RULES)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for rule in arguments.rules:
        if seconds := time_rule(rule, arguments.results.resolve(), arguments.output_directory):
            print(
                f"{rule}: {sum(seconds):.2f} CPU s; the first of {len(seconds)}, {seconds[0]:.2f}"
            )
    print(f"total: {time.process_time():.2f} CPU s")
