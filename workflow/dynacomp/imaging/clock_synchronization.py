"""Synchronize the behaviour camera's clock with a movie's, using flashes that both recorded."""

import logging
from typing import cast

import numpy as np
import xarray as xr

from dynacomp.core.metadata import CameraClock, RecordingMetadata
from dynacomp.core.sheet import BehaviourColumns
from dynacomp.errors import InputError, prefix_errors
from dynacomp.formats.frames import read_frames
from dynacomp.imaging.flashes import detect_flash_frames, estimate_flash_onsets, match_flashes
from dynacomp.io.tables.stage_table import read_stage

logger = logging.getLogger(__name__)


def fit_camera_clock(recording: xr.Dataset, row: BehaviourColumns) -> CameraClock | None:
    """Match the flashes in `recording` to those in `row.frames`. Return None if either has none."""
    metadata = RecordingMetadata.from_dataset(recording)
    movie_onsets = np.array([] if metadata.flash_times_s is None else metadata.flash_times_s)
    if not row.frames or not len(movie_onsets):
        return None
    brightness = np.array([frame[::4, ::4].mean() for frame in read_frames(row.frames)])
    time = read_stage(row.stage).time if row.stage else None
    if row.posture_rate_hz:
        time = np.arange(len(brightness)) / row.posture_rate_hz
    with prefix_errors(row.frames):
        if time is None or len(time) != len(brightness) or len(time) < 2:
            raise InputError(
                f"has no timestamps for its {len(brightness)} frames, so its flashes cannot be "
                "matched to the movie's; set `posture_rate_hz`, or a `stage` table with one time "
                "per frame"
            )
        camera_onsets = estimate_flash_onsets(time, detect_flash_frames(time, brightness))
        if not len(camera_onsets):
            logger.warning(
                "%s shows none of the movie's %d flashes, so its clock is taken as the movie's",
                row.frames,
                len(movie_onsets),
            )
            return None
        frame_interval_s = max(np.median(np.diff(time)), metadata.plane_s or 0.0)
        clock = match_flashes(movie_onsets, camera_onsets, frame_interval_s)
    return cast(CameraClock, clock._asdict())
