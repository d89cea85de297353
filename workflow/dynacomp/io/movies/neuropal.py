"""A NeuroPAL colour volume."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacomp.core.movie_columns import NeuropalColumns
from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.movies.files import open_images
from dynacomp.io.movies.images import ImageSeries
from dynacomp.io.movies.movie import MIN_PLANES, resolve_voxel_size

_FLUOROPHORES = ("neptune", "ofp", "bfp", "rfp")  # shown as red, green, blue and white


class ColourVolume(NamedTuple):
    image: np.ndarray  # (channel, z, y, x): red, green, blue and, if there is one, white
    voxel_um: np.ndarray
    channels: tuple[int, ...]  # one-based indices in the file


def read_colour_volume(path: Path, row: NeuropalColumns) -> ColourVolume:
    """Read the NeuroPAL stack in `path`, with the channels and voxel size that `row` selects."""
    with open_images(path, is_snapshot=True) as images, prefix_errors(path):
        volume_count, channel_count, plane_count, *_ = images.shape
        if volume_count > 1 or channel_count < 3 or plane_count < MIN_PLANES:
            raise InputError(
                f"has {volume_count} volumes of {channel_count} channels and {plane_count} planes; "
                "a NeuroPAL image is one stack with three or more channels"
            )
        channels = row.neuropal_channels or _infer_colour_channels(images)
        if max(channels) > channel_count:
            raise InputError(
                f"has {channel_count} channels, but `neuropal_channels` has {max(channels)}"
            )
        sheet_voxel_um = row.neuropal_voxel_um or images.voxel_um or row.voxel_um
        voxel = resolve_voxel_size(images, sheet_voxel_um, "neuropal_voxel_um")
        return ColourVolume(images.read(0).image[np.array(channels) - 1], voxel, channels)


def _infer_colour_channels(images: ImageSeries) -> tuple[int, ...]:
    """Return the one-based colour channels, from their names, the metadata or their order."""
    names = list(enumerate(images.channel_names, start=1))
    matches = [
        [number for number, name in names if re.search(fluorophore, name, re.IGNORECASE)]
        for fluorophore in _FLUOROPHORES
    ]
    if all(len(channels) == 1 for channels in matches[:3]):
        return tuple(channels[0] for channels in matches if len(channels) == 1)
    if images.colour_channels:
        return tuple(channel + 1 for channel in images.colour_channels)
    if images.shape[1] > 4:
        raise InputError(
            f"has {images.shape[1]} channels; give `neuropal_channels`: those of mNeptune, CyOFP, "
            "mTagBFP and TagRFP, from 1"
        )
    return tuple(range(1, images.shape[1] + 1))
