"""Registration of the red channel to the green one, from beads that are visible in both."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from scipy.spatial import KDTree

from dynacomp.errors import InputError
from dynacomp.imaging.noise import estimate_robust_std

MIN_BEADS, MAX_BEADS = 6, 300
_COORDINATE_SCALE_PX = 256.0  # keeps the polynomial's terms at a similar magnitude
# A pair is an outlier if its residual exceeds both this multiple of the median and the tolerance.
_OUTLIER_FACTOR, _TOLERANCE_PX = 3.5, 2.0
# The eight combinations of reflections and quarter turns.
_SQUARE_SYMMETRIES = [
    np.diag(signs)[order] for order in ([0, 1], [1, 0]) for signs in product((1, -1), repeat=2)
]


@dataclass(frozen=True)
class ChannelMap:
    """Green x and y as polynomials in red x and y, in pixels, with terms 1, x, y, x², xy, y²."""

    coefficients: np.ndarray  # (6, 2)

    @classmethod
    def create_identity(cls) -> ChannelMap:
        return cls(_COORDINATE_SCALE_PX * np.eye(6, 2, -1))

    def __call__(self, red_px: np.ndarray) -> np.ndarray:
        return _build_design_matrix(red_px) @ self.coefficients

    def compute_jacobian(self, red_px: np.ndarray) -> np.ndarray:
        """Return the Jacobian at the point `red_px`, as a matrix that multiplies row vectors."""
        return self(red_px + np.eye(2)) - self(red_px[None])

    def add_shift(self, shift_px: np.ndarray) -> ChannelMap:
        return ChannelMap(self.coefficients + np.eye(6, 1) * shift_px)

    def append_affine(self, affine: ChannelMap) -> ChannelMap:
        """Return the map that applies this one and then `affine`."""
        coefficients = self.coefficients @ affine.coefficients[1:3] / _COORDINATE_SCALE_PX
        coefficients[0] += affine.coefficients[0]
        return ChannelMap(coefficients)


@dataclass(frozen=True)
class BeadCalibration:
    """A channel map and the pairs of beads that it was fitted to."""

    channel_map: ChannelMap
    red_px: np.ndarray  # (pair, 2)
    green_px: np.ndarray  # (pair, 2)
    residuals_px: np.ndarray  # (pair,): leave-one-out distances
    is_outlier: np.ndarray  # (pair,)

    @property
    def median_residual_px(self) -> float:
        return float(np.median(self.residuals_px))

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.channel_map.compute_jacobian(self.red_px.mean(axis=0))) < 0)


class _Pairing(NamedTuple):
    score: float
    pairs: set[tuple[int, int]]  # red index, green index


def fit_channel_map(
    red_px: np.ndarray, green_px: np.ndarray, *, affine_only: bool = False
) -> BeadCalibration:
    """Fit the map to paired (x, y) positions, of which up to about 40% may be outliers.

    Least median of squares detects the outliers. The inliers get an affine fit plus quadratic terms
    for lens distortion, whose ridge penalty minimizes the leave-one-out residual.
    """
    pair_count = len(red_px)
    if pair_count < MIN_BEADS:
        raise InputError(f"has {pair_count} pairs of beads; at least {MIN_BEADS} are required")
    if np.linalg.svd(red_px - red_px.mean(axis=0))[1][1] < _TOLERANCE_PX * np.sqrt(pair_count):
        raise InputError(
            f"its {pair_count} red bead positions are collinear, so they do not determine the "
            "channel map; use beads that cover the field of view"
        )
    design = _build_design_matrix(red_px)
    triples = np.random.default_rng(0).random((300, pair_count)).argsort(axis=1)[:, :3]
    predictions = design[:, :3] @ np.linalg.pinv(design[triples, :3]) @ green_px[triples]
    distances = np.linalg.norm(predictions - green_px, axis=2)
    medians = np.sort(distances, axis=1)[:, (pair_count + 3) // 2]
    best_index = medians.argmin()
    is_inlier = distances[best_index] <= max(_OUTLIER_FACTOR * medians[best_index], _TOLERANCE_PX)
    penalties = (1e9,) if affine_only else (1e9, 1.0, 0.1)
    for _ in range(3):
        is_fitted = is_inlier
        fits = [_fit_ridge(design, green_px, is_fitted, penalty) for penalty in penalties]
        coefficients, residuals = min(fits, key=lambda fit: fit[1][is_inlier].mean())
        is_inlier = residuals <= max(_OUTLIER_FACTOR * np.median(residuals), _TOLERANCE_PX)
    return BeadCalibration(ChannelMap(coefficients), red_px, green_px, residuals, ~is_fitted)


def find_beads(image: np.ndarray) -> np.ndarray:
    """Return the (x, y) centres of the bright spots in a 2-D `image`, brightest first."""
    image = image.astype(np.float32)
    filtered = gaussian_filter(image, 1.5) - gaussian_filter(image, 6)
    noise_std = estimate_robust_std(np.diff(filtered, 2)) * 3  # approximately that of `filtered`
    peaks = np.argwhere((filtered == maximum_filter(filtered, 5)) & (filtered > 7 * noise_std))
    peaks = peaks[((peaks > 0) & (peaks < np.array(image.shape) - 1)).all(axis=1)]
    heights = filtered[tuple(peaks.T)]
    order = np.argsort(-heights)[:MAX_BEADS]
    if len(order):
        order = order[heights[order] > 0.03 * np.median(heights[order[:10]])]
    peaks = peaks[order]
    centres = peaks.astype(float)
    # Subpixel refinement: the vertex of a parabola through three pixels.
    for axis, step in enumerate(np.eye(2, dtype=int)):
        left_value, peak, right_value = (
            filtered[tuple((peaks + offset * step).T)] for offset in (-1, 0, 1)
        )
        centres[:, axis] += (right_value - left_value) / np.maximum(
            2 * (2 * peak - left_value - right_value), 1e-9
        )
    return centres[:, ::-1]


def match_beads(red_px: np.ndarray, green_px: np.ndarray) -> BeadCalibration:
    """Pair two sets of bead positions, each of which may have unpaired beads, and fit the map.

    The search covers all reflections and quarter turns, scaling by up to a sixth along each axis,
    and rotations of up to 8°. Under the correct transform, many pairs vote for the same shift.
    """
    max_pair_count = min(len(red_px), len(green_px))
    if max_pair_count < MIN_BEADS:
        raise InputError(
            f"has {len(red_px)} beads in the red channel and {len(green_px)} in the green one; at "
            f"least {MIN_BEADS} are required in each"
        )
    radius = np.ptp(red_px, axis=0).max() / 40
    centred, scales = red_px - red_px.mean(axis=0), np.exp(np.linspace(-0.15, 0.15, 7))
    angles = np.radians([-6, -3, 0, 3, 6])
    candidates = []
    for symmetry, x_scale, y_scale, angle in product(_SQUARE_SYMMETRIES, scales, scales, angles):
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        transformed = centred @ symmetry * [x_scale, y_scale] @ rotation
        shifts = (green_px[:70, None] - transformed[:70]).reshape(-1, 2)
        vote_count, shift = find_modal_shift(shifts, radius)
        candidates.append((vote_count, transformed + shift))
    candidates.sort(key=lambda candidate: -candidate[0])
    pairings = [
        _refine_pairing(red_px, green_px, transformed, radius) for _, transformed in candidates[:60]
    ]
    score, pairs = max(pairings, key=lambda pairing: pairing.score)
    chance_count = len(red_px) * len(green_px) * np.pi * radius**2 / np.ptp(green_px, axis=0).prod()
    if len(pairs) < max(
        MIN_BEADS, max_pair_count / 2, chance_count + 5 + 3 * np.sqrt(chance_count)
    ):
        raise InputError(
            f"its {len(red_px)} red and {len(green_px)} green beads do not form the same pattern; "
            "set `beads` to a table of pairs (red_x, red_y, green_x, green_y) instead"
        )
    for other_pairing in pairings:
        if other_pairing.score > 0.9 * score and len(pairs & other_pairing.pairs) < len(pairs) / 2:
            raise InputError(
                f"its {len(red_px)} red and {len(green_px)} green beads can be paired in several "
                "ways; set `beads` to an image of randomly scattered beads"
            )
    red_indices, green_indices = np.array(sorted(pairs)).T
    return fit_channel_map(red_px[red_indices], green_px[green_indices])


def find_modal_shift(shifts: np.ndarray, radius: float) -> tuple[int, np.ndarray]:
    """Return how many (x, y) `shifts` lie within about `radius` of their mode, and the mode."""
    x, y = np.ascontiguousarray(shifts.T) / radius
    origin = np.array([x.min(), y.min()])
    rows, columns = (x - origin[0]).astype(int), (y - origin[1]).astype(int)
    height, width = rows.max() + 2, columns.max() + 2
    counts = np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)
    counts = counts[1:, 1:] + counts[:-1, 1:] + counts[1:, :-1] + counts[:-1, :-1]
    mode = (origin + np.unravel_index(counts.argmax(), counts.shape) + 1) * radius
    return int(counts.max()), mode


def find_mutual_neighbours(
    source: np.ndarray, target: np.ndarray, max_distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `source` and in `target` of points that are each other's nearest."""
    distances, nearest = KDTree(target).query(source)
    is_mutual = KDTree(source).query(target)[1][nearest] == np.arange(len(source))
    source_indices = np.flatnonzero(is_mutual & (distances < max_distance))
    return source_indices, nearest[source_indices]


