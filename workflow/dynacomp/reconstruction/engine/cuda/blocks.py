"""Matrices for Triton kernels, with sizes known only at run time.

Every kernel takes `memory` (the workspaces), `size` (the length of each) and `call` (the fields of
its operands). Sizes are read from `call`, so one compiled kernel serves windows of any shape. The
grid's second axis indexes the fit, and a program addresses only that fit's workspace.

All kernels leave the padding of a row at zero.
"""

from typing import Any, NamedTuple, TypeAlias

import triton
import triton.language as tl

# Triton evaluates annotations, and accepts only its own types.
Tensor: TypeAlias = tl.tensor
Tuple: TypeAlias = tl.tuple
VECTOR_WIDTH = tl.constexpr(4)  # the floats in the widest load


class DeviceMatrix(NamedTuple):
    """A `Matrix`, with the address of its workspace."""

    workspace: Any
    offset: Any
    rows: Any
    cols: Any
    stride: Any
    step: Any


@triton.jit
def make_range(first: tl.constexpr, stop: tl.constexpr) -> Tuple:
    """Return `range(first, stop)` as a tuple, the only iterable of a Triton comprehension."""
    numbers: Tuple = ()
    for n in tl.static_range(first, stop):
        numbers += (n,)
    return numbers


@triton.jit
def read_operand(memory: Tensor, size: Tensor, call: Tensor, index: Tensor) -> DeviceMatrix:
    pointer = call + 5 * index
    workspace = memory + tl.program_id(1).to(tl.int64) * size
    return DeviceMatrix(
        workspace,
        tl.load(pointer),
        tl.load(pointer + 1),
        tl.load(pointer + 2),
        tl.load(pointer + 3),
        tl.load(pointer + 4),
    )


@triton.jit
def read_operands(
    memory: Tensor, size: Tensor, call: Tensor, first: tl.constexpr, stop: tl.constexpr
) -> Tuple:
    return [read_operand(memory, size, call, index) for index in make_range(first, stop)]


@triton.jit
def transpose_matrix(matrix: DeviceMatrix) -> DeviceMatrix:
    return DeviceMatrix(
        matrix.workspace, matrix.offset, matrix.cols, matrix.rows, matrix.step, matrix.stride
    )


@triton.jit
def select_columns(matrix: DeviceMatrix, first: Tensor, count: Tensor) -> DeviceMatrix:
    return DeviceMatrix(
        matrix.workspace,
        matrix.offset + first * matrix.step,
        matrix.rows,
        count,
        matrix.stride,
        matrix.step,
    )


@triton.jit
def load_block(matrix: DeviceMatrix, i: Tensor, j: Tensor) -> Tensor:
    """Load matrix[i, j] for broadcastable indices, with zero outside the matrix."""
    is_in_bounds = (i >= 0) & (i < matrix.rows) & (j < matrix.cols)
    return tl.load(
        matrix.workspace + (matrix.offset + i * matrix.stride + j * matrix.step),
        is_in_bounds,
        other=0.0,
    )


@triton.jit
def store_block(matrix: DeviceMatrix, i: Tensor, j: Tensor, values: Tensor) -> None:
    is_in_bounds = (i < matrix.rows) & (j < matrix.cols)
    tl.store(
        matrix.workspace + (matrix.offset + i * matrix.stride + j * matrix.step),
        values,
        is_in_bounds,
    )


@triton.jit
def load_vectors(matrix: DeviceMatrix, i: Tensor, j: Tensor) -> Tensor:
    """Like `load_block`, but vectorized and including padding; rows must be aligned."""
    pointer, is_in_bounds = _locate_vectors(matrix, i, j)
    return tl.load(pointer, is_in_bounds, other=0.0)


@triton.jit
def store_vectors(matrix: DeviceMatrix, i: Tensor, j: Tensor, values: Tensor) -> None:
    pointer, is_in_bounds = _locate_vectors(matrix, i, j)
    tl.store(pointer, tl.where(j < matrix.cols, values, 0.0), is_in_bounds)


@triton.jit
def _locate_vectors(matrix: DeviceMatrix, i: Tensor, j: Tensor) -> Tuple:
    """Return pointers and a mask. Dividing and multiplying proves alignment to the compiler."""
    row = (matrix.offset // VECTOR_WIDTH + i * (matrix.stride // VECTOR_WIDTH)) * VECTOR_WIDTH
    padded = (matrix.cols + (VECTOR_WIDTH - 1)) // VECTOR_WIDTH * VECTOR_WIDTH
    return matrix.workspace + (row + j), (i < matrix.rows) & (j < padded)
