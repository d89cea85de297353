"""Build traces from tracked nuclei, excluding values that may belong to another neuron."""

import warnings
from enum import IntEnum

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.core.systems import WORM
from dynacomp.errors import InputError
from dynacomp.imaging.noise import MAD_TO_STD
from dynacomp.imaging.tracking.tracks import MIN_TRACK_CONFIDENCE
from dynacomp.io.traces import Traces

MIN_USED_FRACTION = 0.3
_MIN_SEPARATION_SIGMAS = 2.0  # closer nuclei are detected as one
_MAX_RED_Z_SCORE = 4.0  # of log red, within a track
_LOG_RED_TOLERANCE = 0.15  # a smaller deviation is never an outlier
_BASELINE_WINDOW_VOLUMES = 201


class DetectionStatus(IntEnum):
    """The variable `fate`: whether a nucleus's value is used, or else why it is excluded."""

    USED = 0
    NO_TRACK = 1
    LOW_CONFIDENCE = 2
    CUT_OFF_OR_SATURATED = 3
    MERGED = 4
    BRIGHTNESS_OUTLIER = 5


# The text in tables and notes, indexed by `DetectionStatus`.
FATE_LABELS = (
    "used",
    "no track",
    "doubtful track",
    "cut off or saturated",
    "merged",
    "wrong brightness",
)


def classify_nuclei(tracked: xr.Dataset) -> np.ndarray:
    """Return each nucleus's `DetectionStatus`: the first exclusion criterion that it meets."""
    is_automatic = ~tracked["by_hand"].values
    exclusions = {
        DetectionStatus.NO_TRACK: tracked["track"].values < 0,
        DetectionStatus.LOW_CONFIDENCE: tracked["confidence"].values < MIN_TRACK_CONFIDENCE,
        DetectionStatus.CUT_OFF_OR_SATURATED: ~tracked["sound"].values,
        DetectionStatus.MERGED: _detect_merged_nuclei(tracked) & is_automatic,
    }
    is_usable = ~np.any(list(exclusions.values()), axis=0)
    exclusions[DetectionStatus.BRIGHTNESS_OUTLIER] = (
        _detect_red_outliers(tracked, is_usable) & is_automatic
    )
    return np.select(list(exclusions.values()), list(exclusions), DetectionStatus.USED).astype(
        np.int8
    )


def build_traces(curated: xr.Dataset, start_s: float | None, stop_s: float | None) -> Traces:
    """Return the traces of all tracks that have values. Unnamed tracks are `track_1` and so on.

    `curated` must have `fate`. Tracking quality is checked only from `start_s` to `stop_s`.
    """
    fates, time = curated["fate"].values, curated["time"].values
    red, green = (
        pivot_by_track(curated, name, fates == DetectionStatus.USED) for name in ("red", "green")
    )
    is_in_range = (time >= (-np.inf if start_s is None else start_s)) & (time < (stop_s or np.inf))
    fate_counts = np.bincount(
        fates[is_in_range[curated["seen_in"].values]], minlength=len(DetectionStatus)
    )
    fate_summary = ", ".join(
        f"{nucleus_count / fate_counts.sum():.1%} {label}"
        for label, nucleus_count in zip(FATE_LABELS, fate_counts, strict=True)
        if nucleus_count
    )
    if fate_counts[DetectionStatus.USED] < MIN_USED_FRACTION * fate_counts.sum():
        raise InputError(
            f"cannot be tracked well enough: at least {MIN_USED_FRACTION:.0%} of its nuclei must "
            f"be usable, but they are {fate_summary}; check `voxel_um`, or exclude poorly tracked "
            "times with `start_s` and `stop_s`"
        )
    _check_channel_order(red, green)
    track_indices = np.flatnonzero(np.isfinite(red).any(axis=0))
    names = curated["name"].values.tolist()
    notes = [
        *curated.attrs["notes"],
        f"{len(track_indices)} tracks; of the nuclei found, {fate_summary}",
    ]
    if flash_count := curated.sizes["flash"]:
        excluded_count = curated["flashed"].sum().item()
        notes.append(f"flashes: {flash_count}; volumes left out for them: {excluded_count}")
    return Traces(
        f"movie: {curated.attrs['format']}",
        green[:, track_indices],
        red[:, track_indices],
        time=time,
        names=[names[index] or f"track_{index + 1}" for index in track_indices],
        signal="raw",
        inferred_metadata={"system": WORM.name},
        notes=notes,
    )


