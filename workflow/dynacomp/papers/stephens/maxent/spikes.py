"""Pairwise models of spike patterns (Stephens, Osborne and Bialek, Figs. 4B and 5A)."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent import ising
from dynacomp.papers.stephens.maxent.entropies import (
    Entropies,
    JackknifeEntropies,
    compute_marginals,
    estimate_entropies,
)
from dynacomp.papers.stephens.maxent.landscape import find_energy_basins
from dynacomp.papers.stephens.maxent.patterns import (
    count_patterns,
    enumerate_patterns,
    index_patterns,
    validate_samples,
)

_ENTRY_RADIUS_BINS = 2  # a repeat's entry into a basin is searched for this far from its peak


def group_entropies(
    spikes: ArrayLike, group_size: int = 10, groups: int = 250, seed: int = 0
) -> xr.Dataset:
    """Estimate how much of the multi-information in random groups of cells is due to pairs.

    Parameters
    ----------
    spikes : array_like, shape (n_samples, n_cells)
        1 where a cell fired, and 0 elsewhere. Samples must be in time order, for the jackknife.
    group_size : int, default 10
        The number of cells per group, from 2 to 20.
    groups : int, default 250
        The number of groups to draw. Duplicates are dropped.
    seed : int, default 0
        Seed for drawing the groups.

    Returns
    -------
    xarray.Dataset
        ``S1``, ``S2``, ``Sfull`` : (group, estimate)
            Entropies in bits of the independent model, the pairwise model and the samples.
            `estimate` is "plug_in", "corrected" (for sampling bias) or "standard_error".
        ``captured`` : (group, estimate)
            (S1 - S2) / (S1 - Sfull). The attribute ``captured`` is its corrected mean.
        ``cells`` : (group, member)
            The indices of the cells in each group.
        ``zipf`` : (model, rank)
            The first group's pattern probabilities, in decreasing order.

    Examples
    --------
    >>> import numpy as np
    >>> import dynacomp
    >>> spikes = np.random.default_rng(0).random((500, 6)) < 0.2
    >>> entropies = dynacomp.group_entropies(spikes, group_size=3, groups=2)
    >>> entropies["S2"].dims
    ('group', 'estimate')
    """
    spike_trains = np.ascontiguousarray(validate_samples(spikes, 2).T)
    cell_count, sample_count = spike_trains.shape
    if not 2 <= group_size <= min(cell_count, ising.MAX_AUTO_EXACT_CELLS):
        raise InputError(
            f"group_size is {group_size}; it must be from 2 to {ising.MAX_AUTO_EXACT_CELLS}, and "
            f"at most the {cell_count} cells in spikes"
        )
    cell_groups = sample_cell_groups(cell_count, group_size, groups, np.random.default_rng(seed))
    estimates = [
        estimate_entropies(spike_trains[cell_indices].T, 2, ising.compute_pairwise_entropy)
        for cell_indices in cell_groups
    ]
    entropies = xr.DataArray(
        estimates,
        {"estimate": list(JackknifeEntropies._fields), "quantity": list(Entropies._fields)},
        ("group", "estimate", "quantity"),
    ).to_dataset("quantity")
    captured_fractions = entropies["captured"].dropna("group")
    corrected_fractions = captured_fractions.sel(estimate="corrected").to_series()
    return entropies.assign(
        cells=(("group", "member"), cell_groups),
        zipf=_compute_zipf_curves(spike_trains[cell_groups[0]].T),
    ).assign_attrs(
        groups=len(corrected_fractions),
        group_size=group_size,
        samples=sample_count,
        captured=corrected_fractions.mean(),
        captured_sd=corrected_fractions.std(),
        captured_plug_in=captured_fractions.sel(estimate="plug_in").to_series().mean(),
    )


def sample_cell_groups(
    cell_count: int, group_size: int, group_count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Draw `group_count` groups of cell indices. Return the distinct ones as (group, member)."""
    groups = (
        tuple(np.sort(rng.choice(cell_count, group_size, replace=False)))
        for _ in range(group_count)
    )
    return np.array(list(dict.fromkeys(groups)))


