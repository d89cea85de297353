"""Tables of stage positions: `x_mm`, `y_mm` and, unless there is one row per frame, `time_s`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.tables.table import Table, read_table
from dynacomp.io.units import MILLIMETRES_PER_UNIT, parse_length_unit

_UNIT_SUFFIX = f"(_(in_)?({'|'.join(MILLIMETRES_PER_UNIT)}))?"


class StagePositions(NamedTuple):
    """The trajectory of the microscope stage."""

    time: np.ndarray | None  # in seconds; None if the table has one row per frame
    position_mm: np.ndarray  # (row, 2); NaN where a cell is empty


def read_stage(path: Path) -> StagePositions:
    """Read the stage positions at `path`, converted to millimetres."""
    table = read_table(path, f"{_build_axis_pattern('x')}|{_build_axis_pattern('y')}")
    with prefix_errors(path):
        position_mm = np.column_stack([_get_coordinate_mm(table, axis) for axis in "xy"])
        if (position_count := np.isfinite(position_mm).all(axis=1).sum()) < 2:
            raise InputError(f"has {position_count} positions; at least 2 are required")
        time = table.get_times_s()
    if time is None:
        return StagePositions(None, position_mm)
    has_time = np.isfinite(time)
    return StagePositions(time[has_time], position_mm[has_time])


def _build_axis_pattern(axis: str) -> str:
    return f"(stage_?)?(pos(ition)?_?)?{axis}(_?(stage|pos(ition)?))?{_UNIT_SUFFIX}"


def _get_coordinate_mm(table: Table, axis: str) -> np.ndarray:
    column = table.find_column(_build_axis_pattern(axis))
    if column is None:
        raise InputError(f"has no column `{axis}_mm` or `{axis}_um`, only {table.names}")
    return table.get_numbers(column) * parse_length_unit(table.names[column])
