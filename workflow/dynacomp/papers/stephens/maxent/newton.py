"""Newton's method for a maximum entropy model whose states can be enumerated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

FloatArray = NDArray[np.float64]
_MAX_ITERATIONS = 300
_MAX_STEP_SIZE = 4.0  # in any one parameter
_TOLERANCE = 1e-11  # on the predicted decrease of the loss, in nats per sample
_MIN_DECREASE_TO_EXTEND = 0.6  # of gradient @ step: 1/2 for a quadratic, 1 - 1/e for an exponential


class MomentFit(NamedTuple):
    """The parameters of P ∝ exp(θ·f), with the model's <f> and ln Z."""

    theta: FloatArray
    moments: FloatArray
    log_partition: float


def match_moments(
    target_moments: FloatArray,
    initial_theta: FloatArray,
    prior_precision: float,
    compute_log_weights: Callable[[FloatArray], FloatArray],
    sum_feature_products: Callable[[FloatArray], FloatArray],
) -> MomentFit:
    """Minimise ln Z - θ·`target_moments` + `prior_precision` |θ|² / 2, for binary features f.

    `compute_log_weights(θ)` returns θ·f for every state. `sum_feature_products(w)` returns the
    matrix Σ w f f' over states, whose diagonal is Σ w f.
    """

    def evaluate_loss(theta: FloatArray) -> tuple[float, FloatArray, float, float]:
        """Return the loss, the states' weights relative to the largest, their sum, and ln Z."""
        log_weights = compute_log_weights(theta)
        max_log_weight = log_weights.max()
        log_weights -= max_log_weight
        weights = np.exp(log_weights, out=log_weights)
        weight_sum = weights.sum()
        log_partition = max_log_weight + np.log(weight_sum)
        loss = log_partition - theta @ target_moments + prior_precision * theta @ theta / 2
        return loss, weights, weight_sum, log_partition

    theta = initial_theta
    loss, weights, weight_sum, log_partition = evaluate_loss(theta)
    for _ in range(_MAX_ITERATIONS):
        weights /= weight_sum
        products = sum_feature_products(weights)
        moments = products.diagonal().copy()
        gradient = moments - target_moments + prior_precision * theta
        step = _solve_newton_system(products, moments, prior_precision, gradient)
        if gradient @ step < _TOLERANCE:
            return MomentFit(theta, moments, log_partition)
        step /= max(1.0, np.abs(step).max() / _MAX_STEP_SIZE)
        while (candidate := evaluate_loss(theta - step))[0] > loss + _TOLERANCE / 10:
            step /= 2
        # Where probabilities tend to zero, each Newton step divides them only by e.
        if loss - candidate[0] > _MIN_DECREASE_TO_EXTEND * (gradient @ step):
            while (extended := evaluate_loss(theta - 2 * step))[0] < candidate[0]:
                step, candidate = 2 * step, extended
        theta = theta - step
        loss, weights, weight_sum, log_partition = candidate
    raise ArithmeticError(f"Newton's method did not converge in {_MAX_ITERATIONS} iterations")


def _solve_newton_system(
    products: FloatArray, moments: FloatArray, prior_precision: float, gradient: FloatArray
) -> FloatArray:
    """Solve for the Hessian <f f'> - <f><f'> + `prior_precision` I. `products` is overwritten."""
    hessian = blas.dger(-1.0, moments, moments, a=products.T, overwrite_a=True)
    hessian.flat[:: len(hessian) + 1] += prior_precision
    _, step, error_code = lapack.dposv(hessian, gradient, lower=True)
    # If features are redundant, rounding can make the Hessian indefinite.
    return np.linalg.solve(hessian, gradient) if error_code else step
