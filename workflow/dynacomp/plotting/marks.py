"""Drawing helpers that several figures share: states, boxes, fronts, brackets and heat maps."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.transforms import Bbox, TransformedBbox
from numpy.typing import ArrayLike

from dynacomp.core.timestamps import (
    estimate_frame_interval,
    find_gaps,
    find_nearest,
)
from dynacomp.plotting import fonts, style
from dynacomp.plotting.pixel_image import PixelImage
from dynacomp.plotting.polylines import join_rectangles
from dynacomp.plotting.ticks import set_ticks

STATE_COLOURS = {
    "immobilised": style.BLACK,
    "pause": style.SKY,
    "forward": style.BLUE,
    "reverse": style.VERMILION,
    "turn": style.GREEN,
    "moving": style.ORANGE,
}
# For user-defined states: Okabe and Ito's palette, then Paul Tol's muted one.
EXTRA_COLOURS = [
    *style.PALETTE[:6],
    "#999933",
    "#332288",
    "#882255",
    "#44AA99",
    "#DDCC77",
    "#8C8C8C",
]
BOX_COLUMNS = ["label", "n", "min", "q25", "mean", "q75", "max"]
MAX_COLUMNS = 3000
MAX_NAMES = 200
_MAX_SIDE_LENGTH = 14  # characters, in the label of a contrast
MINUS = "\N{MINUS SIGN}"

Bracket = tuple[float, float, str]  # the x positions of the two ends, and the label


def sort_states(states: Iterable[str]) -> list[str]:
    """Return the distinct `states`: standard ones first, then in natural order.

    The empty label, for unlabelled frames, is dropped.
    """
    present_states = {str(state) for state in states} - {""}
    return [state for state in STATE_COLOURS if state in present_states] + sorted(
        present_states - set(STATE_COLOURS), key=_get_natural_sort_key
    )


def sort_by_state(table: pd.DataFrame, *leading_columns: str) -> pd.DataFrame:
    """Sort `table` by `leading_columns`, then by `state` as in `sort_states`."""
    state_ranks = {state: index for index, state in enumerate(sort_states(table["state"]))}
    ordered = table.sort_values("state", key=lambda states: states.map(state_ranks), kind="stable")
    return ordered.sort_values([*leading_columns], kind="stable") if leading_columns else ordered


def assign_state_colours(states: Iterable[str]) -> dict[str, str]:
    """Map each distinct state to a colour, in the order of `sort_states`."""
    order = sort_states(states)
    standard_colours = {state: STATE_COLOURS[state] for state in order if state in STATE_COLOURS}
    extra_colours = cycle(
        colour for colour in EXTRA_COLOURS if colour not in standard_colours.values()
    )
    return {state: standard_colours.get(state) or next(extra_colours) for state in order}


def shorten_label(label: object, max_length: int = 24) -> str:
    """Return `label` on one line, with its middle elided if it exceeds `max_length` characters."""
    text = " ".join(str(label).split())
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
    return fonts.transliterate_missing_glyphs(text)


def format_side_label(state: object, group: object = "") -> str:
    return (
        f"{shorten_label(state, 20)} ({shorten_label(group, 14)})"
        if group
        else shorten_label(state)
    )


def format_contrast_label(row: Any, is_reversed: bool = False) -> str:
    """Format a row of a test table as "a - b", or as "b - a" if `is_reversed`."""
    state_pair, stratum = (row.state_a, row.state_b), row.group
    if row.group != row.group_b:
        state_pair, stratum = (row.group or "no group", row.group_b or "no group"), row.state_a
    if max(len(str(side)) for side in state_pair) > _MAX_SIDE_LENGTH:
        prefix, state_pair = _split_common_words(*map(str, state_pair))
        stratum = ", ".join(filter(None, [prefix, stratum]))
    sides = state_pair[::-1] if is_reversed else state_pair
    label_a, label_b = (shorten_label(side, _MAX_SIDE_LENGTH) for side in sides)
    return f"{label_a} {MINUS} {label_b}" + (f"\n({shorten_label(stratum, 20)})" if stratum else "")


def _split_common_words(first: str, second: str) -> tuple[str, tuple[str, str]]:
    """Return the words that both labels start with, and the rest of each label."""
    word_ends = (index + 1 for index, char in enumerate(first) if char == " ")
    length = max((end for end in word_ends if first[:end] == second[:end]), default=0)
    return first[:length].strip(), (first[length:], second[length:])


def format_panel_letter(index: int) -> str:
    """Return the letter of panel `index`: a to z, then aa to zz, and so on."""
    return chr(ord("a") + index % 26) * (1 + index // 26)


def draw_boxes(
    axes: Axes, samples: Mapping[Any, ArrayLike], colours: Mapping[Any, str] | None = None
) -> pd.DataFrame:
    """Draw the paper's box plot at x = 0, 1, ...: range whiskers, quartile bar and mean line.

    An empty sample keeps its x position. Returns the plotted statistics, with `BOX_COLUMNS`.
    """
    rows = []
    for x, (label, sample) in enumerate(samples.items()):
        values = np.asarray(sample, dtype=float)
        values = values[np.isfinite(values)]
        if not values.size:
            continue
        low, q25, q75, high = np.percentile(values, [0, 25, 75, 100])
        mean, colour = values.mean(), (colours or {}).get(label, style.ORANGE)
        axes.plot([x, x], [low, high], color=style.BLACK, lw=0.6, marker="_", ms=5, mew=0.6)
        bar = axes.bar(x, q75 - q25, 0.5, q25, color=colour, ec=style.BLACK, lw=0.5, zorder=3)
        bar[0].sticky_edges.y.clear()
        for line_colour, width in (
            (style.BLACK, 1.9),
            ("white", 1.0),
        ):  # visible outside the bar too
            line = [x - 0.25, x + 0.25], [mean, mean]
            axes.plot(*line, color=line_colour, lw=width, solid_capstyle="butt", zorder=4)
        rows.append((label, values.size, low, q25, mean, q75, high))
    set_ticks(axes.xaxis, range(len(samples)), map(shorten_label, samples))
    axes.set_xlim(-0.6, len(samples) - 0.4)
    return pd.DataFrame(rows, columns=BOX_COLUMNS)


def draw_front(axes: Axes, front: pd.DataFrame, **line_options: Any) -> None:
    """Plot the `mean` and `sem` columns of one Pareto `front` against `latent_dim`."""
    default_options: dict[str, Any] = {
        "marker": "o",
        "capsize": 1.5,
        "elinewidth": 0.6,
        "capthick": 0.6,
    }
    dims, mean, sem = front[["latent_dim", "mean", "sem"]].to_numpy(dtype=float).T
    axes.errorbar(dims, mean, np.nan_to_num(sem), **default_options | line_options)


def set_dimension_axis(axes: Axes, dims: Iterable[int]) -> None:
    """Make x a logarithmic axis of latent dimension, with a tick at each of `dims`."""
    style.set_log_scale(axes, "x", base=2)
    set_ticks(axes.xaxis, sorted(set(dims)))
    axes.xaxis.minorticks_off()
    axes.set_xlabel("Latent dimensions")


def draw_brackets(panels: Sequence[Axes], brackets_by_panel: Sequence[Iterable[Bracket]]) -> None:
    """Draw significance brackets above the data of `panels`, which share their y axis.

    Call it after plotting the data, since it extends the y limits.
    """
    stacks = [_stack_brackets(panel_brackets) for panel_brackets in brackets_by_panel]
    if not (max_row_count := max(map(len, stacks))):
        return
    row_height = min(0.075, 0.42 / max_row_count)
    data_fraction, scale = 1 - row_height * max_row_count, panels[0].yaxis.get_transform()
    low, high = scale.transform(np.array(panels[0].get_ylim()))
    panels[0].set_ylim(
        *scale.inverted().transform(np.array([low, low + (high - low) / data_fraction]))
    )
    for axes, stack in zip(panels, stacks, strict=True):
        for level_index, row in enumerate(stack):
            for bracket in row:
                _draw_bracket(
                    axes, bracket, data_fraction + row_height * (level_index + 0.3), row_height / 5
                )


def draw_placeholder(axes: Axes, reason: str) -> None:
    """Hide `axes` and show `reason` in its centre."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, reason, ha="center", va="center", transform=axes.transAxes)


