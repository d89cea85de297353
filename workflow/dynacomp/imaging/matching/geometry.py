"""Straightening, rigid alignment and smooth deformation modes of (point, 3) clouds."""

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

_MIN_ASPECT_RATIO = 1.5  # length divided by width, for a cloud to have a long axis


def compute_spacing(points: np.ndarray) -> float:
    """Return the median nearest-neighbour distance of `points`."""
    return float(np.median(KDTree(points).query(points, k=2)[0][:, 1]))


def compute_principal_axes(points: np.ndarray) -> np.ndarray:
    """Return a rotation matrix whose columns are the principal axes of `points`, longest first."""
    inliers = points[find_inliers(points)]
    axes = np.linalg.eigh(np.cov(inliers.T))[1][:, ::-1]
    return axes * [1, 1, np.sign(np.linalg.det(axes))]


def is_elongated(points: np.ndarray) -> bool:
    length, width, _ = (points[find_inliers(points)] @ compute_principal_axes(points)).std(0)
    return bool(length > _MIN_ASPECT_RATIO * width)


def normalize_points(points: np.ndarray, *, straighten: bool) -> np.ndarray:
    """Centre `points`, and also straighten them if `straighten` is set."""
    return straighten_points(points) if straighten else _centre_points(points)


def _centre_points(points: np.ndarray) -> np.ndarray:
    return points - points[find_inliers(points)].mean(0)


def straighten_points(points: np.ndarray) -> np.ndarray:
    """Straighten `points` along a robustly fitted parabola and centre them, keeping orientation."""
    axes, is_inlier = compute_principal_axes(points), find_inliers(points)
    aligned = _centre_points(points) @ axes
    design = np.vander(aligned[:, 0], 3)
    weights = is_inlier.astype(float)
    for _ in range(3):
        coefficients = np.linalg.lstsq(
            design * weights[:, None], aligned[:, 1:] * weights[:, None]
        )[0]
        squared_errors = ((aligned[:, 1:] - design @ coefficients) ** 2).sum(1)
        scaled_errors = squared_errors / (4 * np.median(squared_errors) + 1e-12)
        weights = is_inlier / np.sqrt(1 + scaled_errors**2)

    curve_x = np.linspace(-1.5, 1.5, 61) * np.abs(aligned[is_inlier, 0]).max()
    curve = np.column_stack([curve_x, np.vander(curve_x, 3) @ coefficients])
    tangents = np.gradient(curve, axis=0)
    segment_lengths = np.linalg.norm(tangents, axis=1)
    nearest = cdist(aligned, curve, "sqeuclidean").argmin(1)
    # The minimal rotation from the tangent to the x axis is 180° about their bisector, followed by
    # 180° about x.
    bisectors = tangents[nearest] / segment_lengths[nearest, None] + [1, 0, 0]
    offsets = aligned - curve[nearest]
    projections = (offsets * bisectors).sum(1) / (bisectors**2).sum(1)
    straightened = (2 * projections[:, None] * bisectors - offsets) * [1, -1, -1]
    straightened[:, 0] += (np.cumsum(segment_lengths) - segment_lengths / 2)[nearest]
    return _centre_points(straightened) @ axes.T


def fit_rigid_transform(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation and shift that best fit `source @ rotation + shift` to `target`."""
    weights = weights / (weights.sum() + 1e-300)
    source_mean, target_mean = weights @ source, weights @ target
    u, _, vt, _ = lapack.dgesvd((source.T * weights) @ target - source_mean[:, None] * target_mean)
    if np.linalg.det(u @ vt) < 0:
        u[:, 2] *= -1
    rotation = u @ vt
    return rotation, target_mean - source_mean @ rotation


def warp_points(
    points: np.ndarray, source: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Transform each of `points` by a locally weighted affine map from `source` to `target`."""
    rotation, shift = fit_rigid_transform(source, target, weights)
    squared_bandwidth = source.var(0).sum() / 10 + 1e-9
    local_weights = weights / (1 + cdist(points, source, "sqeuclidean") / squared_bandwidth) ** 3
    source_design, point_design = (
        np.column_stack([cloud / np.sqrt(squared_bandwidth), np.ones(len(cloud))])
        for cloud in (source, points)
    )
    weighted_design = local_weights[:, None] * source_design.T
    ridge = np.diag([0.03, 0.03, 0.03, 1e-9]) * local_weights.sum(1)[:, None, None]
    affine_maps = np.linalg.solve(
        weighted_design @ source_design + ridge,
        weighted_design @ (target - source @ rotation - shift),
    )
    return points @ rotation + shift + np.einsum("ma,mab->mb", point_design, affine_maps)


def generate_initial_rotations(points: np.ndarray, roll_count: int) -> np.ndarray:
    """Return rotations that align the long axis of `points` with ±x, at `roll_count` roll angles.

    If the cloud is not elongated, each of its three principal axes is tried.
    """
    roll_vectors = np.outer(np.arange(roll_count), [2 * np.pi / roll_count, 0, 0])
    rolls = Rotation.from_rotvec(roll_vectors).as_matrix()
    rotations = np.concatenate([rolls, rolls * [-1, -1, 1]])
    axes = compute_principal_axes(points)
    if is_elongated(points):
        return axes @ rotations
    return np.concatenate([np.roll(axes, shift, axis=1) @ rotations for shift in range(3)])


def build_deformation_modes(points: np.ndarray, eigenvector_count: int = 16) -> np.ndarray:
    """Return prior modes (neuron, 3, mode) of an elastic body whose `points` lie along x.

    The modes are twists, bends, shifts, strains and the leading eigenvectors of a Gaussian kernel.
    The constants are standard deviations, relative to the body's radius for shifts and
    eigenvectors, and dimensionless for strains, rotations and twists.
    """
    x, y, z = (points - points.mean(0)).T
    length, radius = x.std(), np.sqrt((y.var() + z.var()) / 2) + 1e-9
    u, zeros = x / (length + 1e-9), np.zeros(len(points))
    modes = [0.06 * np.array([zeros, z, -y]) * twist for twist in (1, u)]
    for deflection, slope in (
        (0.04 * length * u, 0.04),
        (0.04 * length * (u**2 - 1), 0.08 * u),
        (0.015 * length * (u**3 - 3 * u), 0.045 * (u**2 - 1)),
    ):
        modes.append(np.array([-y * slope, deflection, zeros]))
        modes.append(np.array([-z * slope, zeros, deflection]))
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * (2 * radius) ** 2))
    eigenvalues, eigenvectors = (
        array[..., -eigenvector_count:] for array in np.linalg.eigh(kernel)
    )
    kernel_modes = 0.12 * radius * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    for axis, strains in zip(np.eye(3), ([x, y, z], [y, z], [y, z]), strict=True):
        fields = [zeros + 0.3 * radius, *(0.07 * strain for strain in strains), *kernel_modes.T]
        modes += [np.outer(axis, field) for field in fields]
    return np.array(modes).transpose(2, 1, 0).copy()


def find_inliers(points: np.ndarray, radius_factor: float = 2) -> np.ndarray:
    """Mark the `points` within `radius_factor` times the radius that contains 80% of them."""
    distances = np.linalg.norm(points - np.sort(points, axis=0)[len(points) // 2], axis=1)
    return distances <= radius_factor * np.sort(distances)[len(points) * 4 // 5]
