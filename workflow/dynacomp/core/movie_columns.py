"""The columns of the recordings sheet for a row whose `path` is a movie."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from dynacomp.core.settings import Settings


def _parse_voxel_size(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"[uµμ]m|microns?|[()\[\]]", "", cell.casefold()).strip()
    sizes = re.split(r",?\s*(?:[x×*;\s]|by)+\s*", text)
    sizes = [size.replace(",", ".") for size in sizes] if len(sizes) == 3 else text.split(",")
    if len(sizes) != 3:
        raise ValueError("write three sizes in µm, x then y then z, like 0.42 0.42 1.5")
    return sizes


def _split_numbers(cell: Any) -> Any:
    return re.split(r"[\s,;]+", cell.strip()) if isinstance(cell, str) else cell


def _check_colour_channels(channels: tuple[int, ...]) -> tuple[int, ...]:
    if len(channels) not in (3, 4) or len(set(channels)) < len(channels):
        raise ValueError("list three or four different channels, like 4 3 1 2")
    return channels


File = Annotated[Path, AfterValidator(Path.expanduser)]
Voxel = Annotated[
    tuple[PositiveFloat, PositiveFloat, PositiveFloat], BeforeValidator(_parse_voxel_size)
]
Channels = Annotated[
    tuple[PositiveInt, ...], BeforeValidator(_split_numbers), AfterValidator(_check_colour_channels)
]


class _VoxelSizeMixin(Settings):
    voxel_um: Voxel | None = Field(
        None,
        description="A movie's voxel size along x, y and z, such as `0.42 0.42 1.5`. Default: the "
        "file's.",
    )


class OpticsColumns(_VoxelSizeMixin):
    """The columns that decide which nuclei are found, and how bright they are."""

    green_channel: PositiveInt | None = Field(
        None, description="The calcium channel, from 1, if a movie has more than two."
    )
    planes: PositiveInt | None = Field(
        None, description="Planes in each volume, for a TIFF that is one long series of images."
    )
    beads: File | None = Field(
        None, description="Images of beads in both channels, or a table of their positions."
    )


class MovieSource(OpticsColumns):
    """All that is needed to read a movie. Changing any of it finds the nuclei again."""

    path: File
    red: File | None = None
    variable: str | None = None
    red_variable: str | None = None
    red_channel: PositiveInt | None = None
    rate_hz: PositiveFloat | None = None


class NeuropalColumns(_VoxelSizeMixin):
    """The columns that decide the neurons' names. Changing one does not rerun tracking."""

    neuropal: File | None = Field(None, description="A NeuroPAL colour volume of the same animal.")
    neuropal_channels: Channels | None = Field(
        None,
        description="Its mNeptune, CyOFP, mTagBFP and (if any) TagRFP channels, from 1, such as "
        "`4 2 1 3`.",
    )
    neuropal_voxel_um: Voxel | None = Field(
        None, description="Its voxel size. Default: its file's, or else `voxel_um`."
    )
    mirrored: bool | None = Field(
        None,
        description="Whether it is a mirror image of the animal. Default: found from the cells.",
    )
    atlas: File | None = Field(None, description="A lab's own atlas, from `dynacomp atlas`.")


class MovieColumns(NeuropalColumns, OpticsColumns):
    """Every column that only a movie has."""

    corrections: File | None = Field(
        None, description="A table of corrections to tracks and names."
    )
