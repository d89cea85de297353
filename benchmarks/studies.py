"""Time whole studies and their reruns, and compare them with another checkout.

    python benchmarks/studies.py [--mirror DIRECTORY] [--beside CHECKOUT] NAME ...

    demo        the demo, from nothing
    public      the public study, from nothing
    labels      the public study, after one recording's labels have changed
    statistics  the public study, after its animals are renamed
    hundred     100 short recordings by PCA: from nothing, and after the animals are renamed
    slurm       the same 100 through `--profile slurm`, checked against a local run; never --beside
    states      the tables of 7 worms with 20 states, by PCA
    night       8 hours of EEG
    validation  the target of that name; `scoreboard` is its largest part
    thousand    planning 100 and 1,000 recordings, and the jobs that span them; never --beside

Each result is followed by the jobs that ran, with their CPU seconds if the checkout logs them.
"""

import argparse
import filecmp
import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
from simulated_studies import write_night, write_worms
from usage import PROJECT, Usage, measure_call, measure_python, measure_snakemake

RELABELLED_RECORDING = "dag-2022-01-16-01"
PUBLIC_OPTIONS = ["--configfile", PROJECT / "config/public.yaml"]
WARM_UP_CODE = (
    "import dynacomp, numpy; x = numpy.random.default_rng(0).normal(size=(400, 8)).cumsum(0); "
    "dynacomp.measure(x, 2, numpy.arange(400) // 100 % 2, latent_dims=[2], seeds=[0]); "
    "dynacomp.correct_motion(x + 200, x[::-1] + 200)"
)


def format_usage(usage: Usage) -> str:
    return f"{usage.wall_s:.1f} s, {usage.cpu_s:.1f} CPU s, {usage.peak_mb:.0f} MB"


def describe_jobs(directory: Path, start_time: float) -> str:
    """List the count and CPU seconds of each rule's jobs since `start_time`."""
    seconds_by_rule = defaultdict(list)
    for log in directory.glob("results/*/logs/**/*.log"):
        if log.stat().st_mtime >= start_time:
            rule = log.relative_to(directory).parts[3].removesuffix(".log")
            seconds = re.findall(r"the job took ([\d.]+) CPU s", log.read_text())
            seconds_by_rule[rule].append(sum(map(float, seconds)))
    rules = sorted(seconds_by_rule.items(), key=lambda item: -sum(item[1]))
    return ", ".join(f"{len(seconds)} {rule} {sum(seconds):.1f}" for rule, seconds in rules)


