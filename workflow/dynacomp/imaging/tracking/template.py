"""The template: a model of one animal's neurons and their motion, fitted to its own volumes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dynacomp.imaging.matching.feature_model import FeatureModel, update_feature_model
from dynacomp.imaging.matching.geometry import (
    build_deformation_modes,
    compute_principal_axes,
    compute_spacing,
)
from dynacomp.imaging.matching.registration import (
    Correspondences,
    NeuronModel,
    PointCloud,
    Registration,
    gather_observations,
)

_POSITION_MODE_COUNT, _BRIGHTNESS_MODE_COUNT = 24, 6
_INITIAL_NOISE_STD = 0.3  # in units of the spacing between neurons
_MIN_DETECTED_FRACTION = 0.1  # of the volumes, for a neuron to be in the template
_PRIOR_VOLUME_COUNT = 10  # the weight of the prior deformation modes, in volumes


def initialize_template(cloud: PointCloud) -> NeuronModel:
    """Return a template with one neuron per cell of `cloud`, and the prior deformation modes."""
    mean = cloud.positions @ compute_principal_axes(cloud.positions)
    variance = (_INITIAL_NOISE_STD * compute_spacing(mean)) ** 2
    covariance = np.tile(np.eye(3) * variance, (len(mean), 1, 1))
    position = FeatureModel(mean, build_deformation_modes(mean), covariance)
    return NeuronModel((position,), np.full(len(mean), 0.8), spurious_fraction=0.2)


def update_template(
    template: NeuronModel,
    clouds: Sequence[PointCloud],
    registrations: Sequence[Registration],
    *,
    revise_neurons: bool,
) -> tuple[NeuronModel, list[Correspondences]]:
    """Refit `template` to `registrations`; return it and the renumbered correspondences.

    With `revise_neurons`, add neurons at clusters of unmatched cells, and remove rare or duplicate
    neurons.
    """
    cell_values = [
        np.column_stack([registration.transform_positions(cloud.positions), *cloud.features[1:]])
        for cloud, registration in zip(clouds, registrations, strict=True)
    ]
    position = template.position
    correspondences = [registration.correspondences for registration in registrations]
    if revise_neurons:
        position, correspondences = _add_neurons(position, cell_values, correspondences)
        position, correspondences = _prune_neurons(position, correspondences)
    neuron_count, volume_count = len(position.mean), len(clouds)
    values, weights = gather_observations(cell_values, correspondences, neuron_count)
    prior_scale = np.sqrt(_PRIOR_VOLUME_COUNT / (volume_count + _PRIOR_VOLUME_COUNT))
    prior_modes = build_deformation_modes(position.mean) * prior_scale
    features = [
        update_feature_model(position, values[..., :3], weights, prior_modes, _POSITION_MODE_COUNT)
    ]
    if values.shape[2] > 3:
        features.append(_fit_brightness(position.mean, values[..., 3:], weights))
    detection_counts = _compute_detection_probabilities(correspondences, neuron_count).sum(0)
    detection_rates = (detection_counts + 1) / (volume_count + 2)
    spurious_fraction = 1 - detection_rates.sum() / np.mean([cloud.cell_count for cloud in clouds])
    template = NeuronModel(
        tuple(features), np.minimum(detection_rates, 0.98), max(spurious_fraction, 0.02)
    )
    return template, correspondences


def _fit_brightness(positions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> FeatureModel:
    """Model the log brightness `values`, with a per-volume gain that is linear in `positions`."""
    mean = np.einsum("cm,cma->ma", weights, values) / (weights.sum(0)[:, None] + 1e-9)
    gradients = (positions - positions.mean(0)) / (positions.std(0) + 1e-9)
    prior_modes = 0.1 * np.column_stack([np.ones(len(positions)), gradients])[:, None]
    initial_model = FeatureModel(mean, prior_modes, np.full((len(mean), 1, 1), 0.2**2))
    return update_feature_model(initial_model, values, weights, prior_modes, _BRIGHTNESS_MODE_COUNT)


def _compute_detection_probabilities(
    correspondences: Sequence[Correspondences], neuron_count: int
) -> np.ndarray:
    """Return the probability (volume, neuron) that each neuron was detected."""
    return np.array(
        [np.bincount(pairs.neurons, pairs.probabilities, neuron_count) for pairs in correspondences]
    )


def _collect_unmatched_cells(
    position: FeatureModel,
    cell_values: Sequence[np.ndarray],
    correspondences: Sequence[Correspondences],
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Return the unmatched cells' positions with deformation removed, and their (volume, cell)."""
    spacing = compute_spacing(position.mean)
    points, cell_ids = [], []
    for volume_index, (values, pairs) in enumerate(zip(cell_values, correspondences, strict=True)):
        cell_indices = np.flatnonzero(
            np.bincount(pairs.cells, pairs.probabilities, len(values)) < 0.5
        )
        unmatched, matched = values[cell_indices, :3], values[pairs.cells, :3]
        weights = pairs.probabilities / (spacing**2 + cdist(unmatched, matched, "sqeuclidean")) ** 2
        displacements = matched - position.mean[pairs.neurons]
        points.append(unmatched - weights @ displacements / weights.sum(1, keepdims=True))
        cell_ids += [(volume_index, cell) for cell in cell_indices.tolist()]
    return np.concatenate(points), cell_ids


