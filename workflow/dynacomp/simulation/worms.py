"""Simulated two-channel recordings in which each state has a known amount of activity."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d

_BOUT_RANGES_S = {"forward": (20, 40), "reverse": (12, 20), "turn": (10, 16), "pause": (12, 24)}


@dataclass(frozen=True)
class WormParameters:
    """The ground truth of `simulate_worm`. Mappings are keyed by state.

    `activity` and `artefact` are standard deviations in fold change. A state's sources have equal
    amplitudes unless it has a `source_decay`, which lowers its dimension.
    """

    activity: Mapping[str, float]
    artefact: Mapping[str, float] = field(default_factory=dict)  # the same in both channels
    duration_s: float = 240.0
    rate_hz: float = 4.0
    neuron_count: int = 40
    source_count: int = 12  # independent latent signals
    # The ratio of each source's amplitude to that of the previous source.
    source_decay: Mapping[str, float] = field(default_factory=dict)
    bout_ranges_s: Mapping[str, tuple[float, float]] = field(default_factory=_BOUT_RANGES_S.copy)
    noise_std: float = 0.04
    bleached_fraction: float = 0.35  # of green, by the last frame; red loses half as much
    gap_s: float = 3.0  # the duration of one gap in the timestamps
    missing_fraction: float = 0.02  # of values, as from tracking failures


@dataclass(frozen=True)
class SimulatedRecording:
    """Raw fluorescence, with the true states and activity."""

    time: np.ndarray
    state: np.ndarray
    green: np.ndarray  # (time, neuron)
    red: np.ndarray  # (time, neuron)
    activity: np.ndarray  # (time, neuron), in fold change


def _sample_states(worm: WormParameters, time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the state at each `time`, from bouts of random length in shuffled cycles of states."""
    bout_states: list[str] = []
    boundaries = [time[0]]
    while boundaries[-1] <= time[-1]:
        for state in rng.permutation(sorted(worm.activity)).tolist():
            duration_s = rng.uniform(*worm.bout_ranges_s.get(state, (15, 30)))
            bout_states.append(state)
            boundaries.append(boundaries[-1] + duration_s)
    return np.array(bout_states)[np.searchsorted(boundaries, time, side="right") - 1]


def simulate_worm(worm: WormParameters, seed: int) -> SimulatedRecording:
    """Simulate raw fluorescence with bleaching, motion artefacts, noise and timestamp jitter.

    There is one gap in time. If `worm.missing_fraction` is positive, the last neuron is all NaN.
    """
    rng = np.random.default_rng(seed)
    frame_count = round(worm.duration_s * worm.rate_hz)
    time = (np.arange(frame_count) + rng.uniform(-0.05, 0.05, frame_count)) / worm.rate_hz
    time -= time[0]
    states = _sample_states(worm, time, rng)

    def interpolate_by_state(values: Mapping[str, float], default: float) -> np.ndarray:
        return gaussian_filter1d([values.get(state, default) for state in states], worm.rate_hz / 2)

    def generate_signal(
        amplitudes: Mapping[str, float], source_scales: np.ndarray, timescale_s: float
    ) -> np.ndarray:
        """Mix smooth sources whose relative amplitudes are `source_scales` (frame, source)."""
        source_count = source_scales.shape[1]
        mixing = rng.normal(size=(source_count, worm.neuron_count))
        white_noise = rng.normal(size=(frame_count, source_count))
        sources = gaussian_filter1d(white_noise, timescale_s * worm.rate_hz, axis=0)
        envelope = interpolate_by_state(amplitudes, 0.0)
        source_scales = source_scales / np.sqrt((source_scales**2).mean(axis=1, keepdims=True))
        sources = envelope[:, None] * source_scales * (sources / sources.std())
        return sources @ (mixing / np.linalg.norm(mixing, axis=0))

    def generate_fluorescence(signal: np.ndarray, bleached_fraction: float) -> np.ndarray:
        decay = (1 - bleached_fraction) ** (time[:, None] / worm.duration_s)
        fold_change = 1 + signal + worm.noise_std * rng.normal(size=signal.shape)
        return rng.uniform(200, 800, worm.neuron_count) * decay * np.maximum(fold_change, 0.01)

    source_decay = interpolate_by_state(worm.source_decay, 1.0)
    source_scales = source_decay[:, None] ** np.arange(worm.source_count)
    # Animals differ in brightness and in how strongly the indicator responds.
    activity = rng.lognormal(0, 0.1) * generate_signal(worm.activity, source_scales, 0.8)
    artefact = generate_signal(worm.artefact, np.ones((1, worm.neuron_count)), 0.3)
    green = generate_fluorescence(activity + artefact, worm.bleached_fraction)
    red = generate_fluorescence(artefact, worm.bleached_fraction / 2)

    is_missing = rng.random(green.shape) < worm.missing_fraction
    is_missing[:, -1] |= worm.missing_fraction > 0
    green[is_missing] = red[is_missing] = np.nan
    gap_start_s = rng.uniform(0.3, 0.7) * worm.duration_s
    is_kept = (time < gap_start_s) | (time >= gap_start_s + worm.gap_s)
    return SimulatedRecording(
        time[is_kept], states[is_kept], green[is_kept], red[is_kept], 1 + activity[is_kept]
    )
