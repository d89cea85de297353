"""Synthetic tables of validation fits, whose losses follow a known function."""

from itertools import product

import numpy as np
import pandas as pd

from dynacomp.papers.li.settings import (
    AUTOMATA_BEHAVIOURS,
    AUTOMATA_DIMS,
    LORENZ_DIMS,
    NOISE_LEVELS,
    RHOS,
)
from dynacomp.papers.li.validation_fits import combine_shards

CLASS_BY_RULE = np.repeat([1, 2, 3, 4], [8, 16, 11, 4])


def compute_paper_loss(fit):
    """Return a loss for the row `fit` that is consistent with all the paper's claims."""
    method_factor = 0.5 if fit["method"] == "vae" else 1
    if fit["system"] == "rule54":
        return fit["live_cells"]
    if fit["system"] == "lorenz":
        is_overfitted = fit["rho"] == 20 and fit["latent_dim"] == 8
        return method_factor * (1 + fit["noise"] * 5) * (100 if is_overfitted else fit["rho"])
    class_losses = [1, 2, 4, 5] if fit["method"] == "latent_sde" else [1, 2, 5, 4]
    behaviour_offset = 0.5 if fit["behaviour"] == "alternating" else 0
    return method_factor * class_losses[fit["wolfram_class"] - 1] + behaviour_offset


def build_synthetic_fits(compute_loss=compute_paper_loss, start_count=5, log_sd=0.02, seed=0):
    """Return every fit that the claims need, with `compute_loss(fit)` times log-normal noise."""
    lorenz_tasks = [*LORENZ_DIMS.items(), ("pca", 1), ("latent_sde", 1), ("latent_sde", 8)]
    automata_tasks = [*AUTOMATA_DIMS.items(), ("pca", 1), ("latent_sde", 1)]
    rows = []
    for start in range(start_count):
        for rho, noise, task in product(RHOS, NOISE_LEVELS, lorenz_tasks):
            rows.append(_build_row("lorenz", start, *task, rho=rho, noise=noise))
        for (rule, wolfram_class), task in product(enumerate(CLASS_BY_RULE), automata_tasks):
            behaviour = AUTOMATA_BEHAVIOURS[rule % 4] if wolfram_class == 2 else "fixed"
            columns = {"rule": rule, "wolfram_class": wolfram_class, "behaviour": behaviour}
            rows.append(_build_row("automata", start, *task, **columns))
        for cell_count in (1, 64):
            rows.append(_build_row("rule54", start, "latent_sde", 4, live_cells=cell_count))
    noise_factors = np.random.default_rng(seed).lognormal(0, log_sd, len(rows))
    mse = np.array([compute_loss(row) for row in rows]) * noise_factors
    return combine_shards([pd.DataFrame(rows).assign(mse=mse, seed=0, sweep=False, status="ok")])


def _build_row(system, start, method, latent_dim, **columns):
    return {"system": system, "start": start, "method": method, "latent_dim": latent_dim} | columns
