"""Time a training step of one model in the engine, JAX and torchsde, side by side.

python benchmarks/speed.py                  two shapes, on one core
python benchmarks/speed.py --grid           and a grid of shapes
python benchmarks/speed.py --device cuda    256 and 4,096 fits at once
"""

import argparse
import os
import sys
from functools import partial
from importlib.metadata import version
from statistics import geometric_mean
from time import perf_counter, process_time

# Libraries size their pools of threads, and JAX claims a GPU's memory, as they are loaded.
if __name__ == "__main__" and "cuda" not in str(sys.argv) and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import torch
import with_engine
import with_jax
import with_torchsde
from problem import (
    count_flops,
    get_processor_name,
    make_problem,
    measure_seconds,
    print_header,
    print_row,
)

from dynacomp.reconstruction.batches import import_device_module
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.program import Arena, Program
from dynacomp.reconstruction.fitting import resolve_device

MAIN_SHAPES = [ModelShape(90, 128, 4, 32, 16), ModelShape(90, 128, 4, 128, 64)]
EXTRA_SHAPES = [
    ModelShape(25, 3, 1, 32, 16),
    ModelShape(25, 140, 4, 32, 16),
    ModelShape(25, 300, 64, 128, 64),
    ModelShape(45, 103, 8, 33, 17),
    ModelShape(61, 77, 13, 50, 25),
    ModelShape(90, 17, 64, 32, 16),
    ModelShape(113, 211, 33, 97, 41),
    ModelShape(150, 300, 16, 64, 32),
    ModelShape(200, 3, 2, 32, 16),
    ModelShape(200, 3, 1, 128, 64),
    ModelShape(200, 128, 4, 32, 16),
    ModelShape(200, 300, 64, 128, 64),
]
SHAPE_HEADING = "frames, channels, latent, hidden, context"
CPU_BATCH_SIZES, GPU_BATCH_SIZES, UNROLLS = (1, 4, 16, 64), (256, 4096), (1, 4)
TOLERANCE = 1e-4
# The process is pinned to one core, and CPU time excludes other programs' use of it.
CLOCKS = {"cpu": process_time, "cuda": perf_counter}


def check_losses(shape: ModelShape, device: str) -> float:
    """Return the largest relative error from torchsde's loss, before and after five steps."""
    losses = []
    with jax.default_matmul_precision("highest"), torch.backends.cudnn.flags(allow_tf32=False):
        for implementation in (with_torchsde, with_jax, with_engine):
            run, loss = implementation.prepare_training(
                make_problem(shape, fit_count=1, steps=5), device
            )
            initial_loss = loss()
            run()
            losses.append([initial_loss, loss()])
    relative_error = float(np.abs(np.array(losses) / losses[0] - 1).max())
    if not relative_error < TOLERANCE:
        raise SystemExit(f"the losses of torchsde, JAX and the engine differ at {shape}: {losses}")
    return relative_error


def time_step(prepare_training: partial, shape: ModelShape, fit_count: int, steps: int) -> float:
    run, _ = prepare_training(make_problem(shape, fit_count, steps))
    return measure_seconds(run, CLOCKS[prepare_training.keywords["device"]]) / (fit_count * steps)


def tune_jax(shape: ModelShape) -> tuple[float, int, int]:
    """Return JAX's best CPU step time, batch size and unroll factor, tuning one at a time."""

    def time_configuration(fit_count: int, unroll: int) -> tuple[float, int, int]:
        step_count = int(np.clip(2e9 / (fit_count * count_flops(shape)), 3, 100))
        prepare_training = partial(with_jax.prepare_training, device="cpu", unroll=unroll)
        return time_step(prepare_training, shape, fit_count, step_count), fit_count, unroll

    best_timing = min(time_configuration(fit_count, UNROLLS[0]) for fit_count in CPU_BATCH_SIZES)
    return min(best_timing, *(time_configuration(best_timing[1], unroll) for unroll in UNROLLS[1:]))