@dataclass
class StudyBenchmarks:
    """Each study has its inputs in `directory / study`, and a subdirectory per checkout."""

    directory: Path
    checkouts: dict[str, Path]
    core_count: int
    config: list[str]  # KEY=VALUE, for every run

    def warm_up(self) -> None:
        """Compile the kernels, which is done once per installation."""
        for checkout in self.checkouts.values():
            measure_python(["-c", WARM_UP_CODE], self.directory, checkout)

    def time_demo(self) -> None:
        self._time_from_nothing("demo", [])

    def time_public(self) -> None:
        self._time_from_nothing("public", PUBLIC_OPTIONS)

    def time_labels(self) -> None:
        self._finish_public_study(self.checkouts)
        figures = self.directory / "public/this/results/public/figures"
        frames = pd.read_csv(figures / f"quality/{RELABELLED_RECORDING}.tsv", sep="\t")
        labels = frames[["time_s"]].assign(state=frames["state"].shift(2))
        labels.to_csv(labels_path := self.directory / "public/labels.csv", index=False)
        for sheet in self._edit_sheets("public"):
            sheet.loc[sheet["recording"] == RELABELLED_RECORDING, "behaviour"] = str(labels_path)
        self._time_run("public, with new labels for one recording", "public", PUBLIC_OPTIONS)

    def time_statistics(self) -> None:
        self._finish_public_study(self.checkouts)
        self._time_new_statistics("public", PUBLIC_OPTIONS)

    def time_hundred(self) -> None:
        self._write_hundred("hundred")
        self._time_from_nothing("hundred", options := ["--configfile", "../study.yaml"])
        self._time_new_statistics("hundred", options)

    def time_slurm(self) -> None:
        self._write_hundred("slurm")
        options: list[object] = ["--configfile", "../study.yaml"]
        self._time_from_nothing(
            "slurm", [*options, "--profile", PROJECT / "workflow/profiles/slurm"]
        )
        measure_snakemake(options, self.directory / "slurm/local", self.core_count)
        tables = "results/benchmark/tables"
        directories = [self.directory / "slurm" / name / tables for name in ("local", "this")]
        names = [path.name for path in directories[0].glob("*.tsv")]
        matches, *others = filecmp.cmpfiles(*directories, names, shallow=False)
        print(f"  {len(matches)} of {len(names)} tables equal the local run's", *chain(*others))

    def time_states(self) -> None:
        states = {f"state_{index}": 0.1 + 0.01 * index for index in range(20)}
        write_worms(self.directory / "states", 7, 100, 3600, states, methods=["pca"])
        target = "results/benchmark/tables/tests.tsv"
        self._time_from_nothing("states", [target, "--configfile", "../study.yaml"])

    def time_night(self) -> None:
        write_night(self.directory / "night", 8)
        self._time_from_nothing("night", ["--configfile", "../study.yaml"])

    def time_validation(self) -> None:
        self._time_from_nothing("validation", ["validation"])

    def time_scoreboard(self) -> None:
        self._time_from_nothing("scoreboard", ["scoreboard"])

    def time_thousand(self) -> None:
        from repeated_study import RepeatedStudy

        self._finish_public_study(["this"])
        for count in (100, 1000):
            directory = self.directory / f"thousand/{count}"
            write_worms(directory, count, 8, 300)
            usage = measure_snakemake(["-n", "--configfile", "study.yaml"], directory, 1)
            print(f"{count} recordings\n  planning: {format_usage(usage)}", flush=True)
            study = RepeatedStudy(self.directory / "public/this/results/public", count, directory)
            for name, run_stage in study.stages.items():
                print(f"  {name}: {format_usage(measure_call(run_stage))}", flush=True)

    def _write_hundred(self, study: str) -> None:
        write_worms(self.directory / study, 100, 40, 720, methods=["pca"], latent_dims=[4])

    def _time_from_nothing(self, study: str, options: Sequence[object]) -> None:
        for label in self.checkouts:
            shutil.rmtree(self.directory / study / label, ignore_errors=True)
        self._time_run(f"{study}, from nothing", study, options)

    def _time_new_statistics(self, study: str, options: Sequence[object]) -> None:
        for sheet in self._edit_sheets(study):
            sheet["animal"] = sheet.get("animal", sheet["recording"]) + "s"
        self._time_run(f"{study}, with new statistics", study, options)

    def _time_run(self, title: str, study: str, options: Sequence[object]) -> None:
        print(title, flush=True)
        usages = {}
        for label in self.checkouts:
            directory, start_time = self.directory / study / label, time.time()
            usage = usages[label] = self._run_workflow(study, label, options)
            files = [path for path in directory.glob("results/**/*") if path.is_file()]
            size_mb = sum(path.stat().st_size for path in files) / 1e6
            line = f"  {label}: {format_usage(usage)}, {size_mb:.0f} MB of results"
            if label != "this":
                line += f"; {usage.wall_s / usages['this'].wall_s:.2f} times as long"
                line += f", {usage.cpu_s / usages['this'].cpu_s:.2f} times the CPU"
            print(f"{line}\n    {describe_jobs(directory, start_time)}", flush=True)

    def _run_workflow(self, study: str, label: str, options: Sequence[object]) -> Usage:
        directory, checkout = self.directory / study / label, self.checkouts[label]
        config = self.config
        if study == "public":  # each checkout has its own sheet, since the columns can differ
            config = [*config, "recordings=sheet.tsv"]
            if not (directory / "sheet.tsv").exists():
                directory.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(checkout / "config/public.tsv", directory / "sheet.tsv")
        arguments = [*options, *(["--config", *config] if config else [])]
        return measure_snakemake(arguments, directory, self.core_count, checkout)

    def _finish_public_study(self, labels: Iterable[str]) -> None:
        """Run the public study, which has nothing to do if an earlier benchmark has."""
        for label in labels:
            self._run_workflow("public", label, PUBLIC_OPTIONS)

    def _edit_sheets(self, study: str) -> Iterator[pd.DataFrame]:
        """Yield each sheet of `study`, and then save it."""
        for path in (self.directory / study).glob("**/sheet.tsv"):
            yield (sheet := pd.read_csv(path, sep="\t", dtype=str))
            sheet.to_csv(path, sep="\t", index=False)


BENCHMARKS: dict[str, Callable[[StudyBenchmarks], None]] = {
    name.removeprefix("time_"): method
    for name, method in vars(StudyBenchmarks).items()
    if name.startswith("time_")
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--mirror", type=Path, help="a directory with the public data")
    parser.add_argument("--beside", type=Path, help="another checkout, as from `git worktree add`")
    parser.add_argument("--directory", type=Path, help="keeps the studies, for a later benchmark")
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--config", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("names", nargs="+", choices=BENCHMARKS, metavar="NAME")
    arguments = parser.parse_args()
    checkouts = {"this": PROJECT} | (
        {"beside": arguments.beside.resolve()} if arguments.beside else {}
    )
    mirror_config = [f"data_mirror={arguments.mirror.resolve()}"] if arguments.mirror else []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(arguments.directory or temporary_directory).resolve()
        config = arguments.config + mirror_config
        benchmarks = StudyBenchmarks(directory, checkouts, arguments.cores, config)
        benchmarks.warm_up()
        for name in arguments.names:
            BENCHMARKS[name](benchmarks)


if __name__ == "__main__":
    main()
