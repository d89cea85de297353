"""Kernels that are parallel over frames: matmul, element-wise formulas and the gradient norm.

Triton may assign an element to several threads, and does not order one thread's store after
another's load. An in-place kernel therefore has a barrier between its loads and its stores.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from dynacomp.reconstruction.engine.cuda.blocks import (
    VECTOR_WIDTH,
    Tensor,
    Tuple,
    load_block,
    load_vectors,
    read_operand,
    read_operands,
    store_block,
    store_vectors,
    transpose_matrix,
)

TILE_DEPTH = tl.constexpr(16)  # along the inner dimension of a matmul
VECTORS_PER_PROGRAM = tl.constexpr(256)  #
NORM_CHUNK_SIZE = tl.constexpr(4096)  #


@cache
def compile_formula(formula: Callable[..., Any]) -> Any:
    """Wrap `formula` as a Triton function, in a namespace that resolves its annotations."""
    namespace = {"tl": tl, "__name__": formula.__module__}
    namespace |= dict.fromkeys(formula.__annotations__.values(), tl.tensor)
    return triton.jit(FunctionType(formula.__code__, namespace))


@triton.jit
def softplus(x: Tensor) -> Tuple:
    return (tl.maximum(x, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(x))),)


@triton.jit
def matmul(
    memory: Tensor,
    size: Tensor,
    call: Tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    A_VECTOR_AXIS: tl.constexpr,
    B_VECTOR_AXIS: tl.constexpr,
) -> None:
    """Compute one tile of out = addend + a @ b in IEEE float32 (Triton's default is TF32).

    `A_VECTOR_AXIS` and `B_VECTOR_AXIS` name the axis, if any, along which vector loads are valid.
    """
    out, a, b, addend = read_operands(memory, size, call, 0, 4)
    tiles_per_row = (out.cols + (COLS - 1)) // COLS
    i = (tl.program_id(0) // tiles_per_row * ROWS + tl.arange(0, ROWS))[:, None]
    j = (tl.program_id(0) % tiles_per_row * COLS + tl.arange(0, COLS))[None, :]
    accumulator = tl.zeros((ROWS, COLS), tl.float32)
    for start_index in range(0, a.cols, TILE_DEPTH):
        k = start_index + tl.arange(0, TILE_DEPTH)
        if A_VECTOR_AXIS == "rows":
            left = load_vectors(a, i, k[None, :])
        elif A_VECTOR_AXIS == "columns":
            left = load_vectors(transpose_matrix(a), k[None, :], i)
        else:
            left = load_block(a, i, k[None, :])
        right = (
            load_vectors(b, k[:, None], j)
            if B_VECTOR_AXIS == "rows"
            else load_block(b, k[:, None], j)
        )
        accumulator = tl.dot(left, right, accumulator, input_precision="ieee")
    accumulator += load_vectors(addend, i, j)
    tl.debug_barrier()
    store_vectors(out, i, j, accumulator)


@triton.jit
def apply_formula(
    memory: Tensor,
    size: Tensor,
    call: Tensor,
    FORMULA: tl.constexpr,
    INPUT_COUNT: tl.constexpr,
    SCALAR_MASK: tl.constexpr,
) -> None:
    """Apply `FORMULA` to a range of vectors. Bit n of `SCALAR_MASK` marks input n as a scalar."""
    vectors_per_row = (
        read_operand(memory, size, call, INPUT_COUNT).cols + (VECTOR_WIDTH - 1)
    ) // VECTOR_WIDTH
    vector = (tl.program_id(0) * VECTORS_PER_PROGRAM + tl.arange(0, VECTORS_PER_PROGRAM))[:, None]
    i = vector // vectors_per_row
    j = vector % vectors_per_row * VECTOR_WIDTH + tl.arange(0, VECTOR_WIDTH)[None, :]
    inputs: Tuple = ()
    for n in tl.static_range(INPUT_COUNT):
        if SCALAR_MASK >> n & 1:
            inputs += (load_block(read_operand(memory, size, call, n), 0, 0),)
        else:
            inputs += (load_vectors(read_operand(memory, size, call, n), i, j),)
    results = FORMULA(*inputs)
    tl.debug_barrier()
    for n in tl.static_range(len(results)):
        store_vectors(read_operand(memory, size, call, INPUT_COUNT + n), i, j, results[n])


@triton.jit
def compute_clip_scale(memory: Tensor, size: Tensor, call: Tensor) -> None:
    out, gradient, max_norm = read_operands(memory, size, call, 0, 3)
    squares = tl.zeros((NORM_CHUNK_SIZE,), tl.float32)
    for start_index in range(0, gradient.cols, NORM_CHUNK_SIZE):
        values = load_vectors(gradient, 0, start_index + tl.arange(0, NORM_CHUNK_SIZE))
        squares += values * values
    norm, threshold = tl.sqrt(tl.sum(squares, 0)), load_block(max_norm, 0, 0)
    scale = tl.where(norm > threshold, threshold / norm, 1.0)
    store_block(out, 0, 0, tl.where(norm < float("inf"), scale, float("nan")))
