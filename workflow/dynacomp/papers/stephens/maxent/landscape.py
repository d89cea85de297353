"""Local minima of a model's energy, -ln P, and their basins of attraction."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dynacomp.papers.stephens.maxent.patterns import index_patterns

_ENERGY_TOLERANCE = 1e-9  # a smaller change in energy is rounding error


class EnergyModel(Protocol):
    """A distribution over discrete states whose landscape can be searched."""

    @property
    def level_count(self) -> int: ...

    def compute_log_ratios(self, states: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return the change in ln P for each one-variable update, as (state, variable, level)."""
        ...


class EnergyBasins(NamedTuple):
    """Basins of attraction, in order of decreasing weight."""

    minima: NDArray[np.uint8]  # (basin, variable)
    weights: NDArray[np.float64]  # (basin,): fractions of the states' total weight
    basin_indices: NDArray[np.intp]  # (state,)


def find_energy_basins(
    model: EnergyModel, states: NDArray[np.uint8], state_weights: NDArray
) -> EnergyBasins:
    """Assign each of `states` to a local minimum by steepest descent, one variable per step.

    All `states` must have nonzero probability. Only the minima that they reach are returned.
    """
    current_states = states.copy()
    active_indices = np.arange(len(states))
    while len(active_indices):
        log_ratios = model.compute_log_ratios(current_states[active_indices])
        log_ratios = log_ratios.reshape(len(active_indices), -1)
        can_descend = log_ratios.max(axis=1) > _ENERGY_TOLERANCE
        active_indices = active_indices[can_descend]
        variables, levels = np.divmod(log_ratios.argmax(axis=1)[can_descend], model.level_count)
        current_states[active_indices, variables] = levels
    minima, minimum_indices = index_patterns(current_states, model.level_count)
    weights = np.bincount(minimum_indices, state_weights) / state_weights.sum()
    order = np.argsort(-weights, kind="stable")
    return EnergyBasins(minima.states[order], weights[order], np.argsort(order)[minimum_indices])
