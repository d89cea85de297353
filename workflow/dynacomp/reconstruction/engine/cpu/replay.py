"""The compiled loop that replays a program, and the key of its on-disk cache."""

import hashlib
import platform
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from dynacomp.jit import cached_njit
from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.cpu.products import matmul, transpose_matrix
from dynacomp.reconstruction.engine.cpu.scans import (
    gru_backward,
    gru_forward,
    sde_backward,
    sde_forward,
    softplus,
)
from dynacomp.reconstruction.engine.cpu.simd import CPU_FEATURES, LANE_COUNT
from dynacomp.reconstruction.engine.cpu.specialization import TABLE_BOUNDS, specialize_scan
from dynacomp.reconstruction.engine.cpu.tables import (
    KERNELS,
    MAX_OPERANDS,
    define_operand_reader,
    emit_operands,
    emit_row,
)
from dynacomp.reconstruction.engine.cpu.vectors import (
    INDEX_TYPE,
    MatrixRef,
    compile_kernel,
    define_intrinsic,
    emit_loop,
    expand_inline,
    make_zeros,
    splat,
    store_scalar,
    sum_lanes,
)
from dynacomp.reconstruction.engine.program import KernelName

_MATMUL = KERNELS.index(KernelName.MATMUL)
_TRANSPOSE = KERNELS.index(KernelName.TRANSPOSE)
_SOFTPLUS = KERNELS.index(KernelName.SOFTPLUS)
_CLIP_SCALE = KERNELS.index(KernelName.CLIP_SCALE)
_GRU_FORWARD = KERNELS.index(KernelName.GRU_FORWARD)
_GRU_BACKWARD = KERNELS.index(KernelName.GRU_BACKWARD)
_SDE_FORWARD = KERNELS.index(KernelName.SDE_FORWARD)
_SDE_BACKWARD = KERNELS.index(KernelName.SDE_BACKWARD)


_read_1_operand = define_operand_reader(1)
_read_2_operands = define_operand_reader(2)
_read_3_operands = define_operand_reader(3)
_read_4_operands = define_operand_reader(4)
_run_gru_forward = specialize_scan(KernelName.GRU_FORWARD, gru_forward, 5)
_run_gru_backward = specialize_scan(KernelName.GRU_BACKWARD, gru_backward, 5)
_run_sde_forward = specialize_scan(KernelName.SDE_FORWARD, sde_forward, 16)
_run_sde_backward = specialize_scan(KernelName.SDE_BACKWARD, sde_backward, MAX_OPERANDS)


def _emit_elementwise_loop(
    builder: ir.IRBuilder, formula: Any, memory: ir.Value, call: ir.Value
) -> None:
    is_scalar = formulas.get_scalar_flags(formula)
    operands = emit_operands(builder, memory, emit_row(builder, call, MAX_OPERANDS))
    outputs = operands[len(is_scalar) :]
    scalars = {
        index: operands[index].splat(0, 0)
        for index, is_scalar_input in enumerate(is_scalar)
        if is_scalar_input
    }
    with (
        emit_loop(builder, outputs[0].rows) as i,
        emit_loop(builder, outputs[0].cols, LANE_COUNT) as j,
    ):
        inputs = (
            scalars.get(index) or operands[index].load(i, j) for index in range(len(is_scalar))
        )
        for output, vector in zip(outputs, formula(*inputs), strict=False):
            output.store(i, j, vector)


@define_intrinsic(types.none)
def _apply_formula(
    builder: ir.IRBuilder, opcode: ir.Value, memory: ir.Value, call: ir.Value
) -> None:
    for formula in formulas.ELEMENTWISE_FORMULAS:
        with builder.if_then(builder.icmp_signed("==", opcode, INDEX_TYPE(KERNELS.index(formula)))):
            _emit_elementwise_loop(builder, formula, memory, call)


@compile_kernel
def _compute_clip_scale(out: MatrixRef, gradient: MatrixRef, max_norm: MatrixRef) -> None:
    squares = make_zeros()
    for j in range(0, gradient.cols, LANE_COUNT):
        squares += gradient[0, j] * gradient[0, j]
    norm, threshold = np.sqrt(sum_lanes(squares)), sum_lanes(splat(max_norm, 0, 0)) / LANE_COUNT
    store_scalar(
        out, 0, 0, np.float32(threshold / max(norm, threshold) if np.isfinite(norm) else np.nan)
    )


