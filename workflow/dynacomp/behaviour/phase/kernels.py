"""Compiled integration steps of dφ = ω dt, dω = F(ω, φ) dt + σ(ω, φ) dW.

`coefficients[0]` defines F and `coefficients[1]` ln σ², each with shape (power of x, Fourier term).
x is ω mapped to [-1, 1] by `omega_range` = (centre, half-width, edge friction), and the Fourier
terms are 1, cos φ, sin φ, cos 2φ and so on. Outside the range x is clipped, and the edge friction
drives ω back into it. `h` is the time step in seconds.
"""

from functools import partial

import numpy as np

from dynacomp.behaviour.phase.angle import FloatArray
from dynacomp.jit import cached_njit

OmegaRange = tuple[float, float, float]
NOISE_POWER_COUNT = 3
_inlined_njit = partial(cached_njit, forceinline=True, fastmath={"contract", "arcp"})


@_inlined_njit
def _evaluate_point(
    coefficients: FloatArray, omega_range: OmegaRange, phi: float, omega: float, omega_std: float
) -> tuple[float, float, float, float]:
    """Return F, ∂F/∂ω, ∂F/∂φ and σ².

    F and ∂F/∂ω are averaged over a Gaussian in ω of width `omega_std`, by Gauss-Hermite quadrature.
    """
    centre, half_width, edge_friction = omega_range
    node_offset = np.sqrt(3.0) * omega_std / half_width
    x = (omega - centre) / half_width
    nodes = _clip_to_unit(x - node_offset), _clip_to_unit(x), _clip_to_unit(x + node_offset)
    f_below, f_at, f_above, log_noise = _evaluate_polynomials(coefficients, 0, nodes)
    cos, sin = np.cos(phi), np.sin(phi)
    c, s, df_dphi = 1.0, 0.0, 0.0
    for m in range(1, (coefficients.shape[2] + 1) // 2):
        c, s = c * cos - s * sin, s * cos + c * sin
        a_below, a_at, a_above, a_noise = _evaluate_polynomials(coefficients, 2 * m - 1, nodes)
        b_below, b_at, b_above, b_noise = _evaluate_polynomials(coefficients, 2 * m, nodes)
        f_below += a_below * c + b_below * s
        f_at += a_at * c + b_at * s
        f_above += a_above * c + b_above * s
        log_noise += a_noise * c + b_noise * s
        df_dphi += m * (b_at * c - a_at * s)
    f_below -= edge_friction * half_width * (x - node_offset - nodes[0])
    f_at -= edge_friction * half_width * (x - nodes[1])
    f_above -= edge_friction * half_width * (x + node_offset - nodes[2])
    df_domega = (f_above - f_below) / (2 * node_offset * half_width)
    return (f_below + 4 * f_at + f_above) / 6, df_domega, df_dphi, np.exp(log_noise)


@_inlined_njit
def _evaluate_polynomials(
    coefficients: FloatArray, term: int, nodes: tuple[float, float, float]
) -> tuple[float, float, float, float]:
    """Return a Fourier `term`'s amplitude in F at each of `nodes`, and in ln σ² at the middle."""
    below = at = above = log_noise = 0.0
    for power in range(coefficients.shape[1] - 1, -1, -1):
        force = coefficients[0, power, term]
        below, at, above = below * nodes[0] + force, at * nodes[1] + force, above * nodes[2] + force
    for power in range(NOISE_POWER_COUNT - 1, -1, -1):
        log_noise = log_noise * nodes[1] + coefficients[1, power, term]
    return below, at, above, log_noise


@_inlined_njit
def _clip_to_unit(x: float) -> float:
    return min(1.0, max(-1.0, x))


@_inlined_njit
def _compute_midpoint_step(
    force: float, df_domega: float, df_dphi: float, omega: float, h: float
) -> tuple:
    """Return the implicit midpoint change in ω under the linearized force, and the noise gain."""
    gain = 1 / max(1 - h * df_domega / 2, 0.25)
    return gain * h * (force + df_dphi * omega * h / 2), gain


@cached_njit
def evaluate_model(
    coefficients: FloatArray,
    omega_range: OmegaRange,
    phi: FloatArray,
    omega: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out` (2, point) with F and σ²."""
    for k in range(len(phi)):
        out[0, k], _, _, out[1, k] = _evaluate_point(
            coefficients, omega_range, phi[k], omega[k], 1e-4 * omega_range[1]
        )


@cached_njit
def run_kalman_filter(
    coefficients: FloatArray,
    omega_range: OmegaRange,
    angle: FloatArray,
    measurement_variance: FloatArray,
    h: float,
    substep_count: int,
    out: FloatArray,
) -> None:
    """Fill `out` (2, frame) with an extended Kalman filter's innovations and their variances.

    The filter restarts after a gap in `angle`. `measurement_variance` has one value per frame.
    """
    phi = omega = p_pp = p_po = p_oo = 0.0
    for t in range(len(angle)):
        if t == 0 or np.isnan(angle[t - 1] + angle[t]):
            phi, omega, p_pp, p_po, p_oo = (
                angle[t],
                omega_range[0],
                measurement_variance[t],
                0.0,
                omega_range[1] ** 2 / 4,
            )
            out[0, t], out[1, t] = 0.0, 1.0
            continue
        for _ in range(substep_count):
            force, df_domega, df_dphi, noise = _evaluate_point(
                coefficients, omega_range, phi, omega, np.sqrt(p_oo) + 1e-6
            )
            omega_change, gain = _compute_midpoint_step(force, df_domega, df_dphi, omega, h)
            phi, omega = phi + h * (omega + omega_change / 2), omega + omega_change
            c, d = gain * h * df_dphi, 1 + gain * h * (df_domega + df_dphi * h / 2)
            a, b = 1 + h * c / 2, h * (1 + d) / 2  # the step's Jacobian is [[a, b], [c, d]]
            process_variance = noise * h * gain**2
            p_pp, p_po, p_oo = (
                a * a * p_pp + 2 * a * b * p_po + b * b * p_oo + process_variance * h * h / 3,
                a * c * p_pp + (a * d + b * c) * p_po + b * d * p_oo + process_variance * h / 2,
                c * c * p_pp + 2 * c * d * p_po + d * d * p_oo + process_variance,
            )
        error = angle[t] - phi
        error -= 2 * np.pi * np.rint(error / (2 * np.pi))
        variance = p_pp + measurement_variance[t]
        phi, omega = (
            angle[t] - error * measurement_variance[t] / variance,
            omega + error * p_po / variance,
        )
        p_oo -= p_po**2 / variance
        p_pp, p_po = (
            p_pp * measurement_variance[t] / variance,
            p_po * measurement_variance[t] / variance,
        )
        out[0, t], out[1, t] = error, variance


@cached_njit
def integrate_paths(
    coefficients: FloatArray,
    omega_range: OmegaRange,
    starts: FloatArray,
    h: float,
    normals: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out` (run, frame, 2) with φ and ω, integrated from `starts` (run, 2).

    `normals` (run, frame, substep) are standard normal samples, or zeros for no noise.
    """
    for run in range(len(starts)):
        phi, omega = starts[run, 0], starts[run, 1]
        for t in range(out.shape[1]):
            for k in range(normals.shape[2]):
                force, df_domega, df_dphi, noise = _evaluate_point(
                    coefficients, omega_range, phi, omega, 1e-4 * omega_range[1]
                )
                omega_change, gain = _compute_midpoint_step(force, df_domega, df_dphi, omega, h)
                omega_change += gain * np.sqrt(noise * h) * normals[run, t, k]
                phi, omega = phi + h * (omega + omega_change / 2), omega + omega_change
            out[run, t, 0], out[run, t, 1] = phi, omega
