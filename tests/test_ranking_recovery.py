"""End-to-end tests from simulated raw fluorescence to a ranking with a known ground truth."""

import pandas as pd
import pytest
import xarray as xr

import dynacomp
from dynacomp.core.timestamps import find_nearest
from dynacomp.preprocessing.settings import WindowSettings
from dynacomp.preprocessing.traces import prepare_traces
from dynacomp.preprocessing.windows import cut_windows, label_windows
from dynacomp.simulation.worms import WormParameters, simulate_worm


def simulate_window_table(worm, correction):
    tables = []
    for animal_index in range(6):
        raw = simulate_worm(worm, seed=animal_index)
        channels = {name: (("time", "neuron"), getattr(raw, name)) for name in ("green", "red")}
        coords = {"time": raw.time, "neuron": [f"n{index}" for index in range(worm.neuron_count)]}
        traces = prepare_traces(xr.Dataset(channels, coords, {"signal": "raw"}), correction)
        windows = cut_windows(traces, 15, WindowSettings())
        fits = dynacomp.fit([windows[index] for index in range(len(windows))], steps=60, threads=1)
        states = raw.state[find_nearest(raw.time, traces["time"].values)]
        table = label_windows(windows.table.query("reason == ''").reset_index(drop=True), states)
        tables.append(table.join(fits.to_dataframe()).assign(recording=f"worm{animal_index}"))
    design = {"window_s": 15, "method": "latent_sde", "latent_dim": 4, "seed": 0}
    table = pd.concat(tables).assign(condition="moving", indicator="gcamp", **design)
    return table.assign(animal=table["recording"])


@pytest.mark.parametrize(
    "order", [("pause", "forward", "reverse"), ("forward", "reverse", "pause")]
)
def test_rank_states_recovers_simulated_order(order):
    activity = dict(zip(order, (0.4, 0.25, 0.1), strict=True))
    worm = WormParameters(activity, dict.fromkeys(order, 0.06), rate_hz=2, neuron_count=20)
    table = simulate_window_table(worm, "tmac")
    assert tuple(dynacomp.rank_states(table).sort_values("rank")["state"]) == order
    assert (dynacomp.compare_states(table)["p_holm"] < 0.05).all()


def test_compare_states_reports_artefact_only_without_correction():
    states = ("forward", "reverse")
    artefact = dict(zip(states, (0.02, 0.2), strict=True))
    worm = WormParameters(dict.fromkeys(states, 0.15), artefact, rate_hz=2, neuron_count=20)
    uncorrected, corrected = (
        dynacomp.compare_states(simulate_window_table(worm, correction), "mse").iloc[0]
        for correction in ("none", "tmac")
    )
    assert uncorrected["p"] < 0.001
    assert corrected["p"] > 0.05
    assert abs(corrected["difference"]) < 0.05 * abs(uncorrected["difference"])
