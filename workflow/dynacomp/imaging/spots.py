"""Fit nuclei as Gaussian spots, to measure amplitudes free of background and crosstalk.

The image is modelled as a sum of spots of one size on a locally constant background. Backfitting
fits each spot in turn to the residual of all the others, so the cost is linear in the number of
spots, and overlapping light is attributed to its source.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dynacomp.imaging.stack import ImageStack
from dynacomp.jit import cached_njit

_TRUNCATION_SIGMAS = 3.5  # the radius of a spot's support
_ITERATION_COUNT = 6
MIN_Z_SCORE = 6.0  # a significant amplitude divided by its standard error


class Spots(NamedTuple):
    """Fitted Gaussian spots."""

    centres: np.ndarray  # (spot, 3)
    amplitudes: np.ndarray  # above the background, in the image's units; NaN outside the image
    standard_errors: np.ndarray  # of the amplitudes, from the pixel noise

    @property
    def is_significant(self) -> np.ndarray:
        return self.amplitudes > MIN_Z_SCORE * self.standard_errors

    def select_rows(self, mask: np.ndarray) -> Spots:
        return Spots(*(values[mask] for values in self))


def fit_spots(
    stack: ImageStack, centres: np.ndarray, sigma_um: np.ndarray, *, refine_centres: bool = False
) -> Spots:
    """Fit spots at `centres` whose standard deviations along x, y and z are `sigma_um`."""
    centres, sigma_um = np.array(centres, float, order="C"), np.array(sigma_um, float)
    estimates = _backfit_spots(stack.values.copy(), *stack.axes, centres, sigma_um, refine_centres)
    return Spots(centres, *estimates.T)


def draw_spots(
    stack: ImageStack, centres: np.ndarray, amplitudes: np.ndarray, sigma_um: np.ndarray
) -> None:
    """Add Gaussian spots to `stack.values` in place."""
    for centre, amplitude in zip(np.array(centres, float, order="C"), amplitudes, strict=True):
        _add_spot(stack.values, *stack.axes, centre, np.array(sigma_um, float), float(amplitude))


@cached_njit
def _compute_profile(
    axis: np.ndarray, centre: float, sigma: float
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the support's first index in `axis`, its offsets in sigmas, and the Gaussian there."""
    start = 0
    while start < len(axis) and axis[start] < centre - _TRUNCATION_SIGMAS * sigma:
        start += 1
    stop = start
    while stop < len(axis) and axis[stop] < centre + _TRUNCATION_SIGMAS * sigma:
        stop += 1
    offsets, profile = np.empty(stop - start), np.empty(stop - start)
    for i in range(stop - start):
        offsets[i] = (axis[start + i] - centre) / sigma
        profile[i] = np.exp(-0.5 * offsets[i] ** 2)
    return start, offsets, profile


@cached_njit
def _add_spot(
    image: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    centre: np.ndarray,
    sigma: np.ndarray,
    amplitude: float,
) -> None:
    i0, _, gx = _compute_profile(x, centre[0], sigma[0])
    j0, _, gy = _compute_profile(y, centre[1], sigma[1])
    k0, _, gz = _compute_profile(z, centre[2], sigma[2])
    patch = image[k0:, j0:, i0:]
    for k in range(len(gz)):
        for j in range(len(gy)):
            row_amplitude = amplitude * gz[k] * gy[j]
            for i in range(len(gx)):
                patch[k, j, i] += row_amplitude * gx[i]


