"""Simulated two-channel movies of a worm's head, with known activity in each nucleus."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile

from dynacomp.io.atomic_write import write_atomically
from dynacomp.simulation.microscope import Microscope


@dataclass(frozen=True)
class ImagingSetup:
    """A microscope and the imperfections of its two channels.

    `green_matrix` and `green_shift_um` map red (x, y) to green, about the centre of the field.
    """

    microscope: Microscope = field(default_factory=Microscope)
    green_matrix: tuple[tuple[float, float], ...] = ((1.0, 0.0), (0.0, 1.0))
    green_shift_um: tuple[float, float] = (0.0, 0.0)
    red_photons: float = 250.0  # of the median nucleus
    green_photons: float = 150.0  # of the median nucleus
    bleached_fraction: float = 0.3  # of green, by the last volume; red bleaches at half the rate
    dropped_fraction: float = 0.005  # of planes, which are saved as zeros
    flash_volumes: tuple[int, ...] = ()  # a flash covers three planes in the middle of each

    def map_to_green(self, centres: np.ndarray) -> np.ndarray:
        field_centre = self.microscope.field_of_view_um[:2] / 2
        offsets = (centres[:, :2] - field_centre) @ np.array(self.green_matrix)
        return np.column_stack([offsets + self.green_shift_um + field_centre, centres[:, 2]])


def render_movie(
    setup: ImagingSetup,
    centres: Sequence[np.ndarray],
    neuron_indices: Sequence[np.ndarray],
    activity: np.ndarray,
    seed: int,
) -> Iterator[np.ndarray]:
    """Yield each volume as (z, channel, y, x), with red first.

    For each volume, `centres` holds the nuclei's positions relative to the centre of the field, and
    `neuron_indices` their columns in `activity` (volume, neuron), which is in fold change. A
    nucleus with index -1 gets a new random brightness and radius in every volume.
    """
    rng, microscope = np.random.default_rng(seed), setup.microscope

    def sample_appearances(neuron_count: int) -> np.ndarray:
        """Return rows of relative red brightness, relative green brightness and radius in µm."""
        red = rng.lognormal(0, 0.4, neuron_count)
        green = red * rng.lognormal(0, 0.3, neuron_count)
        return np.column_stack([red, green, rng.normal(1.6, 0.15, neuron_count)])

    appearances = sample_appearances(activity.shape[1])
    for index, (points, neurons) in enumerate(zip(centres, neuron_indices, strict=True)):
        is_spurious = neurons < 0
        red, green, radii = np.where(
            is_spurious[:, None], sample_appearances(len(neurons)), appearances[neurons]
        ).T
        green = green * np.where(is_spurious, 1, activity[index, neurons].clip(0.05))
        decay = (1 - setup.bleached_fraction) ** (index / len(centres))
        points = points + microscope.field_of_view_um / 2
        red_image = microscope.render_volume(
            points, setup.red_photons * red * np.sqrt(decay), radii, rng
        )
        green_image = microscope.render_volume(
            setup.map_to_green(points), setup.green_photons * green * decay, radii, rng
        )
        volume = np.stack([red_image, green_image], axis=1)
        if index in setup.flash_volumes:
            volume[len(volume) // 2 :][:3] += 1000
        volume[rng.random(len(volume)) < setup.dropped_fraction] = 0
        yield volume


def render_beads(setup: ImagingSetup, seed: int, bead_count: int = 30) -> np.ndarray:
    """Return an image (channel, y, x) of randomly placed beads on a slide."""
    rng, microscope = np.random.default_rng(seed), setup.microscope
    centres = rng.uniform(0, 1, (bead_count, 3)) * microscope.field_of_view_um * [1, 1, 0]
    brightness, radii = 1000 * rng.lognormal(0, 0.3, bead_count), np.full(bead_count, 0.8)
    return np.concatenate(
        [
            microscope.render_volume(points, brightness, radii, rng, z_um=np.zeros(1))
            for points in (centres, setup.map_to_green(centres))
        ]
    )


def render_neuropal_volume(
    microscope: Microscope, centres: np.ndarray, colours: np.ndarray, seed: int
) -> np.ndarray:
    """Return a stack (z, channel, y, x) for `colours` from 0 to 1, with a white channel last."""
    rng = np.random.default_rng(seed)
    brightness = 600 * np.column_stack([colours[:, :3], np.full(len(colours), 0.6)])
    brightness *= rng.lognormal(0, 0.2, brightness.shape)
    centres = centres - centres.mean(axis=0) + microscope.field_of_view_um / 2
    radii = rng.normal(1.6, 0.15, len(centres))
    images = [microscope.render_volume(centres, channel, radii, rng) for channel in brightness.T]
    return np.stack(images, axis=1)


def sample_nuclei(mean_positions_um: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return centres scattered about `mean_positions_um`, and their row indices in that array.

    A nucleus is omitted if it would overlap another, or if its |x| is 50 µm or more.
    """
    rng = np.random.default_rng(seed)
    centres = mean_positions_um + rng.normal(0, 0.7, mean_positions_um.shape)
    indices: list[int] = []
    for index in rng.permutation(np.flatnonzero(np.abs(centres[:, 0]) < 50)).tolist():
        if (np.linalg.norm(centres[indices] - centres[index], axis=1) > 3.2).all():
            indices.append(index)
    return centres[indices], np.array(indices)


def simulate_head_motion(
    centres_um: np.ndarray, time: np.ndarray, amplitude: float, seed: int
) -> list[np.ndarray]:
    """Return the positions at each `time` of a head along x that bends, rolls, stretches and yaws.

    `amplitude` scales the motion; at 0 the head is stationary.
    """
    rng = np.random.default_rng(seed)
    x, y, z = (centres_um - centres_um.mean(axis=0)).T
    periods, phases = rng.uniform([2, 7, 3, 9], [3, 11, 5, 15]), rng.uniform(0, 2 * np.pi, 4)
    oscillations = amplitude * np.sin(2 * np.pi * time[:, None] / periods + phases)
    noise_std = 0.05 + 0.25 * amplitude
    poses = []
    for bend, roll, stretch, yaw in oscillations:
        # Planar coordinates are complex numbers, so that a rotation is a multiplication.
        yz = (y + 1j * z) * np.exp(0.5j * roll)
        arc_length, curvature = x * (1 + 0.05 * stretch), 0.012 * bend + 1e-9
        tangent = np.exp(1j * curvature * arc_length)
        midline = (tangent - 1) / (1j * curvature)
        xy = (midline + 1j * yz.real * tangent) * np.exp(0.2j * yaw)
        pose = np.column_stack([xy.real, xy.imag, yz.imag])
        poses.append(pose - pose.mean(axis=0) + rng.normal(0, noise_std, pose.shape))
    return poses


def write_hyperstack(
    path: Path,
    volumes: Iterable[np.ndarray],
    volume_count: int,
    microscope: Microscope,
    rate_hz: float = 0,
) -> None:
    """Stream `volumes`, each (z, channel, y, x), to an ImageJ hyperstack at `path`."""
    volumes = iter(volumes)
    first_volume = next(volumes)
    x_um, y_um, z_um = microscope.voxel_um
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": z_um, "Info": "Simulated data"}
    if rate_hz:
        metadata["finterval"] = 1 / rate_hz
    with write_atomically(path) as temporary_path:
        tifffile.imwrite(
            temporary_path,
            chain([first_volume], volumes),
            shape=(volume_count, *first_volume.shape),
            dtype=first_volume.dtype,
            imagej=True,
            resolution=(1 / x_um, 1 / y_um),
            metadata=metadata,
        )
