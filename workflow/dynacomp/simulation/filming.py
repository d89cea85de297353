"""Simulated bright-field images of a worm with a known centerline."""

import numpy as np
from scipy import ndimage

from dynacomp.behaviour.curves import compute_segment_lengths

_WIDTH_TO_LENGTH_RATIO = 0.075
_BACKGROUND_INTENSITY, _TRUNK_INTENSITY, _HEAD_INTENSITY = 160.0, 70.0, 100.0
_NOISE_STD = 3.0


def render_body_mask(points: np.ndarray, widths: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Mark the pixels inside a body with centerline `points` (point, 2) and `widths` (point,)."""
    return ~np.isnan(_render_arc_length(points, widths, shape))


def photograph(points: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Render a bright-field image of a worm.

    The worm is dark, with a lighter head and a thinner tail. The illumination is uneven.

    Parameters
    ----------
    points : ndarray, shape (n_points, 2)
        The centerline's x and y in pixels, from head to tail. With any NaN, no worm is drawn.
    shape : tuple of int
        The image's height and width in pixels.
    rng : numpy.random.Generator
        The source of the pixel noise.

    Returns
    -------
    ndarray of uint8, shape (height, width)
        The image.

    Examples
    --------
    >>> centerline = np.column_stack([np.linspace(10, 110, 25), np.full(25, 32)])
    >>> image = photograph(centerline, (64, 128), np.random.default_rng(0))
    >>> bool(image[32, 60] < image[10, 60])
    True
    """
    image = np.full(shape, _BACKGROUND_INTENSITY)
    if np.isfinite(points).all():
        point_positions = np.linspace(0, 1, len(points))
        taper = np.interp(point_positions, [0, 0.06, 0.25, 0.7, 1], [0.3, 0.7, 1, 1, 0.25])
        widths = _WIDTH_TO_LENGTH_RATIO * compute_segment_lengths(points).sum() * taper
        arc_length = _render_arc_length(points, widths, shape)
        body = np.interp(arc_length, [0, 0.25], [_HEAD_INTENSITY, _TRUNK_INTENSITY])
        image = np.where(np.isnan(arc_length), image, body)
    illumination = np.linspace(0.85, 1.15, shape[1])
    image = ndimage.gaussian_filter(image, 0.6) * illumination + rng.normal(0, _NOISE_STD, shape)
    return image.round().astype(np.uint8)


def _render_arc_length(
    points: np.ndarray, widths: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return an image of the normalized arc length, from 0 to 1, with NaN outside the body."""
    samples = np.linspace(0, 1, int(compute_segment_lengths(points).sum()) + 2)
    knots = np.linspace(0, 1, len(points))
    x, y, radii = (np.interp(samples, knots, values) for values in (*points.T, widths / 2))
    offsets = np.arange(-int(radii.max()) - 1, int(radii.max()) + 2)
    x, y, radii, samples = (values[:, None, None] for values in (x, y, radii, samples))
    rows, columns = np.broadcast_arrays(y.round() + offsets[:, None], x.round() + offsets)
    is_inside = np.hypot(columns - x, rows - y) <= radii
    is_inside &= (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    arc_length = np.full(shape, np.nan)
    pixels = rows[is_inside].astype(int), columns[is_inside].astype(int)
    arc_length[pixels] = np.broadcast_to(samples, is_inside.shape)[is_inside]
    return arc_length
