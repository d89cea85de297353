"""The quality figure of a recording: raw and corrected traces, missing values and behaviour."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.core.label_runs import list_distinct_labels
from dynacomp.core.labels import CORRECTION_LABELS, UNIT_LABELS
from dynacomp.core.metadata import LabelMetadata, RecordingMetadata, TraceMetadata
from dynacomp.core.text_formatting import format_count, format_list
from dynacomp.core.timestamps import find_gaps
from dynacomp.plotting import marks, style
from dynacomp.plotting.page import Page, measure_text_width
from dynacomp.plotting.ticks import set_ticks

_TITLE_BY_VARIABLE = {"green": "Green channel", "red": "Red channel", "activity": "Traces"}
_MAX_NAMED_CHANNELS = 24  # more names do not fit beside a heat map
MAX_TABLE_FRAMES = 100_000


def summarize_recording(recording: xr.Dataset) -> xr.Dataset:
    """Reduce each channel of `recording` to the z-scored columns of its heat map.

    `missing_fraction` is added, per frame. A long recording can then be freed.
    """
    names = [name for name in _TITLE_BY_VARIABLE if name in recording]
    _, frame_indices = marks.build_time_bins(recording["time"].values)
    is_missing = reduce(np.logical_or, (np.isnan(recording[name].values) for name in names))
    columns = {name: _zscore_frames(recording[name].values, frame_indices) for name in names}
    return _build_summary(recording, frame_indices, columns).assign(
        missing_fraction=("frame_index", is_missing.mean(axis=1))
    )


def summarize_traces(traces: xr.Dataset) -> xr.Dataset:
    """Reduce `traces` to the columns of their heat map, and the time of each outlier value."""
    time = traces["time"].values
    _, frame_indices = marks.build_time_bins(time)
    activity, is_filled = (traces[name].values[frame_indices] for name in ("activity", "filled"))
    columns = {"activity": np.where(is_filled, np.nan, activity)}
    outlier_frames = np.flatnonzero(traces["outlier"].values) // traces.sizes["neuron"]
    return _build_summary(traces, frame_indices, columns).assign(
        outlier_s=("outlier", time[outlier_frames])
    )


def _build_summary(
    dataset: xr.Dataset, frame_indices: np.ndarray, columns: dict[str, np.ndarray]
) -> xr.Dataset:
    """Return the (bin, neuron) `columns`, blank in gaps, with the neurons and attributes."""
    return xr.Dataset(
        {
            name: (("neuron", "bin"), np.where(frame_indices >= 0, values.T, np.nan))
            for name, values in columns.items()
        },
        dataset["neuron"].coords,
        dataset.attrs,
    )


def plot_quality(
    recording: xr.Dataset,
    traces: xr.Dataset,
    behaviour: xr.Dataset,
    windows: pd.DataFrame,
    simulated: bool,
    channel_noun: str,
) -> style.Plot:
    """Draw the quality figure, with caption notes on what was read and excluded.

    `recording` and `traces` are the results of `summarize_recording` and `summarize_traces`.
    `windows` has the columns `centre_s` and `reason` (for exclusion, or ""). `channel_noun` is the
    word for a channel, such as "neuron".
    """
    trace_metadata, time = TraceMetadata.from_dataset(traces), behaviour["time"].values
    raw_names = [name for name in _TITLE_BY_VARIABLE if name in recording]
    heat_maps = [
        (f"{_TITLE_BY_VARIABLE[name]}, as read", "z-score", recording[name].values)
        for name in raw_names
    ]
    observed = traces["activity"].drop_vars("named", errors="ignore")
    title = ", ".join(
        filter(None, ["As analysed", CORRECTION_LABELS.get(trace_metadata.correction)])
    )
    heat_maps += [
        (
            title,
            UNIT_LABELS[trace_metadata.units],
            observed.reindex(neuron=recording["neuron"]).values,
        )
    ]
    page = Page(style.PAGE_IN, simulated)
    heights = [
        *[1.1] * len(heat_maps),
        0.45,
        0.8 if np.isfinite(behaviour["velocity"]).any() else 0.25,
    ]
    colours = marks.assign_state_colours(list_distinct_labels(behaviour["state"].values))
    legend_width = max(0.9, measure_text_width(map(marks.shorten_label, colours)) + 0.15)
    panels = [page.add_row(1, height, right=legend_width, below=0.05)[0] for height in heights]
    panels += page.add_row(1, 0.25, right=legend_width)

    is_named = recording["named"].values if "named" in recording.coords else np.zeros(0, bool)
    shows_names = is_named.any() and len(is_named) <= _MAX_NAMED_CHANNELS
    names = np.where(is_named, recording["neuron"], "").tolist() if shows_names else None
    edges, _ = marks.build_time_bins(time)
    for axes, (title, units, values) in zip(panels, heat_maps, strict=False):
        image = marks.draw_binned_heat_map(axes, edges, values, names)
        marks.draw_colour_bar(axes, image, units)
        axes.set(title=title, ylabel=channel_noun.capitalize())
    missing_axes, state_axes, window_axes = panels[len(heat_maps) :]
    missing_fraction, is_gap = recording["missing_fraction"].values, find_gaps(time)
    rows = _select_table_rows(behaviour, missing_fraction, is_gap)
    gap_indices = rows.searchsorted(np.flatnonzero(is_gap) + 1)
    line = [np.insert(x, gap_indices, np.nan) for x in (time[rows], 100 * missing_fraction[rows])]
    missing_axes.plot(*line, color=style.BLACK, lw=0.6)
    missing_axes.set(title=f"Missing {channel_noun}s", ylabel="%")
    _mark_exclusions(missing_axes, panels[len(raw_names)], recording, traces)
    max_percent = max(100 * missing_fraction.max(), 10)
    missing_axes.set_ylim(-0.05 * max_percent, 1.05 * max_percent)
    plotted_data = marks.draw_behaviour(state_axes, behaviour, colours, rows)
    state_axes.set_title("States")
    _draw_window_centres(window_axes, windows)
    window_axes.set(xlim=panels[0].get_xlim(), xlabel="Time (s)")
    window_axes.locator_params("x", nbins=8)
    for axes in panels[:-1]:
        axes.set(xlim=window_axes.get_xlim(), xlabel="", xticks=[])
    plotted_data = plotted_data.rename(columns={"velocity": "velocity_mm_per_s"})
    notes = [*_describe_exclusions(recording, traces, behaviour, windows, channel_noun)]
    return style.Plot(page.figure, plotted_data.assign(missing_share=missing_fraction[rows]), notes)


def _select_table_rows(
    behaviour: xr.Dataset, missing_fraction: np.ndarray, is_gap: np.ndarray
) -> np.ndarray:
    """Return every frame or, in a long recording, the two ends of each run of identical rows."""
    if len(missing_fraction) <= MAX_TABLE_FRAMES:
        return np.arange(len(missing_fraction))
    velocity, states = behaviour["velocity"].values, behaviour["state"].values
    is_change = is_gap | (states[1:] != states[:-1])
    for values in (velocity, missing_fraction):
        is_change |= (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    return np.flatnonzero(np.append(True, is_change) | np.append(is_change, True))


def _zscore_frames(values: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
    """Z-score some frames of (time, channel) `values`, so that dim channels are visible."""
    subsample = pd.DataFrame(values[:: len(values) // marks.MAX_COLUMNS + 1])
    mean, std = subsample.mean().to_numpy(np.float32), subsample.std().to_numpy(np.float32)
    return (values[frame_indices] - mean) / np.where(std > 0, std, 1)


def _mark_exclusions(
    missing_axes: Axes, trace_axes: Axes, recording: xr.Dataset, traces: xr.Dataset
) -> None:
    """Mark the excluded channels on `trace_axes`, and frames and values on `missing_axes`."""
    marker_options: dict[str, Any] = {"c": style.VERMILION, "ls": "", "clip_on": False}
    excluded_rows = np.flatnonzero(~np.isin(recording["neuron"], traces["neuron"])) + 1
    trace_axes.plot(
        np.full(len(excluded_rows), 1.006),
        excluded_rows,
        marker="<",
        transform=trace_axes.get_yaxis_transform(),
        scaley=False,
        **marker_options,
    )
    marker_options["transform"] = missing_axes.get_xaxis_transform()
    if excluded_times := TraceMetadata.from_dataset(traces).left_out_frames:
        missing_axes.plot(
            excluded_times,
            np.full(len(excluded_times), 0.9),
            marker="v",
            label="frame left out",
            **marker_options,
        )
    if len(outlier_times := np.unique(traces["outlier_s"])):
        missing_axes.plot(
            outlier_times,
            np.full(len(outlier_times), 0.6),
            marker="|",
            mew=0.5,
            label="wild value",
            **marker_options,
        )
    if missing_axes.get_legend_handles_labels()[0]:
        marks.add_side_legend(missing_axes)


def _draw_window_centres(axes: Axes, windows: pd.DataFrame) -> None:
    is_excluded = windows["reason"] != ""
    axes.plot(
        windows["centre_s"][~is_excluded], np.ones((~is_excluded).sum()), "|", color=style.BLACK
    )
    axes.plot(
        windows["centre_s"][is_excluded], np.zeros(is_excluded.sum()), "x", color=style.VERMILION
    )
    set_ticks(axes.yaxis, [0, 1], ["left out", "used"])
    axes.set(ylim=(-0.6, 1.6), title="Window centres")


def _describe_exclusions(
    recording: xr.Dataset,
    traces: xr.Dataset,
    labels: xr.Dataset,
    windows: pd.DataFrame,
    channel_noun: str,
) -> Iterator[str]:
    """Yield caption sentences on what was read and what was excluded."""
    recording_metadata = RecordingMetadata.from_dataset(recording)
    trace_metadata = TraceMetadata.from_dataset(traces)
    label_metadata = LabelMetadata.from_dataset(labels)
    reason_counts = windows["reason"][windows["reason"] != ""].value_counts()
    yield (
        f"{recording_metadata.format}: {labels.sizes['time']} frames at "
        f"{trace_metadata.rate_hz:.3g} Hz. Kept {traces.sizes['neuron']} of "
        f"{recording.sizes['neuron']} {channel_noun}s and {len(windows) - reason_counts.sum()} of "
        f"{len(windows)} windows. {np.mean(labels['state'].values != ''):.0%} of frames have a "
        f"state ({label_metadata.origin})."
    )
    if label_metadata.centerline_fraction is not None:
        yield f"{label_metadata.centerline_fraction:.0%} of posture frames have a centerline."
    reason_by_channel = pd.Series(trace_metadata.left_out_neurons, dtype=str)
    for reason, names in reason_by_channel.groupby(reason_by_channel).groups.items():
        yield (
            f"Left out, {reason}: {format_count(len(names), channel_noun)} ({format_list(names)})."
        )
    if excluded_times := trace_metadata.left_out_frames:
        times = format_list(f"{time:.1f}" for time in excluded_times)
        yield f"Left out as faulty: {format_count(len(excluded_times), 'frame')} (at {times} s)."
    if outlier_count := traces.sizes["outlier"]:
        yield f"Left out as wild: {format_count(outlier_count, 'single value')}."
    yield from (
        f"Left out, {reason}: {format_count(window_count, 'window')}."
        for reason, window_count in reason_counts.items()
    )
    yield from (f"On reading: {note}." for note in recording_metadata.notes)
