"""Set and draw the ticks of an axis with one template `Tick`, instead of one for each.

A `Tick` holds three lines and two texts, and matplotlib lays out its label up to three times in
every pass. In a figure of many small panels that costs more than the data.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.artist import Artist, allow_rasterization
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.ticker import FixedFormatter, FixedLocator, NullFormatter, NullLocator

_VIEW_TOLERANCE = 1e-10  # matplotlib's, as a fraction of the axis's length
_UNSUPPORTED_TICK_PARAMS = ("gridOn", "top", "right", "labeltop", "labelright")


class LazyTickAxes(Axes):
    """Axes that start without the four `Tick`s that are much of the cost of creating them."""

    def grid(self, *args: Any, **kwargs: Any) -> None:
        if not hasattr(self, "patch"):  # in the constructor, where this call first uses the ticks
            for spine in self.spines.values():
                spine.set_position(("outward", 0))  # the default, whose first use resets the ticks
            for axis in (self.xaxis, self.yaxis):
                axis.majorTicks, axis.minorTicks = [], []
        super().grid(*args, **kwargs)


def create_templates(panels: Iterable[Axes]) -> None:
    """Give each axis of `panels` its first `Tick`s, which other code than ours may assume."""
    for axes in panels:
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_major_ticks(1)
            axis.get_minor_ticks(1)


def set_ticks(
    axis: Axis, locations: Iterable[float], labels: Iterable[str] | None = None, **text_options: Any
) -> None:
    """Do as `Axis.set_ticks`, but create at most the template, whose label gets `text_options`."""
    if values := list(locations):
        axis.set_view_interval(min(values), max(values))
    axis.set_major_locator(FixedLocator(values))
    if labels is not None:
        axis.set_major_formatter(FixedFormatter(list(labels)))
    if text_options:
        axis.get_major_ticks(1)[0].label1.set(**text_options)


@contextmanager
def omit_unlabelled_ticks(axis_list: Iterable[Axis]) -> Iterator[None]:
    """Remove the minor ticks that have no labels, and so no effect on a layout, in the context."""
    locators = {axis: axis.get_minor_locator() for axis in axis_list if not _has_minor_labels(axis)}
    for axis in locators:
        axis.set_minor_locator(NullLocator())
    yield
    for axis, locator in locators.items():
        axis.set_minor_locator(locator)


def _has_minor_labels(axis: Axis) -> bool:
    return not (
        isinstance(axis.get_minor_locator(), NullLocator)
        or isinstance(axis.get_minor_formatter(), NullFormatter)
    )


class TemplateAxis(Artist):
    """Draws the hidden `axis`, by moving its first `Tick` to each location in turn.

    An axis draws itself if it has a grid, an offset, minor labels or parts at the top or right.
    """

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.set(zorder=axis.get_zorder(), in_layout=False)
        self._axis, self._is_horizontal = axis, isinstance(axis, XAxis)

    @allow_rasterization
    def draw(self, renderer: RendererBase) -> None:
        axis = self._axis
        locations = np.asarray(axis.get_majorticklocs(), float)
        labels = np.array(axis.get_major_formatter().format_ticks(locations.tolist()), object)
        if not self._is_supported():
            axis.set_visible(True)
            axis.draw(renderer)
            axis.set_visible(False)
            return
        if not isinstance(axis.get_minor_locator(), NullLocator):
            minor_locations = axis.get_minorticklocs()
            minor_locations = minor_locations[self._find_in_view(minor_locations)]
            self._draw_lines(renderer, axis.get_minor_ticks(1)[0], minor_locations)
        # `Axis.set_label_coords` fixes the label's position, in the coordinates of the axes.
        moves_label = axis.get_label_text() and axis.label.get_transform() != axis.axes.transAxes
        dimension, is_in_view = int(self._is_horizontal), self._find_in_view(locations)
        edge = axis.axes.bbox.min[dimension]  # the left or bottom of all that is drawn, in pixels
        pixels_per_point = axis.axes.figure.dpi / 72
        if is_in_view.any():
            [template] = axis.get_major_ticks(1)
            self._draw_lines(renderer, template, locations[is_in_view])
            if template.tick1line.get_visible():
                edge -= pixels_per_point * template.get_tick_padding()
            text = template.label1
            for location, label in zip(locations[is_in_view], labels[is_in_view], strict=True):
                (text.set_x if self._is_horizontal else text.set_y)(location)
                text.set_text(label)
                text.draw(renderer)
                if moves_label and text.get_visible():
                    edge = min(edge, text.get_window_extent(renderer).min[dimension])
        if moves_label:
            position = edge - pixels_per_point * axis.labelpad
            (axis.label.set_y if self._is_horizontal else axis.label.set_x)(position)
        axis.label.draw(renderer)

    def _is_supported(self) -> bool:
        """Whether templates can draw the axis. Its formatter must have seen the locations."""
        axis = self._axis
        tick_params = [axis.get_tick_params("major"), axis.get_tick_params("minor")]
        return not (
            any(params.get(name) for params in tick_params for name in _UNSUPPORTED_TICK_PARAMS)
            or axis.get_label_position() in ("top", "right")
            or axis.get_major_formatter().get_offset()
            or _has_minor_labels(axis)
        )

    def _find_in_view(self, locations: np.ndarray) -> np.ndarray:
        scale = self._axis.get_transform()
        low, high = sorted(scale.transform(self._axis.get_view_interval()))
        scaled, tolerance = scale.transform(locations), _VIEW_TOLERANCE * (high - low)
        return (scaled >= low - tolerance) & (scaled <= high + tolerance)

    def _draw_lines(self, renderer: RendererBase, template: Tick, locations: np.ndarray) -> None:
        line = template.tick1line
        (line.set_xdata if self._is_horizontal else line.set_ydata)(locations)
        line.draw(renderer)
