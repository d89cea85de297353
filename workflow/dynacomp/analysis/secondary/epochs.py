"""Epochs within recordings, such as before and after food, as a second factor beside the state."""

import logging
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dynacomp.analysis.adjustments import regress_out
from dynacomp.analysis.contrasts import add_holm_correction, compare_samples
from dynacomp.analysis.samples import MIN_WINDOWS, Sample, build_samples
from dynacomp.analysis.secondary.factors import MAX_LEVELS
from dynacomp.statistics.detrending import classify_change
from dynacomp.statistics.results import ALPHA, TestResult

logger = logging.getLogger(__name__)

MIN_STATE_AGREEMENT = 0.98  # the centre of a window can fall either side of a bout's edge


def assign_epoch_levels(windows: pd.DataFrame, events: pd.DataFrame) -> dict[str, np.ndarray]:
    """Derive factors from `events`, and return each window's level at its centre, by factor.

    An instant that occurs once in most recordings splits each at its first occurrence, into
    `before` and `after`. Several named epochs that follow each other without overlap are the levels
    of the factor `epoch`. Any other epoch is a separate factor, with `during` and `outside`.
    """
    time, animal = windows["centre_s"].to_numpy(), windows["animal"].to_numpy()
    rows_by_recording = windows.groupby("recording").indices
    factors, epoch_masks = {}, {}
    for name, occurrences in events[events["recording"].isin(rows_by_recording)].groupby("event"):
        has_duration = occurrences["stop_s"].notna().any()
        if has_duration or occurrences["recording"].value_counts().median() < 2:
            spans = (
                occurrences.dropna(subset="stop_s")
                if has_duration
                else occurrences.assign(stop_s=np.inf)
            )
            has_event, is_inside = np.zeros((2, len(windows)), bool)
            for recording, start, stop in spans[["recording", "start_s", "stop_s"]].to_numpy():
                rows = rows_by_recording[recording]
                has_event[rows] = True
                is_inside[rows] |= (time[rows] >= start) & (time[rows] < stop)
            if is_inside.any() and has_duration:
                epoch_masks[name] = is_inside
            if is_inside.any() and not is_inside[has_event].all():
                levels = ("during", "outside") if has_duration else ("after", "before")
                factors[name] = np.where(has_event, np.where(is_inside, *levels), "")
    animals_by_epoch = [{*animal[is_inside]} for is_inside in epoch_masks.values()]
    if (
        sum(map(len, animals_by_epoch)) > len(set().union(*animals_by_epoch))
        and np.sum([*epoch_masks.values()], 0).max() <= 1
    ):
        factors = {name: levels for name, levels in factors.items() if name not in epoch_masks}
        factors["epoch"] = np.select([*epoch_masks.values()], [*epoch_masks], "")
    states = windows["state"].to_numpy()
    return _select_common_factors(
        {
            name: levels
            for name, levels in factors.items()
            if not _is_determined_by_state(levels, states)
        },
        animal,
    )


def _is_determined_by_state(levels: np.ndarray, states: np.ndarray) -> bool:
    """Check whether `states` predict `levels`, as when both come from the same annotations."""
    counts = pd.crosstab(states[levels != ""], levels[levels != ""])
    is_predictable = counts.max(axis=1).sum() >= MIN_STATE_AGREEMENT * (levels != "").sum()
    return is_predictable and counts.idxmax(axis=1).nunique() > 1


def _select_common_factors(
    factors: dict[str, np.ndarray], animal: np.ndarray
) -> dict[str, np.ndarray]:
    """Keep at most `MAX_LEVELS` factors: those with two levels in the most animals."""
    if len(factors) <= MAX_LEVELS:
        return factors
    counts = {}
    for name, levels in factors.items():
        has_enough_windows = pd.crosstab(animal[levels != ""], levels[levels != ""]) >= MIN_WINDOWS
        counts[name] = (has_enough_windows.sum(axis=1) > 1).sum()
    cutoff = sorted(counts.values(), reverse=True)[MAX_LEVELS]
    selected = {name: levels for name, levels in factors.items() if counts[name] > cutoff}
    logger.warning(
        "the events make %d kinds of epoch, and %d are tested", len(factors), len(selected)
    )
    return selected


def generate_epoch_tests(
    windows: pd.DataFrame, state_fractions: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """Test each pair of `level`s, adjusted for `state_fractions`, and classify the change.

    Only recordings that contain both levels are used to estimate the detrended step.
    """
    windows = windows[windows["level"] != ""]
    if windows["level"].nunique() > MAX_LEVELS:
        return
    windows = regress_out(windows.assign(state=windows["level"]), "level", state_fractions)
    raw_samples, detrended = (
        build_samples(windows),
        regress_out(windows, "level", state_fractions, detrend=True),
    )
    recordings_by_level = windows.groupby("level")["recording"].agg(frozenset)

    @cache
    def build_detrended_samples(recordings: frozenset[str]) -> dict[str, Sample]:
        return build_samples(detrended[detrended["recording"].isin(recordings)])

    for a, b in combinations(raw_samples, 2):
        result = compare_samples(raw_samples[a], raw_samples[b])
        detrended_samples, step = (
            build_detrended_samples(recordings_by_level[a] & recordings_by_level[b]),
            TestResult(),
        )
        if a in detrended_samples and b in detrended_samples:
            step = compare_samples(
                detrended_samples[a]._replace(ranking_windows=None),
                detrended_samples[b]._replace(ranking_windows=None),
            )
        yield result.to_row() | {
            "level_a": a,
            "level_b": b,
            "reading": classify_change(result, step).value,
            "step": step.difference,
            "step_ci_low": step.ci_low,
            "step_ci_high": step.ci_high,
            "step_p": step.p,
        }


def correct_epoch_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Apply Holm's correction per group and measure; only significant rows keep `reading`."""
    tests = add_holm_correction(tests, ["group", "measure"])
    fallback = np.where(tests["p"].isna(), "untested", "no_difference")
    return tests.assign(reading=tests["reading"].where(tests["p_holm"] < ALPHA, fallback))
