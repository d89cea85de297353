"""Merge the model components of nuclei that are sometimes detected as two halves.

A template has one component per half, which helps registration. The result must have one track per
nucleus, so that track is assigned the detection nearest to the nucleus's centre.
"""

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.spatial import KDTree

from dynacomp.imaging.matching.feature_model import FeatureModel, estimate_noise_covariance
from dynacomp.imaging.matching.geometry import compute_spacing
from dynacomp.imaging.matching.kernels import invert_matrices, multiply_by_density
from dynacomp.imaging.matching.registration import PointCloud, Registration, gather_observations

_MAX_SPLIT_DISTANCE = 3.4  # components at a larger Mahalanobis distance are separate nuclei
_SPLIT_WEIGHT = 0.05  # of a split detection relative to a whole one, in estimating the centre


def merge_split_detections(
    position: FeatureModel, clouds: dict[int, PointCloud], registrations: dict[int, Registration]
) -> csr_array:
    """Return the probability (cell, nucleus) that a cell is the nucleus or its more central half.

    The rows are the cells of all `clouds`, concatenated.
    """
    component_count = len(position.mean)
    cell_positions = [
        registration.transform_positions(clouds[volume].positions)
        for volume, registration in registrations.items()
    ]
    correspondences = [registration.correspondences for registration in registrations.values()]
    observed, probabilities = gather_observations(cell_positions, correspondences, component_count)
    predicted = np.array([fit.predicted_positions for fit in registrations.values()])
    is_detected = probabilities > 0.5

    parents = np.arange(component_count)
    for primary, secondary in _find_split_pairs(position, observed, predicted, is_detected):
        if parents[primary] == primary and np.count_nonzero(parents == secondary) == 1:
            parents[secondary] = primary
    roots = np.unique(parents)
    membership = (parents[:, None] == roots).astype(float)  # (component, nucleus)
    component_weights = membership * (is_detected.sum(0)[:, None] + 1)
    centres = (component_weights / component_weights.sum(0)).T @ predicted

    detection_counts = is_detected @ membership
    observed_sums = membership.T @ (observed * is_detected[..., None])
    residuals = observed_sums / np.maximum(detection_counts, 1)[..., None] - centres
    weights = (detection_counts == 1) + _SPLIT_WEIGHT * (detection_counts > 1)
    offsets = np.einsum("cm,cma->ma", weights, residuals) / (weights.sum(0)[:, None] + 1)
    precisions, determinants = invert_matrices(
        estimate_noise_covariance(residuals - offsets, weights, position.noise_covariance[roots])
    )

    is_merged = membership.sum(0)[:, None] > 1
    blocks = {volume: csr_array((cloud.cell_count, len(roots))) for volume, cloud in clouds.items()}
    for volume, pairs, positions, volume_centres in zip(
        registrations, correspondences, cell_positions, centres + offsets, strict=True
    ):
        # Both are (nucleus, cell). `central` redistributes `summed` by proximity to the centre.
        summed = membership.T @ pairs.to_dense(len(positions), component_count).T
        central = summed.copy()
        multiply_by_density(central, positions.T.copy(), volume_centres, precisions, determinants)
        central *= (np.minimum(summed.sum(1), 1) / (central.sum(1) + 1e-300))[:, None]
        blocks[volume] = csr_array(np.where(is_merged, np.minimum(central, summed), summed).T)
    return vstack(list(blocks.values()), format="csr")


def _find_split_pairs(
    position: FeatureModel, observed: np.ndarray, predicted: np.ndarray, is_detected: np.ndarray
) -> list[tuple[int, int]]:
    """Return pairs of components that are one nucleus, closest first, as (commoner, rarer).

    If only one of two halves is detected, it is the whole nucleus and lies near their midpoint. If
    one of two distinct neighbours is missed, the other does not move.
    """
    max_distance = 1.2 * compute_spacing(position.mean)
    split_pairs = []
    for neighbours in sorted(KDTree(position.mean).query_pairs(max_distance)):
        pair = sorted(neighbours, key=lambda component: -is_detected[:, component].sum())
        primary, secondary = pair
        separation = position.mean[secondary] - position.mean[primary]
        covariance = position.noise_covariance[primary] + position.noise_covariance[secondary]
        distance = np.sqrt(separation @ np.linalg.solve(covariance, separation))
        midpoints = predicted[:, pair].mean(1, keepdims=True)
        offsets = np.abs((observed[:, pair] - midpoints) @ separation)
        is_partner_detected = is_detected[:, pair[::-1]]
        single_offsets = offsets[is_detected[:, pair] & ~is_partner_detected]
        joint_offsets = offsets[is_detected[:, pair] & is_partner_detected]
        if min(len(single_offsets), len(joint_offsets)) < 5:
            continue
        standard_error = np.sqrt(
            single_offsets.var() / len(single_offsets) + joint_offsets.var() / len(joint_offsets)
        )
        is_shifted = joint_offsets.mean() - single_offsets.mean() > 3 * standard_error
        if is_shifted and distance < _MAX_SPLIT_DISTANCE:
            split_pairs.append((distance, primary, secondary))
    return [(primary, secondary) for _, primary, secondary in sorted(split_pairs)]
