"""The Results table of ImageJ and Fiji, which has several measurements per region (ROI)."""

import re
from dataclasses import replace

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.tables.table import Table
from dynacomp.io.units import TIME_PATTERN

# Measurements that are proportional to a region's intensity, in decreasing order of priority.
_INTENSITY_MEASUREMENTS = ("Mean", "RawIntDen", "IntDen", "Median")
# ResultsTable.defaultHeadings. Multi Measure appends a region's number or name: Area1, Mean(AVAL).
_HEADING_PATTERN = re.compile(
    r"(Area|Mean|StdDev|Mode|Min|Max|B?[XY]M?|Perim\.?|Width|Height|Major|Minor|Angle|Circ\.?"
    r"|Feret(?:X|Y|Angle)?|(?:Raw)?IntDen|Median|Skew|Kurt|%Area|Ch|Slice|Frame|MinFeret|AR|Round"
    r"|Solidity|M(?:in|ax)Thr|Label|Group|Length)(\d+|\(.+\))?",
    re.IGNORECASE,
)
_MAX_INTERLEAVING_PERIOD = 500  # rows


def extract_imagej_intensities(table: Table, notes: list[str]) -> Table:
    """Reduce a Results `table` to one intensity column per region; return any other unchanged."""
    headings = {
        column: match
        for column, name in enumerate(table.names)
        if (match := _HEADING_PATTERN.fullmatch(name))
    }
    measurements = {match[1].casefold() for match in headings.values()}
    intensity = next((m for m in _INTENSITY_MEASUREMENTS if m.casefold() in measurements), None)
    is_results_table = 2 * len(headings) >= len(table.names) and (
        len(measurements - {"frame", "label", "x", "y"}) > 1
        or len(headings) > 1
        or not table.names[0]
    )
    if intensity is None or not is_results_table:
        return table

    def find_measurements(*names: str) -> list[int]:
        return [column for column, match in headings.items() if match[1].casefold() in names]

    def find_first_varying(*names: str) -> list[int]:
        return [c for c in find_measurements(*names) if np.nanstd(table.values[:, c]) > 0][:1]

    for column in headings.keys() - find_measurements("label", "group"):
        table.get_numbers(column)  # raises if there is a row of units
    region_columns, names = find_measurements(intensity.casefold()), list(table.names)
    for column in region_columns:
        if (suffix := headings[column][2] or "").startswith("("):
            names[column] = suffix[1:-1]
    frame_columns, channel_columns = find_first_varying("frame", "slice"), find_first_varying("ch")
    for column in frame_columns:
        names[column] = "frame"
    other_columns = [column for column, name in enumerate(names) if column not in headings and name]
    if dropped_count := len(headings) - len([*region_columns, *frame_columns, *channel_columns]):
        notes.append(f"took ImageJ's {intensity}, and left out {dropped_count} other columns")
    table = replace(table, names=names)
    if channel_columns:
        return _pivot_channels(table, channel_columns[0], region_columns, notes)
    is_single_column = len(region_columns) == 1
    if (
        frame_columns
        and is_single_column
        and (np.diff(table.values[:, frame_columns[0]]) <= 0).any()
    ):
        return _pivot_regions(table, frame_columns[0], region_columns[0])
    # A region has a constant area, so different areas belong to different regions.
    areas = table.values[table.get_nonempty_mask()][:, find_measurements("area")[:1]]
    has_mixed_regions = is_single_column and len(np.unique(areas)) > 1
    has_time_axis = frame_columns or table.find_columns(TIME_PATTERN)
    if not has_time_axis and (
        has_mixed_regions or _is_interleaved(table.values[:, region_columns])
    ):
        raise InputError(
            "is from ImageJ, and its rows seem to be of several regions or channels; in "
            "Multi Measure, tick 'One row per slice', and measure each channel separately"
        )
    return table.select_columns(sorted([*region_columns, *frame_columns, *other_columns]))


def _pivot_channels(
    table: Table, channel_column: int, region_columns: list[int], notes: list[str]
) -> Table:
    """Convert one row per channel and frame to one column per channel and region."""
    channels = table.values[:, channel_column]
    row_masks = {
        channel: channels == channel for channel in np.unique(channels[table.get_nonempty_mask()])
    }
    first_channel = table.values[row_masks[min(row_masks)]][:, region_columns]
    if len({mask.sum() for mask in row_masks.values()}) > 1 or _is_interleaved(first_channel):
        raise InputError(
            f"is from ImageJ, but by its column {table.names[channel_column]} it does not have one "
            "row per channel and frame; measure each channel separately"
        )
    notes.append(f"ImageJ's rows take {len(row_masks)} channels in turn")
    names = [
        f"{table.names[column]} ch{channel:g}" for channel in row_masks for column in region_columns
    ]
    values = np.hstack([table.values[mask][:, region_columns] for mask in row_masks.values()])
    return Table.from_array(table.path, names, values)


def _pivot_regions(table: Table, frame_column: int, intensity_column: int) -> Table:
    """Convert one row per region and frame to columns, assuming a constant order of regions."""
    nonempty_rows = table.values[table.get_nonempty_mask()]
    frames, intensities = nonempty_rows[:, [frame_column, intensity_column]].T
    frame_numbers, region_counts = np.unique(frames, return_counts=True)
    if region_counts.min() != region_counts.max():
        raise InputError(
            f"is from ImageJ, but its frames have {region_counts.min()} to {region_counts.max()} "
            "regions; measure the same regions in every frame"
        )
    values = intensities[np.argsort(frames, kind="stable")].reshape(len(frame_numbers), -1)
    names = ["frame", *(str(index + 1) for index in range(region_counts[0]))]
    return Table.from_array(table.path, names, np.column_stack([frame_numbers, values]))


def _is_interleaved(values: np.ndarray) -> bool:
    """Return whether the rows of `values` differ much less at some lag than at lag 1."""
    sample = np.nan_to_num(values[: 20 * _MAX_INTERLEAVING_PERIOD, :8])
    lags = range(1, min(len(sample) // 8, _MAX_INTERLEAVING_PERIOD) + 1)
    mean_differences = np.array([np.abs(sample[lag:] - sample[:-lag]).mean() for lag in lags])
    return bool((mean_differences < 0.75 * mean_differences[:1]).any())
