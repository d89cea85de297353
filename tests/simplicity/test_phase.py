import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage, signal, stats

import dynacomp
from dynacomp import InputError
from dynacomp.behaviour.phase import reversals
from dynacomp.behaviour.phase.angle import Phase, compute_phase, estimate_phase_velocity, wrap_angle
from dynacomp.behaviour.phase.attractors import find_basins
from dynacomp.behaviour.phase.inference import fit_langevin
from dynacomp.behaviour.phase.labels import _find_inconsistent_frames, compute_basin_states
from dynacomp.behaviour.phase.langevin import Langevin
from dynacomp.behaviour.phase.settings import PhaseSettings
from dynacomp.core.timestamps import build_uniform_timebase

REDUCED_SETTINGS = {"order": 3, "harmonics": 1}


def simulate_integrated_ou(duration_s, rate_hz, rng):
    """Simulate the phase for friction 1 and σ² 1 about ω = 2, exactly, by Van Loan's method."""
    drift, diffusion = np.array([[0, 1], [0, -1.0]]), np.diag([0, 1.0])
    block = linalg.expm(np.block([[-drift, diffusion], [np.zeros((2, 2)), drift.T]]) / rate_hz)
    step = block[2:, 2:].T
    increments = rng.multivariate_normal([0, 0], step @ block[:2, 2:], int(duration_s * rate_hz))
    omega = signal.lfilter([1], [1, -step[1, 1]], increments[:, 1])
    return np.cumsum(step[0, 1] * np.append(0, omega[:-1]) + increments[:, 0] + 2 / rate_hz)


def compute_double_well_force(omega, phi):
    return -0.25 * (omega - 2.5) * (omega + 0.4) * (omega + 2.5) + 0.8 * np.sin(phi)


def simulate_amplitudes(force, sigma, duration_s, seed):
    """Return time, noisy amplitudes and the true ω at 16 Hz, by Euler steps of 1/256 s."""
    rng = np.random.default_rng(seed)
    phi, omega, path = 0.0, 2.5, []
    for increment in rng.normal(0, sigma / 16, duration_s * 256).tolist():
        phi, omega = phi + omega / 256, omega + force(omega, phi) / 256 + increment
        path.append((phi, omega))
    phi, omega = np.array(path[::16]).T
    amplitudes = np.column_stack([np.cos(phi), -np.sin(phi)]) + rng.normal(0, 0.01, (len(phi), 2))
    amplitudes[5000:5100] = np.nan
    return np.arange(len(phi)) / 16, amplitudes, omega


@pytest.fixture(scope="module")
def simulation():
    return simulate_amplitudes(compute_double_well_force, 1.5, duration_s=2400, seed=0)


@pytest.fixture(scope="module")
def dynamics(simulation):
    return dynacomp.phase_dynamics(simulation[1], simulation[0], draws=20, **REDUCED_SETTINGS)


@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_fit_langevin_recovers_friction_and_noise(noise):
    rng = np.random.default_rng(1)
    angle = simulate_integrated_ou(2000, 32, rng)
    phase = Phase(wrap_angle(angle + rng.normal(0, noise, len(angle))), np.ones(len(angle)), 32)
    fit = fit_langevin(phase, PhaseSettings(order=1, harmonics=0))
    assert fit.has_converged
    assert fit.rate_hz == 32
    assert fit.model.compute_force(1.5, 0) - fit.model.compute_force(2.5, 0) == pytest.approx(
        1, rel=0.1
    )
    assert fit.model.compute_noise(2, 0) ** 2 == pytest.approx(1, rel=0.1)
    assert np.sqrt(fit.model.measurement_variance) == pytest.approx(noise, rel=0.1, abs=3e-4)


def test_fit_langevin_decimates_smoothed_phase():
    angle = ndimage.gaussian_filter1d(
        simulate_integrated_ou(1000, 32, np.random.default_rng(2)), 1.0
    )
    phase = Phase(wrap_angle(angle), np.ones(len(angle)), 32)
    fit = fit_langevin(phase, PhaseSettings(order=1, harmonics=0))
    assert fit.rate_hz < 32
    assert fit.model.compute_noise(2, 0) ** 2 == pytest.approx(1, rel=0.25)


def test_fit_langevin_recovers_nonlinear_force(simulation):
    angle = np.arctan2(-simulation[1][:, 1], simulation[1][:, 0])
    fit = fit_langevin(Phase(angle, np.ones(len(angle)), 16), PhaseSettings(**REDUCED_SETTINGS))
    grid = np.meshgrid(np.linspace(-3, 3.5, 40), np.linspace(-np.pi, np.pi, 20))
    truth = compute_double_well_force(*grid)
    assert np.linalg.norm(fit.model.compute_force(*grid) - truth) < 0.1 * np.linalg.norm(truth)
    assert (fit.model.compute_noise(*grid) ** 2).mean() == pytest.approx(1.5**2, rel=0.1)


