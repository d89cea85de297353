"""Join many lines or rectangles into few paths, since matplotlib's cost is per artist and path."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.path import Path
from numpy.typing import ArrayLike


def separate_lines(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sort `table` by `keys`, with a row of NaN after each group, where a plotted line breaks."""
    groups = table.groupby(keys).indices.values()
    rows = np.concatenate([np.append(group_rows, -1) for group_rows in groups])
    return table.reset_index(drop=True).reindex(rows)


def join_segments(
    points: np.ndarray, is_drawn: np.ndarray, colours: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Join consecutive segments of one colour, and return those lines and their colours.

    Segment i runs from `points[i]` to `points[i + 1]`, in the RGBA `colours[i]`, if `is_drawn[i]`.
    """
    if not len(is_drawn):
        return [], colours
    is_boundary = np.diff(is_drawn) | np.diff(colours, axis=0).any(axis=1)
    bounds = [0, *(np.flatnonzero(is_boundary) + 1), len(is_drawn)]
    runs = [(start, stop) for start, stop in pairwise(bounds) if is_drawn[start]]
    return [points[start : stop + 1] for start, stop in runs], colours[[start for start, _ in runs]]


def join_rectangles(lefts: np.ndarray, rights: np.ndarray, bottom: float, top: float) -> Path:
    """Return one path with a rectangle from each of `lefts` to the corresponding `rights`."""
    x = np.column_stack([lefts, rights, rights, lefts])
    y = np.broadcast_to([bottom, bottom, top, top], x.shape)
    return Path.make_compound_path_from_polys(np.dstack([x, y]))


def map_colours(labels: ArrayLike, colours: Mapping[str, str], default: str = "0.8") -> np.ndarray:
    """Return the RGBA colour of each of `labels`, parsing each colour's name only once."""
    codes, distinct_labels = pd.factorize(np.asarray(labels, object))
    return to_rgba_array([colours.get(label, default) for label in distinct_labels])[codes]
