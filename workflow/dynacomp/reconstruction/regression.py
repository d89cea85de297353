"""Batched ridge regression, with each penalty chosen by leave-one-out cross-validation."""

from typing import NamedTuple

import numpy as np

from dynacomp.reconstruction.block import divide_or_zero


class RidgeModel(NamedTuple):
    """A fitted affine map; call it on inputs of shape (..., row, input)."""

    weights: np.ndarray
    offset: np.ndarray
    leverage: np.ndarray  # (..., row, 1)
    loo_errors: np.ndarray  # (..., row, output): leave-one-out errors

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.offset


def fit_ridge(
    x: np.ndarray, y: np.ndarray, penalties: np.ndarray, leverage: np.ndarray | None = None
) -> RidgeModel:
    """Regress `y` on `x`. `penalties` are relative to the largest eigenvalue of `x.mT @ x`.

    A leave-one-out error is the residual divided by 1 - leverage. `leverage` is that of any terms
    already regressed out of `x` and `y`; by default, only the mean.
    """
    x_mean, y_mean = (values.mean(axis=-2, keepdims=True) for values in (x, y))
    x, y = x - x_mean, y - y_mean
    eigenvalues, eigenvectors = np.linalg.eigh(x.mT @ x)
    components, eigenvalues = x @ eigenvectors, eigenvalues[..., None]
    cross_products, squared_components = components.mT @ y, np.square(components)
    base_leverage = 1 / x.shape[-2] if leverage is None else leverage

    def solve_for_penalty(penalty: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inverse = 1 / (eigenvalues + penalty * np.maximum(eigenvalues[..., -1:, :], 1e-12))
        weights, leverage = inverse * cross_products, base_leverage + squared_components @ inverse
        return weights, leverage, divide_or_zero(y - components @ weights, 1 - leverage)

    squared_errors = [
        np.square(solve_for_penalty(penalty)[2]).sum(axis=(-2, -1)) for penalty in penalties
    ]
    weights, leverage, loo_errors = solve_for_penalty(
        penalties[np.argmin(squared_errors, axis=0)][..., None, None]
    )
    weights = eigenvectors @ weights
    return RidgeModel(weights, y_mean - x_mean @ weights, leverage, loo_errors)
