"""Calibration beads that are visible in both channels, as images or as a table of positions."""

from pathlib import Path

import numpy as np

from dynacomp.core.movie_columns import MovieSource
from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.movies.channels import resolve_channels
from dynacomp.io.movies.files import open_images
from dynacomp.io.movies.movie import Movie
from dynacomp.io.movies.paths import detect_image_format
from dynacomp.io.tables.table import read_table

_COLUMN_PATTERNS = {
    f"{colour}_{axis}": f"({colour}_?{axis}|{axis}_?{colour})(_(px|pixels?))?"
    for colour in ("red", "green")
    for axis in "xy"
}


def is_bead_image(path: Path) -> bool:
    """Return whether `path` contains images rather than a table of positions."""
    return path.is_dir() or detect_image_format(path) is not None


def read_bead_images(path: Path, source: MovieSource, movie: Movie) -> np.ndarray:
    """Return the red and green maximum projections over planes and time, with shape (2, y, x).

    Unnamed channels are in the order of the channels of `movie`.
    """
    image_shape = movie.shape[1:]
    with open_images(path, is_snapshot=True) as images, prefix_errors(path):
        volume_count, channel_count, plane_count, *shape = images.shape
        if tuple(shape) != image_shape:
            raise InputError(f"has {tuple(shape)} pixels (y, x), but the movie has {image_shape}")
        if movie.channels and not any(images.channel_names):
            red_number, green_number = movie.channels
            source = source.model_copy(
                update={"red_channel": red_number, "green_channel": green_number}
            )
        projection = images.read(0).image.max(axis=1)
        for volume in range(1, volume_count):
            projection = np.maximum(projection, images.read(volume).image.max(axis=1))
        if channel_count == 1 and (volume_count, plane_count) == (
            1,
            2,
        ):  # two pages without channel labels
            return images.read(0).image[0][:: -1 if source.red_channel == 2 else 1]
        if channel_count == 1:
            raise InputError("has one channel; save the red and the green beads in one file")
        return projection[list(resolve_channels(source, images, images))]


def read_bead_positions(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the red and the green bead positions, each with shape (bead, 2), as (x, y) pixels."""
    table = read_table(path, "|".join(_COLUMN_PATTERNS.values()))
    with prefix_errors(path):
        values = []
        for name, pattern in _COLUMN_PATTERNS.items():
            if (column := table.find_column(pattern)) is None:
                raise InputError(f"has no column `{name}`; it needs {', '.join(_COLUMN_PATTERNS)}")
            values.append(table.get_numbers(column))
        pairs = np.column_stack(values)[is_filled := table.get_nonempty_mask()]
        for line in table.line_numbers[is_filled][~np.isfinite(pairs).all(axis=1)][:1]:
            raise InputError(f"line {line} lacks one of {', '.join(_COLUMN_PATTERNS)}")
        if (column := table.find_column("calibration")) is not None and len(
            {*table.get_labels(column)} - {""}
        ) > 1:
            raise InputError("holds several calibrations; keep the rows of this movie's")
    return pairs[:, :2], pairs[:, 2:]
