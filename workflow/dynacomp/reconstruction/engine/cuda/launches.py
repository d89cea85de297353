"""Choose the kernel, tile sizes and warp count for each call of a program.

The choice depends only on the call's shapes, never on the batch or the GPU, and no kernel uses
atomics. Every sum therefore has a fixed order, and a fit's bits do not depend on the other fits.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from triton import cdiv, next_power_of_2

from dynacomp.reconstruction.engine import formulas
from dynacomp.reconstruction.engine.cuda import parallel, scans
from dynacomp.reconstruction.engine.cuda.blocks import VECTOR_WIDTH
from dynacomp.reconstruction.engine.program import KernelName, Matrix, Program

ALIGNMENT: int = VECTOR_WIDTH.value
# A thread has at most 255 registers, and 8 warps of such threads fill a multiprocessor.
_MAX_WARPS, _WARP_SIZE = 8, 32
_TARGET_WEIGHTS_PER_THREAD, _MAX_WEIGHTS_PER_THREAD = 96, 192  # held in registers
_EMPTY_MATRIX = Matrix(0, 0, 0, 0)


class KernelLaunch(NamedTuple):
    """A Triton kernel with its operands, grid size and compile-time constants."""

    kernel: Any
    operands: tuple[Matrix, ...]
    program_count: int  # per fit
    warp_count: int
    constants: dict[str, Any]

    @property
    def keywords(self) -> dict[str, Any]:
        return self.constants | {"num_warps": self.warp_count, "enable_fp_fusion": True}


def plan_launches(program: Program) -> Iterator[KernelLaunch]:
    for kernel, operands in program.calls:
        if callable(kernel):
            yield _plan_elementwise(
                parallel.compile_formula(kernel), formulas.get_scalar_flags(kernel), operands
            )
        elif kernel == KernelName.SOFTPLUS:
            yield _plan_elementwise(parallel.softplus, [False], operands * 2)
        elif kernel == KernelName.MATMUL:
            yield _plan_matmul(*operands)
        elif kernel == KernelName.CLIP_SCALE:
            _require_aligned(operands[1])
            yield KernelLaunch(parallel.compute_clip_scale, operands, 1, 8, {})
        elif kernel in (KernelName.GRU_FORWARD, KernelName.GRU_BACKWARD):
            hidden_width = _round_up_width(operands[0].cols, minimum=_WARP_SIZE)
            yield _plan_scan(
                getattr(scans, kernel), operands, 3 * hidden_width * hidden_width, H=hidden_width
            )
        else:
            yield from _plan_sde(kernel, operands)


def _plan_matmul(out: Matrix, a: Matrix, b: Matrix, addend: Matrix = _EMPTY_MATRIX) -> KernelLaunch:
    """Use small tiles with one warp each, since matrices are small and fits are many."""
    _require_aligned(out, addend)
    rows, cols = (16 if size <= 16 else 32 for size in (out.rows, out.cols))
    constants = {
        "ROWS": rows,
        "COLS": cols,
        "A_VECTOR_AXIS": "rows" if _is_aligned(a) else "columns" if _is_aligned(a.T) else "neither",
        "B_VECTOR_AXIS": "rows" if _is_aligned(b) else "neither",
    }
    tile_count = cdiv(out.rows, rows) * cdiv(out.cols, cols)
    return KernelLaunch(parallel.matmul, (out, a, b, addend), tile_count, 1, constants)


def _plan_elementwise(
    formula: Any, is_scalar: list[bool], operands: tuple[Matrix, ...]
) -> KernelLaunch:
    _require_aligned(*operands)
    out, scalar_mask = operands[len(is_scalar)], sum(bit << n for n, bit in enumerate(is_scalar))
    program_count = cdiv(out.rows * cdiv(out.cols, ALIGNMENT), parallel.VECTORS_PER_PROGRAM.value)
    constants = {"FORMULA": formula, "INPUT_COUNT": len(is_scalar), "SCALAR_MASK": scalar_mask}
    return KernelLaunch(parallel.apply_formula, operands, program_count, 4, constants)


def _plan_sde(kernel: KernelName, operands: tuple[Matrix, ...]) -> Iterator[KernelLaunch]:
    latent, hidden = operands[0].cols, operands[-2].cols
    hidden_width = _round_up_width(hidden, minimum=_WARP_SIZE)
    latent_width = _round_up_width(latent, minimum=4)
    yield _plan_scan(
        getattr(scans, kernel),
        operands,
        hidden_width * hidden_width + 5 * hidden_width * latent_width,
        H=hidden_width,
        L=latent_width,
    )
    if kernel == KernelName.SDE_BACKWARD:
        program_count = latent * cdiv(hidden, scans.GRADIENT_UNITS.value)
        yield KernelLaunch(scans.compute_diffusion_gradient, operands, program_count, 1, {})


def _plan_scan(
    kernel: Any, operands: tuple[Matrix, ...], weight_count: int, **sizes: int
) -> KernelLaunch:
    """Use the fewest warps whose registers hold the weights: less synchronization, more fits."""
    warp_count = min(
        _MAX_WARPS, next_power_of_2(cdiv(weight_count, _WARP_SIZE * _TARGET_WEIGHTS_PER_THREAD))
    )
    is_in_registers = weight_count <= warp_count * _WARP_SIZE * _MAX_WEIGHTS_PER_THREAD
    return KernelLaunch(kernel, operands, 1, warp_count, sizes | {"IN_REGISTERS": is_in_registers})


def _round_up_width(size: int, minimum: int) -> int:
    return max(minimum, next_power_of_2(size))


def _is_aligned(matrix: Matrix) -> bool:
    return matrix.step == 1 and matrix.offset % ALIGNMENT == 0 and matrix.stride % ALIGNMENT == 0


def _require_aligned(*matrices: Matrix) -> None:
    for matrix in matrices:
        if not _is_aligned(matrix):
            raise ValueError(
                f"{matrix} is accessed with vector instructions, so its rows must be aligned: "
                f"step must be 1, and offset and stride multiples of {ALIGNMENT}"
            )
