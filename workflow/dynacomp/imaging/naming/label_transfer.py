"""Transfer names from the cells of a NeuroPAL volume to the tracks of the same animal."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import is_elongated, normalize_points
from dynacomp.imaging.matching.inputs import validate_cell_array
from dynacomp.imaging.matching.registration import (
    EVIDENCE_TEMPERATURE,
    NeuronModel,
    PointCloud,
    assign_cells,
    sort_by_evidence,
)
from dynacomp.imaging.naming.head import Z_REFLECTION
from dynacomp.imaging.tracking.pose_search import search_pose
from dynacomp.imaging.tracking.template import initialize_template
from dynacomp.imaging.tracking.tracks import Tracks

# Log evidence per neuron. Heads of different animals reach the minimum, but rarely exceed 0.9.
_MIN_EVIDENCE, _SAME_ANIMAL_EVIDENCE = 0.5, 1.2


def name_tracks(tracks: Tracks, positions_um: ArrayLike, cell_names: xr.Dataset) -> xr.Dataset:
    """Return each track's `cell` in the NeuroPAL volume (-1 for none), `name` and `confidence`.

    `cell_names` is the result of `name_neurons` for `positions_um`. The confidence is the
    probability that both the cell and its name are correct.
    """
    cells_um = validate_cell_array(positions_um, "positions_um")
    cell_indices, probabilities = match_cells(tracks.shape_um, cells_um)
    return xr.Dataset(
        {
            "name": (
                "track",
                np.where(cell_indices >= 0, cell_names["name"].values[cell_indices], ""),
            ),
            "confidence": ("track", probabilities * cell_names["confidence"].values[cell_indices]),
            "cell": ("track", cell_indices),
        }
    )


@threadpool_limits.wrap(limits=1)
def match_cells(tracks_um: np.ndarray, cells_um: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each track's index in `cells_um`, or -1, and the probability that it is correct.

    The two clouds may differ in posture, in which neurons they contain, and in z scan direction.
    """
    has_long_axis = is_elongated(cells_um)
    cell_cloud = PointCloud.from_features(normalize_points(cells_um, straighten=has_long_axis))
    position = initialize_template(cell_cloud).position
    model = NeuronModel(
        (replace(position, modes=2 * position.modes),),
        np.full(len(cells_um), 0.85 * min(len(tracks_um) / len(cells_um), 1)),
        spurious_fraction=0.15,
    )
    track_points = normalize_points(tracks_um, straighten=has_long_axis)
    best_registration, second_best = sort_by_evidence(
        search_pose(model, PointCloud.from_features(points), exhaustive=True)
        for points in (track_points, track_points * Z_REFLECTION)
    )
    evidence_per_neuron = best_registration.log_evidence / min(len(tracks_um), len(cells_um))
    if evidence_per_neuron < _MIN_EVIDENCE:
        raise InputError(
            "the cells of the `neuropal` volume do not match the tracked neurons: the log evidence "
            f"per neuron is {evidence_per_neuron:.2f}, below {_MIN_EVIDENCE}. Check that both show "
            "the same animal, and that `voxel_um` and `neuropal_voxel_um` are correct"
        )
    reliability = min(
        (evidence_per_neuron - _MIN_EVIDENCE) / (_SAME_ANIMAL_EVIDENCE - _MIN_EVIDENCE), 1
    )
    reliability *= expit(
        (best_registration.log_evidence - second_best.log_evidence) / EVIDENCE_TEMPERATURE
    )
    probabilities = best_registration.correspondences.to_dense(len(tracks_um), len(cells_um))
    cells = assign_cells(probabilities, 0.1)
    return cells, np.where(cells >= 0, reliability * probabilities[np.arange(len(cells)), cells], 0)
