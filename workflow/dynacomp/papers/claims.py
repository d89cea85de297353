"""The claims of a paper, and the outcome of each in this run."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import pandas as pd


class ClaimOutcome(StrEnum):
    """The values of the `verdict` column of a claims table."""

    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"
    NO_DATA = "no_data"


class ClaimResult(NamedTuple):
    """The result of evaluating a claim, or one part of it."""

    observed: str
    outcome: ClaimOutcome


class Claim(NamedTuple):
    """One row of a claims table."""

    statement: str
    source: str  # the paper's figure or section
    criterion: str  # fixed before any data were analysed
    observed: str
    outcome: ClaimOutcome


def decide_outcome(*, is_supported: bool, is_refuted: bool) -> ClaimOutcome:
    """Return the outcome of a claim. `is_refuted` takes precedence over `is_supported`."""
    if is_refuted:
        return ClaimOutcome.NOT_REPRODUCED
    return ClaimOutcome.REPRODUCED if is_supported else ClaimOutcome.INCONCLUSIVE


def combine_results(results: Iterable[ClaimResult], *, are_replicates: bool = False) -> ClaimResult:
    """Combine the `results` of a claim's parts. The claim is reproduced only if all parts are.

    One refuted part refutes the claim. With `are_replicates` (one result per animal, for example),
    all parts must be refuted.
    """
    observations, outcomes = zip(*results, strict=True)
    observed = "; ".join(dict.fromkeys(observations))
    if len(set(outcomes)) == 1:
        return ClaimResult(observed, outcomes[0])
    is_refuted = ClaimOutcome.NOT_REPRODUCED in outcomes and not are_replicates
    return ClaimResult(observed, decide_outcome(is_supported=False, is_refuted=is_refuted))


def build_claims_table(claims: Iterable[Claim]) -> pd.DataFrame:
    """Return one row per claim, with the outcome as a plain string."""
    rows = [
        (claim.statement, claim.source, claim.criterion, claim.observed, claim.outcome.value)
        for claim in claims
    ]
    return pd.DataFrame(rows, columns=["claim", "source", "expected", "observed", "verdict"])
