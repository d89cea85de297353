"""Alignment of tables without times, by row order or by frame number."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dynacomp.core.metadata import get_file_frame_counts, get_file_span
from dynacomp.core.timestamps import estimate_frame_interval
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.tables.table import Table
from dynacomp.io.units import FRAME_PATTERN

type SeriesByName = dict[str, NDArray[Any]]


def align_by_frame(
    table: Table, series: SeriesByName, recording: xr.Dataset, has_same_frames: bool
) -> SeriesByName:
    """Reindex `series` from the rows of `table` to the frames of `recording`.

    `has_same_frames` states that the table numbers the recording's frames, not another camera's.
    """
    if frame_columns := table.find_columns(FRAME_PATTERN):
        numbers = table.get_increasing_values(frame_columns[0])
        has_number = np.isfinite(numbers)
        series = {name: values[has_number] for name, values in series.items()}
        return _align_by_frame_number(numbers[has_number], series, recording, has_same_frames)
    frames = recording["frame"].values if "frame" in recording else np.arange(len(recording.time))
    min_row_count, max_row_count = get_file_frame_counts(recording)
    row_count = int(table.get_nontrailing_mask().sum())
    if row_count > max_row_count or len(table) < min_row_count:
        first_s, last_s = get_file_span(recording)
        raise AmbiguousInputError(
            f"has {row_count} rows, but the recording has {min_row_count} frames; give it one row "
            "per frame, or a `time_s` column. If each row is an epoch, give its length in "
            f"`epoch_s` (about {(last_s - first_s) / row_count:.3g} would cover the recording)",
            "epoch_s",
        )
    return {name: values[frames] for name, values in series.items()}


def _align_by_frame_number(
    table_numbers: NDArray[Any], series: SeriesByName, recording: xr.Dataset, has_same_frames: bool
) -> SeriesByName:
    recording_numbers = _get_frame_numbers(recording)
    _, frame_count = get_file_frame_counts(recording)
    # The number of the file's first frame, which a crop may have excluded.
    first_number = recording_numbers[0] - (
        recording["frame"].values[0] if "frame" in recording else 0
    )
    numbers = table_numbers - infer_frame_offset(table_numbers, recording)
    if len(numbers) == frame_count and {numbers[0], first_number} == {0, 1}:
        numbers = numbers + first_number - numbers[0]  # one is 0-based and the other 1-based
    if numbers[-1] >= max(first_number + frame_count, recording_numbers[-1] + 1):
        raise InputError(
            f"numbers its frames up to {table_numbers[-1]:g}, but the recording has {frame_count}; "
            "number them as the traces are, or give a `time_s` column"
        )
    may_be_other_camera = (
        numbers[0] <= first_number and len(numbers) == np.ptp(numbers) + 1 < 0.95 * frame_count
    )
    if may_be_other_camera and not has_same_frames:
        raise AmbiguousInputError(
            f"has {len(numbers)} rows, but the recording has {frame_count} frames; give a `time_s` "
            "column, or set `behaviour_unit` to frames if these are its first frames",
            "behaviour_unit",
        )
    row_indices = np.searchsorted(numbers, recording_numbers, side="right") - 1
    # A sparse table with no repeated state lists transitions, which are forward-filled.
    states = series.get("state", np.zeros(2))
    if len(numbers) > frame_count / 2 or (states[1:] == states[:-1]).any():
        row_indices[~np.isin(recording_numbers, numbers)] = -1
    return {name: take_rows(values, row_indices) for name, values in series.items()}


def take_rows(values: NDArray[Any], row_indices: NDArray[np.intp]) -> NDArray[Any]:
    """Return `values[row_indices]`, with "" or NaN where an index is negative."""
    missing_value = "" if values.dtype.kind == "U" else np.nan
    return np.where(row_indices < 0, missing_value, values[row_indices])


def infer_frame_offset(table_numbers: np.ndarray, recording: xr.Dataset) -> int:
    """Return 1 if `table_numbers` are 1-based and `recording`'s frames 0-based, otherwise 0."""
    if "frame_number" in recording:
        return 0
    _, frame_count = get_file_frame_counts(recording)
    first, last = table_numbers.min(), table_numbers.max()
    return int(first == 1 or (first > 0 and last == frame_count))


def _get_frame_numbers(recording: xr.Dataset) -> np.ndarray:
    """Return the frame numbers stored in the file, or else the 0-based frame indices."""
    for name in ("frame_number", "frame"):
        if name in recording:
            return recording[name].values
    return np.arange(recording.sizes["time"])


def convert_frames_to_seconds(numbers: np.ndarray, recording: xr.Dataset) -> np.ndarray:
    """Interpolate the times of frame `numbers`, extrapolating linearly outside `recording`."""
    frames, time = _get_frame_numbers(recording), recording["time"].values
    frames_outside = numbers - numbers.clip(frames[0], frames[-1])
    return np.interp(numbers, frames, time) + frames_outside * estimate_frame_interval(time)
