"""Runs an experiment in this process, with no server."""

from collections.abc import Mapping
from typing import Any

from sbr_core.errors import MethodFailed
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.extension import plan_extension
from sbr_core.execution.job_output import JobOutput
from sbr_core.execution.notebook import track_progress
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.execution.result import Result
from sbr_core.execution.scheduler import ProgressCallback, Scheduler
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse


def run(
    experiment: Experiment | Mapping[str, Any],
    *,
    workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    limits: Limits | None = None,
) -> Result:
    """Run `experiment` within `limits`, and return the same result as the service.

    `workers` is the number of threads, by default one for each usable core. It never affects the
    result. `on_progress` is a callback that receives the completed fraction, from 0 to 1.
    Raises `InvalidInput` or `MethodFailed`.
    """
    spec = parse(Experiment, experiment)
    return run_plan(build_plan(spec, limits or Limits()), on_progress, workers, experiment=spec)


def extend_run(
    result: Result,
    steps: float,
    *,
    workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    limits: Limits | None = None,
) -> Result:
    """Return the result that the experiment of `result` gives with a total of `steps`.

    It continues from the final state where it can. The other arguments are as for `run`.
    """
    earlier = result.get_output()
    extension = plan_extension(
        result.get_experiment_fields(), earlier.plan, steps, limits or Limits()
    )
    return run_plan(
        extension.plan, on_progress, workers, experiment=extension.experiment, earlier=earlier
    )


def run_plan(
    plan: Plan,
    on_progress: ProgressCallback | None = None,
    workers: int | None = None,
    *,
    experiment: Experiment | None = None,
    earlier: JobOutput | None = None,
) -> Result:
    """Run `plan`, which was built from `experiment` and may extend the job `earlier`."""
    with track_progress(on_progress) as report_progress:
        [output] = Scheduler([plan], workers, report_progress, earlier).run()
    if isinstance(output, MethodFailed):
        raise output
    return build_result(output, experiment)


def build_result(output: JobOutput, experiment: Experiment | None) -> Result:
    """Return the result that holds `output` and its `experiment`."""
    output.experiment_fields = experiment.dump_set_fields() if experiment else None
    return Result.from_output(output)
