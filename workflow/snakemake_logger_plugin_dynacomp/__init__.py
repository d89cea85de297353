"""A Snakemake logger plugin that shows progress and warnings in place of every job's details.

The details still go to Snakemake's log file, and to the terminal with `-p` or `--verbose`.
Snakemake imports every installed plugin at startup, so rich is imported only when it is used.
"""

import logging
import sys
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_dynacomp.progress import ProgressEstimator

if TYPE_CHECKING:
    from rich.console import Console

    from snakemake_logger_plugin_dynacomp.display import ProgressDisplay

_STYLE_BY_LEVEL = {logging.WARNING: "yellow", logging.ERROR: "red", logging.CRITICAL: "red"}


class LogHandler(LogHandlerBase):
    """The handler of `--logger dynacomp`.

    The workflow may set two attributes on a record: `heavy_rules` on the job statistics, and
    `is_summarized` on an error that it reports itself at the end of the run.
    """

    writes_to_file = False
    has_filter = True
    has_formatter = False
    needs_rulegraph = False

    def __post_init__(self) -> None:
        quiet_levels = self.common_settings.quiet or ()
        self._is_quiet = any(str(level).lower().endswith("all") for level in quiet_levels)
        self._has_workflow_started = False
        self._estimator = ProgressEstimator({}, ())
        self._estimator_lock = threading.Lock()
        self._display: ProgressDisplay | None = None

    @property
    def writes_to_stream(self) -> bool:
        """False if the options ask for details: Snakemake then keeps its own console handler."""
        settings = self.common_settings
        return not (
            settings.dryrun or settings.verbose or settings.printshellcmds or settings.debug_dag
        )

    def emit(self, record: logging.LogRecord) -> None:
        if not self.writes_to_stream or self._is_quiet:
            return
        self._update_progress(vars(record))
        if self._is_visible(record):
            style = _STYLE_BY_LEVEL.get(record.levelno)
            self._console.out(self.format(record), style=style, highlight=False)

    def close(self) -> None:
        if self._display:
            self._display.stop()
        super().close()

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        stream = sys.stdout if self.common_settings.stdout else sys.stderr
        return Console(file=stream, no_color=self.common_settings.nocolor or None)

    def _is_visible(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            return not getattr(record, "is_summarized", False)
        # Building a conda environment takes minutes. Commands such as `--unlock` start no workflow.
        is_deployment = Path(record.pathname).parent.name == "deployment"
        return is_deployment or not self._has_workflow_started

    def _update_progress(self, fields: dict[str, Any]) -> None:
        with self._estimator_lock:
            match fields.get("event"):
                case LogEvent.WORKFLOW_STARTED:
                    self._has_workflow_started = True
                case LogEvent.RUN_INFO if "stats" in fields and not self._display:
                    from snakemake_logger_plugin_dynacomp.display import ProgressDisplay

                    counts = {rule: n for rule, n in fields["stats"].items() if rule != "total"}
                    self._estimator = ProgressEstimator(counts, fields.get("heavy_rules", ()))
                    self._display = ProgressDisplay(self._console, self._get_status)
                case LogEvent.JOB_INFO:
                    self._estimator.start_job(fields["jobid"], fields["rule_name"])
                case LogEvent.JOB_FINISHED:
                    self._estimator.finish_job(fields["job_id"])
                case LogEvent.JOB_ERROR:
                    self._estimator.requeue_job(fields["jobid"])

    def _get_status(self) -> tuple[str, float]:
        with self._estimator_lock:
            estimator = self._estimator
            finished_fraction = estimator.finished_count / max(estimator.total_count, 1)
            return estimator.format_status(), finished_fraction


def replace_console_handler(logger: logging.Logger, output_settings: Any) -> None:
    """Use the plugin in a run without `--logger dynacomp`, unless a plugin has the console."""
    for console_handler in list(logger.handlers):
        if console_handler.name == "DefaultStreamHandler":
            handler = LogHandler(output_settings, None)
            if handler.writes_to_stream:
                handler.setFormatter(console_handler.formatter)
                logger.removeHandler(console_handler)
                logger.addHandler(handler)
