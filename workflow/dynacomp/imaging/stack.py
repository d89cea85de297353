"""One channel of one volume, with the coordinates of its planes, rows and columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dynacomp.imaging.noise import estimate_robust_std
from dynacomp.jit import cached_njit

MIN_PLANES = 3
# A neuron's nucleus is over 2 µm wide, so smaller pixels add time and noise but no detail.
_MAX_BINNED_PIXEL_UM = 0.85
_MIN_PLANES_FOR_HOT_PIXELS = 8  # a nucleus may be bright in every plane of a thinner stack


@dataclass(frozen=True)
class ImageStack:
    """`values` is float32 (z, y, x). `axes` holds the increasing x, y and z coordinates in µm."""

    values: np.ndarray
    axes: tuple[np.ndarray, np.ndarray, np.ndarray]

    @property
    def origin_um(self) -> np.ndarray:
        return np.array([axis[0] for axis in self.axes])

    @property
    def step_um(self) -> np.ndarray:
        return np.array([np.median(np.diff(axis)) for axis in self.axes])

    def resample_planes(self) -> ImageStack:
        """Return the stack with uniformly spaced planes, by linear interpolation."""
        x, y, z = self.axes
        step_um = self.step_um[2]
        if np.allclose(np.diff(z), step_um, rtol=0.01):
            return self
        uniform_z = np.linspace(z[0], z[-1], round((z[-1] - z[0]) / step_um) + 1)
        weights = np.array([np.interp(uniform_z, z, row) for row in np.eye(len(z))], np.float32)
        return ImageStack(np.tensordot(weights.T, self.values, 1), (x, y, uniform_z))


def downsample_image(
    image: np.ndarray, voxel_um: ArrayLike, z_um: np.ndarray | None = None
) -> ImageStack:
    """Bin the pixels of a (z, y, x) `image` to the resolution that nucleus detection needs.

    Voxel (0, 0, 0) is at the origin, unless `z_um` gives the planes' depths. Constant planes are
    dropped frames and are removed. Non-finite values and hot pixels are replaced.
    """
    voxel_um = np.asarray(voxel_um, float)
    z = np.arange(len(image)) * voxel_um[2] if z_um is None else z_um
    pixel_um, plane_shape = voxel_um[1::-1], image.shape[1:]  # both are (y, x)
    factors = np.clip(_MAX_BINNED_PIXEL_UM // pixel_um, 1, np.array(plane_shape) // 4).astype(int)
    y, x = (
        (np.arange(length // factor) * factor + (factor - 1) / 2) * step_um
        for length, factor, step_um in zip(plane_shape, factors, pixel_um, strict=True)
    )
    memory_order = np.argsort(np.abs(image.strides))[::-1]  # in NWB files, z varies fastest
    transposed = image.transpose(memory_order)
    if transposed.dtype not in (np.uint8, np.uint16):
        transposed = transposed.astype(np.float32)
    binned = _average_blocks(transposed, *np.array([1, *factors])[memory_order].tolist())
    values = np.ascontiguousarray(binned.transpose(np.argsort(memory_order)))
    if image.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
        values[~is_finite] = np.median(values[is_finite]) if is_finite.any() else 0
    maxima = values.max(axis=(1, 2))
    is_constant = values.min(axis=(1, 2)) == maxima
    # After background subtraction an empty plane is constant too, but is not a dropped frame.
    if is_constant.any() and np.median(values[:, ::4, ::4]) > maxima[is_constant].min():
        values, z = values[~is_constant], z[~is_constant]
    if len(values) >= _MIN_PLANES_FOR_HOT_PIXELS:
        _replace_hot_pixels(values)
    return ImageStack(values, (x, y, np.array(z, float)))


def _replace_hot_pixels(values: np.ndarray) -> None:
    """Replace isolated pixels that are bright in every plane by the mean of their 4 neighbours."""
    minima = values.min(axis=0)
    minima -= np.median(minima[::2, ::2])
    noise_std = estimate_robust_std(minima[::2, ::2])
    neighbours = [minima[:-2, 1:-1], minima[2:, 1:-1], minima[1:-1, :-2], minima[1:-1, 2:]]
    is_isolated = minima[1:-1, 1:-1] > 2 * np.max(neighbours, axis=0).clip(0) + 4 * noise_std
    is_persistent = minima > 0.1 * np.ptp(values, axis=0)  # excludes a narrow nucleus's faint tail
    j, i = np.argwhere(is_isolated & is_persistent[1:-1, 1:-1]).T + 1
    values[:, j, i] = values[:, [j - 1, j + 1, j, j], [i, i, i - 1, i + 1]].mean(axis=1)


@cached_njit
def _average_blocks(image: np.ndarray, depth: int, height: int, width: int) -> np.ndarray:
    """Return the mean of each block of `depth` by `height` by `width` voxels of `image`."""
    shape = (image.shape[0] // depth, image.shape[1] // height, image.shape[2] // width)
    means = np.zeros(shape, np.float32)
    weight = np.float32(1 / (depth * height * width))
    for i in range(means.shape[0] * depth):
        for j in range(means.shape[1] * height):
            input_row, output_row = image[i, j], means[i // depth, j // height]
            for offset in range(width):
                for k in range(len(output_row)):
                    output_row[k] += weight * input_row[k * width + offset]
    return means
