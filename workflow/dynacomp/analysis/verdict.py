"""Whether one side of each contrast does more computation. The rules are fixed, not settings.

`more` needs a higher dimension or a higher forecast gain, with neither lower. A difference is shown
if it exceeds a margin as estimated, without any one source that could explain it, and with delayed
copies of a source counted once. Its p-value is the largest of those.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.confounding import select_comparable_animals
from dynacomp.analysis.contrast_windows import get_contrast_id, index_by_contrast
from dynacomp.analysis.contrasts import add_holm_correction, get_family
from dynacomp.analysis.samples import CONTROL_INDICATOR, Sample
from dynacomp.analysis.state_comparisons import GainComparison, RatioComparison
from dynacomp.analysis.state_samples import AnimalEstimate, Side, SideKey, build_sample
from dynacomp.core.estimates import LOG_SCALE_MEASURES, count_resolvable_sources
from dynacomp.core.scores import STATE_SCORES, ScoreName
from dynacomp.core.tables import TABLE_COLUMNS
from dynacomp.statistics.results import ALPHA, Outcome, TestResult, classify_outcome

ONE_ARTEFACT_ASSUMPTION = "no more than one shared artefact"
_RED_CORRECTED_KINDS = ("ratio", "two channels (tmac)", "two channels (ratio)")
SATURATION_NOTE = "dimension is about the most that so few channels can show, and may be higher"
_SATURATION = 0.9
_MAX_CONTROL_DIMENSION = 1.5  # controls below this show at most one shared artefact


class ComputationVerdict(StrEnum):
    """The computation of side a relative to side b: the values of the column `computation`."""

    MORE = "more"
    LESS = "less"
    NOT_SHOWN = "not_shown"
    UNTESTED = "untested"


_VERDICTS = {
    Outcome.HIGHER: ComputationVerdict.MORE,
    Outcome.LOWER: ComputationVerdict.LESS,
    Outcome.NOT_SHOWN: ComputationVerdict.NOT_SHOWN,
    Outcome.UNTESTED: ComputationVerdict.UNTESTED,
}


def get_side_keys(contrast: Mapping[Any, Any], indicator: str) -> tuple[SideKey, SideKey]:
    """Return the two sides of `contrast`, a row of `answer_tests`."""
    level = "condition" if contrast["comparison"] == "conditions" else "state"
    return (
        SideKey(indicator, contrast["group"], level, contrast["state_a"], contrast["measure"]),
        SideKey(indicator, contrast["group_b"], level, contrast["state_b"], contrast["measure"]),
    )


def run_verdict_tests(sides: Mapping[SideKey, Side], indicator: str) -> pd.DataFrame:
    """Test every contrast in each of `STATE_SCORES`, with a Holm correction for each measure."""
    samples = {key: build_sample(side) for key, side in sides.items() if key.indicator == indicator}
    measures = [name for name in STATE_SCORES if any(key.measure == name for key in samples)]
    rows = [
        contrast
        | _test_contrast(sides, {key: samples[key] for key in get_side_keys(contrast, indicator)})
        for keys in _list_contrasts(samples)
        for contrast in (keys | {"measure": str(measure)} for measure in measures)
    ]
    table = pd.DataFrame(rows, columns=[*TABLE_COLUMNS["answer_tests"], "p_by_removed"])
    table = table.astype({"p": float, "difference": float, "confounded": bool, "n_animals": int})
    table = add_holm_correction(table, [map(get_family, rows), "measure"])
    outcomes = [classify_outcome(row.p_holm, row.difference).value for row in table.itertuples()]
    return table.assign(
        outcome=np.array(outcomes, dtype=str),
        n_sources_to_lose=np.array([*map(_count_sources_to_lose, table.itertuples())], float),
    )


def decide_verdict(tests: Mapping[Any, dict[Any, Any]]) -> dict[str, Any]:
    """Return a contrast's verdict and outcomes, with the deciding one of its `tests` by measure."""
    dimension = tests[ScoreName.DIMENSION]
    gain = tests.get(ScoreName.FORECAST_GAIN, {"outcome": Outcome.UNTESTED.value})
    significant_tests = [
        x for x in (dimension, gain) if x["outcome"] in (Outcome.HIGHER, Outcome.LOWER)
    ]
    deciding = significant_tests[0] if significant_tests else dimension
    if len({test["outcome"] for test in significant_tests}) > 1:
        deciding = dimension | {"outcome": Outcome.NOT_SHOWN, "doubt": "opposed"}
    return deciding | {
        "computation": _VERDICTS[deciding["outcome"]].value,
        "dimension": dimension["outcome"],
        "memory": tests[ScoreName.MEMORY_TIME]["outcome"],
        "forecast_gain": gain["outcome"],
        "bound": dimension["bound"],
    }


