"""ScanImage's fast z scans, whose volumes end with frames recorded during the flyback."""

from typing import Any

import numpy as np
import tifffile

from dynacomp.errors import InputError
from dynacomp.io.movies.images import ImageSeries, Volume


def read_scanimage_header(tiff: tifffile.TiffFile) -> dict[str, Any]:
    """Return ScanImage's settings without their prefix `SI.`; empty for any other TIFF."""
    frame_data = (tiff.scanimage_metadata or {}).get("FrameData", {})
    return {name.removeprefix("SI."): value for name, value in frame_data.items()}


def is_fast_scan(header: dict[str, Any]) -> bool:
    """Return whether `header` describes repeated volumes with a continuously moving focus."""
    if "hStackManager.stackMode" in header:  # ScanImage 2019 and later
        return header["hStackManager.stackMode"] == "fast" and bool(
            header.get("hStackManager.enable", True)
        )
    return bool(header.get("hFastZ.enable"))


def open_fast_scan(tiff: tifffile.TiffFile, header: dict[str, Any]) -> ImageSeries:
    """Return the complete volumes in `tiff`, without their flyback frames."""
    channel_count = np.size(header.get("hChannels.channelSave", 1))
    plane_count, period = _count_volume_frames(header)
    # An acquisition that is split over several files may start a file within a volume.
    first_page = tifffile.matlabstr2py(tiff.pages.first.description)
    tags = first_page if isinstance(first_page, dict) else {}
    first_frame = -(int(tags.get("frameNumberAcquisition", 1)) - 1) % period
    frame_count = len(tiff.pages) // channel_count
    starts = range(first_frame, frame_count - plane_count + 1, period)
    plane_shape = tiff.pages.first.shape
    rate_hz = header.get("hRoiManager.scanVolumeRate") or 0

    def read_volume(volume: int) -> Volume:
        start = starts[volume] * channel_count
        pages = tiff.asarray(key=range(start, start + plane_count * channel_count), maxworkers=1)
        return Volume(pages.reshape(plane_count, channel_count, *plane_shape).swapaxes(0, 1))

    notes = []
    if period > plane_count:
        notes.append(f"left out the {period - plane_count} flyback frames after each volume")
    if (unused_count := frame_count - len(starts) * period) > 0:
        notes.append(f"left out {unused_count} frames of incomplete volumes")
    if frame_count >= header.get("hScan2D.logFramesPerFile", np.inf):
        notes.append(
            "this file is full, and the acquisition's other files are not read; to use them all, "
            "convert the acquisition to OME-TIFF with Bio-Formats"
        )
    return ImageSeries(
        "ScanImage TIFF",
        (len(starts), channel_count, plane_count, *plane_shape),
        read_volume,
        interval_s=1 / rate_hz if rate_hz > 0 else None,
        scan_fraction=plane_count / period,
        notes=notes,
    )


def _count_volume_frames(header: dict[str, Any]) -> tuple[int, int]:
    """Return the number of planes in a volume, and the number of frames including the flyback."""
    plane_count = int(
        header.get("hStackManager.actualNumSlices") or header.get("hStackManager.numSlices") or 1
    )
    has_flyback = header.get("hFastZ.discardFlybackFrames", True)
    flyback_count = int(header.get("hFastZ.numDiscardFlybackFrames") or 0) if has_flyback else 0
    period = int(
        header.get("hStackManager.numFramesPerVolumeWithFlyback")
        or header.get("hFastZ.numFramesPerVolume")
        or plane_count * header.get("hStackManager.framesPerSlice", 1) + flyback_count
    )
    imaging_frame_count = header.get("hStackManager.numFramesPerVolume") or period - flyback_count
    if imaging_frame_count != plane_count or header.get("hScan2D.logAverageFactor", 1) != 1:
        raise InputError(
            "is a ScanImage scan that repeats or averages frames within a volume; save it as an "
            "ImageJ hyperstack with one image per plane and channel"
        )
    return plane_count, period
