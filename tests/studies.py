"""Small studies of simulated worms, run through Snakemake as a user would run them."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from dynacomp.simulation.worms import WormParameters, simulate_worm

PROJECT = Path(__file__).resolve().parents[1]
SMALL_WORM = WormParameters(
    {"forward": 0.1, "reverse": 0.3}, duration_s=90, rate_hz=2, neuron_count=8
)
SMALL_CONFIG = {
    "study": "small",
    "recordings": "recordings.tsv",
    "latent_dims": [2],
    "ranking_dim": 2,
    "seeds": [0],
    "fit": {"steps": 30},
    "variants": {"lengths_s": [], "ratio": False},
    "device": "cpu",
}
COMPARED_TABLES = ("windows", "ranking", "tests", "left_out")


def copy_project(destination):
    """Copy the workflow to `destination`, without generated files, like a fresh clone."""
    ignore = shutil.ignore_patterns("demo", "downloads", "unpacked", "logs", "receipts")
    for name in ("workflow", "config", "docs", "envs", "profiles", "resources"):
        shutil.copytree(PROJECT / name, destination / name, ignore=ignore)
    for name in ("Snakefile", "slurm"):
        shutil.copy(PROJECT / name, destination, follow_symlinks=False)
    return destination


@dataclass
class Study:
    """A `directory` with a sheet, a config and data, run with the Snakefile of `project`."""

    directory: Path
    project: Path = PROJECT

    @classmethod
    def create(cls, directory, worm_count=2, worm=SMALL_WORM, project=PROJECT, **config):
        study = cls(directory, project)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "config.yaml").write_text(yaml.safe_dump(SMALL_CONFIG | config))
        study.write_sheet([study.write_worm(f"worm{n}", worm, seed=n) for n in range(worm_count)])
        return study

    @property
    def results(self):
        return self.directory / "results/small"

    def copy(self, destination, with_results=True):
        ignore = None if with_results else shutil.ignore_patterns("results", ".snakemake")
        return Study(shutil.copytree(self.directory, destination, ignore=ignore), self.project)

    def write_worm(self, name, worm=SMALL_WORM, seed=0):
        """Save a simulated recording, and return its row of the sheet."""
        simulated = simulate_worm(worm, seed)
        time = pd.Index(simulated.time.round(4), name="time_s")
        tables = {
            "path": pd.DataFrame(simulated.green, time).add_prefix("n"),
            "red": pd.DataFrame(simulated.red, time).add_prefix("n"),
            "behaviour": pd.DataFrame({"state": simulated.state}, time),
        }
        file_names = {column: f"{name}-{column}.csv" for column in tables}
        for column, table in tables.items():
            table.to_csv(self.directory / file_names[column])
        return {"recording": name, "simulated": True} | file_names

    def read_sheet(self):
        return pd.read_csv(self.directory / "recordings.tsv", sep="\t").to_dict("records")

    def write_sheet(self, rows):
        pd.DataFrame(rows).to_csv(self.directory / "recordings.tsv", sep="\t", index=False)

    def configure(self, **changes):
        path = self.directory / "config.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))

    def build_command(self, *arguments):
        options = ["--snakefile", self.project / "Snakefile", "--configfile", "config.yaml"]
        return [sys.executable, "-m", "snakemake", *options, "--cores", "1", *arguments]

    def run_snakemake(self, *arguments, expect_success=True):
        """Run Snakemake, check its exit status, and return its combined stdout and stderr."""
        result = subprocess.run(
            self.build_command(*arguments),
            cwd=self.directory,
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (result.returncode == 0) == expect_success, result.stdout
        return result.stdout

    def run_ranking(self, *arguments, expect_success=True):
        """Run Snakemake up to the tables, without the figures."""
        target = "results/small/tables/ranking.tsv"
        return self.run_snakemake(target, *arguments, expect_success=expect_success)

    def delete_logs(self):
        shutil.rmtree(self.results / "logs", ignore_errors=True)

    def count_computed_fits(self):
        """Return, by recording, the logged number of fits that were not in the cache."""
        counts = {
            log.stem: sum(map(int, re.findall(r"computed (\d+) fits", log.read_text())))
            for log in self.results.glob("logs/fit_recording/*.log")
        }
        return {name: count for name, count in counts.items() if count}

    def read_table(self, name):
        return pd.read_csv(self.results / f"tables/{name}.tsv", sep="\t")

    def read_tables(self):
        """Return the text of each of `COMPARED_TABLES`."""
        return {name: (self.results / f"tables/{name}.tsv").read_text() for name in COMPARED_TABLES}
