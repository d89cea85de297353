"""The pairwise model of too many binary cells to enumerate, by Newton steps on Gibbs samples.

The Hessian is the mean of the covariances of the x_i x_j in the data and in the model. That
approximates the secant between them, so a step is bounded even for a pair that occurs in only one.
The matrix is never formed: conjugate gradients need only passes over the distinct patterns.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from dynacomp.papers.stephens.maxent import gibbs
from dynacomp.papers.stephens.maxent.newton import FloatArray, MomentFit
from dynacomp.papers.stephens.maxent.patterns import PatternCounts, count_patterns

_CHAIN_COUNT = 32
_MIN_SWEEPS = 20_000  # per sample
_MAX_CELL_UPDATES = 400_000_000  # per sample
_MAX_ITERATIONS = 80
_QUADRATURE_NODE_COUNT = 16
_SWEEPS_PER_NODE = 100_000


class SparsePatterns:
    """Binary patterns in CSR form. Vectors over pairs of cells are ordered as `np.triu_indices`."""

    def __init__(self, patterns: PatternCounts) -> None:
        self.cell_count = patterns.states.shape[1]
        self.frequencies = patterns.frequencies
        pattern_indices, active_cells = np.nonzero(patterns.states)
        self.offsets = np.searchsorted(pattern_indices, np.arange(len(patterns.counts) + 1))
        self.active_cells = np.ascontiguousarray(active_cells)
        self.moments = self._sum_features(self.frequencies)

    def multiply_covariance(self, vector: FloatArray) -> FloatArray:
        """Return the product of the covariance matrix of the features x_i x_j with `vector`."""
        matrix = _unpack_symmetric_matrix(vector, self.cell_count)
        projections = gibbs.sum_pair_parameters(self.offsets, self.active_cells, matrix)
        return self._sum_features(self.frequencies * (projections - self.moments @ vector))

    def _sum_features(self, weights: FloatArray) -> FloatArray:
        sums = np.zeros((self.cell_count, self.cell_count))
        gibbs.accumulate_pair_weights(self.offsets, self.active_cells, weights, sums)
        return sums[np.triu_indices(self.cell_count)]


def fit_by_sampling(
    patterns: PatternCounts,
    independent_theta: FloatArray,
    prior_precision: float,
    compute_misfit: Callable[[FloatArray], float],
    target_misfit: float,
    rng: np.random.Generator,
) -> MomentFit:
    """Iterate from `independent_theta` until a new sample's moments reach `target_misfit`.

    The sample size grows as the misfit falls, so that sampling noise stays below the misfit. A step
    that increases the misfit by half is rejected, and the step size is halved. A smaller increase
    is accepted, because it is usually noise and repeated halving would stall the fit.
    """
    data_sample = SparsePatterns(patterns)
    max_sweeps = _MAX_CELL_UPDATES // data_sample.cell_count
    base_sweep_count = 4.0 * patterns.counts.sum()
    step_size = 1.0

    def evaluate_theta(theta: FloatArray, previous_misfit: float) -> tuple[SparsePatterns, float]:
        required_sweeps = base_sweep_count / max(previous_misfit / 2, target_misfit) ** 2
        sweep_count = int(np.clip(required_sweeps, _MIN_SWEEPS, max_sweeps))
        sample = _sample_model(theta, patterns, sweep_count, rng)
        return sample, compute_misfit(sample.moments)

    theta = independent_theta
    model_sample, misfit = evaluate_theta(theta, np.inf)
    for _ in range(_MAX_ITERATIONS):
        if misfit <= target_misfit:
            break
        step = _compute_newton_step(data_sample, model_sample, theta, prior_precision)
        proposed_theta = theta - step_size * step
        proposed_sample, proposed_misfit = evaluate_theta(proposed_theta, misfit)
        if proposed_misfit >= misfit:
            base_sweep_count *= 1.3
        if proposed_misfit < 1.5 * misfit:
            theta, model_sample, misfit = proposed_theta, proposed_sample, proposed_misfit
            step_size = min(1.0, step_size * 1.5)
        else:
            step_size /= 2
    log_partition = _estimate_log_partition(independent_theta, theta, patterns, rng)
    return MomentFit(theta, model_sample.moments, log_partition)


def _unpack_symmetric_matrix(upper_triangle: FloatArray, cell_count: int) -> FloatArray:
    matrix = np.empty((cell_count, cell_count))
    rows, columns = np.triu_indices(cell_count)
    matrix[rows, columns] = matrix[columns, rows] = upper_triangle
    return matrix


def _sample_model(
    theta: FloatArray, patterns: PatternCounts, sweep_count: int, rng: np.random.Generator
) -> SparsePatterns:
    """Draw at least `sweep_count` samples, from chains that start at random `patterns`."""
    cell_count = patterns.states.shape[1]
    sweeps_per_chain = (sweep_count + _CHAIN_COUNT - 1) // _CHAIN_COUNT
    chains = np.empty((_CHAIN_COUNT, sweeps_per_chain, cell_count), np.uint8)
    initial_states = rng.choice(patterns.states, _CHAIN_COUNT, p=patterns.frequencies)
    theta_matrix = _unpack_symmetric_matrix(theta, cell_count)
    gibbs.run_chains(theta_matrix, initial_states, rng.integers(2**32), chains)
    return SparsePatterns(count_patterns(chains.reshape(-1, cell_count), 2))


def _compute_newton_step(
    data_sample: SparsePatterns,
    model_sample: SparsePatterns,
    theta: FloatArray,
    prior_precision: float,
) -> FloatArray:
    """Solve for the step by conjugate gradients, with the Hessian's diagonal as preconditioner."""
    both_samples = data_sample, model_sample

    def multiply_hessian(vector: FloatArray) -> FloatArray:
        product = data_sample.multiply_covariance(vector) + model_sample.multiply_covariance(vector)
        return product / 2 + prior_precision * vector

    variance_sum = sum(sample.moments * (1 - sample.moments) for sample in both_samples)
    diagonal = variance_sum / 2 + prior_precision
    shape = (len(theta), len(theta))
    step, _ = cg(
        LinearOperator(shape, multiply_hessian, dtype=float),
        model_sample.moments - data_sample.moments + prior_precision * theta,
        M=LinearOperator(shape, lambda vector: vector / diagonal, dtype=float),
        rtol=0.02,
        maxiter=30,
    )
    return step


def _estimate_log_partition(
    independent_theta: FloatArray,
    theta: FloatArray,
    patterns: PatternCounts,
    rng: np.random.Generator,
) -> float:
    """Integrate d ln Z = <dθ·x x> along the line from `independent_theta` to `theta`."""
    row_indices, column_indices = np.triu_indices(patterns.states.shape[1])
    independent_log_partition = np.logaddexp(
        0, independent_theta[row_indices == column_indices]
    ).sum()
    direction = theta - independent_theta
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
    slopes = []
    for fraction in (nodes + 1) / 2:
        node_theta = independent_theta + fraction * direction
        sample = _sample_model(node_theta, patterns, _SWEEPS_PER_NODE, rng)
        slopes.append(sample.moments @ direction)
    return float(independent_log_partition + weights @ slopes / 2)