def tabulate_verdicts(
    verdict_tests: pd.DataFrame,
    loss_tests: pd.DataFrame,
    loss_causes: pd.DataFrame,
    filled_fractions: Mapping[Any, tuple[float, float]],
) -> pd.DataFrame:
    """Return one verdict per contrast, with the loss's outcome and its main and largest causes."""
    losses = {get_contrast_id(row): row for row in loss_tests.to_dict("records")}
    causes = index_by_contrast(loss_causes, "cause")
    rows = []
    for contrast_id, tests in index_by_contrast(verdict_tests, "measure").items():
        row = decide_verdict(tests) | {
            "loss": Outcome.UNTESTED.value,
            "loss_cause": "none",
            "largest_loss_cause": "none",
        }
        if loss := losses.get(contrast_id):
            row["loss"] = classify_outcome(loss["p_holm"], loss["difference"]).value
            row["loss_p_holm"] = loss["p_holm"]
            row["filled_share_a"], row["filled_share_b"] = filled_fractions[contrast_id]
            parts = causes[contrast_id]
            shares = {name: x["share"] for name, x in parts.items() if not np.isnan(x["share"])}
            for cause in (name for name, part in parts.items() if part["main"]):
                is_tested = row["loss"] != Outcome.UNTESTED and shares
                row["loss_cause"] = cause
                row["largest_loss_cause"] = (
                    max(shares, key=shares.__getitem__) if is_tested else cause
                )
        rows.append(row)
    return pd.DataFrame(rows, columns=TABLE_COLUMNS["answer"])


def _list_contrasts(keys: Iterable[SideKey]) -> Iterator[dict[str, Any]]:
    """Yield the contrasts in the order and orientation of the tests of the loss."""
    states: dict[str, set[str]] = {}
    conditions: dict[str, set[str]] = {}
    for key in sorted(keys):
        (states if key.level == "state" else conditions).setdefault(key.group, set()).add(key.state)
    names = ("comparison", "group", "group_b", "state_a", "state_b")
    for group, labels in states.items():
        for pair in combinations(sorted(labels), 2):
            yield dict(zip(names, ("states", group, group, *pair), strict=True))
        if not conditions.get(group, set()) <= labels:  # otherwise the pairs would repeat
            for pair in combinations(sorted(conditions[group], reverse=True), 2):
                yield dict(zip(names, ("conditions", group, group, *pair), strict=True))
    for group_a, group_b in combinations(states, 2):
        for state in sorted(states[group_a] & states[group_b]):
            yield dict(zip(names, ("groups", group_a, group_b, state, state), strict=True))


