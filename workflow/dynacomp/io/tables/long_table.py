"""Pivoting of long-format tables, which have one row per neuron and frame."""

import re

import numpy as np
import pandas as pd

from dynacomp.core.states import unify_spellings
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.channels import pair_columns
from dynacomp.io.containers.node import build_memory_tree
from dynacomp.io.limits import check_shape
from dynacomp.io.reader_utils import find_acceptance_mask, select_accepted_cells
from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.tables.table import Table
from dynacomp.io.units import (
    FRAME_PATTERN,
    NEURON_ID_PATTERN,
    STATE_PATTERN,
    SUBJECT_PATTERN,
    TIME_PATTERN,
)

_POSSIBLE_NEURON_PATTERN = (
    r"(cells?|neurons?|rois?|units?|regions?|tracks?|variable|name|id)(_?(id|no|name|index))?"
)
_TRIAL_PATTERN = r"(trial|session|sweep|block|run|repeat)(_?(id|no|number))?"
_MAX_COLUMNS_TO_PIVOT = 64
_MAX_COLUMNS_TO_REJECT = 6
_MIN_FRAMES = 10


def pivot_long_table(table: Table, variable: str | None, notes: list[str]) -> Table | None:
    """Pivot `table` to one row per frame and one column per neuron; None if it is not long.

    `variable` names the value column, and is required if there are several candidates.
    """
    if len(table.names) > _MAX_COLUMNS_TO_PIVOT:
        return None
    time_columns = (
        table.find_columns(TIME_PATTERN)
        or table.find_columns(FRAME_PATTERN)
        or _infer_time_columns(table)
    )
    if time_columns and pd.Series(table.get_numbers(time_columns[0])).dropna().is_unique:
        return None
    table = table.drop_empty_rows()
    data_columns = table.get_other_columns(
        [*time_columns, *table.find_columns(f"{TIME_PATTERN}|{FRAME_PATTERN}")]
    )
    labels = {
        column: pd.Series(unify_spellings(table.get_labels(column)))
        for column in data_columns
        if _is_categorical(table, column)
    }
    times = pd.Series(table.get_numbers(time_columns[0])) if time_columns else None
    key_columns = _find_neuron_columns(table, labels, times, variable)
    if not key_columns:
        return None
    neuron_indices, neuron_names = pd.factorize(
        labels[key_columns[0]].str.cat([labels[column] for column in key_columns[1:]], sep=" ")
    )
    if times is None:
        times = pd.Series(neuron_indices).groupby(neuron_indices).cumcount()
    frame_indices, frame_times = pd.factorize(times, sort=True)
    for row in np.flatnonzero(frame_indices < 0)[:1]:
        raise InputError(f"line {table.line_numbers[row]} has no {table.names[time_columns[0]]}")
    check_shape((len(frame_times), len(neuron_names)), "the table")

    def is_constant_within(column: int, group_indices: np.ndarray) -> bool:
        column_values = labels.get(column, pd.Series(table.values[:, column]))
        return bool(column_values.groupby(group_indices).nunique().max() <= 1)

    per_frame_columns, per_neuron_columns, candidate_columns = [], [], []
    for column in data_columns:
        if column in key_columns or not table.names[column]:
            continue
        if is_constant_within(column, frame_indices):
            per_frame_columns.append(column)
        elif is_constant_within(column, neuron_indices):
            per_neuron_columns.append(column)
        elif table.is_numeric(column):
            candidate_columns.append(column)
    value_columns = _select_value_columns(table, candidate_columns, variable)
    notes.append(
        f"a long table: {' and '.join(table.names[c] for c in key_columns)} names the neuron, and "
        f"{' and '.join(table.names[c] for c in value_columns)} holds the values"
    )
    values = np.full((len(frame_times), len(value_columns), len(neuron_names)), np.nan)
    values[frame_indices, :, neuron_indices] = table.values[:, value_columns]
    neuron_table = table.select_rows(np.unique(neuron_indices, return_index=True)[1])
    accepted = _find_accepted_neurons(neuron_table.select_columns(per_neuron_columns), notes)
    values, neuron_names = values[:, :, accepted], neuron_names[accepted]
    suffixes = [f" {table.names[c]}" for c in value_columns] if len(value_columns) > 1 else [""]
    frame_table = table.select_rows(np.unique(frame_indices, return_index=True)[1])
    frame_table = frame_table.select_columns([*time_columns[:1], *per_frame_columns])
    return Table(
        table.path,
        [*frame_table.names, *(f"{name}{suffix}" for suffix in suffixes for name in neuron_names)],
        np.hstack([frame_table.values, values.reshape(len(frame_times), -1)]),
        frame_table.text_cells,
        frame_table.line_numbers,
    )


def check_not_long(table: Table) -> None:
    """Raise `InputError` if `table` could not be pivoted but has a column of neuron names."""
    if len(table.names) > _MAX_COLUMNS_TO_REJECT:
        return
    neuron_columns = table.find_columns(NEURON_ID_PATTERN)
    for column in table.get_other_columns(table.find_columns(STATE_PATTERN)):
        is_neuron_column = column in neuron_columns and _is_categorical(table, column)
        if not (is_neuron_column or column in table.text_cells):
            continue
        labels = pd.Series(table.get_labels(column))
        is_interleaved = (labels != labels.shift()).mean() > 0.8 and labels.nunique() > 2
        if 1 < labels.nunique() <= len(labels) / 4 and (is_neuron_column or is_interleaved):
            raise InputError(
                f"seems to have one row per neuron and frame, or per spike, by its column "
                f"{table.names[column]}, but the neurons share no frames; add a `frame` column, "
                "or save one column per neuron"
            )


