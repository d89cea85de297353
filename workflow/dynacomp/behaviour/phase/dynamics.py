"""The full analysis of one worm's phase dynamics (Stephens, Osborne and Bialek, Fig. 3)."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dynacomp.behaviour.phase import reversals
from dynacomp.behaviour.phase.angle import (
    FloatArray,
    Phase,
    compute_phase,
    estimate_phase_velocity,
    extract_wave_amplitudes,
)
from dynacomp.behaviour.phase.attractors import Basins, find_basins
from dynacomp.behaviour.phase.inference import LangevinFit, fit_langevin
from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.core.timestamps import build_uniform_timebase
from dynacomp.errors import InputError

_SIMULATION_COUNT, _SIMULATIONS_PER_DRAW = 20, 3  # each as long as the recording
_REVERSAL_WINDOW_S, _STIMULUS_WINDOW_S = (-6, 2), (-2, 6)
_BOOTSTRAPS_PER_DRAW = 20
_PHASE_BIN_COUNT = 36
_GRID_DIMS = ("omega", "phi")


def phase_dynamics(
    amplitudes: ArrayLike,
    time_s: ArrayLike,
    stimuli_s: ArrayLike = (),
    seed: int = 0,
    **settings: Any,
) -> xr.Dataset:
    """Fit a Langevin model to the phase of the body wave, and test its predictions.

    The model is dφ/dt = ω, dω/dt = F(ω, φ) + σ(ω, φ) η, where η is white noise.

    Parameters
    ----------
    amplitudes : array_like, shape (n_frames, n_modes)
        Eigenworm amplitudes of at least two modes, NaN in missing frames.
    time_s : array_like, shape (n_frames,)
        Increasing frame times in seconds. At least 60 s at 4 Hz or more are required.
    stimuli_s : array_like, shape (n_stimuli,), optional
        Stimulus times in seconds, around which the probability of a pause is computed.
    seed : int, default 0
        The seed of the simulations and the bootstrap.
    **settings
        Fields of `PhaseSettings`: `order`, `harmonics`, `smoothing_s`, `forward` and `draws`.

    Returns
    -------
    xarray.Dataset
        Over `time`: `amplitude`, `phase` (rad), `phase_velocity` (rad/s) and `state`. Over
        (`omega`, `phi`): `force` (rad/s²), `noise` (rad/s^1.5) and `basin`. Each attractor's
        `orbit`. For the observed and the predicted `source`: `survival`, `phase_density` and
        `reversals`. With stimuli: `pause_probability` and `stimuli`. The attributes
        `observed_wait_s`, `predicted_wait_s` and `wait_ratio` describe the mean time to a reversal,
        each as an estimate followed by its 95% interval.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> time_s = np.arange(800) / 8
    >>> phase = 2 * time_s + rng.normal(0, 0.05, 800).cumsum()
    >>> amplitudes = np.column_stack([np.cos(phase), np.sin(phase)])
    >>> result = phase_dynamics(amplitudes, time_s, order=1, harmonics=0, draws=20)
    >>> result.attrs["attractors"]
    ['forward']
    """
    phase_settings, timebase = PhaseSettings(**settings), build_uniform_timebase(time_s)
    time, stimuli = np.asarray(time_s, dtype=float), np.ravel(stimuli_s)
    for stimulus_time in stimuli[~((time[0] <= stimuli) & (stimuli <= time[-1]))]:
        raise InputError(
            f"the stimulus at {stimulus_time:g} s is outside {time[0]:g} to {time[-1]:g} s; "
            "give `stimuli_s` on the clock of `time_s`"
        )
    wave = extract_wave_amplitudes(timebase.scatter_values(amplitudes), timebase.rate_hz)
    phase = compute_phase(wave, timebase.rate_hz, phase_settings.forward)
    fit = fit_langevin(phase, phase_settings)
    basins = find_basins(fit.model)
    omega = estimate_phase_velocity(phase, phase_settings.smoothing_s)
    states = basins.classify_frames(phase.angle, omega)
    frame_dataset = xr.Dataset(
        {
            "amplitude": (("time", "mode"), wave[timebase.sample_indices]),
            "phase": ("time", phase.angle[timebase.sample_indices], {"units": "rad"}),
            "phase_velocity": ("time", omega[timebase.sample_indices], {"units": "rad/s"}),
            "state": ("time", states[timebase.sample_indices]),
        },
        coords={"time": ("time", time, {"units": "s"})},
    )
    datasets = [
        frame_dataset,
        _build_model_dataset(fit, basins),
        _compare_reversals(fit, phase, phase_settings, seed),
    ]
    if len(stimuli):
        stimulus_frames = np.rint(np.interp(stimuli, time, timebase.sample_indices)).astype(np.intp)
        datasets.append(_compute_pause_probability(states, stimulus_frames, timebase.rate_hz))
    return xr.merge(datasets, combine_attrs="no_conflicts")


def _build_model_dataset(fit: LangevinFit, basins: Basins) -> xr.Dataset:
    grid = basins.omega[:, None], basins.phi
    return xr.Dataset(
        {
            "force": (_GRID_DIMS, fit.model.compute_force(*grid), {"units": "rad/s^2"}),
            "noise": (_GRID_DIMS, fit.model.compute_noise(*grid), {"units": "rad/s^1.5"}),
            "basin": (_GRID_DIMS, basins.attractor_indices),
            "orbit": (
                ("attractor", "step", "axis"),
                [attractor.orbit for attractor in basins.attractors],
            ),
        },
        coords={"omega": basins.omega, "phi": basins.phi, "axis": ["phi", "omega"]},
        attrs={
            "attractors": basins.kinds,
            "converged": fit.has_converged,
            "memory": fit.max_autocorrelation,
            "fitted_rate_hz": fit.rate_hz,
            "measurement_sd_rad": float(np.sqrt(fit.model.measurement_variance)),
        },
    )


def _compare_reversals(
    fit: LangevinFit, phase: Phase, settings: PhaseSettings, seed: int
) -> xr.Dataset:
    """Compare observed and simulated times to reversal.

    Simulations have the gaps and noise of `phase`, and use the same reversal detector.
    """
    rng = np.random.default_rng(seed)

    def detect_reversals(phases: list[Phase]) -> list[reversals.FirstPassageTimes]:
        return [reversals.find_passage_times(sample, settings.smoothing_s) for sample in phases]

    def pool_mean_time(passage_times: list[reversals.FirstPassageTimes]) -> float:
        return reversals.estimate_mean_passage_time(
            np.concatenate([sample.sum_by_run() for sample in passage_times])
        )

    simulated = [fit.model.simulate_phase(phase, rng) for _ in range(_SIMULATION_COUNT)]
    phases = {"observed": [phase], "predicted": simulated}
    passage_times = {source: detect_reversals(samples) for source, samples in phases.items()}
    observed, predicted = (
        pool_mean_time(passage_times["observed"]),
        pool_mean_time(passage_times["predicted"]),
    )
    models = [fit.sample_model(rng) for _ in range(settings.draws)]
    sampled_means = np.array(
        [
            pool_mean_time(
                detect_reversals(
                    [model.simulate_phase(phase, rng) for _ in range(_SIMULATIONS_PER_DRAW)]
                )
            )
            for model in models
        ]
    )
    bootstrap_means = reversals.bootstrap_mean_passage_time(
        passage_times["observed"][0].sum_by_run(), _BOOTSTRAPS_PER_DRAW * len(sampled_means), rng
    )
    with np.errstate(invalid="ignore"):
        ratio = _append_interval(
            np.divide(predicted, observed),
            np.tile(sampled_means, _BOOTSTRAPS_PER_DRAW) / bootstrap_means,
        )

    lags = _build_frame_lags(_REVERSAL_WINDOW_S, phase.rate_hz)
    aligned = [
        np.concatenate(
            [
                reversals.align_phase_to_reversals(*pair, lags)
                for pair in zip(*source_data, strict=True)
            ]
        )
        for source_data in zip(phases.values(), passage_times.values(), strict=True)
    ]
    densities = [reversals.estimate_phase_density(samples, _PHASE_BIN_COUNT) for samples in aligned]
    times = np.linspace(0, passage_times["observed"][0].durations_s.max(initial=1.0), 200)
    survival = [reversals.estimate_survival(samples, times) for samples in passage_times.values()]
    return xr.Dataset(
        {
            "survival": (("source", "wait"), survival),
            "phase_density": (("source", "reversal_lag", "phase_bin"), densities),
            "reversals": ("source", [len(samples) for samples in aligned]),
        },
        coords={
            "source": list(phases),
            "wait": times,
            "reversal_lag": lags / phase.rate_hz,
            "phase_bin": np.pi * ((2 * np.arange(_PHASE_BIN_COUNT) + 1) / _PHASE_BIN_COUNT - 1),
        },
        attrs={
            "observed_wait_s": _append_interval(observed, bootstrap_means),
            "predicted_wait_s": _append_interval(predicted, sampled_means),
            "wait_ratio": ratio,
        },
    )


def _compute_pause_probability(
    states: np.ndarray, stimulus_frames: np.ndarray, rate_hz: float
) -> xr.Dataset:
    """Return the probability of a pause at each lag around `stimulus_frames`."""
    lags = _build_frame_lags(_STIMULUS_WINDOW_S, rate_hz)
    pause_indicators = reversals.extract_event_windows(
        np.where(states == "", np.nan, states == "pause"), stimulus_frames, lags
    )
    stimulus_counts = np.isfinite(pause_indicators).sum(axis=0)
    probability = np.nansum(pause_indicators, axis=0) / np.where(
        stimulus_counts, stimulus_counts, np.nan
    )
    return xr.Dataset(
        {
            "pause_probability": ("stimulus_lag", probability),
            "stimuli": ("stimulus_lag", stimulus_counts),
        },
        coords={"stimulus_lag": lags / rate_hz},
    )


def _build_frame_lags(span_s: tuple[int, int], rate_hz: float) -> np.ndarray:
    return np.arange(round(span_s[0] * rate_hz), round(span_s[1] * rate_hz) + 1)


def _append_interval(estimate: float, draws: FloatArray) -> list[float]:
    """Return `estimate` and the 95% interval of `draws`.

    A NaN draw has no forward crawling, and widens the interval on both sides.
    """
    is_undefined = np.isnan(draws)
    low = np.quantile(np.where(is_undefined, 0, draws), 0.025, method="lower")
    high = np.quantile(np.where(is_undefined, np.inf, draws), 0.975, method="higher")
    return [float(estimate), float(low), float(high)]
