"""Heat maps of neural activity: Figs. S6 and S10, and panels of Figs. 5 and 6."""

from collections.abc import Iterable
from itertools import islice
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.core.labels import UNIT_LABELS
from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.scores import LOSS
from dynacomp.core.text_formatting import format_count, format_list
from dynacomp.plotting import marks, style
from dynacomp.plotting.page import Page

MAX_RECORDINGS = 4  # in Fig. S6
ROW_HEIGHT_INCHES = 0.062  # fits a neuron's name in a font of about 4 points

type RowLabels = list[str] | None


def get_named_neurons(traces: xr.Dataset) -> list[str]:
    """Return the names of the neurons in `traces` that were identified."""
    return traces["neuron"].values[traces["named"].values].tolist()


def mask_interpolated_values(traces: xr.Dataset) -> xr.DataArray:
    """Return the activity in `traces`, with NaN where it was interpolated."""
    return traces["activity"].where(~traces["filled"])


def build_row_labels(neuron_names: Iterable[str], traces: xr.Dataset) -> list[str]:
    """Return `neuron_names`, with an empty string for each that `traces` does not identify."""
    identified_names = set(get_named_neurons(traces))
    return [name if name in identified_names else "" for name in neuron_names]


def draw_heat_maps(
    axes_list: list[Axes], activities: list[xr.DataArray], row_labels: list[RowLabels], units: str
) -> None:
    """Draw `activities` (time, neuron) on one colour scale, with a colour bar beside the last."""
    colour_limits = marks.compute_colour_limits(*activities)
    for axes, activity, labels in zip(axes_list, activities, row_labels, strict=True):
        time = activity["time"].values
        image = marks.draw_heat_map(axes, time, activity.values, labels, colour_limits)
    marks.draw_colour_bar(axes_list[-1], image, f"Activity ({UNIT_LABELS[units]})")


def plot_named_neurons(
    recordings: Iterable[tuple[str, xr.Dataset]], simulated_names: set[str]
) -> style.Plot:
    """Plot Fig. S6 from the first `MAX_RECORDINGS` (name, traces) pairs with named neurons.

    All panels have the same rows. A row is blank if the recording does not have that neuron.
    """
    candidates = ((name, traces) for name, traces in recordings if get_named_neurons(traces))
    traces_by_name = dict(islice(candidates, MAX_RECORDINGS))
    if not traces_by_name:
        raise style.NoDataError("no recording has named neurons")
    examples = list(traces_by_name.values())
    all_names = pd.Series([name for traces in examples for name in get_named_neurons(traces)])
    name_counts = all_names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    neuron_names = sorted(name_counts.index[: marks.MAX_NAMES])
    activities = [
        mask_interpolated_values(traces)
        .sel(neuron=get_named_neurons(traces))
        .reindex(neuron=neuron_names)
        for traces in examples
    ]
    width = style.PAGE_IN if len(examples) > 1 else style.COLUMN_IN
    height = max(1.8, ROW_HEIGHT_INCHES * len(neuron_names))
    page = Page(width, not simulated_names.isdisjoint(traces_by_name))
    axes_list = page.add_row(len(examples), height, gap=0.45, right=0.55)
    row_labels: list[RowLabels] = [build_row_labels(neuron_names, traces) for traces in examples]
    draw_heat_maps(axes_list, activities, row_labels, TraceMetadata.from_dataset(examples[0]).units)
    for index, axes in enumerate(axes_list):
        axes.set_ylabel("")
        style.set_panel_letter(axes, marks.format_panel_letter(index))
    tables = [
        _tabulate_activity(activity[:: ceil(len(activity) / marks.MAX_COLUMNS)], name)
        for name, activity in zip(traces_by_name, activities, strict=True)
    ]
    notes = [f"From the left: {format_list(traces_by_name)}."]
    return style.Plot(page.figure, pd.concat(tables), notes)


def plot_reconstructions(
    window: xr.Dataset,
    fits_by_dim: dict[int, xr.Dataset],
    recording_name: str,
    simulated_names: set[str],
) -> style.Plot:
    """Plot Fig. S10: `window` beside its reconstruction at each latent dimension."""
    activities = {"Recorded": window["activity"]}
    for latent_dim, fit_result in fits_by_dim.items():
        status = fit_result["status"].item()
        if status == "ok":
            subtitle = f"loss {fit_result[LOSS.name].item():.3g}"
        else:
            subtitle = status.replace("_", " ")
        title = f"{format_count(latent_dim, 'dimension')}\n{subtitle}"
        activities[title] = window["activity"].copy(data=fit_result["reconstruction"].values[0])
    page = Page(style.PAGE_IN, recording_name in simulated_names)
    axes_list = page.add_row(len(activities), 2, gap=0.12, right=0.55, above=0.36)
    units = TraceMetadata.from_dataset(window).units
    draw_heat_maps(axes_list, list(activities.values()), [None] * len(activities), units)
    for axes, title in zip(axes_list, activities, strict=True):
        axes.set_title(title)
    for axes in axes_list[1:]:
        axes.set(yticks=[], ylabel="")
    tables = [
        _tabulate_activity(activity, title.partition("\n")[0])
        for title, activity in activities.items()
    ]
    notes = [f"It is the middle window of {recording_name}."]
    return style.Plot(page.figure, pd.concat(tables), notes)


def _tabulate_activity(activity: xr.DataArray, panel_name: str) -> pd.DataFrame:
    """Return `activity` with one row per frame and one column per neuron."""
    columns = [f"neuron {name}" for name in activity["neuron"].values]
    table = pd.DataFrame(np.round(activity.values.astype(float), 5), columns=columns)
    return pd.DataFrame({"panel": panel_name, "time_s": activity["time"].values}).join(table)
