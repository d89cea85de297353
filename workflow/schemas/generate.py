"""Write the schemas, and the tables in config/README.md, from the definitions of the settings."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from dynacomp.core.settings import Settings
from dynacomp.core.sheet import COLUMNS, SheetRow
from dynacomp.papers.config import StudyConfig
from dynacomp.study.site import Site

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
SETTINGS_MODELS: dict[str, type[Settings]] = {
    "config": StudyConfig,
    "recordings": SheetRow,
    "site": Site,
}


def render_generated_files() -> dict[Path, str]:
    """Return the expected text of each generated file, keyed by path."""
    reference_path = PROJECT_DIRECTORY / "config/README.md"
    texts = {reference_path: reference_path.read_text(encoding="utf-8")}
    for name, model in SETTINGS_MODELS.items():
        schema = yaml.safe_dump(model.model_json_schema(), sort_keys=False, width=100)
        texts[PROJECT_DIRECTORY / f"workflow/schemas/{name}.schema.yaml"] = schema
        table = "\n".join(
            ["| name | default | meaning |", "| --- | --- | --- |", *format_table_rows(model)]
        )
        prefix, start_marker, _, end_marker, suffix = re.split(
            f"(<!-- /?{name} -->)", texts[reference_path]
        )
        texts[reference_path] = f"{prefix}{start_marker}\n{table}\n{end_marker}{suffix}"
    return texts


def format_table_rows(model: type[Settings], prefix: str = "") -> Iterator[str]:
    """Yield a Markdown row for each field of `model`, with nested sections last."""
    sections = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, Settings):
            sections[name] = type(field.default)
        elif model is not SheetRow or name in COLUMNS:
            meaning = f"{field.description}{format_choices(field)}"
            yield f"| `{prefix}{name}` | {format_default(field)} | {meaning} |"
    for name, section in sections.items():
        yield f"| **`{prefix}{name}`** | | {(section.__doc__ or '').splitlines()[0]} |"
        yield from format_table_rows(section, f"{prefix}{name}.")


def format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.default)
    return "" if value in (None, "") else "`" + json.dumps(value).replace('"', "") + "`"


def format_choices(field: FieldInfo) -> str:
    if get_origin(field.annotation) is not Literal:
        return ""
    return f" One of {', '.join(f'`{value}`' for value in get_args(field.annotation))}."


if __name__ == "__main__":
    for path, text in render_generated_files().items():
        path.write_text(text, encoding="utf-8")
