"""Fig. 6: one animal's velocity, activity and loss over time, and every animal's loss by state."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.analysis.contrasts import compare_windows
from dynacomp.analysis.samples import compute_window_means, pool_fictive_states
from dynacomp.core.labels import format_indicator
from dynacomp.core.metadata import TraceMetadata
from dynacomp.core.scores import LOSS
from dynacomp.core.tables import Analysis
from dynacomp.core.text_formatting import format_count
from dynacomp.papers.li.figures.activity import draw_heat_maps, mask_interpolated_values
from dynacomp.papers.li.figures.state_boxes import (
    MAX_NARROW_PANEL_STATES,
    build_state_panels,
    draw_state_panels,
)
from dynacomp.plotting import marks, style
from dynacomp.plotting.notes import describe_tests
from dynacomp.plotting.page import Page


def plot_locomotion(
    analysis: Analysis, recording_name: str, traces: xr.Dataset, labels: xr.Dataset
) -> style.Plot:
    """Plot Fig. 6. Panels a to c show the `traces` and state `labels` of `recording_name`."""
    fits = pool_fictive_states(analysis.select_primary("windows", "indicator", "latent_dim"))
    primary_fits = pool_fictive_states(analysis.select_primary("windows"))
    windows = compute_window_means(primary_fits, LOSS.name)
    tests = compare_windows(windows, LOSS.name)
    tests = tests[tests["comparison"] == "states"]
    indicator, latent_dim = (
        analysis.primary_analysis["indicator"],
        analysis.primary_analysis["latent_dim"],
    )
    title = f"{format_indicator(indicator)}, {format_count(latent_dim, 'dimension')}"
    panels = build_state_panels(title, windows, tests, sorted(primary_fits["group"].unique()))
    colours = marks.assign_state_colours([*fits["state"].unique(), *np.unique(labels["state"])])
    is_side_by_side = len(panels) == 1 and len(colours) <= MAX_NARROW_PANEL_STATES

    page = Page(style.PAGE_IN, fits["simulated"].any())
    top_offset = page.height
    right_margin = 3.3 if is_side_by_side else 0.9
    [velocity_axes] = page.add_row(1, 0.75, right=right_margin, below=0.05)
    [activity_axes] = page.add_row(1, 1.35, right=right_margin, below=0.05)
    [loss_axes] = page.add_row(1, 0.9, right=right_margin)
    velocity_table = marks.draw_behaviour(velocity_axes, labels, colours)
    units = TraceMetadata.from_dataset(traces).units
    draw_heat_maps([activity_axes], [mask_interpolated_values(traces)], [None], units)
    loss_table = _draw_loss_over_time(loss_axes, fits[fits["recording"] == recording_name])
    for axes, letter in zip((velocity_axes, activity_axes, loss_axes), "abc", strict=True):
        style.set_panel_letter(axes, letter)
        axes.set(xlim=activity_axes.get_xlim(), xlabel="Time (s)" if axes is loss_axes else "")
        axes.tick_params(labelbottom=axes is loss_axes)

    row_options = {"left": 5.3, "height": 3.0, "top": top_offset} if is_side_by_side else {}
    state_table = draw_state_panels(page, panels, colours, 3, len(panels), **row_options)
    notes = [f"Panels a to c are of {recording_name}.", *describe_tests(tests)]
    tables = [velocity_table.assign(panel="a"), loss_table.assign(panel="c"), state_table]
    return style.Plot(page.figure, pd.concat(tables), notes)


def _draw_loss_over_time(axes: Axes, fits: pd.DataFrame) -> pd.DataFrame:
    """Draw one curve per latent dimension in `fits`, and return the plotted values."""
    losses = fits[LOSS.name].where(fits["status"] == "ok")
    mean_losses = losses.groupby([fits["latent_dim"], fits["centre_s"].rename("time_s")]).mean()
    table = mean_losses.reset_index()
    rows_by_dim = table.groupby("latent_dim")
    colours = mpl.colormaps["plasma"](np.linspace(0, 0.8, len(rows_by_dim)))
    for (latent_dim, rows), colour in zip(rows_by_dim, colours, strict=True):
        time, values = marks.insert_nan_at_gaps(rows["time_s"], rows[LOSS.name])
        axes.plot(time, values, ".-", color=colour, lw=0.7, ms=1, label=str(latent_dim))
    axes.set(xlabel="Time (s)", ylabel="Loss (nats)")
    marks.add_side_legend(axes, title="Dimensions", title_fontsize=6)
    return table