def draw_heat_map(
    axes: Axes,
    time: ArrayLike,
    values: ArrayLike,
    names: Sequence[str] | None = None,
    limits: tuple[float, float] | None = None,
) -> PixelImage:
    """Draw `values`, shape (time, neuron), against `time`. Gaps in time and NaN stay blank.

    `limits` defaults to `compute_colour_limits`. At most `MAX_COLUMNS` frames are drawn.
    """
    edges, frame_indices = build_time_bins(np.asarray(time, dtype=float))
    image_values = np.where(frame_indices >= 0, np.asarray(values)[frame_indices].T, np.nan)
    return draw_binned_heat_map(axes, edges, image_values, names, limits)


def draw_binned_heat_map(
    axes: Axes,
    edges: np.ndarray,
    image_values: np.ndarray,
    names: Sequence[str] | None = None,
    limits: tuple[float, float] | None = None,
) -> PixelImage:
    """Draw `image_values`, shape (neuron, bin), between the `edges` of `build_time_bins`."""
    low, high = limits or compute_colour_limits(image_values)
    box = Bbox.from_extents(edges[0], len(image_values) + 0.5, edges[-1], 0.5)
    image = PixelImage(TransformedBbox(box, axes.transData), data=image_values, clim=(low, high))
    axes.add_artist(image)
    axes.set(xlim=box.intervalx, ylim=box.intervaly, xlabel="Time (s)", ylabel="Neuron")
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    if names is not None and len(names) <= MAX_NAMES:
        row_height_pt = 0.85 * axes.bbox.height * 72 / axes.figure.dpi / len(names)
        labels = {
            row_index + 1: shorten_label(name, 12) for row_index, name in enumerate(names) if name
        }
        set_ticks(axes.yaxis, labels, labels.values(), size=min(6, row_height_pt))
        axes.tick_params(axis="y", length=1, width=0.3, pad=1)
    return image


