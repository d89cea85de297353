"""Estimate a movie's nucleus size and channel alignment from a sample of its volumes.

This takes seconds, so an unusable movie is rejected before hours are spent on it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.core.movie_columns import MovieSource
from dynacomp.errors import InputError, prefix_errors
from dynacomp.imaging import beads
from dynacomp.imaging.beads import BeadCalibration, ChannelMap
from dynacomp.imaging.nuclei import detect_spots
from dynacomp.imaging.peaks import estimate_spot_sigma
from dynacomp.imaging.stack import MIN_PLANES, ImageStack, downsample_image
from dynacomp.io.movies import beads as bead_files
from dynacomp.io.movies.movie import Movie

SAMPLED_VOLUMES = 10
MIN_NUCLEI, MAX_NUCLEI = 10, 600
MAX_BEAD_RESIDUAL_PX = 10.0
_COLOCALIZATION_RADIUS_UM = 1.5  # a red and a green spot within this distance are one nucleus
_MIN_COLOCALIZED_FRACTION = 0.5  # about 0.1 by chance, and about 0.8 in real volumes


class _ChannelCentres(NamedTuple):
    """Nucleus centres in each channel, as (nucleus, 3) arrays in µm."""

    red: np.ndarray
    green: np.ndarray


class _ChannelAlignment(NamedTuple):
    channel_map: ChannelMap
    green_depth_um: float  # green z minus red z
    note: str


def survey_movie(movie: Movie, source: MovieSource) -> xr.Dataset:
    """Return `size_um`, `channel_map`, `green_depth_um`, and each bead pair with its residual."""
    notes = [*movie.notes]
    if source.beads:
        calibration = _calibrate_from_beads(source.beads, source, movie)
        notes.append(_describe_calibration(calibration))
    else:
        no_points = np.empty((0, 2))
        calibration = BeadCalibration(
            ChannelMap.create_identity(), no_points, no_points, np.empty(0), np.empty(0, bool)
        )
    stacks = _sample_stacks(movie)
    with prefix_errors(source.path):
        sigmas = [sigma for red, _ in stacks if (sigma := estimate_spot_sigma(red)) is not None]
        sigma_um = np.median(sigmas, axis=0) if sigmas else np.ones(3)
        samples = [
            _ChannelCentres(_detect_centres(red, sigma_um), _detect_centres(green, sigma_um))
            for red, green in stacks
        ]
        red_counts = [len(sample.red) for sample in samples] or [0]
        typical_count = int(np.quantile(red_counts, 0.7, method="lower"))
        if not MIN_NUCLEI <= typical_count <= MAX_NUCLEI:
            raise InputError(
                f"cannot be tracked: its red channel has about {typical_count} nuclei per volume, "
                f"and {MIN_NUCLEI} to {MAX_NUCLEI} are required; check `red_channel` and `voxel_um`"
            )
        # A flash causes many spurious detections.
        samples = [sample for sample in samples if max(map(len, sample)) < 3 * typical_count]
        alignment = _refine_alignment(
            samples, calibration.channel_map, movie.voxel_um[:2], has_beads=bool(source.beads)
        )
    return xr.Dataset(
        {
            "size_um": ("axis", sigma_um),
            "voxel_um": ("axis", movie.voxel_um),
            "channel_map": (("term", "side"), alignment.channel_map.coefficients),
            "green_depth_um": alignment.green_depth_um,
            "red_px": (("bead", "side"), calibration.red_px),
            "green_px": (("bead", "side"), calibration.green_px),
            "miss_px": ("bead", calibration.residuals_px),
            "bad": ("bead", calibration.is_outlier),
        },
        coords={"time": ("volume", movie.time, {"units": "s"})},
        attrs={
            "format": movie.format,
            "usual_nuclei": typical_count,
            "notes": [*notes, alignment.note],
        },
    )


def build_bead_table(survey: xr.Dataset) -> pd.DataFrame:
    """Return one row per pair of beads, in the format that the sheet's `beads` accepts."""
    positions = np.hstack([survey["red_px"].values, survey["green_px"].values]).round(3)
    table = pd.DataFrame(positions, columns=["red_x", "red_y", "green_x", "green_y"])
    return table.assign(miss_px=survey["miss_px"].values.round(2), bad=survey["bad"].values)


def _calibrate_from_beads(path: Path, source: MovieSource, movie: Movie) -> BeadCalibration:
    with prefix_errors(path):
        if bead_files.is_bead_image(path):
            images = bead_files.read_bead_images(path, source, movie)
            calibration = beads.match_beads(*map(beads.find_beads, images))
        else:
            calibration = beads.fit_channel_map(*bead_files.read_bead_positions(path))
        if calibration.median_residual_px > MAX_BEAD_RESIDUAL_PX:
            raise InputError(
                "channel registration from `beads` failed: the median residual is "
                f"{calibration.median_residual_px:.0f} px, above the limit of "
                f"{MAX_BEAD_RESIDUAL_PX:g} px; check that each row is one bead"
            )
    return calibration


