"""Estimate the CPU time of one recording's fit job."""

from pathlib import Path
from typing import Any

import h5py

from dynacomp.fitting.plan import RecordingShape, estimate_core_seconds, resolve_grid


def estimate_recording_core_seconds(traces_path: Path, grid: dict[str, Any]) -> float:
    """Estimate the core-seconds of all fits in `grid` from the array shape in `traces_path`."""
    if not traces_path.is_file():  # In a dry run the traces do not exist yet.
        return 0.0
    with h5py.File(traces_path) as file:
        frame_count, channel_count = file["activity"].shape
        shape = RecordingShape(frame_count, channel_count, file.attrs["rate_hz"].item())
    return estimate_core_seconds(resolve_grid(grid, shape), shape)
