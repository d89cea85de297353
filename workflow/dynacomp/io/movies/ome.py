"""OME-XML metadata: voxel size, channel names, plane times and the files of a series."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.movies.images import (
    SECONDS_PER_UNIT,
    convert_to_micrometres,
    reorder_axes,
    validate_voxel_size,
)


class OmeMetadata:
    """The first image of an OME-XML document."""

    def __init__(self, xml: str) -> None:
        try:
            self._root = ElementTree.fromstring(xml)
        except ElementTree.ParseError as error:
            raise ValueError(f"its OME description is damaged: {error}") from error
        pixels = self._root.find(".//{*}Pixels")
        self._pixels = ElementTree.Element("Pixels") if pixels is None else pixels

    @property
    def voxel_um(self) -> tuple[float, ...] | None:
        return validate_voxel_size(
            [
                convert_to_micrometres(
                    float(self._pixels.get(name, 0)), self._pixels.get(f"{name}Unit", "µm")
                )
                for name in ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ")
            ]
        )

    @property
    def channel_names(self) -> list[str]:
        return [
            f"{channel.get('Name', '')} {channel.get('Fluor', '')}".strip()
            for channel in self._pixels.iterfind("{*}Channel")
        ]

    @property
    def interval_s(self) -> float | None:
        interval_s = _read_seconds(self._pixels, "TimeIncrement")
        return interval_s if interval_s > 0 else None

    def read_page_times(self, shape: tuple[int, ...], axes: str) -> np.ndarray:
        """Return `DeltaT` in seconds, or NaN, for each page of a series with `shape` and `axes`."""
        times = np.full(shape, np.nan)
        if {*axes} <= {*"TCZ"}:
            view = reorder_axes(times, axes, "TCZ")
            for plane in self._pixels.iterfind("{*}Plane"):
                index = tuple(int(plane.get(f"The{axis}", 0)) for axis in "TCZ")
                if all(0 <= value < size for value, size in zip(index, view.shape, strict=True)):
                    view[index] = _read_seconds(plane, "DeltaT")
        return times.ravel()

    def resolve_other_files(self, directory: Path) -> list[Path]:
        """Return the series' other files in `directory`. Raise `InputError` if one is missing."""
        names = dict.fromkeys(
            element.get("FileName", "")
            for element in self._pixels.iterfind("{*}TiffData/{*}UUID")
            if element.text != self._root.get("UUID")
        )
        files = [directory / name for name in names if name]
        if missing_names := [file.name for file in files if not file.is_file()]:
            others = f" and {len(missing_names) - 1} more" if len(missing_names) > 1 else ""
            raise InputError(
                f"continues in files that are missing: {missing_names[0]}{others}; "
                "restore them to the same directory, with their original names"
            )
        return files


def _read_seconds(element: ElementTree.Element, name: str) -> float:
    unit = element.get(f"{name}Unit", "s")
    return float(element.get(name, "nan")) * SECONDS_PER_UNIT.get(unit, np.nan)
