"""The body of every stage rule: send the job to a worker, or to its software environment."""

import atexit
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dynacomp.execution import snakemake_adapter
from dynacomp.execution.runner import JobRequest
from dynacomp.execution.snakemake_adapter import StageFailedError
from dynacomp.execution.stage_job import build_stage_job
from dynacomp.execution.worker_pool import WorkerPool
from dynacomp.shipped import PROJECT

_STAGE_SCRIPT = PROJECT / "workflow/scripts/stage.py"


class StageDispatcher:
    """Runs the stage jobs of this Snakemake process."""

    def __init__(self) -> None:
        # By job ID. The cause is None if only the job's log has it.
        self.failure_causes: dict[int, str | None] = {}
        self.pool = WorkerPool()
        self._job_slots: AbstractContextManager[Any] = nullcontext()
        atexit.register(self.close)

    def limit_concurrency(self, max_job_count: int) -> None:
        self._job_slots = threading.Semaphore(max_job_count)

    def run_stage(self, run_variables: Mapping[str, Any]) -> None:
        """Run a job and wait for it. `run_variables` are the `locals()` of its `run:` block."""
        log_paths = run_variables["log"]
        names = "rule", "wildcards", "params", "input", "output"
        request = JobRequest(
            job=build_stage_job(*(run_variables[name] for name in names)),
            threads=run_variables["threads"],
            log_path=str(log_paths[0]),
            benchmark_path=log_paths.get("benchmark"),
        )
        with self._job_slots:
            if snakemake_adapter.has_software_environment(run_variables):
                cause, has_failed = None, not _run_in_dedicated_process(request, run_variables)
            else:
                cause = self.pool.run_job(request)
                has_failed = cause is not None
        if has_failed:
            self.failure_causes[run_variables["jobid"]] = cause
            raise StageFailedError(cause or f"the job has failed; see {request.log_path}")

    def close(self) -> None:
        self.pool.close()


def _run_in_dedicated_process(request: JobRequest, run_variables: Mapping[str, Any]) -> bool:
    """Run `request` in the rule's software environment, and return whether it succeeded."""
    with tempfile.NamedTemporaryFile(dir=".snakemake", suffix=".json") as request_file:
        request_file.write(request.to_json())
        request_file.flush()
        command = ["python", str(_STAGE_SCRIPT), request_file.name]
        try:
            snakemake_adapter.run_in_software_environment(command, run_variables)
        except subprocess.CalledProcessError:
            return False
    return True