def _infer_time_columns(table: Table) -> list[int]:
    """Find a column of evenly spaced values that each occur once per level of another column.

    The result holds the candidate with the most distinct values, or is empty.
    """
    frame_counts = {}
    excluded = [*table.text_cells, *table.find_columns(_POSSIBLE_NEURON_PATTERN)]
    for column in table.get_other_columns(excluded):
        values = table.values[:, column]
        times, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if len(times) >= _MIN_FRAMES and np.median(counts) == counts.max() > 1:
            is_uniform = np.median(np.diff(times)) < 1.5 * np.diff(times).min()
            level_counts = (
                len({*table.get_labels(other)})
                for other in table.get_other_columns([column])
                if _is_categorical(table, other)
            )
            if is_uniform and counts.max() in level_counts:
                frame_counts[column] = len(times)
    return sorted(frame_counts, key=lambda column: -frame_counts[column])[:1]


def _find_accepted_neurons(neuron_table: Table, notes: list[str]) -> np.ndarray:
    """Return the row indices that a column such as `accepted` marks; all if there is none."""
    columns: dict[str, object] = {}
    for column, name in enumerate(neuron_table.names):
        labels = [*map(normalize_key, neuron_table.get_labels(column))]
        is_boolean = {*labels} <= {"true", "false", "yes", "no", "1", "0"}
        columns[name] = np.isin(labels, ("true", "yes", "1")) if is_boolean else np.array(labels)
    if acceptance := find_acceptance_mask(build_memory_tree("", columns)):
        is_accepted, column_name = acceptance
        return select_accepted_cells(is_accepted, len(neuron_table), column_name, notes)
    return np.arange(len(neuron_table))


def _is_categorical(table: Table, column: int) -> bool:
    """Return whether `column` holds text, or integers with at least four rows per level."""
    if column in table.text_cells:
        return True
    values = table.values[:, column]
    return bool((values == values.round()).all()) and 1 < len(np.unique(values)) <= len(values) / 4


def _find_neuron_columns(
    table: Table, labels: dict[int, pd.Series], times: pd.Series | None, variable: str | None
) -> list[int]:
    """Return the one or two columns of `labels` that identify each row's neuron, if any."""
    keys = {column: normalize_key(table.names[column]) for column in labels}
    named_columns = [c for c in labels if re.fullmatch(_POSSIBLE_NEURON_PATTERN, keys[c])]
    ineligible_pattern = f"{_TRIAL_PATTERN}|{STATE_PATTERN}|{SUBJECT_PATTERN}"
    eligible_columns = [c for c in labels if not re.fullmatch(ineligible_pattern, keys[c])]
    if times is None:
        candidate_labels = {c: labels[c] for c in [*named_columns, *eligible_columns]}
        return _find_balanced_column(table, candidate_labels, named_columns, variable)
    other_columns = sorted(
        {*eligible_columns} - {*named_columns}, key=lambda c: labels[c].nunique()
    )
    candidates = [*named_columns, *other_columns] or table.find_columns("labels?")
    single_keys = [[column] for column in candidates]
    compound_keys = [[candidates[0], column] for column in candidates[1:]]
    for key_columns in [*single_keys, *compound_keys]:
        neuron_ids = pd.concat([labels[column] for column in key_columns], axis=1)
        has_repeats = times.duplicated().mean() > 0.3 and neuron_ids.duplicated().mean() > 0.5
        if has_repeats and not neuron_ids.assign(time=times).duplicated().any():
            return key_columns
    return []


def _find_balanced_column(
    table: Table, labels: dict[int, pd.Series], named_columns: list[int], variable: str | None
) -> list[int]:
    """Find the neuron column of a table without times: all its levels have the same row count."""
    has_two_columns = sum(map(bool, table.names)) == 2
    for column, column_labels in labels.items():
        row_counts = column_labels.value_counts()
        if len(row_counts) < 2 or not row_counts.min() == row_counts.max() > 3:
            continue
        run_count = (column_labels != column_labels.shift()).sum()
        is_interleaved = run_count == len(column_labels)
        if column in named_columns or (has_two_columns and (is_interleaved or variable)):
            return [column]
        if has_two_columns and run_count == len(row_counts) > 2:
            raise AmbiguousInputError(
                f"may be a long table, in which {table.names[column]} names the neuron; if so, "
                "name the column of values in `variable`, and otherwise remove that column",
                "variable",
            )
    return []


def _select_value_columns(table: Table, candidates: list[int], variable: str | None) -> list[int]:
    """Return the column named `variable`, or else a green and red pair, or the only candidate."""
    names = [table.names[column] for column in candidates]
    if variable:
        candidates = [
            c for c in candidates if normalize_key(table.names[c]) == normalize_key(variable)
        ]
    elif pairs := pair_columns(names, red_channel=None, could_be_raw=False):
        return [candidates[pairs.green[0]], candidates[pairs.red[0]]]
    if len(candidates) != 1:
        raise AmbiguousInputError(
            f"has one row per neuron and frame; name the column of values, one of {names}, in "
            "`variable`",
            "variable",
        )
    return candidates
