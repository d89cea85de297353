"""Name the cells of one NeuroPAL head by registering the atlas to them."""

import logging
from itertools import permutations
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax
from threadpoolctl import threadpool_limits

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import generate_initial_rotations
from dynacomp.imaging.matching.inputs import select_usable_rows, validate_cell_array
from dynacomp.imaging.matching.registration import (
    EVIDENCE_TEMPERATURE,
    NeuronModel,
    PointCloud,
    Registration,
    assign_cells,
    register_cloud,
    sort_by_evidence,
)
from dynacomp.imaging.naming.atlas import Atlas, read_atlas
from dynacomp.imaging.naming.head import (
    Z_REFLECTION,
    check_head,
    standardize_colours,
    standardize_positions,
)

MIN_NAME_CONFIDENCE = 0.8  # the workflow uses only names that reach this
_CANDIDATE_COUNT = 5
_SPURIOUS_FRACTION = 0.1
_ROLL_COUNT, _REFINED_POSE_COUNT = 12, 3
_COARSE_SCHEDULE_UM = (5, 4, 3, 2, 1)
_FINE_SCHEDULE_UM = (3, 3, 2, 2, 1, 1, 1, 0, 0, 0, 0)
_DECISIVE_LOG_EVIDENCE = 40.0  # a difference that contradicts the user's handedness or colour order

logger = logging.getLogger(__name__)


@threadpool_limits.wrap(limits=1)
def name_neurons(
    positions_um: ArrayLike,
    colours: ArrayLike,
    mirrored: bool | None = None,
    *,
    atlas: Atlas | Path | str | None = None,
) -> xr.Dataset:
    """Name the cells of one NeuroPAL head from their positions and colours.

    Parameters
    ----------
    positions_um : array_like, shape (n_cells, 3)
        x, y and z of 30 to 2,000 cells in µm, in any pose.
    colours : array_like, shape (n_cells, 3) or (n_cells, 4)
        Raw red (mNeptune), green (CyOFP) and blue (mTagBFP) intensities. A fourth, white column is
        ignored.
    mirrored : bool, optional
        True if z runs from the animal's right to its left when the head is rotated so that x points
        to the tail and y is dorsal. By default this is inferred from the cells, and its uncertainty
        lowers the confidences.
    atlas : Atlas, Path or str, optional
        An atlas, or a file written by `dynacomp atlas`. The default is the packaged atlas.

    Returns
    -------
    xarray.Dataset
        `name` (cell): unique names, with "" for none. `confidence` (cell): the probability that the
        name is correct. `candidates` (cell, rank): the five most probable names. The attributes are
        `mirrored`, `handedness_confidence` and `fit`, the log evidence per cell.

    Raises
    ------
    InputError
        If the arrays are invalid, the cells fit the atlas no better than chance, or the colours fit
        much better in another order.

    Examples
    --------
    >>> head = read_atlas().typical_head()
    >>> result = name_neurons(head.positions_um, head.colours, mirrored=False)
    >>> result["name"].values[head.names == "AVAL"].tolist()
    ['AVAL']
    """
    positions = validate_cell_array(positions_um, "positions_um")
    rgb = validate_cell_array(colours, "colours", max_extra_columns=1)
    check_head(positions, rgb)
    if mirrored not in (None, True, False):
        raise InputError(f"mirrored must be True, False or None, not {mirrored!r}")
    if not isinstance(atlas, Atlas):
        atlas = read_atlas() if atlas is None else read_atlas(atlas)

    # Lists and leading axes of length 2 are indexed by handedness: 0 as given, 1 mirrored.
    rows = select_usable_rows(positions)
    model = _build_model(atlas, len(rows))
    standard_positions = standardize_positions(positions[rows])
    standard_colours = standardize_colours(rgb[rows])
    clouds = [
        PointCloud.from_features(points, standard_colours)
        for points in (standard_positions, standard_positions * Z_REFLECTION)
    ]
    registrations = [_register_atlas(model, cloud) for cloud in clouds]
    log_evidence = np.array([ranked[0].log_evidence for ranked in registrations])
    best_index = log_evidence.argmax()
    _check_registration(model, clouds[best_index], registrations[best_index][0])
    handedness_probabilities = _infer_handedness(log_evidence, mirrored)
    handedness = int(handedness_probabilities.argmax())

    probabilities = np.zeros((2, len(positions), len(atlas.names)))
    probabilities[:, rows] = [
        _average_probabilities(ranked, len(rows), len(atlas.names)) for ranked in registrations
    ]
    cells, neurons = np.arange(len(positions)), assign_cells(probabilities[handedness], 0.01)
    is_named = neurons >= 0
    evidence_per_cell = log_evidence[handedness] / len(rows)
    confidence = handedness_probabilities @ [
        _calibrate_confidence(matrix[cells, neurons], evidence_per_cell) for matrix in probabilities
    ]
    scores = np.tensordot(handedness_probabilities, probabilities, 1)
    scores[cells[is_named], neurons[is_named]] = 2  # the assigned name ranks first
    candidates = np.argsort(-scores, axis=1, kind="stable")[:, :_CANDIDATE_COUNT]
    is_plausible = np.take_along_axis(scores, candidates, axis=1) > 0
    return xr.Dataset(
        {
            "name": ("cell", np.where(is_named, atlas.names[neurons], "")),
            "confidence": ("cell", np.where(is_named, confidence, 0)),
            "candidates": (("cell", "rank"), np.where(is_plausible, atlas.names[candidates], "")),
        },
        attrs={
            "mirrored": handedness,
            "handedness_confidence": handedness_probabilities[handedness],
            "fit": evidence_per_cell,
        },
    )


