"""A job of a stage rule, as plain values that can be sent to another process as JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dynacomp.io.code_digest import compute_code_digest
from dynacomp.io.provenance import get_sidecar_path

MANIFEST_DIRECTORY_NAME = "receipts"
_SHARED_DIRECTORY = Path("resources")  # outputs that all studies share
_SIDECAR_SUFFIXES = (".tsv", ".csv", ".pdf", ".png", ".txt", ".html")


@dataclass(frozen=True)
class StageJob:
    """One call of the function `stage`, with `settings`, `inputs` and `outputs` as arguments."""

    stage: str
    code_digest: str
    settings: dict[str, Any]
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    manifest_path: str | None  # None for a download, which its `sha256` setting identifies

    @property
    def input_paths(self) -> list[str]:
        return list(chain.from_iterable(self.inputs.values()))

    @property
    def output_paths(self) -> list[str]:
        return list(chain.from_iterable(self.outputs.values()))

    @property
    def sidecar_paths(self) -> list[str]:
        """The provenance files of the study's tables and figures among `outputs`."""
        return [
            str(get_sidecar_path(path))
            for path in map(Path, self.output_paths)
            if path.suffix in _SIDECAR_SUFFIXES and not path.is_relative_to(_SHARED_DIRECTORY)
        ]

    @property
    def written_paths(self) -> list[str]:
        return [*self.output_paths, *self.sidecar_paths]


def build_stage_job(
    rule_name: str,
    wildcards: Mapping[str, str],
    params: Mapping[str, Any],
    inputs: Mapping[str, str | Iterable[str]],
    outputs: Mapping[str, str | Iterable[str]],
) -> StageJob:
    """Build a `StageJob` from the named `params`, `inputs` and `outputs` of a Snakemake job."""
    settings = _to_json_value(dict(params.items()))
    stage = settings.pop("stage")
    output_lists = _to_path_lists(outputs)
    manifest_path = None
    if "sha256" not in settings:
        first_output = Path(next(chain.from_iterable(output_lists.values())))
        job_name = "/".join([rule_name, *(value for _, value in sorted(wildcards.items()))])
        manifest_path = (
            f"{_get_output_root(first_output)}/{MANIFEST_DIRECTORY_NAME}/{job_name}.json"
        )
    code_digest = compute_code_digest(resolve_stage_module(stage))
    return StageJob(
        stage, code_digest, settings, _to_path_lists(inputs), output_lists, manifest_path
    )


def resolve_stage_module(stage: str) -> str:
    """Return the name of the module that defines `stage`.

    `module.function` is relative to `dynacomp.execution.stages`, and a longer name to `dynacomp`.
    """
    package = "dynacomp" if stage.count(".") > 1 else "dynacomp.execution.stages"
    return f"{package}.{stage.rpartition('.')[0]}"


def _get_output_root(output_path: Path) -> Path:
    """Return `results/<study>` for an `output_path` inside it, and otherwise `resources`."""
    if output_path.is_relative_to("results") and len(output_path.parts) > 2:
        return Path(*output_path.parts[:2])
    return _SHARED_DIRECTORY


def _to_path_lists(files: Mapping[str, str | Iterable[str]]) -> dict[str, list[str]]:
    return {
        name: [str(paths)] if isinstance(paths, str) else [str(path) for path in paths]
        for name, paths in files.items()
    }


def _to_json_value(value: Any) -> Any:
    """Convert `value` to what it would be after a round trip through JSON."""
    if isinstance(value, BaseModel):
        return _to_json_value(value.model_dump())
    if isinstance(value, dict):
        return {str(key): _to_json_value(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(element) for element in value]
    if isinstance(value, str | Path):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    raise TypeError(f"params holds {value!r}; use numbers, strings, paths, lists and dicts")
