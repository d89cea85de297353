"""The on-disk cache of the compiled kernels, tested in subprocesses."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import dynacomp
from dynacomp.jit import cached_njit
from dynacomp.reconstruction.engine.cpu import device
from reconstruction.signals import simulate_oscillations

FIT_SCRIPT = """
import sys, dynacomp
from reconstruction.signals import simulate_oscillations
mse = dynacomp.fit(simulate_oscillations(), device="cpu", steps=20)["mse"].item()
from dynacomp.reconstruction.engine.cpu.replay import replay_program
from dynacomp.reconstruction.engine.cpu.simd import LANE_COUNT
print(mse, len(replay_program.dispatcher.stats.cache_hits), LANE_COUNT, int("torch" in sys.modules))
"""
# The engine takes long to compile, so the cache's failures are tested on a small kernel.
KERNEL_SCRIPT = """
import numpy
from dynacomp.dynamics.private_activity import _accumulate
print(_accumulate(numpy.ones((3, 1)), 0.5)[-1, 0], len(_accumulate.dispatcher.stats.cache_hits))
"""
KERNEL_RESULT = 1.75
FULL_DISK_SCRIPT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


def start_job(cache_directory, script=KERNEL_SCRIPT, **variables):
    variables = {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    if cache_directory:
        variables["NUMBA_CACHE_DIR"] = str(cache_directory)
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)


def wait_for_result(process):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return dict(zip(("value", "hits", "lanes", "torch"), map(float, output.split()), strict=False))


@pytest.fixture(scope="module")
def expected_mse():
    return dynacomp.fit(simulate_oscillations(), device="cpu", steps=20)["mse"].item()


@pytest.mark.slow
def test_next_fit_hits_cache_and_imports_no_torch(expected_mse):
    result = wait_for_result(start_job(None, FIT_SCRIPT))
    assert (result["value"], result["hits"], result["torch"]) == (expected_mse, 1, 0)


@pytest.mark.slow
def test_concurrent_jobs_agree_and_next_job_hits_cache(tmp_path):
    jobs = [start_job(tmp_path) for _ in range(3)]
    assert [wait_for_result(job)["value"] for job in jobs] == [KERNEL_RESULT] * 3
    assert wait_for_result(start_job(tmp_path)) == {"value": KERNEL_RESULT, "hits": 1}


@pytest.mark.slow
def test_kernel_runs_without_writable_cache_directory(tmp_path):
    # CI may run as root, which ignores permissions; a directory inside a file always fails.
    (tmp_path / "file").touch()
    job = start_job(
        tmp_path / "file" / "cache", NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator"
    )
    assert wait_for_result(job)["value"] == KERNEL_RESULT


@pytest.mark.slow
def test_kernel_runs_on_full_disk(tmp_path):
    job = start_job(tmp_path, FULL_DISK_SCRIPT + KERNEL_SCRIPT, PYTHONDONTWRITEBYTECODE="1")
    assert wait_for_result(job)["value"] == KERNEL_RESULT
    assert not list(tmp_path.rglob("*.nb?"))


@pytest.mark.slow
def test_truncated_cache_is_rebuilt(tmp_path):
    wait_for_result(start_job(tmp_path))
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:100])
    assert wait_for_result(start_job(tmp_path)) == {"value": KERNEL_RESULT, "hits": 0}
    assert wait_for_result(start_job(tmp_path))["hits"] == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.slow
def test_avx2_code_agrees_and_has_separate_cache_entry(expected_mse):
    native_name = device.replay_program.__qualname__
    script = FIT_SCRIPT + f"assert replay_program.__qualname__ != {native_name!r}"
    variables = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    result = wait_for_result(start_job(None, script, **variables))
    assert result["lanes"] == 8
    assert result["value"] == pytest.approx(expected_mse, rel=1e-4)


def test_load_kernels_compiles_only_signature_used_by_fits():
    device.load_kernels()
    dynacomp.fit(simulate_oscillations(1, 2, 1), device="cpu", steps=1)
    dynacomp.fit(simulate_oscillations(), device="cpu", seed=3)
    assert len(device.replay_program.dispatcher.signatures) == 1


@pytest.mark.parametrize("source", ["formulas.py", "program.py", "cpu/scans.py"])
def test_kernel_source_edit_changes_cache_name(tmp_path, source):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(dynacomp.__file__).parent, tmp_path / "dynacomp", ignore=ignore)
    script = f"from {device.__name__} import replay_program; print(replay_program.__qualname__)"
    with (tmp_path / "dynacomp/reconstruction/engine" / source).open("a") as file:
        file.write("EDITED = True")
    job = start_job(tmp_path / "cache", script, PYTHONPATH=str(tmp_path))
    edited_name = job.communicate(timeout=600)[0].decode().strip()
    assert edited_name.startswith("_replay_program_")
    assert edited_name != device.replay_program.__qualname__


@cached_njit
def double_value(x):
    return 2 * x


def test_cached_njit_kernel_is_callable_from_another_kernel():
    assert numba.njit(lambda x: double_value(x) + 1)(3) == 7
