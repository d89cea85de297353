"""Assign the nuclei of each volume to tracks.

Every volume is registered to a template of the animal, never to the previous volume, so errors do
not propagate. Templates that are initialized from different volumes make different errors, so an
ensemble of them is fitted and their probabilities are averaged.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from dynacomp.errors import InputError
from dynacomp.imaging.matching.geometry import is_elongated, normalize_points, warp_points
from dynacomp.imaging.matching.inputs import select_usable_rows, validate_cell_array
from dynacomp.imaging.matching.registration import PointCloud, assign_cells
from dynacomp.imaging.tracking.consensus import compute_consensus
from dynacomp.imaging.tracking.split_detections import merge_split_detections
from dynacomp.imaging.tracking.template_fitting import fit_template

MIN_TRACK_CONFIDENCE = 0.7  # the workflow uses only nuclei that reach this
MIN_NUCLEI = 10  # per volume
_ENSEMBLE_SIZE = 3
_MIN_CONFIDENT_FRACTION = 0.25
_MIN_ASSIGNMENT_PROBABILITY = 0.01  # below this, a nucleus gets no track


@dataclass(frozen=True)
class Tracks:
    """The result of `follow`.

    Attributes
    ----------
    track : list of ndarray of int, each of shape (n_nuclei,)
        For each volume, each nucleus's track index from 0, or -1 for none.
    confidence : list of ndarray, each of shape (n_nuclei,)
        The probability that each of those assignments is correct.
    positions_um : ndarray, shape (n_volumes, n_tracks, 3)
        Each neuron's position in µm, or its predicted position if it was not confidently detected.
        NaN in volumes that could not be registered.
    shape_um : ndarray, shape (n_tracks, 3)
        The mean positions in the straightened animal, in µm.

    Examples
    --------
    >>> animal = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [50, 12, 12]
    >>> follow([animal, animal + 1]).positions_um.shape
    (2, 30, 3)
    """

    track: list[np.ndarray]
    confidence: list[np.ndarray]
    positions_um: np.ndarray
    shape_um: np.ndarray

    @property
    def track_count(self) -> int:
        return len(self.shape_um)


def track_neurons(points: Iterable[ArrayLike], *, seed: int = 0) -> list[np.ndarray]:
    """Assign the nuclei of each volume to tracks, each of which is one neuron.

    Parameters
    ----------
    points : iterable of array_like, each of shape (n_nuclei, 3)
        For each volume, the x, y and z of up to 2,000 nuclei in µm, in any order.
    seed : int, default 0
        Seeds the choice of the volumes that the templates are fitted to.

    Returns
    -------
    list of ndarray of int, each of shape (n_nuclei,)
        For each volume, each nucleus's track index from 0, or -1 for none.

    Raises
    ------
    InputError
        If `points` is invalid, or the volumes do not show the same neurons.

    See Also
    --------
    dynacomp.imaging.tracking.tracks.follow : Also returns confidences and positions.

    Examples
    --------
    >>> animal = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [50, 12, 12]
    >>> first, second = track_neurons([animal, animal[::-1] + 1])
    >>> np.array_equal(first, second[::-1])
    True
    """
    return follow(points, seed=seed).track


@threadpool_limits.wrap(limits=1)
def follow(
    points: Iterable[ArrayLike], *, appearance: Sequence[ArrayLike] | None = None, seed: int = 0
) -> Tracks:
    """Assign the nuclei of each volume to tracks, with confidences and predicted positions.

    Parameters
    ----------
    points : iterable of array_like, each of shape (n_nuclei, 3)
        For each volume, the x, y and z of up to 2,000 nuclei in µm, in any order.
    appearance : sequence of array_like, each of shape (n_nuclei,), optional
        For each volume, each nucleus's brightness in the red channel, in any unit.
    seed : int, default 0
        Seeds the choice of the volumes that the templates are fitted to.

    Returns
    -------
    Tracks
        Each nucleus's track and confidence, and each track's positions.

    Raises
    ------
    InputError
        If an argument is invalid, or the volumes do not show the same neurons.

    Examples
    --------
    >>> animal = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [50, 12, 12]
    >>> tracks = follow([animal, animal + 1])
    >>> tracks.track_count, bool(tracks.confidence[0].min() > 0.9)
    (30, True)
    """
    nuclei = [
        validate_cell_array(positions, f"the points of volume {volume_index}")
        for volume_index, positions in enumerate(points)
    ]
    usable_rows = [select_usable_rows(positions) for positions in nuclei]
    clouds = _build_clouds(nuclei, usable_rows, appearance)
    probabilities_by_volume, shape_um = _fit_ensemble(clouds, np.random.default_rng(seed))

    track_indices = [np.full(len(positions), -1) for positions in nuclei]
    confidences = [np.zeros(len(positions)) for positions in nuclei]
    positions_um = np.full((len(nuclei), len(shape_um), 3), np.nan)
    for volume_index, sparse_probabilities in probabilities_by_volume.items():
        probabilities, rows = sparse_probabilities.toarray(), usable_rows[volume_index]
        assignment = assign_cells(probabilities, _MIN_ASSIGNMENT_PROBABILITY)
        track_indices[volume_index][rows] = assignment
        confidences[volume_index][rows] = np.where(
            assignment < 0, 0, probabilities[np.arange(len(rows)), assignment]
        )
        positions_um[volume_index] = _estimate_positions(
            shape_um, nuclei[volume_index], track_indices[volume_index], confidences[volume_index]
        )
    confident_fraction = np.mean(np.concatenate(confidences) >= MIN_TRACK_CONFIDENCE)
    if confident_fraction < _MIN_CONFIDENT_FRACTION:
        raise InputError(
            f"cannot track: only {confident_fraction:.0%} of the nuclei reach a confidence of "
            f"{MIN_TRACK_CONFIDENCE}, and {_MIN_CONFIDENT_FRACTION:.0%} are required. Check that "
            "most detections are nuclei, and that their motion is small relative to their spacing"
        )
    return Tracks(track_indices, confidences, positions_um, shape_um)


def _build_clouds(
    nuclei: list[np.ndarray], usable_rows: list[np.ndarray], appearance: Sequence[ArrayLike] | None
) -> dict[int, PointCloud]:
    """Return a cloud per volume that has enough nuclei, straightened if the animal is elongated."""
    volumes = [
        volume_index for volume_index, rows in enumerate(usable_rows) if len(rows) >= MIN_NUCLEI
    ]
    if not volumes or len(volumes) < len(nuclei) / 2:
        raise InputError(
            f"cannot track: only {len(volumes)} of {len(nuclei)} volumes have {MIN_NUCLEI} nuclei "
            "or more, and at least half must; check the detection of nuclei"
        )
    if appearance is not None and len(appearance) != len(nuclei):
        raise InputError(
            f"appearance has {len(appearance)} volumes, but points has {len(nuclei)}; give one "
            "array per volume in both"
        )
    has_long_axis = bool(
        np.mean([is_elongated(nuclei[volume_index]) for volume_index in volumes]) > 0.5
    )
    clouds = {}
    for volume_index in volumes:
        positions, rows = nuclei[volume_index], usable_rows[volume_index]
        features = [normalize_points(positions[rows], straighten=has_long_axis)]
        if appearance is not None:
            log_brightness = _compute_log_brightness(
                appearance[volume_index], len(positions), volume_index
            )
            features.append(log_brightness[rows])
        clouds[volume_index] = PointCloud.from_features(*features)
    return clouds


def _compute_log_brightness(
    appearance: ArrayLike, nucleus_count: int, volume_index: int
) -> np.ndarray:
    parameter = f"the appearance of volume {volume_index}"
    brightness = validate_cell_array(np.reshape(appearance, (-1, 1)), parameter, column_count=1)
    if len(brightness) != nucleus_count or np.median(brightness) <= 0:
        raise InputError(
            f"{parameter} must be a positive brightness for each of its {nucleus_count} nuclei"
        )
    return np.log(np.maximum(brightness / np.median(brightness), 0.02))


def _fit_ensemble(
    clouds: dict[int, PointCloud], rng: np.random.Generator
) -> tuple[dict[int, csr_array], np.ndarray]:
    """Return consensus probabilities (cell, track) by volume, and the tracks' mean positions.

    Only volumes that a majority of the templates registered are included.
    """
    ensemble: list[csr_array] = []
    rotations: dict[int, np.ndarray] = {}
    registration_counts: Counter[int] = Counter()
    for _ in range(_ENSEMBLE_SIZE):
        template, registrations = fit_template(clouds, rotations, rng)
        ensemble.append(merge_split_detections(template.position, clouds, registrations))
        rotations = {volume: fit.rotation for volume, fit in registrations.items()}
        registration_counts.update(registrations.keys())
    consensus = compute_consensus(ensemble)

    stops = np.cumsum([cloud.cell_count for cloud in clouds.values()])
    blocks = {
        volume: consensus[stop - cloud.cell_count : stop]
        for (volume, cloud), stop in zip(clouds.items(), stops, strict=True)
    }
    track_count = consensus.shape[1]
    position_sums, total_weights = np.zeros((track_count, 3)), np.full(track_count, 1e-12)
    for volume, registration in registrations.items():
        weights = blocks[volume].toarray()
        position_sums += weights.T @ registration.transform_positions(clouds[volume].positions)
        total_weights += weights.sum(0)
    registered_blocks = {
        volume: block
        for volume, block in blocks.items()
        if registration_counts[volume] > _ENSEMBLE_SIZE / 2
    }
    return registered_blocks, position_sums / total_weights[:, None]


def _estimate_positions(
    shape_um: np.ndarray, nuclei_um: np.ndarray, track_indices: np.ndarray, confidences: np.ndarray
) -> np.ndarray:
    """Return each track's position: detected if confident, else interpolated from neighbours."""
    has_track = track_indices >= 0
    if not has_track.any():
        return np.full_like(shape_um, np.nan)
    positions = warp_points(
        shape_um, shape_um[track_indices[has_track]], nuclei_um[has_track], confidences[has_track]
    )
    is_confident = confidences >= MIN_TRACK_CONFIDENCE
    positions[track_indices[is_confident]] = nuclei_um[is_confident]
    return positions
