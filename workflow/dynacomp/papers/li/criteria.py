"""Criteria for claims that are tested over animals. The thresholds are not configurable."""

from typing import Any, NamedTuple, Self

from dynacomp.papers.claims import ClaimResult, decide_outcome
from dynacomp.statistics.results import ALPHA

EQUIVALENCE_MARGIN = 0.1  # as a fraction of the mean squared error
SUPERIORITY_CRITERION = (
    f"reproduced if higher at p < {ALPHA} over animals; not reproduced if significantly lower, or "
    f"if the 95% interval otherwise rules out a {EQUIVALENCE_MARGIN:.0%} excess"
)
EQUIVALENCE_CRITERION = (
    f"reproduced if every pair's 95% interval lies within {EQUIVALENCE_MARGIN:.0%} of the loss "
    f"and none differs; not reproduced if a pair differs at Holm p < {ALPHA}"
)


class RelativeEffect(NamedTuple):
    """A difference tested over animals, as a fraction of the mean squared error."""

    label: str
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    animal_count: int
    exclusion_reason: str  # why the test cannot decide a claim; empty if it can

    @classmethod
    def from_test(cls, label: str, test: dict[Any, Any], scale: float, sign: int = 1) -> Self:
        """Divide the difference in `test` by `scale`. A `sign` of -1 swaps the two samples."""
        factor = sign / scale if scale else 0.0
        ci_low, ci_high = sorted([test["ci_low"] * factor, test["ci_high"] * factor])
        return cls(
            label=label,
            difference=test["difference"] * factor,
            ci_low=ci_low,
            ci_high=ci_high,
            p_value=test.get("p_holm", test["p"]),
            animal_count=test["n_animals"],
            exclusion_reason=test["note"],
        )

    @property
    def is_significant(self) -> bool:
        return not self.exclusion_reason and self.p_value < ALPHA

    @property
    def is_significant_increase(self) -> bool:
        return self.is_significant and self.difference > 0

    def __str__(self) -> str:
        details = self.exclusion_reason or (
            f"95% CI {self.ci_low:+.1%} to {self.ci_high:+.1%}, p = {self.p_value:.2g}, "
            f"{self.animal_count} animals"
        )
        return f"{self.label}: {self.difference:+.1%} ({details})"


def evaluate_superiority(effect: RelativeEffect) -> ClaimResult:
    """Apply `SUPERIORITY_CRITERION` to `effect`."""
    is_supported = effect.is_significant_increase
    is_below_margin = not effect.exclusion_reason and effect.ci_high < EQUIVALENCE_MARGIN
    is_refuted = is_below_margin and not is_supported
    outcome = decide_outcome(is_supported=is_supported, is_refuted=is_refuted)
    return ClaimResult(str(effect), outcome)


def evaluate_equivalence(effect: RelativeEffect) -> ClaimResult:
    """Apply `EQUIVALENCE_CRITERION` to `effect`. An underpowered test is inconclusive."""
    is_within_margin = (
        not effect.exclusion_reason
        and effect.ci_low > -EQUIVALENCE_MARGIN
        and effect.ci_high < EQUIVALENCE_MARGIN
    )
    outcome = decide_outcome(is_supported=is_within_margin, is_refuted=effect.is_significant)
    return ClaimResult(str(effect), outcome)
