"""Two-channel motion artefact correction (TMAC; Creamer, Chen, Leifer and Pillow 2022).

In fold change about their means, red = m + noise and green = a + m + noise. Activity a and motion
m are independent Gaussian processes with covariance v exp(-lag^2 / 2 l^2), and the noises are
white. Frequencies are then independent, each with covariance

    C = [[S_m + v_r, S_m], [S_m, S_a + S_m + v_g]],   S(w) = v l sqrt(2 pi) exp(-w^2 l^2 / 2).
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.fft import irfft, rfft, rfftfreq
from scipy.optimize import minimize

from dynacomp.jit import cached_njit

PARAMETER_NAMES = ("variance_a", "variance_m", "length_a", "length_m", "noise_green", "noise_red")
_MAX_EXPONENT = -2 * math.log(1e-8)  # a spectrum is at least 1e-8 of its peak
_MIN_VARIANCE = 1e-12
_BAND_WIDTH = 0.02  # relative to the band's frequency
_LOG_PARAMETER_BOUNDS = np.log(
    [(_MIN_VARIANCE, 1e4)] * 2 + [(0.05, 1e4)] * 2 + [(_MIN_VARIANCE, 1e4)] * 2
)


def fit_parameters(green: np.ndarray, red: np.ndarray) -> tuple[np.ndarray, bool]:
    """Fit one neuron's `PARAMETER_NAMES` by maximum likelihood; also report convergence."""
    v_g, v_r = max(green.var(), _MIN_VARIANCE), max(red.var(), _MIN_VARIANCE)
    initial_log_parameters = np.log([v_g, v_r, 1.0, 1.0, v_g, v_r])
    optimum = minimize(
        compute_negative_log_likelihood,
        initial_log_parameters,
        args=(compute_band_statistics(green, red),),
        jac=True,
        method="L-BFGS-B",
        bounds=_LOG_PARAMETER_BOUNDS,
        options={"maxiter": 500, "ftol": 1e-10, "gtol": 1e-6},
    )
    # A line search can stall on rounding at the optimum, where the gradient has already vanished.
    return np.exp(optimum.x), bool(optimum.success or np.abs(optimum.jac).max() < 1e-3)


def compute_posterior_means(
    green: np.ndarray, red: np.ndarray, parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute E[a] = S_a u_g and E[m] = S_m (u_r + u_g), with u = C^-1 y.

    Time is circular, as published, so the first and last few frames influence each other.
    """
    v_a, v_m, l_a, l_m, v_g, v_r = parameters
    omega_squared = (2 * np.pi * rfftfreq(len(green))) ** 2
    s_a, _ = _compute_spectrum(v_a, l_a, omega_squared)
    s_m, _ = _compute_spectrum(v_m, l_m, omega_squared)
    c_g, c_r, determinant = _compute_covariance(s_a, s_m, v_g, v_r)
    g, r = rfft([green, red])
    u_g, u_r = (c_r * g - s_m * r) / determinant, (c_g * r - s_m * g) / determinant
    activity, motion = irfft([s_a * u_g, s_m * (u_r + u_g)], len(green))
    return activity, motion


@cached_njit
def compute_negative_log_likelihood(
    log_parameters: np.ndarray, bands: np.ndarray
) -> tuple[float, np.ndarray]:
    """Compute the mean of ln det C + y^H C^-1 y over frequencies, and its gradient in the logs.

    With D = det C and Q = D y^H C^-1 y, a term is ln D + Q / D, and its derivative in any of
    S_a, S_m, v_g and v_r is (Q' + (1 - Q / D) D') / D. `bands` is from `compute_band_statistics`.
    """
    v_a, v_m, l_a, l_m, v_g, v_r = np.exp(log_parameters)
    loss, gradient = 0.0, np.zeros(len(log_parameters))
    for band_index in range(bands.shape[1]):
        omega_squared, weight, green, red, cross = bands[:, band_index]
        s_a, slope_a = _compute_spectrum(v_a, l_a, omega_squared)
        s_m, slope_m = _compute_spectrum(v_m, l_m, omega_squared)
        c_g, c_r, determinant = _compute_covariance(s_a, s_m, v_g, v_r)
        quadratic = (c_r * green + c_g * red - 2 * s_m * cross) / determinant
        loss += weight * math.log(determinant) + quadratic
        excess = weight - quadratic
        d_green = (red + excess * c_r) / determinant
        d_red = (green + excess * c_g) / determinant
        d_motion = d_green + d_red - 2 * (cross + excess * s_m) / determinant
        gradient[0] += s_a * d_green
        gradient[1] += s_m * d_motion
        gradient[2] += s_a * d_green * slope_a
        gradient[3] += s_m * d_motion * slope_m
        gradient[4] += v_g * d_green
        gradient[5] += v_r * d_red
    return loss, gradient


def compute_band_statistics(green: np.ndarray, red: np.ndarray) -> np.ndarray:
    """Pool adjacent frequencies, so that the optimiser's cost is nearly independent of length.

    Return the likelihood's sufficient statistics as (5, band): the mean squared frequency in
    radians per frame, the band's fraction of all frequencies, and its |G|^2, |R|^2 and Re(G R*).
    """
    band_starts, weight, omega_squared, band_weight = _build_bands(len(green))
    g, r = rfft([green, red], norm="ortho")
    powers = np.real([g * g.conj(), r * r.conj(), g * r.conj()])
    band_powers = np.add.reduceat(powers * weight, band_starts, axis=1)
    return np.vstack([omega_squared, band_weight, band_powers])


@lru_cache(maxsize=1)
def _build_bands(frame_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    index = np.arange(frame_count // 2 + 1)
    weight = np.where((index == 0) | (2 * index == frame_count), 1, 2) / frame_count
    _, band_starts = np.unique(np.log(index + 0.5) // _BAND_WIDTH, return_index=True)
    band_weight = np.add.reduceat(weight, band_starts)
    omega_squared = (
        np.add.reduceat(weight * (2 * np.pi * index / frame_count) ** 2, band_starts) / band_weight
    )
    return band_starts, weight, omega_squared, band_weight


@register_jitable
def _compute_spectrum(variance: float, length: float, omega_squared: Any) -> tuple[Any, Any]:
    """Return S at a scalar or array `omega_squared`, and the derivative of ln S in ln `length`."""
    exponent = length**2 * omega_squared
    gaussian = np.exp(-0.5 * np.minimum(exponent, _MAX_EXPONENT))
    slope = 1 - exponent * (exponent < _MAX_EXPONENT)
    return math.sqrt(2 * math.pi) * variance * length * gaussian, slope


@register_jitable
def _compute_covariance(s_a: Any, s_m: Any, v_g: float, v_r: float) -> tuple[Any, Any, Any]:
    """Return the diagonal of C, green first, and det C in a form that avoids cancellation."""
    green_only_power, c_r = s_a + v_g, s_m + v_r
    return green_only_power + s_m, c_r, green_only_power * c_r + s_m * v_r
