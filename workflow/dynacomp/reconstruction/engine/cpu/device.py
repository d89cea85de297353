"""The CPU backend: each thread runs one fit to completion, so that it stays in cache."""

import numpy as np

from dynacomp.reconstruction.engine.cpu.replay import replay_program
from dynacomp.reconstruction.engine.cpu.simd import LANE_COUNT
from dynacomp.reconstruction.engine.cpu.tables import assemble_program
from dynacomp.reconstruction.engine.program import Matrix, Program

ALIGNMENT = LANE_COUNT
_CACHE_LINE_FLOATS = 16
# in floats; workspaces are reallocated if a program needs more
_DEFAULT_SCRATCH_SIZE = 4096
_BATCH_VALUES = 2**22  # enough fits to amortize the cost of preparing a batch


def load_kernels() -> None:
    """Compile the kernels or load them from disk now, so that forked jobs inherit them."""
    replay_program(
        np.zeros(0, np.float32), np.zeros((0, 1), np.int64), np.zeros((0, 1), np.float32)
    )


def compute_batch_size(size: int) -> int:
    """Return how many workspaces of `size` floats to hold at once."""
    return max(1, _BATCH_VALUES // size)


class CpuWorkspaces:
    """The CPU implementation of `program.Workspaces`."""

    def __init__(self, fit_count: int, size: int) -> None:
        self._size = size
        self._memory = _allocate_aligned_zeros(fit_count, size + _DEFAULT_SCRATCH_SIZE)

    def write(self, matrix: Matrix, values: np.ndarray) -> None:
        matrix.view(self._memory)[...] = values

    def read(self, matrix: Matrix) -> np.ndarray:
        return matrix.view(self._memory).copy()

    def run(self, program: Program, step_inputs: np.ndarray) -> None:
        table, size = assemble_program(program, self._size)
        if size > self._memory.shape[1]:
            grown_memory = _allocate_aligned_zeros(len(self._memory), size)
            grown_memory[:, : self._size] = self._memory[:, : self._size]
            self._memory = grown_memory
        grouped_inputs = step_inputs if step_inputs.ndim == 3 else step_inputs[None]
        for i, memory in enumerate(self._memory):
            replay_program(
                memory, table, grouped_inputs[i * len(grouped_inputs) // len(self._memory)]
            )


def allocate_workspaces(fit_count: int, size: int) -> CpuWorkspaces:
    return CpuWorkspaces(fit_count, size)


def _allocate_aligned_zeros(fit_count: int, size: int) -> np.ndarray:
    buffer = np.zeros(fit_count * size + _CACHE_LINE_FLOATS, np.float32)
    offset = -(buffer.ctypes.data // buffer.itemsize) % _CACHE_LINE_FLOATS
    return buffer[offset : offset + fit_count * size].reshape(fit_count, size)
