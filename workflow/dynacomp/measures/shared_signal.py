"""Dimension and memory of the signal that a recording's channels share.

Noise that is private to a channel, of any colour, lies on the diagonal of a covariance matrix. So
the diagonal is replaced by each channel's covariance with its prediction from the other channels.
The predictor is fitted on four folds and applied to the other two, for every choice of the two.
No fold is multiplied by itself, so sampling error adds no bias to any moment.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import get_lapack_funcs

from dynacomp.core.estimates import FOLD_COUNT, count_resolvable_sources
from dynacomp.measures.increments import Variogram

FOLD_PAIRS = np.array(list(combinations(range(FOLD_COUNT), 2)))
# Row 0 selects every pair of folds; row 1 + f selects those that leave out fold f.
_REPLICATES = np.array(
    [[fold not in pair for pair in FOLD_PAIRS] for fold in range(-1, FOLD_COUNT)]
)
_MAX_LEVERAGE = 0.9
_MAX_SQUARINGS = 24  # separates any eigenvalues that differ in float32
_MIN_DOMINANCE = 0.9995  # of a unit trace after a squaring, which leaves 1e-7 to other eigenvalues


def sum_training_folds(covariances: np.ndarray) -> np.ndarray:
    """For each of `FOLD_PAIRS`, sum the other folds of `covariances`."""
    return covariances.sum(axis=0) - covariances[FOLD_PAIRS].sum(axis=1)


class ChannelPredictor:
    """Predicts each channel from the others, through the leading components of all states."""

    def __init__(self, states: Iterable[np.ndarray]) -> None:
        pooled = np.sum([covariances / np.linalg.norm(covariances) for covariances in states], 0)
        channel_count = pooled.shape[-1]
        rank = 1 + count_resolvable_sources(channel_count)
        self.components = _find_leading_eigenvectors(sum_training_folds(pooled), rank)
        projector = self.components @ self.components.mT
        leverage = projector.diagonal(axis1=1, axis2=2).clip(max=_MAX_LEVERAGE)
        # Least squares without channel i gives row i, less its diagonal, over 1 - leverage.
        self.weights = projector * (1 - np.eye(channel_count, dtype=np.float32))
        self.weights /= (1 - leverage)[..., None]
        self.symmetric_weights = (self.weights + self.weights.mT) / 2

    def compute_shared_variances(self, covariances: np.ndarray) -> np.ndarray:
        """Return each channel's covariance with its prediction, in both folds of each pair.

        `covariances` is (fold, ..., channel, channel), and the result (pair, 2, ..., channel).
        """
        channel_count = covariances.shape[-1]
        rows = np.moveaxis(covariances, -2, 0).reshape(channel_count, -1, channel_count)
        products = (self.weights.swapaxes(0, 1) @ rows.mT).transpose(1, 2, 0)
        products = products.reshape(len(FOLD_PAIRS), *covariances.shape[:-1])
        return products[np.arange(len(FOLD_PAIRS))[:, None], FOLD_PAIRS]


class Sources(NamedTuple):
    """Directions to remove from a signal. Estimate j lacks each source i with `is_removed[i, j]`.

    Those are source j itself, and any earlier sources, which must be orthogonal to it.
    """

    directions: np.ndarray  # (pair, channel, source), of unit length
    is_removed: np.ndarray  # (source, estimate)

    @classmethod
    def combine(cls, cumulative: np.ndarray, separate: Iterable[np.ndarray]) -> Self:
        """Remove the `cumulative` directions one after another, and then each `separate` alone."""
        directions = np.concatenate([cumulative, *separate], axis=-1)
        is_removed, count = np.eye(directions.shape[-1], dtype=bool), cumulative.shape[-1]
        is_removed[:count, :count] = np.tri(count, dtype=bool).T
        return cls(directions, is_removed)

    def subtract_parts(self, total: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Return `total`, then each estimate's remainder, along the sources' axis of `parts`."""
        total = total[..., None]
        return np.concatenate([total, total - parts @ self.is_removed.astype(float)], axis=-1)


class _Moments(NamedTuple):
    """Of the held-out covariances S and T of each pair of folds, and the predictor B."""

    variances: np.ndarray  # (pair, 2, channel, ...): the diagonals of S and T
    squares: np.ndarray  # (pair, ...): tr(ST)
    recovered: np.ndarray  # (pair, ...): tr(BST)


