"""Synthetic tables like windows.tsv, with known effects, bouts and autocorrelated values."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

# By state: the mean bout duration in seconds, and the probability of being the next bout.
BOUTS = {"forward": (40, 0.4), "reverse": (8, 0.3), "turn": (6, 0.15), "pause": (25, 0.15)}
NOISE_STD = 0.07


def simulate_recording_windows(
    rng,
    name,
    effects=None,
    *,
    scales_variance=True,
    duration_s=600,
    correlation_time_s=20,
    window_s=15.0,
    **columns,
):
    """Simulate windows, 5 s apart, of a log-normal loss that `effects` multiplies by state.

    `effects` also multiply the variance if `scales_variance`, and never the rate. Variance, floor
    and rate have independent noise, so a control follows the loss only by construction.
    """
    mean_durations, probabilities = np.array(list(BOUTS.values())).T
    bouts = rng.choice(len(BOUTS), duration_s // 2, p=probabilities)
    durations = 2 + rng.exponential(mean_durations[bouts] - 2).round().astype(int)
    state = np.repeat(np.array(list(BOUTS))[bouts], durations)[:duration_s]
    if columns.get("condition") == "immobilised":
        state = np.full(duration_s, "immobilised")
    ar_coefficient = np.exp(-1 / correlation_time_s)
    log_modulation = lfilter(
        [np.sqrt(1 - ar_coefficient**2)], [1, -ar_coefficient], rng.normal(size=3 * duration_s)
    )[-duration_s:]
    gain = np.array([(effects or {}).get(label, 1.0) for label in state])
    loss = 0.008 * gain * np.exp(0.3 * log_modulation + 0.2 * rng.normal())
    start = np.arange(0, duration_s - int(window_s) + 1, 5)
    mse = np.convolve(loss, np.ones(int(window_s)) / int(window_s), "valid")[start]
    control_rng = np.random.default_rng(rng.bit_generator.seed_seq.spawn(1)[0])
    control_noise = lfilter(
        [np.sqrt(1 - ar_coefficient**2)],
        [1, -ar_coefficient],
        control_rng.normal(size=(3, duration_s)),
    )
    variance, floor, rate = (
        np.convolve(series, np.ones(int(window_s)) / int(window_s), "valid")[start]
        for series in (
            8 * loss / (1 if scales_variance else gain) * np.exp(0.1 * control_noise[0]),
            loss * expit(1.5 + 0.5 * control_noise[1]),
            7 * np.exp(0.3 * control_noise[2]),
        )
    )
    defaults = {
        **{"variance": variance, "pca_floor": floor, "rate_bits_per_s": rate},
        **{"recording": name, "animal": name, "condition": "moving", "indicator": "gcamp"},
        **{"group": "", "simulated": False, "window_s": window_s, "start_s": start.astype(float)},
        **{"centre_s": start + window_s / 2, "state": state[start + int(window_s) // 2]},
        **{"state_share": 1.0, "method": "latent_sde", "latent_dim": 4, "seed": 0, "mse": mse},
        **{"status": "ok", "rate_hz": 2.0, "trace_kind": "two channels (tmac)"},
        **{"correction": "tmac", "units": "fold_change"},
    }
    return add_nll_column(pd.DataFrame(defaults | columns))


def add_nll_column(table):
    log_normalizer = np.log(NOISE_STD * np.sqrt(2 * np.pi))
    return table.assign(nll=table["mse"] / (2 * NOISE_STD**2) + log_normalizer)


def simulate_animal_windows(animal_count, effects=None, *, seed=0, prefix="worm", **options):
    rng = np.random.default_rng([seed, *prefix.encode()])
    tables = [
        simulate_recording_windows(rng, f"{prefix}{index}", effects, **options)
        for index in range(animal_count)
    ]
    return pd.concat(tables, ignore_index=True)


def expand_over_grid(table, dims=(1, 2, 4, 8), seeds=(0, 1), slope=0.5):
    """Repeat `table` for `dims` and `seeds`, with a loss proportional to dimension ** -`slope`."""
    fits = [
        table.assign(
            latent_dim=dim,
            seed=seed,
            mse=table["mse"] * (4 / dim) ** slope * (1 + seed / 50),
            pca_floor=table["pca_floor"] * (4 / dim) ** slope,
        )
        for dim in dims
        for seed in seeds
    ]
    return add_nll_column(pd.concat(fits, ignore_index=True))
