"""Compile a training step's kernels without a GPU, and print their resource usage as JSON lines.

python tests/gpu/compile_kernels.py 90 90,89,4,32,16    # sm_90; frames, channels, latent, ...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

os.environ["TRITON_INTERPRET"] = "0"

import torch
import triton
from triton.backends.compiler import GPUTarget

from dynacomp.reconstruction.engine.cuda.launches import ALIGNMENT, plan_launches
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.methods import latent_sde_model as model


def install_fake_driver(architecture):
    """Activate a driver that only reports `architecture`, so kernels specialise as at a launch."""
    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    triton.runtime.driver.set_active(driver)


def compile_launch(launch):
    arguments = torch.zeros(16), 16, torch.zeros(16, dtype=torch.int32)
    return launch.kernel.warmup(*arguments, grid=(1,), **launch.keywords)


def get_resource_usage(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())
    return {
        "kernel": kernel.name,
        "warps": kernel.metadata.num_warps,
        "registers": registers,
        "spilled_bytes": stack,
        "shared_bytes": kernel.metadata.shared,
        "tensor_cores": bool(re.search(r"mma\.|\.tf32", kernel.asm["ptx"])),
        "atomics": bool(re.search(r"\b(atom|red)\.", kernel.asm["ptx"])),
    }


def main(architecture, *shapes):
    install_fake_driver(int(architecture))
    plans = [
        model.record_plan(ModelShape(*map(int, shape.split(","))), ALIGNMENT) for shape in shapes
    ]
    compiled_hashes = set()
    for launch in (
        launch
        for plan in plans
        for program in (plan.train, plan.evaluate)
        for launch in plan_launches(program)
    ):
        if (kernel := compile_launch(launch)).hash not in compiled_hashes:
            compiled_hashes.add(kernel.hash)
            constants = {
                name: getattr(value, "__name__", value) for name, value in launch.constants.items()
            }
            print(json.dumps(get_resource_usage(kernel) | constants), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
