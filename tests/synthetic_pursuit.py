"""Simulated trials of smooth pursuit with known sensory errors."""

import numpy as np
import pandas as pd

RATE_HZ = 250
TIME_S = np.arange(-75, 101) / RATE_HZ
ERROR_SD = np.array([4.0, 0.12, 0.008])  # direction (deg), speed (a fraction), timing (s)


def simulate_pursuit(trial_count, seed=0, error_sd=ERROR_SD, noise_sd=0.15, direction_deg=0.0):
    """Return gaze (trial, time, 2) in degrees, and errors (trial, 3) in the units of `ERROR_SD`."""
    rng = np.random.default_rng(seed)
    errors = rng.normal(0, error_sd, (trial_count, 3))
    direction_error, speed_error, timing_error = errors.T[..., None]
    speed = 15 * (1 + speed_error) / (1 + np.exp((0.15 + timing_error - TIME_S) / 0.018))
    heading = np.radians(direction_error + np.reshape(direction_deg, (-1, 1)))
    velocity = np.stack([speed * np.cos(heading), speed * np.sin(heading)], axis=-1)
    return np.cumsum(velocity + rng.normal(0, noise_sd, velocity.shape), axis=1) / RATE_HZ, errors


def build_gaze_table(gaze):
    """Return `gaze` (trial, time, 2) with one row per sample."""
    trial_numbers = np.arange(len(gaze)) + 1
    index = pd.MultiIndex.from_product([trial_numbers, TIME_S], names=["trial", "time_s"])
    return pd.DataFrame(gaze.reshape(-1, 2).round(5), index, ["x_deg", "y_deg"]).reset_index()
