"""The figures of factors other than the state, and of epochs within recordings."""

from typing import Any

import pandas as pd

from dynacomp.core.labels import select_main_scores
from dynacomp.core.tables import Analysis
from dynacomp.core.text_formatting import format_list
from dynacomp.plotting import marks, style
from dynacomp.plotting.estimates import add_label_column, draw_means_and_differences
from dynacomp.plotting.marks import MINUS, shorten_label
from dynacomp.plotting.page import Page

MAX_FACTORS = 2
_LEVEL_COLUMNS = ["factor", "level_a", "level_b"]


def plot_interactions(analysis: Analysis) -> style.Plot:
    def format_interaction(row: Any) -> str:
        return (
            f"{_format_levels(row)}\nin {shorten_label(row.state_a, 12)} {MINUS} "
            f"{shorten_label(row.state_b, 12)}"
        )

    def format_within_state(row: Any) -> str:
        return f"{_format_levels(row)}\nin {shorten_label(row.state)}"

    if analysis["factor_tests"].empty:
        raise style.NoDataError("the study has no groups, factors or epochs to compare")
    tests = [
        add_label_column(
            analysis["interactions"], [*_LEVEL_COLUMNS, "state_a", "state_b"], format_interaction
        ),
        add_label_column(analysis["factor_tests"], [*_LEVEL_COLUMNS, "state"], format_within_state),
    ]
    return _plot_factors(analysis, pd.concat(tests))


def plot_epochs(analysis: Analysis) -> style.Plot:
    if analysis["epochs"].empty:
        raise style.NoDataError("no event divides the recordings into epochs")
    unadjusted = add_label_column(
        analysis["epochs"],
        [*_LEVEL_COLUMNS, "group"],
        lambda row: (
            _format_levels(row) + (f" ({shorten_label(row.group, 12)})" if row.group else "")
        ),
    )
    drift_adjusted = unadjusted.assign(
        label=unadjusted["label"] + "\nless the drift", difference=unadjusted["step"]
    )
    drift_adjusted = drift_adjusted.assign(
        ci_low=drift_adjusted["step_ci_low"], ci_high=drift_adjusted["step_ci_high"]
    )
    drift_adjusted = drift_adjusted.assign(
        p=drift_adjusted["step_p"], p_holm=drift_adjusted["step_p"]
    )
    return _plot_factors(
        analysis, pd.concat([unadjusted, drift_adjusted]).sort_index(kind="stable")
    )


def _plot_factors(analysis: Analysis, tests: pd.DataFrame) -> style.Plot:
    """Draw a block of panels for each of the `MAX_FACTORS` factors with the lowest p-values."""
    scores, animals = select_main_scores(tests["measure"]), analysis["factor_animals"]
    tests = tests[tests["measure"].isin([score.name for score in scores])]
    factors = tests.groupby("factor")["p_holm"].min().sort_values(kind="stable").index
    factors = (
        factors[factors.isin(tests.dropna(subset="p")["factor"])] if tests["p"].count() else factors
    )
    page, notes = Page(style.PAGE_IN, analysis["recordings"]["simulated"].any()), []
    for factor in factors[:MAX_FACTORS]:
        factor_animals = animals[animals["factor"] == factor]
        factor_animals = factor_animals.sort_values(
            "level", key=lambda levels: levels.mask(levels == "before", "")
        )
        is_within_animal = factor_animals.groupby("animal")["level"].nunique().max() > 1
        factor_animals = marks.sort_by_state(
            factor_animals, *([] if is_within_animal else ["level"])
        )
        page.add_heading(f"By {factor}")
        factor_animals = add_label_column(
            factor_animals,
            ["level", "state"],
            lambda row: marks.format_side_label(row.state, row.level),
        )
        notes += draw_means_and_differences(
            page, scores, factor_animals, tests[tests["factor"] == factor]
        )
    if len(factors) > MAX_FACTORS:
        notes.append(f"Only the table has {format_list(factors[MAX_FACTORS:])}.")
    return page.build_plot(notes)


def _format_levels(row: Any) -> str:
    return f"{shorten_label(row.level_a, 14)} {MINUS} {shorten_label(row.level_b, 14)}"