class SharedSignal:
    """One state's held-out covariances, with the private variance removed."""

    def __init__(self, covariances: np.ndarray, predictor: ChannelPredictor) -> None:
        """`covariances` has shape (fold, channel, channel)."""
        self.predictor, self._covariances = predictor, covariances
        self._variances = predictor.compute_shared_variances(covariances)

    def is_detected(self) -> bool:
        """Whether the channels predict each other in every fold, which noise does once in 64."""
        shared_variance = self._variances.sum(axis=2)
        return bool((np.bincount(FOLD_PAIRS.ravel(), shared_variance.ravel()) > 0).all())

    @cached_property
    def training(self) -> np.ndarray:
        """The covariance in the folds outside each pair, between the predictor's components."""
        basis = self.predictor.components
        return basis.mT @ sum_training_folds(self._covariances) @ basis

    @cached_property
    def log_dimension(self) -> float:
        """The log dimension in all folds; NaN if sampling error leaves it undefined."""
        return _compute_log_dimension(self._moments)[0]

    def estimate_dimension(self, sources: Sources) -> np.ndarray:
        """Return the log dimension, of shape (1 + estimate, replicate), without `sources`."""
        parts = _compute_source_moments(self._stack_matrices(), sources)
        return _compute_log_dimension(_Moments(*map(sources.subtract_parts, self._moments, parts)))

    def find_leading_sources(self, count: int) -> np.ndarray:
        """Return the `count` leading components, of shape (pair, channel, source)."""
        return self.predictor.components @ _find_leading_eigenvectors(self.training, count)

    def find_differing_source(self, other: Self) -> np.ndarray:
        """Return the direction in which two states differ most, of shape (pair, channel, 1).

        A difference in variance counts relative to the variance in that direction plus that of a
        typical source. So a source that only one state has outranks a change of gain.
        """
        variances, axes = _decompose_symmetric(self.training + other.training)
        variances = variances.clip(np.finfo(np.float32).tiny)
        typical = np.square(variances).sum(axis=1) / variances.sum(axis=1)
        scales = np.sqrt(variances + typical[:, None])[:, None]
        whitening = axes / scales
        difference = whitening.mT @ (self.training - other.training) @ whitening
        pattern = (axes * scales) @ _find_dominant_eigenvector(difference)
        return self.predictor.components @ (
            pattern / np.linalg.norm(pattern, axis=1, keepdims=True)
        )

    @cached_property
    def _moments(self) -> _Moments:
        first, second, weights = self._stack_matrices()
        return _Moments(
            self._variances.astype(float),
            np.vecdot(first, second).sum(axis=1),
            np.vecdot(weights @ first, second).sum(axis=1),
        )

    def _stack_matrices(self) -> np.ndarray:
        """Return S, T and B, each of shape (pair, channel, channel).

        Removing a dominant source cancels most digits of a moment, so they are in float64.
        """
        matrices = np.empty((3, *self.predictor.weights.shape))
        matrices[:2] = self._covariances[FOLD_PAIRS.T]
        np.einsum("fpii->pfi", matrices[:2])[:] = self._variances
        matrices[2] = self.predictor.symmetric_weights
        return matrices


class SharedVariogram:
    """One state's held-out variogram, with the private variance removed."""

    def __init__(self, variogram: Variogram, predictor: ChannelPredictor) -> None:
        self._sums = variogram.covariances * variogram.counts[..., None, None].astype(np.float32)
        np.einsum("flii->fli", self._sums)[:] = 0
        # (pair, lag, channel)
        self._variances = predictor.compute_shared_variances(self._sums).sum(axis=1)
        self._counts = _REPLICATES @ variogram.counts[FOLD_PAIRS].sum(axis=1)

    def estimate_memory(self, sources: Sources, lags_s: np.ndarray) -> np.ndarray:
        """Return the log memory in seconds, of shape (1 + estimate, replicate).

        Memory is the area under 1 - V(lag) / V(last lag), where V is the running maximum of the
        variogram without `sources`. An exponential autocorrelation that has decayed by the last
        lag gives its time constant.
        """
        removed = self._variances @ np.square(sources.directions)  # (pair, lag, source)
        for fold, matrices in enumerate(self._sums):
            has_fold = ~_REPLICATES[1 + fold]
            directions = np.hstack(sources.directions[has_fold])
            variances = np.einsum("lis,is->ls", matrices @ directions, directions)
            removed[has_fold] += variances.reshape(len(lags_s), FOLD_COUNT - 1, -1).swapaxes(0, 1)
        totals = sources.subtract_parts(self._variances.sum(axis=2), removed)
        with np.errstate(divide="ignore", invalid="ignore"):
            curves = np.einsum("rp,pls->srl", _REPLICATES, totals) / self._counts
            curves = np.maximum.accumulate(np.insert(curves, 0, 0, axis=-1), axis=-1)
            return _log(np.trapezoid(1 - curves / curves[..., -1:], np.append(0, lags_s)))


