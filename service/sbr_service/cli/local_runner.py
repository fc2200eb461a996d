"""Runs experiments and sweeps in this process, and prints their results."""

from pathlib import Path

from sbr_core.errors import InvalidInput
from sbr_core.execution.archive import load_result
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import build_plan
from sbr_core.execution.result import Result
from sbr_core.execution.runner import extend_run, run_plan
from sbr_core.sweeps import PointResult, Sweep, run_sweep
from sbr_core.trajectory import Trajectory
from sbr_service.cli import files, reports
from sbr_service.cli.options import OutputOptions
from sbr_service.cli.sources import load_limits
from sbr_service.cli.terminal import print_json, show_progress
from sbr_service.presentation.legends import format_point_names
from sbr_service.schemas import Labels
lazy from sbr_core import theory
lazy from sbr_core.theory import TheoryReport

NamedTrajectories = dict[str, Trajectory]


def run_single_experiment(
    experiment: Experiment, output: OutputOptions, worker_count: int | None
) -> NamedTrajectories:
    """Run `experiment` on `worker_count` threads, write its `output`, and return its trajectory."""
    plan = build_plan(experiment, load_limits())
    with show_progress(plan.algorithm.name, "Interrupted.") as on_progress:
        result = run_plan(plan, on_progress, worker_count, experiment=experiment)
    _write_output(result, output)
    assert result.trajectory is not None
    return {experiment.name or plan.algorithm.name: result.trajectory}


def show_saved_result(path: Path, output: OutputOptions) -> None:
    """Write the `output` of the result that is saved at `path`."""
    files.check_output_options(output, is_sweep=False)
    _write_output(load_result(path), output)


def extend_saved_result(
    path: Path, steps: float, output: OutputOptions, worker_count: int | None
) -> None:
    """Continue the result at `path` to `steps` on `worker_count` threads, and write `output`."""
    earlier = load_result(path)
    with show_progress(earlier.algorithm.name, "Interrupted.") as on_progress:
        result = extend_run(
            earlier, steps, workers=worker_count, on_progress=on_progress, limits=load_limits()
        )
    _write_output(result, output)


def _write_output(result: Result, output: OutputOptions) -> None:
    # Save first, so that a closed pipe does not lose the files.
    files.save_result_files(result, output)
    if output.as_json:
        print_json(result)
    else:
        reports.show_result(result, _build_labels(result), output)


def _build_labels(result: Result) -> Labels:
    return Labels.from_game(result.get_output().plan.game)


def _build_point_labels(point: PointResult) -> Labels:
    assert point.result is not None
    return _build_labels(point.result)


def build_theory_report(spec: Experiment | Sweep, **options: float) -> TheoryReport:
    """Return the theory report for `spec` with `options`. A sweep raises `InvalidInput`."""
    if isinstance(spec, Sweep):
        raise InvalidInput("", "a theory report requires one experiment, not a sweep")
    return theory.report(spec, limits=load_limits(), **options)


def run_sweep_points(
    sweep: Sweep, output: OutputOptions, worker_count: int | None
) -> tuple[NamedTrajectories, bool]:
    """Run `sweep` on `worker_count` threads, and write its `output`.

    Return the trajectory of each successful point, and whether every point succeeded.
    """
    with show_progress("sweep", "Interrupted.") as on_progress:
        sweep_result = run_sweep(
            sweep, workers=worker_count, on_progress=on_progress, limits=load_limits()
        )
    if output.table:
        files.save_table(output.table, sweep_result.jobs)
    files.save_with(sweep_result.to_csv, output.curves)
    if output.as_json:
        print_json(sweep_result)
    else:
        reports.show_points(sweep_result.jobs, _build_point_labels)
    names = format_point_names([point.parameters for point in sweep_result.jobs])
    trajectories = {
        name: point.result.trajectory
        for name, point in zip(names, sweep_result.jobs, strict=True)
        if point.result and point.result.trajectory
    }
    return trajectories, sweep_result.status == "succeeded"
