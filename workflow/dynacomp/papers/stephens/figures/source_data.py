"""Conversion of a figure's plotted arrays, which differ in shape, to one table."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr


def build_long_table(arrays: Iterable[xr.DataArray]) -> pd.DataFrame:
    """Return one row per non-NaN value in `arrays`, with its array's name and its coordinates."""
    tables = [
        array.to_dataframe("value").reset_index().dropna(subset="value").assign(quantity=array.name)
        for array in arrays
    ]
    table = pd.concat(tables, ignore_index=True)
    return table[["quantity", *table.columns.drop(["quantity", "value"]), "value"]]
