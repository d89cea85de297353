"""Check that a sheet row has the columns that labelling requires, without labelling."""

import xarray as xr

from dynacomp.behaviour.timing import assign_frame_times
from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.core.systems import WORM
from dynacomp.errors import AmbiguousInputError, prefix_errors
from dynacomp.io.posture.centerlines import read_centerlines
from dynacomp.io.posture.sleap import read_head_positions
from dynacomp.io.posture.track import Track
from dynacomp.io.tables.behaviour_table import is_immobilised
from dynacomp.io.tables.stage_table import read_stage
from dynacomp.io.units import exceeds_speed_limit


def check_behaviour_inputs(recording: xr.Dataset, row: BehaviourColumns) -> None:
    """Raise `AmbiguousInputError` if `row` lacks a column that labelling `recording` requires.

    The behaviour table must already be attached to `recording`.
    """
    if not row.profile.has_ethogram or is_immobilised(row):
        return
    posture_path = None if row.behaviour else row.centerlines or row.frames
    with prefix_errors(
        posture_path or row.behaviour or RecordingMetadata.from_dataset(recording).source
    ):
        if not posture_path:
            check_worm_speed(recording)
        elif not row.centerlines:
            resolve_units_per_mm(None, row)
        else:
            track = read_centerlines(posture_path, row.worm)
            resolve_units_per_mm(track, row)
            stage = read_stage(row.stage) if row.stage else None
            assign_frame_times(track, stage, recording, row.posture_rate_hz)
            if row.sleap:
                read_head_positions(row.sleap, len(track.points), row.worm)


def check_worm_speed(dataset: xr.Dataset) -> None:
    """Raise `AmbiguousInputError` if the `velocity` in `dataset` is too high for a worm."""
    if "velocity" in dataset and exceeds_speed_limit(dataset["velocity"].values):
        raise AmbiguousInputError(
            f"the velocity often passes {WORM.max_speed_mm_per_s} mm/s, which no worm's does; "
            "set `system: any`",
            "system",
        )


def resolve_units_per_mm(track: Track | None, row: BehaviourColumns) -> float:
    """Return the scale of `track`, or of untraced frames if it is None, in units per mm."""
    file_scale, default_scale = (
        (track.units_per_mm, track.default_pixels_per_mm) if track else (None, None)
    )
    if not (scale := file_scale or row.pixels_per_mm or default_scale):
        raise AmbiguousInputError(
            "is in pixels; give `pixels_per_mm` in the sheet", "pixels_per_mm"
        )
    return scale
