"""Encode a program as a table of integers, and read a row's operands in a kernel."""

from dataclasses import astuple
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.cpu.simd import LANE_COUNT
from dynacomp.reconstruction.engine.cpu.vectors import (
    INDEX_TYPE,
    MATRIX_FIELDS,
    MATRIX_REF_TYPE,
    BlockPointer,
    define_intrinsic,
)
from dynacomp.reconstruction.engine.program import Arena, KernelCall, KernelName, Matrix, Program

# A call is a table row: its opcode (the index in this tuple), then the fields of its operands.
KERNELS = (*KernelName, *formulas.ELEMENTWISE_FORMULAS)
MAX_OPERANDS = 23
# Indices of operands that may be transposed, but that the kernel reads with vector loads.
_ROW_MAJOR_OPERANDS: dict[object, tuple[int, ...]] = {
    KernelName.MATMUL: (2,),
    KernelName.GRU_BACKWARD: (4,),
    KernelName.SDE_BACKWARD: (12, 13, 14),
}


@lru_cache(maxsize=64)
def assemble_program(program: Program, size: int) -> tuple[np.ndarray, int]:
    """Encode `program` as a table for `replay_program`; also return the workspace size it needs.

    Scratch space follows the first `size` values: a row of zeros, then row-major copies of the
    transposed operands of one call.
    """
    max_width = max(
        call.operands[0].cols for call in program.calls if call.kernel == KernelName.MATMUL
    )
    arena = Arena(LANE_COUNT, size)
    zero_row = Matrix(arena.allocate_matrix(1, max_width).offset, 1, max_width, stride=0)
    calls, required_size = [], arena.size
    for kernel, operands in program.calls:
        scratch, row_major = Arena(LANE_COUNT, arena.size), list(operands)
        for i in _ROW_MAJOR_OPERANDS.get(kernel, ()):
            if (operand := operands[i]).step != 1:
                row_major[i] = scratch.allocate_matrix(
                    scratch.pad_width(operand.rows), operand.cols
                )[: operand.rows]
                calls.append(KernelCall(KernelName.TRANSPOSE, (row_major[i], operand.T)))
        if kernel == KernelName.MATMUL and len(row_major) == 3:
            row_major.append(zero_row)
        calls.append(KernelCall(kernel, tuple(row_major)))
        required_size = max(required_size, scratch.size)
    table = np.zeros((len(calls), 1 + MAX_OPERANDS * len(MATRIX_FIELDS)), np.int64)
    for row, (kernel, operands) in zip(table, calls, strict=True):
        fields = [
            KERNELS.index(kernel),
            *(field for operand in operands for field in astuple(operand)),
        ]
        row[: len(fields)] = fields
    return table, required_size


def emit_row(builder: ir.IRBuilder, call: ir.Value, operand_count: int) -> list[ir.Value]:
    """Emit loading the fields of the first `operand_count` operands of the row at `call`."""
    row = builder.inttoptr(call, INDEX_TYPE.as_pointer())
    columns = range(1, 1 + operand_count * len(MATRIX_FIELDS))
    return [builder.load(builder.gep(row, [INDEX_TYPE(column)])) for column in columns]


def emit_operands(
    builder: ir.IRBuilder, memory: ir.Value, fields: list[ir.Value]
) -> tuple[BlockPointer, ...]:
    """Emit the operands that `fields` describe, in the workspace at the address `memory`."""
    workspace = builder.inttoptr(memory, ir.FloatType().as_pointer())
    structs = (
        cgutils.make_anonymous_struct(builder, [builder.gep(workspace, [offset]), *sizes])
        for offset, *sizes in batched(fields, len(MATRIX_FIELDS))
    )
    return tuple(BlockPointer(builder, struct) for struct in structs)


def define_operand_reader(operand_count: int) -> Any:
    """Define the intrinsic `read(memory, call)`, which returns a tuple of matrices."""
    return define_intrinsic(types.UniTuple(MATRIX_REF_TYPE, operand_count))(
        lambda builder, memory, call: emit_operands(
            builder, memory, emit_row(builder, call, operand_count)
        )
    )
