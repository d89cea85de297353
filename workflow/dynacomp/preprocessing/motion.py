"""Correct raw fluorescence for bleaching and motion."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from dynacomp.core.arrays import as_array
from dynacomp.core.timestamps import find_contiguous_runs
from dynacomp.errors import InputError
from dynacomp.preprocessing.bleaching import fit_bleaching_curve
from dynacomp.preprocessing.gaps import interpolate_missing, pad_runs
from dynacomp.preprocessing.neuron_exclusion import flag_two_channel_neurons

MIN_TMAC_FRAMES = 8


def correct_motion(
    green: ArrayLike,
    red: ArrayLike,
    time: ArrayLike | None = None,
    stretch: ArrayLike | None = None,
) -> xr.Dataset:
    """Separate activity from motion in raw two-channel fluorescence, with TMAC.

    Parameters
    ----------
    green, red : array_like, shape (time, neuron) or (time,)
        Raw fluorescence of the activity indicator and of the reference, with NaN where missing.
    time : array_like, shape (time,), optional
        Increasing timestamps in seconds. Nothing is smoothed across a gap in them.
    stretch : array_like, shape (time,), optional
        The number of each frame's stretch. Nothing is smoothed across a change of stretch.
        `time` and `stretch` default to the coordinates of `green`, if it is a DataArray.

    Returns
    -------
    xarray.Dataset
        Over (time, neuron): `activity`, in fold change around 1; `motion`, around 0; and
        `observed`, which is false where a channel was NaN and the result is interpolated.
        Over neuron: the fitted TMAC parameters and `status`, which is "ok" or the reason why the
        neuron cannot be corrected. Such a neuron is all NaN.

    Raises
    ------
    InputError
        If the shapes differ, there are fewer than 8 frames, or a channel is not raw fluorescence.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> gain = 1 + 0.2 * np.sin(np.arange(200) / 3)[:, None]
    >>> green, red = gain * rng.normal(100, 1, (2, 200, 3))
    >>> corrected = correct_motion(green, red)
    >>> bool(corrected["activity"].std() < 0.02)
    True
    """
    from dynacomp.preprocessing import tmac  # imports numba, which other corrections do not need

    coords = green.coords if isinstance(green, xr.DataArray) else {}
    time = coords.get("time") if time is None else time
    stretch = coords.get("stretch") if stretch is None else stretch
    green, red = _validate_channels(green, red)
    time_s = np.arange(len(green)) if time is None else np.asarray(time)
    if time_s.shape != (len(green),) or not np.all(np.diff(time_s) > 0):
        raise InputError(
            f"`time` must hold {len(green)} strictly increasing values, one per frame; "
            f"its shape is {time_s.shape}"
        )
    padded_frames, is_original = pad_runs(find_contiguous_runs(time_s, stretch))
    reasons = flag_two_channel_neurons(green, red)
    is_observed = np.isfinite(green) & np.isfinite(red)
    # The results overwrite the channels, neuron by neuron, to halve the memory.
    activity, motion = correct_bleaching(green, time_s), correct_bleaching(red, time_s)
    parameters = np.full((len(tmac.PARAMETER_NAMES), len(reasons)), np.nan)
    with threadpool_limits(1):
        for neuron_index in np.flatnonzero(reasons == ""):
            green_trace, red_trace = activity[:, neuron_index] - 1, motion[:, neuron_index] - 1
            parameters[:, neuron_index], has_converged = tmac.fit_parameters(green_trace, red_trace)
            if not has_converged:
                reasons[neuron_index] = "TMAC did not converge"
            activity_mean, motion_mean = tmac.compute_posterior_means(
                green_trace[padded_frames], red_trace[padded_frames], parameters[:, neuron_index]
            )
            activity[:, neuron_index] = activity_mean[is_original] + 1
            motion[:, neuron_index] = motion_mean[is_original]
    activity[:, reasons != ""] = motion[:, reasons != ""] = np.nan
    traces = {"activity": activity, "motion": motion, "observed": is_observed}
    neuron_variables = dict(zip(tmac.PARAMETER_NAMES, parameters, strict=True))
    neuron_variables["status"] = np.where(reasons == "", "ok", reasons).astype(str)
    return xr.Dataset(
        {name: (("time", "neuron"), values) for name, values in traces.items()}
        | {name: ("neuron", values) for name, values in neuron_variables.items()},
        coords={name: coords[name].values for name in ("time", "neuron") if name in coords},
    )


def correct_bleaching(channel: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Interpolate NaN in a raw `channel`, then divide by its bleaching curve and neuron means."""
    values = interpolate_missing(channel, time)
    with threadpool_limits(1):  # bitwise identical results on any number of cores
        values /= fit_bleaching_curve(values, time)[:, None]
    mean = values.mean(axis=0)
    values /= np.where(mean > 0, mean, np.nan)
    return values


def _validate_channels(*channels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    green, red = (array[:, None] if array.ndim == 1 else array for array in map(as_array, channels))
    if green.ndim != 2 or green.shape != red.shape:
        raise InputError(
            f"green has shape {green.shape} and red {red.shape}; "
            "both must have the same (time, neuron) shape"
        )
    if len(green) < MIN_TMAC_FRAMES:
        raise InputError(
            f"green and red have {len(green)} frames; TMAC needs at least {MIN_TMAC_FRAMES}"
        )
    return green, red
