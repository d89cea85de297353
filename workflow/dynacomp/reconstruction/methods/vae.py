"""Fit a variational autoencoder to the frames of each window, ignoring their order.

It uses the settings `hidden`, `learning_rate`, `samples`, `steps` (passes over the window) and the
noise. The learning rate decays exponentially, as in the paper. The input is the window's principal
components on a common scale, a change of coordinates that the first and last layers absorb. The
rate is the KL from the posterior to a standard normal.
"""

from collections.abc import Callable

from dynacomp.reconstruction import initialization
from dynacomp.reconstruction.batches import FitBatch, import_device_module
from dynacomp.reconstruction.block import WindowBlock
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.training import TrainingPlan
from dynacomp.reconstruction.methods import vae_model
from dynacomp.reconstruction.methods.interface import FitArrays, FitRequest

# The decoder's output spans only as many directions as it has hidden units.
COMPONENTS_PER_UNIT = 4


def build_plan(frame_count: int, channel_count: int, request: FitRequest) -> TrainingPlan:
    hidden, context = request.settings.get_widths(request.latent_dim)
    component_count = min(frame_count - 1, channel_count, COMPONENTS_PER_UNIT * hidden)
    shape = ModelShape(frame_count, component_count, request.latent_dim, hidden, context)
    return vae_model.record_plan(shape, import_device_module(request.device).ALIGNMENT)


def compute_coordinates(block: WindowBlock, shape: ModelShape) -> initialization.FitCoordinates:
    """Return principal components, in units of the first one's standard deviation."""
    return initialization.compute_principal_coordinates(
        block, shape.channels, leading_count=1, target_std=1
    )


def start_fits(block: WindowBlock, request: FitRequest) -> Callable[[], FitArrays]:
    """Start one fit per seed and window; return a function that waits for their results."""
    _, frame_count, channel_count = block.windows.shape
    plan = build_plan(frame_count, channel_count, request)
    shape = plan.layout.shape
    weights = initialization.draw_batch_weights(
        shape, request.seeds, len(block), vae_model.VaeWeights
    )
    batch = FitBatch(
        plan, request, compute_coordinates(block, shape), request.compute_noise_std(block), weights
    )
    batch.evaluate_fits()

    def collect_results() -> FitArrays:
        fits, _ = batch.compute_scores()
        return fits | {"rate_bits": fits["kl_bits"]}

    return collect_results
