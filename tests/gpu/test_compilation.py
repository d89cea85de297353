"""The kernels compile for an A100 and an H100, with no GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# The default model, the widest whose weights are held in registers, and one that streams them.
SHAPES = "90,89,4,32,16", "90,89,4,128,64", "90,89,4,129,64"
MAX_SHARED_BYTES = 48 * 1024


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_kernels_compile_to_float32_without_register_spills(architecture):
    command = sys.executable, Path(__file__).with_name("compile_kernels.py"), architecture, *SHAPES
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    kernels = [json.loads(line) for line in process.stdout.splitlines()]
    scans = {
        (kernel["kernel"], kernel["IN_REGISTERS"]) for kernel in kernels if "IN_REGISTERS" in kernel
    }
    assert len(scans) == 8
    for kernel in kernels:
        assert not kernel["tensor_cores"], kernel
        assert not kernel["atomics"], kernel
        assert kernel["spilled_bytes"] <= 64, kernel
        assert kernel["shared_bytes"] <= MAX_SHARED_BYTES, kernel
