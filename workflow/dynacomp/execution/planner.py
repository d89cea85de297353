"""The input function through which manifests decide which stage jobs Snakemake runs."""

import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from dynacomp.core.settings import collect_leaves
from dynacomp.errors import InputError
from dynacomp.execution import snakemake_adapter
from dynacomp.execution.snakemake_adapter import PlannedJob, SnakemakeAdapter
from dynacomp.execution.stage_job import StageJob
from dynacomp.execution.staleness import RerunReason, find_rerun_reasons
from dynacomp.execution.trigger import TriggerFile
from dynacomp.study.locations import Locations

_TRIGGER_DIRECTORY = Path(".snakemake/triggers")


class UsageError(InputError):
    """The command line is invalid, which does not make any result stale."""


class JobStatus(NamedTuple):
    """A job, and why it must rerun. `rerun_reasons` is empty if it is up to date."""

    stage_job: StageJob
    rerun_reasons: list[RerunReason]


class StagePlanner:
    """Decides from their manifests which stage jobs are stale.

    A stage rule lists this object first under `input:`. Snakemake flattens it like a list of input
    functions, once for each rule, including those that `use rule` derives. Each rule so gets its
    own `_TriggerFunction`, which can look up the rule's params after any overrides.

    `abort` must raise `SystemExit`. If an input function raises an ordinary exception, Snakemake
    may treat the job's old output as a source file, and exit with status 0.
    `on_stale_job` is called for each stale job as soon as it is found.
    """

    def __init__(
        self,
        adapter: SnakemakeAdapter,
        locations: Locations,
        abort: Callable[[InputError], NoReturn],
        on_stale_job: Callable[[StageJob], None],
    ) -> None:
        self.adapter = adapter
        self._locations = locations
        self._abort = abort
        self._on_stale_job = on_stale_job
        self._trigger = TriggerFile(_TRIGGER_DIRECTORY / locations.config.study)
        self._planned_statuses: dict[tuple[str, frozenset[tuple[str, str]]], JobStatus] = {}
        self._is_expanding = False

    def __iter__(self) -> Iterator[Callable[[Any], list[str]]]:
        yield _TriggerFunction(self)

    def is_study_rule(self, rule: Any) -> bool:
        """Return whether `rule` is a stage of this study. A workflow may import several studies."""
        return snakemake_adapter.is_stage_rule(rule) and any(
            function.planner is self for function in _iterate_trigger_functions(rule)
        )

    def get_stage_jobs(self) -> list[PlannedJob]:
        study_rules = {rule.name for rule in self.adapter.rules if self.is_study_rule(rule)}
        return [job for job in self.adapter.get_jobs() if job.rule.name in study_rules]

    def get_planned_status(self, job: PlannedJob) -> JobStatus:
        """Return the status that `job` had when the DAG was built."""
        return self._planned_statuses[job.rule.name, frozenset(job.wildcards.items())]

    def compute_status(self, rule: Any, wildcards: dict[str, str]) -> JobStatus:
        """Compare the manifest of a job with the current settings, code and files."""
        stage_job = self._expand_job(rule, wildcards)
        return JobStatus(stage_job, find_rerun_reasons(stage_job))

    def check_rules(self) -> None:
        """Raise `InputError` if `use rule` has replaced the inputs of a stage and its trigger."""
        for rule in filter(snakemake_adapter.is_stage_rule, self.adapter.rules):
            if not any(_iterate_trigger_functions(rule)):
                raise InputError(f"rule {rule.name}: list RERUN_TRIGGER first under `input:`")

    def check_producers(self) -> None:
        """Raise `InputError` if Snakemake has treated a stage's output as a source file.

        It does so silently when the file exists and an input of its job can never be produced.
        """
        jobs = self.adapter.get_jobs()
        source_paths = {path for job in jobs for path in job.input_paths}
        source_paths -= {path for job in jobs for path in job.output_paths}
        for stage_job, _ in self._planned_statuses.values():
            if unverified_paths := source_paths.intersection(stage_job.output_paths):
                missing_paths = {
                    path
                    for status in self._planned_statuses.values()
                    for path in self._list_input_paths(status.stage_job)
                    if not Path(path).exists()
                }
                raise InputError(
                    f"{min(unverified_paths)} cannot be regenerated, since no rule produces one of "
                    f"these missing files: {', '.join(sorted(missing_paths))}"
                )

    def list_extra_inputs(self, rule: Any, wildcards: dict[str, str]) -> list[str]:
        """Return the trigger, and the downloaded or simulated files that the settings name."""
        if self._is_expanding:  # expanding the rule's inputs has called the trigger function again
            return []
        try:
            if self.adapter.is_main_process:
                stage_job, rerun_reasons = self._plan_job(rule, wildcards)
            else:  # the main process has already decided that this job runs
                stage_job, rerun_reasons = self._expand_job(rule, wildcards), []
        except InputError as error:
            self._abort(error)
        except KeyError as error:  # a target's wildcard names nothing in the settings
            self._abort(UsageError(f"rule {rule.name}: unknown name {error}; check the target"))
        except OSError as error:
            self._abort(InputError(f"{error.filename}: {error.strerror}"))
        except Exception:
            self._abort(InputError(f"rule {rule.name}: {traceback.format_exc()}"))
        trigger_path = str(self._trigger.path)
        if not rerun_reasons:
            trigger_path = snakemake_adapter.mark_ancient(trigger_path)
        return [trigger_path, *self._list_generated_sources(stage_job)]

    def _plan_job(self, rule: Any, wildcards: dict[str, str]) -> JobStatus:
        key = rule.name, frozenset(wildcards.items())
        if key not in self._planned_statuses:
            stage_job, rerun_reasons = status = self.compute_status(rule, wildcards)
            if rerun_reasons:
                self._trigger.force_rerun(stage_job.output_paths)
                self._on_stale_job(stage_job)
            else:
                input_paths = self._list_input_paths(stage_job)
                self._trigger.prevent_rerun(input_paths, stage_job.output_paths)
            self._planned_statuses[key] = status
        return self._planned_statuses[key]

    def _expand_job(self, rule: Any, wildcards: dict[str, str]) -> StageJob:
        self._is_expanding = True
        try:
            return snakemake_adapter.expand_stage_job(rule, wildcards)
        finally:
            self._is_expanding = False

    def _list_input_paths(self, stage_job: StageJob) -> list[str]:
        return [*stage_job.input_paths, *self._list_generated_sources(stage_job)]

    def _list_generated_sources(self, stage_job: StageJob) -> list[str]:
        rule_outputs = self._locations.rule_outputs
        strings = collect_leaves(stage_job.settings, str)
        return sorted({rule_outputs[string] for string in strings if string in rule_outputs})


class _TriggerFunction:
    """The input function of exactly one rule."""

    def __init__(self, planner: StagePlanner) -> None:
        self.planner = planner

    def __call__(self, wildcards: Any) -> list[str]:
        return self.planner.list_extra_inputs(self._rule, dict(wildcards.items()))

    @cached_property
    def _rule(self) -> Any:
        rules = self.planner.adapter.rules
        (rule,) = (rule for rule in rules if self in _iterate_trigger_functions(rule))
        return rule


def _iterate_trigger_functions(rule: Any) -> Iterator[_TriggerFunction]:
    for function in snakemake_adapter.iterate_input_functions(rule):
        if isinstance(function, _TriggerFunction):
            yield function
