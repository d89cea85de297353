"""Compiled inner loops of registration. A cell is a detection; a neuron is a model component.

A cell has a multivariate t distribution about its neuron, whose degrees of freedom and dimension
sum to `T_EXPONENT`. The density is then an integer power of the squared distance, and needs no
exponential. In loops, m indexes neurons, n cells, and a, b and c dimensions.
"""

import math

import numpy as np

from dynacomp.jit import cached_njit

T_EXPONENT = 8
# Pairs are pruned below this fraction of a cell's best odds, or of its odds of being spurious.
_MIN_RELATIVE_ODDS = 1e-3
_PROPAGATION_ITERATIONS = 12


@cached_njit
def invert_matrices(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverses and determinants of small `matrices`, by unpivoted Gauss-Jordan."""
    inverses, determinants = matrices.copy(), np.ones(len(matrices))
    size = matrices.shape[1]
    for m in range(len(matrices)):
        for k in range(size):
            pivot = inverses[m, k, k]
            determinants[m] *= pivot
            inverses[m, k, k] = 1.0
            for column_index in range(size):
                inverses[m, k, column_index] /= pivot
            for row_index in range(size):
                if row_index != k:
                    factor = inverses[m, row_index, k]
                    inverses[m, row_index, k] = 0.0
                    for column_index in range(size):
                        inverses[m, row_index, column_index] -= (
                            factor * inverses[m, k, column_index]
                        )
    return inverses, determinants


@cached_njit
def multiply_by_density(
    odds: np.ndarray,
    values: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    determinants: np.ndarray,
) -> None:
    """Multiply `odds` (neuron, cell) by each neuron's t density at `values` (dimension, cell)."""
    dimension, cell_count = values.shape
    dof = T_EXPONENT - dimension
    normalization = (
        math.gamma(T_EXPONENT / 2) / math.gamma(dof / 2) / (dof * math.pi) ** (dimension / 2)
    )
    bases = np.empty(cell_count)  # 1 + squared Mahalanobis distance / dof
    for m in range(len(means)):
        for n in range(cell_count):
            bases[n] = 1.0
        for a in range(dimension):
            for b in range(a + 1):
                factor = precisions[m, a, b] * (1.0 if a == b else 2.0) / dof
                mean_a, mean_b = means[m, a], means[m, b]
                for n in range(cell_count):
                    bases[n] += factor * (values[a, n] - mean_a) * (values[b, n] - mean_b)
        peak_density = normalization / math.sqrt(determinants[m])
        for n in range(cell_count):
            odds[m, n] *= peak_density / bases[n] ** (T_EXPONENT // 2)


@cached_njit
def compute_match_probabilities(
    odds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Marginalize over one-to-one matchings of neurons to cells, by belief propagation.

    A matching's weight is the product of its pairs' `odds` (neuron, cell). A neuron's message to a
    cell is their odds divided by the total of its alternatives; a cell's message to a neuron is the
    reciprocal of the total of its other incoming messages. Return the neuron, cell and probability
    of each plausible pair, and the Bethe approximation of the log partition function.
    """
    neuron_count, cell_count = odds.shape
    max_odds = np.ones(cell_count)
    for m in range(neuron_count):
        for n in range(cell_count):
            max_odds[n] = max(max_odds[n], odds[m, n])
    # Unsigned indices compile to faster loops, since they cannot count from the end.
    cells, pair_odds = np.empty(odds.size, np.uint32), np.empty(odds.size)
    pair_bounds, pair_count = np.zeros(neuron_count + 1, np.uint32), 0  # of each neuron's pairs
    for m in range(neuron_count):
        for n in range(cell_count):
            if odds[m, n] > _MIN_RELATIVE_ODDS * max_odds[n]:
                cells[pair_count], pair_odds[pair_count] = n, odds[m, n]
                pair_count += 1
        pair_bounds[m + 1] = pair_count

    cell_messages, neuron_messages = np.ones(pair_count), np.empty(pair_count)
    neuron_totals, cell_totals = np.empty(neuron_count), np.empty(cell_count)
    for _ in range(_PROPAGATION_ITERATIONS):
        for m in range(neuron_count):
            total = 1.0
            for k in range(pair_bounds[m], pair_bounds[m + 1]):
                total += pair_odds[k] * cell_messages[k]
            for k in range(pair_bounds[m], pair_bounds[m + 1]):
                neuron_messages[k] = total - pair_odds[k] * cell_messages[k]
            neuron_totals[m] = total
        for k in range(pair_count):
            neuron_messages[k] = pair_odds[k] / max(neuron_messages[k], 1.0)
        cell_totals.fill(1.0)
        for k in range(pair_count):
            cell_totals[cells[k]] += neuron_messages[k]
        for k in range(pair_count):
            cell_messages[k] = 1.0 / max(cell_totals[cells[k]] - neuron_messages[k], 1.0)

    log_partition, probabilities = 0.0, np.empty(pair_count)
    for m in range(neuron_count):
        log_partition += math.log(neuron_totals[m])
    for n in range(cell_count):
        log_partition += math.log(cell_totals[n])
    for k in range(pair_count):
        log_partition -= math.log(1.0 + neuron_messages[k] * cell_messages[k])
        probabilities[k] = neuron_messages[k] / cell_totals[cells[k]]
    neurons = np.empty(pair_count, np.int64)
    for m in range(neuron_count):
        neurons[pair_bounds[m] : pair_bounds[m + 1]] = m
    return neurons, cells[:pair_count].astype(np.int64), probabilities, log_partition


@cached_njit
def average_matched_values(
    neurons: np.ndarray,
    cells: np.ndarray,
    probabilities: np.ndarray,
    values: np.ndarray,
    predicted: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each neuron's weighted mean of `values` (cell, dimension), and its total weight.

    A pair's weight is its probability times the t distribution's EM weight about `predicted`.
    """
    dimension = values.shape[1]
    means, total_weights = predicted.copy(), np.zeros(len(predicted))
    for k in range(len(neurons)):
        m, n = neurons[k], cells[k]
        squared_distance = 0.0
        for a in range(dimension):
            for b in range(dimension):
                product = (values[n, a] - predicted[m, a]) * (values[n, b] - predicted[m, b])
                squared_distance += precisions[m, a, b] * product
        weight = probabilities[k] * T_EXPONENT / (T_EXPONENT - dimension + squared_distance) + 1e-12
        total_weights[m] += weight
        for a in range(dimension):
            means[m, a] += (values[n, a] - means[m, a]) * weight / total_weights[m]
    return means, total_weights


@cached_njit
def fit_modes(
    modes: np.ndarray, precisions: np.ndarray, deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit `modes @ z` to `deviations`; return leave-one-out residuals, covariances and z @ z / 2.

    With V the covariance of a neuron's fitted value and P the precision of its deviation, leaving
    the neuron out multiplies both V and its residual by (I - V P)^-1.
    """
    neuron_count, dimension, mode_count = modes.shape
    design = modes.reshape(-1, mode_count)
    weighted_design = _multiply_matrices(precisions, modes).reshape(-1, mode_count)
    z_precision = (design.T @ weighted_design).reshape(1, mode_count, mode_count)
    for k in range(mode_count):
        z_precision[0, k, k] += 1.0
    z_covariance = invert_matrices(z_precision)[0][0]
    z = z_covariance @ (deviations.reshape(-1) @ weighted_design)
    fitted, cross_covariance = design @ z, design @ z_covariance

    covariances = np.zeros((neuron_count, dimension, dimension))
    residuals = np.empty((neuron_count, dimension, 1))
    shrinkage = np.zeros((neuron_count, dimension, dimension))  # I - V P
    for m in range(neuron_count):
        for a in range(dimension):
            residuals[m, a, 0] = deviations[m, a] - fitted[m * dimension + a]
            shrinkage[m, a, a] = 1.0
            for b in range(dimension):
                covariance = 0.0
                for k in range(mode_count):
                    covariance += cross_covariance[m * dimension + a, k] * modes[m, b, k]
                covariances[m, a, b] = covariance
                for c in range(dimension):
                    shrinkage[m, a, c] -= covariance * precisions[m, b, c]
    inflation = invert_matrices(shrinkage)[0]
    residuals = _multiply_matrices(inflation, residuals)
    covariances = _multiply_matrices(inflation, covariances)
    return residuals.reshape(neuron_count, dimension), covariances, z @ z / 2


@cached_njit
def _multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the batched product `left @ right`, for square matrices in `left`."""
    products = np.zeros(right.shape)
    for m in range(len(left)):
        for a in range(left.shape[1]):
            for b in range(left.shape[2]):
                factor = left[m, a, b]
                for k in range(right.shape[2]):
                    products[m, a, k] += factor * right[m, b, k]
    return products
