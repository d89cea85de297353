"""The table of windows, which joins the scores of the fits with the state labels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.analysis.model_tables import compute_window_gains
from dynacomp.analysis.samples import MIN_WINDOWS
from dynacomp.core.estimates import StateEstimate
from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.scores import ScoreName
from dynacomp.core.tables import TABLE_COLUMNS
from dynacomp.core.text_columns import encode_text
from dynacomp.core.window_columns import IDENTITY_COLUMNS, WINDOW_COLUMNS
from dynacomp.preprocessing.windows import label_windows
from dynacomp.reconstruction.fitting import compute_gaussian_nll

if TYPE_CHECKING:  # importing it would load numba
    from dynacomp.dynamics.recording_models import RecordingModels

_SORT_KEYS = ["recording", "correction", "window_s", "method", "latent_dim", "seed", "start_s"]
_RATIO_LABELS = {"correction": "ratio", "trace_kind": "two channels (ratio)"}
_WINDOW_FORMAT = "{window_s:g} s from {start_s:.2f} s"
_FIT_FORMAT = _WINDOW_FORMAT + ", {method}, dimension {latent_dim:.0f}, seed {seed:.0f}"


class FittedRecording(NamedTuple):
    """One recording's inputs. `fits`, `metadata` and `latents` are its `FitResults`."""

    row: dict[str, Any]  # the sheet's `IDENTITY_COLUMNS`, and `factors`
    fits: pd.DataFrame  # a row per fit, and a row with a `reason` per excluded window
    metadata: dict[str, Any]  # the traces' attributes, `n_neurons` and the fitted `grid`
    latents: xr.Dataset
    behaviour: xr.Dataset
    estimates: Sequence[StateEstimate]
    models: RecordingModels

    @property
    def name(self) -> str:
        return self.row["recording"]


def label_fits(recording: FittedRecording) -> dict[str, np.ndarray]:
    """Return the columns of the fits, with the state and the forecast gain of their windows."""
    columns = convert_to_arrays(label_windows(recording.fits, recording.behaviour["state"].values))
    columns[ScoreName.FORECAST_GAIN.value] = compute_window_gains(recording.fits, recording.models)
    return columns


