"""A state's covariance with every frequency weighted alike, and white noise subtracted.

Bouts are cut into segments, whose cosine transforms give a covariance in each frequency band.
Noise that is new in every frame has the same covariance in every band, even if channels share it.
So it is measured in the bands where the channels share least, and subtracted from all.

Each covariance has two parts: in phase, and in quadrature. The second is zero unless some channels
follow others with a delay.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, dst

from dynacomp.measures.increments import IncrementSampler

BAND_COUNT = 12
_BAND_EDGES = np.linspace(0, 1, BAND_COUNT + 1)  # in units of the Nyquist frequency
_SEGMENT_LAGS = 5  # the maximum length of a segment, in units of `Lags.dimension`


class CrossSpectrum(NamedTuple):
    """One state's covariance by band. White noise of unit variance adds `widths` to a diagonal."""

    covariances: np.ndarray  # (fold, band, part, channel, channel)
    widths: np.ndarray  # (fold, band)


class _Transform(NamedTuple):
    """The weighted cosine and sine transforms of some segments."""

    bands: list[np.ndarray]  # each is (cosine | sine, frequency and segment, channel)
    widths: np.ndarray  # (band,): the sum of the squared gains
    observed: np.ndarray  # (frame, channel), from `IncrementSampler.reduce_channels`


def compute_cross_spectrum(
    sampler: IncrementSampler, folds: Sequence[Sequence[slice]]
) -> CrossSpectrum:
    """Pool the bouts of each of `folds`. Periods of up to twice `Lags.dimension` have gain 1."""
    shape = len(folds), BAND_COUNT, 2, sampler.channel_count, sampler.channel_count
    covariances = np.full(shape, 0, np.float32)  # with `zeros`, `+=` would fault each page twice
    widths = np.zeros((len(folds), BAND_COUNT))
    for bouts, fold_covariances, fold_widths in zip(folds, covariances, widths, strict=True):
        pair_counts, frame_count = 0, 0
        for batch in _batch_segments(sampler, bouts):
            transforms = [_transform_segments(sampler, frames) for frames in batch]
            for band, band_covariances in enumerate(fold_covariances):
                rows = np.concatenate([transform.bands[band] for transform in transforms], axis=1)
                band_covariances += rows[0].T @ rows
            fold_widths += sum(transform.widths for transform in transforms)
            pair_counts += sampler.count_pairs(np.vstack([item.observed for item in transforms]))
            frame_count += sum(frames.size for frames in batch)
        fold_covariances /= np.maximum(pair_counts, 1, dtype=np.float32)
        fold_widths /= frame_count
    return CrossSpectrum(covariances, widths)


def subtract_white_noise(spectra: Mapping[str, CrossSpectrum]) -> dict[str, np.ndarray]:
    """Return each state's signal covariance, of shape (part, fold, channel, channel).

    A band's weight in the estimate of the noise is the inverse of its shared power, summed over
    the states. So all states have the same weights, and a band with signal in any keeps a gain
    near 1. Private noise is on the diagonal, which does not enter the weights.
    """
    shared_power = np.full(BAND_COUNT, np.finfo(np.float32).tiny, float)
    for covariances, widths in spectra.values():
        densities = covariances[:, :, 0].sum(axis=0) / widths.sum(axis=0).clip(1e-9)[:, None, None]
        np.einsum("bii->bi", densities)[:] = 0
        power = np.linalg.norm(densities, axis=(1, 2))
        shared_power += power / (power @ widths.sum(axis=0) or 1)
    signals = {}
    for state, (covariances, widths) in spectra.items():
        noise_weights = (widths > 0) / shared_power
        noise_weights /= np.average(noise_weights, axis=1, weights=widths, keepdims=True)
        gains = (1 - noise_weights).astype(np.float32)
        signals[state] = np.einsum("fb,fbpij->pfij", gains, covariances)
    return signals


def compute_in_phase_fraction(in_phase: np.ndarray, quadrature: np.ndarray) -> float:
    """Return the factor by which dimension falls if delayed copies of a source count once.

    A source with its own delay in each channel is one complex pattern, but two real ones. The
    complex participation ratio has the same numerator as the real one, and its denominator also
    has the squares of the imaginary part. No fold or channel is multiplied by itself.
    """
    parts = np.array([in_phase, (quadrature - quadrature.mT) / 2], float)
    np.einsum("pfii->pfi", parts)[:] = 0
    products = np.square(parts.sum(axis=1)) - np.square(parts).sum(axis=1)
    real_power, imaginary_power = products.sum(axis=(1, 2))
    return float(real_power / (real_power + max(imaginary_power, 0)))


def _transform_segments(sampler: IncrementSampler, frames: np.ndarray) -> _Transform:
    """Transform the segments whose `frames` have shape (segment, time)."""
    segment_count, length = frames.shape
    segments = sampler.centre_segments(frames)
    filled, observed = sampler.reduce_channels(segments.reshape(frames.size, -1))
    filled = filled.reshape(length, segment_count, -1)
    frequencies = np.arange(length) / length
    # Longer periods fade as they do in an increment, so that drift has little weight.
    phases = np.pi / 2 * (sampler.lags.dimension * frequencies).clip(max=1)
    gains = np.sin(phases, dtype=np.float32)
    coefficients = np.zeros((2, *filled.shape), np.float32)
    coefficients[0] = dct(filled, axis=0, norm="ortho")
    # The sine transform starts one frequency higher than the cosine transform.
    coefficients[1, 1:] = dst(filled, axis=0, norm="ortho")[:-1]
    coefficients *= gains[:, None, None]
    rows, edges = coefficients.reshape(2, frames.size, -1), frequencies.searchsorted(_BAND_EDGES)
    bands = [rows[:, start:stop] for start, stop in pairwise((segment_count * edges).tolist())]
    widths = np.diff(np.append(0, np.square(gains, dtype=float).cumsum())[edges])
    return _Transform(bands, segment_count * widths, observed)


def _batch_segments(
    sampler: IncrementSampler, bouts: Sequence[slice]
) -> Iterator[list[np.ndarray]]:
    """Yield the results of `_split_segments` in lists whose values fit in memory together."""
    batch: list[np.ndarray] = []
    for frames in _split_segments(sampler, bouts):
        if batch and sum(item.size for item in batch) + frames.size > sampler.chunk_frames:
            yield batch
            batch = []
        batch.append(frames)
    yield batch


def _split_segments(sampler: IncrementSampler, bouts: Sequence[slice]) -> Iterator[np.ndarray]:
    """Cut `bouts` evenly, and yield the frames of equally long segments as (segment, time)."""
    max_length = _SEGMENT_LAGS * sampler.lags.dimension
    edges = [
        np.linspace(
            bout.start, bout.stop, 2 + (bout.stop - bout.start - 1) // max_length, dtype=int
        )
        for bout in bouts
    ]
    starts = np.concatenate([bout_edges[:-1] for bout_edges in edges])
    lengths = np.concatenate([np.diff(bout_edges) for bout_edges in edges])
    for length in np.unique(lengths):
        yield from sampler.split_chunks(starts[lengths == length, None] + np.arange(length))
