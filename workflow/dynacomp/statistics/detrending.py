"""Removal of slow drift by regression, and the distinction between a step and drift."""

from enum import StrEnum

import numpy as np
from numpy.polynomial.legendre import legvander

from dynacomp.statistics.results import T_TEST_KINDS, Outcome, TestResult, classify_outcome

MAX_TREND_DEGREE = 3
WINDOWS_PER_TERM = 8  # a short recording gets a trend of lower degree
# A cause explains a difference only if it accounts for more than this fraction of it.
MAJORITY_FRACTION = 0.5


class TimeCourseKind(StrEnum):
    """The time course behind a difference between two epochs."""

    STEP = "step"
    DRIFT = "drift"
    UNDETERMINED = "cannot_tell"


def remove_trend(
    time: np.ndarray,
    values: np.ndarray,
    retained_design: np.ndarray | None = None,
    nuisance_design: np.ndarray | None = None,
) -> np.ndarray:
    """Subtract a polynomial in `time` from one recording's `values`, preserving their mean.

    The effects of `retained_design` are fitted jointly and kept, as in `residualize`. Fitted alone,
    a cubic would absorb nine tenths of a step in the middle of a recording. The effects of
    `nuisance_design` are removed with the trend.
    """
    degree = int(np.clip(len(time) // WINDOWS_PER_TERM, 1, MAX_TREND_DEGREE))
    design = legvander(2 * (time - time.min()) / (np.ptp(time) or 1) - 1, degree)[:, 1:]
    design = design - design.mean(axis=0)
    if nuisance_design is not None:
        design = np.hstack([nuisance_design, design])
    if retained_design is None:
        return _project_out(values, design)
    return residualize(values, design, retained_design)


def residualize(
    values: np.ndarray, nuisance_design: np.ndarray, retained_design: np.ndarray
) -> np.ndarray:
    """Subtract the least-squares effect of `nuisance_design` from `values`, shape (n_windows,).

    Both designs have shape (n_windows, n_terms) and are fitted jointly. `retained_design` must span
    an intercept, and keeps any effect that both designs explain equally well.
    """
    nuisance = nuisance_design - nuisance_design.mean(axis=0)
    orthogonal = _project_out(nuisance, retained_design)
    gram = orthogonal.T @ orthogonal + 1e-9 * np.eye(orthogonal.shape[1])
    pseudoinverse = np.linalg.pinv(gram) @ orthogonal.T
    return values - nuisance @ (pseudoinverse @ (values - values.mean(axis=0)))


def _project_out(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    return values - design @ np.linalg.lstsq(design.astype(float), values)[0]


def classify_change(raw: TestResult, detrended: TestResult) -> TimeCourseKind:
    """Classify a difference from its tests over animals before and after `remove_trend`.

    It is drift only if the `detrended` interval excludes a step of `MAJORITY_FRACTION` of it.
    """
    if detrended.test not in T_TEST_KINDS:
        return TimeCourseKind.UNDETERMINED
    sign = np.sign(raw.difference)
    if classify_outcome(detrended.p, sign * detrended.difference) is Outcome.HIGHER:
        return TimeCourseKind.STEP
    max_step = max(sign * detrended.ci_low, sign * detrended.ci_high)
    if max_step < MAJORITY_FRACTION * abs(raw.difference):
        return TimeCourseKind.DRIFT
    return TimeCourseKind.UNDETERMINED
