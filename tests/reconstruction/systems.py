"""Simulated systems with nonlinear dynamics, and linear or noise controls."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

BURN_IN_FRAMES = 100


def iterate_map(advance_state, x, frame_count):
    path = [x := advance_state(x) for _ in range(BURN_IN_FRAMES + frame_count)]
    return np.transpose(path[BURN_IN_FRAMES:], (2, 0, 1))


def integrate_flow(compute_derivative, x, dt, frame_count):
    def advance_state(x):
        for _ in range(4):
            x = x + dt / 4 * compute_derivative(*x + dt / 8 * compute_derivative(*x))
        return x

    return iterate_map(advance_state, x, frame_count)


def simulate_lorenz(rng, window_count, frame_count=200, dt=0.05):
    def compute_derivative(x, y, z):
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    return integrate_flow(
        compute_derivative, rng.normal([[0], [0], [25]], 5, (3, window_count)), dt, frame_count
    )


def simulate_van_der_pol(rng, window_count):
    initial_state = rng.normal(size=(2, window_count))
    return integrate_flow(
        lambda x, v: np.array([v, 2 * (1 - x**2) * v - x]), initial_state, 0.3, 90
    )


def simulate_henon(rng, window_count):
    initial_state = rng.normal(0, 0.1, (2, window_count))
    return iterate_map(
        lambda x: np.array([1 - 1.4 * x[0] ** 2 + x[1], 0.3 * x[0]]), initial_state, 150
    )


def simulate_logistic(rng, window_count):
    return iterate_map(lambda x: 3.9 * x * (1 - x), rng.uniform(0.2, 0.8, (1, window_count)), 120)


def simulate_autoregression(rng, window_count, coefficient=0.9):
    return lfilter([1], [1, -coefficient], rng.normal(size=(window_count, 90, 4)), axis=1)


def simulate_transients(rng, window_count):
    return lfilter([1], [1, -0.85], rng.random((window_count, 120, 4)) < 0.05, axis=1)


def simulate_harmonics(rng, window_count):
    return np.sin(
        np.arange(120)[:, None] * [0.3, 0.3, 0.6] + rng.uniform(0, 7, (window_count, 1, 3))
    )


def mix_into_channels(rng, sources, noise=0.1):
    sources = (sources - sources.mean(axis=(0, 1))) / sources.std(axis=(0, 1))
    signal = sources @ rng.normal(0, sources.shape[2] ** -0.5, (sources.shape[2], 40))
    return signal + rng.normal(0, noise, signal.shape)


def randomize_phases(rng, windows):
    """Return surrogates with the same spectra and cross-spectra as `windows`."""
    spectra = np.fft.rfft(windows, axis=1)
    spectra[:, 1:-1] *= np.exp(2j * np.pi * rng.random(spectra[:, 1:-1, :1].shape))
    return np.fft.irfft(spectra, windows.shape[1], axis=1)


def insert_gaps(rng, windows):
    return np.where(rng.random(windows.shape) < 0.2, np.nan, windows)


NONLINEAR_SYSTEMS = {
    "Lorenz": simulate_lorenz,
    "Lorenz, x alone": lambda rng, n: simulate_lorenz(rng, n, dt=0.1)[..., :1],
    "Lorenz in 40 noisy channels, 90 frames": lambda rng, n: mix_into_channels(
        rng, simulate_lorenz(rng, n, 90, 0.08), 0.3
    ),
    "Lorenz in 40 channels, a fifth missing": lambda rng, n: insert_gaps(
        rng, mix_into_channels(rng, simulate_lorenz(rng, n))
    ),
    "Van der Pol in 40 noisy channels": lambda rng, n: mix_into_channels(
        rng, simulate_van_der_pol(rng, n)
    ),
    "Hénon map in 40 noisy channels": lambda rng, n: mix_into_channels(rng, simulate_henon(rng, n)),
    "Logistic map": simulate_logistic,
}
LINEAR_SYSTEMS = {
    "Lorenz, phases randomised": lambda rng, n: randomize_phases(rng, simulate_lorenz(rng, n)),
    "Autoregression": lambda rng, n: mix_into_channels(rng, simulate_autoregression(rng, n)),
    "Autoregression, a fifth missing": lambda rng, n: insert_gaps(
        rng, mix_into_channels(rng, simulate_autoregression(rng, n))
    ),
    "Random transients": lambda rng, n: mix_into_channels(rng, simulate_transients(rng, n), 0.3),
    "Sine waves and a harmonic": lambda rng, n: mix_into_channels(rng, simulate_harmonics(rng, n)),
    "Poisson counts": lambda rng, n: rng.poisson(
        np.exp(mix_into_channels(rng, simulate_autoregression(rng, n)) / 2)
    ),
    "White noise": lambda rng, n: rng.normal(size=(n, 90, 30)),
    "Smoothed noise": lambda rng, n: gaussian_filter1d(rng.normal(size=(n, 90, 30)), 1.5, axis=1),
}


def simulate_system(name, window_count, seed=0):
    return (NONLINEAR_SYSTEMS | LINEAR_SYSTEMS)[name](np.random.default_rng(seed), window_count)
