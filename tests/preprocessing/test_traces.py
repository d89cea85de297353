import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dynacomp import InputError
from dynacomp.preprocessing.settings import WindowSettings
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.preprocessing.windows import cut_windows, label_windows, require_windows


def make_recording(values, signal, time=None):
    time = np.arange(len(values)) / 4 if time is None else time
    names = [f"n{i}" for i in range(values.shape[1])]
    coords = {"time": time, "neuron": names}
    return xr.Dataset({"activity": (("time", "neuron"), values)}, coords, {"signal": signal})


def simulate_fluorescence(frame_count=400, neuron_count=4, seed=0):
    return np.random.default_rng(seed).lognormal(0, 0.2, (frame_count, neuron_count))


def test_prepare_traces_gives_same_fold_change_for_dff_and_ratio():
    values = simulate_fluorescence()
    expected = values / values.mean(axis=0)
    for source in (make_recording(300 * values, "ratio"), make_recording(values / 0.8 - 1, "dff")):
        np.testing.assert_allclose(prepare_traces(source)["activity"], expected, rtol=1e-6)


def test_prepare_traces_corrects_bleaching_of_one_raw_channel():
    values = simulate_fluorescence(4000) * np.exp(-np.linspace(0, 1, 4000))[:, None]
    activity = prepare_traces(make_recording(values, "raw"))["activity"].values
    assert activity[:500].mean() == pytest.approx(activity[-500:].mean(), rel=0.03)


def test_prepare_traces_zscores_by_observed_frames():
    values = simulate_fluorescence()
    values[50:150, 0] = np.nan
    traces = prepare_traces(make_recording(values, "unknown"), units="zscore")
    observed = traces["activity"].where(~traces["filled"])
    np.testing.assert_allclose(observed.mean("time"), 0, atol=1e-6)
    np.testing.assert_allclose(observed.std("time"), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ("zscore", "already z-scored"),
        ("unknown", "set `signal`"),
        ("dff", "below -1"),
        ("raw", "positive"),
    ],
)
def test_prepare_traces_rejects_invalid_fold_change(signal, message):
    with pytest.raises(InputError, match=message):
        prepare_traces(make_recording(np.random.default_rng(0).normal(size=(200, 3)), signal))


def test_prepare_traces_records_exclusion_reasons():
    values = simulate_fluorescence(neuron_count=9)
    values[:, 0], values[:, 1], values[:300, 2], values[:, 3] = np.nan, 2.0, np.nan, -values[:, 3]
    traces = prepare_traces(
        make_recording(values, "ratio"), neuron_names=[f"n{i}" for i in (5, 4, 3, 2, 1, 0, 7, 8)]
    )
    assert traces["neuron"].values.tolist() == ["n5", "n4", "n7", "n8"]
    assert traces.attrs["left_out_neurons"] == {
        "n0": "no values",
        "n1": "constant",
        "n2": "missing in over 50% of frames",
        "n3": "the trace is not positive",
        "n6": "not named and usable in every recording",
    }


@given(st.integers(0, 1000), st.floats(1.4, 10), st.floats(1, 20))
def test_cut_windows_keeps_recorded_frames_and_excludes_gaps(seed, rate_hz, stride_s):
    rng = np.random.default_rng(seed)
    frame_numbers = np.delete(np.arange(1500), rng.choice(1500, 4))
    time = 1000 + (frame_numbers + rng.uniform(-0.1, 0.1, len(frame_numbers))) / rate_hz
    traces = prepare_traces(
        make_recording(simulate_fluorescence(len(frame_numbers)), "ratio", time), gap_frames=1.5
    )
    windows = cut_windows(traces, 15, WindowSettings(stride_s=stride_s))
    assert abs(windows.frame_count - 15 * rate_hz) < 0.6
    for window in windows.table.itertuples():
        is_contiguous = (
            np.ptp(frame_numbers[window.first_frame :][: windows.frame_count])
            == windows.frame_count - 1
        )
        assert window.reason == ("" if is_contiguous else "spans a gap in time")
    first_frame = windows.first_frames[-1]
    expected = traces["activity"][first_frame : first_frame + windows.frame_count]
    np.testing.assert_array_equal(windows[len(windows) - 1], expected)


def test_cut_windows_applies_stride_and_max_filled():
    values = simulate_fluorescence()
    values[200:230] = np.nan
    table = cut_windows(prepare_traces(make_recording(values, "ratio")), 15, WindowSettings()).table
    assert table["start_s"].tolist() == list(range(0, 90, 5))
    assert table.query("reason == 'over 25% missing'")["start_s"].tolist() == [40, 45, 50]


def test_cut_windows_does_not_join_stretches():
    traces = prepare_traces(make_recording(simulate_fluorescence(), "ratio"))
    traces = traces.assign_coords(stretch=("time", np.arange(400) // 210))
    windows = cut_windows(traces, 15, WindowSettings())
    assert not any(first_frame < 210 < first_frame + 60 for first_frame in windows.first_frames)
    assert 210 in windows.first_frames


def test_label_windows_uses_centre_frame():
    table = cut_windows(
        prepare_traces(make_recording(simulate_fluorescence(80), "ratio")), 15, WindowSettings()
    ).table
    states = np.array(["forward"] * 27 + ["reverse"] * 6 + ["forward"] * 47)
    labelled = label_windows(table, states)
    assert labelled["state"].tolist() == ["reverse", "forward"]
    assert labelled["state_share"].tolist() == pytest.approx([0.1, 0.9])


def test_require_windows_rejects_short_recording():
    traces = prepare_traces(make_recording(simulate_fluorescence(40), "ratio"))
    with pytest.raises(InputError, match=r"last 10\.0 s.*15 s window"):
        require_windows(cut_windows(traces, 15, WindowSettings()), 15, traces["time"].values)
