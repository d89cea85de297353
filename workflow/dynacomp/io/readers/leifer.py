"""The Leifer lab's `heatData.mat` and `heatDataMS.mat`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.traces import FloatArray, InputFile, Traces, orient_time_first

_ETHOGRAM_STATES = {-1: "reverse", 0: "pause", 1: "forward", 2: "turn"}
_BEHAVIOUR_FIELDS = {"state": "ethogram", "velocity": "v", "x_mm": "x_pos", "y_mm": "y_pos"}
_STARTUP_VOLUME_COUNT = 15
_CAMERA_RATE_HZ = 200


def can_read(file: InputFile) -> bool:
    return "hasPointsTime" in file.root.children


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read the raw channels, with NaN for the lab's outliers and flagged volumes."""
    root = file.root
    time = root.require_node("hasPointsTime").read_vector()
    notes: list[str] = []
    variables = [source.variable] if source.variable else ["gRaw", "rRaw"]
    channels = [_read_channel(root.require_node(name)) for name in variables]
    volume_count = len(channels[0])
    if volume_count < len(time) or channels[0].shape != channels[-1].shape:
        sizes = [
            f"{name} is {channel.shape[1]} by {len(channel)}"
            for name, channel in zip(variables, channels, strict=True)
        ]
        raise InputError(f"{', '.join(sizes)}, and hasPointsTime has {len(time)} times")
    if volume_count > len(time):
        notes.append(
            f"cropped the traces from {volume_count} volumes to the {len(time)} with times"
        )
    channels = [channel[: len(time)] for channel in channels]
    for name, channel in zip(variables, channels, strict=True):
        _mask_outliers(root, name, channel, notes)
    if (node := root.find("flagged_volumes")) and len(flagged := node.read_vector().astype(int)):
        for channel in channels:
            channel[flagged[(flagged >= 0) & (flagged < len(time))]] = np.nan
        notes.append(f"blanked {len(flagged)} flagged volumes")
    return Traces(
        "Leifer heatData",
        channels[0],
        red=None if source.variable else channels[1],
        time=time,
        centerline_time=node.read_vector() if (node := root.find("clTime")) else None,
        signal=None if source.variable else "raw",
        is_usable=_find_usable_volumes(time, file, notes),
        has_arbitrary_origin=True,
        inferred_metadata={"system": "worm"},
        series=_read_behaviour(root, time, volume_count, notes),
        notes=notes,
    )


def _read_channel(node: Node) -> FloatArray:
    return orient_time_first(node.read_numbers(), node.name, None, "columns")


def _mask_outliers(root: Node, name: str, channel: FloatArray, notes: list[str]) -> None:
    if name not in ("gRaw", "rRaw") or not (node := root.find(f"{name[0]}PhotoCorr")):
        return
    is_outlier = np.isnan(_read_channel(node)[: len(channel)])
    if is_outlier.shape != channel.shape:
        raise InputError(f"{node.name} is {is_outlier.T.shape}, but {name} is {channel.T.shape}")
    if count := np.count_nonzero(is_outlier & ~np.isnan(channel)):
        notes.append(f"blanked {count} values of {name} that are outliers in {node.name}")
    channel[is_outlier] = np.nan


def _find_usable_volumes(time: FloatArray, file: InputFile, notes: list[str]) -> NDArray[np.bool_]:
    is_usable = np.ones(len(time), bool)
    disordered = np.flatnonzero(~(np.diff(time[: _STARTUP_VOLUME_COUNT + 1]) > 0))
    if len(disordered):
        # Also drop the volume after the last backward step if its timestamp is the outlier.
        first = disordered[-1] + 1
        steps = np.diff(time[first:])
        is_outlier = len(steps) > 0 and steps[0] > 2.5 * np.median(steps)
        first += is_outlier and time[first] < np.nanmax(time[:first], initial=-np.inf)
        is_usable[:first] = False
        notes.append(f"left out the first {first} volumes, whose times are out of order")
    last = min(_iter_last_usable_volumes(file), default=len(time))
    if last + 1 < len(time):
        is_usable[last + 1 :] = False
        notes.append(f"left out the volumes after {last}, the last usable one in the lab's list")
    return is_usable


def _iter_last_usable_volumes(file: InputFile) -> Iterator[int]:
    """Yield the zero-based last usable volumes that `*_datasets.txt` gives for this directory."""
    directory_name = Path(os.path.normpath(file.path.absolute())).parent.name.removesuffix("_MS")
    for listing in file.files[1:]:
        lines = listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        for line_number, line in enumerate(lines, start=1):
            text = line.partition("#")[0].strip()
            if not (match := re.fullmatch(r"(\S*)(?:\s+(\d+))?", text)):
                raise InputError(
                    f"{listing}: line {line_number} is not `directory volume`: {text!r}"
                )
            if match[2] and match[1].removesuffix("_MS") == directory_name:
                yield int(match[2])


def _read_behaviour(
    root: Node, time: FloatArray, volume_count: int, notes: list[str]
) -> dict[str, np.ndarray]:
    series = {}
    for name, field in _BEHAVIOUR_FIELDS.items():
        if (node := root.find(f"behavior/{field}")) and len(values := node.read_vector()):
            series[name] = values[: len(time)] if len(values) <= volume_count else values
    if "state" in series:
        series["state"] = np.array(
            [_ETHOGRAM_STATES.get(code, "") for code in series["state"].tolist()]
        )
    if "velocity" in series and _is_per_camera_frame(series, time):
        series["velocity"] = series["velocity"] * _CAMERA_RATE_HZ
        notes.append(f"converted behavior.v from mm per {_CAMERA_RATE_HZ} Hz frame to mm/s")
    return series


def _is_per_camera_frame(series: dict[str, np.ndarray], time: FloatArray) -> bool:
    """Return whether `v` is in mm per camera frame, as written in 2017, rather than in mm/s.

    Defaults to True unless the positions show otherwise.
    """
    x, y, velocity = (series.get(name, np.empty(0)) for name in ("x_mm", "y_mm", "velocity"))
    if not len(x) == len(y) == len(velocity) == len(time):
        return True
    path_steps, velocity_steps = (
        np.hypot(np.diff(x), np.diff(y)),
        np.abs(velocity[1:] * np.diff(time)),
    )
    is_valid = np.isfinite(path_steps + velocity_steps) & (path_steps > 0)
    if not is_valid.any():
        return True
    return bool(
        np.median(path_steps[is_valid])
        > np.sqrt(_CAMERA_RATE_HZ) * np.median(velocity_steps[is_valid])
    )
