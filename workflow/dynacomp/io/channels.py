"""Pairing of green and red channels, from the columns of one table or from two files."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dynacomp.core.neuron_classes import get_neuron_class, is_worm_neuron
from dynacomp.core.timestamps import estimate_frame_interval
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.tables.cells import normalize_key
from dynacomp.io.traces import Traces

_GREEN_PATTERN = r"green|grn|j?gcamp(\d[smf])?|e?gfp"
_RED_PATTERN = (
    r"red|(tag|m)?rfp(-t)?|m?cherry|(td)?tomato|tdt|m?scarlet(-i)?|dsred|m?neptune|m?kate|m?ruby"
    r"|ref(erence)?"
)
_COLOUR_PATTERN = f"{_GREEN_PATTERN}|{_RED_PATTERN}"
_NUMBERED_CHANNEL_PATTERN = r"(ch|chan|channel|pmt)[ _]?\d"
_LOCATION_PATTERN = r"(plane|z|shank|probe|fov)[ _]?\d+"
# One token of a column name. A colour may directly follow capitals, as in AVALRed and AVALr.
_TOKEN_PATTERN = re.compile(
    rf"(?i:gcamp[6-8](?=[\W_]+\d)|(?:{_COLOUR_PATTERN})(?![a-z])|{_NUMBERED_CHANNEL_PATTERN}(?!\d)"
    rf"|{_LOCATION_PATTERN}|\d{{3}} ?nm)|[A-Z]+(?=Green|Red)|[A-Z]{{2,}}(?=[gr]$)|[^\W\d_]+|\d+"
)
_NUMBERED_CELL_PATTERN = r"(?i)(cell|neuron|roi|unit)[ _]?\d+"
_GREEN_WAVELENGTHS_NM = range(450, 541)
_RED_WAVELENGTHS_NM = range(541, 701)
_ANATOMICAL_TAG_PAIRS = ({"l", "r"}, {"left", "right"}, {"d", "v"})


class ChannelPairs(NamedTuple):
    """Neuron names, with the indices of each neuron's green and red columns."""

    names: list[str]
    green: list[int]
    red: list[int]


class _TaggedColumn(NamedTuple):
    """A column whose name consists of a tag, such as `red`, and a stem, such as `AVAL`."""

    stem: str
    column_index: int


type _ColumnsByStem = dict[str, _TaggedColumn]  # keyed by the normalized stem


def pair_columns(
    names: list[str], red_channel: int | None, could_be_raw: bool
) -> ChannelPairs | None:
    """Pair the `names` that differ only in a tag; return None if they form a single channel.

    The tags identify the red channel, or else `red_channel` must. If the values are positive
    (`could_be_raw`), any two tags count as channels, since neurons are unlikely to pair by chance.
    """
    base_names = [name.removesuffix(".1") for name in names]  # pandas adds this to a duplicate
    if {*Counter(base_names).values()} == {2} and all(base_names):
        last_indices = {name: index for index, name in enumerate(base_names)}
        names = [
            f"{name} ch{2 if last_indices[name] == index else 1}"
            for index, name in enumerate(base_names)
        ]
    columns_by_tag = _group_columns_by_tag(names)
    frequent_tags = [tag for tag, group in columns_by_tag.items() if 4 * len(group) >= len(names)]
    tag_pairs = [
        (first_tag, second_tag)
        for first_tag, second_tag in combinations(sorted(frequent_tags), 2)
        if {first_tag, second_tag} not in _ANATOMICAL_TAG_PAIRS
        and columns_by_tag[first_tag].keys() & columns_by_tag[second_tag].keys()
    ]
    if colour_pairs := [ordered for tags in tag_pairs if (ordered := _order_by_colour(*tags))]:
        green_tag, red_tag = max(
            colour_pairs, key=lambda tags: (all(tags), len(columns_by_tag[tags[0]]))
        )
        pairs = _build_pairs(columns_by_tag[green_tag], columns_by_tag[red_tag], names)
        named_red_channel = 1 if pairs.red[0] < pairs.green[0] else 2
        if red_channel not in (None, named_red_channel):
            raise InputError(
                f"`red_channel` is {red_channel}, but the name of {names[pairs.red[0]]} shows that "
                f"channel {named_red_channel} is red; leave `red_channel` empty"
            )
        return pairs
    for tags in sorted(tag_pairs, key=lambda tags: -len(columns_by_tag[tags[0]])):
        first_columns, second_columns = (columns_by_tag[tag] for tag in tags)
        if not tags[0]:  # one channel has no tag, as with AVAL and AVAL_bg
            first_columns = {
                key: column for key, column in first_columns.items() if key in second_columns
            }
        if not _could_be_channels(
            tags, first_columns, second_columns, names, could_be_raw, bool(red_channel)
        ):
            continue
        if red_channel == 1:
            return _build_pairs(second_columns, first_columns, names)
        if red_channel == 2:
            return _build_pairs(first_columns, second_columns, names)
        key = next(key for key in first_columns if key in second_columns)
        first_name, second_name = (
            names[first_columns[key].column_index],
            names[second_columns[key].column_index],
        )
        raise AmbiguousInputError(
            f"its columns come in pairs, such as {first_name} and {second_name}, like two "
            f"channels; set `red_channel` to 1 if {first_name} is the red one, or to 2 if "
            f"{second_name} is. If they are not green and red, choose the columns with `keep` "
            "(`*` for all)",
            "red_channel",
        )
    return None


