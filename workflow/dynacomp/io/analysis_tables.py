"""A stored analysis, which has one NetCDF file per table.

A text column is stored as indices into its list in the attribute `labels`. NetCDF stores each
string separately, which would take most of the time and memory of a large study.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.core.tables import Analysis
from dynacomp.core.text_columns import factorize_column
from dynacomp.io.netcdf import read_dataset, write_dataset


def write_analysis_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` for `read_analysis`. A missing string becomes "", as in `write_frame`."""
    variables, labels = {}, {}
    for name, column in table.infer_objects().items():
        if pd.api.types.is_numeric_dtype(column.dtype):
            values = column.to_numpy()
        else:
            codes, texts = factorize_column(column)
            labels[name] = [*map(str, texts), ""]
            values = np.arange(len(texts) + 1, dtype=np.min_scalar_type(len(texts)))[codes]
        variables[name] = xr.Variable(("row",), values, fastpath=True)
    write_dataset(xr.Dataset(variables, attrs={"labels": labels}), path)


def read_analysis_table(path: Path) -> pd.DataFrame:
    """Invert `write_analysis_table`, or `write_frame`, with which earlier releases wrote."""
    dataset = read_dataset(path)
    columns = {name: dataset.variables[name].values for name in dataset.data_vars}
    for name, labels in dataset.attrs.get("labels", {}).items():
        columns[name] = pd.array(labels, str).take(columns[name])
    return pd.DataFrame(columns, copy=False)


def read_analysis(files: Iterable[Path]) -> Analysis:
    """Return an `Analysis` that reads each of `files` on first access, by the file's stem."""
    paths = {file.stem: file for file in files}

    class LazyTableFiles(dict[str, pd.DataFrame]):
        def __missing__(self, name: str) -> pd.DataFrame:
            return self.setdefault(name, read_analysis_table(paths[name]))

    return Analysis(LazyTableFiles())
