"""Fig. 2a-b: examples of the Lorenz system and of cellular automata."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from dynacomp.papers.li.figures.lorenz import RHO_COLOURS, RHO_SYMBOL
from dynacomp.papers.li.figures.simulation_panels import (
    MosaicFigure,
    draw_automaton_run,
    draw_lorenz_trajectory,
)
from dynacomp.plotting import style

REGIME_BY_PANEL = {"a": (20.0, "Stable fixed point"), "a2": (28.0, "Strange attractor")}
RULE_BY_PANEL = {"b": 0, "b2": 90}


def plot_model_systems(lorenz_runs: xr.Dataset, automata_runs: xr.Dataset) -> style.Plot:
    """Plot Fig. 2a from `lorenz_runs`, and Fig. 2b from `automata_runs`."""
    layout = [
        [*REGIME_BY_PANEL, *RULE_BY_PANEL],
        [*REGIME_BY_PANEL, *(f"{panel}_run" for panel in RULE_BY_PANEL)],
    ]
    mosaic = MosaicFigure(
        style.PAGE_IN, 2.7, layout, height_ratios=[1, 9], width_ratios=[3, 3, 2, 2]
    )
    for panel, (rho, title) in REGIME_BY_PANEL.items():
        table = draw_lorenz_trajectory(mosaic.axes[panel], lorenz_runs, rho, 0, RHO_COLOURS[rho])
        mosaic.finalize_panel(panel, table, f"{title}, {RHO_SYMBOL} = {rho:g}")
    cropped_runs = automata_runs.isel(time=slice(44), channel=slice(31))
    for panel, rule in RULE_BY_PANEL.items():
        _draw_rule_table(mosaic.axes[panel], rule)
        table = draw_automaton_run(mosaic.axes[f"{panel}_run"], cropped_runs, rule=rule)
        mosaic.finalize_panel(f"{panel}_run", table, xlabel="Cell", ylabel="← Time")
    style.set_panel_letter(mosaic.axes["b"], "b")
    return mosaic.to_plot()


def _draw_rule_table(axes: Axes, rule: int) -> None:
    """Draw each of the eight neighbourhoods above the state that `rule` maps it to."""
    cells = np.full((2, 8, 4), np.nan)
    for index, neighbourhood in enumerate(range(7, -1, -1)):
        cells[0, index, :3] = [neighbourhood >> bit & 1 for bit in (2, 1, 0)]
        cells[1, index, 1] = rule >> neighbourhood & 1
    image = cells.reshape(2, -1)[::-1, :-1]
    axes.pcolor(image, cmap="binary", vmin=0, vmax=1, ec=style.GREY, lw=0.3, clip_on=False)
    axes.set(title=f"Rule {rule}", aspect="equal")
    axes.set_axis_off()
