from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import dynacomp
from dynacomp.dynamics import drift
from dynacomp.dynamics.attractors import find_attractors
from dynacomp.dynamics.fit import fit_frames, select_frames
from dynacomp.dynamics.frames import Frames, sample_segments
from dynacomp.dynamics.kalman import KalmanSmoother
from dynacomp.dynamics.observation import Decoder, DecoderRegression, Evidence
from dynacomp.dynamics.parameters import PathSample
from dynacomp.dynamics.recording_models import RecordingModels
from dynacomp.dynamics.ridge import solve_ridge
from dynacomp.dynamics.settings import DynamicsSettings
from dynacomp.dynamics.stepping import run_steps
from dynacomp.dynamics.training import LatentShape, TrainingSplit, infer_frames, train_fold
from dynacomp.io.netcdf import read_dataset, write_dataset
from reconstruction.flows import FLOWS, compute_autocorrelation, compute_size, observe_flow

SEED = 100


@cache
def fit_flow(name):
    observation = observe_flow(FLOWS[name], SEED)
    rate_hz = 1 / FLOWS[name].frame_interval
    return observation, dynacomp.fit_dynamics(observation.values, rate_hz=rate_hz)


@pytest.mark.parametrize("name", FLOWS)
def test_simulation_has_true_dimension_size_and_autocorrelation(name):
    observation, model = fit_flow(name)
    simulation = model.simulate(6000)
    assert model.latent_dim == len(FLOWS[name].start)
    assert compute_size(simulation) == pytest.approx(compute_size(observation.signal), rel=0.25)
    np.testing.assert_allclose(
        compute_autocorrelation(simulation), compute_autocorrelation(observation.signal), atol=0.2
    )
    true_noise_std = (observation.values - observation.signal).std()
    assert np.median(model.noise_std) == pytest.approx(true_noise_std, rel=0.1)


@pytest.mark.parametrize("name", ["lorenz", "double_well"])
def test_simulation_visits_both_sides(name):
    observation, model = fit_flow(name)
    x = observation.unmix(model.simulate(6000))[:, 0]
    assert 0.25 < (x > 0).mean() < 0.75
    assert np.abs(np.diff(x > 0)).sum() > 20


@pytest.mark.parametrize(
    ("name", "point_count", "has_orbit"),
    [("double_well", 2, False), ("van_der_pol", 0, True), ("ornstein_uhlenbeck", 1, False)],
)
def test_find_attractors_matches_theory(name, point_count, has_orbit):
    fitted = fit_flow(name)[1]._fitted
    attractors = find_attractors(fitted.parameters, fitted.path)
    assert (len(attractors.points), len(attractors.orbits)) == (point_count, has_orbit)


def test_find_attractors_omits_orbit_away_from_data():
    fitted = fit_flow("van_der_pol")[1]._fitted
    assert not find_attractors(fitted.parameters, fitted.path[fitted.path[:, 0] > 0]).orbits


def test_ornstein_uhlenbeck_has_true_diffusion_drift_and_coverage():
    flow, (observation, model) = FLOWS["ornstein_uhlenbeck"], fit_flow("ornstein_uhlenbeck")
    to_sources = observation.unmix(model.decode(np.eye(3)) - model.decode(np.zeros(3)))
    diffusions = np.linalg.svdvals(model.diffusion @ to_sources)
    np.testing.assert_allclose(diffusions, flow.diffusion, rtol=0.25)
    jacobian = model.compute_drift(np.eye(3)) - model.compute_drift(np.zeros(3))
    assert np.trace(jacobian) / 3 == pytest.approx(-1, abs=0.25)
    assert abs(model.forecast_gain_bits) < 0.03
    other = observe_flow(flow, SEED + 1)
    sources = other.unmix(other.signal)
    new_values = sources @ observation.mixing + observation.values - observation.signal
    for horizon in (1, 10):
        lower, upper = model.predict_interval(new_values, horizon)
        targets = new_values[horizon:]
        assert 0.85 < ((lower[:-horizon] < targets) & (targets < upper[:-horizon])).mean() < 0.95


