"""Apply manual corrections to tracks and names, in the order of their table's rows."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.movies.corrections import Correction

_MAX_PLACEMENT_DISTANCE_UM = 3.0  # from the voxel of a `place` action to the nearest nucleus


def apply_corrections(tracked: xr.Dataset, corrections: Sequence[Correction]) -> xr.Dataset:
    """Return a corrected copy of `tracked`, in which `by_hand` marks nuclei set by `place`."""
    tracked = tracked.copy(deep=True)
    tracked["name"] = tracked["name"].astype(object)
    tracked["by_hand"] = ("nucleus", np.zeros(tracked.sizes["nucleus"], bool))
    _check_tracking_code(corrections, tracked.attrs["tracking"])
    for correction in corrections:
        with prefix_errors(f"line {correction.line}"):
            _apply_correction(tracked, correction)
    tracked["name"] = tracked["name"].astype(str)
    return tracked


def _check_tracking_code(corrections: Sequence[Correction], current_code: str) -> None:
    """Reject corrections for another tracking run, whose track numbers may be other neurons'."""
    table_codes = {correction.tracking for correction in corrections} - {""}
    if stale_codes := table_codes - {current_code}:
        raise InputError(
            f"was written for the tracking {min(stale_codes)!r}, but the movie has since been "
            f"tracked again, as {current_code!r}. Run without `corrections`, check the numbers "
            "against the new tracks, and change the column `tracking`"
        )
    if not table_codes and any(correction.track is not None for correction in corrections):
        raise InputError(
            f"needs a column `tracking` with the value {current_code}, as in the tables of tracks; "
            "it identifies the numbering of the tracks"
        )


def _apply_correction(tracked: xr.Dataset, correction: Correction) -> None:
    """Apply `correction` to `tracked` in place."""
    volume_count, track_count = tracked.sizes["volume"], tracked.sizes["neuron"]
    for track_number in (correction.track, correction.other_track):
        if track_number is not None and not 1 <= track_number <= track_count:
            raise InputError(
                f"there is no track {track_number}; use a number from 1 to {track_count}"
            )
    first_volume = correction.first_volume or 0
    last_volume = volume_count - 1 if correction.last_volume is None else correction.last_volume
    if not 0 <= first_volume <= last_volume < volume_count:
        raise InputError(
            f"volumes {first_volume} to {last_volume} are out of range; `first_volume` and "
            f"`last_volume` must be in order, from 0 to {volume_count - 1}"
        )
    track, other_track = (correction.track or 0) - 1, (correction.other_track or 0) - 1
    volume_indices, track_indices = tracked["seen_in"].values, tracked["track"].values
    expected_um = tracked["expected_um"].values[first_volume : last_volume + 1]
    is_in_range = (volume_indices >= first_volume) & (volume_indices <= last_volume)
    is_in_track = is_in_range & (track_indices == track)
    is_in_other = is_in_range & (track_indices == other_track)
    match correction.action:
        case "drop":
            track_indices[is_in_range if correction.track is None else is_in_track] = -1
        case "swap":
            track_indices[is_in_track], track_indices[is_in_other] = other_track, track
            expected_um[:, [track, other_track]] = expected_um[:, [other_track, track]]
        case "merge":
            # Where a volume has both tracks, keep the nucleus with the higher confidence.
            nucleus_indices = np.flatnonzero(is_in_track | is_in_other)
            nucleus_indices = nucleus_indices[
                np.argsort(-tracked["confidence"].values[nucleus_indices], kind="stable")
            ]
            track_indices[nucleus_indices] = -1
            track_indices[
                nucleus_indices[np.unique(volume_indices[nucleus_indices], return_index=True)[1]]
            ] = track
            expected_um[:, other_track] = np.nan
        case "place":
            _assign_nearest_nucleus(tracked, track, first_volume, np.array(correction.voxel))
        case _:
            _assign_name(tracked, track, correction.name)


def _assign_nearest_nucleus(
    tracked: xr.Dataset, track_index: int, volume_index: int, voxel: np.ndarray
) -> None:
    candidates = np.flatnonzero(tracked["seen_in"].values == volume_index)
    position_um = voxel * tracked["voxel_um"].values
    distances = np.linalg.norm(tracked["position_um"].values[candidates] - position_um, axis=1)
    if not (distances < _MAX_PLACEMENT_DISTANCE_UM).any():
        raise InputError(
            f"no nucleus was detected within {_MAX_PLACEMENT_DISTANCE_UM:g} µm of x, y, z = "
            f"{voxel.tolist()} in volume {volume_index}; give voxel indices, counted from 0, or "
            "`drop` the track in that volume"
        )
    track_indices, nucleus_index = tracked["track"].values, candidates[distances.argmin()]
    track_indices[candidates[track_indices[candidates] == track_index]] = -1
    track_indices[nucleus_index] = track_index
    tracked["confidence"].values[nucleus_index] = 1
    tracked["by_hand"].values[nucleus_index] = True


def _assign_name(tracked: xr.Dataset, track_index: int, name: str) -> None:
    """Set the name of `track_index`, and remove that name from any other track."""
    names, confidences = tracked["name"].values, tracked["name_confidence"].values
    has_same_name = np.array([other_name.casefold() == name.casefold() for other_name in names])
    names[has_same_name], confidences[has_same_name] = "", 0
    names[track_index] = name
    confidences[track_index] = 1.0 if name else 0.0
