"""A factor model of how one feature of the neurons, such as position or colour, varies by cloud.

    value of neuron m = mean[m] + modes[m] @ z + noise[m],    z ~ Normal(0, I)

The modes move all neurons together, as bending does. The noise is independent between neurons and
has a t distribution; the atlas file and the user docs call it jitter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynacomp.imaging.matching.kernels import T_EXPONENT, fit_modes, invert_matrices

_FOLD_COUNT = 4
# A neuron's noise covariance is shrunk towards the pooled one, with a weight of this many clouds
# plus this fraction of all clouds. Otherwise a neuron that is matched to its neighbour's cells
# would get a larger covariance, and so be matched to more of them.
_PRIOR_CLOUD_COUNT, _PRIOR_CLOUD_FRACTION = 8.0, 0.4


class FeaturePrediction(NamedTuple):
    """The leave-one-out prediction of each neuron's feature, given all the other neurons."""

    mean: np.ndarray  # (neuron, dimension)
    covariance: np.ndarray  # (neuron, dimension, dimension): the uncertainty of `mean`
    prior_penalty: float  # z @ z / 2


@dataclass(frozen=True)
class FeatureModel:
    """The parameters of the factor model for one feature."""

    mean: np.ndarray  # (neuron, dimension)
    modes: np.ndarray  # (neuron, dimension, mode), in order of decreasing variance
    noise_covariance: np.ndarray  # (neuron, dimension, dimension)

    @cached_property
    def prior(self) -> FeaturePrediction:
        """The prediction when no neuron is observed."""
        return FeaturePrediction(self.mean, self.modes @ self.modes.mT, 0.0)

    @cached_property
    def _noise_precision(self) -> np.ndarray:
        return invert_matrices(self.noise_covariance)[0]

    def predict_values(self, values: np.ndarray, weights: np.ndarray) -> FeaturePrediction:
        """Predict each neuron from the others' `values`. `weights` is 0 for unobserved neurons."""
        precisions = self._noise_precision * weights[:, None, None]
        residuals, covariance, prior_penalty = fit_modes(self.modes, precisions, values - self.mean)
        return FeaturePrediction(values - residuals, covariance, prior_penalty)

    def add_noise(self, std: float) -> FeatureModel:
        """Return the model with additional isotropic noise of standard deviation `std`."""
        if not std:
            return self
        covariance = self.noise_covariance + std**2 * np.eye(self.mean.shape[1])
        return FeatureModel(self.mean, self.modes, covariance)

    def truncate_modes(self, mode_count: int) -> FeatureModel:
        """Return a faster model with the first `mode_count` modes. The others become noise."""
        dropped_modes = self.modes[..., mode_count:]
        covariance = self.noise_covariance + dropped_modes @ dropped_modes.mT
        return FeatureModel(self.mean, self.modes[..., :mode_count].copy(), covariance)

    def select_neurons(self, neurons: np.ndarray) -> FeatureModel:
        return FeatureModel(self.mean[neurons], self.modes[neurons], self.noise_covariance[neurons])


def update_feature_model(
    model: FeatureModel,
    values: np.ndarray,
    weights: np.ndarray,
    prior_modes: np.ndarray,
    mode_count: int,
) -> FeatureModel:
    """Run one iteration of fitting `model` to `values` (cloud, neuron, dimension).

    `weights` (cloud, neuron) is the reliability of each value, from 0 to 1. `prior_modes` represent
    variation that too few clouds cannot reveal. The noise covariance is cross-validated.
    """
    values = np.where(weights[..., None] > 0, values, model.mean)
    predicted = np.array(
        [result.mean for result in map(model.predict_values, values, weights, strict=True)]
    )
    robust_weights = weights * _compute_t_weights(values - predicted, model.noise_covariance)
    total_weights = robust_weights.sum(0)[:, None] + 1e-3
    predicted += np.einsum("cm,cma->ma", robust_weights, values - predicted) / total_weights
    imputed = predicted + np.minimum(robust_weights, 1)[..., None] * (values - predicted)
    model = replace(model, mean=imputed.mean(0))

    residuals, prediction_covariance = np.zeros_like(values), np.zeros_like(model.noise_covariance)
    folds = np.arange(len(values)) * _FOLD_COUNT // len(values)
    for fold in np.unique(folds):
        training_modes = _compute_modes(model, imputed[folds != fold], prior_modes, mode_count)
        fold_model = replace(model, modes=training_modes)
        for cloud_index in np.flatnonzero(folds == fold):
            prediction = fold_model.predict_values(values[cloud_index], robust_weights[cloud_index])
            residuals[cloud_index] = values[cloud_index] - prediction.mean
            prediction_covariance += prediction.covariance / len(values)
    noise_covariance = estimate_noise_covariance(
        residuals, weights, model.noise_covariance + prediction_covariance, prediction_covariance
    )
    modes = _compute_modes(model, imputed, prior_modes, mode_count)
    return FeatureModel(model.mean, modes, noise_covariance)


def estimate_noise_covariance(
    residuals: np.ndarray,
    weights: np.ndarray,
    initial_covariance: np.ndarray,
    explained_covariance: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Estimate each neuron's t scale matrix, with shrinkage, minus `explained_covariance`."""
    prior_weight = _PRIOR_CLOUD_COUNT + _PRIOR_CLOUD_FRACTION * len(weights)
    total_weights = weights.sum(0)[:, None, None] + prior_weight
    covariance = initial_covariance
    for _ in range(3):
        weighted = residuals * (weights * _compute_t_weights(residuals, covariance))[..., None]
        scatter = weighted.transpose(1, 2, 0) @ residuals.transpose(1, 0, 2)
        pooled_covariance = scatter.sum(0) / weights.sum() + 1e-6 * np.eye(residuals.shape[2])
        covariance = (scatter + prior_weight * pooled_covariance) / total_weights
    variances, axes = np.linalg.eigh(covariance - explained_covariance)
    variances = np.maximum(variances, 0.4 * np.einsum("mak,mab,mbk->mk", axes, covariance, axes))
    return (axes * variances[:, None]) @ axes.mT


def _compute_t_weights(residuals: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the t distribution's EM weights (cloud, neuron), which downweight large residuals."""
    by_neuron = residuals.transpose(1, 0, 2)
    squared_distances = ((by_neuron @ invert_matrices(covariance)[0]) * by_neuron).sum(2).T
    return T_EXPONENT / (T_EXPONENT - residuals.shape[2] + squared_distances)


def _compute_modes(
    model: FeatureModel, values: np.ndarray, prior_modes: np.ndarray, mode_count: int
) -> np.ndarray:
    """Return principal components of `values` and `prior_modes`, scaled by each neuron's noise."""
    noise_scale = np.sqrt(np.einsum("maa->m", model.noise_covariance))[:, None, None]
    deviations = (values - model.mean).transpose(1, 2, 0) / np.sqrt(max(len(values), 1))
    columns = np.concatenate([deviations, prior_modes], axis=2) / noise_scale
    columns = columns.reshape(model.mean.size, -1)
    if columns.shape[1] > 2 * mode_count:  # subspace iteration is linear in the number of clouds
        basis = np.random.default_rng(0).normal(size=(len(columns), mode_count + 10))
        for _ in range(3):
            basis = np.linalg.qr(columns @ (columns.T @ basis))[0]
        columns = columns @ np.linalg.qr(columns.T @ basis)[0]
    components = columns @ np.linalg.eigh(columns.T @ columns)[1][:, ::-1][:, :mode_count]
    return components.reshape(*model.mean.shape, -1) * noise_scale
