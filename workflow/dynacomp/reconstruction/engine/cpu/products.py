"""Matrix products for matrices that fit in a cache, where a BLAS call would be mostly overhead."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dynacomp.reconstruction.engine.cpu.simd import FLOAT_VECTOR, LANE_COUNT, SimdVector
from dynacomp.reconstruction.engine.cpu.vectors import (
    INDEX_TYPE,
    BlockPointer,
    MatrixRef,
    compile_inline,
    compile_kernel,
    define_intrinsic,
    emit_loop,
    slice_from,
)

# Twelve accumulators, two vectors of b and one element of a fill AVX2's sixteen registers.
_TILE_ROWS = 6


def _emit_tile(
    builder: ir.IRBuilder, row_count: int, vector_count: int, *operands: BlockPointer
) -> None:
    out, a, b, addend = operands
    cells = [(i, v * LANE_COUNT) for i in range(row_count) for v in range(vector_count)]
    accumulators = {cell: cgutils.alloca_once(builder, FLOAT_VECTOR) for cell in cells}
    for cell, slot in accumulators.items():
        builder.store(addend.load(*cell).value, slot)
    with emit_loop(builder, a.cols) as k:
        column, row = a.slice_from(0, k), b.slice_from(k, 0)
        for (i, j), slot in accumulators.items():
            term = column.splat(i, 0) * row.load(0, j)
            builder.store((term + builder.load(slot)).value, slot)
    for cell, slot in accumulators.items():
        out.store(*cell, SimdVector(builder, builder.load(slot)))


def _define_tile_kernel(vector_count: int) -> Any:
    """Define a kernel for the top left tile of out = addend + a @ b, accumulated in registers."""

    def emit(builder: ir.IRBuilder, rows: ir.Value, *operands: BlockPointer) -> None:
        for row_count in range(1, _TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", rows, INDEX_TYPE(row_count))):
                _emit_tile(builder, row_count, vector_count, *operands)

    return define_intrinsic(types.none)(emit)


def _define_row_kernel(vector_count: int, chain_count: int) -> Any:
    """Define a kernel for the first `vector_count` vectors of the row out = addend + x @ b.

    The rows of b are dealt to `chain_count` sets of accumulators, whose additions then overlap.
    """

    def emit(builder: ir.IRBuilder, *operands: BlockPointer) -> None:
        out, x, b, addend = operands
        columns = range(0, vector_count * LANE_COUNT, LANE_COUNT)
        chains = [
            {
                j: cgutils.alloca_once_value(builder, FLOAT_VECTOR([-0.0] * LANE_COUNT))
                for j in columns
            }
            for _ in range(chain_count)
        ]

        def accumulate_row(chain: dict[int, ir.Value], k: ir.Value) -> None:
            factor = x.splat(0, k)
            for j, slot in chain.items():
                builder.store((factor * b.load(k, j) + builder.load(slot)).value, slot)

        for j in columns:
            builder.store(addend.load(0, j).value, chains[0][j])
        remainder = builder.urem(b.rows, INDEX_TYPE(chain_count))
        blocked_rows = builder.sub(b.rows, remainder)
        with emit_loop(builder, blocked_rows, chain_count) as first:
            for offset, chain in enumerate(chains):
                accumulate_row(chain, builder.add(first, INDEX_TYPE(offset)))
        with emit_loop(builder, remainder) as offset:
            accumulate_row(chains[0], builder.add(blocked_rows, offset))
        for j in columns:
            sums = [SimdVector(builder, builder.load(chain[j])) for chain in chains]
            while len(sums) > 1:
                sums = [*sums[2:], sums[0] + sums[1]]
            out.store(0, j, sums[0])

    return define_intrinsic(types.none)(emit)


_multiply_wide_tile, _multiply_narrow_tile = _define_tile_kernel(2), _define_tile_kernel(1)
_multiply_six_vectors = _define_row_kernel(6, 2)
_multiply_two_vectors = _define_row_kernel(2, 4)
_multiply_one_vector = _define_row_kernel(1, 4)


@compile_inline
def multiply_row(out: MatrixRef, x: MatrixRef, b: MatrixRef, addend: MatrixRef, t: int) -> None:
    """Compute row `t` of out = addend + x @ b; `x` and `addend` already point to their rows."""
    j = 0
    while j < b.cols:
        operands = slice_from(out, t, j), x, slice_from(b, 0, j), slice_from(addend, 0, j)
        if j + 5 * LANE_COUNT < b.cols:
            _multiply_six_vectors(*operands)
            j += 6 * LANE_COUNT
        elif j + LANE_COUNT < b.cols:
            _multiply_two_vectors(*operands)
            j += 2 * LANE_COUNT
        else:
            _multiply_one_vector(*operands)
            j += LANE_COUNT


@compile_kernel
def matmul(out: MatrixRef, a: MatrixRef, b: MatrixRef, addend: MatrixRef) -> None:
    """out = addend + a @ b, in near-equal row tiles that reuse each panel of `b` from L1 cache."""
    if out.rows == 1:
        multiply_row(out, a, b, addend, 0)
        return
    tile_count = (out.rows + _TILE_ROWS - 1) // _TILE_ROWS
    tile_height, remainder = divmod(out.rows, tile_count)
    for j in range(0, out.cols, 2 * LANE_COUNT):
        i = 0
        for tile in range(tile_count):
            rows = tile_height + (tile < remainder)
            operands = (
                slice_from(out, i, j),
                slice_from(a, i, 0),
                slice_from(b, 0, j),
                slice_from(addend, i, j),
            )
            if j + LANE_COUNT < out.cols:
                _multiply_wide_tile(rows, *operands)
            else:
                _multiply_narrow_tile(rows, *operands)
            i += rows


@define_intrinsic(types.none)
def _transpose_square(
    builder: ir.IRBuilder, out: BlockPointer, x: BlockPointer, row_count: ir.Value
) -> None:
    """Transpose a square tile by recursive block swaps. Rows from `row_count` on read as zero."""
    rows, zero = [], SimdVector(builder, 0.0)
    for i in range(LANE_COUNT):
        is_in_bounds = builder.icmp_signed("<", INDEX_TYPE(i), row_count)
        row = x.load(builder.select(is_in_bounds, INDEX_TYPE(i), INDEX_TYPE(0)), 0)
        rows.append(zero.wrap_value(builder.select(is_in_bounds, row.value, zero.value)))
    half_width = LANE_COUNT // 2
    while half_width:
        upper = [LANE_COUNT + j - half_width if j & half_width else j for j in range(LANE_COUNT)]
        lower_indices = [
            LANE_COUNT + j if j & half_width else j + half_width for j in range(LANE_COUNT)
        ]
        rows = [
            rows[i & ~half_width].shuffle_lanes(
                rows[i | half_width], lower_indices if i & half_width else upper
            )
            for i in range(LANE_COUNT)
        ]
        half_width //= 2
    for i, row in enumerate(rows):
        out.store(i, 0, row)


@compile_kernel
def transpose_matrix(out: MatrixRef, x: MatrixRef) -> None:
    """out = x.T. `out` must be padded to a multiple of `LANE_COUNT` in both dimensions."""
    for i in range(0, x.rows, LANE_COUNT):
        for j in range(0, x.cols, LANE_COUNT):
            _transpose_square(slice_from(out, j, i), slice_from(x, i, j), x.rows - i)
