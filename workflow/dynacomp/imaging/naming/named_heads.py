"""Read tables of named heads, which have one row per cell, and build a custom atlas from them."""

import re
from pathlib import Path

import numpy as np

from dynacomp.errors import InputError, prefix_errors
from dynacomp.imaging.naming.atlas import format_atlas, read_atlas
from dynacomp.imaging.naming.atlas_fitting import fit_atlas
from dynacomp.imaging.naming.head import NamedHead
from dynacomp.io.atomic_write import write_text
from dynacomp.io.neuron_names import make_unique_names as normalize_neuron_names
from dynacomp.io.tables.table import Table, read_table

# Column name to the regular expression for its header.
_NUMERIC_PATTERNS = {
    **{f"{axis}_um": f"(real_)?{axis}(_[uμ]m|_microns?)?" for axis in "xyz"},
    **{colour[0]: f"{colour[0]}|{colour}" for colour in ("red", "green", "blue")},
}
_NAME_PATTERN, _ANIMAL_PATTERN = "name|neuron|user_id", "animal|worm"


def write_custom_atlas(table_paths: list[Path], output_path: Path) -> str:
    """Fit an atlas to the heads in `table_paths`, write it, and return a summary for the user."""
    if output_path.exists():
        try:
            read_atlas(output_path)
        except InputError:
            raise InputError(
                f"{output_path} exists and is not an atlas; give another --out"
            ) from None
    heads = {
        animal if len(table_paths) == 1 else f"{animal} of {path}": head
        for path in table_paths
        for animal, head in read_named_heads(path).items()
    }
    with prefix_errors(", ".join(map(str, table_paths))):
        atlas = fit_atlas(heads)
    summary = f"{len(atlas.names)} neurons, learnt from {len(heads)} heads"
    write_text(output_path, format_atlas(atlas, f"A NeuroPAL atlas of {summary} by dynacomp"))
    lines = [f"{output_path}: {summary}"]
    if rare_names := {name for head in heads.values() for name in head.names} - {"", *atlas.names}:
        lines.append(f"Left out, because too few heads have them: {', '.join(sorted(rare_names))}")
    return "\n".join(lines)


def read_named_heads(path: Path) -> dict[str, NamedHead]:
    """Read heads by animal. A table without an `animal` column is one head, named after `path`.

    Uncertain names (`AVA?`), and names that occur twice in one animal, become "".
    """
    patterns = [*_NUMERIC_PATTERNS.values(), _NAME_PATTERN, _ANIMAL_PATTERN]
    table = read_table(path, "|".join(patterns))
    is_data_row = table.get_nonempty_mask()
    values = np.column_stack(
        [
            table.get_numbers(_require_column(table, name, pattern))
            for name, pattern in _NUMERIC_PATTERNS.items()
        ]
    )
    labels = np.array(table.get_labels(_require_column(table, "name", _NAME_PATTERN)), str)
    animal_column = table.find_column(_ANIMAL_PATTERN)
    animals = np.array(
        [path.stem] * len(table) if animal_column is None else table.get_labels(animal_column), str
    )
    is_missing = np.column_stack([~np.isfinite(values), animals == ""]) & is_data_row[:, None]
    if is_missing.any():
        row_index, column_index = np.argwhere(is_missing)[0]
        column_name = [*_NUMERIC_PATTERNS, "animal"][column_index]
        raise InputError(
            f"{path}: line {table.line_numbers[row_index]} has no {column_name}; "
            "add it, or remove the line"
        )
    heads = {}
    for animal in np.unique(animals[is_data_row]).tolist():
        is_animal = animals == animal
        names, is_certain = normalize_neuron_names(labels[is_animal].tolist())
        # NeuroPAL writes VB2, not VB02.
        names = [re.sub(r"^([A-Z]{2})0(?=\d$)", r"\1", name) for name in names]
        heads[animal] = NamedHead(
            values[is_animal, :3], values[is_animal, 3:], np.where(is_certain, names, "")
        )
    return heads


def _require_column(table: Table, name: str, pattern: str) -> int:
    column = table.find_column(pattern)
    if column is None:
        raise InputError(
            f"{table.path}: has no column {name}. A table of named heads has the columns animal, "
            f"{', '.join(_NUMERIC_PATTERNS)} and name"
        )
    return column