def test_front_levels_off_at_planted_dimension():
    front = fit_flow("lorenz")[1].front
    assert front["latent_sde"][2] > 1.5 * front["latent_sde"][3]
    assert front["latent_sde"][4:].min() > 0.98 * front["latent_sde"][3]
    assert front["latent_sde"][3] < 0.6 * front["linear"][3] < 0.6 * front["pca"][3]


def test_noise_gives_no_forecast():
    model = dynacomp.fit_dynamics(np.random.default_rng(0).normal(size=(600, 20)))
    assert model.latent_dim == 1
    assert model.front[["pca", "linear", "latent_sde"]].min(axis=None) > 0.99


def test_predict_is_causal_and_beats_persistence():
    observation, model = fit_flow("lorenz")
    forecast = model.predict(observation.values[:300], 5)
    np.testing.assert_allclose(model.predict(observation.values[:77], 5), forecast[:77], atol=1e-3)
    error, persistence = (
        x[:295] - observation.signal[5:300] for x in (forecast, observation.signal)
    )
    assert compute_size(error) < 0.15 * compute_size(persistence)


def test_encode_denoises_and_fills_missing_values():
    observation, model = fit_flow("van_der_pol")
    values = np.where(np.random.default_rng(0).random((1500, 30)) < 0.3, np.nan, observation.values)
    values[700:705] = np.nan
    error = model.decode(model.encode(values)) - observation.signal
    assert np.abs(error[700:705]).max() < 0.3 * compute_size(observation.signal)
    assert compute_size(error) < 0.05 * compute_size(observation.signal)


def test_long_gap_and_artefact_frame_leave_chaos_intact():
    values = observe_flow(FLOWS["lorenz"], 4, frame_count=800).values
    values[100] *= 50
    values[250:550] = np.nan
    model = dynacomp.fit_dynamics(values, 3)
    assert model.forecast_gain_bits > 1
    assert np.isfinite(model.encode(values)).all()
    assert np.isfinite(model.predict(values, 5)).all()


def test_single_channel_gets_hidden_variables():
    wave = np.sin(0.3 * np.arange(600)) + np.random.default_rng(0).normal(0, 0.05, 600)
    model = dynacomp.fit_dynamics(wave)
    assert model.latent_dim > 1
    assert model.simulate(1000)[-200:].std() == pytest.approx(0.5**0.5, rel=0.25)


def test_torchsde_reproduces_drift_and_size():
    torch, torchsde = pytest.importorskip("torch"), pytest.importorskip("torchsde")
    observation, model = fit_flow("double_well")
    module, z = model.to_torch(), np.linspace(-4, 4, 50)[:, None]
    with torch.no_grad():
        start = torch.tensor(z, dtype=torch.float32)
        np.testing.assert_allclose(module.f(0, start), model.compute_drift(z), atol=2e-3)
        times = module.dt * torch.arange(80, dtype=torch.float64)
        brownian = torchsde.BrownianInterval(0, times[-1], size=(50, 1), entropy=0)
        path = torchsde.sdeint(module, start, times, brownian, method="euler", dt=module.dt)
        simulation = module.decode(path[30:]).numpy().reshape(-1, 30)
    assert compute_size(simulation) == pytest.approx(compute_size(observation.signal), rel=0.25)


