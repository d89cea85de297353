"""The rows and positions of the dot plots that the report and the explorer share."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from dynacomp.core.scores import ALL_SCORES
from dynacomp.core.tables import Analysis
from dynacomp.reporting.dot_plot import DotPlots

PRIMARY = {"system": "any", "indicator": "", "window_s": 1, "method": "pca", "latent_dim": 2}
MEASURES_BY_SIDE = {
    ("state", "rest"): ["dimension", "memory_s", "nll"],
    ("state", "run"): ["dimension", "nll"],
    ("condition", "fed"): ["nll"],
    ("condition", "starved"): ["nll"],
}


def render_plot(measure, aligned_measures=(), omitted_sides=()):
    """Plot four animals with equal means."""
    means = pd.DataFrame(
        PRIMARY | {"level": level, "state": state, "measure": name, "animal": animal}
        for (level, state), names in MEASURES_BY_SIDE.items()
        if state not in omitted_sides
        for name in names
        for animal in "abcd"
    ).assign(group="", mean=1.0)
    windows = means.assign(recording=means["animal"], condition="fed")
    analysis = Analysis({"headline": pd.DataFrame([PRIMARY]), "animals": means, "windows": windows})
    return ElementTree.fromstring(
        DotPlots(analysis).render_plot(ALL_SCORES[measure], aligned_measures)
    )


def list_row_labels(plot):
    return [label.text for label in plot.iter("tspan")]


def test_rows_are_the_sides_with_values():
    assert list_row_labels(render_plot("memory_s")) == ["rest"]
    assert list_row_labels(render_plot("nll")) == ["rest", "run", "fed", "starved"]


def test_lone_condition_is_shown_only_without_states():
    assert list_row_labels(render_plot("nll", omitted_sides=["starved"])) == ["rest", "run"]
    assert list_row_labels(render_plot("nll", omitted_sides=["starved", "rest", "run"])) == ["fed"]


def test_aligned_plots_share_rows_and_label_an_empty_one():
    for measure, empty_count in (("dimension", 0), ("memory_s", 1)):
        plot = render_plot(measure, ["dimension", "memory_s"])
        assert list_row_labels(plot) == ["rest", "run"]
        assert [*plot.itertext()].count("no value") == empty_count


def test_equal_values_do_not_cover_each_others_centres():
    dots = [*render_plot("nll").iter("circle")]
    assert len(dots) == 16
    assert pdist(np.array([[dot.get("cy")] for dot in dots], float)).min() > float(dots[0].get("r"))
