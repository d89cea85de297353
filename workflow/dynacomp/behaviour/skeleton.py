"""Extract a mask's centerline: skeletonize, take the longest path, recentre, extend to tips."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order
from skimage.morphology import skeletonize

from dynacomp.behaviour.curves import compute_segment_lengths
from dynacomp.core.timestamps import interpolate_columns

CENTERLINE_POINT_COUNT = 49

_MIN_AREA_PX = 30
_MIN_ASPECT_RATIO = 4.0  # length over width
_MAX_HOLE_FRACTION = 0.02  # of the body's area; a larger hole is a loop
_MAX_WIDTH_RATIO = 1.5  # maximum width over the trunk's median width
_MAX_UNCOVERED_FRACTION = 0.1  # of the mask, outside the tube around the centerline
_NEIGHBOUR_OFFSETS = np.array([(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c])


class NoCenterlineError(Exception):
    """The frame has no reliable centerline. The message is the reason."""


class Skeleton(NamedTuple):
    """`points`, shape (point, 2), as x and y from either end, and the body `width`, in pixels."""

    points: np.ndarray
    width: np.ndarray


def extract_centerline(mask: np.ndarray) -> Skeleton:
    """Return the centerline of the largest object in `mask`, or raise `NoCenterlineError`."""
    body, crop_offset = _crop_largest_object(mask)
    path = _find_longest_path(skeletonize(body))
    radius = body.sum() / (2 * len(path))
    if len(path) < 2 * radius * _MIN_ASPECT_RATIO:
        raise NoCenterlineError("coiled")
    blurred_mask = ndimage.gaussian_filter(body.astype(np.float32), 0.6)
    trim_count = round(radius)  # skeletonization is unreliable at a blunt end
    line = _smooth_line(path[trim_count : len(path) - trim_count], radius / 2)
    line = _resample_line(
        np.vstack(
            [
                _find_tip(blurred_mask, line[::-1], radius),
                line,
                _find_tip(blurred_mask, line, radius),
            ]
        )
    )
    offset, width = _measure_cross_sections(blurred_mask, line, radius)
    offset[[0, -1]] = 0
    line = _resample_line(_smooth_line(line + offset, 0.8))

    trunk_width = np.median(width[CENTERLINE_POINT_COUNT // 4 : -CENTERLINE_POINT_COUNT // 4])
    covered_fraction = width.mean() * compute_segment_lengths(line).sum() / body.sum()
    if (
        width.max() > _MAX_WIDTH_RATIO * trunk_width
        or covered_fraction < 1 - _MAX_UNCOVERED_FRACTION
    ):
        raise NoCenterlineError("coiled")
    return Skeleton((line + crop_offset)[:, ::-1], width)


def _crop_largest_object(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest object, cropped with a margin and small holes filled, and its offset."""
    labels, label_count = ndimage.label(mask)
    areas = np.bincount(labels[mask], minlength=1)
    if not label_count or areas.max() < _MIN_AREA_PX:
        raise NoCenterlineError("no worm")
    label = int(areas.argmax())
    bounding_box = ndimage.find_objects(labels, label)[-1]
    if any(
        axis_slice.start == 0 or axis_slice.stop == size
        for axis_slice, size in zip(bounding_box, mask.shape, strict=True)
    ):
        raise NoCenterlineError("leaves the image")
    background_labels, label_count = ndimage.label(
        np.pad(labels[bounding_box] != label, 2, constant_values=True)
    )
    if (
        label_count > 1
        and np.bincount(background_labels.ravel())[2:].max() > _MAX_HOLE_FRACTION * areas[label]
    ):
        raise NoCenterlineError("coiled")
    return background_labels != 1, np.array([axis_slice.start - 2 for axis_slice in bounding_box])


def _find_longest_path(skeleton_mask: np.ndarray) -> np.ndarray:
    """Return the (row, column) pixels between the two farthest leaves, by two breadth-first
    searches.
    """
    pixels = np.argwhere(skeleton_mask)
    index = np.full(skeleton_mask.shape, -1, np.int32)
    index[skeleton_mask] = np.arange(len(pixels))
    neighbour_pixels = pixels[:, None] + _NEIGHBOUR_OFFSETS
    neighbours = index[neighbour_pixels[..., 0], neighbour_pixels[..., 1]]
    is_linked = neighbours >= 0
    row_pointers = np.concatenate([[0], np.cumsum(is_linked.sum(axis=1))]).astype(np.int32)
    graph = sparse.csr_array(
        (np.ones(row_pointers[-1]), neighbours[is_linked], row_pointers), (len(pixels),) * 2
    )
    order, _ = breadth_first_order(graph, 0)
    order, parents = breadth_first_order(graph, order[-1])
    path = [order[-1]]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return pixels[path].astype(float)


def _smooth_line(line: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter of width `sigma` to `line`, keeping its end points fixed."""
    pad = min(int(4 * sigma) + 1, len(line) - 1)
    padded = np.vstack([2 * line[0] - line[pad:0:-1], line, 2 * line[-1] - line[-2::-1][:pad]])
    return ndimage.gaussian_filter1d(padded, sigma, axis=0)[pad:-pad]


def _find_tip(blurred_mask: np.ndarray, line: np.ndarray, radius: float) -> np.ndarray:
    """Return the body's last pixel beyond the end of `line`, by casting a fan of rays."""
    row_step, column_step = line[-1] - line[max(len(line) - 2 - round(radius), 0)]
    angles = np.arctan2(row_step, column_step) + np.linspace(-0.7, 0.7, 15)
    rays = np.stack([np.sin(angles), np.cos(angles)])
    distances = np.linspace(0, 4 * radius, 40)
    occupancy = ndimage.map_coordinates(
        blurred_mask, line[-1, :, None, None] + rays[..., None] * distances, order=1
    )
    ray_lengths = np.cumprod(occupancy > 0.5, axis=1).sum(axis=1) * distances[1]
    weight = (ray_lengths / max(ray_lengths.max(), 1e-9)) ** 8 + 1e-9
    return line[-1] + (rays * (ray_lengths - 0.5)) @ weight / weight.sum()


def _resample_line(line: np.ndarray) -> np.ndarray:
    arc_length = np.concatenate([[0], np.cumsum(compute_segment_lengths(line))])
    return interpolate_columns(
        arc_length, line, np.linspace(0, arc_length[-1], CENTERLINE_POINT_COUNT)
    )


def _measure_cross_sections(
    blurred_mask: np.ndarray, line: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's offset to the centre of the body's cross-section, and the width there."""
    tangent = np.gradient(line, axis=0)
    normal = tangent[:, ::-1] * [1, -1] / np.linalg.norm(tangent, axis=1, keepdims=True)
    distances = (np.arange(24) + 0.5) * radius / 8
    rays = np.stack([normal.T, -normal.T], axis=-1)[..., None] * distances
    occupancy = ndimage.map_coordinates(blurred_mask, line.T[..., None, None] + rays, order=1)
    left, right = (np.minimum.accumulate(occupancy, axis=-1).sum(axis=-1) * radius / 8).T
    return normal * ((left - right) / 2)[:, None], left + right
