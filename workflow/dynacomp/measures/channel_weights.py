"""The fraction of a window's variance that each channel accounts for."""

import numpy as np

WEIGHT_KINDS = ("variance", "residual", "components")
_ROUNDING_TOLERANCE = 1e-12


def compute_channel_weights(window: np.ndarray, latent_dim: int) -> np.ndarray:
    """Compute each channel's fraction of the variance, the PCA residual and the PCA components.

    `window` has shape (time, channel). The result has shape (`WEIGHT_KINDS`, channel).
    """
    centred = window - window.mean(axis=0, dtype=float)
    if len(centred) > centred.shape[1]:
        centred = np.linalg.qr(centred, mode="r")  # fewer rows, with the same covariance
    eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
    leading_indices = np.flatnonzero(eigenvalues > _ROUNDING_TOLERANCE * eigenvalues[-1])[
        -latent_dim:
    ]
    explained = (eigenvectors[:, leading_indices].T @ centred) ** 2
    variance = (centred**2).sum(axis=0)
    residual = np.maximum(variance - explained.sum(axis=0), _ROUNDING_TOLERANCE * variance)
    weights = (
        np.stack([variance, residual, (1 / eigenvalues[leading_indices]) @ explained])
        + np.finfo(float).tiny
    )
    return weights / weights.sum(axis=1, keepdims=True)
