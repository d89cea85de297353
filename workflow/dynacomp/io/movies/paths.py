"""The files that make up a movie. Snakemake calls this while building the DAG, so it is fast."""

import re
import struct
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from xml.etree import ElementTree

LEIFER_FRAMES_PATTERN = re.compile(r".*frames_U16_(\d+)x(\d+)\.dat", re.IGNORECASE)
FRAME_DETAILS_FILE, SCAN_FILE, SCALE_FILE = (
    "framesDetails.txt",
    "other-frameSynchronous.txt",
    "zScan.json",
)
TIFF_SUFFIXES = (".tif", ".tiff", ".btf")
UNSUPPORTED_VENDORS = {".nd2": "Nikon", ".czi": "Zeiss", ".lif": "Leica", ".oir": "Olympus"}


class ImageFormat(StrEnum):
    """The storage format of a movie."""

    LEIFER = "Leifer"
    TIFF = "TIFF"
    HDF5 = "HDF5"


_MAGIC_BYTES = {
    ImageFormat.TIFF: rb"II[*+]\x00|MM\x00[*+]",
    ImageFormat.HDF5: rb"\x89HDF\r\n\x1a\n",
}


def resolve_movie_file(path: Path) -> Path:
    """Return the movie in the Leifer or ZephIR directory `path`, or else `path` itself."""
    if not path.is_dir():
        return path
    leifer_files = sorted(
        file for file in path.glob("[!.]*.dat") if LEIFER_FRAMES_PATTERN.fullmatch(file.name)
    )
    zephir_files = [path / "data.h5"] if (path / "metadata.json").is_file() else []
    return next((file for file in leifer_files + zephir_files if file.is_file()), path)


def list_tiff_files(directory: Path) -> list[Path]:
    """Return the TIFF files directly in `directory`; none if it is not a directory."""
    return sorted(file for file in directory.glob("[!.]*") if file.suffix.lower() in TIFF_SUFFIXES)


def detect_image_format(path: Path) -> ImageFormat | None:
    """Detect the format of `path` from its magic bytes, or from its name if it cannot be opened."""
    if LEIFER_FRAMES_PATTERN.fullmatch(path.name):
        return ImageFormat.LEIFER
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            header = file.read(8)
            return next(
                (
                    image_format
                    for image_format, pattern in _MAGIC_BYTES.items()
                    if re.match(pattern, header)
                ),
                None,
            )
    return ImageFormat.TIFF if path.suffix.lower() in TIFF_SUFFIXES else None


def list_companion_files(path: Path) -> list[Path]:
    """Return the other files that reading the Leifer frames or multi-file TIFF `path` opens."""
    image_format = detect_image_format(path)
    files = []
    if image_format is ImageFormat.LEIFER:
        files = [path.parent / name for name in (FRAME_DETAILS_FILE, SCAN_FILE, SCALE_FILE)]
    elif image_format is ImageFormat.TIFF:
        # The reader reports a missing or corrupt file.
        with suppress(OSError, ValueError, struct.error, ElementTree.ParseError):
            files = _list_tiff_references(path)
    return sorted(file for file in files if file.is_file())


def _list_tiff_references(path: Path) -> list[Path]:
    """Return the files that the OME-XML or the NDTiff index of `path` refers to."""
    import tifffile

    # tifffile resolves file names relative to the target of a symbolic link.
    target = path.resolve() if path.is_symlink() else path
    names: set[str] = set()
    with tifffile.TiffFile(path) as tiff:
        if tiff.is_ndtiff:
            entries = tifffile.read_ndtiff_index(target.with_name("NDTiff.index"))
            names |= {"NDTiff.index", *(entry[1] for entry in entries)}
        if tiff.ome_metadata:
            elements = ElementTree.fromstring(tiff.ome_metadata).iter()
            names |= {element.get("FileName", "") for element in elements}
    return [target.parent / name for name in names - {"", target.name}]
