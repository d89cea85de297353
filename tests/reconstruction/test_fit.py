import tracemalloc
from functools import partial

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import dynacomp
from dynacomp import InputError
from dynacomp.papers.li import automata, lorenz
from dynacomp.reconstruction import grid
from dynacomp.reconstruction.settings import FitSettings
from reconstruction.signals import compute_captured_fraction, simulate_oscillations


def fit_on_cpu(windows, *args, threads=1, **settings):
    return dynacomp.fit(windows, *args, device="cpu", threads=threads, **settings)


def test_fit_scores_match_definitions_and_input_is_unchanged():
    windows = simulate_oscillations(3)
    windows.flags.writeable = False
    fits = fit_on_cpu(windows, 2, noise_std=0.1, keep_reconstruction=True)
    centred = windows - windows.mean(axis=1, keepdims=True)
    expected_floor = np.linalg.eigvalsh(centred.mT @ centred)[:, :-2].sum(axis=1) / windows[0].size
    np.testing.assert_allclose(fits["pca_floor"], expected_floor)
    np.testing.assert_allclose(fits["variance"], (centred**2).mean(axis=(1, 2)))
    np.testing.assert_allclose(fits["nll"], -norm.logpdf(fits["mse"] ** 0.5, scale=0.1))
    mean_path_mse = ((fits["reconstruction"] - windows) ** 2).mean(["time", "channel"])
    assert (fits["pca_floor"] < mean_path_mse).all()
    assert (mean_path_mse < fits["mse"]).all()
    assert compute_captured_fraction(fits).min() > 0.9


def test_fit_is_bitwise_independent_of_order_threads_and_layout(monkeypatch):
    windows = simulate_oscillations(7, 23, 11)
    batch_fits = fit_on_cpu(windows, steps=40)
    order = np.random.default_rng(0).permutation(7)
    xr.testing.assert_identical(
        fit_on_cpu(windows[order], steps=40, threads=3), batch_fits.isel(window=order)
    )
    xr.testing.assert_identical(fit_on_cpu(windows[4:5], steps=40), batch_fits.isel(window=[4]))
    xr.testing.assert_identical(fit_on_cpu(np.asfortranarray(windows), steps=40), batch_fits)
    monkeypatch.setitem(grid._MAX_BLOCK_VALUES, "cpu", 2 * windows[0].size)
    xr.testing.assert_identical(fit_on_cpu(windows, steps=40), batch_fits)
    assert (fit_on_cpu(windows, seed=1, steps=40)["mse"] != batch_fits["mse"]).all()


@pytest.mark.filterwarnings("error")
def test_fit_flags_failures_without_affecting_other_windows():
    valid_windows = simulate_oscillations(4)
    windows = valid_windows.copy()
    windows[1] *= 1e30
    windows[2, 5, 5] = np.nan
    fit_on_cpu = partial(dynacomp.fit, device="cpu", noise_std=0.07)
    fits = fit_on_cpu(windows, steps=30)
    assert list(fits["status"].values) == ["ok", "diverged", "not_finite", "ok"]
    assert fits[["mse", "nll", "rate_bits"]].isel(window=[1, 2]).to_dataarray().isnull().all()
    xr.testing.assert_identical(
        fits.isel(window=[0, 3]), fit_on_cpu(valid_windows[[0, 3]], steps=30)
    )
    masked = np.ma.masked_equal(np.nan_to_num(windows[2:], nan=-999), -999)
    assert list(fit_on_cpu(masked, steps=30)["status"].values) == ["not_finite", "ok"]


def test_fit_flags_worse_than_mean():
    assert (
        fit_on_cpu(simulate_oscillations() + 50, start="random", steps=2)["status"]
        == "worse_than_mean"
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [0, 1e-200, 1e-6, 0.03])
def test_fit_below_fixed_noise_scores_near_variance(scale):
    fits = fit_on_cpu(3 + scale * simulate_oscillations(), noise_std=0.07)
    assert fits["status"] == "ok"
    assert 0.5 * fits["variance"] <= fits["mse"] <= 1.15 * fits["variance"]
    assert 0 <= fits["rate_bits"] < 0.01


@given(st.integers(2, 12), st.integers(1, 20), st.integers(1, 20), st.integers(-3, 3))
def test_fit_respects_bounds_for_any_shape_and_scale(frames, channels, latent_dim, exponent):
    fits = fit_on_cpu(10.0**exponent * simulate_oscillations(1, frames, channels), latent_dim)
    assert fits["status"] == "ok"
    assert fits["mse"] >= fits["pca_floor"] * (1 - 1e-5)
    assert fits["rate_bits"] >= 0


def test_fit_is_scale_equivariant_with_scaled_noise_std():
    windows = simulate_oscillations(2)
    fits = fit_on_cpu(windows, noise_std=0.07)
    rescaled = fit_on_cpu(1024 * windows + 5, noise_std=1024 * 0.07)
    np.testing.assert_allclose(rescaled["mse"], 1024**2 * fits["mse"], rtol=1e-3)
    np.testing.assert_allclose(rescaled["rate_bits"], fits["rate_bits"], rtol=1e-2)


