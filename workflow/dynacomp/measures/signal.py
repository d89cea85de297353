"""Signal and noise in one window, the signal's dimension, and its Pareto front.

Each row y_f of a window's spectrum is signal s_f plus noise of one covariance V. The low-power half
of the rows is taken to be noise only. With G_fg = y_f . y_g, n = tr V and v = tr V^2, the noise
rows h give n = E G_hh, v = E G_hh'^2 and, for each other row, v_f = E G_fh^2 = s_f' V s_f + v. For
the signal's Gram matrix S, which has the eigenvalues of its covariance:

    tr S   = sum_f (G_ff - n)
    tr S^2 = sum_fg (G_fg - n [f = g])^2 - sum_fg (v_f + v_g - v) (1 + [f = g])

Both are unbiased, and the dimension is (tr S)^2 / tr S^2: the participation ratio.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from dynacomp.measures.spectrum import compute_row_power

DETECTION_P = 2e-4
STRONG_DETECTION_P = 1e-6  # a weaker signal is also tested in the lowest frequencies
MIN_RHYTHM_POWER_RATIO = 4  # of a fast rhythm's peak to the median of the low frequencies
MIN_CHANNELS_FOR_SHARING = 16
MAX_SHARED_SOURCES = 40  # less sharing than this many sources would give counts as none
_STANDARD_ERRORS = 3


class SignalEstimate(NamedTuple):
    """The signal and noise of one window. Variances are per frame and channel."""

    variance: float
    noise: float
    dimension: float  # 0 where no signal is detected
    spectrum: np.ndarray  # the variance of each of the signal's components, largest first
    is_private_noise: bool = False  # smooth, but independent between channels

    @property
    def noise_ratio(self) -> float:
        return self.noise / self.variance if self.variance else np.inf

    def compute_floor(self, latent_dim: int) -> float:
        """Compute the signal's variance outside its `latent_dim` leading components."""
        return max(self.variance - self.spectrum[:latent_dim].sum(), 0)


def separate_signal(rows: np.ndarray, with_spectrum: bool = False) -> SignalEstimate:
    """Estimate signal and noise from `rows`, the result of `compute_dct`."""
    power = compute_row_power(rows)
    value_count = (len(rows) + 1) * rows.shape[1]
    no_signal = SignalEstimate(0.0, power.sum() / value_count, 0.0, np.zeros(0))
    if not power.any():
        return no_signal
    is_noise_row = find_noise_rows(power)
    signal_rows, noise_rows = rows[~is_noise_row], rows[is_noise_row]
    n = power[is_noise_row].mean()
    v = (
        _sum_squared_products(noise_rows, noise_rows).sum()
        - power[is_noise_row] @ power[is_noise_row]
    ) / (len(noise_rows) * (len(noise_rows) - 1))
    # The number of equal, independent channels that would give this noise.
    degrees_of_freedom = float(np.clip(n**2 / v, 1, rows.shape[1])) if v > 0 else rows.shape[1]
    signal_row_count = _count_signal_rows(
        power[~is_noise_row], n, len(noise_rows), degrees_of_freedom
    )
    if not signal_row_count:
        return no_signal
    if _is_private_noise(signal_rows[:signal_row_count], n):
        return no_signal._replace(is_private_noise=True)
    variance = max(power.sum() - n * len(rows), 0) / value_count
    signal_rows, signal_power = (
        signal_rows[:signal_row_count],
        power[~is_noise_row][:signal_row_count],
    )
    trace = signal_power.sum() - n * signal_row_count
    v_f = _sum_squared_products(signal_rows, noise_rows) / len(noise_rows)
    trace_of_square = (
        _sum_squared_products(signal_rows, signal_rows).sum()
        - 2 * n * signal_power.sum()
        + signal_row_count * n**2
    )
    trace_of_square -= (signal_row_count + 1) * (2 * v_f.sum() - signal_row_count * v)
    # Correct the upward bias from dividing by a noisy estimate, and keep the divisor positive.
    error = 4 * signal_row_count * v
    trace_of_square = (trace_of_square + np.hypot(trace_of_square, 2 * error)) / 2
    dimension = float(np.clip(trace**2 / trace_of_square, 1, min(signal_rows.shape)))
    spectrum = (
        _estimate_eigenvalues(signal_rows, n, degrees_of_freedom) / value_count
        if with_spectrum
        else no_signal.spectrum
    )
    return SignalEstimate(variance, power.sum() / value_count - variance, dimension, spectrum)