def _call_llvm(
    builder: ir.IRBuilder, name: str, return_type: Any, *arguments: ir.Value
) -> ir.Value:
    value_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, value_type, name), arguments)


@define_intrinsic(types.int64)
def _set_float_mode(builder: ir.IRBuilder, saved_mode: ir.Value) -> ir.Value:
    """Enable flush-to-zero if `saved_mode` is negative; otherwise restore `saved_mode`.

    Returns the previous mode. Decaying gradients become denormal, and some cores are a hundred
    times slower on denormals.
    """
    should_flush, void_type = builder.icmp_signed("<", saved_mode, INDEX_TYPE(0)), ir.VoidType()
    architecture = builder.module.triple.split("-")[0]
    if architecture in ("aarch64", "arm64"):
        previous_mode = _call_llvm(builder, "llvm.aarch64.get.fpcr", INDEX_TYPE)
        mode = builder.select(
            should_flush, builder.or_(previous_mode, INDEX_TYPE(1 << 24)), saved_mode
        )
        _call_llvm(builder, "llvm.aarch64.set.fpcr", void_type, mode)
        return previous_mode
    if architecture != "x86_64":
        return saved_mode
    slot = cgutils.alloca_once_value(builder, INDEX_TYPE(0))
    _call_llvm(builder, "llvm.x86.sse.stmxcsr", void_type, slot)
    previous_mode = builder.load(slot)
    builder.store(
        builder.select(should_flush, builder.or_(previous_mode, INDEX_TYPE(0x8040)), saved_mode),
        slot,
    )
    _call_llvm(builder, "llvm.x86.sse.ldmxcsr", void_type, slot)
    return previous_mode


@expand_inline
def _dispatch_call(opcode: int, memory: int, call: int) -> None:
    if opcode == _MATMUL:
        matmul(*_read_4_operands(memory, call))
    elif opcode == _TRANSPOSE:
        transpose_matrix(*_read_2_operands(memory, call))
    elif opcode == _SOFTPLUS:
        softplus(*_read_1_operand(memory, call))
    elif opcode == _CLIP_SCALE:
        _compute_clip_scale(*_read_3_operands(memory, call))
    elif opcode == _GRU_FORWARD:
        _run_gru_forward(memory, call)
    elif opcode == _GRU_BACKWARD:
        _run_gru_backward(memory, call)
    elif opcode == _SDE_FORWARD:
        _run_sde_forward(memory, call)
    elif opcode == _SDE_BACKWARD:
        _run_sde_backward(memory, call)
    else:
        _apply_formula(opcode, memory, call)


def _replay_program(memory: np.ndarray, table: np.ndarray, step_inputs: np.ndarray) -> None:
    """Run every call in `table` on the workspace `memory`, once per row of `step_inputs`."""
    mode = _set_float_mode(-1)
    for step_index in range(len(step_inputs)):
        for i in range(step_inputs.shape[1]):
            memory[i] = step_inputs[step_index, i]
        for i in range(len(table)):
            _dispatch_call(table[i, 0], memory.ctypes.data, table[i].ctypes.data)
    _set_float_mode(mode)


def _compute_fingerprint() -> str:
    """Hash everything that the machine code depends on: engine sources, numba and the CPU."""
    directory = Path(__file__).parent
    sources = sorted([*directory.glob("*.py"), *directory.parent.glob("*.py")])
    cpu = numba.config.CPU_NAME or binding.get_host_cpu_name()
    target = f"{numba.__version__} {platform.machine()} {cpu} {CPU_FEATURES}"
    parts = [*map(Path.read_bytes, sources), TABLE_BOUNDS.tobytes(), target.encode()]
    return hashlib.sha256(b"".join(parts)).hexdigest()


# numba names cache files after the function, and checks only that function's source file. With the
# fingerprint in the name, an edit to any kernel is a cache miss, and different processors never
# share a file.
_replay_program.__qualname__ += f"_{_compute_fingerprint()[:16]}"
replay_program = cached_njit(_replay_program)
