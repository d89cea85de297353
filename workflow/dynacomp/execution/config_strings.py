"""Restore config strings that Snakemake parsed as numbers, such as `study: 2024_01_05`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml


def restore_config_strings(
    config: dict[str, Any], file_values: list[dict[str, Any]], config_arguments: list[str]
) -> dict[str, Any]:
    """Replace each number in `config` by its source text, where the two are spelt differently.

    `file_values` are the config files parsed with numbers left as strings, and `config_arguments`
    are the `KEY=VALUE` arguments of `--config`.
    """
    pairs = (argument.partition("=") for argument in config_arguments)
    for source_values in [{key: text for key, _, text in pairs}, *reversed(file_values)]:
        config = _restore_strings(config, source_values)
    return config


def find_study_name(config_path: Path) -> str:
    """Return the value of `study` in `config_path`, even if the file is invalid YAML, or ""."""
    match = re.search(rb"(?m)^\W*study\W+([^\s'\"#]+)", config_path.read_bytes())
    return match[1].decode(errors="replace") if match else ""


def read_config_strings(config_path: Path) -> object:
    """Parse `config_path` with all scalars as strings, to compare it without its comments."""
    if not config_path.exists():
        return None
    content = config_path.read_bytes()
    try:
        return yaml.load(content, yaml.BaseLoader)
    except yaml.YAMLError:
        return content


def _restore_strings(value: Any, source: Any) -> Any:
    if isinstance(value, dict) and isinstance(source, dict):
        return {
            key: _restore_strings(element, source.get(str(key))) for key, element in value.items()
        }
    if isinstance(value, list) and isinstance(source, list) and len(value) == len(source):
        return [*map(_restore_strings, value, source, strict=True)]
    if type(value) in (int, float) and isinstance(source, str) and source != str(value):
        for parse in (yaml.safe_load, float):
            with suppress(ValueError, yaml.YAMLError):
                if parse(source) == value:
                    return source
    return value