def test_fit_langevin_avoids_local_optimum_of_linear_start():
    coefficients = np.zeros((2, 4, 3))
    coefficients[0, :, 0] = -16 * np.polynomial.polynomial.polyfromroots([-0.625, -0.1, 0.625])
    coefficients[0, 0, 2], coefficients[1, 0, :2], coefficients[1, 2, 0] = 0.8, 0.6, 1
    template = Phase(np.zeros(24000), np.ones(24000), 16)
    angle = (
        Langevin(coefficients, (0.0, 4.0, 2.0), 1e-6)
        .simulate_phase(template, np.random.default_rng(0))
        .angle
    )
    smoothed = ndimage.gaussian_filter1d([np.cos(angle), np.sin(angle)], 1.3).T
    fit = fit_langevin(compute_phase(smoothed, 16), PhaseSettings(**REDUCED_SETTINGS))
    assert fit.has_converged
    assert sorted(find_basins(fit.model, cells=8).kinds) == ["forward", "reverse"]


def test_phase_dynamics_predicts_reversals_of_true_model(dynamics):
    _, low, high = dynamics.wait_ratio
    assert dynamics.converged
    assert sorted(dynamics.attractors) == ["forward", "reverse"]
    assert 0.5 < low < 1 < high < 2


def test_phase_dynamics_labels_crawling_direction(simulation, dynamics):
    omega, states = simulation[2], dynamics["state"].values
    is_labelled = states != ""
    assert not is_labelled[5000:5100].any()
    assert (states[is_labelled & (omega > 1.5)] == "forward").mean() > 0.99
    assert (states[is_labelled & (omega < -1.5)] == "reverse").mean() > 0.99


def test_compute_basin_states_orients_by_velocity(simulation):
    time, amplitudes, omega = (np.delete(x[:12000], np.s_[900:950], axis=0) for x in simulation)
    states = compute_basin_states(time, amplitudes, PhaseSettings(order=3, harmonics=0), -omega)
    assert (states[(states != "") & (omega > 1.5)] == "reverse").mean() > 0.99


def test_find_inconsistent_frames_flags_only_sustained_mismatch():
    omega = np.repeat([2.0, 0.0, 2.0, 0.0, -2.0, 2.0], [50, 10, 50, 50, 50, 50])
    states = np.repeat(["forward", "reverse", "pause"], [160, 50, 50])
    inconsistent_frames = np.flatnonzero(_find_inconsistent_frames(states, omega, 10))
    assert inconsistent_frames.tolist() == [*range(110, 160), *range(210, 260)]


def test_find_basins_recovers_two_cycles_and_two_fixed_points():
    coefficients = np.zeros((2, 6, 5))
    coefficients[0, :, 0] = -60 * np.polynomial.polynomial.polyfromroots([-0.7, -0.4, 0, 0.4, 0.7])
    coefficients[0, 0, 4] = -0.3  # sin 2φ holds the phase at 0 or π
    basins = find_basins(Langevin(coefficients, (0.0, 4.0, 1.0), 0.0), cells=24)
    assert sorted(basins.kinds) == ["forward", "pause", "pause", "reverse"]
    fixed_points = [
        np.cos(attractor.orbit[-1, 0])
        for attractor in basins.attractors
        if attractor.kind == "pause"
    ]
    assert sorted(fixed_points) == pytest.approx([-1, 1], abs=1e-3)


def test_phase_dynamics_detects_pauses_after_stimuli():
    def compute_force(omega, phi):
        return -0.8 * omega * (omega - 1.2) * (omega - 2.5) - 0.3 * np.sin(2 * phi)

    time, amplitudes, omega = simulate_amplitudes(compute_force, 0.8, duration_s=1200, seed=3)
    stable_frames = np.flatnonzero((omega < 0) | (omega > 2.5))
    stops = stable_frames[1:][np.diff(np.sign(omega[stable_frames])) < 0]
    result = dynacomp.phase_dynamics(
        amplitudes, time + 100, time[stops] + 99, draws=20, order=3, harmonics=2
    )
    pause_probability = result["pause_probability"]
    assert pause_probability.sel(stimulus_lag=1.5, method="nearest") > 0.9
    assert pause_probability.sel(stimulus_lag=-2, method="nearest") < 0.3


