"""Select the reference (red) and the calcium (green) channel of a movie."""

import re

from dynacomp.core.movie_columns import MovieSource
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.movies.images import ImageSeries

_INDICATOR_PATTERN = "camp|geco"
# In order of precedence: fluorophores, then colours, then excitation wavelengths in nm.
_GREEN_PATTERNS = (_INDICATOR_PATTERN, "gfp", "green|fitc", r"(?<!\d)488(?!\d)")
_RED_PATTERNS = ("rfp|cherry|tomato|scarlet|dsred", "(?<![a-z])red|tritc", r"(?<!\d)561(?!\d)")


def resolve_channels(source: MovieSource, red: ImageSeries, green: ImageSeries) -> tuple[int, int]:
    """Return the zero-based indices of the red and the green channel.

    The sheet takes precedence over the channels' names. Without either, red is the first of two.
    """
    channel_count = green.shape[1]
    if red is not green:
        if (source.red or source.path).samefile(source.path) and not source.red_variable:
            raise InputError("is given as both the green and the red channel")
        if red.shape != green.shape or channel_count > 1:
            raise InputError(
                f"is {green.shape} and its `red` is {red.shape} (volumes, channels, z, y, x); "
                "they must have equal shapes, with one channel each"
            )
        return 0, 0
    if channel_count == 1:
        raise AmbiguousInputError(
            "has one channel, and a second channel is needed: nuclei are detected in a steady "
            "marker such as RFP. If that is in another file, give it as `red`; if the images "
            "alternate between two channels, save them as an ImageJ hyperstack. Otherwise extract "
            "traces with another program, and give those as `path`",
            "red",
        )
    names = dict(enumerate(green.channel_names, start=1))
    if len(names) != channel_count:
        names = {}
    red_number = source.red_channel
    green_number = source.green_channel or _match_channel(names, _GREEN_PATTERNS, red_number)
    red_number = red_number or _match_channel(names, _RED_PATTERNS, green_number)
    if channel_count > 2 and not (green_number and (red_number or source.green_channel)):
        raise AmbiguousInputError(
            f"has {channel_count} channels; give `red_channel` and `green_channel`, from 1",
            "red_channel" if green_number else "green_channel",
        )
    red_number = red_number or (2 if channel_count == 2 and green_number == 1 else 1)
    green_number = green_number or (2 if red_number == 1 else 1)
    if max(red_number, green_number) > channel_count or red_number == green_number:
        raise InputError(
            f"has {channel_count} channels, so `red_channel` cannot be {red_number} with "
            f"`green_channel` {green_number}; give two different channels"
        )
    if re.search(_INDICATOR_PATTERN, name := names.get(red_number, ""), re.IGNORECASE):
        raise AmbiguousInputError(
            f"calls channel {red_number} {name!r}; set `red_channel` to the reference channel",
            "red_channel",
        )
    return red_number - 1, green_number - 1


def _match_channel(
    names: dict[int, str], patterns: tuple[str, ...], excluded_number: int | None
) -> int | None:
    """Return the number of the only channel whose name matches the first pattern that any does."""
    for pattern in patterns:
        numbers = [
            number
            for number, name in names.items()
            if number != excluded_number and re.search(pattern, name, re.IGNORECASE)
        ]
        if numbers:
            return numbers[0] if len(numbers) == 1 else None
    return None
