"""Decide whether a job must rerun, by comparing its manifest with the current files."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dynacomp.execution.manifest import build_manifest, compute_checksums, read_manifest
from dynacomp.execution.stage_job import StageJob

_MAX_LISTED_SETTINGS = 3
_MAX_VALUE_CHARACTERS = 80


class ManifestChange(Enum):
    """The part of a manifest that no longer matches."""

    MANIFEST = auto()  # there is no valid manifest
    SETTINGS = auto()
    CODE = auto()
    SOURCES = auto()
    OUTPUTS = auto()
    INPUTS = auto()


class RerunReason(NamedTuple):
    """One difference between a job's manifest and the current state."""

    kind: ManifestChange
    description: str


def find_rerun_reasons(job: StageJob) -> list[RerunReason]:
    """List why `job` must rerun, the root cause first. The list is empty if it is up to date."""
    if job.manifest_path is None:
        if [*compute_checksums(job.output_paths).values()] == [job.settings["sha256"]]:
            return []
        return [RerunReason(ManifestChange.OUTPUTS, "it has to be downloaded")]
    recorded = read_manifest(Path(job.manifest_path))
    if recorded is None:
        return [RerunReason(ManifestChange.MANIFEST, "it has not completed before")]

    # Changed settings may name other data files, and the recorded ones may no longer exist.
    data_paths = recorded.data if recorded.settings == job.settings else []
    current_manifest = build_manifest(job, data_paths)
    reasons = []
    if recorded.settings != current_manifest.settings:
        changes = _describe_setting_changes(recorded.settings, current_manifest.settings)
        description = "; ".join(islice(changes, _MAX_LISTED_SETTINGS))
        reasons.append(RerunReason(ManifestChange.SETTINGS, description))
    if recorded.code != current_manifest.code:
        reasons.append(RerunReason(ManifestChange.CODE, "its code has changed"))
    if data_paths and recorded.sources != current_manifest.sources:
        description = _describe_file_change(recorded.sources, current_manifest.sources)
        reasons.append(RerunReason(ManifestChange.SOURCES, description))
    if recorded.outputs != current_manifest.outputs:
        description = _describe_file_change(recorded.outputs, current_manifest.outputs)
        reasons.append(RerunReason(ManifestChange.OUTPUTS, description))
    if recorded.inputs != current_manifest.inputs:
        reasons.append(RerunReason(ManifestChange.INPUTS, "its input files have changed"))
    return reasons


def _describe_file_change(recorded: dict[str, str], current_digests: dict[str, str]) -> str:
    """Name the first path whose checksum differs between `recorded` and `current_digests`."""
    path = next(
        path
        for path in recorded | current_digests
        if recorded.get(path) != current_digests.get(path)
    )
    return f"{path} has changed" if path in current_digests else f"{path} is missing"


def _describe_setting_changes(recorded: Any, current_settings: Any, key: str = "") -> Iterator[str]:
    """Yield a description of each nested value that differs. `key` is their dotted prefix."""
    if (
        isinstance(recorded, dict)
        and isinstance(current_settings, dict)
        and recorded.keys() == current_settings.keys()
    ):
        for name in current_settings:
            nested_key = f"{key}.{name}" if key else name
            yield from _describe_setting_changes(recorded[name], current_settings[name], nested_key)
    elif recorded != current_settings:
        if len(f"{recorded}{current_settings}") < _MAX_VALUE_CHARACTERS:
            yield f"{key} is {current_settings}, and was {recorded}"
        else:
            yield f"{key or 'a setting'} has changed"
