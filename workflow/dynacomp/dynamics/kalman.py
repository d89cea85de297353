"""The posterior of the latent path: an extended Kalman filter, and a smoother that samples."""

from typing import NamedTuple

import numpy as np

from dynacomp.dynamics.observation import Evidence
from dynacomp.dynamics.parameters import PathSample, SdeParameters
from dynacomp.dynamics.small_matrices import (
    allocate_padded,
    compile_helper,
    compile_kernel,
    copy_matrix,
    invert_factor,
    multiply,
)
from dynacomp.dynamics.stepping import PaddedDrift, advance_states
from dynacomp.dynamics.vectors import (
    LANE_COUNT,
    compute_tanh_slope,
    load_vector,
    multiply_lanes,
    optimize_for_size,
    store_vector,
)

_MAX_VARIANCE_RATIO = 2  # of a predicted state to the stationary distribution
_STEADY_TOLERANCE = 1e-11  # nats


class FilteredPath(NamedTuple):
    """The posterior of each frame's state given the frames up to it. T is the frame count."""

    mean: np.ndarray  # (T, L)
    factor: np.ndarray  # (T, L, L): the covariance is factor.T @ factor
    loss: np.ndarray  # (T,): each frame's negative log-likelihood, in nats, less a constant


class _Messages(NamedTuple):
    """What the filter leaves for the smoother, as padded matrices.

    A pair is a mean and a drawn deviation from it, which share the gain (Matheron's rule).
    """

    pairs: np.ndarray  # (T, 2, L)
    predicted_pairs: np.ndarray  # (T, 2, L): before the frame was observed
    gains: np.ndarray  # (T, L, L): from a frame's prediction error to the frame before it


class KalmanSmoother:
    """The memory to infer paths of `frame_count` frames. Each call overwrites the last sample."""

    def __init__(self, frame_count: int, latent_dim: int) -> None:
        pairs, predicted_pairs = allocate_padded(2, frame_count, 2, latent_dim)
        gains = allocate_padded(frame_count, latent_dim, latent_dim)
        self._messages = _Messages(pairs, predicted_pairs, gains)
        self._sample = PathSample(pairs[:, 0, :latent_dim], pairs[:, 1, :latent_dim])
        self._priors = allocate_padded(3, latent_dim, latent_dim)
        self._scratch = allocate_padded(9, latent_dim, latent_dim), allocate_padded(2, latent_dim)
        self._drifts: dict[int, tuple[PaddedDrift, np.ndarray]] = {}

    def infer_path(
        self,
        parameters: SdeParameters,
        evidence: Evidence,
        is_start: np.ndarray,
        is_smoother_start: np.ndarray,
        noise: np.ndarray,
    ) -> tuple[FilteredPath, PathSample]:
        """Filter `evidence`, smooth it, and sample it with standard normal `noise` (T, 2, L).

        The filter restarts from the stationary distribution wherever `is_start`. No information
        passes back from a frame that `is_smoother_start`.
        """
        size, hidden = parameters.hidden_weight.shape
        if hidden not in self._drifts:
            self._drifts[hidden] = (
                PaddedDrift.allocate(size, hidden, 1),
                allocate_padded(size, hidden),
            )
        drift, slopes = self._drifts[hidden]
        drift.load_parameters(parameters)
        self._priors[0, :, :size] = parameters.step_covariance
        self._priors[1, :, :size] = parameters.latent_mean
        self._priors[2, :, :size] = parameters.latent_covariance
        shape = evidence.information.shape
        path = FilteredPath(
            np.empty(shape), np.empty((*shape, size)), evidence.compute_loss_offset()
        )
        inputs = *evidence[:3], is_start, is_smoother_start, noise
        _run_smoother(drift, self._priors, *inputs, path, self._messages, *self._scratch, slopes)
        return path, self._sample


