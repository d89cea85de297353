"""The figure of every measure by state: per-animal means, and the tested differences."""

from dynacomp.analysis.highlights import select_excluded_tests
from dynacomp.core.labels import format_contrasts, select_displayed_scores
from dynacomp.core.scores import ALL_SCORES, LOSS
from dynacomp.core.tables import CONTRAST_KEYS, Analysis
from dynacomp.core.text_formatting import format_range
from dynacomp.plotting import marks, style
from dynacomp.plotting.estimates import add_label_column, draw_means_and_differences
from dynacomp.plotting.notes import describe_tests
from dynacomp.plotting.page import Page

_TEST_COLUMNS = [
    *CONTRAST_KEYS,
    "measure",
    "difference",
    "ci_low",
    "ci_high",
    "test",
    "p",
    "p_holm",
    "note",
]


def plot_measures(analysis: Analysis) -> style.Plot:
    animals, means = (
        analysis.select_primary("animals", level="state"),
        analysis.select_primary("ranking"),
    )
    if animals.empty:
        raise style.NoDataError("no animal has enough windows in any state")
    side_columns = ["group", "state"]
    animals = marks.sort_by_state(animals[[*side_columns, "measure", "animal", "mean"]], "group")
    animals = add_label_column(
        animals, side_columns, lambda row: marks.format_side_label(row.state, row.group)
    )
    sample_size_note = f"Animals in each state: {format_range(means['n_animals'], 'd')}."
    means = means[[*side_columns, "measure", "mean"]].merge(
        animals[[*side_columns, "label"]].drop_duplicates()
    )
    tests = add_label_column(
        analysis.select_primary("tests")[_TEST_COLUMNS], CONTRAST_KEYS, marks.format_contrast_label
    )
    page = Page(style.PAGE_IN, analysis["recordings"]["simulated"].any())
    notes = draw_means_and_differences(
        page, select_displayed_scores(animals["measure"]), animals, tests, means
    )
    for (measure, reason), rows in select_excluded_tests(analysis).groupby(["measure", "reason"]):
        contrast_list = format_contrasts(rows.itertuples())
        notes.append(f"{ALL_SCORES[measure].label} is not shown for {contrast_list}: {reason}.")
    return page.build_plot(
        [sample_size_note, *notes, *describe_tests(tests[tests["measure"] == LOSS.name])]
    )
