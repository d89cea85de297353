"""Formatting of lists, counts, ranges and p-values in sentences."""

from collections.abc import Iterable

MAX_LISTED = 10


def format_list(items: Iterable[object], max_items: int = MAX_LISTED) -> str:
    """Return `a, b and c`, truncated after `max_items`."""
    words = [str(item) for item in items]
    if len(words) > max_items + 1:
        words = [*words[:max_items], f"{len(words) - max_items} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(item_count: int, noun: str) -> str:
    """Return `1 frame` or `2 frames`."""
    return f"1 {noun}" if item_count == 1 else f"{item_count:,} {noun}s"


def format_range(values: Iterable[float], spec: str = ".3g") -> str:
    """Return `2 to 5`, or `2` if the minimum and maximum print the same."""
    values = list(values)
    return " to ".join(dict.fromkeys(format(bound, spec) for bound in (min(values), max(values))))


def format_p_value(p: float, is_upper_bound: bool = False) -> str:
    """Return `p = 0.03`, or `p at most 0.03` for an upper bound."""
    return "p < 0.0001" if p < 1e-4 else f"p {'at most' if is_upper_bound else '='} {p:.2g}"
