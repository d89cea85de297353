"""Test one measure between the two sides of a contrast, against a margin and without sources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import median

import numpy as np

from dynacomp.analysis.confounding import COUNT_TOLERANCE
from dynacomp.analysis.contrasts import compare_samples
from dynacomp.analysis.samples import Sample
from dynacomp.analysis.state_samples import AnimalEstimate, Side, SideKey
from dynacomp.core.estimates import FOLD_COUNT, MAX_REMOVED_SOURCES
from dynacomp.statistics.results import ALPHA, TestKind, TestResult
from dynacomp.statistics.t_tests import MIN_UNITS, run_t_test

MIN_RELATIVE_DIFFERENCE = 0.05  # of the lower side; the estimators' own bias is smaller
# Noise and filters shrink a real forecast gain, so the higher must be a multiple of the lower.
MIN_GAIN_BITS, MIN_GAIN_RATIO = 0.1, 2
_MAX_NOISE_FACTOR = 2  # in variance; more could hide all of a gain

type Reduction = Callable[[AnimalEstimate, bool], float]  # also takes whether its side is higher


class Comparison(ABC):
    """The estimates of the animals in two `samples`: the side that is `higher`, and the `lower`."""

    def __init__(self, sides: Mapping[SideKey, Side], samples: Mapping[SideKey, Sample]) -> None:
        self.a, self.b = samples.values()
        self.is_paired = self.a.has_same_animals(self.b)
        self.is_a_higher = (
            self._transform(self.a.value).mean() > self._transform(self.b.value).mean()
        )
        keys = [*samples] if self.is_a_higher else [*samples][::-1]
        self.higher, self.lower = ([sides[key][x] for x in samples[key].animal] for key in keys)
        higher_state, lower_state = (key.state if self.is_paired else None for key in keys)
        self.other_states = {True: lower_state, False: higher_state}  # by `is_higher`
        counts = [median(x.channel_count for x in side) for side in (self.higher, self.lower)]
        self.has_unequal_channels = max(counts) > (1 + COUNT_TOLERANCE) * min(counts)
        self.lower_channel_count = counts[1]

    @abstractmethod
    def summarize(self) -> tuple[TestResult, dict[str, float]]:
        """Return the plain test of a - b, and the columns `mean_a`, `mean_b` and `bound`."""

    def test_removals(self) -> list[float]:
        """Return the p-value that the difference exceeds the margin, by sources removed."""
        differing = self._test_margin(
            lambda x, is_higher: x.remove_sources(1, is_higher, self.other_states[is_higher])
        )
        p_values = [self._test_margin(None), max(differing, self._test_without_leading_source())]
        while max(p_values) < ALPHA and len(p_values) <= MAX_REMOVED_SOURCES:
            p = self._test_margin(lambda x, is_higher: x.remove_sources(len(p_values), is_higher))
            p_values.append(p)
        return p_values

    def test_without_delays(self) -> float:
        """Return the p-value that the difference exceeds the margin without delayed copies."""
        return self._test_margin(lambda x, _: x.merge_delayed_copies())

    @abstractmethod
    def _transform(self, values: np.ndarray) -> np.ndarray:
        """Return `values` on the scale that is tested."""

    @abstractmethod
    def _apply_margin(self, reduce: Reduction | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the higher side after `reduce`, and what it must exceed."""

    @abstractmethod
    def _compute_error(self, animal: AnimalEstimate, is_higher: bool, is_reduced: bool) -> float:
        """Return the standard error of `animal` on the scale that is tested."""

    def _test_without_leading_source(self) -> float:
        return 0.0

    def _test_margin(self, reduce: Reduction | None) -> float:
        values = self._apply_margin(reduce)
        a, b = values if self.is_a_higher else values[::-1]
        result = self._test_values(a, b, is_reduced=bool(reduce))
        return result.p if (result.difference > 0) == self.is_a_higher else 1.0

    def _test_values(self, a: np.ndarray, b: np.ndarray, is_reduced: bool = False) -> TestResult:
        """Test `a - b` over animals or, if there are too few, over their recordings' bouts.

        If the values are those without a source, `is_reduced` allows for their larger error.
        """
        a, b = self._transform(a), self._transform(b)
        result = compare_samples(self.a._replace(value=a), self.b._replace(value=b))
        uses_bouts = self.is_paired and len(a) < MIN_UNITS and self.a.shares_recording_with(self.b)
        if not uses_bouts or result.is_confounded:
            return result
        bout_count = min(item.bout_count for item in self.higher + self.lower)
        if bout_count < 2:
            return result.mark_untested(f"needs {MIN_UNITS} animals, or 2 bouts of each state")
        errors = [
            self._compute_error(item, is_higher, is_reduced)
            for is_higher, side in ((True, self.higher), (False, self.lower))
            for item in side
        ]
        variance = np.square(errors).sum() / len(a) ** 2
        test = run_t_test(result.difference, variance, min(bout_count, FOLD_COUNT) - 1, 1)
        note = f"too few animals ({len(a)}) to speak for others"
        return TestResult(*test, TestKind.JACKKNIFE, result.n_animals, note)


