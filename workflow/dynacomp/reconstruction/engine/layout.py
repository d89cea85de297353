"""The offsets of a model's weights and activations in a fit's workspace."""

from typing import NamedTuple

from dynacomp.reconstruction.engine.program import (
    Arena,
    DiffusionWeights,
    DriftActivations,
    LinearLayer,
    Matrix,
)


class ModelShape(NamedTuple):
    """The sizes of a window and of the model that is fitted to it."""

    frames: int
    channels: int
    latent: int
    hidden: int
    context: int


class ModelWeights:
    """All trainable matrices, stored contiguously so that the optimizer makes a single pass.

    `matrices_by_name` is keyed by the parameter names of the torch module, with shapes (inputs,
    outputs) or (1, outputs). A parameter whose columns are in separate blocks has several matrices.
    """

    def __init__(self, arena: Arena, shape: ModelShape) -> None:
        self._arena, offset = arena, arena.size
        self.matrices_by_name: dict[str, list[Matrix]] = {}
        self.allocate_parameters(shape)
        self.flat = arena.get_span_from(offset)

    def allocate_parameters(self, shape: ModelShape) -> None:
        raise NotImplementedError

    def allocate_parameter(
        self, name: str, row_count: int, column_count: int, block_count: int = 1
    ) -> Matrix:
        """Allocate `name` as `block_count` aligned blocks of `row_count` by `column_count`."""
        block_width = self._arena.pad_width(column_count)
        matrix = self._arena.allocate_matrix(
            row_count, column_count if block_count == 1 else block_count * block_width
        )
        self.matrices_by_name[name] = [
            matrix.select_columns(i * block_width, column_count) for i in range(block_count)
        ]
        return matrix

    def allocate_layer(
        self, name: str, input_size: int, output_size: int, block_count: int = 1
    ) -> LinearLayer:
        weight = self.allocate_parameter(f"{name}.weight", input_size, output_size, block_count)
        return LinearLayer(
            weight, self.allocate_parameter(f"{name}.bias", 1, output_size, block_count)
        )


class SdeWeights(ModelWeights):
    def allocate_parameters(self, shape: ModelShape) -> None:
        _, channels, latent, hidden, context = shape
        allocate_parameter, allocate_layer = self.allocate_parameter, self.allocate_layer

        def allocate_drift(
            name: str, input_size: int
        ) -> tuple[LinearLayer, LinearLayer, LinearLayer]:
            return (
                allocate_layer(f"{name}.0", input_size, hidden),
                allocate_layer(f"{name}.2", hidden, hidden),
                allocate_layer(f"{name}.4", hidden, latent),
            )

        self.gru_input = allocate_layer("gru_input", channels, hidden, block_count=3)
        self.gru_state = allocate_layer("gru_state", hidden, hidden, block_count=3)
        self.context = allocate_layer("context", hidden, context)
        self.initial = allocate_layer("initial", context, latent, block_count=2)
        self.prior_mean = allocate_parameter("prior_mean", 1, latent)
        self.prior_log_std = allocate_parameter("prior_log_std", 1, latent)
        self.posterior = allocate_drift("posterior", latent + context)
        self.prior = allocate_drift("prior", latent)
        self.diffusion = DiffusionWeights(
            allocate_parameter("diffusion_inner", latent, hidden),
            allocate_parameter("diffusion_shift", latent, hidden),
            allocate_parameter("diffusion_outer", latent, hidden),
            allocate_parameter("diffusion_bias", 1, latent),
        )
        self.decoder = allocate_layer("decoder", latent, channels)


class StepInputs(NamedTuple):
    """Per-step inputs that all fits of one seed share, stored at the start of the workspace."""

    kl_weight: Matrix
    step_size: Matrix  # one row per weight update in a step
    epsilon: Matrix
    noise: Matrix  # (frames, latent)
    size: int


class WorkspaceLayout[W: ModelWeights]:
    """The buffers that every model's workspace holds. `d_x` is d(objective) / d(x)."""

    def __init__(
        self, shape: ModelShape, alignment: int, weights_class: type[W], update_count: int = 1
    ) -> None:
        frames, channels, latent, _, _ = self.shape = shape
        self.arena = arena = Arena(alignment)
        allocate = arena.allocate_matrix
        step_matrices = (
            allocate(1, 1),
            allocate(update_count, 1),
            allocate(update_count, 1),
            allocate(frames, latent),
        )
        self.step_inputs = StepInputs(*step_matrices, arena.size)
        self.one, self.dt, self.clip_norm, self.clip = (allocate(1, 1) for _ in range(4))
        self.observed, self.precision = allocate(frames, channels), allocate(1, channels)
        self.weights, self.d_weights = weights_class(arena, shape), weights_class(arena, shape)
        self.adam_mean, self.adam_square = (allocate(1, self.weights.flat.cols) for _ in range(2))
        self.total_residual = allocate(frames, channels)
        self.total_square = allocate(frames, channels)
        self.total_kl = allocate(frames, latent)

    @property
    def size(self) -> int:
        return self.arena.size


class SdeLayout(WorkspaceLayout[SdeWeights]):
    """A Latent SDE's buffers. The noise is a standard normal row, then Brownian increments."""

    def __init__(self, shape: ModelShape, alignment: int) -> None:
        super().__init__(shape, alignment, SdeWeights)
        frames, channels, latent, hidden, context = shape
        allocate = self.arena.allocate_matrix
        step_count = frames - 1
        gate_width = self.arena.pad_width(hidden)
        self.gru_inputs = allocate(frames, 3 * gate_width)
        self.gru_gates = allocate(frames, 4 * gate_width)
        self.states, self.d_states = allocate(frames + 1, hidden), allocate(frames, hidden)
        self.context, self.d_context = allocate(frames, context), allocate(frames, context)
        self.initial, self.d_initial = (
            allocate(1, 2 * self.arena.pad_width(latent)) for _ in range(2)
        )
        self.z, self.d_z = allocate(frames, latent), allocate(frames, latent)
        self.g, self.d_g = allocate(step_count, latent), allocate(step_count, latent)
        self.posterior, self.prior, self.d_posterior = (
            DriftActivations(
                allocate(step_count, hidden),
                allocate(step_count, hidden),
                allocate(step_count, latent),
            )
            for _ in range(3)
        )
        self.d_prior = self.d_posterior._replace(drift=allocate(step_count, latent))
        self.decoded = allocate(frames, channels)

    def split_mean_and_log_std(self, initial: Matrix) -> list[Matrix]:
        return [
            initial.select_columns(offset, self.shape.latent) for offset in (0, initial.cols // 2)
        ]
