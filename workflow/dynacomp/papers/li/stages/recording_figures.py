"""Stage for the figures of worm recordings: Figs. 5, 6 and S7 to S9."""

from functools import partial
from pathlib import Path

import pandas as pd

from dynacomp.io.analysis_tables import read_analysis
from dynacomp.io.netcdf import read_dataset, read_frame, write_frame
from dynacomp.papers.li.figures.conditions import plot_conditions
from dynacomp.papers.li.figures.locomotion import plot_locomotion
from dynacomp.papers.li.figures.state_boxes import plot_arm_comparison
from dynacomp.papers.li.variants import build_arms
from dynacomp.plotting.files import save_plots


def draw_recording_figures(
    recordings: list[str],
    preferred: list[str],
    captions: dict[str, str],
    analysis: list[Path],
    tests: Path,
    traces: list[Path],
    behaviour: list[Path],
    figures: list[Path],
    index: Path,
) -> None:
    """Write `figures` and their `index`. `traces` and `behaviour` are ordered as `recordings`."""
    study_analysis, arm_tests = read_analysis(analysis), read_frame(tests)
    all_indicator_fits = study_analysis.select_primary("windows", "indicator")
    preferred_fits = all_indicator_fits[all_indicator_fits["recording"].isin(preferred)]
    candidate_fits = pd.concat([preferred_fits, study_analysis.select_primary("windows")])
    examples = {}
    for condition, fits in reversed(list(candidate_fits.groupby("condition"))):
        name = _select_example(fits, preferred)
        examples[condition] = name, read_dataset(traces[recordings.index(name)])
    example_name, example_traces = next(iter(examples.values()))
    example_labels = read_dataset(behaviour[recordings.index(example_name)])
    plotters = {
        "fig5": partial(plot_conditions, study_analysis, examples, arm_tests),
        "fig6": partial(
            plot_locomotion, study_analysis, example_name, example_traces, example_labels
        ),
    }
    for figure_name, arms in build_arms(study_analysis).items():
        plotters[figure_name] = partial(plot_arm_comparison, figure_name, arms, arm_tests)
    write_frame(save_plots(figures[0].parent, plotters, captions), index)


def _select_example(fits: pd.DataFrame, preferred_names: list[str]) -> str:
    """Return the first of `preferred_names` in `fits`, or else the recording with the most states.

    Ties are broken by name.
    """
    state_counts = fits["state"].mask(fits["state"] == "").groupby(fits["recording"]).nunique()
    default_name = str(state_counts.idxmax())
    return next((name for name in preferred_names if name in state_counts), default_name)
