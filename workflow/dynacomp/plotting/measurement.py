"""The figure of one recording: each measure by state, the Pareto front, and loss over time."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dynacomp.core.labels import select_main_scores
from dynacomp.core.scores import LOSS, SCORES, Score, ScoreName
from dynacomp.core.seed_average import average_usable_fits
from dynacomp.plotting import marks, style
from dynacomp.plotting.page import Page
from dynacomp.plotting.ticks import create_templates

MAX_TICK_LABELS = 5  # with more states, only the legend names them


def plot(result: xr.Dataset) -> Figure:
    """Draw the summary figure of one recording.

    The upper row shows each main measure by state, or over time if there are fewer than two states.
    The lower row shows the Pareto front and the reconstruction loss over time.

    Parameters
    ----------
    result : xarray.Dataset
        A result of `dynacomp.measure`, with dimensions `window`, `latent_dim` and `seed`.

    Returns
    -------
    matplotlib.figure.Figure
        A figure 7.2 inches wide. It is not registered with pyplot; write it with `savefig`.

    Examples
    --------
    >>> import dynacomp
    >>> traces = np.random.default_rng(0).normal(size=(200, 6)).cumsum(axis=0)
    >>> result = dynacomp.measure(traces, rate_hz=2, method="pca")
    >>> float(dynacomp.plot(result).get_figwidth())
    7.2
    """
    with style.use_style():
        figure = plot_measurement(result).figure
        create_templates(figure.axes)
    return figure


def plot_measurement(result: xr.Dataset) -> style.Plot:
    """Return the figure that `plot` describes, with its plotted data."""
    means = average_usable_fits(result)
    ranking_means = means.sel(latent_dim=result.attrs["ranking_dim"])
    colours = marks.assign_state_colours(result["state"].values if "rank" in result else [])
    scores = select_main_scores(
        str(name) for name, values in ranking_means.items() if values.notnull().any()
    )
    page = Page(style.PAGE_IN, result.attrs["simulated"])
    draw_score = _draw_state_boxes if len(colours) > 1 else _draw_time_course
    for axes, score in zip(page.add_row(len(scores), 1.4, below=0.55), scores, strict=True):
        page.register_panel(
            axes,
            draw_score(axes, ranking_means, score, colours).assign(measure=score.name),
            score.label,
        )
    front_axes, loss_axes = page.add_row(2, 1.5)
    page.register_panel(front_axes, _draw_fronts(front_axes, means, colours), "Pareto front")
    page.register_panel(
        loss_axes, _draw_time_course(loss_axes, ranking_means, LOSS, colours), LOSS.label
    )
    handles = front_axes.get_legend_handles_labels()[0]
    page.add_legend(
        [
            *handles,
            *(
                Patch(color=colour, label=f" {marks.shorten_label(state)}")
                for state, colour in colours.items()
            ),
        ]
    )
    return page.build_plot()


def _draw_fronts(axes: Axes, means: xr.Dataset, colours: dict[str, str]) -> pd.DataFrame:
    dims, window_states = means["latent_dim"].values, means["window_state"].values
    floor_style: dict[str, Any] = {"color": style.GREY, "marker": "_"}
    overall_lines: dict[str, tuple[str, dict[str, Any]]] = {
        "all windows": (ScoreName.MSE, {"color": style.BLACK, "marker": "o", "zorder": 3}),
        SCORES[ScoreName.PCA_FLOOR].label: (ScoreName.PCA_FLOOR, floor_style | {"ls": "--"}),
        "with the noise taken out": (ScoreName.SIGNAL_FLOOR, floor_style | {"ls": ":"}),
    }
    lines: list[tuple[str, xr.DataArray, dict[str, Any]]] = [
        (label, means[score_name], line_style | {"label": label})
        for label, (score_name, line_style) in overall_lines.items()
        if score_name in means
    ]
    lines += [
        (state, means[ScoreName.MSE][window_states == state], {"c": colour, "marker": "."})
        for state, colour in colours.items()
    ]
    rows = []
    for label, values, line_style in lines:
        front = values.mean("window").values
        axes.plot(dims, front, **line_style)
        rows += [(label, dim, value) for dim, value in zip(dims, front, strict=True)]
    marks.set_dimension_axis(axes, dims)
    axes.set(ylabel=SCORES[ScoreName.MSE].axis_label, ylim=(0, None))
    return pd.DataFrame(rows, columns=["line", "latent_dim", ScoreName.MSE.value])


def _draw_time_course(
    axes: Axes, means: xr.Dataset, score: Score, colours: dict[str, str]
) -> pd.DataFrame:
    time, values = means["centre_s"].values, means[score.name].values
    axes.plot(*marks.insert_nan_at_gaps(time, values), color=style.GREY, lw=0.5)
    point_colours = [colours.get(state, style.BLACK) for state in means["window_state"].values]
    axes.scatter(time, values, s=4, c=point_colours, zorder=3, linewidths=0)
    axes.set(xlabel="Time (s)", ylabel=score.unit)
    return pd.DataFrame({"measure": score.name, "time_s": time, "value": values})


def _draw_state_boxes(
    axes: Axes, means: xr.Dataset, score: Score, colours: dict[str, str]
) -> pd.DataFrame:
    values, window_states = means[score.name].values, means["window_state"].values
    box_statistics = marks.draw_boxes(
        axes, {state: values[window_states == state] for state in colours}, colours
    )
    tick_labels = (
        [marks.shorten_label(state, 12) for state in colours]
        if len(colours) <= MAX_TICK_LABELS
        else []
    )
    axes.set_xticks(
        np.arange(len(tick_labels)), tick_labels, rotation=35, ha="right", rotation_mode="anchor"
    )
    axes.set_ylabel(score.unit)
    return box_statistics
