"""A batch of trained fits on a device: one per seed and window, in seed-major order."""

from types import ModuleType

import numpy as np

from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.engine.program import Matrix
from dynacomp.reconstruction.engine.training import NamedArrays, TrainingPlan
from dynacomp.reconstruction.initialization import FitCoordinates
from dynacomp.reconstruction.methods.interface import FitArrays, FitRequest


class FitBatch:
    """Construction starts the training, which is asynchronous on a GPU until the first read."""

    def __init__(
        self,
        plan: TrainingPlan,
        request: FitRequest,
        coordinates: FitCoordinates,
        noise_std: np.ndarray,
        weights: NamedArrays,
    ) -> None:
        self.plan, self.request, self.coordinates = plan, request, coordinates
        layout, settings, seeds = plan.layout, request.settings, request.seeds
        self.workspaces = import_device_module(request.device).allocate_workspaces(
            len(seeds) * len(noise_std), layout.size
        )
        flat_weights = {
            name: values.reshape(-1, *values.shape[2:]) for name, values in weights.items()
        }
        inputs = coordinates.values, (coordinates.scale / noise_std[:, None, None]) ** 2
        observed, precision = (
            np.tile(values.astype(np.float32), (len(seeds), 1, 1)) for values in inputs
        )
        training.load_inputs(
            self.workspaces, layout, flat_weights, observed, precision, settings.solver_step
        )
        training.train_batch(self.workspaces, plan, settings, seeds)

    def evaluate_fits(self) -> None:
        """Accumulate residuals and KL over `settings.samples` posterior paths."""
        training.evaluate_batch(
            self.workspaces, self.plan, self.request.settings, self.request.seeds
        )

    def read_matrix(self, matrix: Matrix) -> np.ndarray:
        """Return `matrix` as float64, with shape (seed, window, rows, cols)."""
        values = self.workspaces.read(matrix).astype(np.float64, order="C")
        return values.reshape(len(self.request.seeds), -1, *values.shape[1:])

    def compute_scores(self) -> tuple[FitArrays, np.ndarray]:
        """Return the scores and mean fitted values (scaled coordinates) after `evaluate_fits`."""
        layout = self.plan.layout
        coordinates = self.coordinates
        sample_count = self.request.settings.samples
        frame_count, channel_count = layout.shape.frames, coordinates.centre.shape[-1]
        total_kl = self.read_matrix(layout.total_kl).sum(axis=(2, 3))
        kl_bits = total_kl / (sample_count * frame_count * np.log(2))
        squared_error = self.read_matrix(layout.total_square) * coordinates.scale**2
        value_count = sample_count * frame_count * channel_count
        mse = squared_error.sum(axis=(2, 3)) / value_count + coordinates.discarded_mse
        mean_residual = self.read_matrix(layout.total_residual) / sample_count
        fitted = (coordinates.values + mean_residual) * coordinates.scale
        fits = {"mse": np.where(np.isfinite(kl_bits), mse, np.nan), "kl_bits": kl_bits}
        if self.request.keep == "reconstruction":
            fits["reconstruction"] = coordinates.centre + coordinates.project_to_channels(fitted)
        return fits, fitted


def import_device_module(device: str) -> ModuleType:
    """Import the backend for `device` lazily: the CPU needs no torch, and a GPU no numba."""
    if device == "cuda":
        import dynacomp.reconstruction.engine.cuda.device as cuda

        return cuda
    import dynacomp.reconstruction.engine.cpu.device as cpu

    return cpu
