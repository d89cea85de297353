"""The observation model: its M-step, and what it lets each frame say about the latent state."""

import math
from typing import NamedTuple, Self

import numpy as np

from dynacomp.dynamics.frames import Frames
from dynacomp.dynamics.parameters import PathSample, SdeParameters

_MIN_NOISE_VARIANCE = 1e-7  # for frames of mean square 1
_JITTER = 1e-6


class Decoder(NamedTuple):
    """The fields of `SdeParameters` that describe the observations."""

    decoder_weight: np.ndarray
    decoder_bias: np.ndarray
    noise_variance: np.ndarray

    @classmethod
    def from_parameters(cls, parameters: SdeParameters) -> Self:
        return cls._make(getattr(parameters, name) for name in cls._fields)


class Evidence(NamedTuple):
    """Each frame's negative log-likelihood, as a quadratic function of the latent state z:

        (z @ precision @ z - 2 * information @ z + energy) / 2 + rank * log(noise_scale) / 2

    The part of a frame that no z can explain is left out, since the dynamics cannot change it.
    """

    information: np.ndarray  # (time, latent)
    precision: np.ndarray  # (pattern, latent, latent)
    pattern_indices: np.ndarray  # (time,)
    energy: np.ndarray  # (time,)
    rank: np.ndarray  # (time,): the number of latent directions that the frame observes
    noise_scale: float = 1.0  # the factor by which the decoder's noise variance has been multiplied

    @classmethod
    def from_frames(cls, frames: Frames, decoder: Decoder) -> Self:
        weight, bias, variance = decoder
        weighted, size = weight / variance, len(weight)
        masks, indices = frames.patterns
        information = frames.values @ weighted.T - ((masks * bias) @ weighted.T).take(indices, 0)
        products = (weighted[:, None] * weight).reshape(size * size, -1)
        precision = (masks @ products.T).reshape(-1, size, size)
        covariance = np.linalg.inv(precision + _JITTER * np.eye(size))
        rank = np.einsum("pij,pij->p", precision, covariance)[indices]
        energy = _compute_quadratic_forms(covariance, indices, information)
        return cls(information, precision, indices, energy, rank)

    def compute_loss_offset(self) -> np.ndarray:
        return 0.5 * (self.energy + self.rank * math.log(self.noise_scale))

    def fit_noise_scale(self, sample: PathSample, rows: np.ndarray) -> Self:
        """Return the evidence at the noise level that is most likely, given `sample` at `rows`."""
        squares = self.energy - 2 * np.einsum("ti,ti->t", self.information, sample.mean)
        for part in sample:
            squares += _compute_quadratic_forms(self.precision, self.pattern_indices, part)
        factor = min(max(squares[rows].sum() / max(1, self.rank[rows].sum()), 0.1), 10)
        return self._replace(
            information=self.information / factor,
            precision=self.precision / factor,
            energy=self.energy / factor,
            noise_scale=self.noise_scale * factor,
        )


class DecoderRegression:
    """Regresses `frames` at `rows` on latent paths. `steps` are the rows that have a next row."""

    def __init__(self, frames: Frames, rows: np.ndarray, steps: np.ndarray) -> None:
        self._rows, self._steps, values, mask = rows, steps, frames.values, frames.is_observed
        self._levels = _Targets(values[rows], None if mask is None else mask[rows])
        step_mask = None if mask is None else mask[steps] * mask[steps + 1]
        changes = values[steps + 1] - values[steps]
        self._changes = _Targets(changes if mask is None else changes * step_mask, step_mask)

    def fit_decoder(self, sample: PathSample, decoded_dim: int) -> Decoder:
        """Regress on the first `decoded_dim` latent variables; the rest are hidden.

        The noise is what is new in each frame: half the variance of the residual's change over a
        step. A channel's own slow drift is thus not taken for noise that the filter should average
        out. A channel with too few values gets infinite noise.
        """
        frame_count, latent_dim = sample.mean.shape
        inputs = np.zeros((2, frame_count, decoded_dim + 1))
        inputs[0, :, :-1], inputs[1, :, :-1] = (part[:, :decoded_dim] for part in sample)
        inputs[0, :, -1] = 1
        levels = self._levels.compute_moments(inputs.take(self._rows, axis=1))
        changes = self._changes.compute_moments(np.diff(inputs, axis=1).take(self._steps, axis=1))
        inverse = np.linalg.inv(levels.grams + _JITTER * np.eye(decoded_dim + 1))
        weight = _multiply_rows(levels.products, inverse)
        variance = np.minimum(
            self._levels.compute_variance(levels, weight),
            self._changes.compute_variance(changes, weight) / 2,
        )
        decoder_weight = np.zeros((latent_dim, len(weight)))
        decoder_weight[:decoded_dim] = weight.T[:-1]
        return Decoder(decoder_weight, weight[:, -1], np.maximum(variance, _MIN_NOISE_VARIANCE))


class _Moments(NamedTuple):
    grams: np.ndarray  # (channel, input, input), or (1, input, input) if nothing is missing
    products: np.ndarray  # (channel, input)


class _Targets:
    """`values` (row, channel) are 0 where `mask` is. Residuals are computed from moments alone."""

    def __init__(self, values: np.ndarray, mask: np.ndarray | None) -> None:
        self._values = values
        if mask is not None:
            self._incomplete_rows = np.flatnonzero(~mask.all(axis=1))
        self._is_missing = None if mask is None else 1 - mask[self._incomplete_rows]
        self._squares = np.einsum("tc,tc->c", values, values)
        self._counts = np.full(values.shape[1], len(values)) if mask is None else mask.sum(axis=0)

    def compute_moments(self, inputs: np.ndarray) -> _Moments:
        """`inputs` (2, row, input) are the mean of a pair of draws, and their deviation from it."""
        size = inputs.shape[-1]
        stacked = inputs.reshape(-1, size)
        grams = (stacked.T @ stacked).ravel()
        if self._is_missing is not None:
            incomplete = inputs.take(self._incomplete_rows, axis=1)
            outer = incomplete.transpose(1, 2, 0) @ incomplete.transpose(1, 0, 2)
            grams = grams - self._is_missing.T @ outer.reshape(-1, size * size)
        return _Moments(grams.reshape(-1, size, size), self._values.T @ inputs[0])

    def compute_variance(self, moments: _Moments, weight: np.ndarray) -> np.ndarray:
        """Return the mean squared residual of `weight` (channel, input); inf if it is undefined."""
        savings = np.vecdot(weight, 2 * moments.products - _multiply_rows(weight, moments.grams))
        variance = (self._squares - savings) / np.maximum(self._counts, 1)
        return np.where(self._counts >= weight.shape[1], variance, np.inf)


def _multiply_rows(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return v @ M for each row v of `vectors`, with one shared M or one for each row."""
    return vectors @ matrices[0] if len(matrices) == 1 else np.vecmat(vectors, matrices)


def _compute_quadratic_forms(
    matrices: np.ndarray, indices: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Return v @ matrices[index] @ v for each row v of `vectors` and its index in `indices`."""
    common_index = indices[len(indices) // 2]  # any is correct, and the most frequent is fastest
    products = vectors @ matrices[common_index]
    if len(matrices) > 1:
        rows = np.flatnonzero(indices != common_index)
        products[rows] = np.vecmat(vectors[rows], matrices[indices[rows]])
    return np.einsum("ti,ti->t", products, vectors)