# Over a run of complete frames, the filter reaches its steady state.
@pytest.mark.parametrize(
    ("frame_count", "incomplete_frames"), [(6, range(6)), (20, []), (24, [20])]
)
def test_filter_and_smoother_match_dense_gaussian(frame_count, incomplete_frames):
    rng, fitted = np.random.default_rng(0), fit_flow("ornstein_uhlenbeck")[1]._fitted.parameters
    model = fitted._replace(
        **dict(zip(drift.Network._fields[:4], drift.build_empty_network(3), strict=False))
    )
    transition = np.eye(3) + model.linear_weight
    means, factor = [model.latent_mean], np.zeros((frame_count, 3, frame_count, 3))
    factor[0, :, 0] = np.linalg.cholesky(model.latent_covariance).T
    for t in range(1, frame_count):
        means.append(means[-1] @ transition + model.linear_bias)
        factor[:, :, t] = factor[:, :, t - 1] @ transition
        factor[t, :, t] = model.step_factor
    covariance = np.einsum("aibj,aick->bjck", factor, factor).reshape(3 * frame_count, -1)
    decoder = np.kron(np.eye(frame_count), model.decoder_weight)
    samples = rng.normal(size=(2, frame_count, 30))
    for frame in incomplete_frames:
        samples[:, frame, rng.random(30) < 0.3] = np.nan
    observed = np.isfinite(samples[0].ravel())
    decoder, noise = decoder[:, observed], np.tile(model.noise_variance, frame_count)[observed]
    marginal = decoder.T @ covariance @ decoder + np.diag(noise)
    gain = np.linalg.solve(marginal, decoder.T @ covariance)
    residual = (samples[0] - model.decode(np.array(means))).ravel()[observed]

    frames = Frames.from_bouts(samples[0], [slice(0, frame_count)])
    path = infer_frames(model, frames)[0]
    # The deviation is linear in the noise, so unit vectors give its exact covariance.
    noises = np.eye(6 * frame_count).reshape(-1, frame_count, 2, 3)
    draws = [infer_frames(model, frames, noise)[1] for noise in noises]
    np.testing.assert_allclose(draws[0].mean.ravel(), np.ravel(means) + residual @ gain, atol=1e-8)
    posterior = covariance - covariance @ decoder @ gain
    deviations = np.array([draw.deviation.ravel() for draw in draws])
    np.testing.assert_allclose(deviations.T @ deviations, posterior, atol=1e-8)
    # The loss omits terms that the dynamics do not affect, so compare two values of them.
    shifted = model._replace(latent_mean=model.latent_mean + 1)
    shift = np.ravel(
        [np.ones(3) @ np.linalg.matrix_power(transition, t) for t in range(frame_count)]
    )
    density = multivariate_normal(cov=marginal).logpdf
    assert infer_frames(shifted, frames)[0].loss.sum() - path.loss.sum() == pytest.approx(
        density(residual) - density(residual - shift @ decoder)
    )


@given(st.sampled_from([0, 0.001, 0.05, 0.6]), st.integers(0, 1000))
def test_decoder_matches_regression_on_each_channels_own_frames(missing_fraction, seed):
    rng = np.random.default_rng(seed)
    latent, values = rng.normal(size=(80, 2)), rng.normal(size=(80, 11))
    values[rng.random(values.shape) < missing_fraction] = np.nan
    frames = Frames.from_bouts(values, [slice(0, 80)])
    regression = DecoderRegression(frames, np.arange(80), np.arange(79))
    decoder = regression.fit_decoder(PathSample(latent, 0 * latent), 2)
    inputs = np.column_stack([latent, np.ones(80)])
    expected = [np.linalg.lstsq(inputs[x == x], x[x == x])[0] for x in values.T]
    np.testing.assert_allclose(np.vstack(decoder[:2]).T, expected, atol=1e-5)


def test_compiled_steps_match_numpy_inside_and_beyond_gate():
    parameters, rng = fit_flow("lorenz")[1]._fitted.parameters, np.random.default_rng(0)
    states, noise = 2 * rng.normal(size=(38, 3)), rng.normal(size=(3, 2, 3))
    for step, result in enumerate(run_steps(parameters, states, noise)):
        states = states + parameters.compute_step(states) + np.tile(noise[step], (19, 1))
        np.testing.assert_allclose(result, states, atol=1e-6)


@pytest.mark.parametrize(("size", "output_count"), [(1, 1), (7, 8), (21, 11), (64, 3)])
def test_solve_ridge_matches_numpy(size, output_count):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40, size)), rng.normal(size=(2, 40, output_count))
    penalties = rng.uniform(0.01, 5, (2, 3))
    systems = (x.mT @ x)[:, None] + penalties[..., None, None] * np.eye(size)
    expected = np.linalg.solve(systems, (x.mT @ y)[:, None])
    np.testing.assert_allclose(solve_ridge(x.mT @ x, x.mT @ y, penalties), expected, atol=1e-9)