def pivot_by_track(tracked: xr.Dataset, variable: str, mask: np.ndarray) -> np.ndarray:
    """Arrange `variable` of the nuclei in `mask` as (volume, track), with NaN elsewhere."""
    table = np.full((tracked.sizes["volume"], tracked.sizes["neuron"]), np.nan)
    volume_indices, track_indices = (
        tracked["seen_in"].values[mask],
        tracked["track"].values[mask],
    )
    table[volume_indices, track_indices] = tracked[variable].values[mask]
    return table


def _detect_merged_nuclei(tracked: xr.Dataset) -> np.ndarray:
    """Mark nuclei at the expected position of a missing neuron, whose light they may include.

    Only neurons that are detected in most of the tracked volumes count as missing.
    """
    volume_indices = tracked["seen_in"].values
    is_missing = np.isnan(pivot_by_track(tracked, "red", tracked["track"].values >= 0))
    has_tracks = ~is_missing.all(axis=1)
    is_missing &= is_missing[has_tracks].sum(axis=0) < has_tracks.sum() / 2
    sigma_um, expected_um = tracked["size_um"].values, tracked["expected_um"].values
    scaled_positions = tracked["position_um"].values / sigma_um
    is_merged = np.zeros(len(volume_indices), bool)
    boundaries = np.searchsorted(volume_indices, np.arange(len(is_missing) + 1))
    for volume_index in range(len(is_missing)):
        rows = slice(boundaries[volume_index], boundaries[volume_index + 1])
        missing_positions = expected_um[volume_index, is_missing[volume_index]] / sigma_um
        distances = np.linalg.norm(scaled_positions[rows, None] - missing_positions, axis=2)
        is_merged[rows] = (distances < _MIN_SEPARATION_SIGMAS).any(axis=1)
    return is_merged


def _detect_red_outliers(tracked: xr.Dataset, is_usable: np.ndarray) -> np.ndarray:
    """Mark outliers of each track's red value, after removing bleaching, depth and flicker."""
    log_red = pd.DataFrame(np.log(pivot_by_track(tracked, "red", is_usable)))
    with_depth = tracked.assign(z=tracked["position_um"][:, 2])
    depth = pd.DataFrame(pivot_by_track(with_depth, "z", is_usable))
    depth -= depth.mean()
    log_red -= depth * np.nansum(depth * log_red) / (np.nansum(depth**2) + 1e-9)
    log_red -= log_red.rolling(_BASELINE_WINDOW_VOLUMES, min_periods=1, center=True).median()
    deviations = log_red.sub(log_red.median(axis=1), axis=0).abs()
    thresholds = np.maximum(_MAX_RED_Z_SCORE * MAD_TO_STD * deviations.median(), _LOG_RED_TOLERANCE)
    is_outlier = (deviations > thresholds).to_numpy()
    return is_usable & is_outlier[tracked["seen_in"].values, tracked["track"].values]


def _check_channel_order(red: np.ndarray, green: np.ndarray) -> None:
    """Raise InputError if `red` has the calcium signal, which is slow and in one channel only.

    Noise has no autocovariance, and motion artefacts affect both channels.
    """
    red_variance, green_variance = _estimate_slow_variance(red), _estimate_slow_variance(green)
    if red_variance > max(3 * green_variance, 0.1**2):
        raise InputError(
            f"its red channel varies by {np.sqrt(red_variance):.0%} and its green by only "
            f"{np.sqrt(max(green_variance, 0)):.0%}, so they seem to be swapped; check "
            "`red_channel`"
        )


def _estimate_slow_variance(values: np.ndarray) -> float:
    """Return the median over tracks of the lag-1 autocovariance of the relative change."""
    table = pd.DataFrame(values)
    baseline = table.rolling(_BASELINE_WINDOW_VOLUMES, min_periods=1, center=True).mean()
    change = (table / baseline - 1).to_numpy()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(np.nanmedian(np.nanmean(change[1:] * change[:-1], axis=0)))
