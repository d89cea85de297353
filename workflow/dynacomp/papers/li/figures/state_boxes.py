"""Box plots of the loss by state, with significance brackets: Figs. 6d and S7 to S9."""

from collections.abc import Mapping
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dynacomp.analysis.samples import Sample, build_samples, compute_window_means
from dynacomp.core.scores import LOSS
from dynacomp.plotting import marks, style
from dynacomp.plotting.notes import describe_tests
from dynacomp.plotting.page import Page, measure_text_width
from dynacomp.plotting.ticks import set_ticks

MAX_UNFILTERED_PAIRS = 10  # with more pairs of states, only significant ones get a bracket
MAX_BRACKETS = 21
MAX_COLUMNS = 3
MAX_NARROW_PANEL_STATES = 8  # with more states, a panel takes the full page width
NO_DATA_MESSAGES = {
    "figS7": "no two-channel recording was fitted both with TMAC and as a plain ratio",
    "figS8": "the study has no GFP controls",
    "figS9": "only one window length was fitted",
}


class StateBoxPanel(NamedTuple):
    """The window means and the tests of one ranking of states."""

    title: str
    windows: pd.DataFrame
    tests: pd.DataFrame


def build_state_panels(
    title: str, windows: pd.DataFrame, tests: pd.DataFrame, groups: list[str]
) -> list[StateBoxPanel]:
    """Return one panel for each of `groups`. `windows` is from `compute_window_means`."""
    state_tests = tests[tests["comparison"] == "states"]
    return [
        StateBoxPanel(
            ", ".join(filter(None, [title, marks.shorten_label(group)])),
            windows[windows["group"] == group],
            state_tests[state_tests["group"] == group],
        )
        for group in groups
    ]


def plot_arm_comparison(
    figure_name: str, fits_by_arm: Mapping[str, pd.DataFrame], arm_tests: pd.DataFrame
) -> style.Plot:
    """Plot Fig. S7, S8 or S9 on one y scale, with one column per arm and one row per group."""
    min_arm_count = 1 if figure_name == "figS8" else 2
    if len(fits_by_arm) < min_arm_count:
        raise style.NoDataError(NO_DATA_MESSAGES[figure_name])
    all_fits = pd.concat(fits[["group", "state", "simulated"]] for fits in fits_by_arm.values())
    tests = arm_tests[arm_tests["figure"] == figure_name]
    groups = sorted(all_fits["group"].unique())
    panel_columns = [
        build_state_panels(
            arm, compute_window_means(fits, LOSS.name), tests[tests["arm"] == arm], groups
        )
        for arm, fits in fits_by_arm.items()
    ]
    panels = [panel for row in zip(*panel_columns, strict=True) for panel in row]
    colours = marks.assign_state_colours(all_fits["state"].unique())
    is_narrow = len(panels) == 1 and len(colours) <= MAX_NARROW_PANEL_STATES
    page = Page(style.COLUMN_IN if is_narrow else style.PAGE_IN, all_fits["simulated"].any())
    table = draw_state_panels(page, panels, colours, 0, len(fits_by_arm))
    return style.Plot(page.figure, table, describe_tests(tests))


def draw_state_panels(
    page: Page,
    panels: list[StateBoxPanel],
    colours: dict[str, str],
    first_letter_index: int,
    column_count: int,
    **row_options: Any,
) -> pd.DataFrame:
    """Draw `panels` on one y scale, and return the plotted values. `row_options` go to `page`."""
    column_count = 1 if len(colours) > MAX_NARROW_PANEL_STATES else min(column_count, MAX_COLUMNS)
    bottom_margin = 0.2 + 0.75 * measure_text_width(
        f"{marks.shorten_label(state, 16)} (00)" for state in colours
    )
    default_options = {"height": 2.2, "columns": column_count, "gap": 0.5, "below": bottom_margin}
    row_options = default_options | row_options
    axes_list = []
    for row_panels in batched(panels, column_count, strict=False):
        axes_list += page.add_row(len(row_panels), **row_options)
    tables, panel_brackets = [], []
    for index, (axes, panel) in enumerate(zip(axes_list, panels, strict=True)):
        state_samples = build_samples(panel.windows)
        state_samples = {state: state_samples[state] for state in marks.sort_states(state_samples)}
        letter = marks.format_panel_letter(first_letter_index + index)
        style.set_panel_letter(axes, letter if first_letter_index or len(axes_list) > 1 else "")
        axes.set(title=marks.shorten_label(panel.title, 80 // column_count))
        axes.set_ylabel("" if index % column_count else LOSS.axis_label)
        if index:
            axes.sharey(axes_list[0])
        box_table = _draw_state_boxes(axes, state_samples, colours)
        for table in (box_table, panel.tests.assign(mark="test")):
            tables.append(table.assign(panel=letter, title=panel.title))
        panel_brackets.append(_build_brackets(panel.tests, list(state_samples)))
    marks.draw_brackets(axes_list, panel_brackets)
    return pd.concat(tables)


def _draw_state_boxes(
    axes: Axes, state_samples: dict[str, Sample], colours: dict[str, str]
) -> pd.DataFrame:
    """Draw a box of windows and a marker per animal for each state. Return the plotted values."""
    if not state_samples:
        marks.draw_placeholder(axes, "No animal has enough\nwindows in any state")
        return pd.DataFrame()
    window_values = {state: sample.window_values for state, sample in state_samples.items()}
    tables = [marks.draw_boxes(axes, window_values, colours).assign(mark="box")]
    tick_labels = []
    for position, (state, sample) in enumerate(state_samples.items()):
        x_offsets = np.linspace(0.32, 0.44, len(sample.value))
        axes.plot(position + x_offsets, sample.value, "o", ms=1.8, mew=0, color="0.3")
        columns = {"mark": "animal", "label": state, "animal": sample.animal, "mean": sample.value}
        tables.append(pd.DataFrame(columns))
        tick_labels.append(f"{marks.shorten_label(state, 16)} ({len(sample.value)})")
    text_options = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    set_ticks(axes.xaxis, range(len(tick_labels)), tick_labels, **text_options)
    return pd.concat(tables)


def _build_brackets(tests: pd.DataFrame, states: list[str]) -> list[tuple[float, float, str]]:
    """Return the two x positions and the label of each significance bracket."""
    tests = tests.dropna(subset="p").sort_values("p")
    if len(tests) > MAX_UNFILTERED_PAIRS:
        tests = tests[tests["stars"] != ""].head(MAX_BRACKETS)
    return [
        (states.index(state_a), states.index(state_b), stars or "n.s.")
        for state_a, state_b, stars in tests[["state_a", "state_b", "stars"]].to_numpy()
    ]
