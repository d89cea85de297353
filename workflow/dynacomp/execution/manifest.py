"""The manifest of a finished job: its settings, and checksums of what it read and wrote."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dynacomp.execution.stage_job import StageJob
from dynacomp.io.atomic_write import write_text
from dynacomp.io.checksums import compute_checksum
from dynacomp.io.readers.registry import list_source_files


@dataclass(frozen=True)
class Manifest:
    """Everything that determines a job's outputs. The field names are the keys of the JSON file."""

    settings: dict[str, Any]
    code: str  # the stage's name and code digest
    data: list[str]  # the paths that `settings` name
    sources: dict[str, str]  # checksum of each file that reading `data` opens
    inputs: dict[str, list[tuple[str, str]]]  # (path, checksum) pairs of each named input
    outputs: dict[str, str]  # checksum of each output and sidecar

    @property
    def input_checksums(self) -> dict[str, str]:
        return dict(pair for pairs in self.inputs.values() for pair in pairs)


def build_manifest(job: StageJob, data_paths: list[str]) -> Manifest:
    """Checksum the files of `job` as they are now. `data_paths` are those in its settings."""
    return Manifest(
        settings=job.settings,
        code=f"{job.stage} {job.code_digest}",
        data=data_paths,
        sources=compute_checksums(
            file for path in data_paths for file in list_source_files(Path(path))
        ),
        inputs={name: [*compute_checksums(paths).items()] for name, paths in job.inputs.items()},
        outputs=compute_checksums(job.written_paths),
    )


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest at `path`, or None if the file is missing, damaged or not a manifest."""
    try:
        return _get_validator().validate_python(json.loads(path.read_bytes()))
    except OSError, ValueError:
        return None


def write_manifest(manifest: Manifest, path: Path) -> None:
    write_text(path, json.dumps(asdict(manifest), indent=1))


def compute_checksums(paths: Iterable[str | Path]) -> dict[str, str]:
    """Checksum each of `paths` that exists. A missing file is reported by its reader."""
    return {str(path): compute_checksum(Path(path)) for path in paths if Path(path).exists()}


@cache
def _get_validator() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)
