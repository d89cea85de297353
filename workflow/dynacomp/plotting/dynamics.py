"""One recording's fitted dynamics: the flow field, and a simulation beside the data."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from dynacomp.core.estimates import WHOLE_RECORDING
from dynacomp.core.text_formatting import format_count
from dynacomp.dynamics.attractors import Attractors, find_attractors
from dynacomp.dynamics.fit import FittedDynamics
from dynacomp.dynamics.forecasting import simulate_path
from dynacomp.dynamics.recording_models import RecordingModels
from dynacomp.plotting import marks, style
from dynacomp.plotting.page import Page
from dynacomp.plotting.polylines import join_segments, map_colours

_CELL_COUNT = 13  # along each axis of the flow field
_MAX_DRAWN_FRAMES = 3000
_POINT_STYLE = {"marker": "*", "ms": 9, "mfc": "white", "mec": style.BLACK, "mew": 0.7, "ls": ""}


def plot_dynamics(stored: RecordingModels, simulated: bool, channel_noun: str) -> style.Plot:
    """Draw the model of the whole recording."""
    model = stored.models.get(WHOLE_RECORDING)
    if model is None:
        reason = stored.notes.get(WHOLE_RECORDING)
        raise style.NoDataError(
            f"the recording has no model ({reason})" if reason else "`methods` lacks latent_sde"
        )
    attractors = find_attractors(model.parameters, model.path)
    colours = marks.assign_state_colours(stored.frame_states) | {"": style.GREY}
    page = Page(style.PAGE_IN, simulated)
    top = page.height
    (flow_axes,) = page.add_row(1, 2.4, right=style.PAGE_IN - 3.1)
    if model.parameters.latent_dim == 1:
        table = _draw_drift_curve(flow_axes, model, attractors, stored.rate_hz)
    else:
        table = _draw_flow_field(flow_axes, model, attractors, stored.rate_hz)
    _draw_path(flow_axes, model, map_colours(stored.frame_states, colours))
    page.register_panel(flow_axes, table, "Flow field")

    example, parameters = stored.example, model.parameters
    latent = simulate_path(parameters, model.path, len(example), seed=0)
    simulation = parameters.decode(latent)[:, : example.shape[1]]
    centre, time_s = parameters.decoder_bias[: example.shape[1]], np.arange(len(example))
    order = np.argsort(parameters.decoder_weight[0, : example.shape[1]])
    limits = marks.compute_colour_limits(example - centre)
    for index, (title, values) in enumerate([("Recorded", example), ("Simulated", simulation)]):
        (axes,) = page.add_row(1, 0.93, left=3.8, right=0.7, top=top + 1.47 * index)
        image = marks.draw_heat_map(
            axes, time_s / stored.rate_hz, (values - centre)[:, order], limits=limits
        )
        marks.draw_colour_bar(axes, image, "less its mean")
        axes.set(ylabel=channel_noun.capitalize(), xlabel="Time (s)" if index else "")
        std = pd.DataFrame({"std": pd.DataFrame(values[:, order]).std()})
        page.register_panel(axes, std, title + " by the model" * index)

    handles = [
        Line2D([], [], color=colours[state], label=f" {marks.shorten_label(state)}")
        for state in marks.sort_states(stored.frame_states)[:12]
    ]
    if attractors.points:
        handles.append(Line2D([], [], label="stable point", **_POINT_STYLE))  # type: ignore[arg-type]
    if attractors.orbits:
        handles.append(Line2D([], [], color=style.BLACK, label="cycle or chaotic orbit"))
    if handles:
        page.add_legend(handles)
    note = (
        f"The model has {format_count(parameters.latent_dim, 'latent dimension')}. Without noise, "
        f"the recorded states lead to {format_count(len(attractors.points), 'stable point')} and "
        f"{format_count(len(attractors.orbits), 'sustained orbit')} along the recorded path."
    )
    return page.build_plot([note])


def _draw_flow_field(
    axes: Axes, model: FittedDynamics, attractors: Attractors, rate_hz: float
) -> pd.DataFrame:
    """Draw the drift's mean over the recorded states in each cell of the first two axes."""
    position, drift = model.path[:, :2], model.parameters.compute_step(model.path)[:, :2] * rate_hz
    cells = np.rint((_CELL_COUNT - 1) * position / np.ptp(position, axis=0))
    table = pd.DataFrame(np.hstack([position, drift]), columns=["z1", "z2", "drift1", "drift2"])
    table = table.groupby([*map(pd.Series, cells.T)]).mean().reset_index(drop=True)
    axes.quiver(*table.to_numpy().T, angles="xy", width=0.004, zorder=3)
    for orbit in attractors.orbits:
        axes.plot(*orbit[:, :2].T, color=style.BLACK, lw=0.8, zorder=2)
    for point in attractors.points:
        axes.plot(*point[:2], zorder=4, **_POINT_STYLE)  # type: ignore[arg-type]
    axes.set(xlabel="Latent variable 1", ylabel="Latent variable 2")
    return table


def _draw_drift_curve(
    axes: Axes, model: FittedDynamics, attractors: Attractors, rate_hz: float
) -> pd.DataFrame:
    position = np.linspace(model.path.min(), model.path.max(), 100)
    drift = model.parameters.compute_step(position[:, None])[:, 0] * rate_hz
    axes.axhline(0, color=style.GREY, lw=0.4)
    axes.plot(position, drift, color=style.BLACK)
    for point in attractors.points:
        axes.plot(point, 0, zorder=4, **_POINT_STYLE)  # type: ignore[arg-type]
    axes.set(xlabel="Latent variable", ylabel="Drift (per s)")
    return pd.DataFrame({"z1": position, "drift1": drift})


def _draw_path(axes: Axes, model: FittedDynamics, frame_colours: np.ndarray) -> None:
    """Draw the recorded path; in one dimension, as a tick for each frame along the bottom."""
    is_consecutive = np.diff(model.frame_indices) == 1
    is_drawn = is_consecutive & (is_consecutive.cumsum() <= _MAX_DRAWN_FRAMES)
    colours, transform = frame_colours[: len(is_drawn)], axes.transData
    if model.parameters.latent_dim == 1:
        lines = [np.array([[x, 0], [x, 0.04]]) for x in model.path[:-1, 0][is_drawn]]
        colours, transform = colours[is_drawn], axes.get_xaxis_transform()
    else:
        lines, colours = join_segments(model.path[:, :2], is_drawn, colours)
    options = {"colors": colours, "linewidths": 0.4, "alpha": 0.7, "zorder": 1}
    axes.add_collection(LineCollection(lines, transform=transform, **options))  # type: ignore[arg-type]
    axes.autoscale_view()
