"""Assign each centerline a timestamp on the recording's clock."""

import numpy as np
import xarray as xr

from dynacomp.core.metadata import RecordingMetadata
from dynacomp.core.timestamps import check_same_clock
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.posture.track import Track
from dynacomp.io.tables.stage_table import StagePositions

MIN_CLOCK_OVERLAP = 0.5
_FRAME_COUNT_TOLERANCE = 0.01


def assign_frame_times(
    track: Track, stage: StagePositions | None, recording: xr.Dataset, rate_hz: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the frames of `track` that have a timestamp, and those timestamps.

    The sources, in order of precedence: `track`, `rate_hz`, a `stage` table with one row per frame,
    the recording's `centerline_time`, and its frame times if the counts are equal.
    """
    frame_count, recording_time = len(track.points), recording["time"].values
    frame_indices = np.arange(frame_count)
    if track.time is not None:
        time = track.time
    elif rate_hz:
        time = frame_indices / rate_hz
    elif stage is not None and stage.time is not None and len(stage.time) == frame_count:
        time = stage.time
    elif "centerline_time" in recording.coords:
        frame_indices, time = _select_increasing_times(
            recording["centerline_time"].values, frame_count
        )
    elif frame_count in (
        RecordingMetadata.from_dataset(recording).file_frames or [len(recording_time)]
    ):
        return recording["frame"].values if "frame" in recording else frame_indices, recording_time
    else:
        raise AmbiguousInputError(
            f"its {frame_count} frames have no times, and the recording has {len(recording_time)} "
            "frames; give `posture_rate_hz`, or a `stage` table with a time for each",
            "posture_rate_hz",
        )
    check_same_clock(time, time[-1], recording, MIN_CLOCK_OVERLAP)
    return frame_indices, time


def _select_increasing_times(time: np.ndarray, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of the strictly increasing entries of `time`.

    A camera's log may repeat a timestamp, and differ from `frame_count` by a few frames.
    """
    if abs(len(time) - frame_count) > _FRAME_COUNT_TOLERANCE * frame_count:
        raise InputError(
            f"has {frame_count} centerlines, but the recording has times for {len(time)}; "
            "give `posture_rate_hz`"
        )
    time = time[:frame_count]
    frame_indices = np.flatnonzero(time > np.fmax.accumulate(np.append(-np.inf, time[:-1])))
    if len(frame_indices) < frame_count / 2:
        raise InputError(
            f"only {len(frame_indices)} of the recording's {frame_count} centerline times "
            "increase; give `posture_rate_hz`"
        )
    return frame_indices, time[frame_indices]
