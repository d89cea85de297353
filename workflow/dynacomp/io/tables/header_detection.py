"""Detection of the header among the first rows of a table."""

import re
from collections import Counter
from itertools import takewhile

from dynacomp.io.tables.cells import MISSING_TOKENS, NUMBER_PATTERN, normalize_key

_FORMULA_ERRORS = tuple(token for token in MISSING_TOKENS if token.startswith("#"))


def count_header_matches(row: list[str], header_pattern: str, column_count: int) -> int:
    """Count the distinct names in `row` that match `header_pattern`.

    A single match is ignored unless `row` spans more than half of `column_count`.
    """
    names = {normalize_key(cell) for cell in row if not NUMBER_PATTERN.fullmatch(cell)}
    match_count = sum(bool(re.fullmatch(header_pattern, name)) for name in names)
    return match_count if match_count > 1 or 2 * len(row) > column_count else 0


def find_numeric_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns in which over a third of the values in the last 15 `rows` are numbers."""
    scores: Counter[int] = Counter()
    for row in rows[-15:]:
        for column, cell in enumerate(row):
            scores[column] += 2 * bool(NUMBER_PATTERN.fullmatch(cell)) - _is_text(cell)
    return [column for column, score in scores.items() if score > 0]


def _is_text(cell: str) -> bool:
    return not NUMBER_PATTERN.fullmatch(cell) and cell.casefold() not in MISSING_TOKENS


def find_header_above_numbers(
    rows: dict[int, list[str]], texts: dict[int, str], column_count: int
) -> tuple[int, list[str] | None]:
    """Return the line number and cells of the header that precedes the numeric rows.

    `rows` and `texts` are keyed by line number. Without a header, return the last line of the
    preamble (0 if there is none) and None.
    """
    numeric_columns = find_numeric_columns(list(rows.values()))
    if not numeric_columns:
        return min(rows), rows[min(rows)]

    def is_preamble(line: int) -> bool:
        cells = [rows[line][column] for column in numeric_columns if column < len(rows[line])]
        text = texts[line].casefold()
        is_comment = text.startswith("#") and not text.startswith(_FORMULA_ERRORS)
        return is_comment or 2 * len(cells) <= len(numeric_columns) or any(map(_is_text, cells))

    def count_distinct_texts(line: int) -> int:
        return len({*filter(_is_text, rows[line])})

    preamble_lines = list(takewhile(is_preamble, rows))
    data_lines = list(rows)[len(preamble_lines) :]
    if len(data_lines) > 1 and _is_integer_header(rows[data_lines[0]], rows[data_lines[1]]):
        return data_lines[0], rows[data_lines[0]]
    # A row of names has more distinct cells than a row of units or groups, or a title.
    for line in sorted(preamble_lines, key=lambda line: (-count_distinct_texts(line), -line)):
        row, is_comment = rows[line], texts[line].startswith("#")
        if is_comment:
            is_candidate = len(row) == column_count and not row[0].startswith("{")
        else:
            is_candidate = len(row) > 1
        is_half_filled = 2 * sum(map(bool, row)) >= column_count
        if (is_candidate and is_half_filled) or (column_count == 1 and not is_comment):
            return line, row
    return max(preamble_lines, default=0), None


def _is_integer_header(row: list[str], next_row: list[str]) -> bool:
    """Return whether `row` holds column numbers, as pandas and trackers write them."""
    cells = [cell for cell in row if cell]
    if not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    if len(numbers) < 3:
        precedes_floats = any(re.search(r"\d[.,]\d", cell) for cell in next_row)
        return numbers == list(range(len(numbers))) and (precedes_floats or not row[0])
    is_increasing = numbers == sorted(set(numbers))
    precedes_floats = 2 * sum(not cell.isdecimal() for cell in next_row if cell) > len(row)
    return is_increasing and (precedes_floats or (numbers[0] <= 1 and numbers[-1] <= len(numbers)))


def has_row_numbers(rows: dict[int, list[str]], header_line: int) -> bool:
    """Return whether the first cells of the `rows` after `header_line` are 1, 2, 3 and so on."""
    first_cells = [row[0] for line, row in rows.items() if line > header_line]
    return first_cells == [str(number) for number in range(1, len(first_cells) + 1)]
