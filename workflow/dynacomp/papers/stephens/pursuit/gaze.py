"""Readers of eye-tracking trials: tables with one row per sample, and A. Goettker's data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynacomp.core.timestamps import estimate_frame_interval, resample_series
from dynacomp.errors import InputError
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import translate_io_errors
from dynacomp.io.tables.table import Table, read_table
from dynacomp.io.units import TIME_PATTERN, infer_time_unit

_DEGREES_SUFFIX = "(_(in_)?deg(rees?)?)?"
_REQUIRED_COLUMN_PATTERNS = {
    "trial": "trial(_?(n|no|nr|num|number|id|index))?",
    "time_s": TIME_PATTERN,
    "x_deg": f"(gaze_|eye_)?x{_DEGREES_SUFFIX}",
    "y_deg": f"(gaze_|eye_)?y{_DEGREES_SUFFIX}",
}
_DIRECTION_PATTERN = f"(target_)?direction{_DEGREES_SUFFIX}"
_SPEED_PATTERN = r"(target_)?speed(_\w+)?"
_MAX_ONSET_DISTANCE_S = 1.5  # trials are cropped to this time before and after the target's onset
_GOETTKER_PIXELS_PER_DEGREE = 40.69


class GazeTrials(NamedTuple):
    """Trials of pursuit on a common time axis."""

    gaze_deg: np.ndarray  # (trial, time, 2), rightward and upward
    time_s: np.ndarray  # (time,), from the onset of the target's motion
    direction_deg: np.ndarray  # (trial,)
    speed: np.ndarray  # (trial,)
    names: list[str]


def read_gaze_table(path: Path) -> GazeTrials:
    """Read the columns `trial`, `time_s`, `x_deg`, `y_deg`, and any `direction_deg` or `speed`."""
    table = read_table(path, "|".join(_REQUIRED_COLUMN_PATTERNS.values()))
    with translate_io_errors(path):
        trial_column, time_column, x_column, y_column = (
            _require_column(table, name) for name in _REQUIRED_COLUMN_PATTERNS
        )
        row_indices = np.flatnonzero(table.get_nonempty_mask())
        labels = np.array(table.get_labels(trial_column))[row_indices]
        times = table.get_numbers(time_column)[row_indices]
        incomplete_rows = row_indices[(labels == "") | np.isnan(times)]
        if len(incomplete_rows):
            raise InputError(
                f"line {table.line_numbers[incomplete_rows[0]]} has an empty trial or time_s; "
                "fill in "
                "both, or delete the line"
            )
        times = times * infer_time_unit(table.names[time_column], times)
        gaze = np.column_stack([table.get_numbers(x_column), table.get_numbers(y_column)])[
            row_indices
        ]
        indices_by_trial = pd.Series(labels).groupby(labels, sort=False).indices
        trial_rows = [row_indices[indices] for indices in indices_by_trial.values()]
        directions = _read_trial_constants(table, _DIRECTION_PATTERN, 0.0, trial_rows)
        speeds = _read_trial_constants(table, _SPEED_PATTERN, 1.0, trial_rows)
        series_by_trial = {
            str(name): (times[indices], gaze[indices]) for name, indices in indices_by_trial.items()
        }
        gaze_deg, time_s = _resample_trials(series_by_trial)
        return GazeTrials(gaze_deg, time_s, directions, speeds, list(series_by_trial))


def read_goettker_trials(log_path: Path, trial_paths: Sequence[Path]) -> GazeTrials:
    """Read the files `trialN.mat` in `trial_paths`, each described by line N of `log_path`.

    In each file, the second flagged sample is the onset of the target's motion.
    """
    series_by_trial = {}
    numbered_paths = sorted((int(path.stem.removeprefix("trial")), path) for path in trial_paths)
    for trial_number, path in numbered_paths:
        with translate_io_errors(path), open_container(path) as root:
            values = root.require_node("trial").read_numbers()
        onset_ms = values[values[:, 3] == 1, 0][1]
        gaze_deg = values[:, 4:6] * [1, -1] / _GOETTKER_PIXELS_PER_DEGREE
        series_by_trial[str(trial_number)] = (values[:, 0] - onset_ms) / 1000, gaze_deg
    directions, speeds = np.loadtxt(log_path, usecols=(8, 9)).T
    gaze_deg, time_s = _resample_trials(series_by_trial)
    return GazeTrials(gaze_deg, time_s, directions, speeds, list(series_by_trial))


def _require_column(table: Table, name: str) -> int:
    if (column_index := table.find_column(_REQUIRED_COLUMN_PATTERNS[name])) is None:
        raise InputError(f"has no column {name}; add it, or rename one of {table.names}")
    return column_index


def _read_trial_constants(
    table: Table, column_pattern: str, default: float, trial_rows: list[np.ndarray]
) -> np.ndarray:
    """Return each trial's value in the column that matches `column_pattern`, or else `default`."""
    if (column_index := table.find_column(column_pattern)) is None:
        return np.full(len(trial_rows), default)
    column = table.get_numbers(column_index)
    constants = []
    for row_indices in trial_rows:
        values = column[row_indices]
        distinct_values = np.unique(values[~np.isnan(values)])
        if len(distinct_values) != 1:
            raise InputError(
                f"the trial at line {table.line_numbers[row_indices[0]]} has "
                f"{len(distinct_values)} "
                f"values of {table.names[column_index]}; give each trial exactly one"
            )
        constants.append(distinct_values[0])
    return np.array(constants)


def _resample_trials(
    series_by_trial: dict[str, tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """Resample each (time, gaze) to uniform times that include 0, and return gaze and times.

    Gaze is NaN outside a trial, and in gaps between its samples.
    """
    for name, (time_s, _) in series_by_trial.items():
        if len(time_s) < 2 or not (np.diff(time_s) > 0).all():
            raise InputError(
                f"time_s of trial {name} must have two or more strictly increasing values; check "
                "that each trial has a distinct label"
            )
        if not time_s[0] < 0 < time_s[-1]:
            raise InputError(
                f"time_s of trial {name} is {time_s[0]:g} to {time_s[-1]:g} s; count time from the "
                "start of the target's motion, and include the fixation before it"
            )
    trial_times = [time_s for time_s, _ in series_by_trial.values()]
    interval_s = float(np.median([estimate_frame_interval(time_s) for time_s in trial_times]))
    start_s, stop_s = np.median([time_s[[0, -1]] for time_s in trial_times], axis=0)
    first_index = round(max(start_s, -_MAX_ONSET_DISTANCE_S) / interval_s)
    last_index = round(min(stop_s, _MAX_ONSET_DISTANCE_S) / interval_s)
    uniform_time_s = np.arange(first_index, last_index + 1) * interval_s
    gaze_deg = [resample_series(*series, uniform_time_s) for series in series_by_trial.values()]
    return np.stack(gaze_deg), uniform_time_s