def test_step_covariance_is_that_of_residuals():
    rng, path = np.random.default_rng(0), fit_flow("lorenz")[1]._fitted.path
    pairs = np.stack([np.tile(path, (2, 1)), rng.normal(0, 0.01, (3000, 3))], axis=1)
    sample, steps = PathSample(pairs[:, 0], pairs[:, 1]), np.delete(np.arange(2999), 1499)
    fields, _ = drift.fit_drift(sample, steps, drift.draw_network(path, 13, rng), rng, "cpu")
    parameters = fit_flow("lorenz")[1]._fitted.parameters._replace(**fields)
    draws = np.array([sample.mean + sample.deviation, sample.mean - sample.deviation])
    residuals = (np.diff(draws, axis=1) - parameters.compute_step(draws[:, :-1]))[:, steps]
    expected = np.einsum("dti,dtj->ij", residuals, residuals) / (2 * len(steps))
    np.testing.assert_allclose(parameters.step_covariance, expected, atol=2e-8)


@pytest.mark.parametrize(("gain", "noise_std"), [(100, 0), (1, 300)])
def test_extreme_channel_does_not_hide_gain(gain, noise_std):
    values = observe_flow(FLOWS["lorenz"], SEED, frame_count=500).values
    expected = dynacomp.fit_dynamics(values, 3).forecast_gain_bits
    values[:, 0] = gain * values[:, 0] + np.random.default_rng(0).normal(0, noise_std, 500)
    assert dynacomp.fit_dynamics(values, 3).forecast_gain_bits == pytest.approx(expected, rel=0.25)


def test_missing_channel_has_unknown_noise(tmp_path):
    values = observe_flow(FLOWS["van_der_pol"], SEED, frame_count=200).values
    values[:, -1] = np.nan
    model = dynacomp.fit_dynamics(values, 2)
    assert np.isnan(model.noise_std).tolist() == [False] * 29 + [True]
    assert np.isinf(model.predict_interval(values, 1)[1][0]).tolist() == [False] * 29 + [True]
    write_dataset(RecordingModels({"": model._fitted}).to_dataset(), tmp_path / "a.nc")
    stored = RecordingModels.from_dataset(read_dataset(tmp_path / "a.nc"))
    np.testing.assert_equal(stored.models[""], model._fitted)


def test_gain_does_not_depend_on_refit():
    values, config = (
        observe_flow(FLOWS["van_der_pol"], 3, frame_count=200).values,
        DynamicsSettings(latent_dim=2),
    )
    frames = select_frames(values, [slice(0, 200)], config)
    np.testing.assert_equal(*(fit_frames(frames, config, refits=x).errors for x in (True, False)))


def test_training_ignores_held_out_frames():
    values = observe_flow(FLOWS["van_der_pol"], 1, frame_count=400).values
    is_held_out = np.arange(400) // 100 == 1

    def train(changed):
        frames = Frames.from_bouts(changed, [slice(0, 400)])
        config = DynamicsSettings(steps=1)
        return train_fold(
            TrainingSplit(frames, is_held_out), LatentShape(2, 2), config, "cpu"
        ).nonlinear

    reversed_values = np.vstack([values[:100], values[199:99:-1], values[200:]])
    original, changed = train(values), train(reversed_values)
    assert changed.loss > original.loss + 1
    np.testing.assert_allclose(
        changed.parameters.linear_weight, original.parameters.linear_weight, atol=1e-3
    )


def test_no_transition_crosses_gap():
    observation = observe_flow(FLOWS["van_der_pol"], 2)
    rows = np.arange(1500).reshape(-1, 25)[::2, :20].ravel()
    table = pd.DataFrame(observation.values[rows]).add_prefix("cell").assign(time_s=0.2 * rows)
    gapped = dynacomp.fit_dynamics(table, 2)
    joined = dynacomp.fit_dynamics(observation.values[rows], 2, rate_hz=5)
    assert np.linalg.norm(gapped.diffusion) < 0.2 * np.linalg.norm(joined.diffusion)
    forecast = gapped.predict(table, 1)
    np.testing.assert_allclose(gapped.predict(table.iloc[:, ::-1], 1), forecast)
    assert forecast.shape == (len(rows), 30)
    in_milliseconds = table.drop(columns="time_s").assign(time=200 * rows)
    np.testing.assert_allclose(gapped.predict(in_milliseconds, 1), forecast)
    with pytest.raises(dynacomp.InputError, match="not the model's"):
        gapped.predict(table.rename(columns={"cell3": "other"}), 1)
    with pytest.raises(dynacomp.InputError, match="not the model's"):
        gapped.predict(table.rename(columns=lambda name: name.replace("cell", "other")), 1)


