"""Outlier neurons, frames and values are excluded, and real dynamics are kept."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import dynacomp
from dynacomp.api.inputs import load_recording
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.simulation.worms import WormParameters, simulate_worm

RNG = np.random.default_rng(3)
TIME = np.arange(400) / 4
SINUSOIDS = np.sin(TIME[:, None] * RNG.uniform(0.2, 0.6, 30) + RNG.uniform(0, 6, 30))
CLEAN_VALUES = RNG.uniform(200, 900, 30) * (
    1 + 0.1 * SINUSOIDS + RNG.normal(0, 0.01, SINUSOIDS.shape)
)


def prepare_raw_traces(values, **channels):
    arrays = {"green" if channels else "activity": values} | channels
    coords = {"time": TIME, "neuron": [f"n{n}" for n in range(values.shape[1])]}
    variables = {name: (("time", "neuron"), array) for name, array in arrays.items()}
    return prepare_traces(xr.Dataset(variables, coords, {"signal": "raw"}))


def test_prepare_traces_excludes_dim_noisy_neuron():
    traces = prepare_raw_traces(np.column_stack([CLEAN_VALUES, RNG.normal(0.5, 2, 400).clip(0)]))
    assert traces.left_out_neurons == {"n30": "far noisier than the others"}
    assert_allclose(traces["activity"], prepare_raw_traces(CLEAN_VALUES)["activity"], rtol=1e-4)


@given(st.sets(st.integers(0, 399), max_size=3), st.integers(20, 370), st.integers(0, 6))
def test_prepare_traces_masks_permuted_frames(isolated_frames, start, length):
    eligible_frames = {
        frame for frame in isolated_frames if min(frame, 399 - frame) not in range(1, 16)
    }
    frames = sorted({*eligible_frames, *range(start, start + length)})
    values = CLEAN_VALUES.copy()
    for frame in frames:
        values[frame] = np.roll(values[frame], 1 + frame % 20)
    traces = prepare_raw_traces(values)
    assert traces.left_out_frames == TIME[frames].tolist()
    assert_array_equal(traces["filled"].all("neuron"), traces["left_out"])


def test_prepare_traces_masks_only_single_outlier_value():
    values = CLEAN_VALUES.copy()
    values[100, 3] *= 8
    traces = prepare_raw_traces(values)
    assert np.argwhere(traces["filled"].values).tolist() == [[100, 3]]
    assert traces.left_out_values == ["n3 at 25 s"]
    assert not traces.left_out_neurons


@pytest.mark.parametrize("scenario", ["transients", "a noisier state", "a step", "motion"])
def test_prepare_traces_keeps_real_dynamics(scenario):
    pulses = np.isin(np.arange(400), [50, 170, 300])[:, None]
    gain = {
        "transients": 1 + 2 * lfilter([1], [1, -0.6], pulses, axis=0),
        "a noisier state": 1
        + (abs(TIME - 50) < 10)[:, None] * RNG.normal(0, 0.08, CLEAN_VALUES.shape),
        "a step": 1 + (TIME > 40)[:, None],
        "motion": 1 + pulses * RNG.uniform(-0.5, 0.5, 30),
    }[scenario]
    red = {"red": gain * RNG.normal(300, 1, CLEAN_VALUES.shape)} if scenario == "motion" else {}
    traces = prepare_raw_traces(CLEAN_VALUES * gain, **red)
    assert not traces["filled"].any()
    assert not traces.left_out_neurons


def test_prepare_traces_keeps_noise_and_nan_in_unsmoothed():
    green = CLEAN_VALUES[:, :3].copy()
    green[7, 1] = np.nan
    traces = prepare_raw_traces(green, red=RNG.normal(300, 1, green.shape))
    assert_array_equal(np.isnan(traces["unsmoothed"]), np.isnan(green))
    assert float((traces["unsmoothed"] - traces["activity"]).std()) == pytest.approx(0.01, rel=0.2)


def test_prepare_traces_masks_under_one_percent_of_public_data(shared_data):
    for path in sorted(shared_data.glob("dag2023_flavell_moving/*.h5")):
        recording = dynacomp.read(path)
        assert (~prepare_traces(recording)["filled"]).sum() > 0.99 * recording["activity"].size


def test_prepare_traces_keeps_neurons_of_inactive_control():
    control = WormParameters({"forward": 0.0}, {"forward": 0.06}, duration_s=200, neuron_count=40)
    worm = simulate_worm(control, seed=1)
    recording, _ = load_recording(worm.green, {"red": worm.red, "rate_hz": control.rate_hz})
    assert not [
        reason for reason in prepare_traces(recording).left_out_neurons.values() if "far" in reason
    ]
