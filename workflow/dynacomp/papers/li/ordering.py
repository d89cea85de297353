"""Tests of whether the losses of simulated systems follow an expected ordering.

An ordering is a list of pairwise comparisons ("steps" in the tables), each of which expects one
group to have a higher loss than another. It is reproduced if every comparison is significant at
p < 0.05, which needs no correction. It is not reproduced if any comparison is significantly
reversed after Bonferroni correction. Otherwise it is inconclusive. Training seeds are averaged
first, and a test needs at least three units of replication.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dynacomp.analysis.contrasts import compare_samples
from dynacomp.analysis.samples import Sample
from dynacomp.core.scores import ScoreName
from dynacomp.papers.claims import ClaimOutcome, ClaimResult, combine_results, decide_outcome
from dynacomp.statistics.results import ALPHA

type OrderedPair = tuple[Any, Any]  # two groups, in the expected order of increasing loss

_MIN_LOSS = 1e-15  # a smaller loss is solver error, so it is clipped before taking logarithms
_MAX_LISTED_COMPARISONS = 3  # in a longer ordering, confirmed comparisons are only counted


class OrderComparison(NamedTuple):
    """One comparison. Each p-value is two-sided, and 1 unless the difference has that direction."""

    name: str
    observed: str  # empty if either group has no usable fit
    p_expected: float
    p_reversed: float


def compare_over_starts(
    fits: pd.DataFrame, group_column: str, pairs: Iterable[OrderedPair], name_suffix: str = ""
) -> list[OrderComparison]:
    """Compare each of `pairs` with a paired t-test of the log loss over shared starts."""
    losses = _compute_unit_means(fits, "start", group_column)
    log_losses = np.log(losses.clip(lower=_MIN_LOSS))
    return [
        _build_comparison(losses, pair, name_suffix, *_compute_p_values(log_losses, pair))
        for pair in pairs
    ]


def compare_over_rules(
    fits: pd.DataFrame, group_column: str, pairs: Iterable[OrderedPair], name_suffix: str = ""
) -> list[OrderComparison]:
    """Compare each of `pairs` of groups of automata, with the rule as the unit of replication.

    The expected direction is tested with Welch's test over the rules' mean losses, because class 4
    has only four rules whatever the number of starts. The rules are the whole population, though,
    so a paired test of the group means over starts can also show a reversal.
    """
    rule_means = _compute_unit_means(fits, "rule", group_column)
    start_means = _compute_unit_means(fits, "start", group_column)
    comparisons = []
    for pair in pairs:
        p_expected, p_reversed_over_rules = _compute_p_values(rule_means, pair)
        _, p_reversed_over_starts = _compute_p_values(start_means, pair)
        p_reversed = min(1, 2 * min(p_reversed_over_rules, p_reversed_over_starts))
        comparisons.append(_build_comparison(rule_means, pair, name_suffix, p_expected, p_reversed))
    return comparisons


def evaluate_ordering(comparisons: Sequence[OrderComparison]) -> ClaimResult:
    """Combine `comparisons` into the result for the whole ordering."""
    if not comparisons:
        observed = "this grid has fewer than two of the things to compare"
        return ClaimResult(observed, ClaimOutcome.NO_DATA)
    missing_names = [comparison.name for comparison in comparisons if not comparison.observed]
    if missing_names:
        observed = f"this grid has no usable fits for {'; '.join(missing_names)}"
        return ClaimResult(observed, ClaimOutcome.NO_DATA)
    bonferroni_alpha = ALPHA / len(comparisons)
    results = [
        ClaimResult(
            comparison.observed,
            decide_outcome(
                is_supported=comparison.p_expected < ALPHA,
                is_refuted=comparison.p_reversed < bonferroni_alpha,
            ),
        )
        for comparison in comparisons
    ]
    return ClaimResult(_format_results(results), combine_results(results).outcome)


def _format_results(results: Sequence[ClaimResult]) -> str:
    confirmed_count = sum(result.outcome is ClaimOutcome.REPRODUCED for result in results)
    headings = {ClaimOutcome.NOT_REPRODUCED: "reversed", ClaimOutcome.INCONCLUSIVE: "undecided"}
    if len(results) <= _MAX_LISTED_COMPARISONS:
        headings[ClaimOutcome.REPRODUCED] = "held"
    sentences = [f"{confirmed_count} of {len(results)} steps hold"]
    for outcome, heading in headings.items():
        if observations := [result.observed for result in results if result.outcome is outcome]:
            sentences.append(f"{heading}: {'; '.join(observations)}")
    return ". ".join(sentences)


def _compute_unit_means(fits: pd.DataFrame, unit_column: str, group_column: str) -> pd.DataFrame:
    """Return the mean loss, with one row per unit and one column per group."""
    return fits.groupby([unit_column, group_column])[ScoreName.MSE].mean().astype(float).unstack()


def _compute_p_values(unit_means: pd.DataFrame, pair: OrderedPair) -> tuple[float, float]:
    """Return the p-values for the expected and for the reversed direction of `pair`."""
    lower_sample, higher_sample = (
        column.dropna() for _, column in unit_means.reindex(columns=pair).items()
    )
    if lower_sample.empty or higher_sample.empty:
        return 1.0, 1.0
    test = compare_samples(Sample.from_values(higher_sample), Sample.from_values(lower_sample))
    p_value = np.fmin(test.p, 1)
    return (p_value, 1.0) if test.difference > 0 else (1.0, p_value)


def _build_comparison(
    losses: pd.DataFrame, pair: OrderedPair, name_suffix: str, p_expected: float, p_reversed: float
) -> OrderComparison:
    lower_mean, higher_mean = losses.reindex(columns=pair).astype(float).mean()
    name = " < ".join(str(group).removesuffix(".0") for group in pair) + name_suffix
    if np.isnan(lower_mean + higher_mean):
        return OrderComparison(name, "", p_expected, p_reversed)
    p_value = min(p_expected, p_reversed)
    p_text = f", p = {p_value:.1g}" if p_value < ALPHA else ""
    observed = f"{name} (mse {lower_mean:.3g} and {higher_mean:.3g}{p_text})"
    return OrderComparison(name, observed, p_expected, p_reversed)
