"""Conversion of a chosen label column, or of one binary column per state, to a `state` column."""

import numpy as np

from dynacomp.core.sheet import BehaviourColumns
from dynacomp.core.states import split_state_item
from dynacomp.errors import AmbiguousInputError
from dynacomp.io.tables.label_columns import (
    STANDARD_COLUMN_PATTERN,
    append_text_column,
    find_label_column,
    find_named_column,
    require_named_column,
)
from dynacomp.io.tables.table import Table
from dynacomp.io.units import VELOCITY_PATTERN

MAX_OVERLAP_FRACTION = 0.05  # of the labelled time; up to this, overlap is scoring imprecision
_TRUE_CELLS, _FALSE_CELLS = ("1", "true"), ("0", "false", "")


def resolve_state_column(table: Table, columns: BehaviourColumns, has_other_source: bool) -> Table:
    """Return `table` with the labels that `state_variable` or `states` chooses in `state`.

    If neither is set, mutually exclusive binary columns that label most rows are the states, unless
    the table or the recording (`has_other_source`) has another source of states.
    """
    if columns.state_variable:
        column = require_named_column(table, columns.state_variable)
        return _replace_state_column(table, [column], table.get_labels(column))
    if columns.states:
        named = [find_named_column(table, split_state_item(item)[0]) for item in columns.states]
        binary_columns = [c for c in find_binary_columns(table) if c in named]
        if binary_columns:
            return _merge_binary_columns(table, binary_columns)
        return table
    has_source = find_label_column(table) is not None or table.find_columns(VELOCITY_PATTERN)
    if has_source or has_other_source or len(binary_columns := find_binary_columns(table)) < 2:
        return table
    active_counts = _read_flags(table, binary_columns).sum(axis=0)
    if np.mean(active_counts == 1) > 0.5 and not _has_overlap(active_counts):
        return _merge_binary_columns(table, binary_columns)
    return table


def find_binary_columns(table: Table) -> list[int]:
    """Return the named, non-standard columns that hold only 0 and 1, or true and false."""
    return [
        column
        for column in table.get_other_columns(table.find_columns(STANDARD_COLUMN_PATTERN))
        if table.names[column]
        and (cells := {*map(str.casefold, table.get_labels(column))} - {""})
        and cells <= {*_TRUE_CELLS, *_FALSE_CELLS}
    ]


def _read_flags(table: Table, columns: list[int]) -> np.ndarray:
    """Return whether each cell of `columns` is true, as (column, row)."""
    return np.isin(np.strings.lower([table.get_labels(column) for column in columns]), _TRUE_CELLS)


def _has_overlap(active_counts: np.ndarray) -> bool:
    return bool(np.sum(active_counts > 1) > MAX_OVERLAP_FRACTION * np.sum(active_counts > 0))


def _merge_binary_columns(table: Table, columns: list[int]) -> Table:
    """Label each row with the name of its one true column, or "" if it has none or several."""
    flags, names = _read_flags(table, columns), [table.names[column] for column in columns]
    active_counts = flags.sum(axis=0)
    if _has_overlap(active_counts):
        raise AmbiguousInputError(
            f"several of the columns {', '.join(names)} are true in {np.sum(active_counts > 1)} "
            "rows; list only mutually exclusive columns in `states`",
            "states",
        )
    labels = np.where(active_counts == 1, np.array(names)[flags.argmax(axis=0)], "")
    return _replace_state_column(table, columns, labels.tolist())


def _replace_state_column(table: Table, source_columns: list[int], labels: list[str]) -> Table:
    other_columns = table.get_other_columns([*source_columns, *table.find_columns("states?")])
    return append_text_column(table.select_columns(other_columns), "state", labels)
