"""The variational autoencoder of section VIII.4 and its gradient, as calls of the engine's kernels.

    encoder     q(z | x) = N(mean(h), exp(log_std(h))^2), h = two LeakyReLU layers of the frame x
    decoder     two LeakyReLU layers of z, then a linear one
    objective   sum(precision * (decoder(z) - x)^2) / 2 + KL(q || N(0, 1))

One replay of the training program is a pass over the window, in up to eight minibatches of at most
32 frames where that is enough. Minibatch k of K is every K-th frame from k, so it spans the window.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.layout import ModelShape, ModelWeights, WorkspaceLayout
from dynacomp.reconstruction.engine.program import Matrix, Program
from dynacomp.reconstruction.engine.training import (
    TrainingPlan,
    record_adam_update,
    record_layer_gradient,
)
from dynacomp.reconstruction.settings import FitSettings

FINAL_LEARNING_RATE_FRACTION = 0.03  # reached at the last step
MINIBATCH_FRAMES, MAX_MINIBATCHES = 32, 8
LAYER_NAMES = ("encoder1", "encoder2", "mean", "log_std", "decoder1", "decoder2", "output")
LAYER_INPUTS = ("frames", "encoder1", "encoder2", "encoder2", "z", "decoder1", "decoder2")
HIDDEN_LAYERS = ("encoder1", "encoder2", "decoder1", "decoder2")

NamedMatrices = dict[str, Matrix]


def count_minibatches(frame_count: int) -> int:
    return min(-(-frame_count // MINIBATCH_FRAMES), MAX_MINIBATCHES)


def get_layer_widths(shape: ModelShape) -> dict[str, int]:
    latent_widths = dict.fromkeys(("mean", "log_std", "z"), shape.latent)
    return dict.fromkeys(HIDDEN_LAYERS, shape.hidden) | latent_widths | {"output": shape.channels}


class VaeWeights(ModelWeights):
    def allocate_parameters(self, shape: ModelShape) -> None:
        width = get_layer_widths(shape) | {"frames": shape.channels}
        self.layers = {
            name: self.allocate_layer(name, width[source], width[name])
            for name, source in zip(LAYER_NAMES, LAYER_INPUTS, strict=True)
        }


class VaeLayout(WorkspaceLayout[VaeWeights]):
    def __init__(self, shape: ModelShape, alignment: int) -> None:
        super().__init__(shape, alignment, VaeWeights, count_minibatches(shape.frames))
        allocate, frames = self.arena.allocate_matrix, shape.frames
        self.values = {
            name: allocate(frames, width) for name, width in get_layer_widths(shape).items()
        }
        self.d_values = {
            name: allocate(frames, width) for name, width in get_layer_widths(shape).items()
        }
        self.zero, self.unused = allocate(1, shape.latent), allocate(frames, shape.latent)

    def select_minibatch(self, batch_index: int, batch_count: int) -> NamedMatrices:
        """Return buffers, frames and noise for frames `batch_index::batch_count`."""
        row_count = len(range(batch_index, self.observed.rows, batch_count))
        inputs = {"frames": self.observed, "noise": self.step_inputs.noise}
        selected = {
            name: replace(x[batch_index:], rows=row_count, stride=batch_count * x.stride)
            for name, x in inputs.items()
        }
        return selected | {name: matrix[:row_count] for name, matrix in self.values.items()}


@lru_cache(maxsize=16)
def record_plan(shape: ModelShape, alignment: int) -> TrainingPlan:
    """Record the training and evaluation programs for `shape`."""
    layout, training, evaluation = VaeLayout(shape, alignment), Program(), Program()
    for batch_index in range(batch_count := count_minibatches(shape.frames)):
        values = layout.select_minibatch(batch_index, batch_count)
        _record_forward(training, layout, values)
        _record_backward(training, layout, values)
        record_adam_update(training, layout, batch_index)
    values, residuals = layout.select_minibatch(0, 1), (layout.total_residual, layout.total_square)
    _record_forward(evaluation, layout, values)
    evaluation.apply(
        formulas.add_residual, [*residuals, values["output"], layout.observed], *residuals
    )
    evaluation.apply(
        formulas.add_gaussian_kl,
        [layout.total_kl, *_get_gaussian_operands(layout, values)],
        layout.total_kl,
    )
    return TrainingPlan(layout, training, Program(), evaluation, _compute_schedule)


def _compute_schedule(step: np.ndarray, settings: FitSettings) -> tuple[np.ndarray, np.ndarray]:
    progress_fraction = (step - 1) / int(settings.steps)
    return settings.learning_rate * FINAL_LEARNING_RATE_FRACTION**progress_fraction, np.ones(
        len(step)
    )


def _record_forward(program: Program, layout: VaeLayout, values: NamedMatrices) -> None:
    for name, source in zip(LAYER_NAMES, LAYER_INPUTS, strict=True):
        if source == "z":
            program.apply(
                formulas.sample_gaussian,
                [values["mean"], values["log_std"], values["noise"]],
                values["z"],
            )
        program.matmul(values[name], values[source], *layout.weights.layers[name])
        if name in HIDDEN_LAYERS:
            program.apply(formulas.leaky_relu, [values[name]], values[name])


def _record_backward(program: Program, layout: VaeLayout, values: NamedMatrices) -> None:
    """Record backpropagation. `mean` and `log_std` share an input, so their gradients add."""
    rows = values["frames"].rows
    d_values = {name: matrix[:rows] for name, matrix in layout.d_values.items()}
    program.apply(
        formulas.nll_backward,
        [values["output"], values["frames"], layout.precision],
        d_values["output"],
    )
    for name, source in zip(LAYER_NAMES[::-1], LAYER_INPUTS[::-1], strict=True):
        if name in HIDDEN_LAYERS:
            program.apply(
                formulas.leaky_relu_backward, [d_values[name], values[name]], d_values[name]
            )
        record_layer_gradient(
            program, layout, layout.d_weights.layers[name], values[source], d_values[name]
        )
        if source != "frames":
            accumulated = d_values[source] if name == "mean" else None
            program.matmul(
                d_values[source], d_values[name], layout.weights.layers[name].weight.T, accumulated
            )
        if source == "z":
            inputs = [
                d_values["z"],
                values["noise"],
                *_get_gaussian_operands(layout, values),
                layout.one,
            ]
            discarded_gradient = layout.unused[:rows]
            outputs = d_values["mean"], d_values["log_std"], discarded_gradient, discarded_gradient
            program.apply(formulas.sample_gaussian_backward, inputs, *outputs)


def _get_gaussian_operands(layout: VaeLayout, values: NamedMatrices) -> list[Matrix]:
    return [values["mean"], values["log_std"], layout.zero, layout.zero]
