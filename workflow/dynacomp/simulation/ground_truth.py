"""Building blocks for pairs of states that differ in one known way, or only in a nuisance."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

Perturbation = Callable[[np.ndarray, Generator], np.ndarray]


def generate_smooth_noise(
    shape: tuple[int, ...], sigma_frames: float, rng: Generator
) -> np.ndarray:
    """Return independent columns of unit variance, smoothed by a Gaussian of `sigma_frames`."""
    smoothed = gaussian_filter1d(rng.standard_normal(shape), sigma_frames, axis=0, mode="wrap")
    return smoothed * np.sqrt(2 * np.pi**0.5 * sigma_frames)


def mix_sources(sources: np.ndarray, channel_count: int, rng: Generator) -> np.ndarray:
    """Return random linear mixtures of `sources` (time, source) with the same mean variance."""
    weights = rng.standard_normal((sources.shape[1], channel_count))
    return sources @ (weights / np.sqrt((weights**2).sum() / channel_count))


def randomize_phases(values: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a linear surrogate of `values` with the same power spectra and cross-spectra."""
    spectrum = np.fft.rfft(values - values.mean(axis=0), axis=0)
    phase_factors = np.exp(2j * np.pi * rng.random((len(spectrum), 1)))
    return np.fft.irfft(spectrum * phase_factors, len(values), axis=0)


def interleave_blocks(
    perturbed: np.ndarray, baseline: np.ndarray, block_frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate blocks of `baseline` and `perturbed`; return the traces and each frame's state."""
    is_perturbed = np.arange(len(baseline)) // block_frames % 2 == 1
    traces = np.where(is_perturbed[:, None], perturbed, baseline)
    return traces, np.where(is_perturbed, "changed", "plain")


def compute_pooled_std(values: np.ndarray) -> float:
    """Return the square root of the mean variance of the columns of `values`."""
    return float(np.sqrt(np.nanvar(values, axis=0).mean()))


def _mask_random_channels(values: np.ndarray, rng: Generator) -> np.ndarray:
    is_masked = rng.permutation(values.shape[1]) < values.shape[1] // 5
    return np.where(is_masked, np.nan, values)


# Perturbations of a (time, channel) recording that do not change its dynamics.
NUISANCES: dict[str, Perturbation] = {
    "no difference": lambda values, _: values,
    "amplitude": lambda values, _: values + 0.4 * (values - np.nanmean(values, axis=0)),
    "white noise": lambda values, rng: (
        values + compute_pooled_std(values) * rng.standard_normal(values.shape)
    ),
    "smoothed private noise": lambda values, rng: (
        values + compute_pooled_std(values) / 2 * generate_smooth_noise(values.shape, 1.5, rng)
    ),
    "missing values": _mask_random_channels,
}
