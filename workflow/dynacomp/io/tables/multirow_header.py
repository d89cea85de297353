"""Headers that span several rows, such as a row of channels above a row of neuron names."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.tables.table import Table


def merge_header_rows(table: Table, reserved_pattern: str) -> Table:
    """Join the adjacent rows to the header, unless most column names are already unique.

    A column with a header cell that matches `reserved_pattern`, such as `time_s`, takes that name.
    """
    column_count, name_counts = len(table.names), Counter(table.names)
    unique_count = sum(name_counts[name] == 1 for name in table.names if name)
    if column_count < 3 or 2 * unique_count > column_count:
        return table
    header_rows = [*(row for row in table.preamble[-2:] if len(row) == column_count), table.names]
    first_row = [table.text_cells.get(column, {}).get(0, "") for column in range(column_count)]
    if 2 * sum(map(bool, first_row)) > column_count:
        header_rows.append(first_row)
        table = table.select_rows(np.arange(1, len(table)))
    reserved_names = [
        next((cell for cell in cells if re.fullmatch(reserved_pattern, normalize_key(cell))), "")
        for cells in zip(*header_rows, strict=True)
    ]

    def fill_merged_cells(row: list[str]) -> list[str]:
        """Forward-fill `row`: a merged cell is saved only in its first column."""
        cells = ["" if name else cell for cell, name in zip(row, reserved_names, strict=True)]
        return pd.Series([cell or None for cell in cells]).ffill().fillna("").tolist()

    upper_rows = map(fill_merged_cells, reversed(header_rows[:-1]))
    columns = zip(reserved_names, header_rows[-1], *upper_rows, strict=True)
    return replace(table, names=[name or " ".join(filter(None, cells)) for name, *cells in columns])