def _add_neurons(
    position: FeatureModel,
    cell_values: Sequence[np.ndarray],
    correspondences: Sequence[Correspondences],
) -> tuple[FeatureModel, list[Correspondences]]:
    """Add a neuron at each cluster of unmatched cells that spans enough volumes."""
    spacing, neuron_count = compute_spacing(position.mean), len(position.mean)
    points, cell_ids = _collect_unmatched_cells(position, cell_values, correspondences)
    tree, is_available = KDTree(points), np.ones(len(points), bool)
    min_cluster_size = max(_MIN_DETECTED_FRACTION * len(cell_values), 3)
    neighbour_counts = tree.query_ball_point(points, spacing / 2, return_length=True)
    seed_count = (neighbour_counts >= min_cluster_size).sum()
    new_means: list[np.ndarray] = []
    new_pairs: list[list[tuple[int, int]]] = [[] for _ in cell_values]  # (neuron, cell) by volume
    for seed_index in np.argsort(-neighbour_counts, kind="stable")[:seed_count]:
        if not is_available[seed_index]:
            continue
        neighbours = tree.query_ball_point(points[seed_index], spacing / 2)
        members = {cell_ids[index][0]: index for index in neighbours if is_available[index]}
        if len(members) >= min_cluster_size:
            for volume, index in members.items():
                new_pairs[volume].append((neuron_count + len(new_means), cell_ids[index][1]))
            new_means.append(points[list(members.values())].mean(0))
            is_available[tree.query_ball_point(new_means[-1], 0.75 * spacing)] = False
    if not new_means:
        return position, list(correspondences)

    # A new neuron copies the modes and noise covariance of the nearest existing one.
    nearest = KDTree(position.mean).query(new_means)[1]
    extended_position = replace(
        position.select_neurons(np.concatenate([np.arange(neuron_count), nearest])),
        mean=np.vstack([position.mean, new_means]),
    )
    extended_correspondences = []
    for pairs, additions in zip(correspondences, new_pairs, strict=True):
        neurons, cells = np.array(additions, int).reshape(-1, 2).T
        extended_correspondences.append(
            Correspondences(
                np.concatenate([pairs.neurons, neurons]),
                np.concatenate([pairs.cells, cells]),
                np.concatenate([pairs.probabilities, np.full(len(additions), 0.8)]),
            )
        )
    return extended_position, extended_correspondences


def _prune_neurons(
    position: FeatureModel, correspondences: Sequence[Correspondences]
) -> tuple[FeatureModel, list[Correspondences]]:
    """Remove rare neurons, and the rarer of two adjacent ones that are seldom detected together."""
    volume_count = len(correspondences)
    is_detected = _compute_detection_probabilities(correspondences, len(position.mean)) > 0.6
    counts = is_detected.sum(0)
    joint_counts = is_detected.T.astype(float) @ is_detected
    is_adjacent = cdist(position.mean, position.mean) < compute_spacing(position.mean)
    is_duplicate = is_adjacent & (joint_counts < 0.3 * np.outer(counts, counts) / volume_count)
    is_kept = counts >= max(_MIN_DETECTED_FRACTION * volume_count, min(3, volume_count / 3))
    for neuron_index in np.argsort(counts, kind="stable"):
        is_kept[neuron_index] &= not (is_duplicate[neuron_index] & is_kept).any()
    new_indices = np.cumsum(is_kept) - 1
    pruned = []
    for neurons, cells, probabilities in correspondences:
        mask = is_kept[neurons]
        pruned.append(Correspondences(new_indices[neurons[mask]], cells[mask], probabilities[mask]))
    return position.select_neurons(is_kept), pruned
