"""A figure built from rows of panels, each a `GridSpec` with fixed margins in inches.

Constrained layout would measure every tick label, which takes longer than drawing the figure.
"""

from collections.abc import Iterable, Sequence
from math import ceil, floor
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import GridSpec
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from dynacomp.plotting import fonts, marks, style

LINE_HEIGHT_IN = 0.125
Y_AXIS_MARGIN_IN = 0.68  # for the tick labels and the label of a vertical axis
_TICK_STEPS = [1, 2, 5, 10]
_DIGIT_WIDTH_IN = 0.065
_TITLE_CHARS_PER_INCH = 19


def measure_text_width(labels: Iterable[str]) -> float:
    """Return the width of the longest line in `labels`, in inches."""
    font = FontProperties(family=fonts.get_font_families(), size=style.FONT_PT)
    lines = {line for label in labels for line in label.splitlines()}
    widths_pt = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return max(widths_pt, default=0) / 72


class _SpacedLocator(MaxNLocator):
    """Ticks of a horizontal axis. Every other one is omitted if their labels would touch."""

    def __init__(self, width_in: float) -> None:
        super().__init__(max(2, int(width_in / 0.42)), steps=_TICK_STEPS)
        self._width_in = width_in

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        visible = ticks[(ticks - vmin) * (ticks - vmax) <= 0]
        if len(visible) < 3:
            return ticks
        step = ticks[1] - ticks[0]
        decimal_count = max(0, -floor(np.log10(1.01 * step)))
        length = max(len(f"{tick:.{decimal_count}f}") for tick in visible)
        spacing_in = self._width_in * step / abs(vmax - vmin)
        if spacing_in > length * _DIGIT_WIDTH_IN:
            return ticks
        round_ticks = visible[np.rint(visible / step) % 2 == 0]
        return round_ticks if len(round_ticks) > 1 else visible[::2]


class _PanelRow(NamedTuple):
    """A row's grid and axes, and the distances of its edges from the top of the figure."""

    grid: GridSpec
    panels: list[Axes]
    top_in: float
    bottom_in: float


class Page:
    """A figure whose `height`, in inches, grows with each row, and the data of its panels."""

    def __init__(self, width_in: float, simulated: bool) -> None:
        self.figure = style.create_figure(width_in, 1, simulated=simulated, constrained=False)
        self.height = LINE_HEIGHT_IN * (1.5 if simulated else 0.2)
        self._width = width_in
        self._rows: list[_PanelRow] = []
        self._panel_tables: list[pd.DataFrame] = []
        self._panel_letters: list[Text] = []

    def add_row(
        self,
        panel_count: int,
        height: float,
        *,
        columns: int | None = None,
        left: float = Y_AXIS_MARGIN_IN,
        gap: float = Y_AXIS_MARGIN_IN,
        right: float = 0.15,
        above: float = 0.22,
        below: float = 0.42,
        top: float | None = None,
    ) -> list[Axes]:
        """Add panels in the first `panel_count` of `columns` cells. Lengths are in inches.

        The row starts at `top`, by default below all other content. `left`, `right`, `above` and
        `below` are its margins, and `gap` is the space between panels.
        """
        columns = columns or panel_count
        panel_width = (self._width - left - right + gap) / columns - gap
        grid = self.figure.add_gridspec(
            1,
            columns,
            left=left / self._width,
            right=1 - right / self._width,
            wspace=gap / panel_width,
        )
        panels = [self.figure.add_subplot(grid[index]) for index in range(panel_count)]
        for axes in panels:
            axes.xaxis.set_label_coords(0.5, -0.22 / height)
            axes.xaxis.set_major_locator(_SpacedLocator(panel_width))
            axes.locator_params("y", nbins=max(2, min(int(height / 0.22), 5)), steps=_TICK_STEPS)
        top = (self.height if top is None else top) + above
        self._rows.append(_PanelRow(grid, panels, top, top + height))
        self.height = max(self.height, top + height + below)
        self._resize_figure()
        return panels

    def add_heading(self, text: str) -> None:
        """Add a line of text above the next row."""
        transform = style.get_top_left_transform(self.figure)
        heading = marks.shorten_label(text, 80)
        self.figure.text(0.05, -self.height - 0.03, heading, size=8, va="top", transform=transform)
        self.height += 0.2

    def add_legend(self, handles: Sequence[Artist]) -> None:
        """Add a centred legend below all other content, in as many columns as fit."""
        entry_width = measure_text_width(str(handle.get_label()) for handle in handles) + 0.5
        column_count = max(1, min(len(handles), int((self._width - 0.2) / entry_width)))
        self.figure.legend(
            handles=handles,
            ncols=column_count,
            loc="upper center",
            bbox_to_anchor=(self._width / 2, -self.height),
            bbox_transform=style.get_top_left_transform(self.figure),
            borderaxespad=0,
            labelspacing=0.25,
            columnspacing=1.2,
        )
        self.height += 0.12 + LINE_HEIGHT_IN * ceil(len(handles) / column_count)
        self._resize_figure()

    def register_panel(self, axes: Axes, table: pd.DataFrame, title: str = "") -> None:
        """Give `axes` the next panel letter and `title`, and store `table` as its plotted data."""
        letter = marks.format_panel_letter(len(self._panel_tables))
        max_chars = int(_TITLE_CHARS_PER_INCH * axes.bbox.width / self.figure.dpi)
        axes.set_title(fill(title, max_chars, break_long_words=False), size=style.FONT_PT)
        self._panel_letters.append(
            axes.annotate(
                letter, (0, 1), (-9, 6), "axes fraction", "offset points", weight="bold", size=9
            )
        )
        self._panel_tables.append(table.assign(panel=letter)[["panel", *table]])

    def build_plot(self, notes: Sequence[str] = ()) -> style.Plot:
        """Return the figure with its registered panels' data. A single panel has no letter."""
        if len(self._panel_letters) == 1:
            self._panel_letters[0].remove()
        return style.Plot(self.figure, pd.concat(self._panel_tables, ignore_index=True), notes)

    def _resize_figure(self) -> None:
        """Apply `height`, keeping each row at its distance from the top."""
        self.figure.set_size_inches(self._width, self.height)
        for grid, panels, top_in, bottom_in in self._rows:
            grid.update(top=1 - top_in / self.height, bottom=1 - bottom_in / self.height)
            for index, axes in enumerate(panels):
                axes.set_subplotspec(grid[index])  # `update` moves only the axes of pyplot figures
