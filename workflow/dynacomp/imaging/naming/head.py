"""Standardize a head's cells, removing the effects of the microscope and the animal's size."""

from typing import NamedTuple

import numpy as np

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import compute_principal_axes, straighten_points

Z_REFLECTION = np.array([1.0, 1.0, -1.0])
MIN_CELLS = 30
STANDARD_RADIUS_UM = 10.0  # the median distance of cells from the long axis, after scaling
# The colour transform is logarithmic above this fraction of a bright cell's value, linear below.
_LOG_OFFSET = 0.3


class NamedHead(NamedTuple):
    """The cells of one animal's head.

    Attributes
    ----------
    positions_um : ndarray, shape (n_cells, 3)
        x, y and z in µm.
    colours : ndarray, shape (n_cells, 3)
        Red, green and blue intensities, in any unit.
    names : ndarray of str, shape (n_cells,)
        Neuron names, with "" for an unnamed cell.

    Examples
    --------
    >>> from dynacomp.imaging.naming.atlas import read_atlas
    >>> head = read_atlas().typical_head()
    >>> head.colours[head.names == "AVAL"].shape
    (1, 3)
    """

    positions_um: np.ndarray
    colours: np.ndarray
    names: np.ndarray


def check_head(positions_um: np.ndarray, colours: np.ndarray) -> None:
    """Raise InputError unless `positions_um` and `colours` can be standardized and named."""
    if len(colours) != len(positions_um):
        raise InputError(
            f"there are {len(positions_um)} positions but {len(colours)} colours; positions_um and "
            "colours must each have one row per cell"
        )
    if (cell_count := len(np.unique(positions_um, axis=0))) < MIN_CELLS:
        raise InputError(f"naming needs {MIN_CELLS} distinct positions or more, not {cell_count}")
    if np.linalg.matrix_rank(positions_um - positions_um.mean(0), rtol=1e-3) < 3:
        raise InputError("the cell positions are coplanar; give x, y and z in the same unit")
    lows, highs = np.quantile(colours, [0.05, 0.9], axis=0)
    for channel, low, high in zip(("red", "green", "blue"), lows, highs, strict=True):
        if high <= low:
            raise InputError(
                f"the {channel} channel has the same value, {low:g}, in nearly every cell; check "
                "which channels are used as red, green and blue"
            )


def standardize_positions(positions_um: np.ndarray) -> np.ndarray:
    """Straighten `positions_um`, and scale them to a median radius of `STANDARD_RADIUS_UM`."""
    straightened = straighten_points(positions_um)
    radial_offsets = straightened @ compute_principal_axes(straightened)[:, 1:]
    return straightened * STANDARD_RADIUS_UM / np.median(np.linalg.norm(radial_offsets, axis=1))


def standardize_colours(colours: np.ndarray) -> np.ndarray:
    """Return per-channel z-scores of log `colours`, invariant to the camera's gain and offset."""
    lows, highs = np.quantile(colours, [0.05, 0.9], axis=0)
    log_colours = np.log(np.maximum(colours - lows, 0) / (highs - lows) + _LOG_OFFSET)
    return (log_colours - log_colours.mean(0)) / log_colours.std(0)


def destandardize_colours(z_scores: np.ndarray) -> np.ndarray:
    """Approximately invert `standardize_colours`, giving intensities from 0 to 1."""
    intensities = np.exp(z_scores / 2)
    return (intensities - intensities.min(0)) / np.ptp(intensities, axis=0)
