"""Inference of bout end times for tables that have no stop or duration column."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynacomp.errors import InputError
from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.tables.label_columns import (
    POINT_STATUS_PATTERN,
    STANDARD_COLUMN_PATTERN,
    START_STATUS_PATTERN,
    STOP_STATUS_PATTERN,
    find_status_column,
)
from dynacomp.io.tables.table import Table

_MIN_EPOCH_COUNT = 20
_MAX_SAMPLE_INTERVAL = 2  # in the table's time unit
_MIN_DURATION_FRACTION = 0.1  # of the interval between starts; smaller values are not durations


class StatusLog(NamedTuple):
    """Each row's label, and its normalized status, such as `start`, `stop` or `point`."""

    labels: list[str]
    statuses: list[str]


def parse_status_log(table: Table, labels: list[str]) -> StatusLog | None:
    """Read statuses from a status column, or from a prefix or suffix that all `labels` have."""
    if (status_column := find_status_column(table)) is not None:
        return StatusLog(labels, [*map(normalize_key, table.get_labels(status_column))])
    status_group = f"(?P<status>{START_STATUS_PATTERN}|{STOP_STATUS_PATTERN})"
    for pattern in (f"(?P<label>.+?)[ _:-]+{status_group}", f"{status_group}[ _:-]+(?P<label>.+)"):
        matches = [m for label in labels if (m := re.fullmatch(pattern, label, re.IGNORECASE))]
        statuses = [normalize_key(match["status"]) for match in matches]
        # As prefixes, `on` and `off` are prepositions: `on food` and `off food` are two states.
        is_prefix = all(match.start("label") for match in matches)
        if len(matches) == len(labels) and not (is_prefix and {*statuses} <= {"on", "off"}):
            return StatusLog([match["label"] for match in matches], statuses)
    return None


def pair_starts_with_stops(table: Table, times: np.ndarray, log: StatusLog) -> dict[int, float]:
    """Map the index of each start or point row in `log` to the time at which its bout stops."""
    open_bout_rows: dict[str, int] = {}
    stop_times = {}
    is_stop = [bool(re.fullmatch(STOP_STATUS_PATTERN, status)) for status in log.statuses]

    def make_error(row: int, problem: str) -> InputError:
        return InputError(
            f"line {table.line_numbers[row]}: {log.labels[row]} {problem}; each bout needs one "
            "start row and one stop row"
        )

    # At equal times, stops are processed before starts.
    for row in np.lexsort([np.logical_not(is_stop), times]).tolist():
        label = normalize_key(log.labels[row])
        if re.fullmatch(POINT_STATUS_PATTERN, log.statuses[row]):
            stop_times[row] = times[row]
        elif is_stop[row]:
            if label not in open_bout_rows:
                raise make_error(row, "stops, but had not started")
            stop_times[open_bout_rows.pop(label)] = times[row]
        elif label in open_bout_rows:
            raise make_error(row, "starts, but had not stopped")
        else:
            open_bout_rows[label] = row
    for row in open_bout_rows.values():
        raise make_error(row, "starts, but never stops")
    return dict(sorted(stop_times.items()))


def infer_stop_times(table: Table, starts: np.ndarray, labels: list[str]) -> np.ndarray | None:
    """Return a column whose values lie between consecutive `starts`, or None.

    Raises `InputError` for a column that may hold statuses or durations. Ignoring it would extend
    each state to the next start, across unscored time.
    """
    intervals = np.diff(starts)
    if not len(intervals):
        return None
    median_interval = np.median(intervals)
    repeat_fraction = np.mean([label == next_label for label, next_label in pairwise(labels)])
    is_uniform = np.mean(abs(intervals - median_interval) < 0.25 * median_interval) > 0.8
    has_samples = median_interval <= _MAX_SAMPLE_INTERVAL
    has_epochs = is_uniform and len(intervals) > _MIN_EPOCH_COUNT
    if repeat_fraction > 0.5 and (has_samples or has_epochs):
        return None
    for column in table.get_other_columns(table.find_columns(STANDARD_COLUMN_PATTERN)):
        name, values = table.names[column], table.values[:, column]
        if not name or table.get_labels(column) == labels or (np.diff(values) == 1).all():
            continue
        if (values > starts).all() and (values[:-1] <= starts[1:]).all():
            return values
        if _is_alternating(table.get_labels(column), labels):
            raise InputError(
                f"its column {name} may say whether each row starts or stops a bout; if so, write "
                "START and STOP in it, and otherwise remove it"
            )
        is_within_intervals = (values > 0).all() and (values[:-1] < 1.01 * intervals).all()
        # A table of state transitions would not repeat a label in consecutive rows.
        if is_within_intervals and (
            np.median(values[:-1] / intervals) > _MIN_DURATION_FRACTION
            or (repeat_fraction and not is_uniform)
        ):
            raise InputError(
                f"its column {name} may say how long each bout lasts; if so, rename it to "
                "`duration`, and otherwise remove it"
            )
    return None


def _is_alternating(cells: list[str], labels: list[str]) -> bool:
    """Return whether `cells` alternate between the same two values within each of `labels`."""
    levels = [*dict.fromkeys(cells)]
    groups = pd.Series(cells).groupby(np.array(labels))
    return len(levels) == 2 and all([*group] == levels * (len(group) // 2) for _, group in groups)
