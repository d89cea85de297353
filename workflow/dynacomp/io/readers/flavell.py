"""The Flavell lab's HDF5 files, and both generations of WormWideWeb JSON."""

import numpy as np

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.file_type import FileType
from dynacomp.io.reader_utils import make_event
from dynacomp.io.traces import FloatArray, InputFile, Traces, orient_time_first

_RATIO_PATHS = ("gcamp/trace_array_original", "trace_original")
_ZSCORE_PATHS = ("gcamp/trace_array", "trace_array")
_TIME_PATHS = ("timing/timestamp_confocal", "timestamp_confocal")


def can_read(file: InputFile) -> bool:
    find = file.root.find
    return bool(find(*_RATIO_PATHS, *_ZSCORE_PATHS) and find(*_TIME_PATHS, "avg_timestep", "gcamp"))


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read the green-to-red ratio if the file has it, and otherwise its z-score."""
    root, file_type = file.root, file.kind
    node = (
        root.require_node(source.variable)
        if source.variable
        else root.require_node(*_RATIO_PATHS, *_ZSCORE_PATHS)
    )
    timestamps = root.find(*_TIME_PATHS)
    time: FloatArray | None = timestamps.read_vector() if timestamps else None
    axis = source.time_axis or ("columns" if file_type == FileType.JSON else "rows")
    notes = [f"read {node.name}"]
    timestamp_count = len(time) if time is not None and len(time) in (node.shape or ()) else None
    values = orient_time_first(node.read_numbers(), node.name, timestamp_count, axis)
    if time is not None and timestamp_count is None:
        time = _replace_timestamps(time, len(values), source.rate_hz, notes)
    if time is None and (interval_minutes := root.find("avg_timestep")):
        time = np.arange(len(values)) * 60 * interval_minutes.read_scalar()
    series = {}
    if velocity := root.find("behavior/velocity", "velocity"):
        series["velocity"] = velocity.read_vector()
    if splits := root.find("gcamp/idx_splits"):
        series["stretch"] = _label_segments(splits.read_numbers(), len(values))
    events = []
    if (food_encounter := root.find("timing/time_food_encounter")) and time is not None:
        # Despite its name, this is a one-based frame index.
        frames = [int(frame) for frame in food_encounter.read_vector() if 1 <= frame <= len(time)]
        events = [make_event("food encounter", time[frame - 1]) for frame in frames]
    return Traces(
        "WormWideWeb JSON" if file_type == FileType.JSON else "Flavell HDF5",
        values,
        time=time,
        names=_read_names(root.find("labeled", "label"), values.shape[1]),
        signal="ratio"
        if node.name in _RATIO_PATHS
        else "zscore"
        if node.name in _ZSCORE_PATHS
        else None,
        has_arbitrary_origin=True,
        inferred_metadata={"system": "worm"},
        series=series,
        notes=notes,
        events=events,
    )


def _replace_timestamps(
    time: FloatArray, frame_count: int, rate_hz: float | None, notes: list[str]
) -> FloatArray:
    """Return uniform times at `rate_hz`, since `time` has another length than `frame_count`."""
    mismatch = f"timestamp_confocal has {len(time)} values for {frame_count} frames"
    if rate_hz is None:
        interval_s = np.median(np.diff(time)) if len(time) > 1 else np.nan
        hint = f" (the timestamps give {1 / interval_s:.4g})" if interval_s > 0 else ""
        raise AmbiguousInputError(
            f"{mismatch}, so the time of each frame is unknown; if the frames are evenly spaced, "
            f"give their rate in `rate_hz`{hint}",
            "rate_hz",
            placeholder=1.0,
        )
    notes.append(f"{mismatch}; took the times from `rate_hz`, which assumes no dropped frames")
    return np.arange(frame_count) / rate_hz


def _label_segments(splits: FloatArray, frame_count: int) -> np.ndarray:
    """Return each frame's segment index, given one-based first and last frames in `splits`."""
    bounds = np.sort(splits.ravel())
    if bounds.size % 2 or not bounds.size or bounds[-1] != frame_count:
        raise InputError(
            f"gcamp/idx_splits is {bounds.astype(int).tolist()}, but there are {frame_count} frames"
        )
    return np.searchsorted(bounds[2::2], np.arange(1, frame_count + 1), side="right")


def _read_names(labels: Node | None, neuron_count: int) -> list[str] | None:
    if labels is None:
        return None
    names = [""] * neuron_count
    for number, entry in labels.children.items():
        if not number.isdecimal() or not 1 <= int(number) <= neuron_count:
            raise InputError(f"{labels.name} names neuron {number}, but there are {neuron_count}")
        label = entry if entry.shape is not None else entry.find("label")
        names[int(number) - 1] = "".join(label.read_strings()) if label else ""
    return names
