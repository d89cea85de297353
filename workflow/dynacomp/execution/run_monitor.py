"""Follow a Snakemake run, so that it never exits with status 0 while a result is stale.

Snakemake calls its hooks only in the main Snakefile, only the last of each kind, and not when
there is nothing to do. So the monitor also follows the run's log events, and finishes its checks
when Snakemake closes its log handlers.
"""

import gc
import logging
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from snakemake_interface_logger_plugins.common import LogEvent

from dynacomp.errors import InputError
from dynacomp.execution import outdated, snakemake_adapter
from dynacomp.execution.change_listing import ChangeListing
from dynacomp.execution.dispatcher import StageDispatcher
from dynacomp.execution.planner import StagePlanner, UsageError
from dynacomp.execution.run_summary import RunSummary
from dynacomp.execution.snakemake_adapter import PlannedJob, SnakemakeAdapter, logger
from dynacomp.execution.stage_job import StageJob
from dynacomp.execution.verification import ResultVerifier
from dynacomp.study.locations import Locations

_COLLECTION_THRESHOLD = 100_000  # new objects; a DAG has millions, and few become garbage


def abort_on_invalid_config(adapter: SnakemakeAdapter, study: str, error: InputError) -> NoReturn:
    """Exit with the message of `error`, and move the report of `study` to `outdated/`."""
    if adapter.is_main_process and not adapter.is_dry_run:
        for directory in Path("results").glob("*"):  # `study` is unvalidated, so is not joined
            if directory.name == study and (warning := outdated.move_report_to_outdated(directory)):
                logger.warning(warning)
    logger.critical(str(error))
    raise SystemExit(1)


