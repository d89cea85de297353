"""The interface between a model and a device: a workspace and a small set of kernels.

Each fit owns one flat float32 workspace, and a `Matrix` is a strided view of it. A model is written
once, as calls on a `Program`, which only records them. A device replays the program for every fit
at every training step.

Rows are padded to the device's alignment. A kernel may compute in the padding or mask it, provided
that the padding of weights and of gradients stays zero.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import numpy as np


@dataclass(frozen=True)
class Matrix:
    """Element (i, j) is at `offset + i * stride + j * step` in a fit's workspace."""

    offset: int
    rows: int
    cols: int
    stride: int
    step: int = 1

    @property
    def T(self) -> "Matrix":
        return Matrix(self.offset, self.cols, self.rows, self.step, self.stride)

    def __getitem__(self, rows: slice) -> "Matrix":
        start_row, stop, _ = rows.indices(self.rows)
        return replace(self, offset=self.offset + start_row * self.stride, rows=stop - start_row)

    def select_columns(self, first: int, count: int) -> "Matrix":
        return replace(self, offset=self.offset + first * self.step, cols=count)

    def broadcast_rows(self, row_count: int) -> "Matrix":
        """Return this matrix if it has `row_count` rows; otherwise broadcast its single row."""
        return self if self.rows == row_count else replace(self, rows=row_count, stride=0)

    def view(self, memory: np.ndarray) -> np.ndarray:
        """Return a (fit, rows, cols) view of this matrix in the workspaces `memory` (fit, size)."""
        strides = (memory.strides[0], self.stride * memory.itemsize, self.step * memory.itemsize)
        shape = (len(memory), self.rows, self.cols)
        return np.ndarray(shape, memory.dtype, memory, self.offset * memory.itemsize, strides)


