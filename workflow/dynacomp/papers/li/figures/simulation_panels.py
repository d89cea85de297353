"""Layout, summaries and example panels that the figures of simulated systems share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.core.scores import SCORES, ScoreName
from dynacomp.plotting import marks, style

MSE_LABEL = SCORES[ScoreName.MSE].label
UNEXPLAINED_COLUMN = "unexplained"


class MosaicFigure:
    """A `subplot_mosaic` figure of simulated data that collects each panel's plotted values."""

    def __init__(
        self, width_inches: float, height_inches: float, layout: list[Any], **mosaic_options: Any
    ) -> None:
        self.figure = style.create_figure(width_inches, height_inches, simulated=True)
        self.axes: dict[Any, Axes] = self.figure.subplot_mosaic(layout, **mosaic_options)
        self._tables: list[pd.DataFrame] = []

    def share_y_axis(self, panels: Sequence[str]) -> None:
        """Share the y axis of `panels`, with tick labels on the first. Call this before drawing."""
        for panel in panels[1:]:
            self.axes[panel].sharey(self.axes[panels[0]])
            self.axes[panel].tick_params(labelleft=False)

    def finalize_panel(
        self, panel: str, table: pd.DataFrame, title: str = "", **axis_labels: Any
    ) -> None:
        """Label `panel`, and store `table` as its plotted values.

        Only a one-letter name is drawn, so `a`, `a2` and `a3` appear as a single panel `a`.
        """
        axes = self.axes[panel]
        axes.set(title=title, **axis_labels)
        if len(panel) == 1 and len(self.axes) > 1:
            style.set_panel_letter(axes, panel)
        if table.empty:
            marks.draw_placeholder(axes, "not in\nthis grid")
        else:
            self._tables.append(pd.DataFrame({"panel": panel[0]}, table.index).join(table))

    def to_plot(self) -> style.Plot:
        """Return the figure, with the plotted values of all panels in one table."""
        tables = self._tables or [pd.DataFrame(columns=["panel"])]
        return style.Plot(self.figure, pd.concat(tables, ignore_index=True))


def compute_mean_and_sem(
    fits: pd.DataFrame, key_columns: list[str], unit_column: str, measure: str
) -> pd.DataFrame:
    """Return the mean and standard error of `measure` over `unit_column`, by `key_columns`."""
    unit_means = fits.groupby([*key_columns, unit_column])[measure].mean()
    summary = unit_means.groupby(key_columns).agg(["mean", "sem", "count"]).reset_index()
    return summary.assign(measure=str(measure))


def add_unexplained_fraction(fits: pd.DataFrame) -> pd.DataFrame:
    """Return `fits` with `UNEXPLAINED_COLUMN`: mse over variance, or 0 for a constant run."""
    variance = fits[ScoreName.VARIANCE]
    fraction = (fits[ScoreName.MSE] / variance).where(variance > 0, 0)
    return fits.assign(**{UNEXPLAINED_COLUMN: fraction})


def draw_legend(axes: Axes) -> None:
    """Draw a legend if `axes` has any curve with error bars."""
    if axes.containers:
        axes.legend()


def draw_lorenz_trajectory(
    axes: Axes, runs: xr.Dataset, rho: float, noise: float, colour: str
) -> pd.DataFrame:
    """Draw a trajectory in grey and its analysed frames in `colour`. Return the plotted values."""
    trajectory = runs["example"].sel(regime=rho, level=noise).to_pandas()
    trajectory = trajectory.rename_axis(index="time", columns=None)
    is_analysed = trajectory.index >= float(runs["time"][0])
    axes.plot(trajectory["x"], trajectory["z"], color=style.GREY, lw=0.3, alpha=0.6)
    axes.plot(trajectory["x"][is_analysed], trajectory["z"][is_analysed], color=colour, lw=0.7)
    axes.set(xlabel="x", ylabel="z")
    return trajectory.reset_index().assign(rho=rho, noise=noise, analysed=is_analysed)


def draw_automaton_run(axes: Axes, runs: xr.Dataset, **coordinates: int) -> pd.DataFrame:
    """Draw the first of `runs` that matches `coordinates`, with live cells black and time downward.

    Return the plotted values, or an empty table if no run matches.
    """
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    is_match = np.all([runs[name] == value for name, value in coordinates.items()], axis=0)
    if not is_match.any():
        return pd.DataFrame()
    cells = runs["state"].values[is_match.argmax()]
    axes.imshow(cells, cmap="binary", vmin=0, vmax=1, interpolation="none")
    text_rows = ["".join(row) for row in np.where(cells, "#", ".")]
    return pd.DataFrame(coordinates | {"frame": range(len(cells)), "cells": text_rows})
