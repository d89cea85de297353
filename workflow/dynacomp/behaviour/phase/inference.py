"""Infer the force and the noise from the phase alone, by maximum likelihood.

Regressing finite differences of φ on one another is biased at any frame rate: their errors are
correlated, and measurement noise is amplified by 1/dt². Here ω is instead the hidden state of an
extended Kalman filter, the measurement noise is a parameter, and the filter's innovations give the
likelihood.

Both noises are assumed white. A phase that was smoothed before it was saved violates that, which
shows as autocorrelated innovations; its frames are then decimated. Frames whose amplitudes are near
the origin are excluded: there the phase can jump by π while the body hardly moves, and a few such
jumps would dominate the noise estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynacomp.behaviour.phase.angle import FloatArray, Phase, estimate_phase_velocity, wrap_angle
from dynacomp.behaviour.phase.kernels import NOISE_POWER_COUNT
from dynacomp.behaviour.phase.langevin import Langevin
from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.errors import InputError

MIN_DURATION_S, MIN_RATE_HZ = 60.0, 4.0
_OMEGA_RANGE_QUANTILES = (0.002, 0.998)
_LOG_PRIOR_SD = 3.0  # of each coefficient of ln σ², and of the logarithms of the other scales
_MAX_STEPS = 100
# Thresholds on the predicted gain in log-likelihood, in nats per parameter: to stop iterating, and
# to report convergence. One standard error corresponds to 0.5.
_STOP_TOLERANCE, _CONVERGENCE_TOLERANCE = 0.02, 0.1
_BLOCK_COUNT = 100
_MAX_RELATIVE_VARIANCE = 4.0  # reached at half the median radius
_MAX_AUTOCORRELATION = 0.1  # of the innovations at lag 1; above it, frames are decimated


@dataclass(frozen=True)
class ParameterLayout:
    """The layout of the parameter vector.

    In order: coefficients of F, those of ln σ², ln edge friction, ln measurement variance.
    """

    order: int
    harmonics: int
    centre: float
    half_width: float

    @property
    def is_free(self) -> np.ndarray:
        mask = np.zeros((2, max(self.order + 1, NOISE_POWER_COUNT), 2 * self.harmonics + 1), bool)
        mask[0, : self.order + 1] = mask[1, :NOISE_POWER_COUNT] = True
        return mask

    def unpack_model(self, vector: FloatArray) -> Langevin:
        coefficients = np.zeros(self.is_free.shape)
        coefficients[self.is_free] = vector[:-2]
        edge_friction, measurement_variance = np.exp(vector[-2:]).tolist()
        return Langevin(
            coefficients, (self.centre, self.half_width, edge_friction), measurement_variance
        )

    def pack_model(self, model: Langevin) -> FloatArray:
        """Return the parameter vector of `model`, which must not have more terms than `self`."""
        coefficients = np.zeros(self.is_free.shape)
        coefficients[:, : model.coefficients.shape[1], : model.coefficients.shape[2]] = (
            model.coefficients
        )
        return np.append(
            coefficients[self.is_free], np.log([model.omega_range[2], model.measurement_variance])
        )


class LangevinFit(NamedTuple):
    """A fitted model with its diagnostics.

    `max_autocorrelation` is that of the innovations, at lags up to one second. A value far from 0
    means that the phase is not second order or that its noise is not white.
    """

    model: Langevin
    has_converged: bool
    max_autocorrelation: float
    rate_hz: float  # of the frames that were fitted
    sample_model: Callable[[np.random.Generator], Langevin]  # from the sampling distribution


def fit_langevin(phase: Phase, settings: PhaseSettings = PhaseSettings()) -> LangevinFit:  # noqa: B008
    """Fit a linear model, then a reduced one that decides the decimation, then the full one."""
    phase = phase._replace(
        angle=np.where(phase.relative_variance > _MAX_RELATIVE_VARIANCE, np.nan, phase.angle)
    )
    initial_model = _build_initial_model(phase, settings.smoothing_s)
    reduced_settings = settings.reduce_order()
    while True:
        # A linear force can mimic two wells by steep edge friction: a local optimum for later fits.
        for order in sorted({1, reduced_settings.order}):
            start = _fit_model(initial_model, phase, order, 0).model
            model, has_converged, *_ = _fit_model(
                start, phase, reduced_settings.order, reduced_settings.harmonics
            )
            if has_converged:
                break
        if (
            _compute_autocorrelation(model, phase)[0] < _MAX_AUTOCORRELATION
            or phase.rate_hz < 2 * MIN_RATE_HZ
        ):
            return _fit_model(model, phase, settings.order, settings.harmonics)
        phase = Phase(phase.angle[::2].copy(), phase.relative_variance[::2], phase.rate_hz / 2)


def _fit_model(start: Langevin, phase: Phase, order: int, harmonics: int) -> LangevinFit:
    layout = ParameterLayout(order, harmonics, *start.omega_range[:2])
    vector, influence, has_converged = _maximize_likelihood(layout, layout.pack_model(start), phase)
    model = layout.unpack_model(vector)

    def sample_model(rng: np.random.Generator) -> Langevin:
        return layout.unpack_model(vector + influence @ rng.standard_normal(_BLOCK_COUNT))

    max_autocorrelation = float(np.abs(_compute_autocorrelation(model, phase)).max())
    return LangevinFit(model, has_converged, max_autocorrelation, phase.rate_hz, sample_model)


def _compute_autocorrelation(model: Langevin, phase: Phase) -> FloatArray:
    """Return the autocorrelation of the standardized innovations, from one frame to one second."""
    error, variance = model.compute_innovations(phase)
    z = error / np.sqrt(variance)
    return np.array([z[lag:] @ z[:-lag] for lag in range(1, round(phase.rate_hz) + 1)]) / (z @ z)


def _build_initial_model(phase: Phase, smoothing_s: float) -> Langevin:
    omega = estimate_phase_velocity(phase, smoothing_s)
    omega = omega[np.isfinite(omega)]
    if phase.rate_hz < MIN_RATE_HZ or len(omega) < MIN_DURATION_S * phase.rate_hz:
        raise InputError(
            f"the phase dynamics needs {MIN_DURATION_S:g} s without gaps at {MIN_RATE_HZ:g} Hz or "
            f"more; there are {len(omega) / phase.rate_hz:.1f} s at {phase.rate_hz:g} Hz"
        )
    low, high = np.quantile(omega, _OMEGA_RANGE_QUANTILES).tolist()
    if high - low < 1e-6:
        raise InputError(f"the phase velocity is constant at {low:g} rad/s; check the amplitudes")
    coefficients = np.zeros((2, NOISE_POWER_COUNT, 1))
    coefficients[0, :2, 0] = omega.mean() - (low + high) / 2, -(high - low) / 2  # a friction of 1/s
    coefficients[1, 0, 0] = np.log(2 * omega.var())
    roughness = np.nanmedian(np.diff(wrap_angle(np.diff(phase.angle))) ** 2)
    return Langevin(coefficients, ((low + high) / 2, (high - low) / 2, 1.0), roughness / 6 + 1e-12)


def _maximize_likelihood(
    layout: ParameterLayout, start: FloatArray, phase: Phase
) -> tuple[FloatArray, FloatArray, bool]:
    """Maximize the likelihood by Fisher scoring with Marquardt damping and weak Gaussian priors.

    The priors are centred on `start`. Returns the estimate, each block of frames' influence on it,
    and whether it converged. The influence's outer product is the sandwich covariance, which is
    valid for non-Gaussian and dependent errors.
    """
    prior_std = np.full(len(start), _LOG_PRIOR_SD)
    prior_std[: layout.is_free[0].sum()] = layout.half_width * phase.rate_hz

    def evaluate_loss(vector: FloatArray) -> tuple[float, FloatArray]:
        with np.errstate(all="ignore"):
            error, variance = innovations = layout.unpack_model(vector).compute_innovations(phase)
            deviance = np.sum(np.log(variance) + error**2 / variance)
        return (deviance + np.sum(((vector - start) / prior_std) ** 2)) / 2, innovations

    vector, damping = start, 1e-3
    loss, innovations = evaluate_loss(vector)
    for _ in range(_MAX_STEPS):
        scores, fisher = _compute_gradient_and_fisher(
            layout, vector, 1e-6 * prior_std, innovations, phase
        )
        gradient = scores.sum(axis=1) + (vector - start) / prior_std**2
        fisher += np.diag(prior_std**-2)
        predicted_gain = gradient @ np.linalg.solve(fisher, gradient) / (2 * len(vector))
        if predicted_gain < _STOP_TOLERANCE:
            break
        while True:
            step = np.linalg.solve(fisher + damping * np.diag(fisher.diagonal()), gradient)
            trial_loss, trial_innovations = evaluate_loss(vector - step)
            if trial_loss <= loss or damping > 1e9:
                break
            damping *= 10
        if not trial_loss <= loss:
            break
        vector, loss, innovations, damping = (
            vector - step,
            trial_loss,
            trial_innovations,
            damping / 10,
        )
    return (
        vector,
        np.linalg.solve(fisher, scores).astype(float),
        bool(predicted_gain < _CONVERGENCE_TOLERANCE),
    )


def _compute_gradient_and_fisher(
    layout: ParameterLayout,
    vector: FloatArray,
    step_sizes: FloatArray,
    innovations: FloatArray,
    phase: Phase,
) -> tuple[FloatArray, FloatArray]:
    """Return the (parameter, block) gradient and the Fisher information, by finite differences."""
    error, variance = innovations
    std = np.sqrt(variance)
    jacobian = np.empty((len(vector), 2, len(error)))
    for derivative, perturbation, step_size in zip(
        jacobian, np.diag(step_sizes), step_sizes, strict=True
    ):
        perturbed_error, perturbed_variance = layout.unpack_model(
            vector + perturbation
        ).compute_innovations(phase)
        derivative[0] = wrap_angle(perturbed_error - error) / (std * step_size)
        derivative[1] = (perturbed_variance / variance - 1) / (np.sqrt(2) * step_size)
    z = error / std
    scores = np.einsum("pkt,kt->pt", jacobian, [z, (1 - z**2) / np.sqrt(2)])
    flat_jacobian = jacobian.reshape(len(vector), -1)
    block_starts = np.arange(_BLOCK_COUNT) * len(error) // _BLOCK_COUNT
    return np.add.reduceat(scores, block_starts, axis=1), flat_jacobian @ flat_jacobian.T
