"""Runs a sweep in this process."""

from collections.abc import Mapping
from typing import Any

from sbr_core.errors import MethodFailed
from sbr_core.execution.notebook import track_progress
from sbr_core.execution.runner import build_result
from sbr_core.execution.scheduler import ProgressCallback, Scheduler
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse
from sbr_core.sweeps.grid import Sweep, expand_sweep
from sbr_core.sweeps.result import PointResult, SweepResult


def run_sweep(
    sweep: Sweep | Mapping[str, Any],
    *,
    workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    limits: Limits | None = None,
) -> SweepResult:
    """Validate every point of `sweep` against `limits`, and then run them all.

    `workers` and `on_progress` are as for `run`. A failed point stops no other.
    """
    points = expand_sweep(parse(Sweep, sweep), limits or Limits())
    with track_progress(on_progress) as report_progress:
        outputs = Scheduler([point.plan for point in points], workers, report_progress).run()
    jobs = []
    for (parameters, experiment, _), output in zip(points, outputs, strict=True):
        if isinstance(output, MethodFailed):
            outcome: dict[str, Any] = {"status": "failed", "error": str(output)}
        else:
            result = build_result(output, experiment)
            outcome = {"status": "succeeded", "summary": result.summary, "result": result}
        jobs.append(PointResult(parameters=parameters, **outcome))
    failed = any(job.status == "failed" for job in jobs)
    return SweepResult(status="failed" if failed else "succeeded", jobs=jobs)
