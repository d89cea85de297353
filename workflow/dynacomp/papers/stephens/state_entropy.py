"""Means over animals of the entropies of behavioural states, and tests within animals."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from dynacomp.analysis.contrasts import compare_samples
from dynacomp.analysis.samples import Sample
from dynacomp.papers.stephens.maxent.settings import EXCESS_COLUMNS
from dynacomp.statistics.marginal_means import estimate_marginal_means
from dynacomp.statistics.multiple_testing import adjust_holm
from dynacomp.statistics.results import TestKind
from dynacomp.statistics.t_tests import Difference

SUMMARY_MEASURES = ["S2", *EXCESS_COLUMNS.values()]
KEY_COLUMNS = ["indicator", "group", "measure"]


def compute_animal_means(entropies: pd.DataFrame) -> pd.DataFrame:
    """Average `entropies` over recordings, giving one `value` per key, animal and state."""
    values = entropies.melt(["indicator", "group", "animal", "state"], SUMMARY_MEASURES, "measure")
    groups = values.dropna().groupby([*KEY_COLUMNS, "animal", "state"], as_index=False)
    return groups["value"].mean()


def compute_state_means(animal_means: pd.DataFrame) -> pd.DataFrame:
    """Return each state's marginal mean over `animal_means`, with its 95% interval."""
    rows = [
        keys | row
        for keys, values in _pivot_by_state(animal_means)
        for row in estimate_marginal_means(values).reset_index().to_dict("records")
    ]
    columns = [*KEY_COLUMNS, "state", "mean", "ci_low", "ci_high", "n_units"]
    return pd.DataFrame(rows, columns=columns)


def compare_state_entropies(animal_means: pd.DataFrame) -> pd.DataFrame:
    """Run paired t-tests of the excess entropies, with Holm's correction within `KEY_COLUMNS`.

    States of different animals are not compared, because frame rate and noise affect every entropy.
    Raw entropies are not compared, because they depend on bout duration even for equal activity.
    """
    excess_means = animal_means[animal_means["measure"].isin(EXCESS_COLUMNS.values())]
    rows = []
    for keys, values in _pivot_by_state(excess_means):
        for state_a, state_b in combinations(values, 2):
            test = compare_samples(
                Sample.from_values(values[state_a].dropna()),
                Sample.from_values(values[state_b].dropna()),
            )
            if test.test is TestKind.PAIRED_T:
                rows.append(keys | {"state_a": state_a, "state_b": state_b} | test.to_row())
    columns = [*KEY_COLUMNS, "state_a", "state_b", "n_animals", *Difference._fields]
    tests = pd.DataFrame(rows, columns=columns)
    p_holm = tests.groupby(KEY_COLUMNS)["p"].transform(
        lambda p_values: adjust_holm(p_values.to_numpy())
    )
    return tests.assign(p_holm=p_holm)


def _pivot_by_state(animal_means: pd.DataFrame) -> Iterator[tuple[dict[Any, Any], pd.DataFrame]]:
    """Yield each combination of `KEY_COLUMNS`, with its values as (animal, state)."""
    for key_values, rows in animal_means.groupby(KEY_COLUMNS):
        keys = dict(zip(KEY_COLUMNS, key_values, strict=True))
        yield keys, rows.pivot(index="animal", columns="state", values="value")
