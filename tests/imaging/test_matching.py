from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_t

from dynacomp.imaging.matching import geometry, kernels
from dynacomp.imaging.matching.feature_model import FeatureModel
from dynacomp.imaging.matching.registration import Correspondences

SEEDS = st.integers(0, 10**6)


def sample_covariances(rng, matrix_count, dimension):
    factors = rng.normal(size=(matrix_count, dimension, dimension))
    return factors @ factors.mT + 0.3 * np.eye(dimension)


@given(SEEDS, st.sampled_from([1, 3]))
def test_multiply_by_density_matches_scipy_multivariate_t(seed, dimension):
    rng = np.random.default_rng(seed)
    centres, values = rng.normal(size=(2, 4, dimension))
    scale_matrices, odds = sample_covariances(rng, 4, dimension), np.ones((4, 4))
    kernels.multiply_by_density(
        odds, values.T.copy(), centres, *kernels.invert_matrices(scale_matrices)
    )
    for densities, centre, scale_matrix in zip(odds, centres, scale_matrices, strict=True):
        assert densities == pytest.approx(
            multivariate_t(centre, scale_matrix, kernels.T_EXPONENT - dimension).pdf(values)
        )


@given(SEEDS)
def test_compute_match_probabilities_is_exact_on_acyclic_graphs(seed):
    chain = np.eye(3, 4) + np.eye(3, 4, 1)
    odds = chain * np.random.default_rng(seed).uniform(0.1, 20, (3, 4))
    pair_weights, partition = np.zeros((4, 3)), 0.0
    for assignment in product(range(-1, 4), repeat=3):
        pairs = [(cell, neuron_index) for neuron_index, cell in enumerate(assignment) if cell >= 0]
        if len(dict(pairs)) == len(pairs):
            weight = np.prod([odds.T[pair] for pair in pairs])
            partition += weight
            for pair in pairs:
                pair_weights[pair] += weight
    *pairs, log_partition = kernels.compute_match_probabilities(odds)
    assert Correspondences(*pairs).to_dense(4, 3) == pytest.approx(pair_weights / partition)
    assert log_partition == pytest.approx(np.log(partition))


@given(SEEDS)
def test_predict_values_equals_gaussian_conditional(seed):
    rng = np.random.default_rng(seed)
    model = FeatureModel(
        rng.normal(size=(5, 3)), rng.normal(size=(5, 3, 4)), sample_covariances(rng, 5, 3)
    )
    values = rng.normal(size=(5, 3))
    joint_covariance = model.modes.reshape(15, 4) @ model.modes.reshape(15, 4).T
    for neuron_index in range(1, 5):
        joint_covariance[
            3 * neuron_index : 3 * neuron_index + 3, 3 * neuron_index : 3 * neuron_index + 3
        ] += model.noise_covariance[neuron_index]
    gain = joint_covariance[:3, 3:] @ np.linalg.inv(joint_covariance[3:, 3:])
    prediction = model.predict_values(values, np.ones(5))
    assert prediction.mean[0] == pytest.approx(
        model.mean[0] + gain @ (values - model.mean)[1:].ravel()
    )
    assert prediction.covariance[0] == pytest.approx(
        joint_covariance[:3, :3] - gain @ joint_covariance[3:, :3]
    )


@given(SEEDS, st.floats(-1.5, 1.5))
def test_straighten_points_removes_bend_in_any_pose(seed, bend_rad):
    x, y, z = np.array(list(product(np.linspace(-60, 60, 13), (-10, 0, 10), (-8, 8)))).T
    radius = 120 / bend_rad if abs(bend_rad) > 1e-6 else 1e8
    bent = np.column_stack(
        [(radius + y) * np.sin(x / radius), (radius + y) * np.cos(x / radius), z]
    )
    straightened = geometry.straighten_points(Rotation.random(rng=seed).apply(bent - bent.mean(0)))
    expected_distances = pdist(np.column_stack([x, y, z]))
    error_before, error_after = (
        np.abs(pdist(cloud) - expected_distances).mean() for cloud in (bent, straightened)
    )
    assert error_after < 0.4 * error_before + 1e-6
