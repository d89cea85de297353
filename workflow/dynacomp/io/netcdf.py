"""Result files: NetCDF between stages and TSV for users. Both are written atomically."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynacomp.core.text_columns import factorize_column
from dynacomp.errors import InputError
from dynacomp.io import provenance
from dynacomp.io.atomic_write import write_atomically
from dynacomp.io.netcdf_variables import is_large, open_file, read_variable, write_variables

_FORMULA_PREFIXES = tuple("=+-@\t\r")
_QUOTED_CHARACTERS = re.compile(r'["\r\n]')


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """Write a dataset with its provenance and a checksum. Attributes may be any JSON value."""
    json_names = [
        name for name, value in dataset.attrs.items() if type(value) not in (str, int, float)
    ]
    attrs = dataset.attrs | {
        **{x: json.dumps(dataset.attrs[x], default=_convert_to_builtin) for x in json_names},
        "json_attributes": json.dumps(json_names),
        "format_version": provenance.FORMAT_VERSION,
        "provenance": provenance.get_provenance().to_json(),
    }
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    if large_names := [name for name, variable in variables.items() if is_large(variable)]:
        attrs["large_variables"] = json.dumps(large_names)
    attrs["content_sha256"] = _hash_content(variables, attrs)
    if coordinate_names := [str(name) for name in dataset.coords if name not in dataset.dims]:
        attrs["coordinates"] = " ".join(coordinate_names)
    with write_atomically(path) as temporary_path, open_file(temporary_path, "w") as file:
        file.setncatts(attrs)
        write_variables(file, variables)


def read_dataset(path: Path, excluded_names: Collection[str] = ()) -> xr.Dataset:
    """Load a file written by `write_dataset`, and verify its format version and checksum.

    Any variables in `excluded_names` are left out, which saves the time and memory of large ones.
    """
    remedy = "delete it and run the workflow again"
    try:
        with open_file(path, "r") as file:
            attrs = {name: _convert_to_builtin(value) for name, value in vars(file).items()}
            if attrs.get("format_version", 0) > provenance.FORMAT_VERSION:
                raise InputError(
                    f"{path}: written by a later release of dynacomp; upgrade to read it"
                )
            skipped_names = {*json.loads(attrs.get("large_variables", "[]"))} & {*excluded_names}
            variables = {
                name: read_variable(stored)
                for name, stored in file.variables.items()
                if name not in skipped_names
            }
        # Earlier releases listed the coordinates with each variable.
        coordinate_names = {
            name
            for attributes in (attrs, *(variable.attrs for variable in variables.values()))
            for name in attributes.pop("coordinates", "").split()
        }
        if attrs.pop("content_sha256", None) != _hash_content(variables, attrs):
            raise InputError(f"{path}: damaged (its checksum does not match); {remedy}")
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, AttributeError, KeyError) as error:
        raise InputError(f"{path}: cannot be read ({error}); {remedy}") from error
    del attrs["format_version"]
    attrs.pop("large_variables", None)
    provenance.get_provenance().inherit(attrs.pop("provenance"))
    for name in json.loads(attrs.pop("json_attributes")):
        attrs[name] = json.loads(attrs[name])
    variables = {name: item for name, item in variables.items() if name not in excluded_names}
    coords = {
        name: item for name, item in variables.items() if name in (*coordinate_names, *item.dims)
    }
    return xr.Dataset({x: variables[x] for x in variables if x not in coords}, coords, attrs)


def write_frame(table: pd.DataFrame, path: Path, **attrs: object) -> None:
    """Write `table` as NetCDF for a later stage. Names such as `007` and `NA` remain strings."""
    columns = {
        name: column.to_numpy()
        if pd.api.types.is_numeric_dtype(column)
        else column.to_numpy(dtype=object, na_value="").astype(str)
        for name, column in table.infer_objects().items()
    }
    write_dataset(
        xr.Dataset({name: ("row", values) for name, values in columns.items()}, attrs=attrs), path
    )


def read_frame(path: Path) -> pd.DataFrame:
    """Load a table written by `write_frame`."""
    return convert_to_frame(read_dataset(path))


def convert_to_frame(dataset: xr.Dataset) -> pd.DataFrame:
    """Convert a dataset written by `write_frame` to a DataFrame."""
    return pd.DataFrame({name: dataset.variables[name].values for name in dataset.data_vars})


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` as TSV or CSV.

    A string that a spreadsheet would evaluate is prefixed with `'`.
    """
    separator, chunk_size = "," if path.suffix == ".csv" else "\t", 20_000
    provenance.write_sidecar(path)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        names = (_format_cell(str(name), separator) for name in table.columns)
        file.write((separator.join(names) or '""' * len(table.columns)) + "\n")
        for start in range(0, len(table), chunk_size):
            file.write(_format_rows(table.iloc[start : start + chunk_size], separator))


def _format_rows(table: pd.DataFrame, separator: str) -> str:
    """Format `table` as `csv.writer` would, which takes several times as long."""
    columns = [_format_column(column, separator) for _, column in table.items()]
    lines = [*map(separator.join, zip(*columns, strict=True))]
    if len(columns) == 1:  # a reader would skip a blank line
        lines = [line or '""' for line in lines]
    return "\n".join([*lines, ""])


def _format_column(column: pd.Series, separator: str) -> list[str]:
    """Format `column` as strings, formatting each distinct value once."""
    codes, values = factorize_column(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f":
        cells = ("%.10g\n" * len(values) % tuple(values)).splitlines()
    else:
        cells = [_format_cell(value, separator) for value in values]
    return np.array([*cells, ""], object)[codes].tolist()


def _format_cell(value: object, separator: str) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    if isinstance(value, str) and text.startswith(_FORMULA_PREFIXES):
        text = f"'{text}"
    if separator in text or _QUOTED_CHARACTERS.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _convert_to_builtin(value: object) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _hash_content(variables: Mapping[str, xr.Variable], attrs: Mapping[str, Any]) -> str:
    """Hash the attributes, and the variables that have no checksums of their own."""
    large_names = json.loads(attrs.get("large_variables", "[]"))
    digest = hashlib.sha256(json.dumps(attrs, sort_keys=True).encode())
    for name in sorted(variables.keys() - large_names):
        values = variables[name].values
        digest.update(f"{name}{values.shape}".encode())
        if values.dtype.kind in "OUT":
            digest.update("\0".join(values.ravel().tolist()).encode())
        else:
            digest.update(np.ascontiguousarray(values).data if values.size else b"")
    return digest.hexdigest()
