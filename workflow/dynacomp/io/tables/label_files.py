"""Labels that are not in a text table: arrays of codes, and EDF hypnograms."""

from dataclasses import replace
from datetime import date, datetime, time
from math import remainder
from pathlib import Path

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.annotations import ANNOTATIONS_VARIABLE, find_sleep_stages
from dynacomp.io.containers.edf import START_TIME_KEY, EdfFile, has_edf_header
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import (
    FileType,
    detect_file_type,
    translate_io_errors,
    wrap_library_errors,
)
from dynacomp.io.tables.label_columns import MAX_STATE_CODES, append_text_column
from dynacomp.io.tables.table import Table

_SECONDS_PER_DAY = 86_400


def read_label_file(
    path: Path, columns: BehaviourColumns, recording: xr.Dataset | None
) -> Table | None:
    """Convert an array or an EDF file's annotations to a table; None if `path` is a table."""
    with translate_io_errors(path):
        file_type = detect_file_type(path)
        if file_type is FileType.TEXT and has_edf_header(path):
            return _read_annotations(path, recording)
        if file_type in (FileType.TEXT, FileType.WORKBOOK):
            return None
        return _read_code_array(path, file_type, columns)


def _read_code_array(path: Path, file_type: FileType, columns: BehaviourColumns) -> Table:
    """Return a table with one column, named `state_variable` for a container and else `state`."""
    name = None if file_type is FileType.NPY else columns.state_variable
    if file_type is not FileType.NPY and not name:
        raise AmbiguousInputError(
            f"is a container ({file_type}), not a table; name its array of labels in "
            "`state_variable`",
            "state_variable",
        )
    with open_container(path) as root:
        node = root.require_node(name) if name else root
        if sum(length > 1 for length in node.shape or ()) > 1:
            raise InputError(f"has the shape {node.shape}; an array of labels must have one axis")
        labels = node.read_strings()
        if not node.has_strings():
            codes = np.unique(node.read_vector())
            is_explicit = name or columns.states
            if np.any(codes % 1 > 0) or (len(codes) > MAX_STATE_CODES and not is_explicit):
                raise InputError(
                    f"has {len(codes)} distinct values, but state codes are at most "
                    f"{MAX_STATE_CODES} integers, unless `states` lists them; give a measurement "
                    "as a named column of a table"
                )
    return append_text_column(
        Table.from_array(path, [], np.empty((len(labels), 0))), name or "state", labels
    )


def _read_annotations(path: Path, recording: xr.Dataset | None) -> Table:
    """Return a bout table. If there are sleep stages, no other epoch has a `state`."""
    with wrap_library_errors():
        edf = EdfFile(path)
        events, start_time = edf.read_annotations(), edf.get_start_time()
    if not events:
        raise InputError("is an EDF file with no annotations; give a hypnogram or a table")
    stages = find_sleep_stages(events)
    texts = [event["event"] for event in events]
    states = [
        stages.get(text, "") if stages and event["stop_s"] is not None else text
        for text, event in zip(texts, events, strict=True)
    ]
    times = np.array([(event["start_s"], event["stop_s"]) for event in events], float)
    table = Table.from_array(path, ["start_s", "stop_s"], times)
    if recording is not None:
        table = replace(table, values=times + _compute_offset_s(start_time, recording))
    return append_text_column(
        append_text_column(table, "state", states), ANNOTATIONS_VARIABLE, texts
    )


def _compute_offset_s(start_time: str, recording: xr.Dataset) -> float:
    """Return `start_time` on the recording's clock, or 0 unless both files state a time of day.

    Dates are not compared, because they are often anonymised.
    """
    origin = RecordingMetadata.from_dataset(recording).inferred_metadata.get(START_TIME_KEY)
    if not (start_time and origin):
        return 0.0
    start, first_frame = (
        datetime.combine(date.min, time.fromisoformat(text)) for text in (start_time, origin)
    )
    return remainder((start - first_frame).total_seconds(), _SECONDS_PER_DAY)
