"""The benchmark problem, on dynacomp's engine."""

import numpy as np
from problem import BenchmarkProblem, TrainingCallbacks

from dynacomp.reconstruction.batches import import_device_module
from dynacomp.reconstruction.engine import training
from dynacomp.reconstruction.methods import latent_sde_model as model


def prepare_training(problem: BenchmarkProblem, device: str) -> TrainingCallbacks:
    shape, settings, weights, windows, noise = problem
    backend = import_device_module(device)
    plan = model.record_plan(shape, backend.ALIGNMENT)
    layout, workspaces = plan.layout, backend.allocate_workspaces(len(windows), plan.layout.size)
    training.load_inputs(workspaces, layout, weights, windows, np.ones(1), settings.solver_step)
    step_inputs = training.build_step_inputs(plan, settings, np.arange(len(noise)) + 1, noise)

    def compute_loss() -> np.ndarray:
        for total in (layout.total_square, layout.total_kl):
            workspaces.write(total, np.zeros(1))
        for program in (plan.encode, plan.evaluate):
            workspaces.run(program, step_inputs[:1])
        squared_error, kl = (
            workspaces.read(x).sum(axis=(1, 2)) for x in (layout.total_square, layout.total_kl)
        )
        return 0.5 * squared_error + kl

    return TrainingCallbacks(lambda: workspaces.run(plan.train, step_inputs), compute_loss)
