"""Rewrite a study's config and sheet so that they run from the archive on any machine."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml

from dynacomp.core.settings import collect_leaves
from dynacomp.core.sheet import COLUMNS
from dynacomp.io.checksums import list_files
from dynacomp.io.readers.registry import list_source_files
from dynacomp.io.sheet import read_sheet
from dynacomp.study.artifact.settings import Target
from dynacomp.study.config import Config
from dynacomp.study.locations import Locations
from dynacomp.study.sheet_text import format_sheet, has_scheme

_MACHINE_SPECIFIC_KEYS = {"recordings", "datasets", "data_mirror"}


class PortableStudy(NamedTuple):
    """The config and sheet (`texts`) and the user's data (`files`), keyed by archive member."""

    texts: dict[str, str]
    files: dict[str, Path]


def build_portable_study(config: Config, locations: Locations) -> PortableStudy:
    """Return the study of `config` with every local path rewritten to lie under `data/`.

    Data files keep their layout below their common ancestor directory. Comments, notes, excluded
    rows and the config sections of other targets are omitted.
    """
    unused_targets = {*get_args(Target)} - {*config.artifact.targets}
    settings = config.model_dump(
        exclude_unset=True, exclude=_MACHINE_SPECIFIC_KEYS | unused_targets
    )
    needs_sheet = config.artifact.targets != ["validation"]
    rows = _read_sheet_cells(config, locations) if needs_sheet else []
    local_paths = {
        _make_absolute(locations.locate(str(path)))
        for path in collect_leaves([settings, rows], Path)
        if not has_scheme(path)
    }
    # These are the files that a job checksums, including hidden files and linked directories.
    files = {
        _make_absolute(file)
        for path in local_paths
        for input_path in list_source_files(path)
        for file in list_files(input_path)
    }
    data_root = os.path.commonpath([path.parent for path in files | local_paths] or [Path()])

    portable_settings = _rebase_paths(settings, data_root, "data")
    texts = {"config/config.yaml": yaml.safe_dump(portable_settings, sort_keys=False)}
    if rows:
        texts["config/recordings.tsv"] = format_sheet(
            [
                {column: _format_cell(value) for column, value in row.items()}
                for row in _rebase_paths(rows, data_root, "../data")
            ]
        )
    return PortableStudy(
        texts, {_rebase_paths(file, data_root, "data"): file for file in sorted(files)}
    )


def _read_sheet_cells(config: Config, locations: Locations) -> list[dict[str, Any]]:
    """Return each row's factors and non-default cells."""

    def resolve_path(cell: str, directory: Path) -> Path:
        return Path(cell) if has_scheme(cell) else locations.locate(cell, directory)

    sheet_path = locations.find_file(config.recordings)
    return [
        row.model_dump(include={*COLUMNS}, exclude_defaults=True) | row.factors
        for row in read_sheet(sheet_path, resolve_path, config.system, config.factors)
    ]


def _rebase_paths(value: Any, old_root: str, new_root: str) -> Any:
    """Replace each `Path` nested in `value` by a string with `new_root` in place of `old_root`."""
    if isinstance(value, dict):
        return {key: _rebase_paths(item, old_root, new_root) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rebase_paths(item, old_root, new_root) for item in value]
    if not isinstance(value, Path):
        return value
    if has_scheme(value):
        return value.as_posix()
    return Path(new_root, os.path.relpath(value.expanduser(), old_root)).as_posix()


def _format_cell(value: Any, separator: str = ", ") -> str:
    """Format `value` in sheet syntax: commas between list items, and a dash in a nested range."""
    if isinstance(value, list):
        return separator.join(_format_cell(item, "-") for item in value)
    return f"{Decimal(repr(value)):f}" if isinstance(value, float) else str(value)


def _make_absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (symbolic links must not be resolved)