class RunMonitor(logging.Handler):
    """Plans, runs and verifies the stage jobs of the study in `results_directory`."""

    def __init__(
        self, adapter: SnakemakeAdapter, results_directory: Path, locations: Locations
    ) -> None:
        super().__init__()
        self.dispatcher = StageDispatcher()
        self.planner = StagePlanner(
            adapter,
            locations,
            self.abort_run,
            on_stale_job=self._start_spare_worker,
        )
        self.verifier = ResultVerifier(self.planner, results_directory)
        self._adapter = adapter
        self._results_directory = results_directory
        self._summary = RunSummary(adapter, results_directory)
        self._change_listing = ChangeListing(self.planner)
        self._stage_jobs: dict[int, PlannedJob] = {}  # by job ID
        self._stale_jobs: list[tuple[PlannedJob, str]] | None = None  # set by the final check
        self._is_executing = False  # not a dry run, nor a query such as `--summary`
        self._has_started_jobs = False
        self._step_count = 0
        self._has_error = False
        self._is_locked_out = False
        self._has_checked_report = False
        self._is_closed = False
        if adapter.is_main_process:
            # A filter sees each record before any handler, in the thread that logs it.
            logger.addFilter(self._observe_record)
            logger.addHandler(self)

    def abort_run(self, error: InputError) -> NoReturn:
        """Exit with the message of `error`, which Snakemake would print with a traceback."""
        if self._is_executing and not isinstance(error, UsageError):
            self._print_warning(outdated.move_report_to_outdated(self._results_directory))
        self._exit_with_message(str(error))

    @contextmanager
    def abort_on_input_error(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.abort_run(error)

    def verify_results(self) -> None:
        """Abort unless every stage result of the DAG is up to date. `onsuccess` calls this."""
        if self._stale_jobs is not None or self._adapter.is_submit_only:
            return
        self._stale_jobs = self.verifier.find_stale_jobs(self._has_started_jobs)
        if self._stale_jobs:
            reason = self._stale_jobs[0][1]
            self._exit_with_message(f"During the run, {reason}. Run again.")

    def check_report_results(self) -> None:
        """Abort `--report` if a result is stale."""
        if not self._has_checked_report:
            self._has_checked_report = True
            with self.abort_on_input_error():
                self._require_current_results("--report")

    def emit(self, record: logging.LogRecord) -> None:
        """Do nothing: the monitor is a handler only so that `close` is called."""

    def close(self) -> None:
        """Finish the run. Snakemake calls this however it ends, after the logger plugins close."""
        super().close()
        if self._is_closed or not self._adapter.is_main_process:
            return
        self._is_closed = True
        logger.removeFilter(self._observe_record)
        self.dispatcher.close()
        self._change_listing.restore_stdout()
        if signal.getsignal(signal.SIGINT) == self._handle_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        has_failed = self._has_error or sys.exception() is not None
        try:
            if self._is_executing and has_failed:
                self._finish_failed_run()
            elif self._is_executing:
                self._finish_successful_run()
            elif not has_failed:
                self._change_listing.print_changes()
        except Exception:  # Snakemake would ignore it, and could exit with status 0
            self._exit_with_message(traceback.format_exc())
        finally:
            self._summary.print_failure()

    def _observe_record(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        job = self._stage_jobs.get(fields.get("jobid", fields.get("job_id", -1)))
        match fields.get("event"):
            case LogEvent.WORKFLOW_STARTED:
                self._prepare_run()
            case LogEvent.RUN_INFO if "stats" in fields and not self._stage_jobs:
                self._stage_jobs = {job.job_id: job for job in self.planner.get_stage_jobs()}
                heavy_rules = filter(snakemake_adapter.has_benchmark, self._adapter.rules)
                record.heavy_rules = {rule.name for rule in heavy_rules}
                self._start_jobs()
            case LogEvent.JOB_INFO if job:
                if reasons := self.planner.get_planned_status(job).rerun_reasons:
                    record.reason = reasons[0].description
            case LogEvent.JOB_FINISHED:
                self._has_error = False  # any earlier error was followed by a retry
                if job:
                    self._summary.record_success(job)
            case LogEvent.JOB_ERROR if job:
                worker_cause = self.dispatcher.failure_causes.get(job.job_id)
                self._summary.record_failure(job, worker_cause, fields.get("rule_msg"))
                self.dispatcher.failure_causes.pop(job.job_id, None)
                record.is_summarized = True
            case event if record.levelno == logging.ERROR and event != LogEvent.JOB_ERROR:
                self._has_error |= event == LogEvent.ERROR
                self._is_locked_out |= fields.get("exception") == "LockException"
                has_stage_failed = bool(self._summary.failures or self.dispatcher.failure_causes)
                record.is_summarized = has_stage_failed or self._summary.is_interrupted
        return True

    def _prepare_run(self) -> None:
        """Check the rules and the command line, before the DAG is built."""
        with self.abort_on_input_error():
            self.planner.check_rules()
            if self._adapter.has_allowed_rules:
                raise UsageError(
                    "--allowed-rules would use results unchecked. Name a file, or use --until."
                )
        gc.set_threshold(_COLLECTION_THRESHOLD)
        if self._adapter.is_dry_run:
            return
        self._is_executing = True
        self._adapter.reduce_job_overhead()
        with suppress(ValueError):  # signal handlers can only be set in the main thread
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, self._handle_interrupt)

    def _start_spare_worker(self, job: StageJob) -> None:
        """Let a worker import the stage of `job` while Snakemake plans the other jobs."""
        if self._is_executing and self._adapter.uses_worker_pool:
            self.dispatcher.pool.allow_spares(self._adapter.core_count)
            self.dispatcher.pool.start_spare([job.stage])

    def _start_jobs(self) -> None:
        """Check the DAG, and move the report to `outdated/` if a pending job invalidates it."""
        with self.abort_on_input_error():
            self.planner.check_producers()
            if self._is_executing and self._adapter.is_touch_run:
                self._require_current_results("--touch")
        if not self._is_executing:
            return
        self._has_started_jobs = True
        if self._adapter.is_on_cluster:  # light jobs of cluster rules also run on the login node
            self.dispatcher.limit_concurrency(self._adapter.local_core_count)
        self._step_count = sum(
            job.is_pending and not snakemake_adapter.is_target_rule(job.rule)
            for job in self._adapter.get_jobs()
        )
        pending_stages = [
            self.planner.get_planned_status(job).stage_job.stage
            for job in self._stage_jobs.values()
            if job.is_pending
        ]
        self.dispatcher.pool.register_pending_jobs(pending_stages)
        report_stages = outdated.read_report_stages(self._results_directory)
        if report_stages.intersection(pending_stages) and not self._adapter.is_touch_run:
            self._print_warning(outdated.move_report_to_outdated(self._results_directory))

    def _require_current_results(self, option: str) -> None:
        for job in self.planner.get_stage_jobs():
            if reasons := self.planner.compute_status(job.rule, job.wildcards).rerun_reasons:
                raise UsageError(
                    f"{option} needs current results, and {job.output_paths[0]} is not: "
                    f"{reasons[0].description}. "
                    f"Run without {option} first; finished fits are not computed again."
                )

    def _finish_successful_run(self) -> None:
        if not self._has_started_jobs:
            with self.abort_on_input_error():
                self.planner.check_producers()
        try:
            self.verify_results()
        finally:
            if not self._adapter.is_submit_only:
                self._move_outdated_files()
        outdated.delete_replaced_files(self._results_directory)
        output_paths = {Path(path) for job in self._adapter.get_jobs() for path in job.output_paths}
        self._summary.print_success(self._step_count, output_paths)

    def _finish_failed_run(self) -> None:
        # A mistyped target leaves no pending job, and a lock means that another run owns the files.
        if self._has_started_jobs or (self._adapter.has_pending_jobs and not self._is_locked_out):
            if self._stale_jobs is None:
                self._stale_jobs = self.verifier.find_stale_jobs(self._has_started_jobs)
            self._move_outdated_files()

    def _move_outdated_files(self) -> None:
        paths = self.verifier.find_outdated_files([job for job, _ in self._stale_jobs or []])
        self._print_warning(outdated.move_to_outdated(self._results_directory, paths))

    def _exit_with_message(self, message: str) -> NoReturn:
        if self._is_closed:
            self._summary.print_error(message)
        else:
            logger.critical(message)
        raise SystemExit(1)

    def _print_warning(self, warning: str | None) -> None:
        if warning:
            self._summary.print_error(warning)

    def _handle_interrupt(self, signal_number: int, frame: object) -> NoReturn:
        self._summary.is_interrupted = True
        raise KeyboardInterrupt
