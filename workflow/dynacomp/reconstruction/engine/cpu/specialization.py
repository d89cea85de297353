"""Compile each recurrence twice: for any sizes, and with those of the default model as constants.

A step of a recurrence is so short that, with sizes known only at run time, most of its instructions
would compute addresses and count loops.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dynacomp.reconstruction.engine.cpu.simd import LANE_COUNT
from dynacomp.reconstruction.engine.cpu.tables import (
    KERNELS,
    assemble_program,
    define_operand_reader,
    emit_operands,
    emit_row,
)
from dynacomp.reconstruction.engine.cpu.vectors import (
    INDEX_TYPE,
    MATRIX_FIELDS,
    MATRIX_REF_TYPE,
    BlockPointer,
    compile_kernel,
    define_intrinsic,
)
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.program import KernelName
from dynacomp.reconstruction.methods.latent_sde_model import record_plan
from dynacomp.reconstruction.settings import FitSettings


def _assemble_default_model(frame_count: int, latent_dim: int) -> np.ndarray:
    shape = ModelShape(frame_count, frame_count, latent_dim, *FitSettings().get_widths(latent_dim))
    plan = record_plan(shape, LANE_COUNT)
    return assemble_program(plan.train, plan.layout.size)[0]


# Every field of a default model's table lies between its values in the smallest and largest one.
TABLE_BOUNDS = np.array([_assemble_default_model(2, 1), _assemble_default_model(10**6, LANE_COUNT)])


def specialize_scan(name: KernelName, scan: Callable[..., None], operand_count: int) -> Any:
    """Return the kernel `run(memory, call)`, which chooses between two inlined copies of `scan`."""
    row_index = TABLE_BOUNDS[0, :, 0].tolist().index(KERNELS.index(name))
    bounds = TABLE_BOUNDS[:, row_index, 1 : 1 + operand_count * len(MATRIX_FIELDS)].T.tolist()

    def emit_clamped_row(builder: ir.IRBuilder, call: ir.Value) -> list[ir.Value]:
        fields = []
        for field, (low, high) in zip(emit_row(builder, call, operand_count), bounds, strict=True):
            for comparison, bound in (("<", INDEX_TYPE(low)), (">", INDEX_TYPE(high))):
                field = builder.select(builder.icmp_signed(comparison, field, bound), bound, field)
            fields.append(field if low < high else INDEX_TYPE(low))
        return fields

    @define_intrinsic(types.boolean)
    def is_within_bounds(builder: ir.IRBuilder, call: ir.Value) -> ir.Value:
        pairs = zip(
            emit_row(builder, call, operand_count), emit_clamped_row(builder, call), strict=True
        )
        return reduce(builder.and_, (builder.icmp_signed("==", *pair) for pair in pairs))

    @define_intrinsic(types.UniTuple(MATRIX_REF_TYPE, operand_count))
    def read_bounded_operands(
        builder: ir.IRBuilder, memory: ir.Value, call: ir.Value
    ) -> tuple[BlockPointer, ...]:
        return emit_operands(builder, memory, emit_clamped_row(builder, call))

    read_operands = define_operand_reader(operand_count)

    @compile_kernel
    def run_scan(memory: int, call: int) -> None:
        if is_within_bounds(call):
            scan(*read_bounded_operands(memory, call))
        else:
            scan(*read_operands(memory, call))

    return run_scan
