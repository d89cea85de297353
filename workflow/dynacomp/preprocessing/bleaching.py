"""Photobleaching: one exponential decay shared by all the neurons of a channel."""

import numpy as np
import scipy

MAX_DECAY_EXPONENT = 10.0  # the recording's duration divided by tau


def fit_bleaching_curve(channel: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Fit A_n exp(-t / tau) to (time, neuron) `channel` by least squares; return exp(-t / tau).

    Given the curve e, A_n = e.y_n / e.e, so the best tau maximises the sum of (e.y_n)^2 / e.e.
    A rising trend is activity, not bleaching, and gives a constant curve.
    """
    relative_time = (time - time[0]) / (time[-1] - time[0])

    def compute_loss(decay_exponent: float) -> float:
        curve = np.exp(-decay_exponent * relative_time)
        return float(-np.sum((curve @ channel) ** 2) / (curve @ curve))

    optimum = scipy.optimize.minimize_scalar(
        compute_loss, bounds=(0, MAX_DECAY_EXPONENT), options={"xatol": 1e-7}
    )
    decay_exponent = optimum.x if optimum.fun < compute_loss(0) else 0.0
    return np.exp(-decay_exponent * relative_time)
