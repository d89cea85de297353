"""The exact pairwise model of binary cells, by Newton's method over all 2^N patterns.

A set of cells is a bit mask. A pattern's log weight is the sum of the parameters of its subsets,
and the probability that a set fires together is the sum of the probabilities of its supersets.
As x_i x_i = x_i, one pass of the second sum gives both the gradient and the Hessian.
"""

from functools import cache

import numpy as np

from dynacomp.papers.stephens.maxent.newton import FloatArray, MomentFit, match_moments

_BITS_PER_PASS = 5


@cache
def get_pair_indices(cell_count: int) -> tuple[np.ndarray, ...]:
    """Return `np.triu_indices`, which is cached because small models are fitted by the thousand."""
    return np.triu_indices(cell_count)


def fit_by_enumeration(
    cell_count: int, target_moments: FloatArray, initial_theta: FloatArray, prior_precision: float
) -> MomentFit:
    """Run `match_moments` for the features x_i x_j with i <= j, ordered as `get_pair_indices`."""
    rows, columns = get_pair_indices(cell_count)
    feature_masks = (1 << rows) | (1 << columns)
    union_masks = feature_masks[:, None] | feature_masks

    def compute_log_weights(theta: FloatArray) -> FloatArray:
        parameters_by_mask = np.zeros(2**cell_count)
        parameters_by_mask[feature_masks] = theta
        return _sum_over_subsets(parameters_by_mask, cell_count)

    def sum_feature_products(weights: FloatArray) -> FloatArray:
        return _sum_over_subsets(weights, cell_count, use_supersets=True)[union_masks]

    return match_moments(
        target_moments, initial_theta, prior_precision, compute_log_weights, sum_feature_products
    )


def _sum_over_subsets(
    values: FloatArray, cell_count: int, use_supersets: bool = False
) -> FloatArray:
    """Sum `values`, which is indexed by bit mask, over the subsets or supersets of each mask.

    Each matrix product sums over the leading `_BITS_PER_PASS` bits, and rotates them to the end.
    """
    for first_bit in range(0, cell_count, _BITS_PER_PASS):
        inclusion = _build_inclusion_matrix(min(_BITS_PER_PASS, cell_count - first_bit))
        transform = inclusion.T if use_supersets else inclusion
        values = values.reshape(len(inclusion), -1).T @ transform
    return values.ravel()


@cache
def _build_inclusion_matrix(bit_count: int) -> FloatArray:
    """Return the matrix whose element [a, b] is 1 if mask a is a subset of mask b."""
    masks = np.arange(2**bit_count)
    return (masks[:, None] & masks == masks[:, None]).astype(float)
