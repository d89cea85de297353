"""The Langevin model dφ/dt = ω, dω/dt = F(ω, φ) + σ(ω, φ) η, with measurement noise on φ."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from dynacomp.behaviour.phase import kernels
from dynacomp.behaviour.phase.angle import FloatArray, Phase, wrap_angle

_MAX_STEP_S = 1 / 16  # in filtering and without noise; simulations take a quarter


@dataclass(frozen=True)
class Langevin:
    """`kernels` defines `coefficients` and `omega_range`. Angles are in radians, times in s."""

    coefficients: FloatArray
    omega_range: kernels.OmegaRange
    measurement_variance: float  # of φ, in a frame whose relative variance is 1

    def compute_force(self, omega: ArrayLike, phi: ArrayLike) -> FloatArray:
        """Return F(`omega`, `phi`), in rad/s²."""
        return self._evaluate_model(omega, phi)[0]

    def compute_noise(self, omega: ArrayLike, phi: ArrayLike) -> FloatArray:
        """Return σ(`omega`, `phi`), in rad/s^1.5."""
        return np.sqrt(self._evaluate_model(omega, phi)[1])

    def compute_innovations(self, phase: Phase) -> FloatArray:
        """Return the innovations and their variances, shape (2, frame); 0 and 1 after a gap."""
        substep_count = ceil(1 / (phase.rate_hz * _MAX_STEP_S))
        measurement_variance = self.measurement_variance * phase.relative_variance
        out = np.empty((2, len(phase.angle)))
        step_s = 1 / (phase.rate_hz * substep_count)
        kernels.run_kalman_filter(
            self.coefficients,
            self.omega_range,
            phase.angle,
            measurement_variance,
            step_s,
            substep_count,
            out,
        )
        return out

    def simulate_phase(self, template: Phase, rng: np.random.Generator) -> Phase:
        """Simulate a phase with the length, rate, gaps and relative variance of `template`."""
        substep_count = ceil(4 / (template.rate_hz * _MAX_STEP_S))
        start = np.array(
            [[rng.uniform(-np.pi, np.pi), self.omega_range[0] + self.omega_range[1] / 2]]
        )
        normals = rng.standard_normal((1, len(template.angle), substep_count))
        angle = self._integrate_paths(start, 1 / (template.rate_hz * substep_count), normals)[
            0, :, 0
        ]
        angle += rng.normal(0, np.sqrt(self.measurement_variance * template.relative_variance))
        return template._replace(
            angle=np.where(np.isnan(template.angle), np.nan, wrap_angle(angle))
        )

    def integrate_flow(self, starts: FloatArray, duration_s: float, frame_count: int) -> FloatArray:
        """Return noise-free unwrapped φ and ω, shape (start, frame, 2), from each of `starts`."""
        substep_count = ceil(duration_s / frame_count / _MAX_STEP_S)
        zero_noise = np.broadcast_to(0.0, (len(starts), frame_count, substep_count))
        return self._integrate_paths(starts, duration_s / (frame_count * substep_count), zero_noise)

    def _integrate_paths(
        self, starts: FloatArray, step_s: float, normals: FloatArray
    ) -> FloatArray:
        out = np.empty((*normals.shape[:2], 2))
        kernels.integrate_paths(
            self.coefficients, self.omega_range, np.array(starts, order="C"), step_s, normals, out
        )
        return out

    def _evaluate_model(self, omega: ArrayLike, phi: ArrayLike) -> FloatArray:
        points = np.array(np.broadcast_arrays(phi, omega), dtype=float, order="C")
        out = np.empty_like(points)
        kernels.evaluate_model(
            self.coefficients, self.omega_range, *points.reshape(2, -1), out.reshape(2, -1)
        )
        return out
