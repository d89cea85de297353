"""The CPU kernels, compared with torchsde and with closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.engine.cpu import device
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.program import Arena, Program
from dynacomp.reconstruction.torch_model import convert_to_torch_parameters
from reconstruction import oracle


@pytest.mark.parametrize(
    "sizes",
    [
        (2, 1, 1, 1, 1),
        (90, 128, 4, 32, 16),
        (25, 300, 64, 128, 64),
        (61, 77, 13, 50, 25),
        (31, 3, 33, 97, 41),
        (200, 3, 2, 17, 5),
    ],
    ids=str,
)
def test_loss_terms_and_gradients_match_torchsde(sizes):
    errors = oracle.compute_errors_against_torchsde(device, ModelShape(*sizes))
    assert len(errors) == 30
    assert {name: error for name, error in errors.items() if not error < 1e-4} == {}


@given(
    st.builds(
        ModelShape, st.integers(2, 9), *(st.integers(1, maximum) for maximum in (40, 20, 80, 40))
    )
)
def test_random_shapes_match_torchsde(shape):
    assert (
        np.max(list(oracle.compute_errors_against_torchsde(device, shape, fit_count=2).values()))
        < 1e-4
    )


@given(st.integers(2, 9), st.integers(1, 40), st.integers(1, 20))
def test_specialized_kernels_match_torchsde(frame_count, channel_count, latent_dim):
    """The default widths, on both sides of the largest specialized `latent_dim`."""
    shape = ModelShape(frame_count, channel_count, latent_dim, 32, 16)
    assert np.max(list(oracle.compute_errors_against_torchsde(device, shape).values())) < 1e-4


def test_training_matches_torch_adam_with_clipping():
    shape, settings = ModelShape(12, 19, 3, 21, 7), oracle.SETTINGS
    weights, observed, precision = oracle.make_random_problem(shape, 0)
    precision *= 3
    workspaces, plan = oracle.load_problems(device, shape, [(weights, observed, precision)])
    step_numbers = np.arange(settings.steps) + 1
    noise = np.random.default_rng(1).standard_normal(
        (len(step_numbers), shape.frames, shape.latent)
    )
    workspaces.run(plan.train, training.build_step_inputs(plan, settings, step_numbers, noise))

    module, norms = oracle.build_reference(shape, weights), []
    optimizer = torch.optim.Adam(module.parameters(), settings.learning_rate)
    decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.997)
    for step, draw in zip(step_numbers, noise, strict=True):
        optimizer.zero_grad()
        oracle.backpropagate_reference(module, observed, precision, draw, step)
        norms.append(torch.nn.utils.clip_grad_norm_(module.parameters(), training.CLIP_NORM))
        optimizer.step()
        decay.step()
    assert max(norms) > training.CLIP_NORM
    trained_weights = training.read_weights(workspaces, plan.layout.weights)
    actual = convert_to_torch_parameters(
        {name: values[0] for name, values in trained_weights.items()}
    )
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(actual[name], parameter.detach(), atol=1e-4, err_msg=name)


@pytest.mark.parametrize("sizes", [(2, 1, 1, 1, 1), (30, 20, 4, 32, 16), (9, 17, 19, 33, 21)])
def test_training_keeps_weight_padding_zero(sizes):
    shape = ModelShape(*sizes)
    workspaces, plan = oracle.load_problems(device, shape, [oracle.make_random_problem(shape, 0)])
    training.train_batch(workspaces, plan, oracle.SETTINGS, seeds=(0,))
    weights = plan.layout.weights
    nonzero_count = sum(map(np.count_nonzero, training.read_weights(workspaces, weights).values()))
    assert np.count_nonzero(workspaces.read(weights.flat)) == nonzero_count


def test_kl_matches_ornstein_uhlenbeck_closed_form():
    """dz = -a z dt + g dW against dz = g dW: each step adds (a / g)^2 E[z^2] dt / 2."""
    shape, a, g, initial_std = ModelShape(40, 1, 1, 2, 1), 0.8, 0.4, 0.5
    settings = oracle.SETTINGS.model_copy(update={"samples": 10_000})
    weights, observed, precision = oracle.make_random_problem(shape, 0)
    weights = {name: np.zeros_like(values) for name, values in weights.items()}
    # softplus(x) - softplus(-x) = x, so the network is exactly linear.
    weights["posterior.0.weight"][0] = 1, -1
    weights["posterior.2.weight"][:] = [1, -1], [-1, 1]
    weights["posterior.4.weight"][:, 0] = -a, a
    weights["diffusion_bias"][:] = np.log(g / (1 - g))
    weights["initial.bias"][:] = 1, np.log(initial_std)
    workspaces, plan = oracle.load_problems(device, shape, [(weights, observed, precision)])
    training.evaluate_batch(workspaces, plan, settings, seeds=(0,))
    kl = workspaces.read(plan.layout.total_kl).sum() / settings.samples

    dt, initial_second_moment = settings.solver_step, 1 + initial_std**2
    decay = (1 - a * dt) ** (2 * np.arange(shape.frames - 1))
    second_moment = initial_second_moment * decay + g**2 * dt * (1 - decay) / (
        1 - (1 - a * dt) ** 2
    )
    initial_kl = (initial_second_moment - 1) / 2 - np.log(initial_std)
    assert kl == pytest.approx(initial_kl + (a / g) ** 2 * second_moment.sum() * dt / 2, rel=0.02)


def test_softplus_is_accurate_over_full_range():
    x = np.concatenate([np.linspace(-60, 60, 4001), [-1e30, 1e30, np.nan]])
    arena, program = Arena(device.ALIGNMENT), Program()
    program.softplus(row := arena.allocate_matrix(1, len(x)))
    program.matmul(*(arena.allocate_matrix(1, 1) for _ in range(3)))
    workspaces = device.allocate_workspaces(1, arena.size)
    workspaces.write(row, x)
    workspaces.run(program, np.zeros((1, 0), np.float32))
    expected = torch.nn.functional.softplus(torch.tensor(x))
    np.testing.assert_allclose(workspaces.read(row)[0, 0], expected, rtol=1e-5, atol=1e-30)
