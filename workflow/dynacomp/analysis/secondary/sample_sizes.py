"""The number of animals that an observed effect requires."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dynacomp.analysis.confounding import select_comparable_animals
from dynacomp.analysis.samples import Sample
from dynacomp.statistics.power import find_sample_size
from dynacomp.statistics.results import ALPHA, TestKind


def estimate_required_animals(
    test_row: Mapping[Any, Any], a: Sample, b: Sample, family_size: int
) -> dict[str, float]:
    """Return the effect size and sample sizes for `test_row`, one of `family_size` t-tests.

    An effect observed in few animals is uncertain, so the cautious sample size is computed for the
    end of the 95% interval that is nearer to zero.
    """
    a, b = select_comparable_animals(a, b)
    is_paired = test_row["test"] == TestKind.PAIRED_T
    samples = [a.value - b.value] if is_paired else [a.value, b.value]
    pooled_std = np.sqrt(np.mean([values.var(ddof=1) for values in samples]))
    pooled_std = max(pooled_std, np.finfo(float).tiny ** 0.5)
    effect_size = test_row["difference"] / pooled_std
    min_effect_size = max(test_row["ci_low"], -test_row["ci_high"], 0) / pooled_std
    return {
        "effect_size": effect_size,
        "n_animals_needed": find_sample_size(effect_size, is_paired),
        "n_animals_needed_corrected": find_sample_size(effect_size, is_paired, ALPHA / family_size),
        "n_animals_needed_cautious": find_sample_size(min_effect_size, is_paired),
    }
