"""The pairwise maximum entropy model of categorical variables: P(x) ∝ exp(-Σ_{i<j} V_ij(x_i, x_j)).

A state that contains an unobserved pair of values has probability zero. The remaining support is
small (6,034 of the 26^4 four-letter words), so the model is fitted exactly on it.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent.entropies import compute_entropy_bits
from dynacomp.papers.stephens.maxent.newton import FloatArray, match_moments
from dynacomp.papers.stephens.maxent.patterns import (
    PatternCounts,
    compute_strides,
    count_patterns,
    validate_samples,
)

MAX_STATES = 5_000_000
MAX_FEATURES = 8_000
MAX_LEVELS = 256
_PRIOR_SD = 1e4  # keeps V finite where the marginals force further states to probability zero
_MIN_EXPECTED_COUNT = 1e-4  # a state with a lower expected count is removed from the support


@dataclass(frozen=True)
class PottsModel:
    """A pairwise maximum entropy model of categorical variables, as returned by `fit_potts`.

    Attributes
    ----------
    states : ndarray, shape (n_states, n_variables)
        The states with nonzero probability, sorted with the last variable as the primary key.
    probabilities : ndarray, shape (n_states,)
        The probability of each of `states`.
    level_count : int
        The number of values that each variable can take.
    potentials : ndarray, shape (n_pairs, level_count, level_count)
        One of the equivalent choices of V, for the pairs (0, 1), (0, 2) and so on. It is infinite
        for a pair of values that was not observed.
    entropy_bits : float
        The entropy of the model, in bits.

    Examples
    --------
    >>> import dynacomp
    >>> model = dynacomp.fit_potts([[0, 1], [1, 2], [2, 0], [2, 0]], levels=3)
    >>> model.compute_probabilities([[2, 0], [0, 0]]).round(2).tolist()
    [0.5, 0.0]
    """

    states: NDArray[np.uint8]
    probabilities: FloatArray
    level_count: int
    potentials: FloatArray

    @property
    def entropy_bits(self) -> float:
        return compute_entropy_bits(self.probabilities)

    def compute_probabilities(self, states: ArrayLike) -> FloatArray:
        """Return the probability of each of `states`, an integer array (..., n_variables)."""
        return self._look_up_probabilities(np.asarray(states) @ self._strides)

    def compute_log_ratios(self, states: NDArray[np.uint8]) -> FloatArray:
        """Return the change in ln P for each one-variable update, as (state, variable, level)."""
        codes = (states @ self._strides)[:, None, None]
        code_offsets = (np.arange(self.level_count) - states[..., None]) * self._strides[:, None]
        neighbour_probabilities = self._look_up_probabilities(codes + code_offsets)
        with np.errstate(divide="ignore"):
            return np.log(neighbour_probabilities / self._look_up_probabilities(codes))

    @property
    def _strides(self) -> NDArray[np.int64]:
        return compute_strides(self.level_count, self.states.shape[1])

    def _look_up_probabilities(self, codes: NDArray[np.int64]) -> FloatArray:
        support_codes = self.states @ self._strides
        indices = np.searchsorted(support_codes, codes).clip(max=len(support_codes) - 1)
        return np.where(support_codes[indices] == codes, self.probabilities[indices], 0.0)


def fit_potts(samples: ArrayLike, levels: int) -> PottsModel:
    """Fit the maximum entropy model that matches the pairwise marginals of categorical variables.

    Parameters
    ----------
    samples : array_like, shape (n_samples, n_variables)
        Integers from 0 to `levels` - 1. There must be at least two variables.
    levels : int
        The number of values that each variable can take, at most 256.

    Returns
    -------
    PottsModel
        The exact probability of every possible state, and the entropy in bits.

    Examples
    --------
    >>> import dynacomp
    >>> model = dynacomp.fit_potts([[0, 1], [1, 2], [2, 0], [2, 0]], levels=3)
    >>> model.states.tolist(), round(model.entropy_bits, 2)
    ([[2, 0], [0, 1], [1, 2]], 1.5)
    """
    return fit_patterns(count_patterns(validate_samples(samples, levels), levels))


def fit_patterns(patterns: PatternCounts, initial_model: PottsModel | None = None) -> PottsModel:
    """Fit the model to the histogram `patterns`.

    `initial_model` saves iterations. It must have been fitted to a superset of `patterns`.
    """
    variable_count, level_count = patterns.states.shape[1], patterns.level_count
    sample_count = patterns.counts.sum()
    if variable_count < 2 or level_count > MAX_LEVELS or level_count**variable_count >= 2**63:
        raise InputError(
            f"cannot model {variable_count} variables with {level_count} levels; use at least two "
            f"variables, at most {MAX_LEVELS} levels, and fewer than 2^63 states"
        )
    observed_features = _build_feature_matrix(patterns.states, level_count)
    feature_indices = np.unique(observed_features.indices)
    if len(feature_indices) > MAX_FEATURES:
        raise InputError(
            f"the samples contain {len(feature_indices):,} distinct pairs of values, above the "
            f"limit of {MAX_FEATURES:,}; use fewer variables or levels"
        )
    states = _enumerate_support(patterns)
    features = _build_feature_matrix(states, level_count)[:, feature_indices]
    target_moments = patterns.frequencies @ observed_features[:, feature_indices]
    if initial_model is None:
        initial_theta = np.log(target_moments) / (variable_count - 1)
    else:
        initial_theta = -initial_model.potentials.ravel()[feature_indices]
    result = match_moments(
        target_moments,
        initial_theta,
        prior_precision=1 / (_PRIOR_SD**2 * sample_count),
        compute_log_weights=lambda theta: features @ theta,
        sum_feature_products=lambda weights: ((features.T * weights) @ features).toarray(),
    )
    probabilities = np.exp(features @ result.theta - result.log_partition)
    is_possible = probabilities * sample_count > _MIN_EXPECTED_COUNT
    probabilities = probabilities[is_possible]
    potentials = np.full(observed_features.shape[1], np.inf)
    potentials[feature_indices] = -result.theta
    return PottsModel(
        states[is_possible],
        probabilities / probabilities.sum(),
        level_count,
        potentials.reshape(-1, level_count, level_count),
    )


def _build_feature_matrix(states: NDArray[np.uint8], level_count: int) -> sparse.csr_array:
    """Return indicators (state, feature). A feature is a pair of values of a pair of variables."""
    first_variables, second_variables = np.array(list(combinations(range(states.shape[1]), 2))).T
    pair_count = len(first_variables)
    row_codes = np.arange(pair_count) * level_count + states[:, first_variables]
    columns = row_codes * level_count + states[:, second_variables]
    return sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(len(states) + 1) * pair_count),
        shape=(len(states), pair_count * level_count**2),
    )


def _enumerate_support(patterns: PatternCounts) -> NDArray[np.uint8]:
    """Return the states whose pairs of values all occur in `patterns`, one variable at a time."""
    level_count = patterns.level_count
    states = np.zeros((1, 0), np.uint8)
    for variable_index, values in enumerate(patterns.states.T):
        is_allowed = np.tile(np.bincount(values, minlength=level_count) > 0, (len(states), 1))
        for earlier_index in range(variable_index):
            is_pair_observed = np.zeros((level_count, level_count), bool)
            is_pair_observed[patterns.states[:, earlier_index], values] = True
            is_allowed &= is_pair_observed[states[:, earlier_index]]
        if is_allowed.sum() > MAX_STATES:
            raise InputError(
                f"the samples allow more states than the limit of {MAX_STATES:,}; use fewer "
                "variables or levels"
            )
        levels, prefix_indices = np.nonzero(is_allowed.T)
        states = np.column_stack([states[prefix_indices], levels.astype(np.uint8)])
    return states
