"""Orders jobs by their final metrics."""

import re
from collections.abc import Iterable

from sbr_core.execution.result import Statistics
from sbr_service.presentation import formatting
from sbr_service.presentation.summaries import is_gap
from sbr_service.schemas import Job
from sbr_service.service import Service
from sbr_service.web.job_settings import get_payoff_scale

MINIMIZED_METRIC_PATTERN = r"_gap$|distance|lyapunov|error|loss"
MAXIMIZED_METRIC_PATTERN = r"reward|potential|welfare"


def get_mean(job: Job, metric: str) -> float | None:
    """Return the final mean of `metric` in `job`, 0 or 1 for a flag, or None if it has none."""
    value = (job.summary or {}).get(metric)
    return value.mean if isinstance(value, Statistics) else value


def is_maximized(metric: str) -> bool:
    """Return whether a higher `metric` is better."""
    is_minimized = re.search(MINIMIZED_METRIC_PATTERN, metric)
    return not is_minimized and bool(re.search(MAXIMIZED_METRIC_PATTERN, metric))


def format_mean(service: Service, job: Job, metric: str) -> str:
    """Format the final mean of `metric` in `job`."""
    scale = get_payoff_scale(service, job) if is_gap(metric) else 0
    return formatting.format_number(get_mean(job, metric), scale)


def find_best_text(service: Service, jobs: Iterable[Job], metric: str) -> str | None:
    """Return `format_mean` of the best of `jobs`, so that jobs that read the same are tied.

    Return None if `metric` has no better direction, or if all `jobs` are tied.
    """
    if not re.search(f"{MINIMIZED_METRIC_PATTERN}|{MAXIMIZED_METRIC_PATTERN}", metric):
        return None
    scored_jobs = [job for job in jobs if get_mean(job, metric) is not None]
    scored_jobs.sort(key=lambda job: get_mean(job, metric) or 0, reverse=is_maximized(metric))
    if not scored_jobs:
        return None
    best, worst = (format_mean(service, scored_jobs[index], metric) for index in (0, -1))
    return None if best == worst else best
