"""Segment the worm by thresholding a bright-field image, a dark-field image or a binary mask."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

_SAMPLES_PER_SIDE = 24
_SMOOTHING_SIGMA_PX = 0.7
_RELATIVE_THRESHOLD = 0.5  # a blurred edge lies at half the contrast
_MIN_CONTRAST = 4.0  # in standard deviations of the background


def subtract_background(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `image` minus its background, signed so that the worm is positive, and the noise SD.

    The background is a quadratic surface, which removes uneven illumination. It is fitted
    iteratively to a grid of samples, excluding the outliers of the previous fit.
    """
    image = image.astype(np.float32)
    row_basis, column_basis = (_build_quadratic_basis(size) for size in image.shape)
    row_slice, column_slice = (
        slice(None, None, max(size // _SAMPLES_PER_SIDE, 1)) for size in image.shape
    )
    design = np.einsum("ia,jb->ijab", row_basis[row_slice], column_basis[column_slice]).reshape(
        -1, 9
    )
    samples = image[row_slice, column_slice].ravel()
    residual = samples - np.median(samples)
    for _ in range(3):
        noise_std = 1.48 * float(np.median(np.abs(residual)))
        is_inlier = np.abs(residual) <= 2.5 * noise_std
        coefficients = np.linalg.lstsq(design[is_inlier], samples[is_inlier])[0]
        residual = samples - design @ coefficients
    image -= (row_basis @ coefficients.reshape(3, 3) @ column_basis.T).astype(np.float32)
    return (image if (image * image * image).sum() > 0 else -image), noise_std


def segment_by_threshold(image: np.ndarray) -> np.ndarray:
    """Return a mask of the pixels of `image` whose contrast exceeds half of the worm's."""
    contrast_image, noise_std = subtract_background(image)
    contrast_image = ndimage.gaussian_filter(contrast_image, _SMOOTHING_SIGMA_PX)
    noise_floor = max(noise_std, 1e-4 * float(np.abs(image).max()))
    candidates = contrast_image[contrast_image > 2 * noise_floor]
    if not candidates.size:
        return np.zeros(image.shape, bool)
    worm_contrast = float(np.quantile(candidates, 0.9))
    for _ in range(4):
        worm_contrast = float(candidates[candidates >= _RELATIVE_THRESHOLD * worm_contrast].mean())
    return (contrast_image > _RELATIVE_THRESHOLD * worm_contrast) & (
        worm_contrast > _MIN_CONTRAST * noise_floor
    )


@lru_cache(maxsize=512)
def _build_quadratic_basis(size: int) -> np.ndarray:
    return np.vander(np.linspace(-1, 1, size), 3)
