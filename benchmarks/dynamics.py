"""The cost and accuracy of the closed-form measures, and the Latent SDE's learnt diffusion.

python benchmarks/dynamics.py [FOLDER]    FOLDER holds the public data, as `data_mirror` does
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy.signal import lfilter

import dynacomp
from dynacomp.simulation.ground_truth import generate_smooth_noise, mix_sources

RNG = np.random.default_rng(0)


def simulate_windows(window_count: int, frame_count: int, channel_count: int) -> np.ndarray:
    sources = (generate_smooth_noise((frame_count, 6), 4, RNG) for _ in range(window_count))
    return np.stack([mix_sources(source, channel_count, RNG) for source in sources])


def compute_mean_dimension(batches: list[np.ndarray]) -> float:
    return float(np.mean([dynacomp.decompose(batch)["dimension"].mean() for batch in batches]))


def report_runtime() -> None:
    for shape in ((100, 90, 128), (3, 90, 10_000), (3, 3000, 128)):
        windows = simulate_windows(*shape) + RNG.normal(0, 0.5, shape)
        for missing_fraction in (0, 0.2):
            windows[RNG.random(shape) < missing_fraction] = np.nan
            dynacomp.decompose(windows[:1])
            start_time = time.process_time()
            dynacomp.decompose(windows)
            time_per_window_ms = 1e3 * (time.process_time() - start_time) / len(windows)
            print(
                f"{shape[1]} frames by {shape[2]}, {missing_fraction:.0%} missing: "
                f"{time_per_window_ms:.1f} ms"
            )


def report_noise_robustness(data_directory: Path) -> None:
    moving_recordings = [
        dynacomp.read(path) for path in sorted(data_directory.glob("dag2023*/*.h5"))
    ]
    datasets = {
        "moving": (
            [
                (recording["activity"] / recording["activity"].mean("time")).values
                for recording in moving_recordings
            ],
            25,
        ),
        "immobilised": (
            [np.load(path) for path in sorted(data_directory.glob("kato2015*/neural*"))],
            44,
        ),
    }
    for name, (worms, frame_count) in datasets.items():
        windows = [
            values[: len(values) // frame_count * frame_count].reshape(
                -1, frame_count, values.shape[1]
            )
            for values in worms
        ]
        noise_stds = (np.sqrt(values.var(axis=0).mean()) for values in worms)
        noisy = [
            values + RNG.normal(0, noise_std, values.shape)
            for values, noise_std in zip(windows, noise_stds, strict=True)
        ]
        print(
            f"{name} worms: dimension {compute_mean_dimension(windows):.2f}, "
            f"and {compute_mean_dimension(noisy):.2f} in noise"
        )


def report_diffusion_accuracy(**settings: float) -> None:
    """Fit two Ornstein-Uhlenbeck processes in 20 channels, with a known diffusion."""
    ratios = []
    for ar_coefficient in (0.8, 0.8, 0.95, 0.95):
        steps = RNG.standard_normal((200, 2)) @ RNG.standard_normal((2, 20))
        window = lfilter([1], [1, -ar_coefficient], steps, axis=0) + RNG.normal(0, 0.1, steps.shape)
        model = dynacomp.fit_module(window, 2, **settings)
        with torch.no_grad():
            centred = torch.tensor(window, dtype=torch.float32) - model.decode(torch.zeros(2))
            latent = centred @ torch.linalg.pinv(model.decoder.weight).T
            learned_diffusion = (
                model.g(0, latent)[:, None, :] * model.decoder.weight * model.dt**0.5
            )
        ratios.append(
            np.sqrt(learned_diffusion.square().sum(dim=2).mean().item() / np.mean(steps**2))
        )
    print(f"learnt diffusion over the true one, {settings}: {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    report_runtime()
    if sys.argv[1:]:
        report_noise_robustness(Path(sys.argv[1]))
    report_diffusion_accuracy()
    report_diffusion_accuracy(noise_std=0.1, steps=200)