def _could_be_channels(
    tags: tuple[str, str],
    first_columns: _ColumnsByStem,
    second_columns: _ColumnsByStem,
    names: list[str],
    could_be_raw: bool,
    has_red_channel: bool,
) -> bool:
    """Test two groups of columns. With `has_red_channel` from the sheet, less evidence suffices."""
    if all(re.fullmatch(_NUMBERED_CHANNEL_PATTERN, tag) for tag in tags):
        common_stems = (first_columns.keys() & second_columns.keys()) - {""}
        is_single_pair = bool(common_stems) and could_be_raw and len(names) == 2
        return has_red_channel or len(common_stems) > 1 or is_single_pair
    if (
        any(re.search(_LOCATION_PATTERN, tag) for tag in tags)
        or first_columns.keys() != second_columns.keys()
    ):
        return False
    if all(map(get_neuron_class, names)):
        return False
    has_colour_tag = any(re.fullmatch(_COLOUR_PATTERN, tag) for tag in tags)
    has_neuron_stems = all(
        is_worm_neuron(stem)
        or (re.fullmatch(_NUMBERED_CELL_PATTERN, stem) and names[column_index].startswith(stem))
        for stem, column_index in second_columns.values()
    )
    if has_colour_tag or has_neuron_stems:
        has_enough_pairs = len(first_columns) > 1
    else:
        has_enough_pairs = could_be_raw and len(first_columns) > 2
    return (has_red_channel or has_enough_pairs) and 2 * len(first_columns) > 0.6 * len(names)


def _group_columns_by_tag(names: list[str]) -> dict[str, _ColumnsByStem]:
    """Index the columns by every token, prefix and suffix of `names`, and by the empty tag."""
    columns_by_tag: dict[str, _ColumnsByStem] = defaultdict(dict)
    for column_index, full_name in enumerate(names):
        name = re.sub(r"(?i)(?<![a-z])raw(?![a-z])", "", full_name)
        token_spans = [token.span() for token in _TOKEN_PATTERN.finditer(name)]
        affix_spans = [
            span for start, stop in token_spans[1:-1] for span in ((0, stop), (start, len(name)))
        ]
        for start, stop in [(0, 0), *token_spans, *affix_spans]:
            tag = name[start:stop].casefold()
            stem = (name[:start].rstrip(" _-.:([") + name[stop:]).strip(" _-.:()[]")
            columns_by_tag[tag].setdefault(normalize_key(stem), _TaggedColumn(stem, column_index))
    return columns_by_tag