def convert_to_arrays(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the columns of `table`. Equal strings become one object, which saves most memory."""
    columns = {}
    for name, column in table.items():
        if (values := np.asarray(column)).dtype == object:
            codes, labels = pd.factorize(values, use_na_sentinel=False)
            values = labels[codes]
        columns[str(name)] = values
    return columns


class StudyFits:
    """The sorted fits of all recordings. Text is categorical, and numbers are joined on access."""

    def __init__(self, fits: Sequence[dict[str, np.ndarray]], descriptions: pd.DataFrame) -> None:
        """`fits` are from `label_fits`. `descriptions` has a row of constants for each."""
        self._fits, self._descriptions = fits, descriptions
        self._row_counts = [len(columns["start_s"]) for columns in fits]
        self._text_columns: dict[str, pd.Categorical] = {}
        keys = map(self._get_column, reversed(_SORT_KEYS))
        self._order = np.lexsort([getattr(key, "codes", key) for key in keys])

    def __getitem__(self, name: str) -> pd.Series:
        return pd.Series(self._get_column(name)[self._order], copy=False)

    def select(self, is_selected: pd.Series, columns: Sequence[str]) -> pd.DataFrame:
        """Return the `columns` of the rows where `is_selected`."""
        rows = self._order[is_selected.to_numpy()]
        return pd.DataFrame(
            {str(name): self._get_column(name)[rows] for name in columns}, copy=False
        )

    def select_fitted(self, is_selected: pd.Series, *extra_columns: str) -> pd.DataFrame:
        """Select `WINDOW_COLUMNS` and `extra_columns`, without the rows of excluded windows."""
        table = self.select(is_selected & (self["reason"] == ""), [*WINDOW_COLUMNS, *extra_columns])
        return table.astype({"latent_dim": int, "seed": int})

    def _get_column(self, name: str) -> Any:
        if name in self._text_columns:
            return self._text_columns[name]
        if isinstance(column := self._build_column(name), pd.Categorical):
            self._text_columns[name] = column
        return column

    def _build_column(self, name: str) -> Any:
        if name == ScoreName.NLL:  # losses are comparable only at equal observation noise
            noise_std = self._descriptions["noise_std"].median()
            return compute_gaussian_nll(self._get_column(ScoreName.MSE), noise_std)
        if name == ScoreName.RATE:
            return self._get_column("rate_bits") * self._get_column("rate_hz")
        if name not in self._descriptions:
            values = np.concatenate([columns[name] for columns in self._fits])
            return encode_text(values) if values.dtype == object else values
        values = self._descriptions[name].to_numpy()
        rows = np.arange(len(values)).repeat(self._row_counts)
        if name in _RATIO_LABELS:
            rows[self._get_column("variable") == "ratio_activity"] = len(values)
            values = np.append(values, _RATIO_LABELS[name])
        return (encode_text(values) if values.dtype == object else values)[rows]


def add_factor_columns(windows: pd.DataFrame, rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Join the factors of the sheet's `rows` to `windows`, one column per factor."""
    factors = pd.DataFrame.from_dict({row["recording"]: row["factors"] for row in rows}, "index")
    factors = factors.drop(columns=IDENTITY_COLUMNS, errors="ignore")
    recordings = encode_text(windows["recording"])
    factors = factors.reindex(recordings.categories)
    columns = {str(name): encode_text(levels)[recordings.codes] for name, levels in factors.items()}
    return windows.assign(**columns)


def tabulate_exclusions(
    study_fits: StudyFits, trace_metadata: Mapping[str, TraceMetadata], channel_noun: str
) -> pd.DataFrame:
    """List each channel, frame, value, window and fit that enters no ranking, with the reason.

    `trace_metadata` is keyed by recording.
    """
    columns = [*_SORT_KEYS, "indicator", "group", "animal", "state", "status", "reason"]
    fits = study_fits.select(study_fits["role"] == "main", columns)
    is_fitted, is_labelled = fits["reason"] == "", fits["state"] != ""
    is_usable = is_fitted & (fits["status"] == "ok")
    keys = ["recording", "window_s", "start_s"]
    candidates = fits[is_usable & is_labelled].drop_duplicates(keys)
    cells = candidates.groupby(["indicator", "group", "animal", "state", "window_s"])["start_s"]
    too_few_reason = f"its animal has under {MIN_WINDOWS} windows in that state"
    excluded_windows = pd.concat(
        [
            fits[~is_fitted],
            fits[is_fitted & ~is_labelled].assign(reason="no state at its centre"),
            candidates[cells.transform("size") < MIN_WINDOWS].assign(reason=too_few_reason),
        ]
    )
    rows = []
    for name, metadata in trace_metadata.items():
        rows += [(name, channel_noun, *item) for item in metadata.left_out_neurons.items()]
        outliers = [("frame", f"{time_s:.6g} s") for time_s in metadata.left_out_frames]
        outliers += [("value", location) for location in metadata.left_out_values]
        rows += [(name, *outlier, "jumps away and back") for outlier in outliers]
    rows += [
        (row["recording"], "window", _WINDOW_FORMAT.format_map(row), row["reason"])
        for row in excluded_windows.drop_duplicates(keys).sort_values(keys).to_dict("records")
    ]
    rows += [
        (row["recording"], "fit", _FIT_FORMAT.format_map(row), row["status"])
        for row in fits[is_fitted & ~is_usable].to_dict("records")
    ]
    table = pd.DataFrame(rows, columns=TABLE_COLUMNS["left_out"])
    return table.sort_values("recording", kind="stable", ignore_index=True)
