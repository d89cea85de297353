"""Reader of binned spikes: a 3-D array, or a table or matrix with one column per cell."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dynacomp.errors import InputError
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import detect_file_type, translate_io_errors
from dynacomp.io.reading import make_standalone_row, read_traces

_AXIS_ORDER = ("repeat", "bin", "cell")


def read_spikes(
    path: Path, variable: str | None = None, axes: Sequence[str] | None = None, repeats: int = 1
) -> NDArray[np.uint8]:
    """Read spike counts or ±1 spins from `path`, and return them binarised as (repeat, bin, cell).

    `axes` gives the axis order of a 3-D array. A matrix is split into `repeats` equal parts.
    """
    with translate_io_errors(path):
        counts = _read_3d_array(path, variable, axes)
        if counts is None:
            counts = _read_matrix(path, variable, repeats)
        has_spins = (np.abs(counts) == 1).all()
        if not has_spins:
            invalid_values = counts[~((counts >= 0) & (counts == np.rint(counts)))]
            if len(invalid_values):
                raise InputError(
                    f"contains {invalid_values[0]:g}, which is not a count of spikes; provide "
                    "non-negative integers, or only -1 and 1"
                )
        return np.ascontiguousarray(counts > 0, np.uint8)


def _read_3d_array(path: Path, variable: str | None, axes: Sequence[str] | None) -> NDArray | None:
    """Return the file's 3-D array in `_AXIS_ORDER`, or None if it has none."""
    array_nodes, description = [], "it is a table"
    if detect_file_type(path) not in ("text", "workbook"):
        with open_container(path) as root:
            nodes = [root.require_node(variable)] if variable else [root, *root.walk()]
            array_nodes = [node for node in nodes if len(node.shape or ()) == 3]
            description = root.describe_contents()
            if len(array_nodes) == 1 and axes:
                permutation = [axes.index(axis) for axis in _AXIS_ORDER]
                return array_nodes[0].read_numbers().transpose(permutation)
    if len(array_nodes) > 1:
        raise InputError(
            f"has {len(array_nodes)} arrays with three axes; select one with `variable`; "
            f"{description}"
        )
    if array_nodes:
        raise InputError(
            f"its shape is {array_nodes[0].shape}; give the order of {_AXIS_ORDER} in `axes`"
        )
    if axes:
        raise InputError(
            f"`axes` is {list(axes)}, but the file has no array with three axes, so remove `axes`; "
            f"{description}"
        )
    return None


def _read_matrix(path: Path, variable: str | None, repeat_count: int) -> NDArray:
    traces = read_traces(make_standalone_row(path, {"variable": variable}))
    counts = traces.values[~np.isnan(traces.values).all(axis=1)]
    if len(counts) % repeat_count:
        raise InputError(
            f"its {len(counts):,} bins are not {repeat_count} equal repeats; set `repeats` to a "
            "divisor of the number of bins"
        )
    return counts.reshape(repeat_count, -1, counts.shape[1])
