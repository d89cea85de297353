"""Conversion between the behaviour camera's clock and the movie's."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from dynacomp.core.metadata import RecordingMetadata


def apply_on_camera_clock(
    read_recording: Callable[[xr.Dataset], xr.Dataset], recording: xr.Dataset
) -> xr.Dataset:
    """Call `read_recording` with `recording` on the camera's clock; convert its result back."""
    if not (clock := RecordingMetadata.from_dataset(recording).camera_clock):
        return read_recording(recording)
    offset, rate = clock["offset_s"], clock["rate"]
    result = read_recording(_transform_times(recording, offset, rate))
    result = _transform_times(result, -offset / rate, 1 / rate)
    if "origin" in result.attrs:
        result.attrs["origin"] += (
            f"; {clock['flashes']} flashes put the movie's 0 s at the camera's {offset:.3f} s"
        )
    return result.assign_coords(time=recording["time"].variable)


def _transform_times(dataset: xr.Dataset, offset: float, rate: float) -> xr.Dataset:
    def transform_time(time: Any) -> Any:
        return None if time is None else offset + rate * time

    metadata = RecordingMetadata.from_dataset(dataset)
    events = [
        {**event, **{key: transform_time(event.get(key)) for key in ("start_s", "stop_s")}}
        for event in metadata.events
    ]
    dataset = dataset.assign_coords(time=transform_time(dataset["time"].values))
    if metadata.file_span_s is not None:
        dataset = dataset.assign_attrs(file_span_s=[*map(transform_time, metadata.file_span_s)])
    return dataset.assign_attrs(events=events)
