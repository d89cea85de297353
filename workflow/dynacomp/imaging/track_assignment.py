"""Assign a movie's nuclei to tracks, excluding the volumes that contain a flash."""

import hashlib

import numpy as np
import xarray as xr

from dynacomp.imaging.flashes import detect_flash_frames, estimate_flash_onsets
from dynacomp.imaging.tracking.scan_direction import detect_scan_directions
from dynacomp.imaging.tracking.tracks import Tracks, follow

_CODE_ALPHABET = "bcdfghjkmnpqrstvwxz"  # no spreadsheet parses these as a number or a date


def track_nuclei(nuclei: xr.Dataset, survey: xr.Dataset) -> xr.Dataset:
    """Add each nucleus's `track` (from 0, or -1) and `confidence`, and each track's positions.

    The attribute `tracking` is a code that changes if the tracks are numbered differently.
    """
    volume_count = survey.sizes["volume"]
    order = np.argsort(nuclei["plane_time"].values, kind="stable")
    plane_times = nuclei["plane_time"].values[order]
    min_excess = 0.1 * np.median(nuclei["red"].values) if nuclei.sizes["nucleus"] else 0
    is_flash = detect_flash_frames(plane_times, nuclei["plane_level"].values[order], min_excess)
    has_flash = np.isin(np.arange(volume_count), nuclei["plane_volume"].values[order][is_flash])

    nuclei = nuclei[["seen_in", "position_um", "red", "green", "sound"]]
    nucleus_counts = np.bincount(nuclei["seen_in"].values, minlength=volume_count)
    is_excluded = has_flash | (nucleus_counts > 3 * survey.attrs["usual_nuclei"])
    nuclei = nuclei.isel(nucleus=~is_excluded[nuclei["seen_in"].values])
    points = _split_by_volume(nuclei, "position_um", volume_count)
    directions = detect_scan_directions(points)
    tracks = follow(
        map(np.multiply, points, directions, strict=True),
        appearance=_split_by_volume(nuclei, "red", volume_count),
    )
    expected_um = tracks.positions_um * directions[:, None]
    notes = [*survey.attrs["notes"]]
    if (directions < 0).any():
        notes.append("the z scan goes up and down, so every second volume was tracked in reverse")
    return (
        nuclei.assign(
            track=("nucleus", np.concatenate(tracks.track).astype(np.int32)),
            confidence=("nucleus", np.concatenate(tracks.confidence).astype(np.float32)),
            expected_um=(("volume", "neuron", "axis"), expected_um.astype(np.float32)),
            shape_um=(("neuron", "axis"), tracks.shape_um),
            flashed=("volume", has_flash),
            flash_s=("flash", estimate_flash_onsets(plane_times, is_flash)),
            size_um=survey["size_um"],
            voxel_um=survey["voxel_um"],
        )
        .assign_attrs(
            survey.attrs,
            notes=notes,
            tracking=_compute_tracking_code(tracks, points),
            plane_s=float(np.median(np.diff(plane_times))),
        )
        .assign_coords(time=survey["time"])
    )


def unpack_tracks(tracked: xr.Dataset) -> Tracks:
    """Convert the result of `track_nuclei` back to `Tracks`."""
    volume_count = tracked.sizes["volume"]
    return Tracks(
        _split_by_volume(tracked, "track", volume_count),
        _split_by_volume(tracked, "confidence", volume_count),
        tracked["expected_um"].values,
        tracked["shape_um"].values,
    )


def _split_by_volume(nuclei: xr.Dataset, variable: str, volume_count: int) -> list[np.ndarray]:
    boundaries = np.searchsorted(nuclei["seen_in"].values, np.arange(1, volume_count))
    return np.split(nuclei[variable].values, boundaries)


def _compute_tracking_code(tracks: Tracks, points: list[np.ndarray]) -> str:
    """Hash the confident track indices, ordered by x, of the volume that has the most of them."""
    volume_index = int(np.argmax([np.sum(confidence > 0.9) for confidence in tracks.confidence]))
    order = np.argsort(points[volume_index][:, 0])
    track_indices = tracks.track[volume_index][order][tracks.confidence[volume_index][order] > 0.9]
    digest = hashlib.sha256(repr([tracks.track_count, *track_indices.tolist()]).encode()).digest()
    return "".join(_CODE_ALPHABET[byte % len(_CODE_ALPHABET)] for byte in digest[:4])
