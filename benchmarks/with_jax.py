"""The problem in JAX: `jit(vmap(scan))`, with the whole training loop compiled.

All of the forward pass that is parallel in time is taken out of the two scans, and the noise is
drawn beforehand. The gradient is `jax.grad`'s.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn
from problem import BenchmarkProblem, TrainingCallbacks

from dynacomp.reconstruction.engine import training

JaxWeights = dict[str, Array]


def compute_objective(
    weights: JaxWeights, window: Array, noise: Array, kl_weight: Any, dt: float, unroll: int
) -> Array:
    latent = noise.shape[1]

    def apply_layer(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"][0]

    def compute_drift(name: str, first_layer_input: Array) -> Array:
        return apply_layer(
            f"{name}.4", nn.softplus(apply_layer(f"{name}.2", nn.softplus(first_layer_input)))
        )

    def step_gru(state: Array, x: Array) -> tuple[Array, Array]:
        x, h = x.reshape(3, -1), apply_layer("gru_state", state).reshape(3, -1)
        reset, update = nn.sigmoid(x[:2] + h[:2])
        candidate_state = jnp.tanh(x[2] + reset * h[2])
        state = candidate_state + update * (state - candidate_state)
        return state, state

    def step_euler(
        z: Array, scan_inputs: tuple[Array, Array]
    ) -> tuple[Array, tuple[Array, Array, Array]]:
        context_term, dw = scan_inputs
        f = compute_drift("posterior", z @ weights["posterior.0.weight"][:latent] + context_term)
        hidden = nn.softplus(z[:, None] * weights["diffusion_inner"] + weights["diffusion_shift"])
        g = nn.sigmoid(
            (hidden * weights["diffusion_outer"]).sum(axis=1) + weights["diffusion_bias"][0]
        )
        return z + dt * f + g * dw, (z, f, g)

    zero_state = jnp.zeros(len(weights["gru_state.weight"]))
    inputs = apply_layer("gru_input", window)
    context = apply_layer(
        "context", lax.scan(step_gru, zero_state, inputs, reverse=True, unroll=unroll)[1]
    )
    mean, log_std = apply_layer("initial", context[0]).reshape(2, -1)
    context_term = (
        context[1:] @ weights["posterior.0.weight"][latent:] + weights["posterior.0.bias"]
    )
    scan_inputs = context_term, noise[1:] * dt**0.5
    final_state, (z, f, g) = lax.scan(
        step_euler, mean + jnp.exp(log_std) * noise[0], scan_inputs, unroll=unroll
    )
    u = (f - compute_drift("prior", apply_layer("prior.0", z))) / g
    log_ratio = log_std - weights["prior_log_std"]
    z_score = (mean - weights["prior_mean"]) * jnp.exp(-weights["prior_log_std"])
    kl = (
        0.5 * dt * (u**2).sum()
        + (0.5 * (jnp.exp(2 * log_ratio) + z_score**2 - 1) - log_ratio).sum()
    )
    residual = apply_layer("decoder", jnp.vstack([z, final_state])) - window
    return 0.5 * (residual**2).sum() + kl_weight * kl


def train_model(
    loss_function: Any, weights: JaxWeights, window: Array, step_inputs: tuple[Array, ...]
) -> JaxWeights:
    def step_adam(
        state: tuple[JaxWeights, ...], scan_inputs: tuple[Array, ...]
    ) -> tuple[Any, None]:
        (weights, first_moment, second_moment) = state
        (step_number, learning_rate, kl_weight, noise) = scan_inputs
        gradient = jax.grad(loss_function)(weights, window, noise, kl_weight)
        norm = jnp.sqrt(sum((g**2).sum() for g in gradient.values()))
        clip = jnp.minimum(1, training.CLIP_NORM / norm)
        first_moment = {
            name: 0.9 * first_moment[name] + 0.1 * clip * g for name, g in gradient.items()
        }
        second_moment = {
            name: 0.999 * second_moment[name] + 0.001 * (clip * gradient[name]) ** 2
            for name in weights
        }
        correction = jnp.sqrt(1 - 0.999**step_number)
        step_size = learning_rate * correction / (1 - 0.9**step_number)
        epsilon = training.ADAM_EPSILON * correction
        weights = {
            name: weights[name]
            - step_size * first_moment[name] / (jnp.sqrt(second_moment[name]) + epsilon)
            for name in weights
        }
        return (weights, first_moment, second_moment), None

    zeros = jax.tree.map(jnp.zeros_like, weights)
    return lax.scan(step_adam, (weights, zeros, zeros), step_inputs)[0][0]


def prepare_training(problem: BenchmarkProblem, device: str, unroll: int = 1) -> TrainingCallbacks:
    _, settings, initial_weights, windows, noise = problem
    step_number = np.arange(len(noise)) + 1.0
    stacked = {
        name: np.broadcast_to(x, (len(windows), *x.shape)) for name, x in initial_weights.items()
    }
    host_arrays = (
        stacked,
        windows,
        (step_number, *training.compute_schedule(step_number, settings), noise),
    )
    weights, observed, step_inputs = jax.device_put(host_arrays, jax.devices(device)[0])
    loss_function = partial(compute_objective, dt=settings.solver_step, unroll=unroll)
    train_batch = jax.jit(
        jax.vmap(partial(train_model, loss_function), (0, 0, None)), donate_argnums=0
    )
    compute_losses = jax.jit(jax.vmap(loss_function, (0, 0, None, None)))

    def run_training() -> None:
        weights.update(jax.block_until_ready(train_batch(weights, observed, step_inputs)))

    return TrainingCallbacks(
        run_training, lambda: np.asarray(compute_losses(weights, observed, step_inputs[-1][0], 1.0))
    )