class RatioComparison(Comparison):
    """For a positive measure, which is tested as its logarithm. Its bound is a fraction."""

    def summarize(self) -> tuple[TestResult, dict[str, float]]:
        result = self._test_values(self.a.value, self.b.value)
        mean_a, mean_b = (np.exp(np.log(sample.value).mean()) for sample in (self.a, self.b))
        ci_low, ci_high = mean_b * np.expm1([result.ci_low, result.ci_high])
        bound = np.expm1(max(-result.ci_low, result.ci_high))
        result = replace(result, difference=mean_a - mean_b, ci_low=ci_low, ci_high=ci_high)
        return result, {"mean_a": mean_a, "mean_b": mean_b, "bound": bound}

    def _transform(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def _apply_margin(self, reduce: Reduction | None) -> tuple[np.ndarray, np.ndarray]:
        higher, lower = (np.array([x.value for x in side]) for side in (self.higher, self.lower))
        if reduce:
            floor = min(higher.min(), lower.min()) / 2  # replaces 0, which has no logarithm
            higher = np.array([reduce(x, True) for x in self.higher])
            # More channels can show more sources, so the higher side is cut to the other's count.
            if self.has_unequal_channels:
                higher *= [x.compute_subset_factor(self.lower_channel_count) for x in self.higher]
            lower = np.array([reduce(x, False) for x in self.lower])
            higher, lower = higher.clip(floor), lower.clip(floor)
        return higher, lower * (1 + MIN_RELATIVE_DIFFERENCE)

    def _compute_error(self, animal: AnimalEstimate, is_higher: bool, is_reduced: bool) -> float:
        other_state = self.other_states[is_higher] if is_reduced else None
        return animal.compute_error(other_state) / animal.value

    def _test_without_leading_source(self) -> float:
        """A source that both states have can decide too, if the others' gain differs."""
        return self._test_margin(AnimalEstimate.remove_leading_source)


class GainComparison(Comparison):
    """For forecast gain, which is about 0 in a linear system. Its bound is in bits."""

    def summarize(self) -> tuple[TestResult, dict[str, float]]:
        result = self._test_values(self.a.value, self.b.value)
        noise_higher, noise_lower = (
            np.mean([np.log(x.noise_ratio + 1e-12) for animal in side for x in animal.estimates])
            for side in (self.higher, self.lower)
        )
        has_gain = np.mean([x.value for x in self.higher]) > MIN_GAIN_BITS
        if has_gain and noise_lower - noise_higher > np.log(_MAX_NOISE_FACTOR):
            result = result.mark_untested("the side with the lower gain is much noisier")
        means = {"mean_a": self.a.value.mean(), "mean_b": self.b.value.mean()}
        return result, means | {"bound": max(-result.ci_low, result.ci_high)}

    def _transform(self, values: np.ndarray) -> np.ndarray:
        return values

    def _apply_margin(self, reduce: Reduction | None) -> tuple[np.ndarray, np.ndarray]:
        higher = np.array([reduce(x, True) if reduce else x.value for x in self.higher])
        lower = np.array([x.get_undiluted_value() if reduce else x.value for x in self.lower])
        return higher, MIN_GAIN_BITS + MIN_GAIN_RATIO * lower.clip(0)

    def _compute_error(self, animal: AnimalEstimate, is_higher: bool, is_reduced: bool) -> float:
        return animal.standard_error * (1 if is_higher or not is_reduced else MIN_GAIN_RATIO)