class Arena:
    """A bump allocator of aligned matrices within a workspace."""

    def __init__(self, alignment: int, size: int = 0) -> None:
        self.alignment = alignment
        self.size = size

    def pad_width(self, column_count: int) -> int:
        return -(-column_count // self.alignment) * self.alignment

    def allocate_matrix(self, row_count: int, column_count: int) -> Matrix:
        stride = self.pad_width(column_count)
        if row_count > 1 and stride % 64 == 0:
            # avoids cache-set conflicts along a column
            stride += max(16, self.alignment)
        matrix = Matrix(self.size, row_count, column_count, stride)
        self.size += self.pad_width(-(-row_count * stride // 16) * 16)
        return matrix

    def get_span_from(self, offset: int) -> Matrix:
        """Return everything allocated from `offset` onwards, as one row."""
        return Matrix(offset, 1, self.size - offset, self.size - offset)


class LinearLayer(NamedTuple):
    """The affine map x -> x @ weight + bias."""

    weight: Matrix  # (inputs, outputs)
    bias: Matrix  # (1, outputs)


class DiffusionWeights(NamedTuple):
    """A network for each latent dimension l, with a row of each (L, H) matrix and a (1, L) bias.

    g[l] = sigmoid(sum(outer[l] * softplus(inner[l] * z[l] + shift[l])) + bias[l])
    """

    inner: Matrix
    shift: Matrix
    outer: Matrix
    bias: Matrix


class DriftActivations(NamedTuple):
    """A drift network's two hidden layers (T - 1, H), after softplus, and its output (T - 1, L).

    As derivatives, `first` and `second` are with respect to the layers before softplus.
    """

    first: Matrix
    second: Matrix
    drift: Matrix


class KernelName(StrEnum):
    """The kernels other than element-wise formulas. Only the CPU backend inserts `TRANSPOSE`."""

    MATMUL = "matmul"
    TRANSPOSE = "transpose"
    SOFTPLUS = "softplus"
    CLIP_SCALE = "compute_clip_scale"
    GRU_FORWARD = "gru_forward"
    GRU_BACKWARD = "gru_backward"
    SDE_FORWARD = "sde_forward"
    SDE_BACKWARD = "sde_backward"


class KernelCall(NamedTuple):
    """A kernel or formula, and the recording method's matrix arguments as a flat tuple."""

    kernel: KernelName | Callable[..., Any]
    operands: tuple[Matrix, ...]


class Program:
    """A record of kernel calls. Each method's docstring is that kernel's contract.

    T is the number of frames, H the hidden size and L the latent dimension. The GRU's gates lie
    side by side in blocks of P columns, P being H padded. A name `d_x` is d(objective) / d(x).
    """

    def __init__(self) -> None:
        self.calls: list[KernelCall] = []

    def matmul(self, out: Matrix, a: Matrix, b: Matrix, addend: Matrix | None = None) -> None:
        """out = addend + a @ b. `addend` may be `out`, a broadcast row, or None (not recorded).

        `a` and `b` may be transposed, and `a` may have strides of zero.
        """
        addends = [] if addend is None else [addend.broadcast_rows(out.rows)]
        self._record_call(KernelName.MATMUL, out, a, b, *addends)

    def softplus(self, x: Matrix) -> None:
        """x = log(1 + exp(x))."""
        self._record_call(KernelName.SOFTPLUS, x)

    def apply(self, formula: Callable[..., Any], inputs: list[Matrix], *outputs: Matrix) -> None:
        """outputs = formula(*inputs), element-wise; see `formulas`. Outputs may alias inputs."""
        self._record_call(formula, *(x.broadcast_rows(outputs[0].rows) for x in inputs), *outputs)

    def compute_clip_scale(self, out: Matrix, gradient: Matrix, max_norm: Matrix) -> None:
        """out (1, 1) = min(1, limit / norm(gradient)), or NaN if the norm is not finite."""
        self._record_call(KernelName.CLIP_SCALE, out, gradient, max_norm)

    def gru_forward(
        self, states: Matrix, gates: Matrix, inputs: Matrix, layer: LinearLayer
    ) -> None:
        """Run torch's GRU backwards in time from states[T] = 0.

        `inputs` (T, 3P) are the projected frames, and `layer` (H, 3P) is the recurrent one. Fills
        `states` (T + 1, H), and `gates` (T, 4P) with the rest of what `formulas.gru_cell` returns.
        """
        self._record_call(KernelName.GRU_FORWARD, states, gates, inputs, *layer)

    def gru_backward(
        self, d_states: Matrix, gates: Matrix, d_inputs: Matrix, states: Matrix, weight_t: Matrix
    ) -> None:
        """Backpropagate `gru_forward`, given each state's direct gradient in `d_states` (T, H).

        Fills `d_inputs` (T, 3P), and overwrites the first 3P columns of `gates` with the gradient
        of the recurrent layer's output. `weight_t` is that layer's transposed weight. `d_states`
        may be overwritten.
        """
        self._record_call(KernelName.GRU_BACKWARD, d_states, gates, d_inputs, states, weight_t)

    def sde_forward(
        self,
        path: tuple[Matrix, Matrix, Matrix, Matrix],
        activations: DriftActivations,
        layers: tuple[Matrix, LinearLayer, LinearLayer],
        diffusion: DiffusionWeights,
    ) -> None:
        """Integrate by Euler-Maruyama from z[0]: z[t + 1] = z[t] + dt * drift[t] + g[t] * dw[t].

        `path` is z (T, L), g (T - 1, L), dw (T - 1, L) and dt (1, 1). `layers` are the weight from
        z to the first hidden layer, then the second and last layers. On entry `activations.first`
        holds the context's contribution to the first layer, with its bias. Fills z[1:], g and
        `activations`.
        """
        self._record_call(
            KernelName.SDE_FORWARD,
            *path,
            *activations,
            layers[0],
            *layers[1],
            *layers[2],
            *diffusion,
        )

    def sde_backward(
        self,
        path: tuple[Matrix, Matrix, Matrix, Matrix],
        d_path: tuple[Matrix, Matrix],
        activations: tuple[DriftActivations, DriftActivations],
        weights_t: tuple[Matrix, Matrix, Matrix],
        diffusions: tuple[DiffusionWeights, DiffusionWeights],
    ) -> None:
        """Backpropagate `sde_forward`. `activations` and `diffusions` are (value, gradient) pairs.

        On entry `d_path` (d_z, d_g) and the drift's gradient hold direct derivatives. On exit
        d_z[0] and the gradients in both pairs hold total derivatives; the rest of `d_path` may be
        overwritten. `weights_t` are the three layers' transposed weights.
        """
        network_operands = (
            *activations[0],
            *activations[1],
            *weights_t,
            *diffusions[0],
            *diffusions[1],
        )
        self._record_call(KernelName.SDE_BACKWARD, *path, *d_path, *network_operands)

    def _record_call(self, kernel: KernelName | Callable[..., Any], *operands: Matrix) -> None:
        self.calls.append(KernelCall(kernel, operands))


class Workspaces(Protocol):
    """The zero-initialized memory of a batch of fits on a device.

    A device module provides `allocate_workspaces(fit_count, size)`, `ALIGNMENT`, and
    `compute_batch_size(size)`, the number of fits to hold at once.
    """

    def write(self, matrix: Matrix, values: np.ndarray) -> None:
        """Set `matrix` from `values`, which broadcast to (fit, rows, cols)."""

    def read(self, matrix: Matrix) -> np.ndarray:
        """Return a (fit, rows, cols) copy of `matrix`."""

    def run(self, program: Program, step_inputs: np.ndarray) -> None:
        """Copy each row of `step_inputs` to the start of every workspace and replay `program`.

        With shape (group, row, value), the fits are split into equal consecutive groups, each with
        its own rows. A device may return before it has finished; `read` waits for it.
        """
