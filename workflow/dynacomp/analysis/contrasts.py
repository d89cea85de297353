"""Tests between states, conditions and groups, with the animal as the unit.

Every test over animals is selected in this module.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, groupby
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.confounding import describe_confounds, select_comparable_animals
from dynacomp.analysis.ranking_samples import RankingSamples, build_ranking_samples
from dynacomp.analysis.samples import Sample, compute_window_means
from dynacomp.core.scores import LOSS
from dynacomp.core.states import is_immobile_state
from dynacomp.core.tables import TEST_COLUMNS
from dynacomp.errors import InputError
from dynacomp.statistics.circular_shift import LabelledSeries, run_circular_shift_test
from dynacomp.statistics.grouping import average_by_code, sum_by_code
from dynacomp.statistics.multiple_testing import (
    adjust_holm_by_family,
    format_all_stars,
    format_stars,
)
from dynacomp.statistics.results import TestKind, TestResult
from dynacomp.statistics.t_tests import (
    MIN_UNITS,
    run_paired_t_test,
    run_t_test,
    run_welch_sum_test,
    run_welch_t_test,
)

_TEST_DTYPES = {"confounded": bool, "n_animals": int, "p_holm": float, "stars": str}
_TOO_FEW_ANIMALS = f"too few animals: a test between recordings needs {MIN_UNITS}"


def compare_states(table: pd.DataFrame, measure: str = LOSS.name) -> pd.DataFrame:
    """Test each pair of states in each ranking, with the animal as the unit.

    Parameters
    ----------
    table : pandas.DataFrame
        One row per fit, as in `windows.tsv`. Required columns: `recording`, `animal`, `condition`,
        `indicator`, `method`, `state`, `status`, `window_s` and `start_s` (seconds), `latent_dim`
        and the one that `measure` names. Only rows whose `status` is "ok" are used.
    measure : str, default "nll"
        The column of `table` to compare.

    Returns
    -------
    pandas.DataFrame
        One row per test, as in `tests.tsv`. `difference`, `ci_low` and `ci_high` are a - b, in the
        units of `measure`. `comparison` is "states" for a pair of states, "conditions" for two
        whole conditions, and "groups" for one state in two groups. `p_holm` is corrected within
        each of these families. Where `p` is NaN, `note` gives the reason.

    Raises
    ------
    InputError
        If a required column is missing, or a numeric column holds text.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame(
    ...     {"recording": name, "animal": name, "state": state, "start_s": start_s, "nll": loss}
    ...     for name, run_loss in {"a": 1.9, "b": 2.0, "c": 2.1}.items()
    ...     for start_s, (state, loss) in enumerate([("rest", 1.0), ("run", run_loss)] * 3)
    ... ).assign(condition="", indicator="", method="pca", status="ok", window_s=1, latent_dim=2)
    >>> compare_states(table)[["state_a", "state_b", "difference", "test", "stars"]]
      state_a state_b  difference      test stars
    0    rest     run        -1.0  paired t    **
    """
    return compare_windows(compute_window_means(table, measure), measure)


def compare_windows(windows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Run the tests of `compare_states` on the result of `compute_window_means`."""
    return compare_rankings(build_ranking_samples(windows), measure)


def compare_rankings(rankings: Iterable[RankingSamples], measure: str) -> pd.DataFrame:
    """Run the tests of `compare_states` on the result of `build_ranking_samples`."""
    rows = list_tests(rankings, measure)
    return pd.DataFrame(rows, columns=TEST_COLUMNS).astype(_TEST_DTYPES)


def list_tests(rankings: Iterable[RankingSamples], measure: str = "") -> list[dict[str, Any]]:
    """Return the rows of `compare_rankings`."""
    tests = []
    for key, group_rankings in groupby(rankings, lambda ranking: ranking.analysis_key):
        rows = [*_generate_test_rows([*group_rankings])]
        p_holm = adjust_holm_by_family([row["p"] for row in rows], map(get_family, rows))
        for row, p in zip(rows, p_holm.tolist(), strict=True):
            row.update(key, measure=str(measure), p_holm=p, stars=format_stars(p))
        tests += rows
    return tests


def compare_samples(a: Sample, b: Sample) -> TestResult:
    """Select and run the test of `a - b`.

    It is a paired t-test if the samples share `MIN_UNITS` animals, a circular-shift test if they
    share the recordings of fewer, and otherwise Welch's t-test. Confounded samples and samples
    that are too small are not tested.
    """
    uses_shift_test = (
        a.ranking_windows is b.ranking_windows
        and len({*a.animal.tolist()} & {*b.animal.tolist()}) < MIN_UNITS
        and a.shares_recording_with(b)
    )
    a, b = select_comparable_animals(a, b, within_recordings=uses_shift_test)
    run_test = run_paired_t_test if a.has_same_animals(b) else run_welch_t_test
    result = run_test(a.value, b.value)
    if confounds := describe_confounds(a, b):
        return _mark_confounded(result, confounds)
    result = replace(result, p_windows=run_welch_t_test(a.window_values, b.window_values).p)
    if uses_shift_test and a.ranking_windows is not None:
        rows = np.flatnonzero(np.isin(a.ranking_windows["animal"], a.animal))
        windows = {name: column[rows] for name, column in a.ranking_windows.items()}
        shift_result = compare_by_circular_shift(windows, a.label, b.label)
        result = result.mark_untested(f"too few animals ({len(a.animal)}) to speak for others")
        return replace(result, test=shift_result.test, p=shift_result.p)
    if min(len(a.animal), len(b.animal)) < MIN_UNITS:
        return result.mark_untested(f"{_TOO_FEW_ANIMALS} on each side")
    return result


