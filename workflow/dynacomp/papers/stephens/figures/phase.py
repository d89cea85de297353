"""Fig. 3: the dynamics of the phase of the body wave."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from dynacomp.behaviour.phase.angle import wrap_angle
from dynacomp.papers.stephens.figures.source_data import build_long_table
from dynacomp.plotting import style
from dynacomp.plotting.marks import STATE_COLOURS, draw_placeholder

_RADIANS_PER_CYCLE = 2 * np.pi
_PHASE_TICKS = [-np.pi, 0, np.pi], ["-π", "0", "π"]
_COLOUR_LIMIT_QUANTILE = 0.8  # force and noise are extreme at the highest phase velocities
_PLOTTED_VARIABLES = ["basin", "force", "noise", "survival", "phase_density", "pause_probability"]


def plot_phase_dynamics(dynamics: xr.Dataset) -> style.Plot:
    """Plot Fig. 3 from `dynamics`, a result of `phase_dynamics`."""
    figure = style.create_figure(style.PAGE_IN, 6.2, simulated=dynamics.simulated)
    panels: dict[str, Axes] = {}
    subfigures = figure.subfigures(3, squeeze=False).flat
    for subfigure, layout in zip(subfigures, ("ABC", "DE", "FGH"), strict=True):
        panels |= subfigure.subplot_mosaic(layout)
    for letter, axes in panels.items():
        style.set_panel_letter(axes, letter)
    _draw_amplitude_density(panels["A"], dynamics)
    _draw_basins(panels["B"], dynamics)
    _draw_pause_probability(panels["C"], dynamics)
    _draw_phase_density(panels["D"], dynamics.sel(source="predicted"), "Model")
    _draw_phase_density(panels["E"], dynamics.sel(source="observed"), "Worm")
    _draw_survival_curves(panels["F"], dynamics)
    force, noise = dynamics["force"], dynamics["noise"]
    force_norm = CenteredNorm(halfrange=float(abs(force).quantile(_COLOUR_LIMIT_QUANTILE)))
    _draw_field(panels["G"], force, "Force F (rad/s²)", cmap="RdBu_r", norm=force_norm)
    noise_limit = float(noise.quantile(_COLOUR_LIMIT_QUANTILE))
    _draw_field(panels["H"], noise, "Noise σ (rad/s^1.5)", vmin=0, vmax=noise_limit)
    plotted_arrays = (dynamics[name] for name in _PLOTTED_VARIABLES if name in dynamics)
    return style.Plot(figure, build_long_table(plotted_arrays))


def _draw_amplitude_density(axes: Axes, dynamics: xr.Dataset) -> None:
    a1, a2 = dynamics["amplitude"].dropna("time").values.T
    axes.hist2d(a1, a2, 50, range=[[-3, 3]] * 2, density=True, cmap="gray_r", rasterized=True)
    axes.set(xlabel="a1 (s.d.)", ylabel="a2 (s.d.)", title="Density of postures")


def _label_phase_plane(axes: Axes) -> None:
    axes.set(xlabel="φ (rad)", ylabel="dφ/dt (cycles/s)")
    axes.set_xticks(*_PHASE_TICKS)


def _draw_basins(axes: Axes, dynamics: xr.Dataset) -> None:
    """Draw the basins and attractors. Those of one state share a hue, and later ones are darker."""
    states = dynamics.attractors
    brightness = [0.7 ** states[:index].count(state) for index, state in enumerate(states)]
    colours = np.array([to_rgb(STATE_COLOURS[state]) for state in states]) * np.c_[brightness]
    cycles_per_s = dynamics["omega"] / _RADIANS_PER_CYCLE
    axes.pcolormesh(dynamics["phi"], cycles_per_s, colours[dynamics["basin"]], rasterized=True)
    orbits = dynamics["orbit"].values.transpose(0, 2, 1)
    for state, (phi, omega) in zip(states, orbits, strict=True):
        axes.plot(
            wrap_angle(phi),
            omega / _RADIANS_PER_CYCLE,
            ".",
            color="white",
            ms=7 if state == "pause" else 1.5,
            mew=0,
            rasterized=True,
        )
    _label_phase_plane(axes)
    axes.set_ylim(*cycles_per_s.values[[0, -1]])
    handles = [
        Patch(color=STATE_COLOURS[state], label=f"{states.count(state)} {state}")
        for state in sorted(set(states))
    ]
    axes.legend(
        handles=handles,
        loc="upper center",
        ncols=3,
        borderaxespad=0.1,
        frameon=True,
        fontsize=5.5,
        handlelength=0.8,
        columnspacing=0.8,
    )
    axes.set_title("Basins" if dynamics.converged else "Basins (not converged)")


def _draw_pause_probability(axes: Axes, dynamics: xr.Dataset) -> None:
    if "pause_probability" not in dynamics:
        draw_placeholder(axes, "Pauses after a stimulus:\nno stimulus times were given")
        return
    axes.plot(dynamics["stimulus_lag"], dynamics["pause_probability"], color=style.BLACK)
    axes.axvline(0, color=style.GREY, lw=0.5)
    axes.set(xlabel="time from stimulus (s)", ylabel="probability of a pause", ylim=(0, None))
    axes.set_title(f"{int(dynamics['stimuli'].max())} stimuli")


def _draw_phase_density(axes: Axes, dynamics: xr.Dataset, title: str) -> None:
    """Draw the density of the phase against the time from a reversal."""
    image = axes.pcolormesh(
        dynamics["reversal_lag"],
        dynamics["phase_bin"],
        dynamics["phase_density"].T.clip(min=0.01),
        norm=LogNorm(0.01, 1),
        rasterized=True,
    )
    colour_bar = axes.figure.colorbar(
        image, label="P(φ | t) (1/rad)", format=StrMethodFormatter("{x:g}")
    )
    colour_bar.ax.yaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=f"time from {int(dynamics['reversals']):,} reversals (s)", ylabel="φ (rad)")
    axes.set_yticks(*_PHASE_TICKS)
    axes.set_title(title)


def _draw_survival_curves(axes: Axes, dynamics: xr.Dataset) -> None:
    for source, colour in (("observed", style.BLACK), ("predicted", style.VERMILION)):
        mean_s, ci_low_s, ci_high_s = dynamics.attrs[f"{source}_wait_s"]
        label = f"{source} {mean_s:.3g} s ({ci_low_s:.3g} to {ci_high_s:.3g})"
        survival = dynamics["survival"].sel(source=source)
        axes.plot(dynamics["wait"], survival, color=colour, label=label)
    axes.set(xlabel="wait (s)", ylabel="probability of no reversal yet", ylim=(0.005, 6))
    style.set_log_scale(axes, "y")
    axes.legend(loc="upper right", fontsize=5.5, handlelength=0.8, borderaxespad=0)


def _draw_field(axes: Axes, field: xr.DataArray, title: str, **mesh_options: Any) -> None:
    """Draw `field` (omega, phi) over the phase plane, with a colour bar."""
    cycles_per_s = field["omega"] / _RADIANS_PER_CYCLE
    image = axes.pcolormesh(field["phi"], cycles_per_s, field, rasterized=True, **mesh_options)
    axes.figure.colorbar(image, extend="both")
    axes.set_title(title)
    _label_phase_plane(axes)
