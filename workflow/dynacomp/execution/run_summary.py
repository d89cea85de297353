"""What a run prints: the jobs' warnings, then the answer, or else the cause and the remedy."""

import re
import time
from contextlib import suppress
from pathlib import Path

from dynacomp.execution.outdated import ANSWER_NAME, ARTIFACT_NAME, REPORT_NAME
from dynacomp.execution.snakemake_adapter import PlannedJob, SnakemakeAdapter, logger
from snakemake_logger_plugin_dynacomp.progress import format_duration

_MAX_LISTED_FAILURES = 10
_UNKNOWN_CAUSE = "it ended with no message, perhaps for lack of memory"


class RunSummary:
    """Collects the warnings and failures of stage jobs, and prints the outcome of the run."""

    def __init__(self, adapter: SnakemakeAdapter, results_directory: Path) -> None:
        self.failures: dict[int, str] = {}  # by job ID
        self.is_interrupted = False
        self._adapter = adapter
        self._results_directory = results_directory
        self._reported_warnings: set[str] = set()
        self._start_s = time.monotonic()

    def record_success(self, job: PlannedJob) -> None:
        """Repeat the warnings in the log of `job` that no other job has given."""
        self.failures.pop(job.job_id, None)
        for warning in _read_log_messages(job, "WARNING"):
            if warning not in self._reported_warnings:
                self._reported_warnings.add(warning)
                logger.warning(f"Warning from {job.display_name}: {warning}")

    def record_failure(
        self, job: PlannedJob, worker_cause: str | None, executor_cause: str | None
    ) -> None:
        """Store why `job` failed, and report it at once if the run continues."""
        causes = [worker_cause, *_read_log_messages(job, "ERROR"), executor_cause]
        failure = f"Error in rule {job.display_name}: {next(filter(None, causes), _UNKNOWN_CAUSE)}"
        self.failures[job.job_id] = failure
        if self.is_interrupted:
            return
        if self._adapter.has_retries_left(job.job_id):
            logger.warning(f"{failure}\nTrying again.")
        elif self._adapter.is_keep_going:
            logger.warning(f"{failure}\nGoing on with the other jobs.")

    def print_success(self, finished_count: int, output_paths: set[Path]) -> None:
        """Print the answer and the path of the main result, if they are among `output_paths`."""
        if finished_count:
            duration = format_duration(time.monotonic() - self._start_s)
            self.print_message(f"Finished {finished_count} steps in {duration}.")
        else:
            self.print_message("Nothing to be done: every result that was asked for is up to date.")
        directory = self._results_directory
        existing_paths = {
            path for path in output_paths if path.parent == directory and path.exists()
        }
        if (answer_path := directory / ANSWER_NAME) in existing_paths:
            self.print_message(f"\n{answer_path.read_text(encoding='utf-8').strip()}\n")
        for label, name in (("Archive", ARTIFACT_NAME), ("Report", REPORT_NAME)):
            if directory / name in existing_paths:
                self.print_message(f"{label}: {(directory / name).resolve()}")
                return
        self.print_message(f"Results: {directory.resolve()}")

    def print_failure(self) -> None:
        """Print why stage jobs failed. Snakemake has printed any other error."""
        if self.is_interrupted:
            self.print_message("\nStopped. Finished work is kept: run the same command to go on.")
        if self.is_interrupted or not self.failures:
            return
        failures = sorted(self.failures.values())
        self.print_message(
            "\nThe run failed. Finished work is kept, so put this right and run it again."
        )
        for log_path in self._adapter.log_paths:
            self.print_message(f"The full log is {log_path}; -p prints it as it goes.")
        if len(failures) > _MAX_LISTED_FAILURES:
            self.print_message(f"These are {_MAX_LISTED_FAILURES} of the {len(failures)} errors.")
        self.print_error("\n" + "\n".join(failures[:_MAX_LISTED_FAILURES]))

    def print_message(self, message: str) -> None:
        if not self._adapter.is_quiet:
            self.print_error(message)

    def print_error(self, message: str) -> None:
        """Print `message` even with `--quiet all`, and after Snakemake's logger has closed."""
        print(message, file=self._adapter.output_stream, flush=True)


def _read_log_messages(job: PlannedJob, level: str) -> list[str]:
    """Return the messages of `level` in the log of `job`, without their tracebacks."""
    with suppress(OSError):
        text = Path(job.log_path or "").read_text(encoding="utf-8", errors="replace")
        return re.findall(rf"(?ms)^{level}: (.*?)\n(?=[A-Z]+: |Traceback |\Z)", text)
    return []
