"""Fig. 2: the variance of posture that modes of tangent angles and modes of pixels capture."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.ticker import PercentFormatter

from dynacomp.papers.stephens.figures.source_data import build_long_table
from dynacomp.plotting import style
from dynacomp.plotting.marks import shorten_label


def plot_eigenworms(worms: Sequence[xr.Dataset]) -> style.Plot:
    """Plot Fig. 2 from `worms`, which are results of `posture_modes`. The first is the example."""
    figure = style.create_figure(
        style.PAGE_IN, 3.8, simulated=any(worm.simulated for worm in worms)
    )
    panels = figure.subplot_mosaic("A12DD;B34DD", width_ratios=[1.5, 1, 1, 1, 1])
    for panel, letter in zip("AB1D", "ABCD", strict=True):
        style.set_panel_letter(panels[panel], letter)
    example = worms[0]
    arc_length = np.linspace(0, 1, example.sizes["angle"])
    panels["A"].imshow(example["example_image"], cmap="gray_r")
    panels["A"].plot(*example["example_centerline"].T, color=style.ORANGE)
    panels["A"].set(xticks=[], yticks=[], xlabel=f"{shorten_label(example.attrs['name'])}, aligned")
    panels["A"].spines[:].set_visible(False)
    panels["B"].plot(arc_length, example["example_angles"], color=style.BLACK)
    panels["B"].set(xlabel="s (head to tail)", ylabel="tangent angle (rad)")

    plotted_arrays, variance_axes = [], panels["D"]
    for worm, colour in zip(worms, cycle(style.PALETTE)):
        modes, short_name = worm["eigenworms"][:4], shorten_label(worm.attrs["name"], 14)
        # The sign of a mode is arbitrary, so match it to the example's.
        dot_products = (modes.values * example["eigenworms"].values[:4]).sum(axis=1)
        modes = modes * np.where(dot_products < 0, -1, 1)[:, None]
        for mode_number, mode in enumerate(modes, start=1):
            mode_axes = panels[str(mode_number)]
            mode_axes.plot(arc_length, mode, color=colour)
            mode_axes.set(title=f"mode {mode_number}", xlabel="s", yticks=[0])
        angle_fractions, pixel_fractions = worm["captured"], worm["image_captured"]
        label = f"{short_name}: angles"
        variance_axes.plot(worm["modes"], angle_fractions, "o-", color=colour, ms=2, label=label)
        label = f"{short_name}: {worm.images}"
        variance_axes.plot(worm["image_modes"], pixel_fractions, "--", color=colour, label=label)
        for array in (modes, angle_fractions, pixel_fractions):
            plotted_arrays.append(array.assign_coords(worm=worm.attrs["name"]))
    variance_axes.axhline(0.95, color=style.GREY, lw=0.5)
    variance_axes.axvline(4, color=style.GREY, lw=0.5)
    style.set_log_scale(variance_axes, "x")
    variance_axes.yaxis.set_major_formatter(PercentFormatter(1))
    variance_axes.set(xlabel="modes", ylabel="variance captured", ylim=(0, 1.02))
    variance_axes.legend(
        loc="lower right", fontsize=6, frameon=True, edgecolor="none", framealpha=1
    )
    return style.Plot(figure, build_long_table(plotted_arrays))
