"""Stage that simulates the Lorenz system."""

from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr

from dynacomp.io import provenance
from dynacomp.io.netcdf import write_dataset
from dynacomp.papers.li import lorenz
from dynacomp.papers.li.settings import NOISE_LEVELS, RHOS


def simulate_lorenz(starts: int, runs: Path) -> None:
    """Write to `runs` the analysed frames of all `starts`, and the full trajectories of start 0."""
    conditions = list(product(RHOS, NOISE_LEVELS))
    trajectories = np.concatenate(
        [lorenz.simulate_trajectories(conditions, seed) for seed in range(starts)]
    )
    rhos, noise_levels = np.tile(conditions, (starts, 1)).T
    seeds = np.repeat(np.arange(starts), len(conditions))
    provenance.get_provenance().seeds.update(range(starts))
    dataset = xr.Dataset(
        {
            "state": (("run", "time", "channel"), trajectories[:, -lorenz.ANALYSED_FRAME_COUNT :]),
            "example": (
                ("regime", "level", "whole_time", "channel"),
                trajectories[seeds == 0].reshape(len(RHOS), len(NOISE_LEVELS), -1, 3),
            ),
        },
        coords={
            "rho": ("run", rhos),
            "noise": ("run", noise_levels),
            "start": ("run", seeds),
            "regime": list(RHOS),
            "level": list(NOISE_LEVELS),
            "time": lorenz.TIMES[-lorenz.ANALYSED_FRAME_COUNT :],
            "whole_time": lorenz.TIMES,
            "channel": ["x", "y", "z"],
        },
        attrs={"system": "lorenz", "units": "dimensionless", "simulated": True},
    )
    write_dataset(dataset, runs)
