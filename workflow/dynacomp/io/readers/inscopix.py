"""Inscopix trace exports, whose header is a row of cell names and a row of cell statuses."""

import re

import numpy as np

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import InputError
from dynacomp.io.reader_utils import select_accepted_cells
from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.tables.table import read_table
from dynacomp.io.traces import InputFile, Traces

_CELL_STATUSES = ("accepted", "rejected", "undecided")
_STATUS_HEADER_PATTERN = "time_?s_cell_?status"


def can_read(file: InputFile) -> bool:
    """Also accept a corrupt status header, since a generic table would include rejected cells."""
    rows = [[normalize_key(cell) for cell in row] for row in file.heading]
    has_header = any(re.fullmatch(_STATUS_HEADER_PATTERN, cell) for row in rows for cell in row)
    return has_header or any(len(row) > 2 and {*row[1:]} <= {*_CELL_STATUSES} for row in rows)


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read the accepted cells, or the undecided cells if none is accepted."""
    table = read_table(file.path, _STATUS_HEADER_PATTERN, source.variable)
    time_column, statuses = (
        table.find_column(_STATUS_HEADER_PATTERN),
        np.array([normalize_key(name) for name in table.names]),
    )
    columns = np.flatnonzero(np.isin(statuses, _CELL_STATUSES))
    notes: list[str] = []
    for column in sorted({*range(len(statuses))} - {time_column, *columns.tolist()}):
        notes.append(f"left out column {column + 1}: {table.names[column]!r} is no cell's status")
    if time_column is None or not len(columns):
        raise InputError(
            "is from Inscopix, but has no row of statuses that starts with `Time(s)/Cell Status`; "
            "export it again"
        )
    required_status = "accepted" if "accepted" in statuses else "undecided"
    if required_status == "undecided":
        notes.append("no cell is marked as accepted, so the undecided ones count")
    columns = columns[
        select_accepted_cells(
            statuses[columns] == required_status, len(columns), "Cell Status", notes
        )
    ]
    names = table.preamble[-1] if table.preamble else []
    time = table.get_increasing_values(time_column)
    return Traces(
        "Inscopix",
        np.column_stack([table.get_numbers(column) for column in columns.tolist()]),
        time=time,
        names=[names[column] for column in columns] if len(names) > columns[-1] else None,
        signal=None if source.signal else "arbitrary",
        is_usable=np.isfinite(time),
        inferred_metadata={"system": "any"},
        notes=notes,
    )
