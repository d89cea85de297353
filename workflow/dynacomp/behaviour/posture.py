"""Compute velocity and eigenworm amplitudes from the posture files named in a sheet row."""

import logging

import numpy as np
import xarray as xr

from dynacomp.behaviour import eigenworms
from dynacomp.behaviour.curves import compute_segment_lengths, has_centerline, resample_centerlines
from dynacomp.behaviour.head import head_first
from dynacomp.behaviour.input_validation import resolve_units_per_mm
from dynacomp.behaviour.settings import PostureSettings
from dynacomp.behaviour.stage import infer_stage_axes, map_to_image_axes
from dynacomp.behaviour.timing import MIN_CLOCK_OVERLAP, assign_frame_times
from dynacomp.behaviour.velocity import compute_signed_velocity
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.core.timestamps import check_same_clock, resample_series
from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.posture.eigenworm_basis import read_basis
from dynacomp.io.posture.sleap import read_head_positions
from dynacomp.io.posture.track import Track
from dynacomp.io.tables.stage_table import StagePositions, read_stage

logger = logging.getLogger(__name__)

_POINT_COUNT = 21
_MIN_LENGTH_MM, _MAX_LENGTH_MM = 0.1, 5.0
_MIN_VALID_FRACTION = 0.1


def measure_posture(
    track: Track,
    recording: xr.Dataset,
    row: BehaviourColumns,
    settings: PostureSettings,
    bridge_s: float,
) -> xr.Dataset:
    """Return `velocity`, `bend` and `amplitude` at the times of `track`, and the `eigenworms`."""
    source_path = row.centerlines or row.frames
    basis = read_basis(settings.eigenworms) if settings.eigenworms else None
    stage = read_stage(row.stage) if row.stage else None
    head = read_head_positions(row.sleap, len(track.points), row.worm) if row.sleap else None
    with prefix_errors(source_path):
        frame_indices, time = assign_frame_times(track, stage, recording, row.posture_rate_hz)
        points = track.points[frame_indices]
        if head is not None or not track.is_head_first:
            head_marks, appearance = (
                values if values is None else values[frame_indices]
                for values in (head, track.appearance)
            )
            points = head_first(time, points, head_marks, appearance)
        body_mm = _convert_to_mm(points, track, row)
        angles = eigenworms.tangent_angles(points, 100 if basis is None else basis.shape[1])
        basis = eigenworms.fit_eigenworms(angles).basis if basis is None else basis
        basis = basis[: eigenworms.LEADING_MODE_COUNT]

    with prefix_errors(row.stage or source_path):
        camera_mm = np.zeros((len(time), 2))
        if stage is not None:
            camera_mm = _sample_stage_position(time, frame_indices, stage, track, bridge_s)
        elif "x_mm" in recording and "y_mm" in recording and not track.is_on_plate:
            logger.info("using x_mm and y_mm of the recording as the worm's position")
            position = np.column_stack([recording["x_mm"], recording["y_mm"]])
            camera_mm = resample_series(recording["time"].values, position, time, bridge_s)
            body_mm -= body_mm.mean(axis=1, keepdims=True)
        if not track.is_on_plate:
            camera_mm = map_to_image_axes(
                camera_mm, settings.stage_axes or infer_stage_axes(time, body_mm, camera_mm)
            )
    velocity = compute_signed_velocity(time, body_mm, camera_mm, settings.smoothing_s, bridge_s)
    return xr.Dataset(
        {
            "velocity": ("time", velocity, {"units": "mm/s"}),
            "bend": ("time", eigenworms.compute_bend(angles, basis), {"units": "rad"}),
            "amplitude": (("time", "mode"), eigenworms.project_angles(angles, basis)),
            "eigenworms": (("mode", "angle"), basis),
        },
        coords={"time": time},
        attrs={"centerline_share": float(has_centerline(points).mean())},
    )


def resample_posture(posture: xr.Dataset, time: np.ndarray, bridge_s: float) -> xr.Dataset:
    """Resample a result of `measure_posture` to `time`, bridging gaps of up to `bridge_s`."""
    resampled = posture.drop_dims("time").assign_coords(time=time)
    for name in ("velocity", "bend", "amplitude"):
        series = posture[name]
        values = resample_series(posture["time"].values, series.values, time, bridge_s)
        resampled[name] = series.dims, values, series.attrs
    return resampled


def _convert_to_mm(points: np.ndarray, track: Track, row: BehaviourColumns) -> np.ndarray:
    """Resample `points` and convert them to mm; raise if the worm's length is implausible."""
    scale = resolve_units_per_mm(track, row)
    body_mm = resample_centerlines(points, _POINT_COUNT) / scale
    if (is_valid := has_centerline(body_mm)).sum() < max(_MIN_VALID_FRACTION * len(body_mm), 2):
        raise InputError(
            f"only {is_valid.sum()} of its {len(body_mm)} frames have a usable centerline; "
            f"at least {_MIN_VALID_FRACTION:.0%}, and 2 frames, are required"
        )
    length_mm = np.median(compute_segment_lengths(body_mm[is_valid]).sum(axis=1))
    if not _MIN_LENGTH_MM < length_mm < _MAX_LENGTH_MM:
        raise InputError(
            f"at {scale:g} units per millimetre the worm is {length_mm:.3g} mm long; check "
            "`pixels_per_mm` or the file's units"
        )
    logger.info(
        "%d of %d frames have a centerline, %.2f mm long", is_valid.sum(), len(body_mm), length_mm
    )
    return body_mm


def _sample_stage_position(
    time: np.ndarray, frames: np.ndarray, stage: StagePositions, track: Track, bridge_s: float
) -> np.ndarray:
    """Return the stage position in mm, shape (frame, 2), for `frames` of `track` at `time`."""
    if track.is_on_plate:
        raise InputError("the centerlines already include the stage's movement; drop `stage`")
    if stage.time is not None:
        centerline_clock = xr.Dataset(coords={"time": time})
        check_same_clock(
            stage.time, stage.time[-1], centerline_clock, MIN_CLOCK_OVERLAP, "the centerlines"
        )
        return resample_series(stage.time, stage.position_mm, time, bridge_s)
    positions_mm, frame_count = stage.position_mm, len(track.points)
    if len(positions_mm) != frame_count:  # blank rows do not count as frames
        positions_mm = positions_mm[np.isfinite(positions_mm).any(axis=1)]
    if len(positions_mm) != frame_count:
        raise InputError(
            f"has {len(positions_mm)} rows for {frame_count} centerlines; give it a `time_s` column"
        )
    return positions_mm[frames]
