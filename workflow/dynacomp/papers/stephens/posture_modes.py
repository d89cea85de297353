"""Principal components of posture angles and images (Stephens, Osborne and Bialek, Fig. 2)."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from dynacomp.behaviour.curves import compute_segment_lengths, has_centerline, resample_centerlines
from dynacomp.behaviour.eigenworms import (
    LEADING_MODE_COUNT,
    fit_eigenworms,
    project_angles,
    tangent_angles,
)
from dynacomp.behaviour.segmentation import subtract_background
from dynacomp.errors import InputError

MIN_FRAMES = 10
MAX_IMAGES = 2000
_BLOCK_PIXELS = 1024
# The geometry of an aligned image.
_BODY_LENGTH_PX = 100
_IMAGE_HEIGHT_PX = 80
_IMAGE_WIDTH_PX = 120
_SILHOUETTE_HALF_WIDTH_PX = 4


def posture_modes(centerlines: ArrayLike, images: Iterable[np.ndarray] | None = None) -> xr.Dataset:
    """Compute a worm's eigenworms, and compare their explained variance with that of image modes.

    Before the principal components of the pixels are computed, up to 2,000 images are centred on
    the worm, rotated to a mean tangent angle of zero, and scaled to one body length.

    Parameters
    ----------
    centerlines : array_like, shape (n_frames, n_points, 2)
        The (x, y) points from head to tail, or NaN in frames without a centerline. At least 10
        frames must have one.
    images : iterable of ndarray, each of shape (height, width), optional
        One greyscale image per frame. `centerlines` must then be in pixels. By default,
        silhouettes are rendered from `centerlines`.

    Returns
    -------
    xarray.Dataset
        ``eigenworms`` : (mode, angle)
            The leading principal components of the tangent angles.
        ``amplitude`` : (frame, mode)
            The projection of each frame's angles onto them.
        ``captured`` : (modes,), and ``image_captured`` : (image_modes,)
            The cumulative fraction of the variance of the angles, and of the pixels. The
            attributes ``four_modes`` and ``four_image_modes`` are the values at four modes.
        ``example_image``, ``example_centerline``, ``example_angles``
            The first frame after alignment. The centerline is in pixels and the angles in radians.

    Examples
    --------
    >>> import numpy as np
    >>> import dynacomp
    >>> phase = np.linspace(0, 2 * np.pi, 20, endpoint=False)[:, None]
    >>> angles = 0.5 * np.sin(np.linspace(0, 2 * np.pi, 50) - phase)
    >>> centerlines = np.stack([np.cos(angles), np.sin(angles)], axis=-1).cumsum(axis=1)
    >>> modes = dynacomp.posture_modes(centerlines)
    >>> round(float(modes["captured"].sel(modes=2)), 2)
    1.0
    """
    points = np.asarray(centerlines, dtype=float)
    if points.ndim != 3 or points.shape[1] < 3 or points.shape[2] != 2:
        raise InputError(
            f"centerlines has shape {points.shape}; pass (frame, point, 2), with at least 3 points"
        )
    points = resample_centerlines(points, _BODY_LENGTH_PX + 1)
    valid_frames = np.flatnonzero(has_centerline(points))
    if len(valid_frames) < MIN_FRAMES:
        raise InputError(
            f"only {len(valid_frames)} frames have a centerline; provide at least {MIN_FRAMES}"
        )
    angles = tangent_angles(points[valid_frames])
    basis, angle_variances = fit_eigenworms(angles)
    image_count = min(len(valid_frames), MAX_IMAGES)
    image_frames = valid_frames[np.linspace(0, len(valid_frames) - 1, image_count).astype(int)]
    if images is None:
        image_iterator: Iterator[np.ndarray] = map(_render_silhouette, points[image_frames])
    else:
        image_iterator = _align_images(images, points, image_frames)
    image_dtype = np.dtype((np.float32, (_IMAGE_HEIGHT_PX, _IMAGE_WIDTH_PX)))
    aligned_images = np.fromiter(image_iterator, image_dtype)
    pixel_variances = _compute_mode_variances(aligned_images.reshape(image_count, -1))
    if not angle_variances[0] > 0:
        raise InputError("centerlines has the same posture in every frame; provide a moving worm")
    angle_fractions = np.cumsum(angle_variances) / angle_variances.sum()
    pixel_fractions = np.cumsum(pixel_variances) / pixel_variances.sum()
    return xr.Dataset(
        {
            "eigenworms": (("mode", "angle"), basis[:LEADING_MODE_COUNT]),
            "amplitude": (("frame", "mode"), project_angles(angles, basis[:LEADING_MODE_COUNT])),
            "captured": ("modes", angle_fractions),
            "image_captured": ("image_modes", pixel_fractions),
            "example_image": (("row", "column"), aligned_images[0].copy()),
            "example_centerline": (("point", "xy"), _align_centerline(points[valid_frames[0]])),
            "example_angles": ("angle", angles[0]),
        },
        coords={
            "frame": valid_frames,
            "modes": np.arange(len(angle_fractions)) + 1,
            "image_modes": np.arange(len(pixel_fractions)) + 1,
        },
        attrs={
            "frames": len(valid_frames),
            "images": "drawn silhouettes" if images is None else "aligned images",
            "four_modes": float(angle_fractions[3]),
            "four_image_modes": float(pixel_fractions[3]),
            "image_modes_for_95": int(np.searchsorted(pixel_fractions, 0.95)) + 1,
        },
    )


def _compute_mode_variances(pixels: np.ndarray) -> np.ndarray:
    """Return the decreasing eigenvalues of the Gram matrix of the centred (image, pixel) `pixels`.

    The matrix is summed over blocks of the varying pixels, to bound the memory in float64.
    """
    varying_indices = np.flatnonzero(np.ptp(pixels, axis=0))
    gram = np.zeros((len(pixels), len(pixels)))
    for start in range(0, len(varying_indices), _BLOCK_PIXELS):
        block = pixels.take(varying_indices[start : start + _BLOCK_PIXELS], axis=1).astype(float)
        block -= block.mean(axis=0)
        gram += block @ block.T
    return np.linalg.eigvalsh(gram)[::-1]


def _compute_pose(centerline: np.ndarray) -> tuple[complex, complex]:
    """Return the centroid, and the vector of one pixel along an aligned row, each as x + iy."""
    z = centerline @ [1, 1j]
    heading = np.unwrap(np.angle(np.diff(z))).mean()
    return z.mean(), np.exp(1j * heading) * compute_segment_lengths(centerline).mean()


def _align_centerline(centerline: np.ndarray) -> np.ndarray:
    """Transform `centerline` (point, 2) to the pixel coordinates of an aligned image."""
    centroid, pixel_vector = _compute_pose(centerline)
    z = (centerline @ [1, 1j] - centroid) / pixel_vector
    return np.column_stack([z.real + _IMAGE_WIDTH_PX / 2, z.imag + _IMAGE_HEIGHT_PX / 2])


def _render_silhouette(centerline: np.ndarray) -> np.ndarray:
    """Draw an antialiased disc around the pixel of each aligned point that is inside the image."""
    points_px = np.floor(_align_centerline(centerline) + 0.5).astype(int)
    is_inside = ((points_px >= 0) & (points_px < (_IMAGE_WIDTH_PX, _IMAGE_HEIGHT_PX))).all(axis=1)
    radius = _SILHOUETTE_HALF_WIDTH_PX
    offsets = np.arange(-radius, radius + 1)
    disc = np.clip(radius + 0.5 - np.hypot(offsets, offsets[:, None]), 0, 1).astype(np.float32)
    padded = np.zeros((_IMAGE_HEIGHT_PX + 2 * radius, _IMAGE_WIDTH_PX + 2 * radius), np.float32)
    for column, row in points_px[is_inside].tolist():
        patch = padded[row : row + len(disc), column : column + len(disc)]
        np.maximum(patch, disc, out=patch)
    return padded[radius:-radius, radius:-radius]


def _align_images(
    images: Iterable[np.ndarray], centerlines: np.ndarray, frame_indices: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the `images` at `frame_indices`, aligned, with a positive worm on a zero background."""
    rows, columns = np.indices((_IMAGE_HEIGHT_PX, _IMAGE_WIDTH_PX))
    pixel_offsets = columns - _IMAGE_WIDTH_PX / 2 + 1j * (rows - _IMAGE_HEIGHT_PX / 2)
    selected_frames = set(frame_indices.tolist())
    image_count = matching_count = 0
    for frame_index, image in enumerate(images):
        image_count += 1
        if frame_index not in selected_frames:
            continue
        centerline, foreground = centerlines[frame_index], subtract_background(image)[0]
        centroid, pixel_vector = _compute_pose(centerline)
        foreground = ndimage.gaussian_filter(foreground, max(abs(pixel_vector) - 1, 0) / 2)
        centerline_intensities = ndimage.map_coordinates(foreground, centerline.T[::-1], order=1)
        if np.median(centerline_intensities) > foreground.max() / 4:
            matching_count += 1
        z = centroid + pixel_vector * pixel_offsets
        yield ndimage.map_coordinates(foreground, [z.imag, z.real], np.float32, order=1)
    if image_count != len(centerlines):
        raise InputError(
            f"there are {image_count} images for {len(centerlines)} centerlines; provide one image "
            "per frame"
        )
    if matching_count < len(frame_indices) / 2:
        raise InputError(
            f"the centerline lies on the worm in only {matching_count} of {len(frame_indices)} "
            "images; centerlines must be (x, y) in the images' pixels"
        )
