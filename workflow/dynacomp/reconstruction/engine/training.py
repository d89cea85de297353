"""Train and evaluate a batch of fits on any device: clipped Adam, its schedule and the noise."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.layout import ModelWeights, WorkspaceLayout
from dynacomp.reconstruction.engine.program import LinearLayer, Matrix, Program, Workspaces
from dynacomp.reconstruction.settings import FitSettings

CLIP_NORM = 100.0
ADAM_EPSILON = 1e-8
WARMUP_FRACTION = 0.1  # of a cosine schedule
EXPONENTIAL_DECAY = 0.997  # factor per step
_TRAINING_STREAM, _EVALUATION_STREAM = 1, 2  # stream 0 draws the initial weights
_MAX_CHUNK_VALUES = 2**18

NamedArrays = dict[str, np.ndarray]


class TrainingPlan(NamedTuple):
    """A workspace's layout, and the programs that run in it."""

    layout: Any  # the model's subclass of `WorkspaceLayout`
    train: Program
    encode: Program  # the deterministic part of an evaluation
    evaluate: Program
    schedule: Callable[[np.ndarray, FitSettings], tuple[np.ndarray, np.ndarray]]
    # whether noise rows after the first are scaled by sqrt(dt)
    has_brownian_noise: bool = False


def record_layer_gradient(
    program: Program, layout: WorkspaceLayout, d_layer: LinearLayer, x: Matrix, d_out: Matrix
) -> None:
    """Record d_weight = x.T @ d_out and d_bias = the column sums of `d_out`."""
    ones = Matrix(layout.one.offset, 1, x.rows, stride=0, step=0)
    program.matmul(d_layer.weight, x.T, d_out)
    program.matmul(d_layer.bias, ones, d_out)


def record_adam_update(program: Program, layout: WorkspaceLayout, update_index: int = 0) -> None:
    """Record gradient clipping and Adam update number `update_index` of a training step."""
    state = (layout.weights.flat, layout.adam_mean, layout.adam_square)
    gradient = layout.d_weights.flat
    scalars = (
        x[update_index : update_index + 1]
        for x in (layout.step_inputs.step_size, layout.step_inputs.epsilon)
    )
    program.compute_clip_scale(layout.clip, gradient, layout.clip_norm)
    program.apply(formulas.apply_adam_update, [*state, gradient, layout.clip, *scalars], *state)


def load_inputs(
    workspaces: Workspaces,
    layout: WorkspaceLayout,
    weights: NamedArrays,
    observed: np.ndarray,
    precision: np.ndarray,
    dt: float,
) -> None:
    """Write weights, data and constants to new workspaces. Arrays may have a leading fit axis."""
    for name, blocks in layout.weights.matrices_by_name.items():
        for i, block in enumerate(blocks):
            workspaces.write(block, weights[name][..., i * block.cols : (i + 1) * block.cols])
    workspaces.write(layout.observed, observed)
    workspaces.write(layout.precision, precision)
    for matrix, value in ((layout.one, 1.0), (layout.dt, dt), (layout.clip_norm, CLIP_NORM)):
        workspaces.write(matrix, np.array(value))


def read_weights(workspaces: Workspaces, weights: ModelWeights) -> NamedArrays:
    """Read `weights` (or their gradients) by name, with a leading fit axis."""
    matrices_by_name = weights.matrices_by_name.items()
    return {
        name: np.concatenate([*map(workspaces.read, blocks)], axis=-1)
        for name, blocks in matrices_by_name
    }


def train_batch(
    workspaces: Workspaces, plan: TrainingPlan, settings: FitSettings, seeds: tuple[int, ...]
) -> None:
    """Run `settings.steps` training steps. Fits form equal consecutive groups, one per seed."""
    for step_inputs in generate_step_inputs(
        plan, settings, seeds, _TRAINING_STREAM, int(settings.steps)
    ):
        workspaces.run(plan.train, step_inputs)


