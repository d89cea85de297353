"""PCA, VAR and the VAE, against independent references and theory."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from statsmodels.tsa.api import VAR

import dynacomp
from dynacomp.reconstruction.block import WindowBlock
from dynacomp.reconstruction.engine.training import generate_step_inputs
from dynacomp.reconstruction.initialization import draw_random_weights
from dynacomp.reconstruction.methods import vae, var
from dynacomp.reconstruction.methods.interface import FitRequest
from dynacomp.reconstruction.methods.registry import METHODS
from dynacomp.reconstruction.methods.vae_model import VaeWeights
from dynacomp.reconstruction.settings import FitSettings
from dynacomp.reconstruction.torch_model import convert_to_torch_parameters
from dynacomp.simulation.worms import WormParameters, simulate_worm
from reconstruction import torch_vae

window_strategy = arrays(
    float,
    array_shapes(min_dims=3, max_dims=3, min_side=2, max_side=9),
    elements=st.integers(-99, 99),
)


def fit_on_cpu(windows, method, latent_dim=2, **settings):
    options = {"threads": 1, "keep_reconstruction": True} | settings
    return dynacomp.fit(windows, latent_dim, method=method, device="cpu", **options)


def simulate_random_walk(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape).cumsum(axis=-2)


def make_circle(frames=96, turns=3):
    angle = np.linspace(0, 2 * np.pi * turns, frames, endpoint=False)
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


@pytest.fixture(scope="module")
def worm_windows():
    """Fold change in 15 s windows of a simulated worm, with more neurons than frames."""
    green = simulate_worm(
        WormParameters({"forward": 0.3}, duration_s=90, rate_hz=2, neuron_count=50), 0
    ).green
    green = pd.DataFrame(green).dropna(axis=1, how="all").ffill().bfill().to_numpy()[:120]
    return (green / green.mean(axis=0)).reshape(4, 30, -1)


@given(window_strategy, st.integers(1, 10))
def test_pca_mse_equals_trailing_eigenvalues(windows, latent_dim):
    trailing = [
        np.linalg.eigvalsh(np.cov(window.T, ddof=0))[:-latent_dim].sum() for window in windows
    ]
    expected = np.array(trailing) / windows.shape[2]
    assert fit_on_cpu(windows, "pca", latent_dim)["mse"].values == pytest.approx(expected, abs=1e-8)


def test_var_rollout_matches_statsmodels():
    series = simulate_random_walk(80, 3) + 5
    forecast = VAR(series).fit(1, trend="c").forecast(series[:1], 79)
    assert var.roll_out_var(series) == pytest.approx(np.vstack([series[:1], forecast]))


def test_var_is_exact_on_linear_dynamics_and_fails_on_shuffle():
    window = make_circle() @ np.random.default_rng(0).normal(size=(2, 6)) + 3
    shuffled = np.random.default_rng(1).permutation(window)
    fits = fit_on_cpu([window, shuffled], "var")
    assert fits["mse"][0] < 1e-20
    assert fits["mse"][1] > 0.9 * fits["variance"][1]


@given(window_strategy, st.integers(1, 10))
def test_var_stays_in_range_and_within_bounds(windows, latent_dim):
    fits = fit_on_cpu(windows, "var", latent_dim)
    reconstruction = fits["reconstruction"].values
    assert (fits["status"] == "ok").all()
    assert (fits["mse"] <= fits["variance"] + 1e-8).all()
    assert (fits["mse"] >= fits["pca_floor"] - 1e-8).all()
    assert (reconstruction >= windows.min(axis=1, keepdims=True) - 1e-8).all()
    assert (reconstruction <= windows.max(axis=1, keepdims=True) + 1e-8).all()


def test_shrink_to_observed_range_changes_only_violating_channels():
    observed = np.repeat([[[-1.0], [0], [1]]], 4, axis=2)
    reconstruction = observed * [0.5, 4, -0.5, 1]
    reconstruction[0, 2, 3] = np.inf
    assert var.shrink_to_observed_range(reconstruction, observed) == pytest.approx(
        observed * [0.5, 1, 0, 0]
    )


@pytest.mark.parametrize("method", ["pca", "var", "vae"])
def test_mse_is_in_data_units(method):
    window = simulate_random_walk(1, 40, 5)
    small_scale_fit = fit_on_cpu(window, method, steps=10, noise_std=0.1)
    large_scale_fit = fit_on_cpu(1000 * window + 7, method, steps=10, noise_std=100)
    assert large_scale_fit["mse"].item() == pytest.approx(
        1e6 * small_scale_fit["mse"].item(), rel=1e-3
    )


@pytest.mark.parametrize(("frames", "channels", "latent"), [(70, 19, 3), (9, 40, 17), (300, 2, 1)])
def test_vae_matches_torch_reference(frames, channels, latent):
    window = simulate_random_walk(frames, channels)
    settings = FitSettings(steps=3, hidden=20, samples=2, noise_std=0.07)
    plan = vae.build_plan(frames, channels, FitRequest(latent, (0,), settings))
    shape = plan.layout.shape
    coordinates = vae.compute_coordinates(WindowBlock(window[None]), shape)
    model = torch_vae.TorchVAE(shape.channels, latent, 20).double()
    model.load_state_dict(convert_to_torch_parameters(draw_random_weights(shape, 0, VaeWeights)))
    training_noise, evaluation_noise = (
        torch.tensor(
            plan.layout.step_inputs.noise.view(
                next(generate_step_inputs(plan, settings, (0,), *stream))[0]
            )
        )
        for stream in ((1, settings.steps), (2, settings.samples))
    )

    values, scale = torch.tensor(coordinates.values[0]), coordinates.scale[0, 0, 0]
    torch_vae.train_vae(model, values, (scale / settings.noise_std) ** 2, training_noise, settings)
    with torch.no_grad():
        squared_error, kl = np.mean([model(values, draw) for draw in evaluation_noise], axis=0)

    fits = fit_on_cpu([window], "vae", latent, **settings.model_dump())
    assert fits["mse"].item() == pytest.approx(squared_error * scale**2 / window.size, rel=1e-3)
    assert fits["rate_bits"].item() == pytest.approx(kl / np.log(2) / frames, rel=1e-3)


def test_vae_beats_pca_on_curved_manifold():
    fits = fit_on_cpu([make_circle(turns=0.75)], "vae", 1, noise_std=0.05)
    assert fits["mse"] < 0.1 * fits["pca_floor"]


def test_vae_reaches_gaussian_channel_rate():
    """At the optimum for variance v under noise s: an error of s^2, and log2(v / s^2) / 2 bits."""
    window = np.random.default_rng(0).standard_normal((1, 1000, 1))
    fits = fit_on_cpu(window, "vae", 1, noise_std=0.25)
    assert fits["mse"].item() == pytest.approx(0.25**2, rel=0.15)
    assert fits["rate_bits"].item() == pytest.approx(np.log2(window.var() / 0.25**2) / 2, rel=0.1)


def test_vae_depends_only_on_window_and_seed(worm_windows):
    batch_mse = fit_on_cpu(worm_windows, "vae", steps=20, threads=2)["mse"]
    assert fit_on_cpu(worm_windows[2:3], "vae", steps=20)["mse"].item() == batch_mse[2]
    assert fit_on_cpu(worm_windows[2:3], "vae", steps=20, seed=1)["mse"].item() != batch_mse[2]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_simulated_worms(worm_windows, method):
    input_windows = worm_windows.copy()
    fits = fit_on_cpu(input_windows, method, 4)
    residual = ((fits["reconstruction"].values - worm_windows) ** 2).mean(axis=(1, 2))
    assert np.array_equal(input_windows, worm_windows)
    assert (fits["status"] == "ok").all()
    assert (fits["mse"] < fits["variance"]).all()
    # mse also includes the posterior variance
    assert (residual <= fits["mse"] * (1 + 1e-5)).all()
    assert np.isfinite(fits["rate_bits"]).all() == METHODS[method].is_trained


@pytest.mark.parametrize("method", METHODS)
def test_constant_window_has_zero_mse(method):
    fits = fit_on_cpu(np.full((1, 20, 3), 2.0), method, steps=20)
    assert fits["status"].item() == "ok"
    assert fits["mse"].item() == pytest.approx(0, abs=1e-12)
