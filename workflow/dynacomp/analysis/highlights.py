"""The rows of an analysis that both a figure and the report highlight."""

from typing import Any

import pandas as pd

from dynacomp.core.labels import DOUBT_DESCRIPTIONS
from dynacomp.core.scores import LOSS
from dynacomp.core.tables import Analysis

MAX_HIGHLIGHTED_DIFFERENCES = 3


def select_excluded_tests(analysis: Analysis) -> pd.DataFrame:
    """Select the rows of `answer_tests` whose interval excludes 0, but that show no difference."""
    tests = analysis["answer_tests"]
    return tests[tests["doubt"] != ""].assign(reason=tests["doubt"].map(DOUBT_DESCRIPTIONS))


def select_leading_contributions(analysis: Analysis) -> list[tuple[Any, pd.DataFrame]]:
    """Select the most significant differences in loss, each with its sorted `contributions`.

    Non-significant differences are skipped, since their fractions would be noise. Channels recorded
    in several animals take precedence over those recorded in only one.
    """
    contributions, tests = (
        analysis["contributions"],
        analysis.select_primary("tests", comparison="states"),
    )
    tests = tests[(tests["stars"] != "") & (tests["measure"] == LOSS.name)]
    highlights = []
    for test in tests.sort_values("p_holm", kind="stable").itertuples():
        keys = ["group", "state_a", "state_b", "measure"]
        rows = contributions[
            (contributions[keys] == [getattr(test, key) for key in keys]).all(axis=1)
        ]
        rows = rows[~rows["is_rest"].astype(bool) & rows["share"].notna()]
        if (rows["n_animals"] > 1).any():
            rows = rows[rows["n_animals"] > 1]
        sorted_rows = rows.sort_values("difference", ascending=test.difference < 0, kind="stable")
        if len(rows):
            highlights.append((test, sorted_rows))
        if len(highlights) == MAX_HIGHLIGHTED_DIFFERENCES:
            break
    return highlights
