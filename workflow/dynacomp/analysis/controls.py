"""Control analyses: each loss contrast is retested against alternative explanations."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from math import inf, isnan, nan
from operator import itemgetter
from typing import Any

import pandas as pd

from dynacomp.analysis.adjustments import (
    compute_excess_error,
    compute_unexplained_fraction,
    estimate_pure_state_means,
    regress_out,
)
from dynacomp.analysis.contrasts import compare_samples, list_tests
from dynacomp.analysis.ranking_samples import RankingIndex, RankingSamples, build_ranking_samples
from dynacomp.analysis.samples import (
    CONTROL_INDICATOR,
    Sample,
    WindowIndex,
    compute_window_means,
    select_group_with_controls,
    select_main_indicator,
)
from dynacomp.core.scores import LOSS, ScoreName
from dynacomp.core.tables import CONTRAST_KEYS, TABLE_COLUMNS
from dynacomp.statistics.results import Outcome, TestKind, TestResult, classify_outcome
from dynacomp.statistics.t_tests import MIN_UNITS


class ControlOutcome(StrEnum):
    """The result of a control, relative to the direction of the loss difference.

    Members are ordered from the least to the most favourable.
    """

    REVERSED = "reversed"
    NOT_SHOWN = "not_shown"
    UNTESTED = "untested"
    HOLDS = "holds"


_CONTROL_OUTCOMES = {
    Outcome.HIGHER: ControlOutcome.HOLDS,
    Outcome.LOWER: ControlOutcome.REVERSED,
    Outcome.NOT_SHOWN: ControlOutcome.NOT_SHOWN,
    Outcome.UNTESTED: ControlOutcome.UNTESTED,
}
# The controls that repeat the test on another column of the fits.
_CONTROL_MEASURES = {
    "variance": ScoreName.VARIANCE,
    "pca_floor": ScoreName.PCA_FLOOR,
    "variance_adjusted": "unexplained",
    "above_floor": "above_floor",
    "rate": ScoreName.RATE,
}
# These can report a new difference, and not merely confirm one, so they use `p_holm`.
_CORRECTED_CONTROLS = ("loss", "rate")
_TOO_FEW_PAIRS_NOTE = f"needs {MIN_UNITS} animals with both states"

type _Contrast = tuple[Any, ...]  # the values of `CONTRAST_KEYS`
type _Tests = dict[_Contrast, dict[str, Any]]


def run_control_tests(
    fits: pd.DataFrame, state_fractions: Mapping[str, pd.DataFrame], ranking_dim: int
) -> pd.DataFrame:
    """Return a row per contrast and control, for `fits` of one method and window length.

    Each contrast is oriented so that side a has the higher loss. `outcome` is a `ControlOutcome`:
    `holds` if the control is significantly higher on side a too, and `reversed` if it is lower.
    """
    fits = fits.reset_index(drop=True)
    signal_fits = select_main_indicator(fits)
    window_index, is_ranked = WindowIndex(signal_fits), signal_fits["latent_dim"] == ranking_dim
    ranking_index = RankingIndex(window_index.windows)

    def build_rankings(scores: pd.Series, is_selected: pd.Series) -> list[RankingSamples]:
        return ranking_index.build_rankings(window_index.average_scores(scores.where(is_selected)))

    losses = signal_fits[LOSS.name]
    rankings = build_rankings(losses, is_ranked)
    if not (loss_tests := _run_tests(rankings)):
        return pd.DataFrame(columns=TABLE_COLUMNS["control_tests"])

    # Each control's tests, and the note for the contrasts that it lacks.
    results = {"loss": (loss_tests, "")}
    scores = signal_fits.assign(
        unexplained=compute_unexplained_fraction(signal_fits),
        above_floor=compute_excess_error(signal_fits),
    )
    for control, measure in _CONTROL_MEASURES.items():
        tests = _run_tests(build_rankings(scores[measure], is_ranked))
        results[control] = tests, "the fits do not measure it"
    windows = window_index.compute_means(losses.where(is_ranked))
    contrasts = _select_within_recording_contrasts(loss_tests, windows)
    note = "the two sides are different recordings"
    results["time_adjusted"] = _run_detrended_tests(contrasts, windows), note
    tests = _run_pure_state_tests(contrasts, windows, rankings, state_fractions)
    results["state_share"] = tests, note
    is_gfp = (fits["indicator"] == CONTROL_INDICATOR) & ~fits.index.isin(signal_fits.index)
    gfp_windows = compute_window_means(
        fits[is_gfp & (fits["latent_dim"] == ranking_dim)], LOSS.name
    )
    results["gfp"] = _run_gfp_tests(gfp_windows, windows), "no GFP controls have both sides"

    dims, seeds = signal_fits["latent_dim"], signal_fits["seed"]
    tests_by_dim = {x: _run_tests(build_rankings(losses, dims == x)) for x in dims.unique()}
    tests_by_seed = {
        seed: _run_tests(build_rankings(losses, is_ranked & (seeds == seed)))
        for seed in seeds[is_ranked].unique()
    }
    rows = []
    for contrast, loss_test in loss_tests.items():
        sign = -1 if loss_test["difference"] < 0 else 1
        classified = {
            control: _classify_test(
                tests.get(contrast), sign, note, "p_holm" if control in _CORRECTED_CONTROLS else "p"
            )
            for control, (tests, note) in results.items()
        }
        classified["dimensions"] = _find_weakest_test(tests_by_dim, contrast, sign, "dimension")
        classified["seeds"] = _find_weakest_test(tests_by_seed, contrast, sign, "seed")
        keys = _orient_contrast(contrast, sign)
        rows += [test | keys | {"control": control} for control, test in classified.items()]
    table = pd.DataFrame(rows, columns=TABLE_COLUMNS["control_tests"])
    return table.astype({"n_animals": float, "p": float, "p_holm": float})


def _orient_contrast(contrast: _Contrast, sign: int) -> dict[str, Any]:
    """Return the `CONTRAST_KEYS` of `contrast`, with its sides swapped if `sign` is negative."""
    comparison, *labels = contrast
    values = comparison, *labels[:2][::sign], *labels[2:][::sign]
    return dict(zip(CONTRAST_KEYS, values, strict=True))


def _run_tests(rankings: Iterable[RankingSamples]) -> _Tests:
    get_contrast = itemgetter(*CONTRAST_KEYS)
    return {get_contrast(test): test for test in list_tests(rankings)}


def _run_detrended_tests(contrasts: Iterable[_Contrast], windows: pd.DataFrame) -> _Tests:
    """Test detrended `windows`. Shift tests are invalid: the trend was fitted with the labels."""
    tests = _run_tests(build_ranking_samples(regress_out(windows, "state", detrend=True)))
    for test in tests.values():
        if test["test"] == TestKind.CIRCULAR_SHIFT:
            test.update(p=nan, p_holm=nan, test=TestKind.NONE.value, note=_TOO_FEW_PAIRS_NOTE)
    return {contrast: tests[contrast] for contrast in contrasts}


def _select_within_recording_contrasts(tests: _Tests, windows: pd.DataFrame) -> list[_Contrast]:
    """Select the contrasts between two states that occur together in some recording."""
    recordings = windows.groupby(["group", "state"])["recording"].agg(set).to_dict()
    return [
        (comparison, group, group_b, a, b)
        for comparison, group, group_b, a, b in tests
        if comparison == "states" and recordings[group, a] & recordings[group, b]
    ]


def _run_pure_state_tests(
    contrasts: Iterable[_Contrast],
    windows: pd.DataFrame,
    rankings: Iterable[RankingSamples],
    state_fractions: Mapping[str, pd.DataFrame],
) -> _Tests:
    """Test `contrasts` on the results of `estimate_pure_state_means`, in paired animals."""
    multi_state = windows[windows.groupby("recording")["state"].transform("nunique") > 1]
    samples = {ranking.group: ranking.samples["state"] for ranking in rankings}
    pure_samples = {
        (str(group), str(state)): Sample.from_values(column)
        for group, rows in multi_state.groupby("group")
        for state, column in estimate_pure_state_means(rows, state_fractions).items()
    }
    empty_sample = Sample.from_values(pd.Series(dtype=float))
    for (group, state), sample in pure_samples.items():
        ranked_sample = samples[group].get(state, empty_sample)
        pure_samples[group, state] = sample.select_animals(sample.find_animals_in(ranked_sample))
    tests = {}
    for contrast in contrasts:
        _, group, _, *states = contrast
        a, b = (pure_samples.get((group, state), empty_sample) for state in states)
        if (animal_count := a.find_animals_in(b).sum()) >= MIN_UNITS:
            result = compare_samples(a, b)
        else:
            result = TestResult(n_animals=animal_count, note=_TOO_FEW_PAIRS_NOTE)
        tests[contrast] = result.to_row()
    return tests


def _run_gfp_tests(gfp_windows: pd.DataFrame, signal_windows: pd.DataFrame) -> _Tests:
    """Run the tests in each group's GFP controls. Shared controls give no test between groups."""
    tests = _run_tests(build_ranking_samples(gfp_windows))
    for group in {*signal_windows["group"].unique()} - {*gfp_windows["group"].unique()}:
        tests |= _run_tests(build_ranking_samples(select_group_with_controls(gfp_windows, group)))
    return tests


