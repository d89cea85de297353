"""Long-lived processes for local jobs, since importing the libraries costs more than most jobs."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import psutil

from dynacomp.execution.runner import JobRequest
from dynacomp.shipped import PROJECT

_WORKER_SCRIPT = PROJECT / "workflow/scripts/worker.py"
_MAX_IDLE_RSS_BYTES = 2**30


class Worker:
    """A process that reads JSON requests from its standard input, and replies through a pipe."""

    def __init__(self, stages: Iterable[str] = ()) -> None:
        """Start the process, which imports `stages` until its first request arrives."""
        read_descriptor, write_descriptor = os.pipe()
        # A job's progress bar is drawn below the run's.
        environment = {"TQDM_POSITION": "1", "TQDM_LEAVE": "", **os.environ}
        self._process = subprocess.Popen(
            [sys.executable, _WORKER_SCRIPT, str(write_descriptor), *stages],
            stdin=subprocess.PIPE,
            pass_fds=[write_descriptor],
            env=environment,
        )
        os.close(write_descriptor)
        self._replies = os.fdopen(read_descriptor)

    @property
    def rss_bytes(self) -> int:
        return psutil.Process(self._process.pid).memory_info().rss

    def run_job(self, request: JobRequest) -> str | None:
        """Wait for `request` to be run. If it fails, return the cause."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(request.to_json() + b"\n")
            self._process.stdin.flush()
        if reply := self._replies.readline():
            return json.loads(reply)
        return "it was killed, perhaps for lack of memory; try fewer --cores"

    def close(self) -> None:
        self._process.communicate()
        self._replies.close()


class WorkerPool:
    """A thread-safe pool that starts a worker whenever a job finds none idle.

    A core that has no job yet starts a spare worker, which imports the stages still to be run.
    """

    def __init__(self) -> None:
        self._idle_workers: list[Worker] = []
        self._pending_counts: Counter[str] = Counter()  # of jobs, by stage
        self._spare_count = self._max_spare_count = 0  # started before a job needs them
        self._lock = threading.Lock()

    def allow_spares(self, count: int) -> None:
        self._max_spare_count = count

    def start_spare(self, stages: Iterable[str]) -> None:
        """Start a worker that imports `stages`, unless one is idle or no more are allowed."""
        if self._spare_count < self._max_spare_count and not self._idle_workers:
            self._spare_count += 1
            self._idle_workers.append(Worker(stages))

    def register_pending_jobs(self, stages: Iterable[str]) -> None:
        """Record the stage of each job that will be run, in the order to import them."""
        self._pending_counts.update(stages)

    def run_job(self, request: JobRequest) -> str | None:
        """Wait for `request` to be run. If it fails, return the cause."""
        worker = self._acquire_worker(request.job.stage)
        failure_cause = worker.run_job(request)
        if failure_cause or worker.rss_bytes > _MAX_IDLE_RSS_BYTES:
            worker.close()
        else:
            self._idle_workers.append(worker)
        return failure_cause

    def close(self) -> None:
        while self._idle_workers:
            self._idle_workers.pop().close()

    def _acquire_worker(self, stage: str) -> Worker:
        with self._lock:
            self._pending_counts -= Counter([stage])
            worker = self._idle_workers.pop() if self._idle_workers else Worker()
            if self._pending_counts:
                self.start_spare(self._pending_counts)
        return worker
