"""Figs. 3, S1 and S2: the loss of each Lorenz regime, with standard errors over starts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.core.scores import ScoreName
from dynacomp.papers.li.figures.simulation_panels import (
    MSE_LABEL,
    UNEXPLAINED_COLUMN,
    MosaicFigure,
    add_unexplained_fraction,
    compute_mean_and_sem,
    draw_legend,
    draw_lorenz_trajectory,
)
from dynacomp.papers.li.settings import LORENZ_DIMS, NOISE_LEVELS, PRIMARY_NOISE, RHOS
from dynacomp.papers.li.validation_fits import select_fits
from dynacomp.plotting import marks, style
from dynacomp.reconstruction.methods.registry import METHODS
from dynacomp.reconstruction.settings import Method

RHO_SYMBOL = "\N{GREEK SMALL LETTER RHO}"
RHO_COLOURS = dict(zip(RHOS, [style.SKY, style.BLUE, style.ORANGE, style.VERMILION], strict=True))
MIN_PLOTTED_MEAN = (
    1e-6  # on the logarithmic axes, a smaller mean is clipped and drawn as a triangle
)
_Y_LABELS = {ScoreName.MSE: MSE_LABEL, UNEXPLAINED_COLUMN: "Share of variance unexplained"}


def plot_loss_by_regime(fits: pd.DataFrame, runs: xr.Dataset) -> style.Plot:
    """Plot Fig. 3: an example of each regime from `runs`, and each method's loss."""
    example_panels = ["a", "a2", "a3", "a4"]
    layout = [np.repeat(example_panels, 3).tolist(), list("bbccddeeffff")]
    mosaic = MosaicFigure(style.PAGE_IN, 4.2, layout)
    for panel, rho in zip(example_panels, RHOS, strict=True):
        axes = mosaic.axes[panel]
        table = draw_lorenz_trajectory(axes, runs, rho, PRIMARY_NOISE, RHO_COLOURS[rho])
        mosaic.finalize_panel(panel, table, f"{RHO_SYMBOL} = {rho:g}")
    mosaic.share_y_axis("bcde")
    for panel, (method, latent_dim) in zip("bcde", LORENZ_DIMS.items(), strict=True):
        method_fits = select_fits(
            fits, "lorenz", method=method, latent_dim=latent_dim, noise=PRIMARY_NOISE
        )
        table = _draw_regime_curves(mosaic.axes[panel], method_fits, "rho", ScoreName.MSE, RHOS)
        title = METHODS[method].label.replace("Latent ", "")
        y_label = MSE_LABEL if panel == "b" else ""
        mosaic.finalize_panel(panel, table, title, xlabel=RHO_SYMBOL, ylabel=y_label)
    sde_fits = select_fits(fits, "lorenz", method="latent_sde", noise=PRIMARY_NOISE)
    front_fits = sde_fits[sde_fits["rho"].isin(RHOS[2:])]
    table = _draw_regime_curves(mosaic.axes["f"], front_fits, "latent_dim", ScoreName.MSE)
    draw_legend(mosaic.axes["f"])
    mosaic.finalize_panel("f", table, "Latent SDE")
    return mosaic.to_plot()


def plot_loss_by_dimension(fits: pd.DataFrame) -> style.Plot:
    """Plot Fig. S1."""
    panel_specs: dict[str, tuple[Method, str]] = {
        "a": ("pca", UNEXPLAINED_COLUMN),
        "b": ("pca", ScoreName.MSE),
        "c": ("latent_sde", ScoreName.MSE),
    }
    mosaic = MosaicFigure(style.PAGE_IN, 2.4, [list(panel_specs)])
    for panel, (method, measure) in panel_specs.items():
        method_fits = select_fits(fits, "lorenz", method=method, noise=PRIMARY_NOISE)
        table = _draw_regime_curves(mosaic.axes[panel], method_fits, "latent_dim", measure)
        mosaic.finalize_panel(panel, table, METHODS[method].label, ylabel=_Y_LABELS[measure])
    draw_legend(mosaic.axes["a"])
    return mosaic.to_plot()


def plot_loss_by_noise(fits: pd.DataFrame) -> style.Plot:
    """Plot Fig. S2."""
    panel_specs: dict[str, tuple[Method, str]] = {
        "a": ("pca", UNEXPLAINED_COLUMN),
        "b": ("pca", ScoreName.MSE),
        "c": ("var", ScoreName.MSE),
        "d": ("latent_sde", ScoreName.MSE),
    }
    mosaic = MosaicFigure(style.PAGE_IN, 2.3, [list(panel_specs)])
    for panel, (method, measure) in panel_specs.items():
        method_fits = select_fits(fits, "lorenz", method=method, latent_dim=LORENZ_DIMS[method])
        table = _draw_regime_curves(mosaic.axes[panel], method_fits, "noise", measure, NOISE_LEVELS)
        title = METHODS[method].label
        mosaic.finalize_panel(panel, table, title, xlabel="Noise", ylabel=_Y_LABELS[measure])
    draw_legend(mosaic.axes["a"])
    return mosaic.to_plot()


def _draw_regime_curves(
    axes: Axes, fits: pd.DataFrame, x_column: str, measure: str, categories: Sequence[float] = ()
) -> pd.DataFrame:
    """Draw `measure` against `x_column`, with one curve per rho, and return the plotted values.

    The x axis shows evenly spaced `categories`, or the latent dimension if there are none.
    """
    key_columns = ["rho", "noise", "method", "latent_dim"]
    summary = compute_mean_and_sem(add_unexplained_fraction(fits), key_columns, "start", measure)
    if summary.empty:
        return summary
    for rho, points in summary.groupby("rho"):
        x_positions = points[x_column].map(categories.index) if categories else points[x_column]
        is_clipped = points["mean"] < MIN_PLOTTED_MEAN
        curve = points.assign(
            latent_dim=x_positions,
            mean=points["mean"].clip(lower=MIN_PLOTTED_MEAN),
            sem=points["sem"].mask(is_clipped),
        )
        colour = RHO_COLOURS[rho]
        marks.draw_front(axes, curve, color=colour, label=f"{RHO_SYMBOL} = {rho:g}")
        axes.plot(x_positions[is_clipped], curve["mean"][is_clipped], "v", color=colour, ms=6)
    style.set_log_scale(axes, "y")
    if categories:
        axes.set_xticks(range(len(categories)), [f"{category:g}" for category in categories])
        axes.set_xlim(-0.5, len(categories) - 0.5)
    else:
        marks.set_dimension_axis(axes, summary[x_column])
    return summary
