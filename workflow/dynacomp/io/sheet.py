"""Reading and validation of the recordings sheet. This module imports no array library."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations, islice
from math import inf
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from dynacomp.core.sheet import (
    COLUMNS,
    Crop,
    SheetRow,
    describe_unknown_column,
    is_reference_file,
    make_row,
)
from dynacomp.core.systems import System, get_profile
from dynacomp.errors import InputError
from dynacomp.io.file_type import translate_io_errors
from dynacomp.io.limits import MAX_SHEET_ROWS
from dynacomp.io.readers.registry import resolve_trace_file
from dynacomp.io.tables.cells import MISSING_TOKENS, normalize_key
from dynacomp.io.tables.table_layout import TableLayout, detect_layout

type PathResolver = Callable[[str, Path], Path]

_FIELD_TYPES = {name: str(field.annotation) for name, field in SheetRow.model_fields.items()}
_PATH_COLUMNS = [name for name, hint in _FIELD_TYPES.items() if "Path" in hint and name in COLUMNS]
_FLOAT_COLUMNS = [
    name for name, hint in _FIELD_TYPES.items() if "float" in hint and "tuple" not in hint
]
_COLUMN_ALIASES = {name.replace("_", ""): name for name in COLUMNS} | {
    "behavior": "behaviour",
    "centrelines": "centerlines",
}
_HEADER_PATTERN = "|".join([*COLUMNS, *_COLUMN_ALIASES])
_NOTE_COLUMN_PATTERN = re.compile(r"#|(notes?|comments?|remarks?)(\b|_)", re.IGNORECASE)


class _SheetProblem(NamedTuple):
    line_number: int
    message: str


def read_sheet(
    path: Path, resolve_path: PathResolver, system: System = "worm", factors: Sequence[str] = ()
) -> list[SheetRow]:
    """Return the validated rows, or raise one `InputError` that lists every problem by row.

    `resolve_path(cell, sheet_directory)` converts a cell to a path, or raises `InputError`.
    `factors` names the additional columns that the sheet must have.
    """
    with translate_io_errors(path):
        layout = detect_layout(path, _HEADER_PATTERN)
        body = [
            (line, layout.split_row(text))
            for line, text in islice(layout.iter_data_rows(), MAX_SHEET_ROWS + 1)
        ]
        if len(body) > MAX_SHEET_ROWS:
            raise InputError(f"has more than the limit of {MAX_SHEET_ROWS:,} rows; split the study")
    header = layout.header or []
    columns = _map_header_to_columns(header, factors)
    problems = [
        _SheetProblem(layout.header_line or 1, message)
        for message in _find_header_problems(header, columns, factors)
    ]
    # Free-text columns, in which each level must have the same spelling in every row.
    name_columns = {"recording", "animal", "group", *factors}
    name_columns |= {"condition", "indicator"} - get_profile(system).column_choices.keys()
    rows: dict[int, SheetRow] = {}
    cells_by_line: dict[int, dict[str, str]] = {}
    has_required_columns = {"recording", "path"} <= {*columns}
    for line, raw_cells in body:
        if not (has_required_columns and any(raw_cells)):
            continue
        cells = cells_by_line[line] = _collect_nonempty_cells(columns, raw_cells, name_columns)
        study_fields = {"system": system, "factors": {f: cells.get(f, "") for f in factors}}
        row, messages = _parse_row(cells, study_fields, path.parent, resolve_path, layout.separator)
        for message in [*_find_cell_problems(layout, raw_cells), *messages]:
            problems.append(_SheetProblem(line, message))
        if row:
            rows[line] = row
    problems += [*_find_name_conflicts(cells_by_line, name_columns), *_find_overlapping_rows(rows)]
    if problems:
        problems.sort(key=lambda problem: problem.line_number)
        raise InputError("\n".join(f"{path}, row {line}: {message}" for line, message in problems))
    if not rows:
        raise InputError(f"{path}: lists no recordings; add a row for each below the header")
    return _link_crops(rows, cells_by_line)


def is_sheet(path: Path) -> bool:
    """Return whether the file at `path` is a table with a `path` column."""
    try:
        with translate_io_errors(path):
            return "path" in map(normalize_key, detect_layout(path, _HEADER_PATTERN).header or [])
    except InputError:
        return False


def _map_header_to_columns(header: list[str], factors: Sequence[str]) -> list[str]:
    """Return the sheet column for each cell of `header`; "" for note and unknown columns."""
    aliases = {normalize_key(name).replace("_", ""): name for name in factors} | _COLUMN_ALIASES
    return [
        ""
        if _NOTE_COLUMN_PATTERN.match(name)
        else aliases.get(normalize_key(name).replace("_", ""), "")
        for name in header
    ]


def _find_header_problems(
    header: list[str], columns: list[str], factors: Sequence[str]
) -> Iterator[str]:
    for name, column in zip(header, columns, strict=True):
        if name and not column and not _NOTE_COLUMN_PATTERN.match(name):
            yield (
                f"{describe_unknown_column(name)} (list it under `factors` in the config, or start "
                "its name with `note` or `#` to keep notes in it)"
            )
    for column in dict.fromkeys(filter(None, columns)):
        if columns.count(column) > 1:
            yield f"the column `{column}` occurs {columns.count(column)} times; keep one"
    for column in ["recording", "path", *factors]:
        if column not in columns:
            yield f"the header has no column `{column}`"


def _find_cell_problems(layout: TableLayout, cells: list[str]) -> Iterator[str]:
    """Report `cells` in unnamed columns, and a first cell that may be meant as a comment."""
    names = [*(layout.header or []), *[""] * len(cells)]
    for index, cell in enumerate(cells):
        is_row_number = index == 0 and cell.isdecimal()
        if cell and not names[index] and not is_row_number:
            yield f"{cell!r} is in column {index + 1}, which has no name"
    if re.match(r"#(?!\d{1,3}\b)", cells[0]):
        yield f"{cells[0]!r} starts with #; put a space after it to leave the row out"


def _collect_nonempty_cells(
    columns: list[str], cells: list[str], name_columns: set[str]
) -> dict[str, str]:
    """Map each column to its cell, omitting missing values.

    `NA` is a valid name in `name_columns` other than `animal`. Formula errors such as `#REF!` are
    kept, so that validation reports them.
    """
    return {
        column: " ".join(normalize("NFC", cell).split()) if column in name_columns else cell
        for column, cell in zip(columns, cells, strict=False)
        if column and cell
        if column in name_columns - {"animal"}
        or cell.casefold() not in MISSING_TOKENS
        or cell.startswith("#")
    }


def _parse_row(
    cells: dict[str, str],
    study_fields: dict[str, Any],
    sheet_directory: Path,
    resolve_path: PathResolver,
    separator: str,
) -> tuple[SheetRow | None, list[str]]:
    """Return the validated row and no messages, or None and the error messages."""
    values: dict[str, object] = {name: cells[name] for name in COLUMNS if name in cells}
    messages = []
    for column, cell in cells.items():
        may_be_thousands = separator != ";" and re.fullmatch(r"[1-9]\d*,\d{3}", cell)
        if column in _FLOAT_COLUMNS and re.fullmatch(r"-?\d*,\d+", cell) and not may_be_thousands:
            values[column] = cell.replace(",", ".")
        if column in _PATH_COLUMNS and (column != "reference" or is_reference_file(cell)):
            try:
                values[column] = resolve_path(cell, sheet_directory)
            except (InputError, OSError, RuntimeError) as error:
                messages.append(f"`{column}`: {error}")
    try:
        row = make_row(values | study_fields)
    except InputError as error:
        return None, [*messages, *str(error).splitlines()]
    return None if messages else row, messages


def _find_name_conflicts(
    cells_by_line: dict[int, dict[str, str]], name_columns: set[str]
) -> Iterator[_SheetProblem]:
    """Report duplicate recording names, and levels of `name_columns` that differ only in case."""
    for column in sorted(name_columns):
        first_occurrences: dict[str, tuple[int, str]] = {}
        for line, cells in cells_by_line.items():
            name = cells.get(column, "")
            key = normalize("NFKC", name).casefold()
            first_line, first_name = first_occurrences.setdefault(key, (line, name))
            if name != first_name:
                yield _SheetProblem(
                    line,
                    f"{column} {name!r} differs only in case from {first_name!r} in row "
                    f"{first_line}",
                )
            elif name and first_line != line and column == "recording":
                yield _SheetProblem(
                    line, f"the name {name!r} is a duplicate of that in row {first_line}"
                )


def _group_lines_by_traces(rows: dict[int, SheetRow]) -> list[list[int]]:
    """Group the line numbers of `rows` that have the same file, `variable` and `worm`."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for line, row in rows.items():
        groups[resolve_trace_file(row.path).resolve(), row.variable, row.worm or 1].append(line)
    return list(groups.values())


