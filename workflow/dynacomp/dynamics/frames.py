"""The frames that one model is fitted to: its bouts, end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dynacomp.preprocessing.gaps import interpolate_missing

_SKETCH_SIZE, _SKETCH_ITERATIONS = 36, 3
_SEGMENT_COUNT = 48
_MAX_NOISE_RATIO = 3
_MIN_RELATIVE_NOISE = 1e-12  # less is the rounding error of a constant channel


def sample_segments(bouts: Sequence[slice], max_frames: int, min_length: int) -> list[slice]:
    """Return `bouts` or, if they exceed `max_frames`, segments drawn from all of their span.

    One segment is drawn at random from each of equal strata, so none locks onto a trial design.
    """
    if sum(bout.stop - bout.start for bout in bouts) <= max_frames:
        return list(bouts)
    length = max(min_length, max_frames // _SEGMENT_COUNT)
    segments = [
        slice(start, min(start + length, bout.stop))
        for bout in bouts
        for start in range(bout.start, bout.stop, length)
    ]
    mean_length = np.mean([segment.stop - segment.start for segment in segments])
    strata = np.array_split(np.arange(len(segments)), max(1, int(max_frames / mean_length)))
    rng = np.random.default_rng(0)
    return [segments[rng.choice(stratum)] for stratum in strata]


class Components(NamedTuple):
    mean: np.ndarray  # (channel,)
    axes: np.ndarray  # (channel, component)
    scores: np.ndarray  # (time, component), of every frame


class MaskPatterns(NamedTuple):
    """The distinct sets of channels that frames observe. Most frames share one."""

    masks: np.ndarray  # (pattern, channel), as 0 or 1
    indices: np.ndarray  # (time,): each frame's pattern


@dataclass(frozen=True)
class Frames:
    """`values` (time, channel) is 0 where a value is missing."""

    values: np.ndarray
    is_observed: np.ndarray | None  # like `values`, as 0 or 1; None if no value is missing
    is_start: np.ndarray  # (time,): whether a frame begins a bout
    indices: np.ndarray  # (time,): each frame's index in its recording

    @classmethod
    def from_bouts(cls, values: np.ndarray, bouts: Sequence[slice]) -> Self:
        """Concatenate the `bouts` of `values`, which are not finite where missing."""
        indices = np.concatenate([np.arange(bout.start, bout.stop) for bout in bouts])
        selected = values[indices].astype(np.float64)
        is_observed = np.isfinite(selected)
        return cls(
            np.where(is_observed, selected, 0),
            None if is_observed.all() else is_observed.astype(np.float64),
            np.isin(indices, [bout.start for bout in bouts]),
            indices,
        )

    def standardize(self) -> tuple[Self, np.ndarray, np.ndarray]:
        """Return frames of mean 0 and mean square 1, with each channel's centre and scale.

        Channels share one scale, unless a channel's noise exceeds `_MAX_NOISE_RATIO` times the
        median. It is then scaled to that limit, so that its errors cannot hide all the others'.
        """
        counts, noise = self.count_observed(), np.sqrt(self.white_noise_variance)
        centre = self.values.sum(axis=0) / counts.clip(1)
        is_noisy = noise > _MIN_RELATIVE_NOISE * np.abs(centre)
        median = np.quantile(noise[is_noisy], 0.5, method="lower") if is_noisy.any() else np.inf
        excess = np.maximum(1, is_noisy * noise / (_MAX_NOISE_RATIO * median))
        centred = self.mask_missing(self.values - centre) / excess
        scale = float(np.sqrt(np.vdot(centred, centred) / max(1, counts.sum())))
        return replace(self, values=centred / (scale or 1)), centre, scale * excess

    def __len__(self) -> int:
        return len(self.values)

    def mask_missing(self, array: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return `array`, which is like `values[rows]`, with 0 wherever a value is missing."""
        return array if self.is_observed is None else array * self.is_observed[rows]

    def count_observed(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each channel's number of values in `rows`."""
        if self.is_observed is None:
            return np.full(self.values.shape[1], float(len(self.indices[rows])))
        return self.is_observed[rows].sum(axis=0)

    @cached_property
    def filled(self) -> np.ndarray:
        """The values with the missing ones interpolated, for what cannot mask them."""
        if self.is_observed is None:
            return self.values
        values = np.where(self.is_observed, self.values, np.nan)
        return interpolate_missing(values, self.indices)

    @cached_property
    def patterns(self) -> MaskPatterns:
        if self.is_observed is None:
            return MaskPatterns(np.ones_like(self.values[:1]), np.zeros(len(self), np.intp))
        bits = np.ascontiguousarray(np.packbits(self.is_observed > 0, axis=1))
        _, first_rows, indices = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], True, True)
        return MaskPatterns(self.is_observed[first_rows], indices)

    @cached_property
    def has_values(self) -> np.ndarray:
        """Whether each frame has any observed value."""
        return (
            np.ones(len(self), bool) if self.is_observed is None else self.is_observed.any(axis=1)
        )

    @cached_property
    def bout_numbers(self) -> np.ndarray:
        return np.cumsum(self.is_start)

    def find_components(self, is_used: np.ndarray) -> Components:
        """Return the principal components of the frames that are used, by subspace iteration."""
        if (key := is_used.tobytes()) not in self._components:
            mean = self.filled[is_used].mean(axis=0)
            centred = (self.filled[is_used] - mean).astype(np.float32)
            size = min(_SKETCH_SIZE, *centred.shape)
            axes = np.random.default_rng(0).standard_normal((centred.shape[1], size), np.float32)
            for _ in range(_SKETCH_ITERATIONS):
                axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
            scores = (centred @ axes).astype(np.float64)
            axes = axes @ np.linalg.eigh(scores.T @ scores).eigenvectors[:, ::-1]
            self._components[key] = Components(mean, axes, (self.filled - mean) @ axes)
        return self._components[key]

    @cached_property
    def _components(self) -> dict[bytes, Components]:
        return {}

    @cached_property
    def variance(self) -> np.ndarray:
        """Each channel's variance."""
        return self.filled.var(axis=0)

    @cached_property
    def white_noise_variance(self) -> np.ndarray:
        """Each channel's noise variance from third differences, which are mostly noise."""
        is_within_bout = self.bout_numbers[3:] == self.bout_numbers[:-3]
        differences = np.diff(self.filled, 3, axis=0)[is_within_bout]
        return np.square(differences).sum(axis=0) / (20 * max(1, len(differences)))

    def shift_rows(self, lag: int) -> np.ndarray:
        """Return the row `lag` frames after each frame, or the nearest one in the same bout."""
        starts = np.flatnonzero(self.is_start)
        first, stop = starts[self.bout_numbers - 1], np.append(starts, len(self))[self.bout_numbers]
        return np.clip(np.arange(len(self)) + lag, first, stop - 1)
