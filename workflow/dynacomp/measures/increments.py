"""Standardised channels, the folds of a state's bouts, and the covariances of their increments.

An *increment* is the change in every channel over a fixed lag, between two frames of one bout.
Increments are blind to the state's mean and to slow drift, whatever the length of the bout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from dynacomp.core.estimates import FOLD_COUNT

MAX_CHANNELS = 160  # more are summed into this many groups
_CHUNK_VALUES = 1_000_000
_MEMORY_LAG_FRACTIONS = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])


@dataclass(frozen=True)
class Lags:
    """The time scales of the estimates, in frames."""

    dimension: int
    memory: tuple[int, ...]
    transient: int  # frames skipped at the start of each bout

    @classmethod
    def from_window(cls, window_s: float, rate_hz: float) -> Self:
        """Take a fifth of the window for dimension, and lags up to half of it for memory."""
        window_frames = window_s * rate_hz
        dimension = max(2, round(window_frames / 5))
        horizon = max(3, window_frames / 2)
        memory = np.unique(np.rint(horizon * _MEMORY_LAG_FRACTIONS).clip(1).astype(int))
        return cls(dimension, tuple(memory.tolist()), dimension // 2)


class Variogram(NamedTuple):
    """One state's covariances of increments, at each of `Lags.memory`."""

    covariances: np.ndarray  # (fold, lag, channel, channel)
    counts: np.ndarray  # (fold, lag): the increments behind each matrix


def list_start_frames(bouts: Sequence[slice], span: int, transient: int = 0) -> np.ndarray:
    """Return the frames past a bout's transient that are followed by `span` more of the bout."""
    starts = [np.arange(bout.start + transient, bout.stop - span) for bout in bouts]
    return np.concatenate([np.zeros(0, np.intp), *starts])


def split_folds(bouts: Sequence[slice], lags: Lags) -> list[list[slice]]:
    """Divide `bouts`, less their transients, into `FOLD_COUNT` consecutive blocks of time."""
    span = lags.dimension + 1
    blocks = np.array_split(list_start_frames(bouts, span, lags.transient), FOLD_COUNT)
    folds = []
    for first, stop in pairwise([*(block[0] for block in blocks), bouts[-1].stop]):
        limits = [(max(bout.start + lags.transient, first), min(bout.stop, stop)) for bout in bouts]
        folds.append([slice(start, end) for start, end in limits if end - start > span])
    return folds


class IncrementSampler:
    """The standardised channels of one recording, of shape (time, channel) with NaN if missing.

    Each channel has one scale for the whole recording, so that noise in one state does not change
    the channels' weights in that state alone.
    """

    def __init__(self, values: np.ndarray, lags: Lags) -> None:
        """`values` is standardised in place."""
        self.values, self.lags = values, lags
        self.chunk_frames = _CHUNK_VALUES // max(1, values.shape[1])  # that fit in memory
        squares, counts = np.zeros((2, values.shape[1]))
        for starts in self.split_chunks(np.arange(len(values) - lags.dimension)):
            increments = values[starts + lags.dimension] - values[starts]
            squares += np.nansum(np.square(increments, dtype=float), axis=0)
            counts += np.isfinite(increments).sum(axis=0)
        if not (is_varying := squares > 0).all():
            self.values = values[:, is_varying]
        self.values *= np.sqrt(counts[is_varying] / squares[is_varying])
        self._is_complete = np.isfinite(self.values).all()
        self.channel_count = min(varying_count := self.values.shape[1], MAX_CHANNELS)
        self._groups = None
        if varying_count > MAX_CHANNELS:
            # A sum of channels with random signs keeps shared sources and private noise apart.
            random = np.random.default_rng(0)
            indices = np.arange(varying_count), random.permutation(varying_count) % MAX_CHANNELS
            self._groups = sparse.csc_array((random.choice([-1.0, 1], varying_count), indices))

    def compute_variogram(self, folds: Sequence[Sequence[slice]]) -> Variogram:
        """Pool the increments that start at every frame of the bouts of each of `folds`."""
        shape = (len(folds), len(self.lags.memory))
        covariances = np.zeros((*shape, self.channel_count, self.channel_count), np.float32)
        counts = np.zeros(shape, int)
        for fold, lag_index in np.ndindex(shape):
            lag = self.lags.memory[lag_index]
            frames, pair_counts = list_start_frames(folds[fold], lag), 0
            for starts in self.split_chunks(frames):
                increments = self.values.take(starts + lag, 0) - self.values.take(starts, 0)
                filled, observed = self.reduce_channels(increments)
                covariances[fold, lag_index] += filled.T @ filled
                pair_counts += self.count_pairs(observed)
            covariances[fold, lag_index] /= np.maximum(pair_counts, 1, dtype=np.float32)
            counts[fold, lag_index] = len(frames)
        return Variogram(covariances, counts)

    def centre_segments(self, frames: np.ndarray) -> np.ndarray:
        """Return (time, segment, channel) values less their means; `frames` is (segment, time)."""
        segments = self.values[frames.T]
        if self._is_complete:
            segments -= segments.mean(axis=0)
        else:
            segments -= np.nansum(segments, axis=0) / np.isfinite(segments).sum(axis=0).clip(1)
        return segments

    def reduce_channels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `rows` by group of channels with 0 for NaN, and the observed fraction of each."""
        is_observed = np.isfinite(rows)
        filled = rows if self._is_complete else np.where(is_observed, rows, 0)
        if self._groups is not None:
            members = abs(self._groups)
            filled, is_observed = filled @ self._groups, is_observed @ members / members.sum(axis=0)
        return filled.astype(np.float32, copy=False), is_observed

    def count_pairs(self, observed: np.ndarray) -> np.ndarray | int:
        """Return the number of rows of `observed` in which each pair of channels was observed."""
        if self._is_complete:
            return len(observed)
        observed = observed.astype(np.float32)
        return observed.T @ observed

    def split_chunks(self, frames: np.ndarray) -> list[np.ndarray]:
        """Split `frames` along its first axis, so that the values of a chunk fit in memory."""
        step = max(1, self.chunk_frames // max(1, frames[:1].size))
        return [frames[start : start + step] for start in range(0, len(frames), step)]
