"""When the pool starts its workers, and what they import in advance."""

from types import SimpleNamespace

import pytest

from dynacomp.execution import worker_pool


@pytest.fixture
def preloaded_stages(monkeypatch):
    """Replace `Worker` with a mock, and list the stages that each one was started with."""
    stages_by_worker = []

    def start_worker(stages=()):
        stages_by_worker.append([*stages])
        return SimpleNamespace(rss_bytes=0, run_job=lambda request: None)

    monkeypatch.setattr(worker_pool, "Worker", start_worker)
    return stages_by_worker


@pytest.mark.parametrize(
    ("spare_count", "stages", "expected"),
    [
        (0, "abc", [[]]),
        (1, "abc", [["a"]]),
        (8, "abc", [["a"], ["b", "c"]]),
        (8, "a", [["a"]]),
    ],
)
def test_spare_workers_start_only_for_pending_jobs(preloaded_stages, spare_count, stages, expected):
    pool = worker_pool.WorkerPool()
    pool.allow_spares(spare_count)
    for stage in stages:  # as the planner finds each stale job
        pool.start_spare([stage])
    pool.register_pending_jobs(stages)
    for stage in stages:
        pool.run_job(SimpleNamespace(job=SimpleNamespace(stage=stage)))
    assert preloaded_stages == expected
