"""File type detection from magic bytes, and translation of I/O errors to `InputError`."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io.movies.paths import LEIFER_FRAMES_PATTERN


class FileType(StrEnum):
    """The storage format of an input. The values appear in a recording's `format`."""

    HDF5 = "HDF5"
    MAT = "MAT"
    NETCDF = "NetCDF"
    NPY = "npy"
    NPZ = "npz"
    WORKBOOK = "workbook"
    JSON = "JSON"
    TEXT = "text"
    DIRECTORY = "directory"


_BLOCK_BYTES = 512  # Some writers pad a file with zeros to a multiple of this size.
_MAGIC_BYTES = {
    FileType.HDF5: rb"\x89HDF\r\n\x1a\n|.{512}\x89HDF\r\n\x1a\n",
    FileType.MAT: rb"MATLAB \d\.\d MAT-file",
    FileType.NETCDF: rb"CDF[\x01\x02]",
    FileType.NPY: rb"\x93NUMPY",
    FileType.NPZ: rb"PK\x03\x04",
    FileType.WORKBOOK: rb"\xd0\xcf\x11\xe0",
    FileType.JSON: rb"(\xef\xbb\xbf)?\s*\{\s*\"",
}
_UNSUPPORTED_MAGIC_BYTES = {
    rb"\Z": "is empty",
    rb"\x80[\x02-\x05]": "is a pickle, which can run code and is never opened; use the .mat "
    "beside it, or save the arrays with numpy.savez",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ": "is compressed; unpack it first",
    rb"II[*+]\x00|MM\x00[*+]|\x89PNG|\xff\xd8\xff|RIFF|....ftyp": "holds images, not a table or "
    "traces; a movie of a worm's nuclei is read by the workflow or `dynacomp.extract_traces`",
}


def detect_file_type(path: Path) -> FileType:
    """Detect the type of the regular file `path`. Raise `InputError` if it is unsupported."""
    if not path.is_file():
        raise InputError("is a directory, not a file" if path.is_dir() else "no such file")
    if LEIFER_FRAMES_PATTERN.fullmatch(path.name):
        raise InputError("is a movie, which is read by the workflow or `dynacomp.extract_traces`")
    with path.open("rb") as file:
        header = file.read(1024)
    for pattern, message in _UNSUPPORTED_MAGIC_BYTES.items():
        if re.match(pattern, header, re.DOTALL):
            raise InputError(message)
    file_type = next(
        (
            candidate
            for candidate, pattern in _MAGIC_BYTES.items()
            if re.match(pattern, header, re.DOTALL)
        ),
        FileType.TEXT,
    )
    if file_type is FileType.NPZ:
        with translate_io_errors(path), wrap_library_errors(), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "xl/workbook.xml" in names or "content.xml" in names:
            return FileType.WORKBOOK
        if not any(name.endswith(".npy") for name in names):
            raise InputError("is a zip archive; unpack it first")
    return file_type


@contextmanager
def wrap_library_errors() -> Iterator[None]:
    """Convert any exception that a format library raises on a corrupt file to `OSError`."""
    try:
        yield
    except InputError, OSError:
        raise
    except Exception as error:
        raise OSError(str(error) or type(error).__name__) from error


@contextmanager
def translate_io_errors(path: Path) -> Iterator[None]:
    """Convert I/O and parsing errors to `InputError`, and prefix each message with `path`."""
    with prefix_errors(path):
        try:
            yield
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"cannot be opened ({error.strerror})") from error
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise make_corruption_error(path, error) from error


def make_corruption_error(path: Path, error: Exception) -> InputError:
    """Return the `InputError` for a file whose parser failed with `error`."""
    size = path.stat().st_size
    return InputError(
        f"is truncated or damaged; its {size:,} bytes cannot be read ({error}); restore it from "
        "the original"
    )


def check_trailing_bytes(path: Path, expected_size: int) -> None:
    """Raise `OSError` if `path` is longer than `expected_size`, unless zero-padded to a block.

    Inserted bytes shift all later values, which most format libraries read without an error.
    """
    is_block_aligned = path.stat().st_size % _BLOCK_BYTES == 0
    with path.open("rb") as file:
        file.seek(expected_size)
        while trailing_bytes := file.read(2**20):
            if not is_block_aligned or trailing_bytes.strip(b"\0"):
                raise OSError(f"its header describes only {expected_size:,} bytes")
