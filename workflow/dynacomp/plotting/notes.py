"""Caption sentences on the tests that a figure shows, and on contrasts that were not tested."""

import pandas as pd

from dynacomp.core.labels import TEST_DESCRIPTIONS, format_contrasts
from dynacomp.core.text_formatting import format_list


def describe_tests(tests: pd.DataFrame) -> list[str]:
    """Return sentences that name the tests used in `tests` and its untested contrasts."""
    test_list = format_list(
        description
        for test, description in TEST_DESCRIPTIONS.items()
        if (tests["test"] == test).any()
    )
    notes = [f"Tests: {test_list}."] if test_list else []
    return notes + describe_untested_contrasts(tests[tests["p"].isna()])


def describe_untested_contrasts(tests: pd.DataFrame) -> list[str]:
    """Return one sentence per distinct `note` in `tests`, listing its contrasts."""
    return [
        f"No test was made for {format_contrasts(rows.itertuples())}; {note}."
        for note, rows in tests.groupby("note")
    ]
