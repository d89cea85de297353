"""The only module of the library that imports Snakemake, or reads its `workflow` object.

It replaces no method and uses no private name. Snakemake does not document these attributes,
however, so check this module before raising the version bound in `pyproject.toml`.
"""

import logging
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TextIO

from snakemake.exceptions import InputFunctionException, WorkflowError
from snakemake.io import ancient
from snakemake.logging import logger as snakemake_logger
from snakemake.settings.enums import Quietness
from snakemake.shell import shell

from dynacomp.errors import InputError
from dynacomp.execution.stage_job import StageJob, build_stage_job

logger: logging.Logger = snakemake_logger

_DEFAULT_RATE_LIMIT = (100, 1)  # jobs, seconds
_CANDIDATE_JOBS_PER_CORE = 32  # from which the scheduler chooses; priorities apply among these
# The local variables of a `run:` block that select a software environment.
_ENVIRONMENT_VARIABLES = ("conda_env", "container_img", "env_modules")
_SHELL_VARIABLES = (
    *_ENVIRONMENT_VARIABLES,
    *("conda_base_path", "singularity_args", "shadow_dir", "runtime_paths"),
    *("resources", "threads", "jobid"),
)


class StageFailedError(WorkflowError):
    """A stage job has failed. Snakemake prints this without a traceback."""


@dataclass(frozen=True)
class PlannedJob:
    """A snapshot of a job in Snakemake's DAG."""

    job_id: int
    rule: Any = field(repr=False)
    wildcards: dict[str, str]
    input_paths: list[str]
    output_paths: list[str]
    log_path: str | None
    is_pending: bool  # it has to run, and has not finished
    has_run: bool

    @property
    def display_name(self) -> str:
        if not self.wildcards:
            return self.rule.name
        return f"{self.rule.name} ({', '.join(self.wildcards.values())})"


