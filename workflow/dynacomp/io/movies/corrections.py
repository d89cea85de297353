"""The table of manual corrections to tracks and names."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.tables.table import read_table

_COLUMN_PATTERNS = {
    "action": "actions?",
    "track": "tracks?",
    "other": "other(_?track)?",
    "name": "names?",
    "first": "(first|from|start)_?(volume)?|volume|axis_0",
    "last": "(last|to|stop|end)_?(volume)?",
    "x": "x|axis_3",
    "y": "y|axis_2",
    "z": "z|axis_1",
    "tracking": "tracking",
}
_REQUIRED_COLUMNS = {
    "drop": (),
    "swap": ("track", "other"),
    "merge": ("track", "other"),
    "place": ("track", "first", "x", "y", "z"),
    "name": ("track",),
}
_DISPLAY_NAMES = {"first": "first_volume", "last": "last_volume"}


class Correction(NamedTuple):
    """One row. Tracks are one-based, volumes and voxels zero-based, and None is an empty cell."""

    line: int
    action: str
    track: int | None = None
    other_track: int | None = None
    first_volume: int | None = None
    last_volume: int | None = None
    voxel: tuple[float, ...] = ()  # x, y, z
    name: str = ""
    tracking: str = ""


def read_corrections(path: Path) -> list[Correction]:
    """Read and validate the corrections in `path`, in file order."""
    table = read_table(path, "action|track")
    with prefix_errors(path):
        for name in table.names:
            recognized_columns = table.find_columns("|".join(_COLUMN_PATTERNS.values()))
            is_note = re.match("#|note|comment|remark|index$", name, re.IGNORECASE)
            if name and not is_note and table.names.index(name) not in recognized_columns:
                raise InputError(f"has the unknown column {name!r}; start its name with `note`")
        columns = {name: table.find_column(pattern) for name, pattern in _COLUMN_PATTERNS.items()}
        if columns["action"] is None:
            raise InputError(
                f"has no column `action`, to hold one of {', '.join(_REQUIRED_COLUMNS)}"
            )
        texts = {
            name: table.get_labels(column) for name, column in columns.items() if column is not None
        }
        numbers = {
            name: table.get_numbers(column)
            for name, column in columns.items()
            if column is not None and name not in ("action", "name", "tracking")
        }
        return [
            _parse_correction(
                int(table.line_numbers[row]),
                {name: cells[row] for name, cells in texts.items()},
                {
                    name: float(values[row])
                    for name, values in numbers.items()
                    if np.isfinite(values[row])
                },
            )
            for row in np.flatnonzero(table.get_nonempty_mask())
        ]


def _parse_correction(line: int, texts: dict[str, str], numbers: dict[str, float]) -> Correction:
    action = texts["action"].casefold()
    if action not in _REQUIRED_COLUMNS:
        raise InputError(
            f"line {line}: the action {action!r} is not one of {', '.join(_REQUIRED_COLUMNS)}"
        )
    if missing := [
        _DISPLAY_NAMES.get(name, name) for name in _REQUIRED_COLUMNS[action] if name not in numbers
    ]:
        raise InputError(f"line {line}: `{action}` needs {', '.join(missing)}")
    if action == "drop" and not {"track", "first", "last"} & numbers.keys():
        raise InputError(f"line {line}: `drop` needs a track, or volumes, or both")
    if action == "place" and numbers.get("last", numbers["first"]) != numbers["first"]:
        raise InputError(f"line {line}: `place` is for one volume; write a row for each")
    integer_fields = {name: numbers.get(name) for name in ("track", "other", "first", "last")}
    for name, value in integer_fields.items():
        if value is not None and not value.is_integer():
            raise InputError(
                f"line {line}: {_DISPLAY_NAMES.get(name, name)} is {value:g}, not an integer"
            )
    track, other, first, last = (
        None if value is None else int(value) for value in integer_fields.values()
    )
    voxel = tuple(numbers[axis] for axis in "xyz") if action == "place" else ()
    name, tracking = texts.get("name", ""), texts.get("tracking", "").casefold()
    return Correction(line, action, track, other, first, last, voxel, name, tracking)
