"""A simulated spinning-disk confocal microscope that images spherical nuclei."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit


@dataclass(frozen=True)
class Microscope:
    """Optical and camera parameters. Triples are x, y, z, and intensities are photons per voxel."""

    voxel_counts: tuple[int, int, int] = (144, 96, 24)
    voxel_um: tuple[float, float, float] = (0.8, 0.8, 1.5)
    psf_sigma_um: tuple[float, float, float] = (0.35, 0.35, 1.0)  # core of the point spread
    haze_fraction: float = 0.3  # of the light, spread widely by pinhole crosstalk
    haze_sigma_um: tuple[float, float, float] = (3.0, 3.0, 6.0)
    attenuation_length_um: float = 60.0  # the depth at which tissue transmits 1/e of the light
    background_photons: float = 3.0
    camera_offset: float = 100.0
    read_noise_std: float = 2.0

    @property
    def field_of_view_um(self) -> np.ndarray:
        return (np.array(self.voxel_counts) - 1) * np.array(self.voxel_um)

    def render_volume(
        self,
        centres: np.ndarray,
        brightness: np.ndarray,
        radii_um: np.ndarray,
        rng: np.random.Generator,
        z_um: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return a uint16 (z, y, x) image of uniform spheres, unlike the Gaussians that are fitted.

        `brightness` is the photon count of a voxel at each of `centres`. `z_um` gives the planes'
        depths if they are not uniformly spaced.
        """
        axes = [
            np.arange(voxel_count) * step_um
            for voxel_count, step_um in zip(self.voxel_counts, self.voxel_um, strict=True)
        ]
        if z_um is not None:
            axes[2] = z_um
        photons = np.zeros([len(axis) for axis in axes[::-1]], np.float32)
        blur_um = np.hypot(self.psf_sigma_um, np.array(self.voxel_um) * [0.29, 0.29, 0])
        amplitudes = brightness * np.exp(-centres[:, 2] / self.attenuation_length_um)
        for centre, amplitude, radius in zip(centres, amplitudes, radii_um, strict=True):
            _add_sphere(photons, axes, centre, amplitude, radius, blur_um)
        photons += self._compute_haze(photons) + self.background_photons
        # The sum of shot noise and read noise is close to Gaussian even at a few photons.
        noise_std = np.sqrt(photons + self.read_noise_std**2)
        noise = noise_std * rng.standard_normal(photons.shape, np.float32)
        return np.rint(photons + noise + self.camera_offset).clip(0, 65535).astype(np.uint16)

    def _compute_haze(self, photons: np.ndarray) -> np.ndarray:
        """Return the haze from `photons`, computed on a coarser grid because it is smooth."""
        stride = max(1, int(self.haze_sigma_um[0] / self.voxel_um[0] / 2))
        sigma = np.divide(self.haze_sigma_um, self.voxel_um)[::-1] / [1, stride, stride]
        haze = gaussian_filter(photons[:, ::stride, ::stride], sigma, mode="constant", truncate=3)
        haze *= self.haze_fraction / (1 - self.haze_fraction)
        return haze.repeat(stride, 1).repeat(stride, 2)[:, : photons.shape[1], : photons.shape[2]]


def _add_sphere(
    photons: np.ndarray,
    axes: list[np.ndarray],
    centre: np.ndarray,
    amplitude: float,
    radius: float,
    blur_um: np.ndarray,
) -> None:
    """Add a sphere to `photons` in place, as five discs along z that are blurred by `blur_um`."""
    slices = [
        slice(*np.searchsorted(axis, [coordinate - extent, coordinate + extent]))
        for axis, coordinate, extent in zip(axes, centre, radius + 3 * blur_um, strict=True)
    ]
    x, y, z = (axes[index][slices[index]] - centre[index] for index in range(3))
    disc_depths = np.linspace(-radius, radius, 7)[1:-1]
    disc_radii = np.sqrt(radius**2 - disc_depths**2)[:, None, None]
    discs = expit(1.7 * (disc_radii - np.hypot(x, y[:, None])) / blur_um[0])
    axial_weights = np.exp(-0.5 * ((z[:, None] - disc_depths) / blur_um[2]) ** 2)
    axial_weights /= np.exp(-0.5 * (disc_depths / blur_um[2]) ** 2).sum()
    photons[tuple(slices[::-1])] += amplitude * np.tensordot(axial_weights, discs, 1)