def compare_by_circular_shift(
    windows: Mapping[str, np.ndarray] | pd.DataFrame, state_a: str, state_b: str
) -> TestResult:
    """Run the circular-shift test on the `windows` of animals that have both states."""
    animal, recording, state, window_s, start_s, values = (
        np.asarray(windows[name])
        for name in ("animal", "recording", "state", "window_s", "start_s", "value")
    )
    if np.isnan(window_s.astype(float)).any():
        raise InputError("`window_s` is blank; a test within animals needs the windows' length")
    recordings = []
    for animal_name, recording_name in sorted({*zip(animal, recording, strict=True)}):
        rows = np.flatnonzero((animal == animal_name) & (recording == recording_name))
        rows = rows[np.argsort(start_s[rows], kind="stable")]
        series = LabelledSeries(
            animal=animal_name,
            window_s=window_s[rows[0]],
            start_s=start_s[rows].astype(float),
            values=values[rows].astype(float),
            is_state_a=state[rows] == state_a,
            is_state_b=state[rows] == state_b,
        )
        recordings.append(series)
    return run_circular_shift_test(recordings)


def compare_unpaired_differences(a: Sample, b: Sample, c: Sample, d: Sample) -> TestResult:
    """Test `(a - b) - (c - d)`, where no animal is in more than one sample."""
    result = run_welch_sum_test([a.value, -b.value, -c.value, d.value])
    for first, second in ((a, b), (c, d), (a, c), (b, d)):
        if confounds := describe_confounds(first, second):
            return _mark_confounded(result, confounds)
    if any(len(sample.animal) < MIN_UNITS for sample in (a, b, c, d)):
        return result.mark_untested(f"{_TOO_FEW_ANIMALS} in each state and level")
    return result


def compare_with_zero(differences: pd.DataFrame) -> pd.DataFrame:
    """Run a paired t-test on each column of `differences`; rows are animals, NaN if absent."""
    values = differences.to_numpy(dtype=float)
    tests = compare_by_code_with_zero(values, np.zeros(len(values), int), 1)
    return pd.DataFrame({name: column[0] for name, column in tests.items()}, differences.columns)


def compare_by_code_with_zero(
    differences: np.ndarray, codes: np.ndarray, code_count: int
) -> dict[str, np.ndarray]:
    """Apply `compare_with_zero` to the rows of `differences` that have each of `codes`.

    Each column of the result has shape (`code_count`, n_columns).
    """
    sums, animal_counts = sum_by_code(differences, codes, code_count)
    means, is_testable = sums / animal_counts, animal_counts >= MIN_UNITS
    degrees_of_freedom = np.where(is_testable, animal_counts - 1, np.nan)
    mean_squares = average_by_code((differences - means[codes]) ** 2, codes, code_count)
    scales = np.zeros(means.shape)
    np.fmax.at(scales, codes, np.abs(differences))
    estimate = run_t_test(means, mean_squares / degrees_of_freedom, degrees_of_freedom, scales)
    kinds = np.array([TestKind.NONE.value, TestKind.PAIRED_T.value], object)
    return estimate._asdict() | {"test": kinds[is_testable.astype(int)], "n_animals": animal_counts}


def get_family(test: Mapping[Any, Any]) -> Hashable:
    """Return the Holm family of a row of tests: one per comparison and group, one between groups.

    Pairs of fictive states are of other animals, and so are a family of their own.
    """
    if (comparison := test["comparison"]) == "groups":
        return comparison
    is_fictive = comparison == "states" and all(
        is_immobile_state(test[name]) for name in ("state_a", "state_b")
    )
    return comparison, test["group"], is_fictive


def add_holm_correction(tests: pd.DataFrame, family_keys: list[Any]) -> pd.DataFrame:
    """Add `p_holm` and `stars` to `tests`. `family_keys` are column names, or have a row each."""
    columns = (tests[key].tolist() if isinstance(key, str) else key for key in family_keys)
    p_holm = adjust_holm_by_family(tests["p"], zip(*columns, strict=True))
    return tests.assign(p_holm=p_holm, stars=pd.array(format_all_stars(p_holm), str))


def _mark_confounded(result: TestResult, confounds: str) -> TestResult:
    return replace(result.mark_untested(f"confounded: {confounds}"), confounded_by=confounds)


def _generate_test_rows(rankings: list[RankingSamples]) -> Iterator[dict[str, Any]]:
    """Yield the uncorrected tests of one analysis: within each group, then between groups."""
    for ranking in rankings:
        comparisons = {"states": [*ranking.samples["state"].values()]}
        if not ranking.states_are_conditions:  # otherwise the pairs would repeat
            comparisons["conditions"] = [*reversed(ranking.samples["condition"].values())]
        for comparison, samples in comparisons.items():
            for a, b in combinations(samples, 2):
                yield _build_test_row(comparison, ranking.group, ranking.group, a, b)
    for first, second in combinations(rankings, 2):
        for state, a in first.samples["state"].items():
            if other := second.samples["state"].get(state):
                yield _build_test_row("groups", first.group, second.group, a, other)


def _build_test_row(
    comparison: str, group_a: Any, group_b: Any, a: Sample, b: Sample
) -> dict[str, Any]:
    keys = {"comparison": comparison, "group": group_a, "group_b": group_b}
    return keys | {"state_a": a.label, "state_b": b.label} | compare_samples(a, b).to_row()