def test_models_survive_netcdf(tmp_path):
    models = {name: fit_flow(name)[1]._fitted for name in ("lorenz", "double_well")}
    models[""] = models["lorenz"]._replace(errors=None)
    write_dataset(RecordingModels(models, {"rare": "too short"}).to_dataset(), tmp_path / "a.nc")
    stored = RecordingModels.from_dataset(read_dataset(tmp_path / "a.nc"))
    np.testing.assert_equal(stored.models, models)
    assert stored.notes == {"rare": "too short"}


@settings(max_examples=12, deadline=None)
@given(
    st.integers(49, 90),
    st.integers(1, 5),
    st.floats(0, 0.6),
    st.floats(-15, 15),
    st.integers(0, 99),
)
@pytest.mark.filterwarnings("error")
def test_fit_is_finite_on_awkward_data(frame_count, channel_count, missing, exponent, seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, (frame_count, channel_count + 3)).cumsum(axis=0) * 10**exponent
    values[:, 0], values[:, 1] = 10**exponent, values[:, 2]
    values[rng.random(values.shape) < missing] = np.nan
    model = dynacomp.fit_dynamics(values, hidden=8, steps=3)
    assert np.isfinite(model.predict(values, 3)).all()
    assert np.abs(model.simulate(200)).max() < 50 * np.nanmax(np.abs(values))


@given(st.lists(st.integers(2, 3000), min_size=1, max_size=40))
def test_sample_segments_stays_within_bouts_and_limit(lengths):
    stops = np.cumsum(lengths)
    bouts = [slice(stop - length, stop) for stop, length in zip(stops, lengths, strict=True)]
    segments = sample_segments(bouts, 2000, 25)
    assert all(any(b.start <= s.start < s.stop <= b.stop for b in bouts) for s in segments)
    assert 0.7 < sum(s.stop - s.start for s in segments) / min(2000, stops[-1]) < 1.3
    assert segments[-1].stop > 0.9 * stops[-1]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((100, 3)), {}, "no channel varies"),
        (np.full((100, 3), np.nan), {}, "frames, and has 0"),
        (np.eye(20), {}, "needs 48 pairs"),
        (np.eye(60)[None], {}, r"shape \(time, channel\)"),
        (np.eye(60), {"latent_dim": 0}, "latent_dim is 0"),
        (np.eye(60), {"latent_dim": 30}, "too few for latent_dim 30"),
        (np.eye(60), {"hiden": 3}, "did you mean 'hidden'"),
        (np.eye(60), {"rate_hz": 0}, "rate_hz is 0"),
    ],
)
def test_fit_dynamics_rejects_bad_input(values, options, message):
    with pytest.raises(dynacomp.InputError, match=message):
        dynacomp.fit_dynamics(values, **options)


def test_short_bouts_give_model_without_gain():
    values, config = (
        observe_flow(FLOWS["van_der_pol"], 3, frame_count=400).values,
        DynamicsSettings(),
    )
    fitted = fit_frames(
        select_frames(values, [slice(t, t + 4) for t in range(0, 400, 5)], config), config
    )
    assert fitted.errors is None
    assert fitted.parameters.latent_dim >= 2


def test_smoother_keeps_nothing_from_earlier_call():
    """Over a long run of missing frames, the filter restarts where another model's did not."""
    values = observe_flow(FLOWS["van_der_pol"], 2).values[:400]
    parameters = dynacomp.fit_dynamics(values, 2, steps=1)._parameters
    complete = Frames.from_bouts(values, [slice(0, 400)])
    gapped = Frames.from_bouts(
        np.where(np.arange(400)[:, None] // 100 == 2, np.nan, values), [slice(0, 400)]
    )
    diverging = parameters._replace(linear_weight=parameters.linear_weight + 0.2 * np.eye(2))
    noise, decoder = np.zeros((400, 2, 2)), Decoder.from_parameters(parameters)

    def smooth(smoother, model, frames):
        evidence = Evidence.from_frames(frames, decoder)
        return smoother.infer_path(model, evidence, frames.is_start, frames.is_start, noise)[1].mean

    smooth(reused := KalmanSmoother(400, 2), parameters, complete)
    expected = smooth(KalmanSmoother(400, 2), diverging, gapped)
    np.testing.assert_array_equal(smooth(reused, diverging, gapped), expected)
