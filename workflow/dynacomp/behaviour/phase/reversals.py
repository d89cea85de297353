"""First-passage times from forward crawling to a reversal, for data and simulations alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynacomp.behaviour.phase.angle import FloatArray, Phase, estimate_phase_velocity

MIN_CRAWL_CYCLES_PER_S, MAX_CRAWL_CYCLES_PER_S = 0.1, 0.6
_MIN_RUN_S = 2.0  # of forward crawling before a reversal that phases are aligned to


class FirstPassageTimes(NamedTuple):
    """The time to the next reversal, with one entry per frame of forward crawling."""

    durations_s: FloatArray  # until ω < 0, or until a gap or the end of the recording
    has_reversed: NDArray[np.bool_]  # False if censored by a gap or the end
    end_frames: NDArray[np.intp]  # equal for all frames of one forward run

    def sum_by_run(self) -> FloatArray:
        """Return the total duration and the count of uncensored entries, shape (run, 2)."""
        _, run = np.unique(self.end_frames, return_inverse=True)
        return np.column_stack(
            [np.bincount(run, self.durations_s), np.bincount(run, self.has_reversed)]
        )


def find_passage_times(phase: Phase, smoothing_s: float) -> FirstPassageTimes:
    cycles_per_s = np.append(estimate_phase_velocity(phase, smoothing_s), np.nan) / (2 * np.pi)
    forward_frames = np.flatnonzero(
        (cycles_per_s > MIN_CRAWL_CYCLES_PER_S) & (cycles_per_s < MAX_CRAWL_CYCLES_PER_S)
    )
    stop_frames = np.flatnonzero(~(cycles_per_s >= 0))
    end_frames = stop_frames[np.searchsorted(stop_frames, forward_frames)]
    return FirstPassageTimes(
        (end_frames - forward_frames) / phase.rate_hz, cycles_per_s[end_frames] < 0, end_frames
    )


def estimate_mean_passage_time(totals: FloatArray) -> float:
    """Return the maximum-likelihood mean of censored exponential times from (run, 2) `totals`.

    It is infinite if there is no reversal, and NaN if there is no forward crawling.
    """
    total_s, reversal_count = totals.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(total_s / reversal_count)


def bootstrap_mean_passage_time(
    totals: FloatArray, draw_count: int, rng: np.random.Generator
) -> FloatArray:
    """Bootstrap `estimate_mean_passage_time` over whole runs, whose frames are dependent."""
    return np.array(
        [estimate_mean_passage_time(rng.choice(totals, len(totals))) for _ in range(draw_count)]
    )


def estimate_survival(samples: list[FirstPassageTimes], times_s: FloatArray) -> FloatArray:
    """Return the Kaplan-Meier probability of no reversal by `times_s`; NaN beyond the data."""
    durations_s = np.concatenate([sample.durations_s for sample in samples])
    unique_durations, inverse, counts = np.unique(
        durations_s, return_inverse=True, return_counts=True
    )
    event_counts = np.bincount(
        inverse, np.concatenate([sample.has_reversed for sample in samples]), len(unique_durations)
    )
    curve = np.append(1.0, np.cumprod(1 - event_counts / np.cumsum(counts[::-1])[::-1]))
    is_beyond_data = times_s > durations_s.max(initial=-1)
    return np.where(
        is_beyond_data, np.nan, curve[np.searchsorted(unique_durations, times_s, side="right")]
    )


def extract_event_windows(
    values: FloatArray, frames: NDArray[np.intp], lags: NDArray[np.intp]
) -> FloatArray:
    """Return `values` at `lags` around each of `frames`, shape (event, lag); NaN out of range."""
    index = frames[:, None] + lags
    return np.append(values, np.nan)[np.where((index >= 0) & (index < len(values)), index, -1)]


def align_phase_to_reversals(
    phase: Phase, passage_times: FirstPassageTimes, lags: NDArray[np.intp]
) -> FloatArray:
    """Return the phase around each reversal from sustained crawling, shape (reversal, lag)."""
    is_sustained = passage_times.has_reversed & (passage_times.durations_s >= _MIN_RUN_S)
    return extract_event_windows(
        phase.angle, np.unique(passage_times.end_frames[is_sustained]), lags
    )


def estimate_phase_density(aligned: FloatArray, bin_count: int) -> FloatArray:
    """Return P(φ | lag) in 1/rad over -π to π, shape (lag, bin); NaN at lags without data."""
    counts = np.array([np.histogram(phases, bin_count, (-np.pi, np.pi))[0] for phases in aligned.T])
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=1, keepdims=True) * bin_count / (2 * np.pi)