class SnakemakeAdapter:
    """Access to the settings, rules and DAG of `workflow`, the Snakefile's global of that name."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def is_main_process(self) -> bool:
        return self._workflow.is_main_process

    @property
    def is_dry_run(self) -> bool:
        return self._workflow.output_settings.dryrun

    @property
    def is_touch_run(self) -> bool:
        return self._workflow.touch

    @property
    def is_on_cluster(self) -> bool:
        """Whether jobs are submitted to a cluster, or would be but for `--dry-run`.

        This is False until the DAG is being built, since the executor is not yet known.
        """
        workflow = self._workflow
        # In a dry run, the only trace of a cluster executor is that it has forced threads.
        is_cluster_dry_run = workflow.dryrun and workflow.execution_settings.use_threads
        return workflow.non_local_exec or workflow.remote_exec or is_cluster_dry_run

    @property
    def uses_worker_pool(self) -> bool:
        """Whether this process runs every stage job in its pool. The executor must be known."""
        workflow = self._workflow
        return workflow.execution_settings.use_threads and not (
            self.is_on_cluster or workflow.touch or workflow.deployment_settings.deployment_method
        )

    @property
    def is_submit_only(self) -> bool:
        return self._workflow.remote_execution_settings.immediate_submit

    @property
    def is_keep_going(self) -> bool:
        return self._workflow.execution_settings.keep_going

    @property
    def is_quiet(self) -> bool:
        return Quietness.ALL in (self.output_settings.quiet or ())

    @property
    def has_allowed_rules(self) -> bool:
        return bool(self._workflow.dag_settings.allowed_rules)

    @property
    def has_pending_jobs(self) -> bool:
        """False too if building the DAG has failed."""
        dag = self._workflow.dag
        return dag is not None and any(True for _ in dag.needrun_jobs())

    @property
    def latency_wait_s(self) -> int:
        return self._workflow.execution_settings.latency_wait

    @property
    def core_count(self) -> int:
        return self._workflow.resource_settings.cores or 1

    @property
    def local_core_count(self) -> int:
        return self._workflow.resource_settings.local_cores

    @property
    def output_settings(self) -> Any:
        return self._workflow.output_settings

    @property
    def output_stream(self) -> TextIO:
        return sys.stdout if self.output_settings.stdout else sys.stderr

    @property
    def log_paths(self) -> list[str]:
        return self._workflow.logger_manager.get_logfile()

    @property
    def config_arguments(self) -> list[str]:
        """The `KEY=VALUE` arguments of `--config`."""
        return self._workflow.config_settings.config_args or []

    @property
    def command_line_config_paths(self) -> list[str]:
        return [str(path) for path in self._workflow.config_settings.configfiles or []]

    @property
    def config_paths(self) -> list[str]:
        """The config files of the command line and of `configfile:` directives so far."""
        return [str(path) for path in self._workflow.configfiles]

    @property
    def rules(self) -> list[Any]:
        return list(self._workflow.rules)

    def get_jobs(self) -> list[PlannedJob]:
        """Return the jobs of the DAG, including those that are up to date."""
        dag = self._workflow.dag
        pending_jobs = set(dag.needrun_jobs())
        return [
            PlannedJob(
                job_id=dag.jobid(job),
                rule=job.rule,
                wildcards=dict(job.wildcards.items()),
                input_paths=[str(path) for path in job.input],
                output_paths=[str(path) for path in job.output],
                log_path=str(job.log[0]) if job.log else None,
                is_pending=job in pending_jobs,
                has_run=dag.finished(job),
            )
            for job in dag.jobs
        ]

    def has_retries_left(self, job_id: int) -> bool:
        dag = self._workflow.dag
        return any(
            dag.jobid(job) == job_id and job.attempt <= job.restart_times for job in [*dag.jobs]
        )

    def reduce_job_overhead(self) -> None:
        """Change defaults that slow a study down. No result depends on these settings."""
        workflow = self._workflow
        # The executor is not known yet, but that of a cluster has already forced threads.
        is_local = not workflow.execution_settings.use_threads
        # Without threads, each `run:` block starts a new Snakemake, and so a new worker pool.
        # A `shadow:` rule in a thread would change the working directory of all the others.
        if not any(rule.shadow_depth for rule in self.rules):
            workflow.execution_settings.use_threads = True
        # With a rate limit, each finished job leaves a timer that wakes the scheduler every second.
        limit = workflow.scheduling_settings.max_jobs_per_timespan
        if limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE_LIMIT:
            workflow.scheduling_settings.max_jobs_per_timespan = None
        # Whenever a job ends, the scheduler evaluates the resources of every job that is ready.
        if is_local and not workflow.scheduling_settings.subsample:
            workflow.scheduling_settings.subsample = _CANDIDATE_JOBS_PER_CORE * self.core_count
        # Snakemake checksums each input once per output, which only users' own rules need.
        if all(rule.norun or is_stage_rule(rule) for rule in self.rules):
            workflow.dag_settings.max_checksum_file_size = 0


def is_stage_rule(rule: Any) -> bool:
    """Return whether `rule` runs a stage. Users' own rules are left to Snakemake."""
    return "stage" in dict(rule.params.items()) and "run_stage" in (rule.run_func_src or "")


def is_target_rule(rule: Any) -> bool:
    """Return whether `rule` only lists inputs, and runs nothing."""
    return rule.norun


def has_benchmark(rule: Any) -> bool:
    return bool(rule.benchmark or rule.log.get("benchmark"))


def get_wildcard_names(rule: Any) -> set[str]:
    return rule.wildcard_names


def iterate_input_functions(rule: Any) -> Iterator[Any]:
    for input_file in rule.input:
        function = getattr(
            input_file, "callable", input_file
        )  # a function with flags is wrapped in a string
        if callable(function):
            yield function


def mark_ancient(path: str) -> str:
    return ancient(path)


def expand_stage_job(rule: Any, wildcards: dict[str, str]) -> StageJob:
    """Evaluate the inputs, outputs and params of the stage `rule` for `wildcards`."""
    try:
        inputs = rule.expand_input(wildcards)[0]
        outputs = rule.expand_output(wildcards)[0]
        params = rule.expand_params(wildcards, inputs, outputs, job=None)[0]
    except InputFunctionException as error:
        if isinstance(error.__context__, InputError | KeyError):
            raise error.__context__ from None
        raise
    return build_stage_job(rule.name, wildcards, params, inputs, outputs)


def has_software_environment(run_variables: Mapping[str, Any]) -> bool:
    """Return whether the `run:` block with the locals `run_variables` has its own environment."""
    return any(run_variables[name] for name in _ENVIRONMENT_VARIABLES)


def run_in_software_environment(command: list[str], run_variables: Mapping[str, Any]) -> None:
    """Run `command` in the conda environment, container or modules of a `run:` block."""
    shell_options = {name: run_variables[name] for name in _SHELL_VARIABLES}
    shell("{command:q}", command=command, **shell_options)
