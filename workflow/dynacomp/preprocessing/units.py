"""Conversion to the study's units. A neuron has one scale for the whole recording."""

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.sheet import FLUORESCENCE_SIGNALS
from dynacomp.core.systems import get_profile
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.preprocessing.settings import Units

MAX_INVALID_DFF_FRACTION = 0.01  # of values below -1


def is_fluorescence(recording: xr.Dataset) -> bool:
    """Return whether `recording` is known to hold fluorescence.

    A signal type guessed from the values counts only if the system's profile assumes fluorescence,
    since large positive values could also be temperatures.
    """
    metadata = RecordingMetadata.from_dataset(recording)
    if metadata.signal_guessed and not get_profile(metadata.system).assumes_fluorescence:
        return False
    return metadata.signal in FLUORESCENCE_SIGNALS


def resolve_units(recording: xr.Dataset, units: Units) -> Units:
    """Resolve `units` if it is `auto`; otherwise check that `recording` can be converted to it."""
    signal = RecordingMetadata.from_dataset(recording).signal
    if units == "auto":
        if not is_fluorescence(recording):
            return "as_given"
        return "zscore" if signal == "zscore" else "fold_change"
    if units == "as_given" and "red" in recording:
        raise AmbiguousInputError(
            "`units` is as_given, but two channels are always corrected; "
            "set `units` to fold_change or zscore",
            "units",
        )
    if units == "fold_change" and signal == "zscore":
        raise AmbiguousInputError(
            "`units` is fold_change, but the traces are already z-scored; "
            "analyse them in a separate study with `units: zscore`",
            "units",
        )
    if units == "fold_change" and signal not in FLUORESCENCE_SIGNALS:
        raise AmbiguousInputError(
            f"`units: fold_change` requires fluorescence, and these traces are {signal}; "
            "set `signal` to raw, ratio, dff or zscore in the sheet. If they are not "
            "fluorescence, set `units: as_given` in the config",
            "signal",
        )
    return units


def convert_dff_to_ratio(dff: np.ndarray) -> np.ndarray:
    """Convert dF/F to F/F0, which is proportional to the fluorescence."""
    invalid_fraction = np.mean(dff < -1)
    if invalid_fraction > MAX_INVALID_DFF_FRACTION:
        raise InputError(
            f"`signal` is dff, but {invalid_fraction:.0%} of the values are below -1, the minimum "
            "of dF/F; if they are in per cent, set `signal` to dff_percent"
        )
    return dff + 1


def convert_units(
    traces: np.ndarray, is_observed: np.ndarray, units: Units, reference: np.ndarray
) -> np.ndarray:
    """Scale (time, neuron) `traces` to `units` by the observed mean and std of `reference`."""
    if units == "as_given":
        return traces
    converted = np.empty(traces.shape, np.float32)
    for neuron_index, trace in enumerate(traces.T):
        observed_values = reference[is_observed[:, neuron_index], neuron_index]
        if units == "fold_change":
            converted[:, neuron_index] = trace / observed_values.mean()
        else:
            converted[:, neuron_index] = (trace - observed_values.mean()) / (
                observed_values.std() or 1
            )
    return converted
