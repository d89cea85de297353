import numpy as np
import pytest
import xarray as xr
from scipy.stats import spearmanr

import dynacomp
from dynacomp.preprocessing.settings import WindowSettings
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.preprocessing.windows import cut_windows
from dynacomp.reconstruction.settings import FitSettings
from reconstruction.signals import compute_captured_fraction


@pytest.fixture(scope="module")
def fit_worms(shared_data):
    paths = sorted((shared_data / "dag2023_flavell_moving").glob("*.h5"))
    window_sets = [
        cut_windows(prepare_traces(dynacomp.read(path)), 15, WindowSettings()) for path in paths
    ]
    worm_windows = [
        np.stack([window_set[i] for i in range(0, len(window_set), 12)])
        for window_set in window_sets
    ]

    def fit_all_worms(transform=np.asarray, **settings):
        fits = [
            dynacomp.fit(transform(windows), device="cpu", threads=1, **settings)
            for windows in worm_windows
        ]
        return xr.concat(fits, "window")

    return fit_all_worms


def test_default_fits_converge_and_seeds_agree(fit_worms):
    fits = fit_worms()
    assert (fits["status"] == "ok").all()
    assert np.median(compute_captured_fraction(fits)) >= 0.98
    assert spearmanr(fits["mse"], fit_worms(seed=1)["mse"]).statistic >= 0.95


def test_rate_is_stable_in_steps_and_rises_when_shuffled(fit_worms):
    rates = fit_worms()["rate_bits"]
    doubled = fit_worms(steps=2 * FitSettings().get_training_steps())["rate_bits"]
    assert np.median(abs(doubled / rates - 1)) < 0.2
    assert spearmanr(rates, doubled).statistic >= 0.9
    shuffled = fit_worms(lambda windows: np.random.default_rng(0).permutation(windows, axis=1))
    assert (shuffled["rate_bits"] > rates).mean() > 0.95
