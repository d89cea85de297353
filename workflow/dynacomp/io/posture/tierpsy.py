"""Tierpsy Tracker's skeletons, from its `_skeletons`, `_features` and `_featuresN` files."""

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.limits import check_shape
from dynacomp.io.posture.track import Track, select_worm_index

_TABLE_PATHS = ("trajectories_data", "features_timeseries", "timeseries_data")
_SKELETON_PATHS = ("coordinates/skeletons", "skeleton")


def is_tierpsy(root: Node) -> bool:
    return bool(root.find(*_TABLE_PATHS) and root.find(*_SKELETON_PATHS))


def read_tierpsy(root: Node, worm: int | None) -> Track:
    """Read the head-first skeletons of track `worm`, from its first video frame to its last."""
    table, node = root.require_node(*_TABLE_PATHS), root.require_node(*_SKELETON_PATHS)
    if len(node.shape or ()) != 3 or (node.shape or ())[2] != 2:
        raise InputError(f"{node.name} is {node.shape}, not (skeleton, point, 2)")
    columns = table.read_columns()
    tracks = _get_integer_column(
        table, columns, "worm_index_manual", "worm_index_joined", "worm_index"
    )
    frames = _get_integer_column(table, columns, "frame_number", "timestamp")
    if "timestamp_raw" in columns and (columns["timestamp_raw"] >= 0).all():
        frames = _get_integer_column(
            table, columns, "timestamp_raw"
        )  # which counts dropped frames too
    # Only `trajectories_data` points to its skeletons; the other tables have one row for each.
    skeleton_ids = np.arange(len(tracks))
    if table.name == _TABLE_PATHS[0]:
        skeleton_ids = _get_integer_column(table, columns, "skeleton_id")
    is_usable = (skeleton_ids >= 0) & (frames >= 0) & (tracks >= 0)
    track_ids, notes = np.unique(tracks[is_usable]), list[str]()
    track_index = select_worm_index([f"track {track_id}" for track_id in track_ids], worm, notes)
    rows = np.flatnonzero(is_usable & (tracks == track_ids[track_index]))
    frames, skeleton_ids = frames[rows], skeleton_ids[rows]
    if len(skeletons := node.read_numbers()) <= skeleton_ids.max():
        raise InputError(f"{table.name} points beyond the skeletons in {node.name}")
    rate_hz = table.get_numeric_attribute("fps", table.get_numeric_attribute("expected_fps", 1))
    has_timestamps = (
        table.get_attribute("time_units") != "frames" and rate_hz != 1 and 0 < rate_hz < np.inf
    )
    # Without timestamps, the index in the track must equal the frame index in the video.
    first_frame = frames.min() if has_timestamps else 0
    check_shape((int(frames.max() - first_frame) + 1, *skeletons.shape[1:]), "the track")
    points = np.full((frames.max() - first_frame + 1, *skeletons.shape[1:]), np.nan)
    points[frames - first_frame] = skeletons[skeleton_ids]
    time = (first_frame + np.arange(len(points))) / rate_hz if has_timestamps else None
    units_per_mm = _infer_units_per_mm(table, node)
    notes.append(f"read Tierpsy's {node.name}")
    is_on_plate = node.name == _SKELETON_PATHS[0] and units_per_mm is not None
    return Track(points, time, units_per_mm, is_on_plate=is_on_plate, notes=tuple(notes))


def _get_integer_column(table: Node, columns: dict[str, np.ndarray], *names: str) -> np.ndarray:
    for name in filter(columns.__contains__, names):
        return np.nan_to_num(columns[name], nan=-1).clip(-1, 2**31).astype(int)
    raise InputError(f"{table.name} has no column {names[-1]}")


def _infer_units_per_mm(table: Node, skeletons: Node) -> float | None:
    """Return the scale, or None for pixels. Calibrated features are in µm, `skeleton` in pixels."""
    microns_per_pixel, unit = (
        table.get_numeric_attribute("microns_per_pixel", 0),
        table.get_attribute("xy_units"),
    )
    if unit == "pixels" or (not unit and microns_per_pixel == 1):
        return None
    if skeletons.name == _SKELETON_PATHS[0]:
        return 1000.0
    return 1000 / microns_per_pixel if microns_per_pixel > 0 else None