def _sum_squared_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each row of `a`, sum its squared dot products with the rows of `b`."""
    if len(b) <= 2 * a.shape[1]:
        return compute_row_power(a @ b.T)
    return np.einsum("fc,fc->f", a @ (b.T @ b), a)


def find_noise_rows(power: np.ndarray) -> np.ndarray:
    """Mask the half of the rows that is taken as noise, given the `power` of each.

    These are the high frequencies, unless a fast rhythm leaves lower quarters with less power.
    """
    quarter = 4 * np.arange(len(power)) // len(power)
    # Motion correction lowers low-frequency noise, but unlike a rhythm it creates no peak.
    if power[quarter >= 2].max() < MIN_RHYTHM_POWER_RATIO * np.median(power[quarter < 2]):
        return quarter >= 2
    counts = np.bincount(quarter)
    means = np.bincount(quarter, power) / counts
    # Adjacent rows differ only by sampling error, which their ratios therefore estimate.
    log_ratios = np.abs(np.diff(np.log(np.maximum(power, 1e-30 * power.max()))))
    low_frequency_penalty = np.exp(
        _STANDARD_ERRORS * 1.5 * np.median(log_ratios) / np.sqrt(counts[0])
    )
    order = np.argsort(means * [low_frequency_penalty, low_frequency_penalty, 1, 1], kind="stable")
    return (quarter == order[0]) | (quarter == order[1])


def _count_signal_rows(
    power: np.ndarray, noise: float, noise_row_count: int, degrees_of_freedom: float
) -> int:
    """Count the candidate rows that hold signal, by an F-test of `power` against `noise`."""
    counts = np.maximum(len(power) >> np.arange(4), 1)
    ratios = power.cumsum()[counts - 1] / counts / max(noise, 1e-30 * power.max())
    p = fdtrc(counts * degrees_of_freedom, noise_row_count * degrees_of_freedom, ratios)
    if p.min() < STRONG_DETECTION_P:
        return int(counts[np.argmax(p < STRONG_DETECTION_P)])
    return int(counts[p.argmin()]) if p.min() < DETECTION_P else 0


def _is_private_noise(signal_rows: np.ndarray, noise: float) -> bool:
    """Check whether many channels vary independently of each other, as smoothed noise does.

    The sum over f != g and i != j of y_fi y_gi y_fj y_gj then has an expectation of zero. With k
    shared sources it is about 1 / k of the sum over f != g of S_ff S_gg.
    """
    if signal_rows.shape[1] < MIN_CHANNELS_FOR_SHARING:
        return False
    squared = signal_rows**2
    power, channel_power = squared.sum(axis=1), squared.sum(axis=0)
    diagonal_terms = channel_power @ channel_power - np.einsum("fc,fc->", squared, squared)
    shared = _sum_squared_products(signal_rows, signal_rows).sum() - power @ power - diagonal_terms
    signal = power - noise
    pair_products = power.sum() ** 2 - power @ power
    if pair_products <= 0:
        return False
    error = (
        2
        * diagonal_terms
        / pair_products
        * np.sqrt(max((power @ power) ** 2 - (power**4).sum(), 0))
    )
    single_source_value = signal.sum() ** 2 - signal @ signal
    margin = (_STANDARD_ERRORS + 1) * error
    return bool(shared < margin and shared + margin < single_source_value / MAX_SHARED_SOURCES)


def _estimate_eigenvalues(
    signal_rows: np.ndarray, noise: float, degrees_of_freedom: float
) -> np.ndarray:
    """Estimate the eigenvalues t of S, which noise maps to (t + m) (1 + r m / t) (Baik et al.)."""
    gram = (
        signal_rows @ signal_rows.T
        if len(signal_rows) <= signal_rows.shape[1]
        else signal_rows.T @ signal_rows
    )
    ratio = len(signal_rows) / degrees_of_freedom
    excess = np.linalg.eigvalsh(gram)[::-1] - noise * (1 + ratio)
    bulk_edge = 2 * noise * np.sqrt(ratio)
    excess = excess[excess > bulk_edge]
    return (excess + np.sqrt(excess**2 - bulk_edge**2)) / 2
