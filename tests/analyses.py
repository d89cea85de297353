"""Helpers that analyse in-memory arrays with the library, without files."""

import numpy as np
import xarray as xr

from dynacomp.analysis.study_analysis import analyse_study
from dynacomp.analysis.window_table import FittedRecording
from dynacomp.api.inputs import load_recording
from dynacomp.fitting.cache import FitCache
from dynacomp.fitting.fit_recording import fit_traces
from dynacomp.fitting.plan import RecordingShape, resolve_grid
from dynacomp.fitting.recording_estimates import estimate_recording
from dynacomp.preprocessing.traces import prepare_traces


def fit_recording_array(name, values, states, rate_hz=2, columns=None, **grid):
    recording, row = load_recording(
        values, {"recording": name, "rate_hz": rate_hz} | (columns or {})
    )
    traces = prepare_traces(recording, units="as_given")
    fit_results = fit_traces(
        traces, resolve_grid(grid, RecordingShape.from_traces(traces)), FitCache(None, "cpu")
    )
    labels = {"state": ("time", np.broadcast_to(states, len(values)).astype(str))}
    behaviour = xr.Dataset(
        labels, {"time": traces["time"].values}, {"origin": "planted", "source": "labels"}
    )
    window_s = fit_results.metadata["grid"]["windows"]["lengths_s"][0]
    estimates, models = estimate_recording(
        recording, traces, behaviour, window_s, bool(row.condition)
    )
    return FittedRecording(row.model_dump(), *fit_results, behaviour, estimates, models)


def analyse_arrays(animals, **options):
    """Analyse `animals`, each a pair of (time, channel) values and state labels."""
    recordings = [
        fit_recording_array(f"a{index}", *animal, **options) for index, animal in enumerate(animals)
    ]
    return analyse_study(recordings, "any")
