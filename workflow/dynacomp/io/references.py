"""The signals that the sheet's `reference` names, which record artefacts such as EOG or motion."""

from pathlib import Path

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata, get_file_frame_counts
from dynacomp.core.timestamps import check_same_clock, estimate_frame_interval, resample_series
from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.traces import Traces


def attach_reference(recording: xr.Dataset, signals: xr.Dataset | Traces, path: Path) -> xr.Dataset:
    """Add the variable `reference`, of shape (time, signal), to `recording`.

    A dataset of `signals` is matched by its times. Untimed `Traces` need one row per frame.
    """
    time = recording["time"].values
    with prefix_errors(path):
        if isinstance(signals, Traces):
            if len(signals.values) not in (frame_counts := get_file_frame_counts(recording)):
                raise InputError(
                    f"has {len(signals.values)} rows and no times, but the recording has "
                    f"{frame_counts[0]} frames; give `reference` one row per frame, or a "
                    "time_s column"
                )
            numeric = [values for values in signals.series.values() if values.dtype.kind == "f"]
            values = np.column_stack([signals.values, *numeric])[recording["frame"].values]
        else:
            columns = [array.values for array in signals.values() if array.dtype.kind == "f"]
            origins = [
                RecordingMetadata.from_dataset(x).clock_origin_s for x in (signals, recording)
            ]
            signal_time = signals["time"].values + origins[0] - origins[1]
            end = signal_time[-1] + estimate_frame_interval(signal_time)
            check_same_clock(signal_time, end, recording, min_overlap=0.5)
            values = resample_series(signal_time, np.column_stack(columns), time)
    return recording.assign(reference=(("time", "reference_signal"), values))
