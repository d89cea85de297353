"""Count finished jobs and estimate the remaining time."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import fmean

_DEFAULT_DURATION_S = 1.0
_MIN_REMAINING_S = 0.1


class ProgressEstimator:
    """Assumes that each remaining job takes the mean duration of its rule's finished jobs.

    `job_counts` holds the number of jobs of each rule. The estimate is a lower bound until one job
    of each of the `heavy_rules` has finished.
    """

    def __init__(self, job_counts: Mapping[str, int], heavy_rules: Collection[str]) -> None:
        self.total_count = sum(job_counts.values())
        self.finished_count = 0
        self._heavy_rules = heavy_rules
        self._waiting_counts = Counter(job_counts)
        self._running_jobs: dict[int, tuple[str, float]] = {}  # rule and start time, by job ID
        self._durations_s: dict[str, list[float]] = defaultdict(list)
        self._max_concurrency: Counter[str] = Counter()

    def start_job(self, job_id: int, rule: str) -> None:
        self.requeue_job(job_id)
        if self._waiting_counts[rule]:
            self._waiting_counts[rule] -= 1
        else:  # a checkpoint has added this job
            self.total_count += 1
        self._running_jobs[job_id] = rule, time.monotonic()
        for running_rule, _ in self._running_jobs.values():
            concurrency = max(self._max_concurrency[running_rule], len(self._running_jobs))
            self._max_concurrency[running_rule] = concurrency

    def finish_job(self, job_id: int) -> None:
        if job_id in self._running_jobs:
            rule, start_s = self._running_jobs.pop(job_id)
            self._durations_s[rule].append(time.monotonic() - start_s)
            self.finished_count += 1

    def requeue_job(self, job_id: int) -> None:
        if job_id in self._running_jobs:
            rule, _ = self._running_jobs.pop(job_id)
            self._waiting_counts[rule] += 1

    def format_status(self) -> str:
        now_s = time.monotonic()
        elapsed_times = [(rule, 0.0) for rule in self._waiting_counts.elements()]
        elapsed_times += [(rule, now_s - start_s) for rule, start_s in self._running_jobs.values()]
        mean_durations_s = {rule: fmean(values) for rule, values in self._durations_s.items()}
        remaining_s, qualifier = 0.0, "about"
        for rule, elapsed_s in elapsed_times:
            if rule in mean_durations_s:
                job_remaining_s = max(mean_durations_s[rule] - elapsed_s, _MIN_REMAINING_S)
                remaining_s += job_remaining_s / self._max_concurrency[rule]
            else:
                remaining_s += _DEFAULT_DURATION_S
                if rule in self._heavy_rules:
                    qualifier = "more than"
        status = (
            f"{self.finished_count} of {self.total_count} steps done, "
            f"{qualifier} {format_duration(remaining_s)} left"
        )
        if running_rules := sorted({rule for rule, _ in self._running_jobs.values()}):
            return f"{status}: {', '.join(running_rules)}"
        return status


def format_duration(duration_s: float) -> str:
    if duration_s < 90:
        return f"{max(duration_s, 1):.0f} s"
    if duration_s < 90 * 60:
        return f"{duration_s / 60:.0f} min"
    return f"{duration_s / 3600:.1f} h"