def measure_peak_flops() -> float:
    """Return the highest matmul FLOP/s among NumPy, torch and the engine."""
    size, cpu = 240, import_device_module("cpu")
    arena, program = Arena(cpu.ALIGNMENT), Program()
    program.matmul(*(arena.allocate_matrix(size, size) for _ in range(3)))
    run_engine = partial(
        cpu.allocate_workspaces(1, arena.size).run, program, np.zeros((100, 0), np.float32)
    )
    large_matrices = np.ones((1024, 1024), np.float32), torch.ones(1024, 1024)
    rates = [
        2 * len(x) ** 3 / measure_seconds(lambda x=x: x @ x, process_time) for x in large_matrices
    ]
    return max(*rates, 100 * 2 * size**3 / measure_seconds(run_engine, process_time))


def report_cpu_timings(shapes: list[ModelShape]) -> None:
    peak_flops, speedups = measure_peak_flops(), []
    print(
        f"One core of {get_processor_name()}, "
        f"whose best matrix product runs at {peak_flops / 1e9:.0f} GFLOP/s."
    )
    peer_headings = "JAX, µs (batch, unroll)", "torchsde, µs", "JAX / engine", "torchsde / engine"
    print_header(SHAPE_HEADING, "engine, µs", *peer_headings, "share of product rate")
    for shape in shapes:
        engine_time = time_step(partial(with_engine.prepare_training, device="cpu"), shape, 1, 100)
        jax_time, fit_count, unroll = tune_jax(shape)
        torchsde_time = time_step(
            partial(with_torchsde.prepare_training, device="cpu"), shape, 1, 2
        )
        speedups.append(jax_time / engine_time)
        times = (
            f"{engine_time * 1e6:,.0f}",
            f"{jax_time * 1e6:,.0f} ({fit_count}, {unroll})",
            f"{torchsde_time * 1e6:,.0f}",
        )
        ratios = (
            f"{speedups[-1]:.1f}",
            f"{torchsde_time / engine_time:,.0f}",
            f"{count_flops(shape) / engine_time / peak_flops:.0%}",
        )
        print_row(str(tuple(shape))[1:-1], *times, *ratios)
    print(
        f"\nJAX / engine: geometric mean {geometric_mean(speedups):.1f}, least {min(speedups):.1f}."
    )


def report_gpu_timings(shapes: list[ModelShape]) -> None:
    print(f"{torch.cuda.get_device_name()}, Triton {version('triton')}.")
    print_header(SHAPE_HEADING, "fits", "engine, µs", "JAX, µs", "torchsde, µs", "JAX / engine")
    for shape in shapes:
        torchsde_time = time_step(
            partial(with_torchsde.prepare_training, device="cuda"), shape, 1, 2
        )
        for fit_count in GPU_BATCH_SIZES:
            time_configuration = partial(time_step, shape=shape, fit_count=fit_count, steps=20)
            try:
                engine_time = time_configuration(
                    partial(with_engine.prepare_training, device="cuda")
                )
                torch.cuda.empty_cache()
                jax_time = min(
                    time_configuration(partial(with_jax.prepare_training, device="cuda", unroll=n))
                    for n in UNROLLS
                )
            except (torch.OutOfMemoryError, jax.errors.JaxRuntimeError) as error:
                cells = [f"not run: {str(error).splitlines()[0][:80]}"]
            else:
                cells = [
                    *(f"{t * 1e6:,.2f}" for t in (engine_time, jax_time, torchsde_time)),
                    f"{jax_time / engine_time:.1f}",
                ]
            print_row(str(tuple(shape))[1:-1], fit_count, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--grid", action="store_true", help="add twelve more shapes")
    options = parser.parse_args()
    device = resolve_device(options.device)
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "jax", "torch", "torchsde")))
    relative_error = max(check_losses(shape, device) for shape in MAIN_SHAPES)
    print(f"The three losses agree to {relative_error:.0e}, before and after training.")
    (report_cpu_timings if device == "cpu" else report_gpu_timings)(
        MAIN_SHAPES + EXTRA_SHAPES if options.grid else MAIN_SHAPES
    )


if __name__ == "__main__":
    main()
