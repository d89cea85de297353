"""Trials on batches of windows, whose mean scores must be constant, near zero or increasing."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.scores import ScoreName
from dynacomp.papers.li import automata, lorenz
from dynacomp.papers.li.settings import PRIMARY_NOISE, RHOS
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.simulation.ground_truth import compute_pooled_std, generate_smooth_noise, mix_sources
from dynacomp.simulation.worms import WormParameters, simulate_worm

WINDOW_COUNT = 24
FRAME_COUNT = 90
CHANNEL_COUNT = 120
LORENZ_SEED_COUNT = 6
MAX_RELATIVE_CHANGE = 0.05
MAX_NULL_RATIO = 0.1


class TrialResult(NamedTuple):
    """The test statistic of one measure on one trial, and whether it meets the criterion."""

    statistic: float
    is_passed: bool


class BatchTrial(NamedTuple):
    """Batches of windows, and the criterion that their mean scores must meet."""

    batches: list[np.ndarray]  # each is (window, time, channel)
    check_means: Callable[[np.ndarray], TrialResult]
    # dynacomp passes the trial only if all these scores do.
    score_names: tuple[ScoreName, ...] = (ScoreName.DIMENSION, ScoreName.MEMORY)


def check_constant(means: np.ndarray) -> TrialResult:
    """Compare the largest relative change from `means[0]` with `MAX_RELATIVE_CHANGE`."""
    relative_change = float(np.abs(means[1:] / means[0] - 1).max())
    return TrialResult(relative_change, relative_change <= MAX_RELATIVE_CHANGE)


def check_near_zero(means: np.ndarray) -> TrialResult:
    """Compare `means[1] / means[0]` with `MAX_NULL_RATIO`."""
    return TrialResult(float(means[1] / means[0]), bool(means[1] <= MAX_NULL_RATIO * means[0]))


def check_increasing(means: np.ndarray) -> TrialResult:
    """Require increasing `means`. The statistic is the fraction of positive differences."""
    is_increase = np.diff(means) > 0
    return TrialResult(float(is_increase.mean()), bool(is_increase.all()))


def build_batch_trials(
    rules_by_class: Mapping[int, Sequence[int]], rng: np.random.Generator
) -> dict[str, BatchTrial]:
    """Return the trials by name. `rules_by_class` maps each Wolfram class to its rules."""
    signal = np.stack(
        [
            mix_sources(generate_smooth_noise((FRAME_COUNT, 6), 4, rng), CHANNEL_COUNT, rng)
            for _ in range(WINDOW_COUNT)
        ]
    )
    noise = rng.standard_normal(signal.shape)
    reference = signal + noise / 2
    return {
        "signal doubled, or cut to a third": BatchTrial(
            [gain * signal + noise / 2 for gain in (1, 2, 1 / 3)],
            check_constant,
            (ScoreName.DIMENSION,),
        ),
        "white noise scores zero": BatchTrial(
            [reference, compute_pooled_std(reference[0]) * noise], check_near_zero
        ),
        "shuffled frames score zero": BatchTrial(
            [reference, rng.permutation(reference, axis=1)], check_near_zero
        ),
        "a GFP control scores zero": BatchTrial(
            [_simulate_tmac_batch(0.2), _simulate_tmac_batch(0)], check_near_zero
        ),
        "Lorenz regimes at unit size": BatchTrial(_simulate_lorenz_batches(), check_increasing),
        "automata: class 4 above class 3": BatchTrial(
            [_simulate_automata_batch(rules_by_class[wolfram_class]) for wolfram_class in (3, 4)],
            check_increasing,
            (ScoreName.MEMORY,),
        ),
    }


def _simulate_lorenz_batches() -> list[np.ndarray]:
    """Return one batch per value of rho, with each run normalised to unit amplitude."""
    conditions = [(rho, PRIMARY_NOISE) for rho in RHOS]
    runs = [lorenz.simulate_trajectories(conditions, seed) for seed in range(LORENZ_SEED_COUNT)]
    regimes = np.stack(runs, axis=1)[:, :, -lorenz.ANALYSED_FRAME_COUNT :]
    return [np.stack([run / compute_pooled_std(run) for run in regime]) for regime in regimes]


def _simulate_automata_batch(rules: Sequence[int]) -> np.ndarray:
    initial_row = automata.sample_initial_row(0)
    return np.array([automata.simulate_automaton(rule, initial_row) for rule in rules], dtype=float)


def _simulate_tmac_batch(activity_amplitude: float) -> np.ndarray:
    """Return the windows of a simulated two-channel worm recording, corrected with TMAC."""
    worm = WormParameters(
        {"moving": activity_amplitude}, {"moving": 0.08}, gap_s=0, missing_fraction=0
    )
    recording = simulate_worm(worm, seed=0)
    dims = ("time", "neuron")
    dataset = xr.Dataset(
        {"green": (dims, recording.green), "red": (dims, recording.red)},
        coords={
            "time": recording.time,
            "neuron": [f"n{index}" for index in range(worm.neuron_count)],
        },
        attrs=RecordingMetadata(signal="raw").to_attrs(),
    )
    traces = prepare_traces(dataset)
    values = traces["unsmoothed"].fillna(traces["activity"]).values.astype(float)
    window_count = len(values) // FRAME_COUNT
    return values[: window_count * FRAME_COUNT].reshape(-1, FRAME_COUNT, values.shape[1])
