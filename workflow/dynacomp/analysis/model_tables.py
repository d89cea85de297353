"""Tables of the fitted dynamics: the models, their held-out fronts, and each window's gain."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dynacomp.core.estimates import WHOLE_RECORDING

if TYPE_CHECKING:  # the analysis imports this module, and has no use for numba
    from dynacomp.dynamics.recording_models import RecordingModels


def list_models(stored: RecordingModels) -> list[dict[str, Any]]:
    """Return the rows of `models`, without the recording's identity: one for each model."""
    rows = []
    for state in _list_states(stored):
        row: dict[str, Any] = {"state": state, "note": stored.notes.get(state, "")}
        if model := stored.models.get(state):
            row |= {
                "latent_dim": model.parameters.latent_dim,
                "duration_s": len(model.path) / stored.rate_hz,
                "horizon_s": model.horizon / stored.rate_hz,
                "noise_std": np.nanmedian(model.parameters.noise_std),
                "forecast_gain_bits": model.forecast_gain_bits,
            }
        rows.append(row)
    return rows


def list_forecast_fronts(stored: RecordingModels) -> list[dict[str, Any]]:
    """Return each model's held-out forecast errors at every latent dimension that was tried."""
    return [
        point._asdict()
        | {"state": state, "chosen": point.latent_dim == model.parameters.latent_dim}
        for state in _list_states(stored)
        if (model := stored.models.get(state))
        for point in model.front
    ]


def compute_window_gains(fits: pd.DataFrame, stored: RecordingModels) -> np.ndarray:
    """Return the gain of the whole recording's model in the window of each row of `fits`."""
    model = stored.models.get(WHOLE_RECORDING)
    if model is None or model.errors is None:
        return np.full(len(fits), np.nan)
    starts = fits["first_frame"].to_numpy(float)
    return model.errors.compute_gains(starts, starts + fits["n_frames"] - model.horizon)


def _list_states(stored: RecordingModels) -> list[str]:
    return sorted(stored.models.keys() | stored.notes.keys())
