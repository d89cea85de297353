"""Write the result, tables and figure of `measure` to a directory."""

from pathlib import Path

import xarray as xr

from dynacomp.api.summary import build_front_table
from dynacomp.core.tables import Analysis
from dynacomp.errors import InputError
from dynacomp.io import provenance
from dynacomp.io.netcdf import write_dataset, write_table
from dynacomp.plotting.files import save_plots
from dynacomp.plotting.measurement import plot_measurement

RESULT_FILENAME = "measurement.nc"
TABLE_NAMES = ("answer", "answer_tests", "state_estimates", "windows", "front", "ranking", "tests")


def check_output_directory(output_directory: Path) -> None:
    """Raise `InputError` if writing would overwrite anything but an earlier measurement."""
    candidates = (output_directory, *output_directory.parents)
    existing_path = next(path for path in candidates if path.exists())
    if not existing_path.is_dir():
        raise InputError(
            f"{output_directory}: cannot be a directory, since a file is in the way "
            f"({existing_path}); set `out` to another path"
        )
    if (output_directory / RESULT_FILENAME).is_file():
        return
    for name in (*TABLE_NAMES, "figure"):
        if path := next(output_directory.glob(f"{name}.*"), None):
            raise InputError(f"{path}: could be overwritten; set `out` to another directory")


def write_measurement(result: xr.Dataset, analysis: Analysis, output_directory: Path) -> None:
    """Write `result`, its tables and its figure to `output_directory`, with their provenance."""
    record = provenance.Provenance(
        settings={"measure": dict(result.attrs)},
        seeds={*result["seed"].values.tolist()},
        devices={result.attrs["device"]},
    )
    with provenance.track_provenance(record):
        write_dataset(result, output_directory / RESULT_FILENAME)
        for name in TABLE_NAMES:
            table = build_front_table(result) if name == "front" else analysis[name]
            write_table(table, output_directory / f"{name}.tsv")
        save_plots(output_directory, {"figure": lambda: plot_measurement(result)})