@cached_njit
def _sum_profile(offsets: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Return one axis's factors of w, wg, wgg, ww, wwg, wwgg, wgu and wgugu in `_backfit_spots`."""
    sums = np.zeros(8)
    for index in range(len(profile)):
        u, g, w = offsets[index], profile[index], np.sqrt(profile[index])
        terms = w, w * g, w * g * g, g, g * g, g * g * g, w * g * u, w * (g * u) ** 2
        for term_index in range(len(terms)):
            sums[term_index] += terms[term_index]
    return sums


@cached_njit
def _sum_residuals(
    patch: np.ndarray, offsets: tuple[np.ndarray, ...], profiles: tuple[np.ndarray, ...]
) -> tuple[float, float, tuple[float, float, float]]:
    """Return wr, wgr and each axis's wgur in `_backfit_spots`. The tuples are ordered x, y, z."""
    (ux, uy, uz), (gx, gy, gz) = offsets, profiles
    wx, wy, wz = np.sqrt(gx), np.sqrt(gy), np.sqrt(gz)
    wr = wgr = wgur_x = wgur_y = wgur_z = 0.0
    for k in range(len(gz)):
        for j in range(len(gy)):
            row_wr = row_wgr = row_wgur = 0.0
            for i in range(len(gx)):
                weighted = wx[i] * patch[k, j, i]
                row_wr += weighted
                row_wgr += weighted * gx[i]
                row_wgur += weighted * gx[i] * ux[i]
            row_w, row_wg = wz[k] * wy[j], wz[k] * wy[j] * gz[k] * gy[j]
            wr += row_w * row_wr
            wgr += row_wg * row_wgr
            wgur_x += row_wg * row_wgur
            wgur_y += row_wg * row_wgr * uy[j]
            wgur_z += row_wg * row_wgr * uz[k]
    return wr, wgr, (wgur_x, wgur_y, wgur_z)


@cached_njit
def _backfit_spots(
    residual: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    centres: np.ndarray,
    sigma: np.ndarray,
    refine_centres: bool,
) -> np.ndarray:
    """Return each spot's amplitude and standard error. Update `residual` and `centres` in place.

    Each step is weighted least squares of the residual r on a spot g and a constant, with weights
    w = √g. With <f> for the weighted mean, the amplitude changes by
    (<g r> - <g><r>) / (<g²> - <g>²), and the centre by one Gauss-Newton step. Sums are named after
    their terms: `wgr` is the sum of w g r, and u is the offset from the centre in sigmas. A sum
    without r is a product of one sum for each axis.
    """
    estimates = np.zeros((len(centres), 2))
    for iteration in range(_ITERATION_COUNT):
        for spot in range(len(centres)):
            centre, amplitude = centres[spot], estimates[spot, 0]
            if np.isnan(amplitude):
                continue
            i0, ux, gx = _compute_profile(x, centre[0], sigma[0])
            j0, uy, gy = _compute_profile(y, centre[1], sigma[1])
            k0, uz, gz = _compute_profile(z, centre[2], sigma[2])
            patch = residual[k0 : k0 + len(gz), j0 : j0 + len(gy), i0 : i0 + len(gx)]
            wr, wgr, wgur = _sum_residuals(patch, (ux, uy, uz), (gx, gy, gz))
            axis_sums = _sum_profile(ux, gx), _sum_profile(uy, gy), _sum_profile(uz, gz)
            w, wg, wgg, ww, wwg, wwgg, _, _ = axis_sums[0] * axis_sums[1] * axis_sums[2]
            sum_of_squares = wgg - wg * wg / w
            if not sum_of_squares > 1e-3:  # the support has almost no voxels
                _add_spot(residual, x, y, z, centre, sigma, amplitude)
                estimates[spot] = np.nan
                continue
            update = (wgr - wg * wr / w) / sum_of_squares
            background = (wr - update * wg) / w
            if refine_centres and iteration and amplitude + update > 0:
                _add_spot(residual, x, y, z, centre, sigma, amplitude)
                for axis in range(3):
                    _, axis_wg, axis_wgg, _, _, _, axis_wgu, axis_wgugu = axis_sums[axis]
                    wgu, wgugu = wg * axis_wgu / axis_wg, wgg * axis_wgugu / axis_wgg
                    step = (wgur[axis] - background * wgu) / wgugu
                    centre[axis] += sigma[axis] * min(max(step / (amplitude + update), -0.3), 0.3)
                _add_spot(residual, x, y, z, centre, sigma, -amplitude - update)
            else:
                _add_spot(residual, x, y, z, centre, sigma, -update)
            estimates[spot, 0] = amplitude + update
            if iteration == _ITERATION_COUNT - 1:
                noise_gain = np.sqrt(wwgg - 2 * wwg * wg / w + ww * (wg / w) ** 2) / sum_of_squares
                estimates[spot, 1] = noise_gain * _estimate_pixel_noise(patch, gz, gy, gx)
    return estimates


@cached_njit
def _estimate_pixel_noise(
    patch: np.ndarray, gz: np.ndarray, gy: np.ndarray, gx: np.ndarray
) -> float:
    """Estimate the noise standard deviation in `patch` by a fourth difference (Immerkær 1996).

    The difference cancels smooth image structure. The result is the larger of two estimates: over
    the spot's planes, and weighted by its whole profile `gz`, `gy`, `gx`. The second includes the
    spot's own shot noise, which dominates on a dark background.
    """
    sum_of_squares = total_weight = spot_sum_of_squares = spot_weight = 0.0
    for k in range(patch.shape[0]):
        for j in range(patch.shape[1] - 2):
            for i in range(patch.shape[2] - 2):
                difference = (
                    _compute_second_difference(patch, k, j, i)
                    - 2 * _compute_second_difference(patch, k, j + 1, i)
                    + _compute_second_difference(patch, k, j + 2, i)
                )
                weight = gz[k] * gy[j + 1] * gx[i + 1]
                sum_of_squares += gz[k] * difference**2
                total_weight += gz[k]
                spot_sum_of_squares += weight * difference**2
                spot_weight += weight
    return np.sqrt(max(sum_of_squares / total_weight, spot_sum_of_squares / spot_weight)) / 6


@partial(cached_njit, forceinline=True)
def _compute_second_difference(patch: np.ndarray, k: int, j: int, i: int) -> float:
    return patch[k, j, i] - 2.0 * patch[k, j, i + 1] + patch[k, j, i + 2]
