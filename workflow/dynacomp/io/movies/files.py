"""Detect whether a sheet row is a movie, and open its images."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from threading import Lock

from dynacomp.core.movie_columns import MovieColumns
from dynacomp.core.sheet import SheetRow
from dynacomp.errors import InputError
from dynacomp.io.checksums import list_files
from dynacomp.io.file_type import translate_io_errors
from dynacomp.io.movies import leifer
from dynacomp.io.movies.images import ImageSeries, Volume
from dynacomp.io.movies.paths import (
    UNSUPPORTED_VENDORS,
    ImageFormat,
    detect_image_format,
    list_tiff_files,
    resolve_movie_file,
)
from dynacomp.io.readers.registry import list_source_files, resolve_trace_file

MAX_SHARDS = 16


def is_movie(row: SheetRow) -> bool:
    """Return whether `row` is a movie.

    A file that also has traces needs a movie column to be one.
    """
    if any(getattr(row, column) is not None for column in MovieColumns.model_fields):
        return True
    image_format = detect_image_format(path := resolve_trace_file(row.path))
    if image_format is ImageFormat.HDF5:
        from dynacomp.io.movies.hdf5 import contains_movie

        with suppress(OSError, KeyError, RuntimeError, InputError):  # The reader reports these.
            return contains_movie(path, row.variable, ignore_traces=bool(row.red_channel))
    if path.is_dir():
        return list_source_files(path) == [path] and bool(list_tiff_files(path))
    return (
        image_format in (ImageFormat.TIFF, ImageFormat.LEIFER)
        or path.suffix.lower() in UNSUPPORTED_VENDORS
    )


def compute_shard_count(row: SheetRow, gigabytes: float) -> int:
    """Return the number of jobs for the movie of `row`, so that each reads about `gigabytes`."""
    sources = [file for path in (row.path, row.red) if path for file in list_source_files(path)]
    files = [file for source in sources for file in list_files(source)]
    total_bytes = sum(file.stat().st_size for file in files if file.is_file())
    return min(max(ceil(total_bytes / 1e9 / gigabytes), 1), MAX_SHARDS)


@contextmanager
def open_images(
    path: Path, variable: str | None = None, planes: int | None = None, *, is_snapshot: bool = False
) -> Iterator[ImageSeries]:
    """Open a movie, or a bead or colour image if `is_snapshot`. The result is thread-safe."""
    requested_path, path, lock = path, resolve_movie_file(path), Lock()
    with ExitStack() as stack:
        with translate_io_errors(path):
            if not path.is_file() and not list_tiff_files(path):
                raise InputError(
                    "is a directory with no movie" if path.is_dir() else "no such file"
                )
            if path not in (
                sources := list_source_files(requested_path)
            ):  # would not be checksummed
                raise InputError(
                    f"its directory also holds {sources[0].name}; give the path of the movie file"
                )
            image_format = detect_image_format(path)
            if variable and image_format is not ImageFormat.HDF5:
                raise InputError(f"has no named arrays, so `variable` cannot be {variable!r}")
            if path.is_dir():
                from dynacomp.io.movies.tiff_directory import open_tiff_directory

                images = open_tiff_directory(path, planes)
            elif image_format is ImageFormat.TIFF:
                from dynacomp.io.movies.tiff import open_tiff

                images = stack.enter_context(open_tiff(path, planes, is_snapshot=is_snapshot))
            elif image_format is ImageFormat.HDF5:
                from dynacomp.io.movies.hdf5 import open_hdf5_images

                images = stack.enter_context(
                    open_hdf5_images(path, variable, is_snapshot=is_snapshot)
                )
            elif image_format is ImageFormat.LEIFER:
                images = stack.enter_context(leifer.open_frames(path, is_scan=not is_snapshot))
            else:
                vendor = UNSUPPORTED_VENDORS.get(path.suffix.lower())
                raise InputError(
                    f"is in {vendor}'s proprietary format; convert it to OME-TIFF with Bio-Formats"
                    if vendor
                    else "is not a TIFF, NWB or HDF5 file of images, nor the Leifer lab's frames"
                )
            # A ScanImage volume has more frames than planes, and `planes` may count either.
            plane_count = images.shape[2]
            if planes not in (None, plane_count, round(plane_count / images.scan_fraction)):
                raise InputError(
                    f"`planes` is {planes}, but the file has {plane_count} in a volume"
                )

        def read_volume(volume: int) -> Volume:
            with lock, translate_io_errors(path):
                return images.read(volume)

        yield replace(images, read=read_volume)