def _order_by_colour(first_tag: str, second_tag: str) -> tuple[str, str] | None:
    """Return the tags as (green, red), or None if they do not indicate these colours."""
    for green, red in ((first_tag, second_tag), (second_tag, first_tag)):
        is_green_name = re.fullmatch(rf"{_GREEN_PATTERN}|gcamp\d|sig(nal)?|", green)
        has_colour_names = is_green_name and re.fullmatch(_RED_PATTERN, red)
        has_wavelengths = (
            _parse_wavelength_nm(green) in _GREEN_WAVELENGTHS_NM
            and _parse_wavelength_nm(red) in _RED_WAVELENGTHS_NM
        )
        if has_colour_names or has_wavelengths or (green, red) == ("g", "r"):
            return green, red
    return None


def _parse_wavelength_nm(tag: str) -> int:
    return int(match[1]) if (match := re.fullmatch(r"(\d{3}) ?(nm)?", tag)) else 0


def _build_pairs(green: _ColumnsByStem, red: _ColumnsByStem, names: list[str]) -> ChannelPairs:
    red_indices = {column.column_index for column in red.values()}
    # The empty tag matches every column. An untagged column is green only if it has a red one.
    if any(column.column_index in red_indices for column in green.values()):
        green = {key: column for key, column in green.items() if key in red}
    if unpaired_keys := green.keys() ^ red.keys():
        unpaired_name = names[(green | red)[min(unpaired_keys)].column_index]
        raise InputError(
            f"has {len(green)} green and {len(red)} red columns, and {unpaired_name} has no "
            "partner; add the missing column, or list this one in `drop`"
        )
    return ChannelPairs(
        [column.stem for column in green.values()],
        [column.column_index for column in green.values()],
        [red[key].column_index for key in green],
    )


def attach_red_channel(green: Traces, red: Traces, red_path: Path) -> Traces:
    """Return `green` with `red` (read from `red_path`) attached in the same neuron order."""
    if green.values.shape != red.values.shape:
        raise InputError(
            f"has {len(green.values)} frames of {green.values.shape[1]} neurons, but its red "
            f"channel {red_path} has {len(red.values)} of {red.values.shape[1]}; the shapes must "
            "be equal"
        )
    if green.time is not None and red.time is not None:
        has_time = np.isfinite(green.time)
        tolerance = 0.75 * estimate_frame_interval(green.time[has_time])
        is_aligned = np.abs(green.time - red.time)[has_time] <= tolerance
        for frame_index in np.flatnonzero(has_time)[~is_aligned][:1]:
            raise InputError(
                f"frame {frame_index + 1} is at {green.time[frame_index]:.10g} s, but at "
                f"{red.time[frame_index]:.10g} s in the red channel {red_path}; "
                "both channels must have the same times"
            )
    red_order = _match_red_columns(green.names or [], red.names or [], red_path)
    return replace(green, red=red.values[:, red_order], notes=green.notes + red.notes)


def _match_red_columns(
    green_names: list[str], red_names: list[str], red_path: Path
) -> slice | list[int]:
    """Match columns by name without colour tags, or by index if the files share no name."""
    green_stems = [_strip_colour_tags(name) for name in green_names]
    red_stems = [_strip_colour_tags(name) for name in red_names]
    if green_stems == red_stems or not {*green_stems} & {*red_stems}:
        return slice(None)
    red_indices = {stem: index for index, stem in enumerate(red_stems)}
    if red_indices.keys() != {*green_stems} or len(red_indices) < len(red_stems):
        unmatched = sorted(red_indices.keys() ^ {*green_stems})[:6]
        raise InputError(
            f"its neurons and those of its red channel {red_path} do not pair up: {unmatched}; "
            "use the same names in both files"
        )
    return [red_indices[stem] for stem in green_stems]


def _strip_colour_tags(name: str) -> str:
    tokens = (match[0].casefold() for match in _TOKEN_PATTERN.finditer(name))
    return " ".join(token for token in tokens if not re.fullmatch(_COLOUR_PATTERN, token))