@compile_kernel
def _run_smoother(
    drift: PaddedDrift,
    priors: np.ndarray,
    information: np.ndarray,
    precision: np.ndarray,
    patterns: np.ndarray,
    is_start: np.ndarray,
    is_smoother_start: np.ndarray,
    noise: np.ndarray,
    path: FilteredPath,
    messages: _Messages,
    scratch: np.ndarray,
    vectors: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """The information form: frame t adds `information[t]` and `precision[patterns[t]]`.

    A linear model keeps its matrices once they have converged, until the pattern changes.
    """
    optimize_for_size()
    (frame_count, size), (pairs, predicted_pairs, gains) = information.shape, messages
    step_covariance, latent_mean, latent_covariance = priors[0], priors[1], priors[2]
    zeros, matrix, root, jacobian = scratch[0], scratch[1], scratch[2], scratch[3]
    factor, cross, step_factor = scratch[4], scratch[5], scratch[6]
    prior_precision, frame_precision = scratch[7], scratch[8]
    copy_matrix(matrix, step_covariance)
    invert_factor(matrix, root)
    multiply(step_factor, root, step_covariance, zeros)
    is_linear = drift.output_weight.shape[0] == 0
    is_steady, log_determinant = False, 0.0

    for t in range(frame_count):
        predicted, predicted_deviation = predicted_pairs[t, :1], predicted_pairs[t, 1:]
        is_restart, is_new_pattern = is_start[t], t == 0 or patterns[t] != patterns[t - 1]
        is_steady &= not is_new_pattern
        if not is_restart:
            advance_states(drift, pairs[t - 1, :1], predicted)
        if not is_restart and not is_steady:
            _compute_jacobian(drift, slopes, jacobian)
            multiply(root, factor, jacobian, zeros)
            multiply(matrix, root.T, root, step_covariance)
            multiply(cross, root.T, factor, zeros)
            # Without observations, a linearized chaotic drift makes the variance diverge.
            excess_variance = 0.0
            for i in range(size):
                excess_variance += matrix[i, i] - _MAX_VARIANCE_RATIO * latent_covariance[i, i]
            is_restart = excess_variance > 0
        if is_restart:
            copy_matrix(predicted, latent_mean)
            copy_matrix(matrix, latent_covariance)
            copy_matrix(gains[t], zeros)  # the buffer may hold an earlier call's gain
        if is_restart or not is_steady:
            previous_log_determinant = log_determinant
            log_determinant = invert_factor(matrix, root)
            multiply(prior_precision, root.T, root, zeros)
            if is_new_pattern:
                copy_matrix(frame_precision, precision[patterns[t]])
            multiply(matrix, root.T, root, frame_precision)
            log_determinant += invert_factor(matrix, factor)
            change = abs(log_determinant - previous_log_determinant)
            is_steady = (
                is_linear and not (is_restart or is_new_pattern) and change < _STEADY_TOLERANCE
            )
        if not is_restart:
            multiply(gains[t], prior_precision, cross, zeros)
            multiply(predicted_deviation, noise[t, 1:], step_factor, zeros)
            multiply(predicted_deviation, pairs[t - 1, 1:], jacobian, predicted_deviation)

        weighted, loss = root[:1], log_determinant
        multiply(weighted, predicted, prior_precision, zeros)
        for i in range(size):
            loss += 0.5 * weighted[0, i] * predicted[0, i]
            weighted[0, i] += information[t, i]
            whitened = 0.0
            for j in range(i + 1):
                whitened += factor[i, j] * weighted[0, j]
            loss -= 0.5 * whitened * whitened
            vectors[0, i], vectors[1, i] = whitened, noise[t, 0, i]
        multiply(pairs[t], vectors, factor, zeros)
        for i in range(size):
            path.mean[t, i] = pairs[t, 0, i]
        copy_matrix(path.factor[t], factor)
        path.loss[t] += loss

    for t in range(frame_count - 1, 0, -1):  # Rauch-Tung-Striebel
        if not is_smoother_start[t]:
            for i in range(2):
                for j in range(size):
                    vectors[i, j] = pairs[t, i, j] - predicted_pairs[t, i, j]
            multiply(pairs[t - 1], vectors, gains[t], pairs[t - 1])


@compile_helper
def _compute_jacobian(drift: PaddedDrift, slopes: np.ndarray, out: np.ndarray) -> None:
    """Linearize the last step of `advance_states`. The gate's own slope is neglected."""
    optimize_for_size()
    gate, features, weight = drift.gates[0], drift.features, drift.hidden_weight
    for j in range(0, slopes.shape[1], LANE_COUNT):
        slope = multiply_lanes(gate, compute_tanh_slope(load_vector(features, 0, j)))
        for i in range(slopes.shape[0]):
            store_vector(slopes, i, j, multiply_lanes(slope, load_vector(weight, i, j)))
    multiply(out, slopes, drift.output_weight, drift.transition)
