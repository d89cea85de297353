"""The GPU backend: a batch of fits advances together, with one CUDA graph replay per step.

Each batch has its own stream, and only `read` synchronizes with it. The batches of a grid therefore
share the GPU, and the host prepares one while the GPU trains the others.

With TRITON_INTERPRET=1 the same kernels run in host memory, slowly and without a graph.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple
from functools import lru_cache, partial
from threading import Lock

import numpy as np
import torch
import triton

from dynacomp.errors import InputError
from dynacomp.reconstruction.engine.cuda.launches import ALIGNMENT, KernelLaunch, plan_launches
from dynacomp.reconstruction.engine.program import Matrix, Program

__all__ = ["ALIGNMENT", "allocate_workspaces", "compute_batch_size"]

USABLE_MEMORY_FRACTION = 0.6  # the rest is for transfer buffers and CUDA graphs
# Enough to occupy every multiprocessor; the host needs as much to prepare the batch.
MAX_BATCH_BYTES = 2**31
MAX_BATCH_FITS = 2**15  # the launch grid's second axis is limited to 65,535
MAX_WORKSPACE_VALUES = 2**30  # offsets are 32-bit
_TORCH_DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
# torch allows one capture at a time, and no release of its cached memory during one.
_CAPTURE_LOCK = Lock()


def compute_batch_size(size: int) -> int:
    """Return how many workspaces of `size` floats fit in the GPU's free memory."""
    required_bytes, usable_bytes = 4 * size, USABLE_MEMORY_FRACTION * get_free_bytes()
    if required_bytes > usable_bytes:
        raise InputError(
            f"one fit needs {required_bytes / 2**30:.2f} GiB "
            f"and the GPU has room for {usable_bytes / 2**30:.2f}; "
            "free its memory, fit a smaller window or model, or use device 'cpu'"
        )
    return int(np.clip(min(usable_bytes, MAX_BATCH_BYTES) // required_bytes, 1, MAX_BATCH_FITS))


def get_free_bytes() -> int:
    if _TORCH_DEVICE == "cpu":
        return MAX_BATCH_BYTES
    with _CAPTURE_LOCK:
        torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


class CudaWorkspaces:
    """The GPU implementation of `program.Workspaces`."""

    def __init__(self, fit_count: int, size: int) -> None:
        if size > MAX_WORKSPACE_VALUES:
            raise InputError(
                f"one fit needs {size:,} values and a GPU takes at most {MAX_WORKSPACE_VALUES:,}; "
                "fit a smaller window or model, or use device 'cpu'"
            )
        # Triton aligns its loads only if it sees that the size is a multiple of 16.
        shape = fit_count, 16 * triton.cdiv(size, 16)
        self._stream = torch.cuda.Stream() if _TORCH_DEVICE == "cuda" else None
        with self._use_stream():
            self._memory = torch.zeros(shape, dtype=torch.float32, device=_TORCH_DEVICE)
        self._runners: dict[Program, _ProgramRunner] = {}

    def write(self, matrix: Matrix, values: np.ndarray) -> None:
        with self._use_stream():
            self._get_view(matrix).copy_(_upload_array(values, np.float32))

    def read(self, matrix: Matrix) -> np.ndarray:
        with self._use_stream():
            return self._get_view(matrix).to("cpu", copy=True).numpy()

    def run(self, program: Program, step_inputs: np.ndarray) -> None:
        grouped_inputs = step_inputs if step_inputs.ndim == 3 else step_inputs[None]
        group_count, _, width = grouped_inputs.shape
        with _CAPTURE_LOCK, self._use_stream():
            if program not in self._runners:
                self._runners[program] = _ProgramRunner(program, self._memory)
            input_buffer = self._memory.unflatten(0, (group_count, -1))[..., :width]
            for rows in _upload_array(grouped_inputs.swapaxes(0, 1)[:, :, None], np.float32):
                input_buffer.copy_(rows)
                self._runners[program]()

    def _use_stream(self) -> AbstractContextManager:
        return nullcontext() if self._stream is None else torch.cuda.stream(self._stream)

    def _get_view(self, matrix: Matrix) -> torch.Tensor:
        fit_count, size = self._memory.shape
        return self._memory.as_strided(
            (fit_count, matrix.rows, matrix.cols), (size, matrix.stride, matrix.step), matrix.offset
        )


def allocate_workspaces(fit_count: int, size: int) -> CudaWorkspaces:
    return CudaWorkspaces(fit_count, size)


class _ProgramRunner:
    """Runs one pass of a program over the workspaces per call.

    The first call launches each kernel directly, which compiles and loads it; neither may happen
    during capture. The second captures a CUDA graph, which it and all later calls replay. The graph
    stores only addresses, so `_launches` keeps the tensors alive.
    """

    def __init__(self, program: Program, memory: torch.Tensor) -> None:
        self._launches: list[Callable[[], object]] = []
        self._graph, self._is_loaded = None, False
        fit_count, size = memory.shape
        launches, operands = _prepare_launches(program)
        for launch, call in zip(launches, _upload_array(operands, np.int32), strict=True):
            kernel = launch.kernel[launch.program_count, fit_count]
            self._launches.append(partial(kernel, memory, size, call, **launch.keywords))

    def __call__(self) -> None:
        if self._is_loaded and self._graph is None:
            # torch.cuda.graph() would first synchronize with every other batch on the GPU.
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._launch_kernels()
            finally:
                graph.capture_end()
            self._graph = graph
        if self._graph is None:
            self._launch_kernels()
            self._is_loaded = _TORCH_DEVICE == "cuda"
        else:
            self._graph.replay()

    def _launch_kernels(self) -> None:
        for launch in self._launches:
            launch()


@lru_cache(maxsize=64)
def _prepare_launches(program: Program) -> tuple[list[KernelLaunch], np.ndarray]:
    """Return the launches of `program`, and their operand fields in 16-byte-aligned rows."""
    launches = list(plan_launches(program))
    fields = [[x for matrix in launch.operands for x in astuple(matrix)] for launch in launches]
    width = 4 * triton.cdiv(max(map(len, fields)), 4)
    return launches, np.array([row + [0] * (width - len(row)) for row in fields])


def _upload_array(values: np.ndarray, dtype: type) -> torch.Tensor:
    """Copy `values` to the device through pinned memory, so that the copy does not block."""
    host = torch.from_numpy(np.array(values, dtype, order="C"))
    return (
        host.pin_memory().to(_TORCH_DEVICE, non_blocking=True) if _TORCH_DEVICE == "cuda" else host
    )