def _classify_test(
    test: dict[str, Any] | None, sign: int, missing_note: str, p_column: str = "p"
) -> dict[str, Any]:
    """Orient `test` by `sign` and add `outcome`. Without a test, the note is `missing_note`."""
    test = test or TestResult(note=missing_note).to_row() | {"n_animals": nan}
    ci_low, ci_high = [sign * test["ci_low"], sign * test["ci_high"]][::sign]
    difference = sign * test["difference"]
    outcome = _CONTROL_OUTCOMES[classify_outcome(test.get(p_column, nan), difference)].value
    return test | {
        "difference": difference,
        "ci_low": ci_low,
        "ci_high": ci_high,
        "outcome": outcome,
    }


def _find_weakest_test(
    tests_by_setting: Mapping[Any, _Tests], contrast: _Contrast, sign: int, noun: str
) -> dict[str, Any]:
    """Return the least favourable test of `contrast`, over the values of the setting `noun`."""
    if len(tests_by_setting) < 2:
        return _classify_test(None, sign, f"only one {noun}")
    tests = {
        value: _classify_test(tests_by_setting[value].get(contrast), sign, "too few usable fits")
        for value in sorted(tests_by_setting)
    }

    def get_sort_key(value: Any) -> tuple[int, float]:
        p = tests[value]["p"]
        return list(ControlOutcome).index(tests[value]["outcome"]), inf if isnan(p) else -p

    weakest_value = min(tests, key=get_sort_key)
    if (weakest_test := tests[weakest_value])["outcome"] == ControlOutcome.UNTESTED:
        return weakest_test
    agreeing_count = sum(test["difference"] > 0 for test in tests.values())
    significant_count = sum(test["outcome"] == ControlOutcome.HOLDS for test in tests.values())
    note = (
        f"of {len(tests)} {noun}s, same direction in {agreeing_count} and significant in "
        f"{significant_count}; weakest at {noun} {weakest_value}"
    )
    return weakest_test | {"note": note}
