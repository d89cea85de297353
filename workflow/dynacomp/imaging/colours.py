"""Detect the cells of a NeuroPAL volume, measure their colours and name them."""

import logging
from itertools import permutations
from pathlib import Path

import numpy as np
import xarray as xr

from dynacomp.core.movie_columns import NeuropalColumns
from dynacomp.errors import InputError, prefix_errors
from dynacomp.imaging.naming.names import name_neurons
from dynacomp.imaging.nuclei import detect_spots
from dynacomp.imaging.peaks import estimate_spot_sigma
from dynacomp.imaging.spots import fit_spots
from dynacomp.imaging.stack import MIN_PLANES, ImageStack, downsample_image
from dynacomp.io.movies.neuropal import read_colour_volume

logger = logging.getLogger(__name__)


def name_cells(path: Path, row: NeuropalColumns) -> xr.Dataset:
    """Run `name_neurons` on the NeuroPAL volume at `path`, and add `position_um` and `colour`.

    Files often misstate their channel order. If the atlas rejects that order and
    `row.neuropal_channels` is not set, use the permutation with the highest total confidence.
    """
    volume = read_colour_volume(path, row)
    centres, colours = find_cells(volume.image, volume.voxel_um)
    orders = [(0, 1, 2)] if row.neuropal_channels else list(permutations(range(3)))
    names_by_order, errors = {}, []
    with prefix_errors(path):
        for order in orders:
            try:
                names_by_order[order] = name_neurons(
                    centres, colours[:, order], row.mirrored, atlas=row.atlas
                )
            except InputError as error:
                errors.append(error)
            if not errors:
                break
        if not names_by_order:
            raise errors[0]
    best_order = max(
        names_by_order, key=lambda order: names_by_order[order]["confidence"].sum().item()
    )
    channels = [volume.channels[index] for index in best_order]
    note = f"{len(centres)} cells in {path.name}, with channels {channels} as red, green and blue"
    logger.log(logging.INFO if best_order == orders[0] else logging.WARNING, note)
    return (
        names_by_order[best_order]
        .assign(
            position_um=(("cell", "axis"), centres),
            colour=(("cell", "rgb"), colours[:, best_order]),
            voxel_um=("axis", volume.voxel_um),
        )
        .assign_attrs(note=note)
    )


def find_cells(image: np.ndarray, voxel_um: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's centre, and its brightness per channel of a (channel, z, y, x) `image`.

    Detection runs on the sum of the normalized channels, since a cell may be dim in any of them.
    """
    stacks = [downsample_image(channel, voxel_um) for channel in image]
    z_um = min((stack.axes[2] for stack in stacks), key=len)
    channel_sum = np.zeros((len(z_um), *stacks[0].values.shape[1:]), np.float32)
    for stack in stacks:
        low, high = np.quantile(stack.values, [0.5, 0.999])
        if high > low:
            plane_indices = np.searchsorted(stack.axes[2], z_um).clip(0, len(stack.values) - 1)
            channel_sum += (stack.values[plane_indices] - low) / (high - low)
    summed_stack = ImageStack(channel_sum, (*stacks[0].axes[:2], z_um))
    if len(z_um) < MIN_PLANES or (sigma_um := estimate_spot_sigma(summed_stack)) is None:
        return np.empty((0, 3)), np.empty((0, len(image)))
    spots, is_cell = detect_spots(summed_stack, sigma_um)
    colours = np.column_stack(
        [fit_spots(stack, spots.centres, sigma_um).amplitudes for stack in stacks]
    )
    is_cell &= np.isfinite(colours).all(axis=1)
    return spots.centres[is_cell], colours[is_cell].clip(0)
