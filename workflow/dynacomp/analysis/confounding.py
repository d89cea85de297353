"""Whether two samples were acquired similarly enough for their losses to be compared."""

from functools import lru_cache
from math import isnan
from typing import NamedTuple, Self

import numpy as np

from dynacomp.analysis.samples import COVARIATES, Sample, average_finite
from dynacomp.measures.shared_variance import SMOOTHING_TOLERANCE
from dynacomp.statistics.t_tests import MIN_UNITS

RATE_TOLERANCE = 0.25
KIND_FRACTION_TOLERANCE = 0.25
COUNT_TOLERANCE = 0.25
FILLED_TOLERANCE = 0.05
_MAX_CACHED_PAIRS = 512  # the same animals are compared again for each score and dimension


class _AcquisitionKey(NamedTuple):
    """The content of the fields of a `Sample` that decide its confounds, in a hashable form."""

    rates_hz: bytes
    trace_kinds: tuple[str, ...]
    covariates: bytes

    @classmethod
    def from_sample(cls, sample: Sample) -> Self:
        rates_hz, covariates = np.asarray(sample.rate_hz, float), sample.covariates
        return cls(rates_hz.tobytes(), (*sample.trace_kind.tolist(),), covariates.tobytes())


class _Acquisition(NamedTuple):
    """How a sample was acquired, as built-in values: numpy is slow on so few."""

    rates_hz: list[float]  # the known rates, sorted
    trace_kinds: list[str]  # sorted
    covariate_means: list[float]

    @classmethod
    def from_key(cls, key: _AcquisitionKey) -> Self:
        rates_hz = np.frombuffer(key.rates_hz)
        covariates = np.frombuffer(key.covariates).reshape(-1, len(COVARIATES))
        return cls(
            sorted(rates_hz[rates_hz > 0].tolist()),
            sorted(key.trace_kinds),
            average_finite(covariates).tolist(),
        )

    def get_sort_key(self) -> Self:
        means = [0.0 if isnan(mean) else mean for mean in self.covariate_means]
        return self._replace(covariate_means=means)


def select_comparable_animals(
    a: Sample, b: Sample, within_recordings: bool = False
) -> tuple[Sample, Sample]:
    """Restrict `a` and `b` to their common animals, or else to two disjoint sets.

    Animals are paired if `MIN_UNITS` are common, or if any are and `within_recordings` says that
    recordings hold both labels. Otherwise a common animal counts only in the smaller sample.
    """
    if a.has_same_animals(b):
        return a, b
    is_in_b, is_in_a = a.find_animals_in(b), b.find_animals_in(a)
    if is_in_b.sum() >= MIN_UNITS or (within_recordings and is_in_b.any()):
        return a.select_animals(is_in_b), b.select_animals(is_in_a)
    if len(a.animal) > len(b.animal):
        return a.select_animals(~is_in_b), b
    return a, b.select_animals(~is_in_a)


def describe_confounds(a: Sample, b: Sample) -> str:
    """Join the descriptions from `find_confounds`; "" if there are none."""
    return "; ".join(find_confounds(a, b).values())


def find_confounds(a: Sample, b: Sample) -> dict[str, str]:
    """Map each acquisition column in which `a` and `b` differ to a description.

    The descriptions do not depend on the argument order, and "one side" is the same in all of them.
    """
    return dict(_compare_acquisitions(*map(_AcquisitionKey.from_sample, (a, b))))


@lru_cache(_MAX_CACHED_PAIRS)
def _compare_acquisitions(a: _AcquisitionKey, b: _AcquisitionKey) -> dict[str, str]:
    first, second = sorted(map(_Acquisition.from_key, (a, b)), key=_Acquisition.get_sort_key)
    confounds = {
        "rate_hz": _describe_rate_mismatch(first.rates_hz, second.rates_hz),
        "trace_kind": _describe_kind_mismatch(first.trace_kinds, second.trace_kinds),
    }
    channel_counts, filled_fractions, smoothing_widths = zip(
        first.covariate_means, second.covariate_means, strict=True
    )
    if _compute_range(channel_counts) > COUNT_TOLERANCE * min(channel_counts):
        confounds["n_neurons"] = _format_mismatch("numbers of channels", "{:.0f}", channel_counts)
    if _compute_range(filled_fractions) > FILLED_TOLERANCE:
        confounds["filled_share"] = _format_mismatch(
            "shares of missing values", "{:.0%}", filled_fractions
        )
    if _compute_range(smoothing_widths) > SMOOTHING_TOLERANCE:
        confounds["smoothing_frames"] = _format_mismatch(
            "amounts of smoothing", "{:.1f} frames", smoothing_widths
        )
    return {column: description for column, description in confounds.items() if description}


def _compute_range(pair: tuple[float, ...]) -> float:
    """Return NaN if either value is NaN, so that no tolerance is exceeded."""
    return abs(pair[0] - pair[1])


def _format_mismatch(subject: str, template: str, values: tuple[object, ...]) -> str:
    label_a, label_b = map(template.format, values)
    return f"{subject} differ ({label_a} on one side, {label_b} on the other)"


def _describe_rate_mismatch(a: list[float], b: list[float]) -> str:
    """Compare the minimum, mean and maximum rates, so that a mixture of rates is detected too."""
    if not (a and b):
        return ""
    summaries = [(min(rates), sum(rates) / len(rates), max(rates)) for rates in (a, b)]
    ratios = (max(pair) / min(pair) for pair in zip(*summaries, strict=True))
    if max(ratios) <= 1 + RATE_TOLERANCE + 1e-9:
        return ""
    value_a, value_b = (
        " to ".join(dict.fromkeys([f"{low:.3g}", f"{high:.3g}"])) for low, _, high in summaries
    )
    if value_a == value_b:
        value_a, value_b = (f"a mean of {mean:.3g}" for _, mean, _ in summaries)
    return _format_mismatch("frame rates", "{}", (f"{value_a} Hz", value_b))


def _describe_kind_mismatch(a: list[str], b: list[str]) -> str:
    """Check that `a` and `b` have the same kinds of trace, in similar proportions."""
    if {*a} != {*b}:
        category_labels = tuple(
            ", ".join(sorted({category or "unknown" for category in sample})) for sample in (a, b)
        )
        return _format_mismatch("kinds of trace", "{}", category_labels)
    if any(
        abs(a.count(category) / len(a) - b.count(category) / len(b)) > KIND_FRACTION_TOLERANCE
        for category in {*a}
    ):
        return "kinds of trace are mixed in different shares"
    return ""
