"""benchmarks/on_gpu.py must run on a machine with neither Snakemake nor netCDF4."""

import os
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "benchmarks" / "on_gpu.py"
TEST_COMMAND, _, BENCHMARK_COMMAND = runpy.run_path(str(SCRIPT))["COMMANDS"]
needs_jax = pytest.mark.skipif(not find_spec("jax"), reason="JAX is in dynacomp[benchmark]")


def run_python(*arguments, **environment):
    options = {"cwd": ROOT, "env": os.environ | environment, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *arguments], check=False, **options)


@pytest.mark.parametrize(
    "command",
    [
        (*TEST_COMMAND, "--collect-only", "-s"),
        pytest.param((*BENCHMARK_COMMAND, "--help"), marks=needs_jax),
    ],
    ids=["tests", "benchmark"],
)
def test_gpu_commands_import_neither_snakemake_nor_netcdf4(command):
    process = run_python("-X", "importtime", *command)
    assert process.returncode == 0, process.stdout
    imported = {line.split("|")[-1].strip().split(".")[0] for line in process.stderr.splitlines()}
    assert {"dynacomp", "torchsde"} <= imported
    assert not {"snakemake", "netCDF4"} & imported


def test_on_gpu_script_fails_with_reason_without_gpu():
    process = run_python(SCRIPT, CUDA_VISIBLE_DEVICES="")
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("This needs a GPU, but ")