def _build_model(atlas: Atlas, cell_count: int) -> NeuronModel:
    """Convert `atlas` to a model whose detection odds are scaled to match `cell_count`."""
    log_odds = logit(np.clip(atlas.named_fraction, 0.02, 0.98))
    expected_count = min((1 - _SPURIOUS_FRACTION) * cell_count, 0.93 * len(log_odds))
    offset = brentq(lambda offset: expit(log_odds + offset).sum() - expected_count, -20, 20)
    detection_probability = np.minimum(expit(log_odds + offset), 0.98)
    return NeuronModel((atlas.position, atlas.colour), detection_probability, _SPURIOUS_FRACTION)


def _register_atlas(model: NeuronModel, cloud: PointCloud) -> list[Registration]:
    """Return the best few registrations of `cloud`, in order of decreasing evidence."""
    coarse_model = model.truncate_modes(12)
    coarse_registrations = sort_by_evidence(
        register_cloud(coarse_model, cloud, rotation, _COARSE_SCHEDULE_UM)
        for rotation in generate_initial_rotations(cloud.positions, _ROLL_COUNT)
    )
    return sort_by_evidence(
        register_cloud(model, cloud, coarse.rotation, _FINE_SCHEDULE_UM)
        for coarse in coarse_registrations[:_REFINED_POSE_COUNT]
    )


def _check_registration(model: NeuronModel, cloud: PointCloud, registration: Registration) -> None:
    """Raise InputError if permuted colours fit decisively better, or the fit is at chance level."""
    positions, colours = cloud.features
    evidence_by_order = {}
    for order in list(permutations(range(3)))[1:]:
        permuted_cloud = PointCloud.from_features(positions, colours[:, order])
        permuted = register_cloud(model, permuted_cloud, registration.rotation, _FINE_SCHEDULE_UM)
        evidence_by_order[order] = permuted.log_evidence
    best_order = max(evidence_by_order, key=evidence_by_order.__getitem__)
    if evidence_by_order[best_order] > max(registration.log_evidence, 0) + _DECISIVE_LOG_EVIDENCE:
        red, green, blue = (index + 1 for index in best_order)
        raise InputError(
            "the colours are not in the order red (mNeptune), green (CyOFP), blue (mTagBFP): "
            f"channels {red}, {green} and {blue} look like those; reorder the channels"
        )
    if registration.log_evidence <= 0:
        raise InputError(
            "the cells fit the atlas no better than chance: the log evidence is "
            f"{registration.log_evidence:.0f}. Check that they are the head of one NeuroPAL worm, "
            "that the voxel size is correct, and that positions and colours are in the same order"
        )


def _infer_handedness(log_evidence: np.ndarray, mirrored: bool | None) -> np.ndarray:
    """Return the probabilities that the head is not mirrored and that it is."""
    if mirrored is None:
        probabilities = softmax(log_evidence / EVIDENCE_TEMPERATURE)
        if probabilities.max() < 0.9:
            logger.warning(
                "cannot tell this head's left from its right, so names that end in L or R have a "
                "low confidence; give `mirrored`, which is the same for all heads imaged one way"
            )
        return probabilities
    if log_evidence.max() - log_evidence[int(mirrored)] > _DECISIVE_LOG_EVIDENCE:
        logger.warning(
            "mirrored is %s, but the opposite fits much better: L and R may be swapped", mirrored
        )
    return np.eye(2)[int(mirrored)]


def _average_probabilities(
    registrations: list[Registration], cell_count: int, neuron_count: int
) -> np.ndarray:
    """Average the (cell, neuron) probabilities of `registrations`, weighted by evidence."""
    weights = softmax([fit.log_evidence / EVIDENCE_TEMPERATURE for fit in registrations])
    matrices = [fit.correspondences.to_dense(cell_count, neuron_count) for fit in registrations]
    return np.tensordot(weights, matrices, 1)


def _calibrate_confidence(probabilities: np.ndarray, evidence_per_cell: float) -> np.ndarray:
    """Correct the overconfidence of `probabilities`, which is largest at low `evidence_per_cell`.

    The constants are from a logistic regression on held-out heads. The lowest `evidence_per_cell`
    of a real head was 0.5; below that, the confidence decreases linearly to 0.
    """
    model_log_odds = logit(np.clip(probabilities, 0, 1 - 1e-4))
    log_odds = 0.63 * model_log_odds + 0.35 * min(evidence_per_cell, 3) - 0.9
    return expit(log_odds) * np.clip(evidence_per_cell / 0.5, 0, 1)
