"""The benchmark problem in torchsde, one model at a time.

The Brownian increments are precomputed, which avoids the cost of `BrownianInterval`.
"""

import numpy as np
import torch
from problem import BenchmarkProblem, TrainingCallbacks

from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.torch_model import LatentSDE


def prepare_training(problem: BenchmarkProblem, device: str) -> TrainingCallbacks:
    shape, settings, weights, windows, noise = problem
    (window,), draws = torch.tensor(windows, device=device), torch.tensor(noise, device=device)
    module = LatentSDE(shape, settings.solver_step)
    module.load_weights(weights)
    optimizer = torch.optim.Adam(
        module.to(device).parameters(), eps=training.ADAM_EPSILON, fused=True
    )
    schedule = training.compute_schedule(np.arange(len(noise)) + 1, settings)

    def compute_objective(draw: torch.Tensor, kl_weight: float) -> torch.Tensor:
        decoded, kl = module(window, noise=draw[:, None])
        return 0.5 * (decoded[:, 0] - window).square().sum() + kl_weight * kl

    def run_training() -> None:
        for draw, learning_rate, kl_weight in zip(draws, *schedule, strict=True):
            optimizer.param_groups[0]["lr"] = float(learning_rate)
            optimizer.zero_grad()
            compute_objective(draw, float(kl_weight)).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), training.CLIP_NORM)
            optimizer.step()
        module.prior_mean.cpu()  # waits for a GPU

    return TrainingCallbacks(
        run_training, lambda: compute_objective(draws[0], 1.0).numpy(force=True)
    )
