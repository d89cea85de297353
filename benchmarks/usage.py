"""Measure the time and peak memory of a command or a call, on Linux."""

import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parents[1]


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_python(
    arguments: Sequence[object], directory: Path, checkout: Path = PROJECT, **environment: str
) -> Usage:
    """Run Python in `directory`. `peak_mb` is that of the largest process that it starts.

    A process inherits its parent's peak memory, so this module runs as a small intermediate parent.
    """
    directory.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, __file__, sys.executable, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(checkout / "workflow"), **environment}
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )
    if process.returncode:
        sys.exit(process.stdout + process.stderr)
    return Usage(*json.loads(process.stdout.splitlines()[-1]))


def measure_snakemake(
    arguments: Sequence[object], directory: Path, core_count: int, checkout: Path = PROJECT
) -> Usage:
    options = ["--cores", core_count, "--snakefile", checkout / "Snakefile"]
    return measure_python(["-m", "snakemake", *options, *arguments], directory, checkout)


def measure_call(function: Callable[[], object]) -> Usage:
    """Call `function`. `peak_mb` is that of this process during the call."""
    from dynacomp.execution.resource_usage import release_memory

    release_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the current memory
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    function()
    wall_s, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Usage(wall_s, cpu_s, int(peak_kib) * 1024 / 1e6)


if __name__ == "__main__":
    start_s = time.perf_counter()
    exit_status = subprocess.call(sys.argv[1:])
    wall_s, usage = time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        "\n" + json.dumps([wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6])
    )
    sys.exit(exit_status)
