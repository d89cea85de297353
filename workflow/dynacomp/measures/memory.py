"""Memory: the information, in bits, that the past of a system carries about its next frame.

This is the predictive information of Bialek, Nemenman and Tishby (2001) under a linear Gaussian
model: half the log ratio of the determinants of two covariances, of the leading components and of
their forecast errors. Forecasts are leave-one-out ridge regressions.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import svds

MAX_COMPONENTS = 8
MAX_LAGS = 8
FRAMES_PER_COMPONENT = 6
FRAMES_PER_WEIGHT = 5
# A fraction of the components' total variance. Without it, an exact cycle has infinite memory.
VARIANCE_FLOOR = 1e-6
_RIDGE_PENALTIES = np.array([1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 3, 1e6])  # per frame
_MAX_DENSE_SIZE = 400  # above this many frames and channels, a truncated SVD is used


def choose_component_count(frame_count: int, channel_count: int) -> int:
    return max(min(MAX_COMPONENTS, frame_count // FRAMES_PER_COMPONENT, channel_count), 1)


def compute_leading_components(window: np.ndarray) -> np.ndarray:
    """Compute the (time, component) PCA scores of a centred `window`."""
    frame_count, channel_count = window.shape
    component_count = choose_component_count(frame_count, channel_count)
    if min(frame_count, channel_count) > _MAX_DENSE_SIZE:
        left_vectors, singular_values, _ = svds(window, component_count, tol=1e-6, rng=0)
        return left_vectors * singular_values
    if channel_count < frame_count:
        return window @ compute_leading_eigenpairs(window.T @ window, component_count)[1]
    variances, axes = compute_leading_eigenpairs(window @ window.T, component_count)
    return axes * np.sqrt(variances)


def compute_leading_eigenpairs(
    gram: np.ndarray, component_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues of `gram`, clipped at zero, and their eigenvectors."""
    index_range = (len(gram) - component_count, len(gram) - 1)
    try:
        values, vectors = eigh(gram, subset_by_index=index_range, check_finite=False)
    except np.linalg.LinAlgError:  # LAPACK can fail if the range splits equal eigenvalues
        values, vectors = np.linalg.eigh(gram)
    return values[-component_count:].clip(0), vectors[:, -component_count:]


def compute_memory_bits(components: np.ndarray) -> float:
    """Compute the memory of `components`, of shape (time, component), in bits."""
    frame_count, component_count = components.shape
    if not components.any():
        return 0.0
    components = components / np.sqrt((components**2).sum() / frame_count)
    lag_count = int(np.clip(frame_count // (FRAMES_PER_WEIGHT * component_count), 1, MAX_LAGS))
    past = np.hstack([components[lag_count - lag : -lag] for lag in range(1, lag_count + 1)])
    past -= past.mean(axis=0)
    present = components[lag_count:] - components[lag_count:].mean(axis=0)
    errors = _compute_loo_errors(past, present)
    floor = VARIANCE_FLOOR * len(present) * np.eye(component_count)
    baseline_errors = present * len(present) / (len(present) - 1)  # leave-one-out, of the mean
    baseline_logdet, forecast_logdet = (
        np.linalg.slogdet(residuals.T @ residuals + floor)[1]
        for residuals in (baseline_errors, errors)
    )
    return max(float(baseline_logdet - forecast_logdet) / (2 * np.log(2)), 0.0)


def _compute_loo_errors(past: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Compute leave-one-out errors of ridge regression, with each column's best penalty."""
    step_count = len(past)
    eigenvalues, axes = np.linalg.eigh(past.T @ past)
    rotated = past @ axes
    shrinkage = 1 / (
        eigenvalues.clip(0) + step_count * _RIDGE_PENALTIES[:, None] / present.shape[1]
    )
    leverage = 1 / step_count + shrinkage @ (rotated**2).T
    forecasts = rotated @ (shrinkage[:, :, None] * (rotated.T @ present))
    errors = (present - forecasts) / (1 - leverage)[:, :, None]
    best_penalty = np.einsum("ptk,ptk->pk", errors, errors).argmin(axis=0)
    return errors[best_penalty, :, np.arange(len(best_penalty))].T
