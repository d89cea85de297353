"""Register a model of the neurons to one point cloud of cells, with unknown correspondences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dynacomp.imaging.matching.feature_model import FeatureModel
from dynacomp.imaging.matching.geometry import fit_rigid_transform
from dynacomp.imaging.matching.kernels import (
    average_matched_values,
    compute_match_probabilities,
    invert_matrices,
    multiply_by_density,
)

# Cells are less independent than the model assumes, so competing registrations are weighted by a
# softmax of their log evidence at this temperature.
EVIDENCE_TEMPERATURE = 5.0


@dataclass(frozen=True)
class NeuronModel:
    """A generative model of a cloud. The first feature is position, with the body along x."""

    features: tuple[FeatureModel, ...]
    detection_probability: np.ndarray  # (neuron,)
    spurious_fraction: float  # of cells that are none of these neurons

    @property
    def position(self) -> FeatureModel:
        return self.features[0]

    def truncate_modes(self, mode_count: int) -> NeuronModel:
        features = tuple(feature.truncate_modes(mode_count) for feature in self.features)
        return replace(self, features=features)


class PointCloud(NamedTuple):
    """The detected cells' features, of which the first is position."""

    features: tuple[np.ndarray, ...]  # each is (cell, dimension)
    densities: np.ndarray  # (feature, cell): kernel density estimates at those values

    @property
    def positions(self) -> np.ndarray:
        return self.features[0]

    @property
    def cell_count(self) -> int:
        return len(self.positions)

    @classmethod
    def from_features(cls, *features: np.ndarray) -> PointCloud:
        return cls(features, np.array([_estimate_density(values) for values in features]))


class Correspondences(NamedTuple):
    """A sparse matrix of match probabilities, with one entry per plausible pair."""

    neurons: np.ndarray
    cells: np.ndarray
    probabilities: np.ndarray

    def to_dense(self, cell_count: int, neuron_count: int) -> np.ndarray:
        matrix = np.zeros((cell_count, neuron_count))
        matrix[self.cells, self.neurons] = self.probabilities
        return matrix


@dataclass(frozen=True)
class Registration:
    """The rigid transform from a cloud to a model, and the correspondences between them."""

    rotation: np.ndarray
    shift: np.ndarray
    correspondences: Correspondences
    predicted_positions: np.ndarray  # (neuron, 3), in the transformed cloud
    log_evidence: float  # log likelihood ratio of the model against a random cloud

    def transform_positions(self, positions: np.ndarray) -> np.ndarray:
        return positions @ self.rotation + self.shift


def register_cloud(
    model: NeuronModel,
    cloud: PointCloud,
    initial: np.ndarray | Correspondences,
    annealing_schedule: Sequence[float],
) -> Registration:
    """Alternate between matching cells to neurons, and fitting the pose and modes to the matches.

    `initial` is a rotation of the centred `cloud`, or correspondences. `annealing_schedule` has one
    standard deviation per iteration, which is added to the position noise so that early iterations
    fit only the coarse shape.
    """
    cell_count, feature_count = cloud.cell_count, len(model.features)
    detection = model.detection_probability
    background_density = cloud.densities[:feature_count].prod(0)
    spurious_count = max(model.spurious_fraction * cell_count, cell_count - detection.sum(), 0.5)
    prior_odds = np.outer(detection / (1 - detection), 1 / (spurious_count * background_density))
    # The null model is a Poisson process with the cloud's cell count and density.
    log_baseline = np.log1p(-detection).sum() + cell_count * np.log(spurious_count / cell_count)
    log_baseline += cell_count - spurious_count

    shift = detection @ model.position.mean / detection.sum()
    if isinstance(initial, Correspondences):
        pairs, rotation = initial, np.eye(3)
    else:
        pairs, rotation = None, initial
    predictions = [feature.prior for feature in model.features]
    precisions = [
        invert_matrices(feature.noise_covariance + feature.prior.covariance)[0]
        for feature in model.features
    ]
    for noise_std in annealing_schedule:
        if pairs is not None:
            rotation, shift = fit_rigid_transform(
                cloud.positions[pairs.cells],
                model.position.mean[pairs.neurons],
                pairs.probabilities,
            )
        observed = (cloud.positions @ rotation + shift, *cloud.features[1:feature_count])
        features = (model.position.add_noise(noise_std), *model.features[1:])
        odds = prior_odds.copy()
        for index, (feature, values) in enumerate(zip(features, observed, strict=True)):
            if pairs is not None:
                means, weights = average_matched_values(
                    *pairs, values, predictions[index].mean, precisions[index]
                )
                predictions[index] = feature.predict_values(means, weights)
            covariances = feature.noise_covariance + predictions[index].covariance
            precisions[index], determinants = invert_matrices(covariances)
            multiply_by_density(
                odds, values.T.copy(), predictions[index].mean, precisions[index], determinants
            )
        neurons, cells, probabilities, log_partition = compute_match_probabilities(odds)
        pairs = Correspondences(neurons, cells, probabilities)
    assert pairs is not None
    prior_penalty = sum(prediction.prior_penalty for prediction in predictions)
    log_evidence = float(log_partition + log_baseline - prior_penalty)
    return Registration(rotation, shift, pairs, predictions[0].mean, log_evidence)


def sort_by_evidence(registrations: Iterable[Registration]) -> list[Registration]:
    """Sort `registrations` by decreasing log evidence."""
    return sorted(registrations, key=lambda registration: -registration.log_evidence)


def assign_cells(probabilities: np.ndarray, min_probability: float) -> np.ndarray:
    """Return each cell's neuron in the one-to-one assignment with the highest total probability.

    `probabilities` is (cell, neuron). A cell gets -1 unless its pair exceeds `min_probability`.
    """
    cells, neurons = linear_sum_assignment(
        np.maximum(probabilities, min_probability), maximize=True
    )
    assignment = np.full(len(probabilities), -1)
    assignment[cells] = np.where(probabilities[cells, neurons] > min_probability, neurons, -1)
    return assignment


def gather_observations(
    cell_values: Sequence[np.ndarray],
    correspondences: Sequence[Correspondences],
    neuron_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values (cloud, neuron, dimension) and probability of each neuron's best cell."""
    values = np.zeros((len(cell_values), neuron_count, cell_values[0].shape[1]))
    probabilities = np.zeros((len(cell_values), neuron_count))
    for index, (cloud_values, pairs) in enumerate(zip(cell_values, correspondences, strict=True)):
        matrix = pairs.to_dense(len(cloud_values), neuron_count)
        values[index], probabilities[index] = cloud_values[matrix.argmax(0)], matrix.max(0)
    return values, probabilities


def _estimate_density(values: np.ndarray) -> np.ndarray:
    """Return a Gaussian kernel density estimate at each of `values`, with Scott's bandwidth.

    Each value's own kernel has a weight of only 0.2.
    """
    cell_count, dimension = values.shape
    covariance = np.atleast_2d(np.cov(values.T))
    covariance += (1e-3 * np.trace(covariance) + 1e-9) * np.eye(dimension)
    bandwidth = np.linalg.cholesky(covariance) * cell_count ** (-1 / (dimension + 4))
    whitened = values @ np.linalg.inv(bandwidth).T
    kernel_sums = np.exp(-cdist(whitened, whitened, "sqeuclidean") / 2).sum(1) - 0.8
    return kernel_sums / cell_count / np.prod(np.sqrt(2 * np.pi) * np.diag(bandwidth))
