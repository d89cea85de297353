"""Pairwise maximum entropy for binary cells: P(x) = exp(h·x + Σ_{i<j} J_ij x_i x_j) / Z."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynacomp.errors import InputError
from dynacomp.papers.stephens.maxent.enumeration import fit_by_enumeration, get_pair_indices
from dynacomp.papers.stephens.maxent.newton import FloatArray
from dynacomp.papers.stephens.maxent.patterns import PatternCounts, count_patterns, validate_samples

IsingMethod = Literal["auto", "exact", "sampled"]

MAX_AUTO_EXACT_CELLS = 20
MAX_CELLS = {"exact": 24, "sampled": 500}
MAX_CONVERGED_MISFIT = 1.5
_TARGET_MISFIT = 1.0
# The coupling of a pair that never fires together diverges to -inf, so a Gaussian prior bounds it.
# In exact fits the prior is too weak to affect the entropy. Sampling cannot resolve such rare
# events, and needs a stronger one.
_PRIOR_SD = {"exact": 100.0, "sampled": 3.0}


@dataclass(frozen=True)
class IsingModel:
    """A pairwise maximum entropy model of binary cells, as returned by `fit_ising`.

    Attributes
    ----------
    fields : ndarray, shape (n_cells,)
        The fields h, for variables that are 0 or 1.
    couplings : ndarray, shape (n_cells, n_cells)
        The couplings J. The matrix is symmetric, with a zero diagonal.
    log_partition : float
        The natural logarithm of the partition function Z.
    entropy_bits : float
        The cross entropy of the data under the model, in bits. It equals the model's entropy at
        the optimum, and its error near the optimum is of second order.
    misfit : float
        The root mean square difference between the model's and the data's <x_i> and <x_i x_j>, in
        units of the data's binomial sampling error. For a sampled fit, it includes sampling noise.
    method : {"exact", "sampled"}
        The method that fitted the model.
    converged : bool
        Whether `misfit` is at most 1.5.

    Examples
    --------
    >>> import dynacomp
    >>> model = dynacomp.fit_ising([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> model.compute_probabilities([[0, 0], [1, 1]]).round(2).tolist()
    [0.25, 0.25]
    """

    fields: FloatArray
    couplings: FloatArray
    log_partition: float
    entropy_bits: float
    misfit: float
    method: str
    level_count: ClassVar[int] = 2

    @property
    def converged(self) -> bool:
        return self.misfit <= MAX_CONVERGED_MISFIT

    def compute_probabilities(self, states: ArrayLike) -> FloatArray:
        """Return the probability of each of `states`, a binary array of shape (..., n_cells)."""
        x = np.asarray(states, dtype=float)
        return np.exp(((x @ self.couplings / 2 + self.fields) * x).sum(-1) - self.log_partition)

    def compute_log_ratios(self, states: NDArray[np.uint8]) -> FloatArray:
        """Return the change in ln P if one cell is set to 0 or 1, as (state, cell, level)."""
        local_fields = self.fields + states @ self.couplings
        return local_fields[..., None] * (np.arange(2.0) - states[..., None])


def fit_ising(spikes: ArrayLike, method: IsingMethod = "auto", seed: int = 0) -> IsingModel:
    """Fit the maximum entropy model that matches the means and pairwise products of binary cells.

    Parameters
    ----------
    spikes : array_like, shape (n_samples, n_cells)
        1 where a cell fired, and 0 elsewhere.
    method : {"auto", "exact", "sampled"}, default "auto"
        "exact" enumerates all patterns of up to 24 cells. "sampled" uses Gibbs sampling, for up
        to 500 cells. "auto" is exact up to 20 cells, and sampled above that.
    seed : int, default 0
        Seed of the Gibbs sampler.

    Returns
    -------
    IsingModel
        The fields, couplings, entropy in bits, and misfit.

    Warns
    -----
    RuntimeWarning
        If the fit has not converged.

    Examples
    --------
    >>> import dynacomp
    >>> model = dynacomp.fit_ising([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> round(model.entropy_bits, 2), model.couplings.shape, model.converged
    (2.0, (2, 2), True)
    """
    states = validate_samples(spikes, 2)
    method = _resolve_method(method, states.shape[1])
    model = fit_patterns(count_patterns(states, 2), method, seed)
    if not model.converged:
        message = (
            f"the fit did not converge: misfit is {model.misfit:.1f} sampling errors, above "
            f"{MAX_CONVERGED_MISFIT}; try fewer cells or another seed"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return model


def fit_patterns(
    patterns: PatternCounts, method: IsingMethod = "auto", seed: int = 0
) -> IsingModel:
    """Fit the model to binary `patterns`. `method` and `seed` are as in `fit_ising`."""
    cell_count, sample_count = patterns.states.shape[1], int(patterns.counts.sum())
    method = _resolve_method(method, cell_count)
    pair_indices = get_pair_indices(cell_count)
    x = patterns.states.astype(float)
    target_moments = ((x.T * patterns.frequencies) @ x)[pair_indices]
    initial_theta = _fit_independent_model(patterns)
    prior_precision = 1 / (_PRIOR_SD[method] ** 2 * sample_count)
    compute_misfit = partial(_compute_misfit, target_moments, sample_count)
    if method == "exact":
        result = fit_by_enumeration(cell_count, target_moments, initial_theta, prior_precision)
    else:
        # Imported here because only sampling needs numba.
        from dynacomp.papers.stephens.maxent.sampling import fit_by_sampling

        rng = np.random.default_rng(seed)
        result = fit_by_sampling(
            patterns, initial_theta, prior_precision, compute_misfit, _TARGET_MISFIT, rng
        )
    couplings = np.empty((cell_count, cell_count))
    couplings[pair_indices] = couplings.T[pair_indices] = result.theta
    fields = couplings.diagonal().copy()
    np.fill_diagonal(couplings, 0)
    return IsingModel(
        fields=fields,
        couplings=couplings,
        log_partition=float(result.log_partition),
        entropy_bits=float((result.log_partition - result.theta @ target_moments) / np.log(2)),
        misfit=compute_misfit(result.moments),
        method=method,
    )


def compute_pairwise_entropy(patterns: PatternCounts) -> float:
    """Return the entropy in bits of the exact model of `patterns`."""
    return fit_patterns(patterns, "exact").entropy_bits


def _resolve_method(method: IsingMethod, cell_count: int) -> IsingMethod:
    """Replace "auto" with a concrete method, and check that it supports `cell_count` cells."""
    if method == "auto":
        method = "exact" if cell_count <= MAX_AUTO_EXACT_CELLS else "sampled"
    if method not in MAX_CELLS:
        raise InputError(f"method is {method!r}; it must be 'auto', 'exact' or 'sampled'")
    if cell_count > MAX_CELLS[method]:
        raise InputError(
            f"spikes has {cell_count} cells, above the limit of {MAX_CELLS[method]} for "
            f"method={method!r}; the array must be (sample, cell), so transpose it or select "
            "fewer cells"
        )
    return method


def _fit_independent_model(patterns: PatternCounts) -> FloatArray:
    """Return theta with zero couplings, and fields that match the smoothed firing rates."""
    spike_counts = patterns.counts @ patterns.states + 0.5
    fields = np.log(spike_counts / (patterns.counts.sum() + 1 - spike_counts))
    return np.diag(fields)[get_pair_indices(len(fields))]


def _compute_misfit(target_moments: FloatArray, sample_count: int, moments: FloatArray) -> float:
    """Return the RMS error of `moments`, in sampling errors of at least one count each."""
    count_variance = np.maximum(target_moments * (1 - target_moments) * sample_count, 1)
    variance = count_variance / sample_count**2
    return float(np.sqrt(np.mean((moments - target_moments) ** 2 / variance)))
