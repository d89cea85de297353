import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.ndimage import gaussian_filter1d

from analyses import analyse_arrays, fit_recording_array
from dynacomp.analysis.adjustments import compute_state_fractions, estimate_pure_state_means
from dynacomp.analysis.controls import run_control_tests
from dynacomp.analysis.study_analysis import analyse_study
from window_tables import expand_over_grid, simulate_animal_windows

FRAME_COUNT, NEURON_COUNT, SOURCE_COUNT, LATENT_DIM = 30, 16, 8, 2
ANIMAL_COUNT, WINDOW_COUNT = 6, 24


def simulate_window(rng, amplitude=0.3, decay=0.5, shuffled=False):
    """Simulate smooth sources with geometrically decaying amplitudes, plus white noise."""
    amplitudes = decay ** np.arange(SOURCE_COUNT)
    sources = gaussian_filter1d(rng.normal(size=(FRAME_COUNT, SOURCE_COUNT)), 2, axis=0)
    sources = (
        (sources - sources.mean(axis=0))
        / sources.std(axis=0)
        * amplitudes
        / np.hypot.reduce(amplitudes)
    )
    axes = np.linalg.qr(rng.normal(size=(NEURON_COUNT, SOURCE_COUNT)))[0].T
    signal = amplitude * rng.lognormal(0, 0.1) * NEURON_COUNT**0.5 * sources @ axes
    values = signal + 0.03 * rng.normal(size=signal.shape)
    return rng.permutation(values) if shuffled else values


def build_pure_fractions(fits):
    windows = fits.drop_duplicates(["recording", "start_s"]).set_index("start_s")
    return {
        name: pd.get_dummies(rows["state"], dtype=float)
        for name, rows in windows.groupby("recording")
    }


def run_simulated_controls(
    draw_window, high_probability=lambda time: 0.5, gfp=None, methods=("pca",)
):
    """Return the row of `controls` for windows from `draw_window(rng, is_high, time in 0..1)`."""
    rng = np.random.default_rng(0)
    grid = {"latent_dims": [LATENT_DIM], "seeds": [0], "methods": list(methods)}
    grid["windows"] = {"lengths_s": [15], "stride_s": 15}
    grid["controls"] = {"shuffled_windows": 0, "doubled_windows": 0}
    recordings = []
    for indicator, draw_indicator_window in {"gcamp": draw_window, "gfp": gfp}.items():
        for index in range(ANIMAL_COUNT if draw_indicator_window else 0):
            time = np.linspace(0, 1, WINDOW_COUNT)
            is_high = rng.random(WINDOW_COUNT) < high_probability(time)
            values = np.concatenate(
                [
                    draw_indicator_window(rng, *arguments)
                    for arguments in zip(is_high, time, strict=True)
                ]
            )
            states = np.repeat(np.where(is_high, "high", "low"), FRAME_COUNT)
            columns = {"indicator": indicator}
            recordings.append(
                fit_recording_array(f"{indicator}{index}", values, states, 2, columns, **grid)
            )
    analysis = analyse_study(recordings, "any")
    [row] = analysis["controls"].to_dict("records")
    return row | analysis["answer"][["loss_cause", "computation"]].iloc[0].to_dict()


def test_controls_identify_amplitude():
    row = run_simulated_controls(
        lambda rng, is_high, _: simulate_window(rng, amplitude=0.45 if is_high else 0.3)
    )
    assert (row["state_a"], row["reading"], row["loss_cause"]) == ("high", "amplitude", "amplitude")
    assert {row[control] for control in ("loss", "variance", "time_adjusted", "state_share")} == {
        "holds"
    }
    assert row["ci_high"] > row["difference"] > row["ci_low"] > 0


def test_controls_identify_dimension():
    row = run_simulated_controls(
        lambda rng, is_high, _: simulate_window(rng, decay=0.8 if is_high else 0.5)
    )
    assert (row["state_a"], row["reading"], row["loss_cause"]) == ("high", "dimension", "dimension")
    assert (row["pca_floor"], row["variance"]) == ("holds", "not_shown")


def test_controls_identify_predictability():
    row = run_simulated_controls(
        lambda rng, is_high, _: simulate_window(rng, shuffled=is_high), methods=["latent_sde"]
    )
    assert (row["state_a"], row["reading"], row["rate"]) == ("high", "predictability", "holds")
    assert {row["variance"], row["pca_floor"]} == {"not_shown"}
    assert row["computation"] not in ("more", "less")  # the order of frames is no dimension


def test_controls_identify_drift():
    row = run_simulated_controls(
        lambda rng, _, time: simulate_window(rng, amplitude=0.2 * 2.5**time),
        high_probability=lambda time: 0.05 + 0.9 * time,
    )
    assert (row["loss"], row["reading"], row["loss_cause"]) == ("holds", "drift", "drift")


def test_controls_distinguish_step_from_drift():
    row = run_simulated_controls(
        lambda rng, is_high, _: simulate_window(rng, amplitude=0.6 if is_high else 0.3),
        high_probability=lambda time: time > 0.5,
    )
    assert (row["time_adjusted"], row["loss_cause"]) == ("holds", "amplitude")


