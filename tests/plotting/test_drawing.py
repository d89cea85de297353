"""The fast ways to draw give the same pixels as matplotlib's own."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from dynacomp.plotting import marks, style
from dynacomp.plotting.files import save_plots
from dynacomp.plotting.ticks import create_templates, set_ticks

AXES_OPTIONS = {
    "plain": {"xlim": (-0.3, 2), "ylim": (1200, -7)},
    "no ticks": {"xticks": [], "yticks": []},
    "offset": {"ylim": (1e6, 1e6 + 1)},
    "minor labels": {"xscale": "log", "xlim": (1, 5)},
}


def render_pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def create_axes(is_stock):
    figure = Figure((2, 2)) if is_stock else style.create_figure(2, 2, constrained=False)
    figure.subplots_adjust(0.4, 0.4, 0.9, 0.9)
    return figure.add_subplot()


@pytest.mark.parametrize("case", [*AXES_OPTIONS, "log", "named", "top", "fixed label"])
def test_freeze_layout_draws_same_axes_as_matplotlib(case):
    images = []
    for is_stock in (True, False):
        with style.use_style():
            axes = create_axes(is_stock)
            axes.set(xlabel="Time", ylabel="Loss", **AXES_OPTIONS.get(case, {}))
            if case == "log":
                axes.set_ylim(0.3, 200)
                style.set_log_scale(axes, "y")
            elif case == "named":
                set_axis_ticks = type(axes.xaxis).set_ticks if is_stock else set_ticks
                set_axis_ticks(axes.xaxis, [0, 3], ["turn", "pause"], rotation=45, ha="right")
            elif case == "top":
                axes.tick_params(labeltop=True, labelbottom=False)
            elif case == "fixed label":
                axes.xaxis.set_label_coords(0.5, -0.5)
            if not is_stock:
                style.freeze_layout(axes.figure)
            images.append(render_pixels(axes.figure))
    np.testing.assert_array_equal(*images)


def test_create_templates_allows_automatic_title_position():
    with style.use_style():
        axes = create_axes(is_stock=False)
        create_templates([axes])
    assert axes.xaxis.get_ticks_position() == "bottom"


@pytest.mark.parametrize("shape", [(4, 5), (300, 20)])
def test_draw_binned_heat_map_matches_imshow(shape):
    values = np.random.default_rng(0).normal(size=shape)
    values[1, 2:] = np.nan
    with style.use_style():
        expected, actual = create_axes(is_stock=True), create_axes(is_stock=False)
        expected.imshow(values, aspect="auto", interpolation="nearest", vmin=-1, vmax=1)
        marks.draw_binned_heat_map(actual, np.array([3.0, 8.0]), values, limits=(-1, 1))
        interiors = [render_pixels(axes.figure)[22:118, 82:178] for axes in (expected, actual)]
    np.testing.assert_allclose(*interiors, atol=1)


def test_save_plots_renders_png_with_size_and_colours_of_figure(tmp_path):
    figure = style.create_figure(style.PAGE_IN, 0.5, constrained=False)
    figure.add_axes((0, 0.5, 0.5, 0.5), facecolor="#D55E00", xticks=[], yticks=[])
    save_plots(tmp_path, {"f": lambda: style.Plot(figure, pd.DataFrame({"panel": []}))})
    with Image.open(tmp_path / "f.png") as image:
        assert image.size == (2160, 150)
        assert image.getpixel((500, 30)) == (0xD5, 0x5E, 0)
        assert image.getpixel((500, 120)) == image.getpixel((1500, 30)) == (255, 255, 255)


def test_user_can_add_titled_axes_to_returned_figure():
    with style.use_style():
        figure = style.create_figure(3, 3, constrained=False)
        figure.add_subplot(121)
        create_templates(figure.axes)
    before = render_pixels(figure)
    figure.axes[0].twinx().set_title("twin")
    figure.add_subplot(122).set_title("added")
    assert (render_pixels(figure) != before).any()
