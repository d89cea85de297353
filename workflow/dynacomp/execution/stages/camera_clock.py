"""Synchronize the behaviour camera's clock with a movie's, using flashes that both recorded."""

from pathlib import Path

import xarray as xr

from dynacomp.core.sheet import BehaviourColumns
from dynacomp.imaging.clock_synchronization import fit_camera_clock
from dynacomp.io.netcdf import read_dataset, write_dataset


def match_flashes(row: BehaviourColumns, traces: Path, clock: Path) -> None:
    camera_clock = fit_camera_clock(read_dataset(traces), row)
    write_dataset(xr.Dataset(attrs={"camera_clock": camera_clock}), clock)
