"""Format a recordings sheet, and classify the paths in its cells."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path


def format_sheet(rows: Sequence[Mapping[str, object]], column_order: Sequence[str] = ()) -> str:
    """Return `rows` as TSV text, with only the columns that they use.

    The order is `recording`, `path`, then `column_order`, then that of first appearance.
    """
    used_columns = dict.fromkeys(column for row in rows for column in row)
    all_columns = dict.fromkeys(["recording", "path", *column_order, *used_columns])
    header = [column for column in all_columns if column in used_columns]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, header, delimiter="\t", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def has_scheme(path: Path | str) -> bool:
    """Return whether `path` is `dataset:NAME` or `demo:NAME` rather than a local path."""
    return str(path).startswith(("dataset:", "demo:"))
