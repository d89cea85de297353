"""The shared figure style: journal widths, embedded fonts and colour-blind safe colours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation, Transform

from dynacomp.plotting import fonts
from dynacomp.plotting.ticks import LazyTickAxes, TemplateAxis, omit_unlabelled_ticks

COLUMN_IN, PAGE_IN = 3.5, 7.2
FONT_PT, SMALL_PT = 7, 5.5
PRINT_DPI, SCREEN_DPI = 300, 150
# Okabe and Ito's palette.
ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PURPLE, BLACK, GREY = "#0072B2", "#D55E00", "#CC79A7", "#000000", "#8C8C8C"
PALETTE = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, YELLOW]

RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "axes.formatter.limits": (-4, 5),
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 7.5,
    "axes.titley": 1.0,
    "figure.titlesize": 8,
    "font.size": FONT_PT,
    "image.cmap": "viridis",
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "pdf.fonttype": 42,
    "savefig.dpi": PRINT_DPI,
    "text.hinting": "no_hinting",  # the layout then measures text as the PDF draws it
    "text.parse_math": False,  # dollar signs in user labels are literal
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


class Plot(NamedTuple):
    """A figure, its plotted data (`numbers`), and data-dependent sentences for its caption."""

    figure: Figure
    numbers: pd.DataFrame
    notes: Sequence[str] = ()


class NoDataError(Exception):
    """The study lacks the data for a figure. The message names the missing data."""


@contextmanager
def use_style() -> Iterator[None]:
    """Apply the style's rcParams inside the context, and restore the caller's on exit."""
    if _is_style_in_use():
        yield
        return
    font_params: dict[Any, Any] = {"font.family": fonts.get_font_families()}
    with (
        matplotlib.style.context(["default", RC_PARAMS, font_params]),
        fonts.suppress_weight_warnings(),
    ):
        yield


def _is_style_in_use() -> bool:
    return matplotlib.rcParams["font.family"] == fonts.get_font_families()


class _StyledFigure(Figure):
    """Applies the style in `draw` and `savefig`, which create ticks and embed fonts lazily."""

    def add_subplot(self, *args: Any, **kwargs: Any) -> Any:
        # Axes that a user adds to a finished figure are matplotlib's own.
        if _is_style_in_use() and kwargs.keys().isdisjoint(("axes_class", "projection", "polar")):
            kwargs["axes_class"] = LazyTickAxes
        return super().add_subplot(*args, **kwargs)

    def draw(self, renderer: Any) -> None:
        with use_style():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_style():
            super().savefig(*args, **kwargs)


def create_figure(
    width_in: float, height_in: float, *, simulated: bool = False, constrained: bool = True
) -> Figure:
    """Create a styled figure, with a "Simulated data" watermark if `simulated`."""
    figure = _StyledFigure((width_in, height_in), layout="constrained" if constrained else None)
    if simulated:
        watermark = figure.suptitle(
            "Simulated data", x=0.995, ha="right", c=VERMILION, weight="bold"
        )
        if not constrained:
            watermark.set(
                position=(width_in - 0.05, -0.04), transform=get_top_left_transform(figure)
            )
    return figure


def freeze_layout(figure: Figure) -> None:
    """Prepare a finished `figure` for a single draw pass, without a layout engine or `Tick`s."""
    axis_list = [axis for axes in figure.axes if axes.axison for axis in (axes.xaxis, axes.yaxis)]
    if engine := figure.get_layout_engine():
        with omit_unlabelled_ticks(axis_list):
            engine.execute(figure)
    figure.set_layout_engine(None)
    for axis in filter(Axis.get_visible, axis_list):
        axis.axes.add_artist(TemplateAxis(axis))
        axis.set_visible(False)


def get_top_left_transform(figure: Figure) -> Transform:
    """Return the transform from inches relative to the top left corner of `figure`."""
    return figure.dpi_scale_trans + ScaledTranslation(0, 1, figure.transFigure)  # type: ignore[arg-type]


def set_panel_letter(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", weight="bold", fontsize=9)


def set_log_scale(axes: Axes, axis_name: Literal["x", "y"], base: int = 10) -> None:
    """Make an axis logarithmic, with plain tick labels since the default ones need mathtext."""
    (axes.set_xscale if axis_name == "x" else axes.set_yscale)("log", base=base)
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
