"""The interface of a reconstruction method.

An untrained method is a module with one function, which returns (window, time, channel):

    reconstruct_windows(block, latent_dim)

A trained method has two. `build_plan` returns the programs that a device runs. `start_fits` starts
the device and returns a function that waits for it, so that the host can prepare the next batch.

    build_plan(frame_count, channel_count, request) -> TrainingPlan
    start_fits(block, request) -> Callable[[], FitArrays]
"""

from typing import Literal, NamedTuple

import numpy as np

from dynacomp.reconstruction.block import WindowBlock
from dynacomp.reconstruction.settings import ExtraOutput, FitSettings

# Results by name, in the data's units, each of shape (seed, window, ...).
FitArrays = dict[str, np.ndarray]


class FitRequest(NamedTuple):
    """One fit per window and seed. `keep` names an output to return besides the scores."""

    latent_dim: int
    seeds: tuple[int, ...]
    settings: FitSettings
    device: Literal["cpu", "cuda"] = "cpu"
    keep: ExtraOutput = None

    def compute_noise_std(self, block: WindowBlock) -> np.ndarray:
        """Return each window's training noise; a constant window falls back to `noise_std`."""
        relative_std = self.settings.relative_noise * block.leading_std
        return np.where(relative_std > 0, relative_std, self.settings.noise_std)
