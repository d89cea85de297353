"""Equally shaped windows and their principal components, computed once per grid of fits."""

from functools import cached_property

import numpy as np

# A component with less than this fraction of the first one's variance is set to zero.
MIN_RELATIVE_VARIANCE = 1e-13


class WindowBlock:
    """`windows` (window, time, channel) and their PCA. A non-finite window is treated as zeros."""

    def __init__(self, windows: np.ndarray) -> None:
        self.windows = windows = np.ascontiguousarray(windows, dtype=np.float64)
        # Subtract the first frame before the mean, so that a constant channel is exactly zero.
        self.centred = windows - windows[:, :1]
        offset = self.centred.mean(axis=1, keepdims=True)
        self.centred -= offset
        self.centre = windows[:, :1] + offset
        self.variance = np.square(self.centred).mean(axis=(1, 2))
        self.is_finite = np.isfinite(self.variance)
        for values in (self.centred, self.centre, self.variance):
            values[~self.is_finite] = 0

    def __len__(self) -> int:
        return len(self.windows)

    @property
    def leading_std(self) -> np.ndarray:
        """The standard deviation of each window's first principal component."""
        return np.sqrt(self.sum_squares[:, 0] / self.windows.shape[1])

    @cached_property
    def scores(self) -> np.ndarray:
        """Principal component scores (window, time, component); at most frames - 1 components."""
        centred, (_, frame_count, channel_count) = self.centred, self.windows.shape
        if frame_count <= channel_count:
            eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.mT)
            scores = eigenvectors * np.sqrt(np.abs(eigenvalues))[:, None]
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(centred.mT @ centred)
            scores = centred @ eigenvectors
        # An eigenvector's sign is arbitrary; fix it so that it does not depend on channel order.
        sign = np.where(scores.max(axis=1) >= -scores.min(axis=1), 1, -1)
        scores *= (sign * (eigenvalues > MIN_RELATIVE_VARIANCE * eigenvalues[:, -1:]))[:, None]
        return np.ascontiguousarray(scores[..., ::-1][..., : frame_count - 1])

    @cached_property
    def sum_squares(self) -> np.ndarray:
        """Each component's sum of squares (window, component)."""
        return np.square(self.scores).sum(axis=1)

    def compute_axes(self, component_count: int) -> np.ndarray:
        """Return the leading axes (window, component, channel): orthonormal, or zero if empty."""
        return divide_or_zero(
            self.scores[..., :component_count].mT @ self.centred,
            self.sum_squares[:, :component_count, None],
        )

    def compute_pca_floor(self, component_count: int) -> np.ndarray:
        """Return each window's MSE under its best affine fit of rank `component_count`."""
        return self.sum_squares[:, component_count:].sum(axis=1) / self.windows[0].size


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, or zero where `denominator` is zero."""
    return numerator / np.where(denominator == 0, np.inf, denominator)