def _describe_calibration(calibration: BeadCalibration) -> str:
    channels = "mirrored channels" if calibration.is_mirrored else "channels"
    return (
        f"{len(calibration.is_outlier)} beads align the {channels} to "
        f"{calibration.median_residual_px:.1f} px; "
        f"{calibration.is_outlier.sum()} bad pairs left out"
    )


def _sample_stacks(movie: Movie) -> list[tuple[ImageStack, ImageStack]]:
    """Read the red and green stacks of evenly spaced volumes that have enough planes."""
    sample_count = min(SAMPLED_VOLUMES, len(movie.time))
    volume_indices = ((np.arange(sample_count) + 0.5) * len(movie.time) / sample_count).astype(int)
    stacks = []
    for volume_index in volume_indices.tolist():
        volume = movie.read(volume_index)
        red = downsample_image(volume.red, movie.voxel_um, volume.z_um)
        green = downsample_image(volume.green, movie.voxel_um, volume.z_um)
        if min(len(red.values), len(green.values)) >= MIN_PLANES:
            stacks.append((red, green))
    return stacks


def _detect_centres(stack: ImageStack, sigma_um: np.ndarray) -> np.ndarray:
    spots, is_nucleus = detect_spots(stack, sigma_um)
    return spots.centres[is_nucleus]


def _refine_alignment(
    samples: list[_ChannelCentres],
    initial_map: ChannelMap,
    pixel_um: np.ndarray,
    *,
    has_beads: bool,
) -> _ChannelAlignment:
    """Refine and validate `initial_map` on the nuclei that are detected in both channels."""
    samples = [sample for sample in samples if min(map(len, sample)) >= 5]
    if sum(len(sample.green) for sample in samples) < 3 * MIN_NUCLEI:
        note = "too few nuclei show in green to check that the channels are aligned"
        return _ChannelAlignment(initial_map, 0.0, note)
    channel_map, depth_um = initial_map, 0.0

    def map_to_green(red: np.ndarray) -> np.ndarray:
        lateral_um = channel_map(red[:, :2] / pixel_um) * pixel_um
        return np.column_stack([lateral_um, red[:, 2] + depth_um])

    def pair_centres(max_distance_um: float) -> _ChannelCentres:
        paired_red, paired_green = [], []
        for red, green in samples:
            mapped = map_to_green(red)
            red_rows, green_rows = beads.find_mutual_neighbours(mapped, green, max_distance_um)
            paired_red.append(mapped[red_rows])
            paired_green.append(green[green_rows])
        return _ChannelCentres(np.vstack(paired_red), np.vstack(paired_green))

    shifts = np.vstack(
        [(green[:, None] - map_to_green(red)).reshape(-1, 3) for red, green in samples]
    )
    axial_shifts = np.abs(shifts[:, 2])
    shifts = shifts[axial_shifts <= max(2 * _COLOCALIZATION_RADIUS_UM, axial_shifts.min())]
    channel_map = initial_map.add_shift(beads.find_modal_shift(shifts[:, :2], 1.0)[1] / pixel_um)
    for max_distance_um in (3.0, 3.0, 2.0, 2.0):
        red, green = pair_centres(max_distance_um)
        if len(red) >= 2 * MIN_NUCLEI:
            correction = beads.fit_channel_map(
                red[:, :2] / pixel_um, green[:, :2] / pixel_um, affine_only=True
            )
            channel_map = channel_map.append_affine(correction.channel_map)
            depth_um += float(np.median(green[:, 2] - red[:, 2]))

    max_pair_count = sum(min(map(len, sample)) for sample in samples)
    colocalized_fraction = len(pair_centres(_COLOCALIZATION_RADIUS_UM).red) / max_pair_count
    if colocalized_fraction < _MIN_COLOCALIZED_FRACTION:
        remedy = "check that `beads` were imaged on the same day" if has_beads else "set `beads`"
        raise InputError(
            f"its channels are not aligned: at the best shift, {colocalized_fraction:.0%} of the "
            "green spots coincide with a red nucleus, below the minimum of "
            f"{_MIN_COLOCALIZED_FRACTION:.0%}; {remedy}"
        )
    red_px = np.vstack([sample.red[:, :2] for sample in samples]) / pixel_um
    change_px = np.median(np.linalg.norm(channel_map(red_px) - initial_map(red_px), axis=1))
    note = (
        f"{colocalized_fraction:.0%} of nuclei line up in both channels, "
        f"after a further shift of {change_px:.1f} px"
    )
    return _ChannelAlignment(channel_map, depth_um, note)