def _refine_pairing(
    red_px: np.ndarray, green_px: np.ndarray, predicted_px: np.ndarray, radius: float
) -> _Pairing:
    """Run affine iterative closest point, starting from the green positions `predicted_px`."""
    design = _build_design_matrix(red_px)[:, :3]
    for factor in (1.5, 1.5, 1.0, 1.0):
        red_indices, green_indices = find_mutual_neighbours(predicted_px, green_px, factor * radius)
        if len(red_indices) < MIN_BEADS:
            return _Pairing(0.0, set())
        predicted_px = design @ np.linalg.lstsq(design[red_indices], green_px[green_indices])[0]
    residuals = np.linalg.norm(predicted_px[red_indices] - green_px[green_indices], axis=1)
    pairs = set(zip(red_indices.tolist(), green_indices.tolist(), strict=True))
    return _Pairing(float(np.exp(-2 * (residuals / radius) ** 2).sum()), pairs)


def _build_design_matrix(points_px: np.ndarray) -> np.ndarray:
    x, y = points_px.T / _COORDINATE_SCALE_PX
    return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])


def _fit_ridge(
    design: np.ndarray, green_px: np.ndarray, is_inlier: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients fitted to the inliers, and every pair's leave-one-out residual."""
    gram = design[is_inlier].T @ design[is_inlier]
    inverse = np.linalg.pinv(gram + np.diag([0, 0, 0, 1, 1, 1]) * penalty)
    coefficients = inverse @ design[is_inlier].T @ green_px[is_inlier]
    leverage = is_inlier * np.einsum("pi,ij,pj->p", design, inverse, design)
    residuals = np.linalg.norm(design @ coefficients - green_px, axis=1)
    return coefficients, residuals / np.maximum(1 - leverage, 1e-6)
