"""A fitted Latent SDE as a `torch.nn.Module` that `torchsde.sdeint` can integrate.

It shares no arithmetic with the compiled engine, so the tests also use it as their reference.
"""

import numpy as np
import torch
import torchsde
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.training import NamedArrays

_TORCH_GRU_NAMES = {
    "gru_input.weight": "gru.weight_ih_l0",
    "gru_input.bias": "gru.bias_ih_l0",
    "gru_state.weight": "gru.weight_hh_l0",
    "gru_state.bias": "gru.bias_hh_l0",
}


def _build_drift_network(input_size: int, hidden: int, output_size: int) -> nn.Sequential:
    layers = (
        nn.Linear(input_size, hidden),
        nn.Linear(hidden, hidden),
        nn.Linear(hidden, output_size),
    )
    return nn.Sequential(layers[0], nn.Softplus(), layers[1], nn.Softplus(), layers[2])


class _FixedBrownianMotion:
    """A Brownian motion with given increments, and zeros in torchsde's extra KL dimension."""

    levy_area_approximation = "none"

    def __init__(self, noise: Tensor, dt: float) -> None:
        self.path = nn.functional.pad(noise.cumsum(dim=0) * dt**0.5, (0, 1, 0, 0, 1, 0))
        self.dt, self.shape = dt, self.path.shape[1:]

    def __call__(self, start: Tensor, stop: Tensor) -> Tensor:
        return self.path[round(float(stop) / self.dt)] - self.path[round(float(start) / self.dt)]


class LatentSDE(nn.Module):
    """A Latent SDE in torchsde's interface, as returned by `fit_module`.

    `f` is the posterior drift, `h` the prior drift and `g` the diffusion. Call `encode` before
    integrating `f`. To integrate the prior, pass ``names={"drift": "h"}`` to `torchsde.sdeint`.

    Parameters
    ----------
    shape : ModelShape
        Numbers of frames, channels, latent dimensions, hidden units and context units.
    dt : float
        Model time between frames; frame i is at time ``i * dt``.

    Examples
    --------
    >>> model = LatentSDE(ModelShape(10, 3, 2, 8, 4), dt=0.3)
    >>> reconstruction, kl = model(torch.zeros(10, 3), paths=5)
    >>> tuple(reconstruction.shape), tuple(kl.shape)
    ((10, 5, 3), (5,))
    """

    noise_type = "diagonal"
    sde_type = "ito"

    def __init__(self, shape: ModelShape, dt: float) -> None:
        super().__init__()
        _, channels, latent, hidden, context = shape
        self.dt = dt
        self.register_buffer("centre", torch.zeros(channels))
        self.gru = nn.GRU(channels, hidden)
        self.context = nn.Linear(hidden, context)
        self.initial = nn.Linear(context, 2 * latent)
        self.prior_mean = nn.Parameter(torch.zeros(1, latent))
        self.prior_log_std = nn.Parameter(torch.zeros(1, latent))
        self.posterior = _build_drift_network(latent + context, hidden, latent)
        self.prior = _build_drift_network(latent, hidden, latent)
        self.diffusion_inner = nn.Parameter(torch.zeros(latent, hidden))
        self.diffusion_shift = nn.Parameter(torch.zeros(latent, hidden))
        self.diffusion_outer = nn.Parameter(torch.zeros(latent, hidden))
        self.diffusion_bias = nn.Parameter(torch.zeros(1, latent))
        self.decoder = nn.Linear(latent, channels)

    def encode(self, window: Tensor) -> Normal:
        """Compute and store the context that `f` uses.

        Parameters
        ----------
        window : Tensor, shape (time, channel)
            Activity, in the data's units.

        Returns
        -------
        torch.distributions.Normal
            The posterior of the initial latent state, with batch shape (1, latent).
        """
        states, _ = self.gru((window - self.centre).flip(0))
        self._context = self.context(states.flip(0))
        mean, log_std = self.initial(self._context[:1]).chunk(2, dim=1)
        return Normal(mean, log_std.exp())

    def decode(self, z: Tensor) -> Tensor:
        """Map latent states to channels.

        Parameters
        ----------
        z : Tensor, shape (..., latent)
            Latent states.

        Returns
        -------
        Tensor, shape (..., channel)
            Activity in the data's units, without observation noise.
        """
        return self.decoder(z) + self.centre

    def f(self, t: Tensor, z: Tensor) -> Tensor:
        """Return the posterior drift (path, latent) at time `t` and states `z` (path, latent)."""
        # The 0.01 margin stops a frame's exact time from rounding down to the previous step.
        next_frame = min(int(t / self.dt + 0.01) + 1, len(self._context) - 1)
        return self.posterior(torch.cat([z, self._context[next_frame].expand(len(z), -1)], dim=1))

    def h(self, t: Tensor, z: Tensor) -> Tensor:
        """Return the prior drift (path, latent) at states `z` (path, latent); `t` is unused."""
        return self.prior(z)

    def g(self, t: Tensor, z: Tensor) -> Tensor:
        """Return the diagonal diffusion (path, latent) at states `z`; `t` is unused."""
        hidden = nn.functional.softplus(z[..., None] * self.diffusion_inner + self.diffusion_shift)
        return torch.sigmoid((hidden * self.diffusion_outer).sum(dim=-1) + self.diffusion_bias)

    def forward(
        self, window: Tensor, paths: int = 1, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Sample posterior paths for `window` and decode them.

        Parameters
        ----------
        window : Tensor, shape (time, channel)
            Activity, in the data's units.
        paths : int, default 1
            Number of paths to sample if `noise` is not given.
        noise : Tensor, shape (time, path, latent), optional
            Standard normal draws that fix the paths: the initial state, then each step.

        Returns
        -------
        reconstruction : Tensor, shape (time, path, channel)
            Decoded paths, in the data's units.
        kl : Tensor, shape (path,)
            KL divergence from the posterior to the prior, in nats.
        """
        initial_posterior = self.encode(window)
        if noise is None:
            z, brownian_motion = initial_posterior.rsample((paths,))[:, 0], None
        else:
            z = initial_posterior.mean + initial_posterior.stddev * noise[0]
            brownian_motion = _FixedBrownianMotion(noise[1:], self.dt)
        times = self.dt * torch.arange(len(window), dtype=torch.float64, device=window.device)
        path, path_kl = torchsde.sdeint(
            self, z, times, brownian_motion, "euler", dt=self.dt, logqp=True
        )
        initial_kl = kl_divergence(
            initial_posterior, Normal(self.prior_mean, self.prior_log_std.exp())
        )
        return self.decode(path), initial_kl.sum() + path_kl.sum(dim=0)

    def load_weights(self, weights: NamedArrays, centre: np.ndarray | float = 0.0) -> None:
        """Load one fit's engine `weights`, and the `centre` (channel,) that decoding adds."""
        self.centre.copy_(torch.tensor(centre))
        self.load_state_dict(convert_to_torch_parameters(weights) | {"centre": self.centre})


def convert_to_torch_parameters(weights: NamedArrays) -> dict[str, Tensor]:
    """Rename and reshape one fit's engine `weights` to match the parameters of `LatentSDE`."""
    parameters = {}
    for name, values in weights.items():
        torch_values = {"weight": values.T, "bias": values[0]}.get(name.split(".")[-1], values)
        parameters[_TORCH_GRU_NAMES.get(name, name)] = torch.tensor(torch_values)
    return parameters
