"""The rate: bits per frame needed to drive a simple prior along a fitted path.

The KL term of the objective does not measure this, because the prior's network has more weights
than a window has latent values, and memorises them during training. The fitted path is therefore
scored against a linear prior by leave-one-out cross-validation.

If forecast errors have covariance S, and a step is observed through Gaussian noise of variance s^2,
the expected KL from that step's exact posterior to its prior is log det(I + S / s^2) / 2.
"""

import numpy as np

from dynacomp.reconstruction.regression import fit_ridge

PENALTIES = np.logspace(-6, 3, 10)  # the largest predicts the mean


def compute_rate_bits(paths: np.ndarray) -> np.ndarray:
    """Return bits per frame for `paths` (..., time, dimension), orthonormal and in noise units."""
    is_finite = np.isfinite(np.square(paths).sum(axis=(-2, -1)))
    errors = compute_forecast_errors(np.where(is_finite[..., None, None], paths, 0))
    error_variances = np.linalg.eigvalsh(errors.mT @ errors).clip(0) / errors.shape[-2]
    return np.where(is_finite, np.log1p(error_variances).sum(axis=-1) / (2 * np.log(2)), np.nan)


def compute_forecast_errors(paths: np.ndarray) -> np.ndarray:
    """Return the leave-one-out errors of a first-order ridge autoregression of `paths`."""
    previous, next_states = paths[..., :-1, :], paths[..., 1:, :]
    return (
        next_states - previous
        if paths.shape[-2] == 2
        else fit_ridge(previous, next_states, PENALTIES).loo_errors
    )