def test_find_passage_times_censors_at_gaps():
    omega = np.repeat([2.0, -2.0, 2.0, 2.0, -2.0], [320, 64, 320, 320, 64])
    angle = np.cumsum(omega) / 32
    angle[700:] -= 3  # this would look like a reversal if the gap were bridged
    angle[690:700] = np.nan
    passage_times = reversals.find_passage_times(
        Phase(wrap_angle(angle), np.ones(len(angle)), 32), 25 / 32
    )
    assert np.unique(passage_times.end_frames[passage_times.has_reversed]) == pytest.approx(
        [320, 1024], abs=1
    )
    assert np.unique(passage_times.end_frames[~passage_times.has_reversed]).tolist() == [690 - 12]


def test_passage_time_estimators_handle_censoring():
    rng = np.random.default_rng(4)
    true_times, censoring_times = rng.exponential(10, 4000), rng.exponential(15, 4000)
    passage_times = reversals.FirstPassageTimes(
        np.minimum(true_times, censoring_times), true_times < censoring_times, np.arange(4000)
    )
    assert reversals.estimate_mean_passage_time(passage_times.sum_by_run()) == pytest.approx(
        10, rel=0.05
    )
    times = np.linspace(0, 25, 11)
    reference = stats.ecdf(
        stats.CensoredData.right_censored(passage_times.durations_s, ~passage_times.has_reversed)
    )
    np.testing.assert_allclose(
        reversals.estimate_survival([passage_times], times), reference.sf.evaluate(times)
    )


@given(st.floats(-8, 8), st.floats(5, 60), st.sets(st.integers(1, 198), max_size=20))
def test_estimate_phase_velocity_handles_dropped_frames(omega, rate, dropped_frames):
    time = np.delete(np.arange(200) / rate, list(dropped_frames))
    timebase = build_uniform_timebase(time + 1000)
    phase = Phase(timebase.scatter_values(wrap_angle(omega * time)), np.ones(200), timebase.rate_hz)
    velocity = estimate_phase_velocity(phase, 0.1)
    assert np.isnan(velocity[list(dropped_frames)]).all()
    np.testing.assert_allclose(velocity[np.isfinite(velocity)], omega, atol=1e-6)


def test_compute_phase_orients_by_majority_direction(simulation):
    for signs in ([1, 1], [1, -1]):
        assert (
            np.nanmedian(estimate_phase_velocity(compute_phase(simulation[1] * signs, 16), 0.8)) > 1
        )


def test_compute_phase_ignores_high_variance_bend_mode(simulation):
    time, wave, _ = simulation
    bend = 8 * ndimage.gaussian_filter1d((time % 20 < 3) * np.sign(np.sin(time * np.pi / 20)), 4)
    mixed = np.column_stack([bend, wave, np.random.default_rng(5).normal(0, 0.1, len(time))])
    np.testing.assert_allclose(compute_phase(mixed, 16).angle, compute_phase(wave, 16).angle)


def test_find_basins_does_not_follow_each_slowly_converging_state(monkeypatch):
    coefficients = np.zeros((2, 3, 1))
    coefficients[0, 1, 0] = 1  # outward at both edges, against a friction of only 0.005 / s
    model, start_counts = Langevin(coefficients, (0.0, 4.0, 0.005), 0.0), []
    integrate_flow = Langevin.integrate_flow

    def count_starts(self, starts, *args):
        start_counts.append(len(starts))
        return integrate_flow(self, starts, *args)

    monkeypatch.setattr(Langevin, "integrate_flow", count_starts)
    basins = find_basins(model, cells=8)
    assert basins.kinds == ["reverse", "forward"]
    assert (basins.attractor_indices == (basins.omega > 0)[:, None]).all()
    assert start_counts == [64, 1, 1, 1, 1]


def test_classify_frames_omits_direction_without_attractor():
    coefficients = np.zeros((2, 3, 1))
    coefficients[0, :2, 0] = 2, -4
    basins = find_basins(Langevin(coefficients, (0.0, 4.0, 1.0), 0.0), cells=8)
    labels = basins.classify_frames(np.zeros(4), np.array([2, -0.1, -2, np.nan]))
    assert labels.tolist() == ["forward", "forward", "", ""]


@pytest.mark.parametrize(
    ("build_arguments", "message"),
    [
        (lambda t, a: (a[:500], t[:500]), "needs 60 s"),
        (lambda t, a: (a[::8], t[::8]), "at 2 Hz"),
        (lambda t, a: (a[:, :1], t), "two modes"),
        (lambda t, a: (a, t[::-1]), "increasing"),
        (lambda t, a: (a, t[1:]), "frames but"),
        (lambda t, a: (a, t, [1e6]), "stimulus at 1e"),
    ],
)
def test_phase_dynamics_rejects_invalid_input(simulation, build_arguments, message):
    with pytest.raises(InputError, match=message):
        dynacomp.phase_dynamics(*build_arguments(*simulation[:2]))
