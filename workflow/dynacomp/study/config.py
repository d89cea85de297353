"""The study's config: every key, its default and its meaning."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field, field_validator

from dynacomp.behaviour.settings import UnetSettings
from dynacomp.core.settings import check_distinct
from dynacomp.core.window_columns import IDENTITY_COLUMNS, WINDOW_COLUMNS
from dynacomp.errors import InputError
from dynacomp.fitting.settings import PipelineSettings
from dynacomp.study.artifact.settings import ArtifactSettings


class Config(PipelineSettings):
    """A study."""

    study: str = Field(
        "demo",
        pattern=r"^\w[\w.-]*$",
        coerce_numbers_to_str=True,
        description="Results go to `results/<study>/`.",
    )
    recordings: Path = Field(Path("config/recordings.tsv"), description="The recordings sheet.")
    factors: Annotated[list[str], AfterValidator(check_distinct)] = Field(
        [], description="Further columns of the sheet to test against the states, such as `sex`."
    )
    unet: UnetSettings = UnetSettings()
    artifact: ArtifactSettings = ArtifactSettings()
    datasets: Path = Field(
        Path("resources/datasets.tsv"), description="Addresses and checksums of public data."
    )
    data_mirror: Path | None = Field(
        None, description="A folder that holds the public data, used in place of downloads."
    )

    @field_validator("study", mode="before")
    @classmethod
    def _convert_date_to_string(cls, name: Any) -> Any:
        return str(name) if isinstance(name, date) else name

    @field_validator("factors")
    @classmethod
    def _reject_reserved_factor_names(cls, factors: list[str]) -> list[str]:
        reserved_names = {*WINDOW_COLUMNS, "epoch"} - {*IDENTITY_COLUMNS}
        for name in factors:
            if name in reserved_names:
                raise ValueError(f"the results already use the name {name!r}; rename that column")
        return factors


class _StrictLoader(yaml.SafeLoader):
    """Rejects duplicate keys, and keeps numbers as strings, so that `0123` is not read as octal."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is there twice", problem_mark=key.start_mark
                )
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("int", "float", "timestamp"):
    _StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _StrictLoader.construct_scalar)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the YAML mapping at `path`, which may be empty. A syntax error names its line."""
    try:
        values = yaml.load(path.read_text(encoding="utf-8"), _StrictLoader) or {}
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}") from None
    except yaml.YAMLError, UnicodeError:
        raise InputError(
            f"{path}: is not plain text in UTF-8; save it with that encoding"
        ) from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: must hold lines of `key: value`, with a space after the colon")
    return values
