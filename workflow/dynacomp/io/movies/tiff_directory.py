"""A directory of numbered TIFF files, each of which holds one volume, channel or plane."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.file_type import translate_io_errors
from dynacomp.io.movies.images import ImageSeries, Volume
from dynacomp.io.movies.paths import list_companion_files, list_tiff_files
from dynacomp.io.movies.tiff import open_tiff

# A field of a file name is a number, or a word that names a channel.
_FIELD_PATTERN = re.compile(
    r"((?<![a-z])(?:red|green|(?:tag)?rfp|mcherry|e?gfp|gcamp(?:\d[a-z]?)?)(?![a-z])|\d+)"
)
_AXIS_LABELS = {
    "T": "t|tp|tm|tl|time|timepoint|vol|volume|stack",
    "C": "c|ch|chn|chan|channel|w|cam",
    "Z": "z|slice|plane|pln",
}
_AXIS_NAMES = {"T": "volume", "C": "channel", "Z": "plane"}
_NAMING_ADVICE = "name them like t001_c1_z01.tif, with one recording per directory"


def is_volume_directory(directory: Path) -> bool:
    """Return whether the TIFF files in `directory` are labelled by time and form volumes."""
    try:
        files = _select_sequence(list_tiff_files(directory))
        labels = _FIELD_PATTERN.split(files[0].stem.casefold())[:-1:2]
        return "T" in map(_match_axis, labels) and open_tiff_directory(directory, None).shape[2] > 1
    except InputError:
        return False


def open_tiff_directory(directory: Path, planes: int | None) -> ImageSeries:
    """Return the volumes in `directory`. `planes` groups a flat sequence of single planes."""
    tiff_files = list_tiff_files(directory)
    files = _select_sequence(tiff_files)
    grid, axis_values = _arrange_files(files)
    notes = []
    if other_names := sorted(file.name for file in {*tiff_files} - {*files}):
        notes.append(f"did not read {', '.join(other_names[:5])}, outside the numbered sequence")
    if grid.size < len(files):
        notes.append(f"left out {len(files) - grid.size} files of the last, incomplete volume")
    first, _ = _read_file(grid.flat[0])
    file_shape = first.shape[1:]
    if any(min(counts) > 1 for counts in zip(grid.shape[1:], file_shape[:2], strict=True)):
        raise InputError(
            f"numbers its files by channel or plane, but {grid.flat[0].name} itself has "
            f"{file_shape[0]} channels and {file_shape[1]} planes; {_NAMING_ADVICE}"
        )
    is_regrouped = grid.shape[2] == file_shape[1] == 1
    if is_regrouped:
        if planes and len(grid) % planes:
            raise InputError(
                f"has {len(grid)} images, which do not divide into volumes of {planes} `planes`"
            )
        grid = grid.reshape(-1, planes or len(grid), grid.shape[1]).swapaxes(1, 2)

    def read_image(file: Path) -> np.ndarray:
        images, image = _read_file(file)
        if images.shape != first.shape:
            raise InputError(
                f"{file.name} has the shape {images.shape[1:]} (channels, z, y, x), but "
                f"{grid.flat[0].name} has {file_shape}; restore or remove it"
            )
        return image

    def read_volume(volume: int) -> Volume:
        channels = [np.concatenate([*map(read_image, row)], axis=1) for row in grid[volume]]
        return Volume(np.concatenate(channels))

    if len(grid) > 1 and _read_file(grid.flat[-1])[0].shape[1:3] < file_shape[:2]:
        notes.append(f"left out the last volume, since {grid.flat[-1].name} is incomplete")
        grid = grid[:-1]
    is_consecutive = (np.diff(axis_values["T"]) == 1).all()
    channel_words = [value for value in axis_values["C"] if isinstance(value, str)]
    return replace(
        first,
        format=f"directory of {first.format} files",
        shape=(len(grid), *np.multiply(grid.shape[1:], file_shape[:2]).tolist(), *file_shape[2:]),
        read=read_volume,
        time=None,
        interval_s=first.interval_s if is_consecutive and not is_regrouped else None,
        channel_names=channel_words or first.channel_names,
        notes=[*first.notes, *notes],
    )


def _read_file(file: Path) -> tuple[ImageSeries, np.ndarray]:
    """Return the metadata of `file`, and its image with shape (channel, z, y, x)."""
    with translate_io_errors(file):
        if list_companion_files(file):
            raise InputError("lists the other files of its series itself; give this file as `path`")
        with open_tiff(file, None, is_snapshot=True) as images:
            if images.shape[0] != 1:
                raise InputError(f"holds {images.shape[0]} volumes; give this file as `path`")
            return images, images.read(0).image


def _select_sequence(files: list[Path]) -> list[Path]:
    """Return the only group of `files` whose names differ in nothing but their fields."""
    groups = defaultdict(list)
    for file in files:
        groups[*_FIELD_PATTERN.split(file.stem.casefold())[::2]].append(file)
    sequences = [group for group in groups.values() if len(group) > 1]
    if not sequences:
        raise InputError("has no sequence of numbered TIFF files; give the path of the movie file")
    if len(sequences) > 1:
        raise InputError(
            f"has several sequences of TIFF files, such as {sequences[0][0].name} and "
            f"{sequences[1][0].name}; {_NAMING_ADVICE}"
        )
    return sequences[0]


def _match_axis(prefix: str) -> str | None:
    """Return the axis letter that the last word of `prefix` labels, if any."""
    for axis, labels in _AXIS_LABELS.items():
        if re.search(rf"(?<![a-z])({labels})[-_= ]?$", prefix):
            return axis
    return None


def _parse_indices(files: list[Path]) -> dict[str, list]:
    """Return each file's value on the axes T, C and Z, from the fields that vary between names.

    Without a field labelled as time, a single unlabelled field is time. Other unlabelled fields,
    such as timestamps, are not needed to identify a file.
    """
    parts = [_FIELD_PATTERN.split(file.stem.casefold()) for file in files]
    indices: dict[str, list] = {}
    unlabelled = []
    for position in range(1, len(parts[0]), 2):
        fields = [name_parts[position] for name_parts in parts]
        is_numeric = all(map(str.isdecimal, fields))
        values: list = [*map(int, fields)] if is_numeric else fields
        if len({*values}) > 1:
            if axis := _match_axis(parts[0][position - 1]) if is_numeric else "C":
                indices.setdefault(axis, values)
            else:
                unlabelled.append(values)
    if "T" not in indices and len(unlabelled) == 1:
        indices["T"] = unlabelled[0]
    return {axis: indices.get(axis, [0] * len(files)) for axis in "TCZ"}


def _arrange_files(files: list[Path]) -> tuple[np.ndarray, dict[str, list]]:
    """Return `files` with shape (volume, channel, plane), and the sorted values of each axis.

    An incomplete last volume is omitted. Any other missing file raises `InputError`.
    """
    indices = _parse_indices(files)
    files_by_index: dict[tuple, Path] = {}
    for file, index in zip(files, zip(*indices.values(), strict=True), strict=True):
        if (other := files_by_index.setdefault(index, file)) != file:
            raise InputError(
                f"the names {other.name} and {file.name} do not label which number is the volume, "
                f"the channel and the plane; {_NAMING_ADVICE}"
            )
    axis_values = {axis: sorted({*values}) for axis, values in indices.items()}
    for axis in "TZ":
        values, steps = axis_values[axis], np.diff(axis_values[axis])
        if len({*steps}) > 1:
            missing_value = values[np.argmax(steps > steps.min())] + steps.min()
            raise InputError(
                f"has no file for {_AXIS_NAMES[axis]} {missing_value}; restore it, or number the "
                "files consecutively"
            )
    for index in product(*axis_values.values()):
        if index in files_by_index:
            continue
        if index[0] != axis_values["T"][-1] or len(axis_values["T"]) == 1:
            position = ", ".join(
                f"{_AXIS_NAMES[axis]} {value}"
                for axis, value in zip("TCZ", index, strict=True)
                if len(axis_values[axis]) > 1
            )
            raise InputError(f"has no file for {position}; restore it")
        axis_values["T"] = axis_values["T"][:-1]
        break
    grid = np.array([files_by_index[index] for index in product(*axis_values.values())])
    return grid.reshape([*map(len, axis_values.values())]), axis_values
