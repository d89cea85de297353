"""Stage that fits one shard of simulated runs."""

from pathlib import Path

import pandas as pd

from dynacomp.core.scores import ScoreName
from dynacomp.fitting.cache import FitCache
from dynacomp.io.netcdf import read_dataset, write_frame
from dynacomp.papers.li.validation_plan import ValidationTask
from dynacomp.reconstruction.fitting import compute_gaussian_nll
from dynacomp.reconstruction.settings import Device


def fit_runs(
    runs: Path, tasks: list[ValidationTask], cache: str, device: Device, threads: int, fits: Path
) -> None:
    """Write to `fits` one row per run and task. Each run is one window, with no preprocessing."""
    dataset = read_dataset(runs)
    run_table = pd.DataFrame({name: coord.values for name, coord in dataset["run"].coords.items()})
    fit_tasks = [task.fit_task for task in tasks]
    fit_cache = FitCache(Path(cache), device, threads)
    task_scores = fit_cache.fit_grid(dataset["state"].values, fit_tasks)
    tables = [
        run_table.assign(
            system=dataset.attrs["system"],
            **task.model_dump(exclude={"fit"}),
            steps=task.fit.steps,
            weights_from=task.fit.start,
            nll=compute_gaussian_nll(scores[ScoreName.MSE], task.fit_task.settings.noise_std),
        ).join(scores)
        for task, scores in zip(tasks, task_scores, strict=True)
    ]
    write_frame(pd.concat(tables, ignore_index=True), fits)
