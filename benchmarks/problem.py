"""The training problem that every implementation solves, and timing helpers."""

import platform
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.training import NamedArrays
from dynacomp.reconstruction.initialization import draw_random_weights
from dynacomp.reconstruction.settings import FitSettings


class BenchmarkProblem(NamedTuple):
    """Train one model per window from the same `weights`, with one step per row of `noise`."""

    shape: ModelShape
    settings: FitSettings
    weights: NamedArrays
    windows: np.ndarray  # (fit, time, channel), observed through unit noise
    noise: np.ndarray  # (step, time, latent)


class TrainingCallbacks(NamedTuple):
    """An implementation's entry points, bound to a problem."""

    # runs all training steps, and blocks until they finish
    run: Callable[[], object]
    # each fit's current objective, with the first step's noise
    loss: Callable[[], np.ndarray]


def make_problem(shape: ModelShape, fit_count: int, steps: int) -> BenchmarkProblem:
    rng = np.random.default_rng(0)
    settings = FitSettings(
        steps=steps, noise_std=1, solver_step=1 / shape.frames, learning_rate=0.003
    )
    windows = rng.standard_normal((fit_count, shape.frames, shape.channels), np.float32)
    noise = rng.standard_normal((steps, shape.frames, shape.latent), np.float32)
    return BenchmarkProblem(shape, settings, draw_random_weights(shape, 0), windows, noise)


def count_flops(shape: ModelShape) -> int:
    """Count the floating-point operations in one step's matrix products, excluding padding.

    A layer needs three products: the forward pass and the gradients of its weights and inputs. The
    frames need no gradient, so the GRU's input layer needs two.
    """
    frames, channels, latent, hidden, context = shape
    drift_weights = hidden * (2 * hidden + 4 * latent + context)
    weight_count = 3 * hidden * hidden + hidden * context + drift_weights + latent * channels
    return 2 * frames * (3 * weight_count + 2 * 3 * hidden * channels)


def measure_seconds(
    run: Callable[[], object], clock: Callable[[], float], repeats: int = 3
) -> float:
    """Return the best of `repeats` timings of `run`, after one warm-up call."""
    run()
    timings = []
    for _ in range(repeats):
        start_time = clock()
        run()
        timings.append(clock() - start_time)
    return min(timings)


def get_processor_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