def _find_overlapping_rows(rows: dict[int, SheetRow]) -> Iterator[_SheetProblem]:
    """Report `rows` whose crop overlaps an earlier row's crop of the same traces."""
    starts = {line: -inf if row.start_s is None else row.start_s for line, row in rows.items()}
    stops = {line: inf if row.stop_s is None else row.stop_s for line, row in rows.items()}
    for lines in _group_lines_by_traces(rows):
        earlier_lines: dict[int, int] = {}
        for first_line, second_line in combinations(lines, 2):
            if max(starts[first_line], starts[second_line]) < min(
                stops[first_line], stops[second_line]
            ):
                earlier_lines.setdefault(second_line, first_line)
        for line, earlier_line in earlier_lines.items():
            yield _SheetProblem(
                line,
                f"{rows[line].path} is also in row {earlier_line}, so its data would count twice; "
                "remove one, or crop them apart with `start_s` and `stop_s`",
            )


def _link_crops(
    rows: dict[int, SheetRow], cells_by_line: dict[int, dict[str, str]]
) -> list[SheetRow]:
    """Set `other_crops`, and a common default `animal`, in `rows` that crop the same traces.

    Crops of the same traces are scaled together.
    """
    for lines in _group_lines_by_traces(rows):
        lines_with_animal = [line for line in lines if "animal" in cells_by_line[line]]
        default_animal = rows[(lines_with_animal or lines)[0]].animal
        crops = {line: Crop(**rows[line].select_columns(Crop)) for line in lines}
        for line in lines:
            update: dict[str, object] = {
                "other_crops": tuple(
                    crops[other_line] for other_line in lines if other_line != line
                )
            }
            if line not in lines_with_animal:
                update["animal"] = default_animal
            rows[line] = rows[line].model_copy(update=update)
    return list(rows.values())
