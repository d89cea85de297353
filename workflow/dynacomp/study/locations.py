"""Resolve the paths of a study's data: the user's own files, public data sets and the demo."""

import csv
from functools import cached_property
from pathlib import Path

from dynacomp.errors import InputError
from dynacomp.io.checksums import compute_checksum
from dynacomp.study.config import Config

DOWNLOAD_DIRECTORY = Path("resources/downloads")
UNPACK_DIRECTORY = Path("resources/unpacked")
DEMO_DIRECTORY = Path("resources/demo")
_DEFAULT_CONFIG_PATH = Path("config/config.yaml")
# The shipped sheets that list simulated recordings, and the study that each belongs to.
_DEMO_STUDY_BY_SHEET = {Path("config/recordings.tsv"): "demo", Path("config/movies.tsv"): "movies"}


class Locations:
    """Resolves paths against the working directory, and then the workflow's `project_directory`."""

    def __init__(self, config: Config, project_directory: Path) -> None:
        self.config = config
        self.project_directory = project_directory
        # For each located path that a rule generates, the output that is or contains it.
        self.rule_outputs: dict[str, str] = {}
        if config.data_mirror and not config.data_mirror.is_dir():
            raise InputError(f"data_mirror: there is no directory {config.data_mirror}")

    @cached_property
    def datasets(self) -> dict[str, dict[str, str]]:
        """The rows of the `datasets` table, by file name."""
        with self.find_file(self.config.datasets).open(encoding="utf-8-sig") as file:
            return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}

    def find_file(self, path: Path) -> Path:
        """Return `path` if it exists, and otherwise the workflow's shipped file of that name."""
        if path.expanduser().is_file():
            return path.expanduser()
        if self._is_missing_user_sheet(path):
            raise InputError(
                f"{path}: no such file (looked in {Path.cwd()}); restore the study's sheet, or set "
                "`recordings` to its path"
            )
        if (self.project_directory / path).is_file():
            return self.project_directory / path
        raise InputError(f"{path}: no such file (looked in {Path.cwd()})")

    def locate_dataset(self, name: str) -> Path:
        """Return the path of a public file: in the mirror, after verifying it, or as a download.

        A file inside an archive is named ARCHIVE/MEMBER. One job unpacks each archive into a
        directory of the archive's name.
        """
        if archive := self._find_parent_archive(Path(name)):
            if ".." in Path(name).parts:
                raise InputError(f"{name} points outside its archive")
            self.locate_dataset(archive)
            return self._register_rule_output(UNPACK_DIRECTORY / name, UNPACK_DIRECTORY / archive)
        if name not in self.datasets:
            raise InputError(f"{name} is not listed in {self.config.datasets}")
        if self.config.data_mirror is None:
            return self._register_rule_output(DOWNLOAD_DIRECTORY / name)
        path = self.locate(str(self.config.data_mirror / name))
        if compute_checksum(path) != self.datasets[name]["sha256"]:
            raise InputError(f"{path}: its sha256 is not the one in {self.config.datasets}")
        return path

    def locate(self, reference: str, base_directory: Path = Path()) -> Path:
        """Resolve `dataset:NAME`, `demo:NAME`, or a path relative to `base_directory`.

        A path inside the study is returned relative to it, so that moving the study reruns nothing.
        """
        scheme, _, name = reference.partition(":")
        if scheme == "dataset":
            return self.locate_dataset(name)
        if scheme == "demo":
            return self._register_rule_output(DEMO_DIRECTORY / name)
        path = base_directory / Path(reference).expanduser()
        if not path.exists():
            raise InputError(f"no such file: {path}")
        path = path.parent.resolve() / path.name
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    def _is_missing_user_sheet(self, path: Path) -> bool:
        """Return whether the shipped `path` would put simulated recordings in a user's study."""
        if path not in _DEMO_STUDY_BY_SHEET:
            return False
        # `dynacomp init` can name a user's study "demo", but always writes a config file.
        is_user_demo = self.config.study == "demo" and _DEFAULT_CONFIG_PATH.exists()
        return is_user_demo or self.config.study != _DEMO_STUDY_BY_SHEET[path]

    def _register_rule_output(self, path: Path, output_path: Path | None = None) -> Path:
        self.rule_outputs[str(path)] = str(output_path or path)
        return path

    def _find_parent_archive(self, path: Path) -> str | None:
        parents = (parent.as_posix() for parent in path.parents)
        return next((parent for parent in parents if parent in self.datasets), None)
