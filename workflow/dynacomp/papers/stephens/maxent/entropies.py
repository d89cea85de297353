"""Entropies of the independent model (S1), the pairwise model (S2) and the samples (Sfull)."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent.patterns import PatternCounts, index_patterns

type PairwiseEntropyFunction = Callable[[PatternCounts], float]


class Entropies(NamedTuple):
    """Entropies in bits, and the fraction of the multi-information that pairs capture."""

    S1: float
    S2: float
    Sfull: float
    captured: float  # (S1 - S2) / (S1 - Sfull)

    @classmethod
    def from_bits(cls, independent_bits: float, pairwise_bits: float, full_bits: float) -> Self:
        """Derive `captured`, which is NaN if there is no multi-information."""
        multi_information = independent_bits - full_bits
        captured = np.nan
        if multi_information > 1e-12:
            captured = (independent_bits - pairwise_bits) / multi_information
        return cls(independent_bits, pairwise_bits, full_bits, captured)


class JackknifeEntropies(NamedTuple):
    """Entropies before and after the correction for sampling bias, and their standard errors."""

    plug_in: Entropies
    corrected: Entropies
    standard_error: Entropies


def compute_entropy_bits(weights: NDArray) -> float:
    """Return the entropy of the distribution that is proportional to `weights`."""
    probabilities = weights[weights > 0] / weights.sum()
    return float(probabilities @ np.log2(1 / probabilities))


def compute_marginals(patterns: PatternCounts) -> NDArray[np.float64]:
    """Return the marginal distribution of each variable of `patterns`, as (variable, level)."""
    frequencies = patterns.frequencies
    return np.array(
        [np.bincount(values, frequencies, patterns.level_count) for values in patterns.states.T]
    )


def compute_plug_in_entropies(
    patterns: PatternCounts, compute_pairwise_entropy: PairwiseEntropyFunction
) -> Entropies:
    """Treat the frequencies of `patterns` as the distribution. The entropies are biased low."""
    return Entropies.from_bits(
        sum(map(compute_entropy_bits, compute_marginals(patterns))),
        compute_pairwise_entropy(patterns),
        compute_entropy_bits(patterns.counts),
    )


def estimate_entropies(
    states: NDArray[np.uint8],
    level_count: int,
    compute_pairwise_entropy: PairwiseEntropyFunction,
    block_count: int = 10,
) -> JackknifeEntropies:
    """Estimate the entropies of `states` (sample, variable) with a block jackknife.

    Omitting each of B blocks of consecutive samples in turn gives B S - (B - 1) mean(S without a
    block), in which the bias of order 1/samples cancels. Samples need to be independent only
    between blocks. Sfull remains biased low if unobserved patterns have much of the probability.
    """
    if not 2 <= block_count <= len(states):
        raise InputError(
            f"{len(states)} samples cannot be split into {block_count} jackknife blocks; "
            "provide at least two blocks and one sample per block"
        )
    patterns, pattern_indices = index_patterns(states, level_count)
    plug_in = compute_plug_in_entropies(patterns, compute_pairwise_entropy)
    replicates = np.empty((block_count, len(plug_in)))
    for block_index, block in enumerate(np.array_split(pattern_indices, block_count)):
        block_counts = np.bincount(block, minlength=len(patterns.counts))
        remaining_patterns = patterns.replace_counts(patterns.counts - block_counts)
        replicates[block_index] = compute_plug_in_entropies(
            remaining_patterns, compute_pairwise_entropy
        )
    corrected = block_count * np.array(plug_in) - (block_count - 1) * replicates.mean(axis=0)
    standard_error = np.sqrt((block_count - 1) * replicates.var(axis=0))
    return JackknifeEntropies(
        plug_in, Entropies.from_bits(*corrected[:3].tolist()), Entropies(*standard_error.tolist())
    )
