from snakemake_logger_plugin_dynacomp import progress


def test_format_status_estimates_time_from_finished_jobs_and_concurrency(monkeypatch):
    estimator = progress.ProgressEstimator({"fit": 10}, heavy_rules={"fit"})
    monkeypatch.setattr(progress.time, "monotonic", lambda: 0)
    for job_id in range(2):
        estimator.start_job(job_id, "fit")
    assert estimator.format_status() == "0 of 10 steps done, more than 10 s left: fit"
    monkeypatch.setattr(progress.time, "monotonic", lambda: 120)
    for job_id in range(2):
        estimator.finish_job(job_id)
    assert estimator.format_status() == "2 of 10 steps done, about 8 min left"


def test_requeue_job_counts_retried_job_once():
    estimator = progress.ProgressEstimator({"fit": 1}, heavy_rules=())
    estimator.start_job(0, "fit")
    estimator.requeue_job(0)
    estimator.start_job(0, "fit")
    estimator.finish_job(0)
    assert (estimator.finished_count, estimator.total_count) == (1, 1)
