"""Time a VAE fit on one core: dynacomp, one torch model at a time, and stacked torch models.

    python benchmarks/vae.py

All three make the same updates to the same network. dynacomp's time is the whole of `fit`, and
torch's is training alone. At 900 by 400, dynacomp keeps 128 principal components and torch all of
them, so compare the errors too. The windows are simulated.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter1d
from torch.func import functional_call, stack_module_state

import dynacomp
from dynacomp.reconstruction.block import WindowBlock
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.training import CLIP_NORM
from dynacomp.reconstruction.methods.vae import compute_coordinates
from dynacomp.reconstruction.settings import FitSettings

sys.path.append(str(Path(__file__).parents[1] / "tests/reconstruction"))
import torch_vae

SHAPES = {"Lorenz": (200, 3), "worm": (90, 128), "automaton": (200, 128), "large": (900, 400)}
LATENT_DIM, SETTINGS = 4, FitSettings(noise_std=0.07).resolve_for_method("vae")
FIT_OPTIONS = {"device": "cpu", "threads": 1, "progress": False, "noise_std": SETTINGS.noise_std}
HIDDEN_SIZE = SETTINGS.get_widths(LATENT_DIM)[0]


def time_dynacomp(windows: np.ndarray) -> tuple[float, float]:
    """Return seconds per fit, and the first window's mean squared error."""
    start_time = time.process_time()
    fits = dynacomp.fit(windows, LATENT_DIM, method="vae", **FIT_OPTIONS)
    return (time.process_time() - start_time) / len(windows), float(fits["mse"][0])


def time_torch(windows: np.ndarray) -> tuple[float, float]:
    """Like `time_dynacomp`, with one torch model per window, stacked if there are several."""
    coordinates = compute_coordinates(
        WindowBlock(windows), ModelShape(0, min(windows.shape[1:]), LATENT_DIM, HIDDEN_SIZE, 0)
    )
    frames = torch.tensor(coordinates.values, dtype=torch.float32)
    precision = torch.tensor(coordinates.scale[:, 0, 0] / SETTINGS.noise_std).float() ** 2
    noise = torch.randn(SETTINGS.steps, frames.shape[1], LATENT_DIM)
    models = [torch_vae.TorchVAE(frames.shape[2], LATENT_DIM, HIDDEN_SIZE) for _ in windows]
    start_time = time.process_time()
    if len(models) == 1:
        torch_vae.train_vae(models[0], frames[0], float(precision[0]), noise, SETTINGS)
    else:
        train_stacked(models, frames, precision, noise)
    seconds = (time.process_time() - start_time) / len(models)
    with torch.no_grad():
        squared_error = np.mean([float(models[0](frames[0], draw)[0]) for draw in noise[:32]])
    return seconds, squared_error * coordinates.scale[0, 0, 0] ** 2 / windows[0].size


def train_stacked(
    models: list[torch_vae.TorchVAE],
    frames: torch.Tensor,
    precision: torch.Tensor,
    noise: torch.Tensor,
) -> None:
    """Train all `models` at once with vmap, and load the result into the first."""
    weights, _ = stack_module_state(models)
    forward = torch.vmap(partial(functional_call, models[0]), (0, (0, None)))
    optimizer = torch.optim.Adam(weights.values(), SETTINGS.learning_rate, fused=True)
    for step_index, row_indices in torch_vae.iterate_updates(
        optimizer, SETTINGS.steps, frames.shape[1]
    ):
        squared_error, kl = forward(
            weights, (frames[:, row_indices], noise[step_index, row_indices])
        )
        (precision * squared_error / 2 + kl).sum().backward()
        gradients = [weight.grad.view(len(models), -1) for weight in weights.values()]
        norm = torch.stack([gradient.norm(dim=1) for gradient in gradients]).norm(dim=0)
        for gradient in gradients:
            gradient *= (CLIP_NORM / norm).clamp(max=1)[:, None]
    models[0].load_state_dict({name: weight[0] for name, weight in weights.items()})


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    generator, rows = np.random.default_rng(0), {}
    for warm_up, window_count in ((time_dynacomp, 1), (time_torch, 1), (time_torch, 2)):
        warm_up(generator.standard_normal((window_count, 8, 3)))
    for name, shape in SHAPES.items():
        windows = gaussian_filter1d(generator.standard_normal((32, *shape)), 3, axis=1)
        runs = {
            "dynacomp": time_dynacomp(windows),
            "one at a time": time_torch(windows[:1]),
            "stacked": time_torch(windows),
        }
        for implementation, (seconds, mse) in runs.items():
            slowdown = seconds / runs["dynacomp"][0]
            rows[f"{name} {shape}", implementation] = {
                "seconds": seconds,
                "times": slowdown,
                "mse": mse,
            }
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
