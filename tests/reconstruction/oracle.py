"""Compare any device's loss terms, gradients and updates with those of torchsde."""

import numpy as np
import torch

from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.initialization import draw_random_weights
from dynacomp.reconstruction.methods import latent_sde_model as model
from dynacomp.reconstruction.settings import FitSettings
from dynacomp.reconstruction.torch_model import LatentSDE, convert_to_torch_parameters

SETTINGS = FitSettings(steps=10, kl_warmup=0.3, solver_step=0.25, schedule="exponential")


def make_random_problem(shape, seed):
    """Return nonzero weights, a window, and one precision per channel."""
    rng = np.random.default_rng(seed)
    weights = {
        name: values + 0.05 * rng.standard_normal(values.shape)
        for name, values in draw_random_weights(shape, seed).items()
    }
    return weights, rng.standard_normal(shape[:2]), rng.uniform(0.5, 2, (1, shape.channels))


def load_problems(device, shape, problems):
    plan = model.record_plan(shape, device.ALIGNMENT)
    weights, observed, precision = zip(*problems, strict=True)
    stacked = {
        name: np.stack([fit_weights[name] for fit_weights in weights]) for name in weights[0]
    }
    workspaces = device.allocate_workspaces(len(problems), plan.layout.size)
    inputs = np.stack(observed), np.stack(precision)
    training.load_inputs(workspaces, plan.layout, stacked, *inputs, SETTINGS.solver_step)
    return workspaces, plan


def build_reference(shape, weights):
    module = LatentSDE(shape, SETTINGS.solver_step).double()
    module.load_weights(weights)
    return module


def compute_reference_terms(module, observed, noise):
    """Return squared residuals (time, channel) and the KL along the path that `noise` fixes."""
    window, noise = torch.tensor(observed), torch.tensor(noise)
    decoded, kl = module(window, noise=noise[:, None])
    return (decoded[:, 0] - window) ** 2, kl[0]


def backpropagate_reference(module, observed, precision, noise, step):
    squared_error, kl = compute_reference_terms(module, observed, noise)
    _, kl_weight = training.compute_schedule(np.array(step), SETTINGS)
    (0.5 * (torch.tensor(precision) * squared_error).sum() + float(kl_weight) * kl).backward()
    return squared_error.detach().numpy(), kl.item()


def compute_relative_error(actual, expected):
    return float(np.abs(np.asarray(actual) - np.asarray(expected)).max() / np.abs(expected).max())


def compute_errors_against_torchsde(device, shape, fit_count=1, seed=0):
    """Return the error of each fit's loss terms and gradients, relative to the largest element."""
    problems = [make_random_problem(shape, seed + i) for i in range(fit_count)]
    workspaces, plan = load_problems(device, shape, problems)
    layout = plan.layout
    noise = np.random.default_rng(seed).standard_normal((1, shape.frames, shape.latent))
    step_inputs = training.build_step_inputs(plan, SETTINGS, np.array([2]), noise)
    for program in (plan.encode, plan.evaluate, plan.train):
        workspaces.run(program, step_inputs)
    gradients, errors = training.read_weights(workspaces, layout.d_weights), {}
    for i, (weights, observed, precision) in enumerate(problems):
        module = build_reference(shape, weights)
        squared_error, kl = backpropagate_reference(module, observed, precision, noise[0], step=2)
        errors[i, "square"] = compute_relative_error(
            workspaces.read(layout.total_square)[i], squared_error
        )
        errors[i, "kl"] = compute_relative_error(workspaces.read(layout.total_kl)[i].sum(), kl)
        actual = convert_to_torch_parameters(
            {name: values[i] for name, values in gradients.items()}
        )
        for name, parameter in module.named_parameters():
            errors[i, name] = compute_relative_error(actual[name], parameter.grad.numpy())
    return errors
