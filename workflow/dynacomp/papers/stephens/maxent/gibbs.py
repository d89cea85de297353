"""Compiled loops over binary patterns.

`theta` is a symmetric matrix with the fields on its diagonal. Patterns are in CSR form: the cells
that fire in pattern k are `active_cells[offsets[k] : offsets[k + 1]]`.
"""

import numpy as np
from numpy.typing import NDArray

from dynacomp.jit import cached_njit
from dynacomp.papers.stephens.maxent.newton import FloatArray

BURN_IN_SWEEPS = 50


@cached_njit
def run_chains(
    theta: FloatArray, initial_states: NDArray[np.uint8], seed: int, out: NDArray[np.uint8]
) -> None:
    """Fill `out` (chain, sweep, cell) by Gibbs sampling from `initial_states` (chain, cell).

    Most updates flip no cell, so one uniform variate is reused until a flip. That happens when the
    product of the probabilities of not flipping falls below it. A flip rescales all cells' odds.
    """
    np.random.seed(seed)  # noqa: NPY002 (numba's generator, which is thread-local)
    chain_count, sweep_count, cell_count = out.shape
    odds_factors = np.empty((2, cell_count, cell_count))
    for i in range(cell_count):
        for j in range(cell_count):
            odds_factors[1, i, j] = np.exp(theta[i, j]) if i != j else 1.0
            odds_factors[0, i, j] = 1 / odds_factors[1, i, j]
    odds = np.empty(cell_count)
    for chain in range(chain_count):
        state = initial_states[chain].copy()
        for i in range(cell_count):
            odds[i] = np.exp(theta[i, i])
            for j in range(cell_count):
                odds[i] *= odds_factors[1, i, j] if state[j] else 1.0
        scaled_uniform = np.random.random()  # noqa: NPY002
        for sweep_index in range(-BURN_IN_SWEEPS, sweep_count):
            for i in range(cell_count):
                scaled_uniform *= 1 + (1 / odds[i] if state[i] else odds[i])
                if scaled_uniform > 1:
                    scaled_uniform = np.random.random()  # noqa: NPY002
                    state[i] = 1 - state[i]
                    flip_factors = odds_factors[state[i], i]
                    for j in range(cell_count):
                        odds[j] *= flip_factors[j]
                out[chain, max(sweep_index, 0), i] = state[i]


@cached_njit
def sum_pair_parameters(
    offsets: NDArray[np.intp], active_cells: NDArray[np.intp], theta: FloatArray
) -> FloatArray:
    """Return, for each pattern, the sum of `theta` over its pairs of active cells i <= j."""
    sums = np.zeros(len(offsets) - 1)
    for k in range(len(sums)):
        total = 0.0
        for i in range(offsets[k], offsets[k + 1]):
            for j in range(i, offsets[k + 1]):
                total += theta[active_cells[i], active_cells[j]]
        sums[k] = total
    return sums


@cached_njit
def accumulate_pair_weights(
    offsets: NDArray[np.intp], active_cells: NDArray[np.intp], weights: FloatArray, out: FloatArray
) -> None:
    """Add each pattern's weight to `out` at its pairs: the transpose of `sum_pair_parameters`."""
    for k in range(len(weights)):
        for i in range(offsets[k], offsets[k + 1]):
            for j in range(i, offsets[k + 1]):
                out[active_cells[i], active_cells[j]] += weights[k]
