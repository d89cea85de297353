"""The result of a statistical test, and its classification into an outcome."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import isnan, nan
from typing import Any, Self

ALPHA = 0.05
PSEUDOREPLICATION_NOTE = "overstates: windows are not independent"


class TestKind(StrEnum):
    """The values of the column `test`."""

    __test__ = False  # not a pytest class

    NONE = "none"
    PAIRED_T = "paired t"
    WELCH_T = "Welch t"
    CIRCULAR_SHIFT = "rotation"
    JACKKNIFE = "jackknife"


T_TEST_KINDS = (TestKind.PAIRED_T, TestKind.WELCH_T)


class Outcome(StrEnum):
    """What a test shows of side a, relative to side b."""

    HIGHER = "higher"
    LOWER = "lower"
    NOT_SHOWN = "not_shown"
    UNTESTED = "untested"


@dataclass(frozen=True)
class TestResult:
    """A difference of means, a - b, with its 95% confidence interval and two-sided p-value."""

    __test__ = False  # not a pytest class

    difference: float = nan
    ci_low: float = nan
    ci_high: float = nan
    p: float = nan
    test: TestKind = TestKind.NONE
    n_animals: int = 0
    note: str = ""
    confounded_by: str = ""
    # The p-value with windows as the unit, for comparison with published values.
    p_windows: float = nan

    @property
    def is_confounded(self) -> bool:
        return bool(self.confounded_by)

    def mark_untested(self, note: str) -> Self:
        """Return a copy without the interval and `p`; `note` gives the reason."""
        return replace(self, ci_low=nan, ci_high=nan, p=nan, test=TestKind.NONE, note=note)

    def to_row(self) -> dict[str, Any]:
        """Return the columns that this result fills in a table of tests."""
        return vars(self) | {
            "test": self.test.value,
            "confounded": self.is_confounded,
            "p_windows_note": "" if self.is_confounded else PSEUDOREPLICATION_NOTE,
        }


def classify_outcome(p: float, difference: float) -> Outcome:
    """Classify `difference` by its sign if `p` is below `ALPHA`. A NaN `p` is untested."""
    if isnan(p):
        return Outcome.UNTESTED
    if p >= ALPHA:
        return Outcome.NOT_SHOWN
    return Outcome.HIGHER if difference > 0 else Outcome.LOWER