def evaluate_batch(
    workspaces: Workspaces, plan: TrainingPlan, settings: FitSettings, seeds: tuple[int, ...]
) -> None:
    """Accumulate the layout's totals over `settings.samples` posterior paths."""
    if plan.encode.calls:
        workspaces.run(plan.encode, np.zeros((1, plan.layout.step_inputs.size), np.float32))
    for step_inputs in generate_step_inputs(
        plan, settings, seeds, _EVALUATION_STREAM, settings.samples
    ):
        workspaces.run(plan.evaluate, step_inputs)


def compute_schedule(
    step: np.ndarray, settings: FitSettings, latent_dim: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return a Latent SDE's learning rate and KL weight at each `step`, counted from 1.

    Adam moves every weight by about the learning rate. With many latent dimensions these updates
    add up and would spoil a good initialization, so the rate is divided by `latent_dim / 4`.
    """
    step_count, peak_rate = int(settings.steps), settings.learning_rate
    if settings.is_initialized_near_optimum:
        peak_rate /= max(1, latent_dim / 4)
    kl_weight = np.minimum(1, step / max(1, settings.kl_warmup * step_count))
    if settings.schedule == "exponential":
        return peak_rate * EXPONENTIAL_DECAY ** (step - 1), kl_weight
    warmup = np.minimum(1, step / (WARMUP_FRACTION * step_count))
    decay = 0.5 + 0.5 * np.cos(np.pi * (step - 1) / step_count)
    return peak_rate * warmup * decay, kl_weight


def build_step_inputs(
    plan: TrainingPlan, settings: FitSettings, step: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Build one row of `StepInputs` per `step`, from standard normal `noise` (step, time, latent).

    Adam's step size and epsilon include its bias corrections.
    """
    step_inputs = plan.layout.step_inputs
    rows = np.zeros((len(step), step_inputs.size), np.float32)
    updates_per_step = step_inputs.step_size.rows
    learning_rate, kl_weight = plan.schedule(step, settings)
    update_count = 1 + (step[:, None] - 1) * updates_per_step + np.arange(updates_per_step)
    bias_correction = np.sqrt(1 - 0.999**update_count)
    step_inputs.kl_weight.view(rows)[:, 0, 0] = kl_weight
    step_inputs.step_size.view(rows)[..., 0] = (
        learning_rate[:, None] * bias_correction / (1 - 0.9**update_count)
    )
    step_inputs.epsilon.view(rows)[..., 0] = ADAM_EPSILON * bias_correction
    step_inputs.noise.view(rows)[:] = noise
    if plan.has_brownian_noise:
        step_inputs.noise[1:].view(rows)[:] *= np.sqrt(settings.solver_step)
    return rows


def generate_step_inputs(
    plan: TrainingPlan, settings: FitSettings, seeds: tuple[int, ...], stream: int, row_count: int
) -> Iterator[np.ndarray]:
    """Yield `row_count` rows of step inputs per seed, in chunks of device-independent size."""
    shape = plan.layout.shape
    chunk_length = max(1, _MAX_CHUNK_VALUES // (shape.frames * (shape.latent + 16)))
    for start in range(0, row_count, chunk_length):
        row_indices = range(start, min(row_count, start + chunk_length))
        yield np.stack(
            [_build_input_chunk(plan, settings, seed, stream, row_indices) for seed in seeds]
        )


@lru_cache(maxsize=48)
def _build_input_chunk(
    plan: TrainingPlan, settings: FitSettings, seed: int, stream: int, rows: range
) -> np.ndarray:
    size = len(rows), plan.layout.shape.frames, plan.layout.shape.latent
    noise = np.random.default_rng([seed, stream, rows.start]).standard_normal(size, np.float32)
    # antithetic pairs cancel first-order effects on the mean
    if stream == _EVALUATION_STREAM:
        noise[1::2] = -noise[:-1:2]
    return build_step_inputs(plan, settings, 1 + np.array(rows), noise)
