"""Weights of a recurrence: held in registers for all frames, or streamed if too large.

`prepare_weight` returns a tensor if `IN_REGISTERS`. Otherwise it returns the matrix itself, from
which the other functions read `STREAMED_ROWS` rows at a time through the cache.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from dynacomp.reconstruction.engine.cuda.blocks import (
    DeviceMatrix,
    Tensor,
    Tuple,
    load_block,
    transpose_matrix,
)
from dynacomp.reconstruction.engine.cuda.parallel import softplus

Weight: TypeAlias = tl.core.base_value  # a tensor or a `DeviceMatrix`
STREAMED_ROWS = tl.constexpr(16)


@triton.jit
def prepare_weight(
    matrix: DeviceMatrix, ROWS: tl.constexpr, COLS: tl.constexpr, IN_REGISTERS: tl.constexpr
) -> Weight:
    return (
        load_block(matrix, tl.arange(0, ROWS)[:, None], tl.arange(0, COLS)[None, :])
        if IN_REGISTERS
        else matrix
    )


@triton.jit
def multiply_vector(
    x: Tensor, weight: Weight, COLS: tl.constexpr, IN_REGISTERS: tl.constexpr
) -> Tensor:
    """Return x @ weight, for a vector `x`."""
    if IN_REGISTERS:
        terms = x[:, None] * weight
    else:
        terms = tl.zeros((STREAMED_ROWS, COLS), tl.float32)
        for start_index in range(0, weight.rows, STREAMED_ROWS):
            k = start_index + tl.arange(0, STREAMED_ROWS)
            factors = tl.gather(x, k % x.shape[0], 0)
            terms += factors[:, None] * load_block(weight, k[:, None], tl.arange(0, COLS)[None, :])
    return tl.sum(terms, 0)


@triton.jit
def prepare_diffusion(
    diffusion: Tuple, H: tl.constexpr, L: tl.constexpr, IN_REGISTERS: tl.constexpr
) -> Tuple:
    """Prepare the `inner`, `shift` and `outer` weights of `diffusion`, each as (H, L)."""
    return (
        prepare_weight(transpose_matrix(diffusion[0]), H, L, IN_REGISTERS),
        prepare_weight(transpose_matrix(diffusion[1]), H, L, IN_REGISTERS),
        prepare_weight(transpose_matrix(diffusion[2]), H, L, IN_REGISTERS),
    )


@triton.jit
def sum_diffusion_terms(
    TERM: tl.constexpr, z: Tensor, diffusion: Tuple, IN_REGISTERS: tl.constexpr
) -> Tensor:
    """Sum TERM(z, inner, shift, outer) over each latent dimension's hidden units."""
    if IN_REGISTERS:
        terms = TERM(z[None, :], diffusion[0], diffusion[1], diffusion[2])
    else:
        terms = tl.zeros((STREAMED_ROWS, z.shape[0]), tl.float32)
        j = tl.arange(0, z.shape[0])[None, :]
        for start_index in range(0, diffusion[0].rows, STREAMED_ROWS):
            k = (start_index + tl.arange(0, STREAMED_ROWS))[:, None]
            terms += TERM(
                z[None, :],
                load_block(diffusion[0], k, j),
                load_block(diffusion[1], k, j),
                load_block(diffusion[2], k, j),
            )
    return tl.sum(terms, 0)


@triton.jit
def compute_logit_term(z: Tensor, inner: Tensor, shift: Tensor, outer: Tensor) -> Tensor:
    return outer * softplus(inner * z + shift)[0]


@triton.jit
def compute_slope_term(z: Tensor, inner: Tensor, shift: Tensor, outer: Tensor) -> Tensor:
    """Return the derivative of `compute_logit_term` with respect to `z`."""
    return outer * inner * tl.sigmoid(inner * z + shift)
