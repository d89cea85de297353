"""The variational autoencoder in plain torch: the reference for testing and timing `vae_model`."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from dynacomp.reconstruction.engine.training import CLIP_NORM
from dynacomp.reconstruction.methods.vae_model import (
    FINAL_LEARNING_RATE_FRACTION,
    count_minibatches,
)
from dynacomp.reconstruction.settings import FitSettings


class TorchVAE(nn.Module):
    def __init__(self, channel_count: int, latent: int, hidden: int) -> None:
        super().__init__()
        self.encoder1, self.encoder2 = nn.Linear(channel_count, hidden), nn.Linear(hidden, hidden)
        self.mean, self.log_std = nn.Linear(hidden, latent), nn.Linear(hidden, latent)
        self.decoder1, self.decoder2 = nn.Linear(latent, hidden), nn.Linear(hidden, hidden)
        self.output = nn.Linear(hidden, channel_count)

    def forward(self, frames: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the squared error and the KL in nats, each summed over `frames`."""
        hidden = leaky_relu(self.encoder2(leaky_relu(self.encoder1(frames))))
        mean, log_std = self.mean(hidden), self.log_std(hidden)
        std = log_std.exp()
        hidden = leaky_relu(self.decoder2(leaky_relu(self.decoder1(mean + std * noise))))
        kl = (mean**2 + std**2 - 1) / 2 - log_std
        return ((self.output(hidden) - frames) ** 2).sum(), kl.sum()


def iterate_updates(
    optimizer: torch.optim.Optimizer, step_count: int, frame_count: int
) -> Iterator[tuple]:
    """Yield the step and frame slice of each update; then apply it and decay the learning rate."""
    decay = torch.optim.lr_scheduler.ExponentialLR(
        optimizer, FINAL_LEARNING_RATE_FRACTION ** (1 / step_count)
    )
    for step_index in range(step_count):
        for batch in range(batch_count := count_minibatches(frame_count)):
            optimizer.zero_grad()
            yield step_index, slice(batch, None, batch_count)
            optimizer.step()
        decay.step()


def train_vae(
    model: TorchVAE, frames: Tensor, precision: float, noise: Tensor, settings: FitSettings
) -> None:
    """Train `model` on `frames`, with standard normal `noise` (step, time, latent)."""
    weights = list(model.parameters())
    optimizer = torch.optim.Adam(weights, settings.learning_rate, fused=True)
    for step, rows in iterate_updates(optimizer, settings.steps, len(frames)):
        squared_error, kl = model(frames[rows], noise[step, rows])
        (precision * squared_error / 2 + kl).backward()
        nn.utils.clip_grad_norm_(weights, CLIP_NORM, foreach=True)