def draw_colour_bar(axes: Axes, image: PixelImage, label: str) -> None:
    """Draw a colour bar right of `axes`, labelled at its ends; `Figure.colorbar` is much slower."""
    fraction_per_inch = 1 / axes.bbox.width * axes.figure.dpi
    text_options: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
    bar = PixelImage(
        TransformedBbox(
            Bbox.from_bounds(1 + 0.12 * fraction_per_inch, 0, 0.08 * fraction_per_inch, 1),
            axes.transAxes,
        ),
        cmap=image.cmap,
        data=np.linspace(1, 0, 256)[:, None],
        clim=(0, 1),
        clip_on=False,
    )
    axes.add_artist(bar)
    for y, value, alignment in zip((0, 1), image.get_clim(), ("bottom", "top"), strict=True):
        axes.text(
            1 + 0.23 * fraction_per_inch,
            y,
            f"{value:.3g}".replace("-", MINUS),
            va=alignment,
            **text_options,
        )
    axes.text(
        1 + 0.25 * fraction_per_inch, 0.5, label, rotation=90, va="center", size=6, **text_options
    )


def compute_colour_limits(*arrays: ArrayLike) -> tuple[float, float]:
    """Return the 1st and 99th percentiles of all `arrays`, for maps that share a colour bar."""
    values = np.concatenate([np.ravel(array, order="K") for array in arrays])
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [1, 99]) if values.size else (0, 1)
    return float(low), float(high)


