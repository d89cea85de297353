"""The coordinates in which a fit works, and its initial weights.

The encoder begins and the decoder ends with a linear map, which absorbs any change of coordinates;
the observation noise is transformed accordingly. Components too small for the model to fit are
dropped from its coordinates, and count in full in its loss.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dynacomp.reconstruction.block import WindowBlock, divide_or_zero
from dynacomp.reconstruction.engine.layout import ModelShape, ModelWeights, SdeWeights
from dynacomp.reconstruction.engine.program import Arena
from dynacomp.reconstruction.engine.training import NamedArrays

# Large enough for softplus to be nonlinear over the range of a leading component.
LEADING_COMPONENT_STD = 2.0
# Components smaller than this, relative to the first, are not scaled up further.
MIN_RELATIVE_STD = 1e-3
RIDGE_PENALTY_PER_FRAME = 0.04  # of the autoregression
# A smaller value makes the diffusion so small that the KL term is stiff.
MIN_INNOVATION_STD = 0.01
# Per frame, for a latent dimension that has no principal component to track.
UNUSED_DIM_DECAY, UNUSED_DIM_NOISE_STD = 0.5, 0.1
CLOSED_GATE_BIAS = -3.0  # an update gate with this bias retains almost no state
MAX_TANH_INPUT = 0.5

WeightsFactory = Callable[[Arena, ModelShape], ModelWeights]


class FitCoordinates(NamedTuple):
    """windows = centre + (values * scale) @ axes, up to a residual of `discarded_mse`."""

    values: np.ndarray  # (window, time, coordinate)
    scale: np.ndarray  # (window, 1, coordinate)
    centre: np.ndarray  # (window, 1, channel)
    discarded_mse: np.ndarray | float
    block: WindowBlock | None  # the source of the principal axes, or None for raw channels

    def project_to_channels(self, deviations: np.ndarray) -> np.ndarray:
        """Map `deviations` (..., coordinate) from scaled coordinates to (..., channel)."""
        if self.block is None:
            return deviations
        return deviations @ self.block.compute_axes(deviations.shape[-1])


def compute_channel_coordinates(block: WindowBlock) -> FitCoordinates:
    """Return the identity transform of `block`: its channels, uncentred and unscaled."""
    ones = np.ones_like(block.centre)
    return FitCoordinates(block.centre + block.centred, ones, 0 * ones, 0.0, None)


def compute_principal_coordinates(
    block: WindowBlock,
    component_count: int,
    leading_count: int,
    target_std: float = LEADING_COMPONENT_STD,
) -> FitCoordinates:
    """Return `component_count` principal components of `block`, rescaled for training.

    The first `leading_count` get standard deviation `target_std`; the rest share the scale factor
    of the last of those.
    """
    std = np.sqrt(block.sum_squares[:, None, :component_count] / block.windows.shape[1])
    min_std = np.maximum(std[..., :leading_count][..., -1:], MIN_RELATIVE_STD * std[..., :1])
    scale = np.maximum(std, min_std) / target_std
    values = divide_or_zero(block.scores[..., :component_count], scale)
    return FitCoordinates(
        values, scale, block.centre, block.compute_pca_floor(component_count), block
    )


@lru_cache(maxsize=32)
def draw_random_weights(
    shape: ModelShape, seed: int, weights_factory: WeightsFactory = SdeWeights
) -> NamedArrays:
    """Draw weights as torch does: uniform within 1 / sqrt(fan_in), or 1 / sqrt(hidden) in a GRU."""
    rng = np.random.default_rng([seed, 0])
    matrices_by_name = weights_factory(Arena(1), shape).matrices_by_name
    weights = {}
    for name, blocks in matrices_by_name.items():
        layer = matrices_by_name.get(name.replace(".bias", ".weight"), blocks)[0]
        fan_in = shape.hidden if name.startswith(("gru", "diffusion")) else layer.rows
        bound = 1.0 if name in ("diffusion_inner", "diffusion_shift") else fan_in**-0.5
        size = blocks[0].rows, len(blocks) * blocks[0].cols
        weights[name] = rng.uniform(-bound, bound, size)
        if name in ("prior_mean", "prior_log_std"):
            weights[name][:] = 0
    return weights


def draw_batch_weights(
    shape: ModelShape,
    seeds: tuple[int, ...],
    window_count: int,
    weights_factory: WeightsFactory = SdeWeights,
) -> NamedArrays:
    """Draw weights of shape (seed, window, rows, cols), identical for every window."""
    weights_by_seed = [draw_random_weights(shape, seed, weights_factory) for seed in seeds]
    stacked = {
        name: np.array([[seed_weights[name]] for seed_weights in weights_by_seed], np.float32)
        for name in weights_by_seed[0]
    }
    return {name: values.repeat(window_count, axis=1) for name, values in stacked.items()}


def initialize_from_components(
    weights: NamedArrays,
    coordinates: FitCoordinates,
    shape: ModelShape,
    noise_std: np.ndarray,
    dt: float,
) -> None:
    """Set `weights`, in place, to a linear model that tracks the leading components y.

    The prior is the first-order autoregression of y, whose errors have size `innovation_std`. The
    posterior moves a fraction `gain` of the way from that forecast to y. Step noise of size s costs
    (s / noise)^2 / 2 in likelihood and (gain * innovation_std / s)^2 / 2 in KL; `step_noise_std` is
    the optimal s. A latent dimension with no component to track decays, and has zero decoder
    weights.
    """
    latent, window_count = shape.latent, len(noise_std)
    n = min(latent, shape.channels, shape.context, shape.hidden // 2)  # tracked components
    y = np.ascontiguousarray(coordinates.values[..., :n])
    diagonal = np.arange(n)
    identity = np.eye(latent)
    previous, next_states = y[:, :-1], y[:, 1:]
    penalty = RIDGE_PENALTY_PER_FRAME * shape.frames * np.eye(n)
    transition = np.tile(UNUSED_DIM_DECAY * identity, (window_count, 1, 1))
    transition[:, :n, :n] = np.linalg.solve(
        previous.mT @ previous + penalty, previous.mT @ next_states
    )
    innovations = next_states - previous @ transition[:, :n, :n]
    innovation_std = np.sqrt(_compute_mean_square(innovations)) + MIN_INNOVATION_STD
    scaled_noise_std = 1 / np.maximum(coordinates.scale[:, 0, :n] / noise_std[:, None], 1e-6)
    gain = np.zeros((window_count, 1, latent))
    step_noise_std = np.full((window_count, 1, latent), UNUSED_DIM_NOISE_STD)
    gain[:, 0, :n] = innovation_std / (innovation_std + scaled_noise_std)
    step_noise_std[:, 0, :n] = np.sqrt(gain[:, 0, :n] * innovation_std * scaled_noise_std)

    _initialize_encoder(weights, y)
    for name in ("initial.weight", "initial.bias", "decoder.weight", "decoder.bias"):
        weights[name][:] = 0
    weights["initial.weight"][..., diagonal, diagonal] = 1
    weights["initial.bias"][..., latent:] = weights["prior_log_std"][:] = np.log(step_noise_std)
    weights["prior_mean"][..., :n] = y[:, :1]
    variance = _compute_mean_square(y)
    weights["decoder.weight"][..., diagonal, diagonal] = variance / (variance + scaled_noise_std**2)
    state_matrix = transition * (1 - gain) - identity
    context_matrix = np.eye(shape.context, latent) * gain
    _initialize_linear_drift(
        weights, "posterior", np.concatenate([state_matrix, context_matrix], axis=1), dt
    )
    _initialize_linear_drift(weights, "prior", transition - identity, dt)
    g = np.clip(step_noise_std / np.sqrt(dt), 1e-4, 0.9)
    weights["diffusion_outer"][:], weights["diffusion_bias"][:] = 0, np.log(g / (1 - g))


def _initialize_encoder(weights: NamedArrays, y: np.ndarray) -> None:
    """Copy each column of `y` to the context through a memoryless, nearly linear GRU unit."""
    hidden, n = weights["gru_state.weight"].shape[-2], y.shape[-1]
    diagonal = np.arange(n)
    input_scale = MAX_TANH_INPUT / np.maximum(1, np.abs(y).max(axis=1))
    for name in ("gru_input.weight", "gru_input.bias", "gru_state.weight", "gru_state.bias"):
        weights[name].reshape(-1, hidden)[:, :n] = 0
    weights["gru_input.bias"][..., hidden + diagonal] = CLOSED_GATE_BIAS
    weights["gru_input.weight"][..., diagonal, 2 * hidden + diagonal] = input_scale
    activations = np.tanh(input_scale[:, None] * y)
    weights["context.weight"][..., :n] = weights["context.bias"][..., :n] = 0
    weights["context.weight"][..., diagonal, diagonal] = (activations * y).sum(axis=1) / (
        (activations**2).sum(axis=1) + 1e-9
    )


def _initialize_linear_drift(
    weights: NamedArrays, network_name: str, step_matrix: np.ndarray, dt: float
) -> None:
    """Set drift * dt = inputs @ step_matrix, using softplus(a) - softplus(-a) = a."""
    n = min(step_matrix.shape[-1], weights[f"{network_name}.2.weight"].shape[-1] // 2)
    sign_pairs = np.hstack([np.eye(n), -np.eye(n)])
    for layer in (0, 2):
        weights[f"{network_name}.{layer}.weight"][..., : 2 * n] = weights[
            f"{network_name}.{layer}.bias"
        ][..., : 2 * n] = 0
    weights[f"{network_name}.0.weight"][..., : 2 * n] = 2 * step_matrix[..., :n] @ sign_pairs
    weights[f"{network_name}.2.weight"][..., : 2 * n, : 2 * n] = sign_pairs.T @ sign_pairs
    weights[f"{network_name}.4.weight"][:] = weights[f"{network_name}.4.bias"][:] = 0
    weights[f"{network_name}.4.weight"][..., : 2 * n, :n] = sign_pairs.T / (2 * dt)


def _compute_mean_square(x: np.ndarray) -> np.ndarray:
    return np.square(x).mean(axis=1)