def spike_landscape(spikes: ArrayLike, seed: int = 0) -> xr.Dataset:
    """Fit a pairwise model to repeated trials, and assign each time bin to an energy basin.

    Parameters
    ----------
    spikes : array_like, shape (n_repeats, n_bins, n_cells)
        1 where a cell fired, and 0 elsewhere.
    seed : int, default 0
        Seed of the Gibbs sampler, which is used for more than 20 cells.

    Returns
    -------
    xarray.Dataset
        Basins are numbered from the most visited, which is basin 0.

        ``fields`` : (cell,), and ``couplings`` : (cell, other_cell)
            The parameters of the model, as in `fit_ising`.
        ``minimum`` : (basin, cell)
            The pattern at each local minimum of the energy.
        ``share`` : (basin,)
            The fraction of all bins in each basin.
        ``probability`` : (basin, bin)
            The fraction of repeats in each basin at each time.
        ``visited`` : (repeat, bin)
            The basin of each bin.
        ``entry`` : (repeat, cell)
            The pattern with which each repeat enters basin 1 near its peak, or NaN if it does not.

        For each basin but basin 0, the attribute ``reliability`` is the correlation of
        ``probability`` between odd and even repeats.

    Examples
    --------
    >>> import numpy as np
    >>> import dynacomp
    >>> firing_probability = np.where(np.arange(200) % 10 == 0, 0.9, 0.03)[:, None]
    >>> spikes = np.random.default_rng(0).random((20, 200, 5)) < firing_probability
    >>> dynacomp.spike_landscape(spikes)["minimum"].values.tolist()
    [[0, 0, 0, 0, 0], [1, 1, 1, 1, 1]]
    """
    values = np.asarray(spikes)
    if values.ndim != 3:
        raise InputError(f"spikes has shape {values.shape}; reshape it to (repeat, bin, cell)")
    repeat_count, bin_count, cell_count = values.shape
    states = validate_samples(values.reshape(-1, cell_count), 2)
    patterns, pattern_indices = index_patterns(states, 2)
    model = ising.fit_patterns(patterns, seed=seed)
    basins = find_energy_basins(model, patterns.states, patterns.counts)
    basin_indices = basins.basin_indices[pattern_indices].reshape(repeat_count, bin_count)
    odd_counts = _count_basin_visits(basin_indices[::2], len(basins.minima))
    even_counts = _count_basin_visits(basin_indices[1::2], len(basins.minima))
    return xr.Dataset(
        {
            "fields": ("cell", model.fields),
            "couplings": (("cell", "other_cell"), model.couplings),
            "minimum": (("basin", "cell"), basins.minima),
            "share": ("basin", basins.weights),
            "probability": (("basin", "bin"), (odd_counts + even_counts) / repeat_count),
            "visited": (("repeat", "bin"), basin_indices),
            "entry": (("repeat", "cell"), _find_entry_patterns(values, basin_indices == 1)),
        },
        attrs={
            "cells": cell_count,
            "repeats": repeat_count,
            "method": model.method,
            "misfit": model.misfit,
            "converged": model.converged,
            "entropy_bits": model.entropy_bits,
            "reliability": list(
                map(_compute_correlation, odd_counts[1:], even_counts[1:], strict=True)
            ),
        },
    )


def _count_basin_visits(basin_indices: NDArray[np.intp], basin_count: int) -> np.ndarray:
    """Count the repeats in each basin, as (basin, bin), from `basin_indices` (repeat, bin)."""
    bin_count = basin_indices.shape[1]
    flat_indices = (basin_indices * bin_count + np.arange(bin_count)).ravel()
    return np.bincount(flat_indices, minlength=basin_count * bin_count).reshape(-1, bin_count)


def _compute_zipf_curves(states: NDArray[np.uint8]) -> xr.DataArray:
    """Return the nonzero pattern probabilities of `states` as (model, rank), padded with NaN."""
    cell_count = states.shape[1]
    patterns, all_states = count_patterns(states, 2), enumerate_patterns(2, cell_count)
    probabilities_by_model = {
        "observed": patterns.frequencies,
        "pairwise": ising.fit_patterns(patterns).compute_probabilities(all_states),
        "independent": compute_marginals(patterns)[np.arange(cell_count), all_states].prod(axis=1),
    }
    curves = np.full((len(probabilities_by_model), len(all_states)), np.nan)
    for curve, probabilities in zip(curves, probabilities_by_model.values(), strict=True):
        sorted_probabilities = np.sort(probabilities[probabilities > 0])[::-1]
        curve[: len(sorted_probabilities)] = sorted_probabilities
    ranks = np.arange(len(all_states)) + 1
    return xr.DataArray(curves, {"model": list(probabilities_by_model), "rank": ranks})


def _find_entry_patterns(spikes: np.ndarray, is_in_basin: NDArray[np.bool_]) -> np.ndarray:
    """Return each repeat's first pattern in the basin near its most occupied bin, or NaN."""
    peak_bin = int(is_in_basin.sum(axis=0).argmax())
    first_bin = max(peak_bin - _ENTRY_RADIUS_BINS, 0)
    is_entry_candidate = is_in_basin[:, first_bin : peak_bin + _ENTRY_RADIUS_BINS + 1]
    entry_patterns = spikes[np.arange(len(spikes)), first_bin + is_entry_candidate.argmax(axis=1)]
    return np.where(is_entry_candidate.any(axis=1, keepdims=True), entry_patterns, np.nan)


def _compute_correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 if `x` or `y` is constant."""
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0