def insert_nan_at_gaps(time: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Insert NaN into `time` and `values` at each gap, so that no line is drawn across it."""
    time, values = np.asarray(time, dtype=float), np.asarray(values, dtype=float)
    gap_indices = np.flatnonzero(find_gaps(time)) + 1
    return np.insert(time, gap_indices, np.nan), np.insert(values, gap_indices, np.nan, axis=0)


def draw_behaviour(
    axes: Axes,
    frames: xr.Dataset,
    colours: Mapping[str, str],
    rows: np.ndarray | slice = slice(None),
) -> pd.DataFrame:
    """Draw a band of each frame's state, above the velocity if any. Return the data's `rows`.

    The caller sets the limits of time.
    """
    time, velocity, states = (frames[name].values for name in ("time", "velocity", "state"))
    band_bottom = 0.86 if np.isfinite(velocity).any() else 0.0
    if band_bottom:
        axes.axhline(0, color=style.GREY, lw=0.4)
        axes.plot(*insert_nan_at_gaps(time, velocity), color=style.BLACK, lw=0.5)
        low, high = axes.get_ylim()
        axes.set(ylabel="Velocity (mm/s)", ylim=(low, low + (high - low) / band_bottom))
    else:
        axes.set_yticks([])
    bin_edges, frame_indices = build_time_bins(time)
    labels = np.where(frame_indices >= 0, states[frame_indices], "")
    for state in sort_states(labels):
        edges = bin_edges[np.flatnonzero(np.diff(labels == state, prepend=False, append=False))]
        bouts = join_rectangles(edges[::2], edges[1::2], band_bottom, 1)
        patch = PathPatch(bouts, facecolor=colours[state], lw=0, label=f" {shorten_label(state)}")
        patch.set(transform=axes.get_xaxis_transform(), zorder=0)
        axes.add_artist(patch)  # `add_patch` would visit every edge, to update the limits
    if handles := axes.get_legend_handles_labels()[0]:
        add_side_legend(axes, handles=handles[:8])
    return pd.DataFrame({"time_s": time[rows], "velocity": velocity[rows], "state": states[rows]})


def add_side_legend(axes: Axes, **options: Any) -> None:
    default_options = {"fontsize": 6, "handlelength": 1, "handletextpad": 0.2, "labelspacing": 0.25}
    axes.legend(
        loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0.1, **default_options, **options
    )


def _get_natural_sort_key(name: str) -> str:
    """Return a sort key that puts `state 2` before `state 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name) + name


def _stack_brackets(panel_brackets: Iterable[Bracket]) -> list[list[Bracket]]:
    """Assign `panel_brackets` to rows without overlap, the shortest in the lowest row."""
    rows: list[list[Bracket]] = []
    for x_a, x_b, text in sorted(
        panel_brackets, key=lambda bracket: (abs(bracket[1] - bracket[0]), min(bracket[:2]))
    ):
        left, right = sorted((x_a, x_b))
        available_rows = [
            row for row in rows if all(right <= x0 or left >= x1 for x0, x1, _ in row)
        ]
        if not available_rows:
            rows.append([])
        (available_rows or [rows[-1]])[0].append((left, right, text))
    return rows


def _draw_bracket(axes: Axes, bracket: Bracket, y: float, tick_length: float) -> None:
    left, right, text = bracket
    transform, xs = axes.get_xaxis_transform(), np.repeat([left + 0.04, right - 0.04], 2)
    ys = [y - tick_length, y, y, y - tick_length]
    axes.plot(xs, ys, color=style.BLACK, lw=0.5, transform=transform, scaley=False)
    size, offset_pt = (
        (7, -0.8) if set(text) == {"*"} else (5.5, 1)
    )  # asterisks sit high in their line
    text_options: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": size}
    axes.annotate(text, (xs.mean(), y), (0, offset_pt), transform, **text_options)


def build_time_bins(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of uniform bins over `time`, and each bin's nearest frame (-1 in a gap)."""
    frame_interval = estimate_frame_interval(time)
    bin_count = min(round((time[-1] - time[0]) / frame_interval) + 1, MAX_COLUMNS)
    edges = np.linspace(time[0] - frame_interval / 2, time[-1] + frame_interval / 2, bin_count + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    frame_indices = find_nearest(time, centres)
    interval_indices = np.searchsorted(time, centres).clip(1, len(time) - 1) - 1
    is_in_gap = find_gaps(time)[interval_indices] & (
        abs(time[frame_indices] - centres) > frame_interval / 2
    )
    return edges, np.where(is_in_gap, -1, frame_indices)
