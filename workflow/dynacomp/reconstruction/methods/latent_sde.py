"""Fit a Latent SDE to each window, on the CPU or a GPU."""

from collections.abc import Callable

import numpy as np

from dynacomp.reconstruction import initialization
from dynacomp.reconstruction.batches import FitBatch, import_device_module
from dynacomp.reconstruction.block import WindowBlock
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.training import TrainingPlan
from dynacomp.reconstruction.methods import latent_sde_model as model
from dynacomp.reconstruction.methods.interface import FitArrays, FitRequest
from dynacomp.reconstruction.rate import compute_rate_bits

# A linear decoder's best axes are the leading components, so smaller ones only cost time.
MIN_COMPONENTS, COMPONENTS_PER_LATENT_DIM = 16, 2
# Relative noise is far below a real residual, so the rate is computed at this multiple of it.
RATE_NOISE_FACTOR = 10


def build_plan(frame_count: int, channel_count: int, request: FitRequest) -> TrainingPlan:
    """Return the training plan for windows of `frame_count` by `channel_count` values."""
    latent_dim, settings = request.latent_dim, request.settings
    if settings.start == "pca":
        channel_count = min(
            frame_count - 1,
            channel_count,
            max(MIN_COMPONENTS, COMPONENTS_PER_LATENT_DIM * latent_dim),
        )
    shape = ModelShape(frame_count, channel_count, latent_dim, *settings.get_widths(latent_dim))
    return model.record_plan(shape, import_device_module(request.device).ALIGNMENT)


def start_training(block: WindowBlock, request: FitRequest) -> FitBatch:
    """Initialize one fit per seed and window of `block`, and start training them."""
    _, frame_count, channel_count = block.windows.shape
    plan, settings = build_plan(frame_count, channel_count, request), request.settings
    shape, noise_std = plan.layout.shape, request.compute_noise_std(block)
    weights = initialization.draw_batch_weights(shape, request.seeds, len(block))
    if settings.start == "random":
        coordinates = initialization.compute_channel_coordinates(block)
    else:
        coordinates = initialization.compute_principal_coordinates(
            block, shape.channels, shape.latent
        )
        initialization.initialize_from_components(
            weights, coordinates, shape, noise_std, settings.solver_step
        )
    return FitBatch(plan, request, coordinates, noise_std, weights)


def start_fits(block: WindowBlock, request: FitRequest) -> Callable[[], FitArrays]:
    """Start the fits; return a function that waits for their results.

    With `keep="path"` they include the mean path, as latent @ decoder + centre with an orthonormal
    decoder.
    """
    batch = start_training(block, request)
    batch.evaluate_fits()

    def collect_results() -> FitArrays:
        (fits, fitted), coordinates = batch.compute_scores(), batch.coordinates
        decoder = batch.read_matrix(batch.plan.layout.weights.decoder.weight) * coordinates.scale
        axes = np.linalg.qr(np.nan_to_num(decoder).mT).Q
        mean = fitted.mean(axis=2, keepdims=True)
        path = (fitted - mean) @ axes
        noise_std = request.compute_noise_std(block) * (
            RATE_NOISE_FACTOR if request.settings.relative_noise else 1
        )
        fits["rate_bits"] = compute_rate_bits(path / noise_std[:, None, None])
        if request.keep == "path":
            centre = (coordinates.centre + coordinates.project_to_channels(mean))[:, :, 0]
            fits |= {
                "latent": path,
                "decoder": coordinates.project_to_channels(axes.mT),
                "centre": centre,
            }
        return fits

    return collect_results