@pytest.mark.parametrize(("in_gfp", "cause"), [(0.3, "amplitude"), (0.6, "artefact")])
def test_controls_identify_artefact_from_gfp(in_gfp, cause):
    row = run_simulated_controls(
        lambda rng, is_high, _: simulate_window(rng, amplitude=0.6 if is_high else 0.3),
        gfp=lambda rng, is_high, _: simulate_window(rng, amplitude=in_gfp if is_high else 0.3),
    )
    assert (row["state_a"], row["reading"], row["loss_cause"]) == ("high", cause, cause)


def get_forward_pause_outcomes(fits):
    tests = run_control_tests(fits, build_pure_fractions(fits), 4)
    is_selected = tests[["state_a", "state_b"]].isin(["forward", "pause"]).all(axis=1)
    return tests[is_selected].set_index("control")["outcome"]


def test_controls_require_every_dimension_and_seed():
    fits = expand_over_grid(simulate_animal_windows(6, {"pause": 4.0}), dims=(2, 4))
    assert get_forward_pause_outcomes(fits)[["dimensions", "seeds"]].tolist() == ["holds", "holds"]
    discordant_fits = [
        simulate_animal_windows(6, {"forward": 4.0}, latent_dim=8),
        simulate_animal_windows(6).assign(seed=7),
    ]
    row = get_forward_pause_outcomes(pd.concat([fits, *discordant_fits]))
    assert row[["dimensions", "seeds"]].tolist() == ["reversed", "not_shown"]


def test_untested_control_has_note():
    fits = pd.concat(
        [
            simulate_animal_windows(4),
            simulate_animal_windows(4, prefix="still", condition="immobilised"),
        ]
    )
    tests = run_control_tests(fits, build_pure_fractions(fits), 4).query(
        "comparison == 'conditions'"
    )
    notes = tests[tests["outcome"] == "untested"].set_index("control")["note"]
    assert {*notes.index} == {"time_adjusted", "state_share", "gfp", "dimensions", "seeds"}
    assert (notes != "").all()


def test_controls_accept_immobilised_label_in_moving_animal():
    moving_windows = simulate_animal_windows(1, duration_s=200)
    moving_windows.loc[0, "state"] = "immobilised"
    fits = pd.concat(
        [
            moving_windows,
            simulate_animal_windows(1, prefix="still", condition="immobilised", duration_s=200),
        ]
    )
    tests = run_control_tests(fits, build_pure_fractions(fits), 4).query("control == 'state_share'")
    assert {*tests["outcome"]} == {"untested"}


def test_estimate_pure_state_means_recovers_brief_state():
    rng = np.random.default_rng(0)
    time = np.arange(2000) / 2
    states = np.repeat(rng.choice(["forward", "reverse", ""], 400, p=[0.7, 0.2, 0.1]), 5)
    start_times = np.arange(0, 1970, 10)
    fractions = compute_state_fractions(
        time, states, time[start_times], (time[start_times] + time[start_times + 29]) / 2
    )
    assert fractions["reverse"].tolist() == [
        (states[start : start + 30] == "reverse").mean() for start in start_times
    ]
    value = fractions.to_numpy() @ [0, 1, 5] + 0.05 * rng.normal(size=len(start_times))
    windows = pd.DataFrame(
        {"animal": "a", "recording": "r", "start_s": time[start_times], "value": value}
    )
    means = estimate_pure_state_means(windows, {"r": fractions}).loc["a"]
    assert means.tolist() == pytest.approx(sm.OLS(value, fractions.to_numpy()).fit().params)
    assert means["reverse"] == pytest.approx(5, abs=0.1)
    collinear_fractions = fractions.assign(
        turn=fractions["reverse"] / 2, reverse=fractions["reverse"] / 2
    )
    assert np.isnan(
        estimate_pure_state_means(windows, {"r": collinear_fractions}).loc["a", "reverse"]
    )


def test_fit_checks_detect_shuffling_and_undertraining():
    rng = np.random.default_rng(0)
    values = np.concatenate([simulate_window(rng) for _ in range(12)])
    grid = {"latent_dims": [LATENT_DIM], "seeds": [0, 1], "controls": {"doubled_windows": 4}}
    grid["windows"] = {"lengths_s": [15], "stride_s": 15}
    trained, undertrained = (
        analyse_arrays([(values, "still")], **grid, fit=fit | {"noise_std": 0.07})["checks"].iloc[0]
        for fit in ({}, {"steps": 50, "start": "random"})
    )
    assert (trained["n_shuffled"], trained["n_doubled"]) == (12, 4)
    assert trained["shuffled_rate_higher"] == 1
    assert trained["captured"] > 0.9 > undertrained["captured"]
    assert trained["seed_agreement"] > 0.9
    assert undertrained["doubled_mse_change"] < -0.1 < trained["doubled_mse_change"]
