"""Simulated windows with known structure."""

import numpy as np


def simulate_oscillations(window_count=1, frames=30, channels=20, rank=3, noise=0.07, seed=0):
    """Simulate windows of `rank` slow sinusoids, mixed into the channels, with white noise."""
    rng = np.random.default_rng(seed)
    frequency, phase = (
        rng.uniform(0.15, 0.6, (window_count, 1, rank)),
        rng.uniform(0, 7, (window_count, 1, rank)),
    )
    sources = np.sin(frequency * np.arange(frames)[:, None] + phase)
    signal = sources @ rng.normal(0, 0.2, (window_count, rank, channels))
    return signal + rng.normal(0, noise, signal.shape)


def compute_captured_fraction(fits):
    """Return the fraction of the gap between variance and PCA floor that each fit closes."""
    return ((fits["variance"] - fits["mse"]) / (fits["variance"] - fits["pca_floor"])).values