@pytest.mark.filterwarnings("error")
@given(st.floats(-30, 30))
def test_fit_is_scale_equivariant_by_default(exponent):
    windows, scale = simulate_oscillations(2), 10.0**exponent
    fits, rescaled = fit_on_cpu(windows), fit_on_cpu(scale * windows[..., ::-1])
    np.testing.assert_allclose(rescaled["mse"], scale**2 * fits["mse"], rtol=1e-3)
    np.testing.assert_allclose(rescaled["rate_bits"], fits["rate_bits"], rtol=1e-2)


def test_noise_std_disables_relative_noise():
    assert FitSettings().relative_noise > 0
    assert FitSettings(noise_std=0.07).relative_noise == 0
    assert FitSettings(preset="li2020").relative_noise == 0
    assert FitSettings(**FitSettings().model_dump()) == FitSettings()


@pytest.mark.parametrize("shape", [(12, 300), (120, 90), (200, 3)])
def test_pca_floor_and_mse_include_discarded_components(shape):
    windows = simulate_oscillations(3, *shape, rank=25)
    fits = fit_on_cpu(windows, 2, samples=64, keep_reconstruction=True)
    singular_values = np.linalg.svd(windows - windows.mean(axis=1, keepdims=True), compute_uv=False)
    floor = (singular_values[:, 2:] ** 2).sum(axis=1) / windows[0].size
    np.testing.assert_allclose(fits["pca_floor"], floor)
    mean_path_mse = ((fits["reconstruction"] - windows) ** 2).mean(["time", "channel"])
    np.testing.assert_allclose(fits["mse"], mean_path_mse, rtol=0.1)
    single_fit = fit_on_cpu(windows[1:2], 2, samples=64, keep_reconstruction=True)
    xr.testing.assert_identical(single_fit, fits.isel(window=[1]))


@pytest.mark.parametrize(
    "simulate",
    [
        lambda: lorenz.simulate_trajectories([(28, 0)], 0)[0, -200:],
        lambda: automata.simulate_automaton(110, automata.sample_initial_row(0)),
    ],
    ids=["lorenz", "automaton"],
)
def test_mse_decreases_with_latent_dim_on_model_systems(simulate):
    window = simulate()[None]
    fits = xr.concat([fit_on_cpu(window, dim, noise_std=0.1) for dim in (1, 2, 4, 8, 16)], "window")
    assert compute_captured_fraction(fits).min() > 0.9
    assert np.diff(fits["mse"]).max() < 0.1**2


def test_mse_decreases_with_latent_dim_beyond_signal_rank():
    fits = xr.concat(
        [fit_on_cpu(simulate_oscillations(1, 60, 80), dim) for dim in (4, 16, 32, 64)], "window"
    )
    assert compute_captured_fraction(fits).min() > 0.98
    assert np.diff(fits["mse"]).max() < 0


def test_fit_memory_is_independent_of_window_count(monkeypatch):
    window = simulate_oscillations(1, 20, 400)
    monkeypatch.setitem(grid._MAX_BLOCK_VALUES, "cpu", 20 * window.size)

    def measure_peak_memory(window_count):
        tracemalloc.start()
        fit_on_cpu(np.broadcast_to(window, (window_count, 20, 400)), steps=1, samples=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(400) < 1.1 * measure_peak_memory(40)


def test_fit_returns_empty_result_for_no_windows():
    assert fit_on_cpu(np.zeros((0, 10, 3))).sizes["window"] == 0


def test_preset_fills_only_unset_settings():
    settings = FitSettings(preset="li2020", steps=20)
    assert (settings.steps, settings.get_widths(4), settings.noise_std) == (20, (128, 64), 0.01)
    fits = fit_on_cpu(simulate_oscillations(), preset="li2020", steps=20)
    assert fits.attrs["solver_step"] == 0.01
    assert np.isfinite(fits["mse"]).all()


@pytest.mark.parametrize(
    ("windows", "arguments", "message"),
    [
        (np.zeros((10, 3)), {}, r"window\[None\]"),
        ([np.zeros((10, 3)), np.zeros((9, 3))], {}, "differ in shape"),
        (np.full((1, 4, 2), "a"), {}, "real numbers"),
        (np.zeros((1, 4, 2), complex), {}, "real numbers"),
        (np.zeros((1, 1, 3)), {}, "number of frames"),
        (np.zeros((1, 4, 0)), {}, "number of channels"),
        (np.broadcast_to(0.0, (1, 10_000, 10_000)), {}, "frames times channels"),
        (None, {"latent_dim": 0}, "latent_dim is 0"),
        (None, {"latent_dim": 2.5}, "latent_dim is 2.5"),
        (None, {"seed": -1}, "seed is -1"),
        (None, {"threads": 0}, "threads is 0"),
        (None, {"method": "ica"}, "choose one of latent_sde"),
        (None, {"device": "tpu"}, "choose one of auto"),
        (None, {"stepz": 3}, "stepz"),
        (None, {"noise_std": 0}, "noise_std"),
        (None, {"noise_std": np.inf}, "noise_std"),
        (None, {"hidden": 0}, "hidden"),
    ],
)
def test_fit_reports_invalid_argument(windows, arguments, message):
    with pytest.raises(InputError, match=message):
        dynacomp.fit(simulate_oscillations() if windows is None else windows, **arguments)
