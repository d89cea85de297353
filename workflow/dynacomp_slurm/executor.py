"""The executor. It overrides only public methods of the Slurm plugin's."""

import os
import shlex
import shutil
import subprocess
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from snakemake_executor_plugin_slurm import Executor as SlurmExecutor
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from dynacomp.execution.snakemake_adapter import is_stage_rule
from dynacomp.execution.stage_job import build_stage_job
from dynacomp.execution.staleness import find_rerun_reasons
from dynacomp.io.atomic_write import write_text

_MAX_MISSED_POLLS = 2  # results may take time to appear on a network file system
_SQUEUE_TIMEOUT_S = 60
_CLUSTER_RESOURCES = ("cluster", "clusters", "slurm_cluster")
# The variables through which Slurm's commands find the cluster.
_CONFIG_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER")
_SRUN_WRAPPER = Path(".snakemake/slurm_bin/srun")


class Executor(SlurmExecutor):
    """Retries preempted and forgotten jobs, keeps `SLURM_CONF`, and accepts two more resources.

    `run_locally=1` keeps a job on the login node. `verbatim_gres` is passed to `sbatch --gres`
    without the plugin's validation, which rejects GPU types such as `v100-32`.
    """

    def __init__(self, workflow: Any, logger: Any) -> None:
        self._missed_polls: Counter[str] = Counter()  # by Slurm job ID
        self._local_executor = (
            ExecutorPluginRegistry().get_plugin("local").executor(workflow, logger)
        )
        _remove_job_variables(logger)
        _install_srun_wrapper()
        super().__init__(workflow, logger)

    def run_jobs(self, jobs: list[Any]) -> None:
        local_jobs = [
            job for job in jobs if not job.is_group() and job.resources.get("run_locally")
        ]
        self._local_executor.run_jobs(local_jobs)
        super().run_jobs([job for job in jobs if job not in local_jobs])

    def get_partition_arg(self, job: Any) -> str:
        arguments = super().get_partition_arg(job)
        if gres := job.resources.get("verbatim_gres"):
            arguments += f" --gres={shlex.quote(gres)}"
        return arguments

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Fail the jobs that the plugin would wait for indefinitely, and let it check the rest."""
        states = _query_job_states(self.run_uuid) if active_jobs else None
        remaining_jobs = [
            job_info
            for job_info in active_jobs
            if states is None or not self._report_lost_job(job_info, states)
        ]
        async for job_info in super().check_active_jobs(remaining_jobs):
            yield job_info

    def shutdown(self) -> None:
        self._local_executor.shutdown()
        super().shutdown()

    def _report_lost_job(self, job_info: Any, states: dict[str, str]) -> bool:
        """Report a job that is preempted or missing from `states`, and return whether it was."""
        if any(job_info.job.resources.get(name) for name in _CLUSTER_RESOURCES):
            return False  # `states` covers only the default cluster
        slurm_id = job_info.external_jobid
        if states.get(slurm_id) == "PREEMPTED":
            subprocess.run(["scancel", slurm_id], capture_output=True)  # or Slurm may requeue it
            self.report_job_error(job_info, msg=f"Slurm job {slurm_id} was preempted. ")
            return True
        if slurm_id in states:
            del self._missed_polls[slurm_id]
            return False
        if _has_current_results(job_info.job):
            self.report_job_success(job_info)
            return True
        self._missed_polls[slurm_id] += 1
        if self._missed_polls[slurm_id] >= _MAX_MISSED_POLLS:
            self.report_job_error(job_info, msg=f"Slurm has forgotten job {slurm_id}. ")
            return True
        return False


def _remove_job_variables(logger: Any) -> None:
    """Inside a Slurm job, unset its variables before the plugin unsets `SLURM_CONF` with them."""
    if "SLURM_JOB_ID" in os.environ:
        logger.warning("Snakemake is running inside a Slurm job. If possible, use the login node.")
        for name in list(os.environ):
            if name.startswith("SLURM_") and name not in _CONFIG_VARIABLES:
                del os.environ[name]


def _install_srun_wrapper() -> None:
    """Prepend to `PATH` an `srun` that restores the variables which the jobstep plugin unsets."""
    assignments = [f"{name}={os.environ[name]}" for name in _CONFIG_VARIABLES if name in os.environ]
    srun_path = shutil.which("srun")
    if assignments and srun_path:
        command = shlex.join(["exec", "env", *assignments, srun_path])
        write_text(_SRUN_WRAPPER, f'#!/bin/sh\n{command} "$@"\n')
        _SRUN_WRAPPER.chmod(0o755)
        os.environ["PATH"] = f"{_SRUN_WRAPPER.parent.resolve()}{os.pathsep}{os.environ['PATH']}"


def _query_job_states(job_name: str) -> dict[str, str] | None:
    """Return the state of each Slurm job named `job_name`, by ID, or None if `squeue` fails."""
    options = ["--all", "--array", "--noheader", "--states=all", "--format=%i %T"]
    try:
        result = subprocess.run(
            ["squeue", *options, "--name", job_name],
            capture_output=True,
            check=True,
            timeout=_SQUEUE_TIMEOUT_S,
        )
    except OSError, subprocess.SubprocessError:
        return None
    fields = result.stdout.decode().split()
    return dict(zip(fields[::2], fields[1::2], strict=False))


def _has_current_results(job: Any) -> bool:
    if job.is_group() or not is_stage_rule(job.rule):
        return False
    stage_job = build_stage_job(job.name, job.wildcards, job.params, job.input, job.output)
    return not find_rerun_reasons(stage_job)