def _test_contrast(
    sides: Mapping[SideKey, Side], samples: Mapping[SideKey, Sample]
) -> dict[str, Any]:
    """Return the uncorrected test of the two `samples`, as a row of `answer_tests`."""
    (key_a, a), (key_b, b) = samples.items()
    row: dict[str, Any] = {"doubt": "", "made_equal": "", "assumes": ""}
    if len(a.animal) and len(b.animal):
        a, b = select_comparable_animals(a, b, within_recordings=a.shares_recording_with(b))
    row["left_out_animals"] = _describe_excluded_animals({key_a: a, key_b: b}, sides)
    if not (len(a.animal) and len(b.animal)):
        notes = (
            f"{key.state} {estimate.note}"
            if estimate.note.startswith("needs")
            else f"in {key.state}, {estimate.note}"
            for key, sample in ((key_a, a), (key_b, b))
            if not len(sample.animal)
            for estimate in sorted(sides[key].values(), key=lambda item: -item.duration_s)
            if estimate.note
        )
        return row | TestResult(note=next(notes, "too few animals")).to_row()

    is_ratio = key_a.measure in LOG_SCALE_MEASURES
    comparison = (RatioComparison if is_ratio else GainComparison)(sides, {key_a: a, key_b: b})
    result, columns = comparison.summarize()
    row |= result.to_row() | columns
    if np.isnan(result.p):
        return row
    row["p_by_removed"] = p_values = comparison.test_removals()
    challenges = {"small": p_values[0], "one_source": p_values[1]}
    if key_a.measure == ScoreName.DIMENSION:
        challenges["delayed_copies"] = comparison.test_without_delays()
    row["p"] = max(challenges.values())
    if result.p < ALPHA:
        row["doubt"] = next((doubt for doubt, p in challenges.items() if p >= ALPHA), "")
    if not _are_artefacts_controlled(comparison.higher + comparison.lower, sides, samples):
        row["assumes"] = ONE_ARTEFACT_ASSUMPTION
    if key_a.measure == ScoreName.DIMENSION:
        if comparison.has_unequal_channels:
            row["made_equal"] = "channel count"
        if _is_saturated(comparison.higher) or _is_saturated(comparison.lower):
            row |= {"bound": np.nan, "note": SATURATION_NOTE}
    return row


def _is_saturated(animals: Iterable[AnimalEstimate]) -> bool:
    """Whether the dimension of `animals` is close to the most that their channels can show."""
    fractions = [x.value / count_resolvable_sources(x.channel_count) for x in animals]
    return bool(np.mean(fractions) > _SATURATION)


def _count_sources_to_lose(row: Any) -> float:
    """The fewest removed sources at which a shown difference fails its corrected threshold."""
    if not row.p_holm < ALPHA:
        return np.nan
    threshold = ALPHA * row.p / row.p_holm if row.p_holm else ALPHA
    failures = (count for count, p in enumerate(row.p_by_removed) if p >= threshold)
    return next(failures, len(row.p_by_removed))


def _are_artefacts_controlled(
    animals: Iterable[AnimalEstimate], sides: Mapping[SideKey, Side], keys: Iterable[SideKey]
) -> bool:
    """Whether references, a red channel or GFP controls rule out several shared artefacts."""
    if all(
        estimate.reference_count or metadata.trace_kind in _RED_CORRECTED_KINDS
        for animal in animals
        for estimate, (_, metadata, _) in zip(animal.estimates, animal.recordings, strict=True)
    ):
        return True
    for key in keys:
        control_key = key._replace(indicator=CONTROL_INDICATOR or "", measure=ScoreName.DIMENSION)
        controls = [
            np.nan_to_num(animal.value)
            for animal in sides.get(control_key, {}).values()
            if not animal.note.startswith("needs")
        ]
        if not controls or np.median(controls) > _MAX_CONTROL_DIMENSION:
            return False
    return True


def _describe_excluded_animals(
    samples: Mapping[SideKey, Sample], sides: Mapping[SideKey, Side]
) -> str:
    """List each animal of either side that is not in that side's sample, with the reason."""
    reasons: dict[str, str] = {}
    for key, other_key in zip(samples, reversed([*samples]), strict=True):
        for animal in sides[key].keys() - {*samples[key].animal.tolist()}:
            estimate, other = sides[key][animal], sides[other_key].get(animal)
            if estimate.note:
                reasons[animal] = f"{key.state}: {estimate.note}"
            elif other is None:
                reasons[animal] = f"{other_key.state}: not recorded"
            else:
                reasons.setdefault(animal, f"{key.state}: it is counted on the other side")
    return "; ".join(f"{animal} ({reasons[animal]})" for animal in sorted(reasons))
