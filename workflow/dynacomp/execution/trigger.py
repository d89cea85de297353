"""Make Snakemake's comparison of modification times agree with the manifests.

Snakemake reruns a job if an input is newer than an output. Every stage job has the trigger file
as an input, which is newer than its outputs if the job is stale, and `ancient` otherwise.
"""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from dynacomp.io.atomic_write import write_text

_BACKDATE_NS = 2 * 10**9  # the coarsest timestamp resolution of a common file system


class TriggerFile:
    """The trigger file at `path`.

    The path is constant, since Snakemake also reruns a job whose list of inputs has changed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mtime_ns: int | None = None
        self._dependent_outputs: dict[str, list[Collection[str]]] = defaultdict(list)

    def update_file(self) -> int:
        """Rewrite the file, once per run, and return its modification time in nanoseconds."""
        if self._mtime_ns is None:
            write_text(self.path, uuid4().hex)  # Snakemake ignores an input with the same checksum
            self._mtime_ns = self.path.stat().st_mtime_ns
        return self._mtime_ns

    def force_rerun(self, output_paths: Collection[str]) -> None:
        """Make the trigger newer than `output_paths`, even if they are dated in the future."""
        trigger_mtime_ns = self.update_file()
        for path in output_paths:
            if _get_mtime_ns(path) >= trigger_mtime_ns:
                _set_mtime_ns(path, trigger_mtime_ns - _BACKDATE_NS)

    def prevent_rerun(self, input_paths: Collection[str], output_paths: Collection[str]) -> None:
        """Make `output_paths` no older than `input_paths`, as `--touch` would.

        Copying a study can reorder its timestamps. Marking the inputs `ancient` is no alternative:
        Snakemake would then skip this job when a job upstream of it reruns.
        """
        if not self.path.exists():
            self.update_file()
        for path in input_paths:
            self._dependent_outputs[path].append(output_paths)
        self._advance_mtimes(output_paths, max(map(_get_mtime_ns, input_paths), default=0))

    def _advance_mtimes(self, paths: Collection[str], min_mtime_ns: int) -> None:
        """Raise the times of `paths`, and of up-to-date files downstream, to `min_mtime_ns`."""
        for path in paths:
            if _get_mtime_ns(path) < min_mtime_ns:
                _set_mtime_ns(path, min_mtime_ns)
                for dependent_paths in self._dependent_outputs[path]:
                    self._advance_mtimes(dependent_paths, min_mtime_ns)


def _get_timestamp_path(path: str) -> Path:
    """Return the file that dates `path`: Snakemake keeps one inside each directory output."""
    marker_path = Path(path, ".snakemake_timestamp")
    return marker_path if marker_path.exists() else Path(path)


def _get_mtime_ns(path: str) -> int:
    """Return the modification time of `path`, or 0 if it is missing."""
    try:
        return _get_timestamp_path(path).stat().st_mtime_ns
    except OSError:
        return 0


def _set_mtime_ns(path: str, mtime_ns: int) -> None:
    # If this fails, a job reruns needlessly, or the final verification reports it as stale.
    with suppress(OSError):
        os.utime(_get_timestamp_path(path), ns=(mtime_ns, mtime_ns))
