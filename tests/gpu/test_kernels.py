"""Compare the kernels with torchsde and the CPU engine, on a GPU or in Triton's interpreter."""

import numpy as np
import pytest
import torch

from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.engine.cuda import availability, device, launches
from dynacomp.reconstruction.engine.layout import ModelShape
from dynacomp.reconstruction.engine.program import Arena, Program
from dynacomp.reconstruction.grid import fit_tasks
from dynacomp.reconstruction.settings import FitSettings, FitTask
from reconstruction import oracle

# The interpreter's NumPy warns of arithmetic in lanes that are masked, and in a fit that diverges.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="too slow to interpret")

LARGE_SHAPES = [
    (90, 89, 4, 32, 16),
    (90, 128, 4, 128, 64),
    (25, 300, 64, 100, 64),
    (30, 3, 9, 300, 70),
]


def assert_matches_torchsde(shape, fits=1):
    errors = oracle.compute_errors_against_torchsde(device, ModelShape(*shape), fits)
    assert not {name: error for name, error in errors.items() if not error < 1e-4}


@pytest.mark.parametrize(
    ("shape", "fits"),
    [((2, 1, 1, 1, 1), 2), ((19, 35, 5, 33, 17), 1)]
    + [pytest.param(shape, 3, marks=requires_gpu) for shape in LARGE_SHAPES],
    ids=str,
)
def test_loss_and_gradient_match_torchsde(shape, fits):
    assert_matches_torchsde(shape, fits)


def test_streamed_weights_match_torchsde(monkeypatch):
    monkeypatch.setattr(launches, "_MAX_WEIGHTS_PER_THREAD", 0)
    assert_matches_torchsde((3, 2, 3, 19, 2))


@pytest.mark.parametrize("method", ["latent_sde", "vae"])
def test_short_grid_matches_cpu_engine(method, monkeypatch):
    monkeypatch.setattr(availability, "verify_device", lambda *_: None)
    windows = np.random.default_rng(0).standard_normal((1, 6, 3))
    settings = FitSettings(steps=3, samples=1, hidden=6, context=3, noise_std=0.5)
    grid = [FitTask(method, 2, seed, settings, "reconstruction") for seed in (0, 1)]
    gpu_results, cpu_results = (
        fit_tasks(windows, grid, device_name, 1) for device_name in ("cuda", "cpu")
    )
    for actual, expected in zip(gpu_results, cpu_results, strict=True):
        for name in ("mse", "rate_bits", "kl_bits", "reconstruction"):
            assert oracle.compute_relative_error(actual[name], expected[name]) < 1e-3


def train_and_read_weights(shape, problems):
    workspaces, plan = oracle.load_problems(device, shape, problems)
    training.train_batch(workspaces, plan, FitSettings(steps=2), seeds=(0,))
    return workspaces.read(plan.layout.weights.flat)


@pytest.mark.parametrize(
    ("shape", "copies"),
    [((3, 3, 2, 5, 3), 1), pytest.param(LARGE_SHAPES[0], 300, marks=requires_gpu)],
)
def test_fit_is_bitwise_independent_of_diverging_neighbours(shape, copies):
    shape = ModelShape(*shape)
    valid_problem = weights, observed, precision = oracle.make_random_problem(shape, 0)
    diverging_problem = weights, 1e30 * observed, precision
    single_weights = train_and_read_weights(shape, [valid_problem])
    batch_weights = train_and_read_weights(
        shape, [diverging_problem, valid_problem] * copies + [diverging_problem]
    )
    assert np.isfinite(single_weights).all()
    assert np.isnan(batch_weights[::2]).all()
    assert (batch_weights[1::2] == single_weights).all()


@pytest.mark.parametrize(("value", "scale"), [(0, 1), (0.01, 1), (1, 0.1), (1e30, np.nan)])
def test_compute_clip_scale_uses_norm_of_long_gradient(value, scale):
    arena, program = Arena(device.ALIGNMENT), Program()
    _, out, max_norm, gradient = (arena.allocate_matrix(1, cols) for cols in (1, 1, 1, 10_000))
    program.compute_clip_scale(out, gradient, max_norm)
    workspaces = device.allocate_workspaces(1, arena.size)
    workspaces.write(max_norm, np.array(10))
    workspaces.write(gradient, np.array(value))
    workspaces.run(program, np.zeros((1, 1)))
    assert workspaces.read(out).item() == pytest.approx(scale, rel=1e-5, nan_ok=True)


def test_plan_launches_rejects_unaligned_output():
    arena, program = Arena(device.ALIGNMENT), Program()
    program.softplus(arena.allocate_matrix(2, 8).select_columns(1, 4))
    with pytest.raises(ValueError, match="aligned"):
        list(launches.plan_launches(program))
