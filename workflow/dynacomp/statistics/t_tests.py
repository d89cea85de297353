"""Student's and Welch's t-tests over independent units, such as animals or simulated runs."""

from math import nan
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from dynacomp.statistics.results import ALPHA, TestKind, TestResult

MIN_UNITS = 3
ROUNDING_TOLERANCE = 1e-12  # smaller relative differences are floating-point error
_MIN_STANDARD_ERROR = np.finfo(float).tiny ** 0.5


class Difference(NamedTuple):
    """A difference of means with its 95% interval and two-sided p-value: scalars or arrays."""

    difference: float
    ci_low: float
    ci_high: float
    p: float


class _Mean(NamedTuple):
    """The mean of some units, as built-in numbers: numpy's scalars are several times slower."""

    value: float
    variance: float  # of the mean
    unit_count: int

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        count = len(values)
        mean = float(values.sum()) / count if count else nan
        deviations = values - mean
        squares = float(deviations @ deviations)
        return cls(mean, squares / (count * (count - 1)) if count > 1 else nan, count)


def run_paired_t_test(a: np.ndarray, b: np.ndarray) -> TestResult:
    """Test the mean of `a - b`; both have one value per unit, in the same order."""
    mean = _Mean.from_values(a - b)
    estimate = run_t_test(mean.value, mean.variance, len(a) - 1, np.abs(a).max())
    return TestResult(*estimate, TestKind.PAIRED_T, len(a))


def run_welch_t_test(a: np.ndarray, b: np.ndarray) -> TestResult:
    """Test `mean(a) - mean(b)` for two independent samples."""
    return run_welch_sum_test([a, -b])


def run_welch_sum_test(samples: list[np.ndarray]) -> TestResult:
    """Test the sum of the means of independent `samples`, by the Welch-Satterthwaite equation."""
    means, variances, sizes = zip(*map(_Mean.from_values, samples), strict=True)
    total, variance = sum(means), sum(variances)
    if min(sizes) < 2:
        return TestResult(total, test=TestKind.WELCH_T, n_animals=sum(sizes))
    degrees_of_freedom = 1 / sum(
        (part / variance if variance else 1 / len(samples)) ** 2 / (size - 1)
        for part, size in zip(variances, sizes, strict=True)
    )
    estimate = run_t_test(total, variance, degrees_of_freedom, np.abs(samples[0]).max())
    return TestResult(*estimate, test=TestKind.WELCH_T, n_animals=sum(sizes))


def run_t_test(difference: Any, variance: Any, degrees_of_freedom: Any, scale: Any) -> Difference:
    """Test `difference` against zero, elementwise, given its sampling `variance`.

    `scale` is the magnitude of the data, whose rounding error bounds the standard error below.
    """
    min_error = ROUNDING_TOLERANCE * scale + _MIN_STANDARD_ERROR
    standard_error = np.maximum(np.sqrt(variance), min_error)
    half_width = standard_error * stdtrit(degrees_of_freedom, 1 - ALPHA / 2)
    p = 2 * stdtr(degrees_of_freedom, -abs(difference) / standard_error)
    return Difference(difference, difference - half_width, difference + half_width, p)