def _decompose_symmetric(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `numpy.linalg.eigh` does, but without converting `matrices` to float64."""
    solve = get_lapack_funcs("syevd", [matrices])
    eigenvalues, eigenvectors, statuses = zip(*map(solve, matrices), strict=True)
    if any(statuses):
        raise np.linalg.LinAlgError("the eigenvalues of a covariance did not converge")
    return np.array(eigenvalues), np.array(eigenvectors)


def _find_leading_eigenvectors(matrices: np.ndarray, count: int) -> np.ndarray:
    """Return as columns at most `count` eigenvectors of symmetric `matrices`, the largest first."""
    return np.linalg.eigh(matrices)[1][..., ::-1][..., :count].copy()


def _find_dominant_eigenvector(matrices: np.ndarray) -> np.ndarray:
    """Return as a column, of any length, the eigenvector with the largest absolute eigenvalue.

    Repeated squaring leaves a matrix of rank 1, several times faster than `eigh`.
    """
    # The identity decides only if a matrix is zero.
    power = matrices @ matrices + 1e-15 * np.eye(matrices.shape[-1], dtype=matrices.dtype)
    traces = np.einsum("pii->p", power)
    for _ in range(_MAX_SQUARINGS):
        power *= 1 / traces[:, None, None]
        power = power @ power
        if (traces := np.einsum("pii->p", power)).min() > _MIN_DOMINANCE:
            break
    columns = power.diagonal(axis1=1, axis2=2).argmax(axis=1)
    return power[np.arange(len(power)), :, columns, None]


def _compute_source_moments(matrices: np.ndarray, sources: Sources) -> _Moments:
    """Return what each source adds to the moments of `matrices`, once the earlier are removed.

    In a basis that starts with the source, a symmetric matrix is [[a, r'], [r, A]]. Removing the
    source leaves A, so a trace of a product loses its terms with a or r. They cost only products
    of a matrix with a vector.
    """
    directions = sources.directions.astype(float)
    images = matrices @ directions  # (matrix, pair, channel, source)
    overlaps = directions.mT @ images
    a = overlaps.diagonal(axis1=2, axis2=3)[:, :, None]
    r = images - directions @ (overlaps * sources.is_removed)
    # Each matrix is multiplied by the r of the two others.
    previous, following = r[[2, 0, 1]], r[[1, 2, 0]]
    products = np.einsum("mpis,mpis->ps", previous, a * following + matrices @ following)
    return _Moments(
        (directions * (a[:2] * directions + 2 * r[:2])).swapaxes(0, 1),
        a[:2, :, 0].prod(axis=0) + 2 * np.einsum("pis,pis->ps", r[0], r[1]),
        a[:, :, 0].prod(axis=0) + products,
    )


def _compute_log_dimension(moments: _Moments) -> np.ndarray:
    """Dimension is the participation ratio (Σλ)² / Σλ² of the shared covariance S.

    Terms that multiply a channel by itself are left out of both sums, which makes the ratio
    independent of the number of channels, given enough of them. The predictor B recovers only
    a fraction c = tr(BSS) / tr(SS) of a weak signal, so Σλ is divided by c.
    """
    own_terms = moments.variances.prod(axis=1).sum(axis=1)
    squared_sum = moments.variances.sum(axis=2).prod(axis=1) - own_terms
    terms = [squared_sum, moments.squares - own_terms, moments.recovered, moments.squares]
    logarithms = _log([term.T @ _REPLICATES.T for term in terms])
    return np.tensordot([1, -1, -2, 2], logarithms, 1)


def _log(values: ArrayLike) -> np.ndarray:
    """The logarithm, with NaN for a moment that sampling error has made non-positive."""
    return np.log(np.where(np.greater(values, 0), values, np.nan))
