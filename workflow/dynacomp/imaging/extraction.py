"""Detect each volume's nuclei and measure them in both channels, in one pass over a movie.

Nuclei are measured before they are tracked, so tracking and corrections never read the movie.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from dynacomp.imaging.beads import ChannelMap
from dynacomp.imaging.nuclei import detect_spots
from dynacomp.imaging.spots import fit_spots
from dynacomp.imaging.stack import MIN_PLANES, ImageStack, downsample_image
from dynacomp.io.movies.movie import Movie, VolumePair

_SATURATION_LEVELS = [255, 4095, 16383, 65535]  # of 8, 12, 14 and 16 bit cameras


def measure_volumes(
    movie: Movie, survey: xr.Dataset, volume_indices: range, thread_count: int
) -> xr.Dataset:
    """Detect and measure the nuclei in the volumes `volume_indices` of `movie`.

    Along `nucleus`: `seen_in` (volume index), `position_um`, `red`, `green` and `sound` (whether
    both values are valid). Along `plane`, for flash detection: `plane_volume`, `plane_time` and
    `plane_level` (background).
    """

    def measure_volume(index: int) -> tuple[np.ndarray, np.ndarray]:
        volume = movie.read(index)
        backgrounds = sum(
            np.quantile(image[:, ::8, ::8], 0.25, axis=(1, 2))
            for image in (volume.red, volume.green)
        )
        nucleus_rows = np.insert(_measure_nuclei(volume, survey), 0, index, axis=1)
        plane_rows = np.column_stack([np.full(len(volume.time), index), volume.time, backgrounds])
        return nucleus_rows, plane_rows

    with threadpool_limits(1), ThreadPoolExecutor(thread_count) as pool:
        try:
            pending = pool.map(measure_volume, volume_indices)
            results = list(
                tqdm(pending, "nuclei", len(volume_indices), unit="volume", disable=None, delay=2)
            )
        finally:
            pool.shutdown(cancel_futures=True)
    nuclei = np.vstack([np.empty((0, 7)), *(rows for rows, _ in results)])
    planes = np.vstack([np.empty((0, 3)), *(rows for _, rows in results)])
    return xr.Dataset(
        {
            "seen_in": ("nucleus", nuclei[:, 0].astype(np.int32)),
            "position_um": (
                ("nucleus", "axis"),
                nuclei[:, 1:4].astype(np.float32),
                {"units": "um"},
            ),
            "red": ("nucleus", nuclei[:, 4].astype(np.float32)),
            "green": ("nucleus", nuclei[:, 5].astype(np.float32)),
            "sound": ("nucleus", nuclei[:, 6] > 0),
            "plane_volume": ("plane", planes[:, 0].astype(np.int32)),
            "plane_time": ("plane", planes[:, 1], {"units": "s"}),
            "plane_level": ("plane", planes[:, 2]),
        }
    )


def concatenate_measurements(blocks: Sequence[xr.Dataset]) -> xr.Dataset:
    """Concatenate the results of `measure_volumes` for consecutive ranges of volumes."""
    variables = {}
    for name, variable in blocks[0].items():
        values = np.concatenate([block[name].values for block in blocks])
        variables[name] = (variable.dims, values, variable.attrs)
    return xr.Dataset(variables)


def _measure_nuclei(volume: VolumePair, survey: xr.Dataset) -> np.ndarray:
    """Return one row per nucleus: x, y, z, red, green, and 1 if both amplitudes are valid."""
    sigma_um, voxel_um = survey["size_um"].values, survey["voxel_um"].values
    pixel_um = voxel_um[:2]
    red = downsample_image(volume.red, voxel_um, volume.z_um)
    green = downsample_image(volume.green, voxel_um, volume.z_um)
    if min(len(red.values), len(green.values)) < MIN_PLANES:
        return np.empty((0, 6))
    spots, is_nucleus = detect_spots(red, sigma_um)
    if not is_nucleus.any():
        return np.empty((0, 6))

    channel_map, red_px = ChannelMap(survey["channel_map"].values), spots.centres[:, :2] / pixel_um
    green_z_um = spots.centres[:, 2] + survey["green_depth_um"].item()
    green_centres = np.column_stack([channel_map(red_px) * pixel_um, green_z_um])
    jacobian = channel_map.compute_jacobian(red_px[is_nucleus].mean(axis=0))
    lateral_sigma_um = np.sqrt((sigma_um[:2] / pixel_um) ** 2 @ jacobian**2) * pixel_um
    green_spots = fit_spots(green, green_centres, np.append(lateral_sigma_um, sigma_um[2]))

    is_valid = np.isfinite(green_spots.amplitudes)
    for stack, image, centres in (
        (red, volume.red, spots.centres),
        (green, volume.green, green_centres),
    ):
        is_valid &= _is_in_view(stack, centres, voxel_um, sigma_um)
        is_valid &= ~_is_saturated(image, centres, voxel_um, volume.z_um)
    rows = np.column_stack([spots.centres, spots.amplitudes, green_spots.amplitudes, is_valid])
    return rows[is_nucleus]


def _is_in_view(
    stack: ImageStack, centres: np.ndarray, voxel_um: np.ndarray, sigma_um: np.ndarray
) -> np.ndarray:
    """Test whether each of `centres` is inside `stack`, and not in a gap left by dropped frames."""
    x, y, z = stack.axes
    is_inside = (centres[:, :2] >= [x[0], y[0]]) & (centres[:, :2] <= [x[-1], y[-1]])
    plane_distances = np.abs(centres[:, 2:] - z).min(axis=1)
    return is_inside.all(axis=1) & (plane_distances <= max(0.6 * voxel_um[2], 0.8 * sigma_um[2]))


def _is_saturated(
    image: np.ndarray, centres: np.ndarray, voxel_um: np.ndarray, z_um: np.ndarray
) -> np.ndarray:
    """Test whether the pixel at each of `centres`, and one next to it, is at a saturation level."""
    max_indices = np.array(image.shape[:0:-1]) - 2
    column, row = np.rint(centres[:, :2] / voxel_um[:2]).clip(1, max_indices).astype(int).T
    plane_indices = np.abs(centres[:, 2:] - z_um).argmin(axis=1)
    values = image[plane_indices, row, column]
    is_flat = (values == image[plane_indices, row, column + 1]) | (
        values == image[plane_indices, row, column - 1]
    )
    is_row_maximum = values >= image[plane_indices, row].max(axis=1)
    return is_flat & np.isin(values, _SATURATION_LEVELS) & is_row_maximum
