"""Answer `--list-changes` from the manifests.

Snakemake's own list omits changed data and library code, and for `params` it includes one output
of every job, changed or not. So its list is captured, and kept only for users' own rules.
"""

import argparse
import io
import sys

from dynacomp.execution.planner import StagePlanner
from dynacomp.execution.staleness import ManifestChange

_KINDS_BY_CHANGE_TYPE = {
    "params": {ManifestChange.SETTINGS},
    "code": {ManifestChange.CODE},
    "input": {ManifestChange.SOURCES, ManifestChange.INPUTS},
}


class ChangeListing:
    """Captures the standard output until `print_changes`, if the command line asks for changes."""

    def __init__(self, planner: StagePlanner) -> None:
        self._planner = planner
        self._change_kinds = _KINDS_BY_CHANGE_TYPE.get(_parse_change_type(), set())
        self._original_stdout = sys.stdout
        self._captured_stdout = io.StringIO()
        # Of several studies in one workflow, only the first captures.
        if self._change_kinds and not isinstance(sys.stdout, io.StringIO):
            sys.stdout = self._captured_stdout

    def restore_stdout(self) -> None:
        if sys.stdout is self._captured_stdout:
            sys.stdout = self._original_stdout

    def print_changes(self) -> None:
        if not self._change_kinds:
            return
        jobs = self._planner.get_stage_jobs()
        stage_paths = {path for job in jobs for path in job.output_paths}
        captured_paths = self._captured_stdout.getvalue().splitlines()
        paths = [path for path in captured_paths if path not in stage_paths]
        for job in jobs:
            reasons = self._planner.get_planned_status(job).rerun_reasons
            if any(reason.kind in self._change_kinds for reason in reasons):
                paths += job.output_paths
        for path in paths:
            print(path)


def _parse_change_type() -> str:
    """Return the value of `--list-changes`, or of an equivalent option, or ""."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--list-changes", "--lc", dest="change_type", nargs="?")
    for change_type, short_option in (("input", "--li"), ("params", "--lp")):
        options = f"--list-{change_type}-changes", short_option
        parser.add_argument(*options, dest="change_type", action="store_const", const=change_type)
    return parser.parse_known_args()[0].change_type or ""
