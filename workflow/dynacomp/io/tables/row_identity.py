"""Tables whose rows are not the frames of one recording: several subjects, or one row per cell."""

import numpy as np
import pandas as pd

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.tables.table import Table
from dynacomp.io.units import FRAME_PATTERN, NEURON_ID_PATTERN, SUBJECT_PATTERN, TIME_PATTERN

_MIN_FRAMES_PER_SUBJECT = 4


def select_subject(table: Table, source: TraceColumns, notes: list[str]) -> tuple[Table, int]:
    """Return the rows of subject number `source.worm`, and the number of subjects in `table`."""
    keep_keys = {*map(normalize_key, source.keep or ())}
    for column in table.find_columns(SUBJECT_PATTERN):
        name = table.names[column]
        # A subject may be named only in its first row, as merged cells are saved.
        labels = pd.Series([label or None for label in table.get_labels(column)]).ffill().bfill()
        indices, subjects = pd.factorize(labels)
        has_enough_frames = 1 < len(subjects) <= len(table) / _MIN_FRAMES_PER_SUBJECT
        if not has_enough_frames or normalize_key(name) in keep_keys:
            continue
        if source.worm is None or source.worm > len(subjects):
            raise AmbiguousInputError(
                f"holds several animals, by its column {name}; give each a row of the sheet, with "
                f"`worm` from 1 ({subjects[0]}) to {len(subjects)} ({subjects[-1]})",
                "worm",
                recordings=range(1, len(subjects) + 1),
            )
        notes.append(f"read the rows in which {name} is {subjects[source.worm - 1]}")
        return table.select_rows(indices == source.worm - 1), len(subjects)
    return table, 1


def check_not_summary(table: Table) -> None:
    """Raise `InputError` if `table` has no times, and a column that lists cells or subjects."""
    if table.find_columns(f"{TIME_PATTERN}|{FRAME_PATTERN}"):
        return
    for column in table.find_columns(f"{NEURON_ID_PATTERN}|{SUBJECT_PATTERN}"):
        counts = pd.Series([*filter(None, table.get_labels(column))]).value_counts()
        values = table.values[:, column]
        if len(counts) < 3 or np.any(values % 1 > 0):
            continue
        is_balanced = counts.min() == counts.max()
        if is_balanced or column in table.text_cells or np.mean(np.diff(values) > 0) > 0.8:
            raise InputError(
                f"is not a time series: its column {table.names[column]} has {len(counts)} "
                f"identifiers in {len(table)} rows, and no column holds times; give the traces "
                "that it summarises, with one row per frame and one column per neuron"
            )
