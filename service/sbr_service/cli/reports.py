"""Prints results, sweeps and jobs as human-readable text."""

from collections.abc import Callable, Sequence

from sbr_core.execution.result import Result, Statistics, Summary
from sbr_core.schema.messages import format_metric_title
from sbr_core.sweeps import PointRecord
from sbr_service.cli.options import OutputOptions
from sbr_service.cli.policies import show_policies
from sbr_service.cli.terminal import print_heading, print_line, print_table, wrap_text
from sbr_service.presentation import formatting
from sbr_service.presentation.legends import format_point_names
from sbr_service.presentation.solutions import format_run_details
from sbr_service.presentation.summaries import (
    format_metric,
    format_summary,
    has_small_gap,
    list_metric_names,
    select_scale,
)
from sbr_service.schemas import Job, Labels, SweepState


def show_result(result: Result, labels: Labels, output: OutputOptions) -> None:
    """Print the parameters, summary and first run of `result`, under `labels` and `output`."""
    parameters = formatting.flatten_fields(result.algorithm.model_dump(mode="json"))
    runs_text = formatting.format_count(len(result.runs), "run")
    steps_text = formatting.format_count(result.steps, "step")
    seconds_text = formatting.format_number(result.compute_seconds, digit_count=3)
    stop_steps = [(run.model_extra or {}).get("steps", result.steps) for run in result.runs]
    if (min_steps := min(stop_steps)) < result.steps:
        steps_text = formatting.format_count(max(stop_steps), "step")
        if min_steps < max(stop_steps):
            steps_text = f"{min_steps:,} to {steps_text}"
    print_heading(f"{parameters.pop('name')}: {runs_text} of {steps_text}, {seconds_text} s")
    settings = " ".join(f"{path}={value}" for path, value in parameters.items())
    print(wrap_text(settings, indent="  "))
    print_line()
    print_table(_format_summary_rows(result.summary, labels.payoff_scale))
    run = result.runs[0]
    if len(result.runs) > 1:
        print_line()
        print_line("The first run's policies (--json has every run):")
    show_policies(run, labels, output)
    if details := format_run_details(run):
        print_line()
        print_table(details.items())


def _format_interval(statistics: Statistics | bool | None, scale: float) -> str:
    if not isinstance(statistics, Statistics) or statistics.ci_low is None:
        return ""
    bounds = statistics.ci_low, statistics.ci_high
    return " to ".join(formatting.format_number(bound, scale) for bound in bounds)


def _format_summary_rows(summary: Summary | None, scale: float) -> list[list[str]]:
    intervals = {
        format_metric_title(name): f"95% CI {interval}"
        for name, value in (summary or {}).items()
        if (interval := _format_interval(value, select_scale(name, scale)))
    }
    texts = format_summary(summary, scale)
    return [[title, text, intervals.get(title, "")] for title, text in texts.items()]


def _get_payoff_scale[Point: PointRecord | Job](
    point: Point, get_labels: Callable[[Point], Labels]
) -> float:
    """Return the payoff scale of `point`, or 0 if none of its gaps might be rounding error."""
    # `get_labels` may cost a request for each row.
    return get_labels(point).payoff_scale if has_small_gap(point.summary) else 0.0


def _format_run_count(summary: Summary | None) -> str:
    counts = (value.count for value in (summary or {}).values() if isinstance(value, Statistics))
    return formatting.format_number(next(counts, None))


def show_points[Point: PointRecord](
    points: Sequence[Point], get_labels: Callable[[Point], Labels]
) -> None:
    """Print a row for each of a sweep's `points`, whose labels `get_labels` returns."""
    names = format_point_names([point.parameters for point in points])
    rows = [(point.summary or {}, _get_payoff_scale(point, get_labels)) for point in points]
    columns = {"Point": names, "Runs": [_format_run_count(point.summary) for point in points]}
    for index, metric in enumerate(list_metric_names([row[0] for row in rows])):
        columns[format_metric_title(metric)] = [
            format_metric(summary, metric, scale) for summary, scale in rows
        ]
        if index == 0:
            intervals = [_format_interval(summary.get(metric), scale) for summary, scale in rows]
            columns |= {"95% CI": intervals} if any(intervals) else {}
    if any(point.status != "succeeded" for point in points):
        columns["Status"] = [point.status for point in points]
    records: Sequence[PointRecord] = points  # mypy does not narrow the type variable to `Job`
    if job_ids := [record.id for record in records if isinstance(record, Job)]:
        columns["Job"] = job_ids
    print_table(zip(*columns.values(), strict=True), list(columns))
    for name, point in zip(names, points, strict=True):
        if point.error:
            print_line(f"{name} failed: {point.error}")


def show_jobs(jobs: Sequence[Job], get_labels: Callable[[Job], Labels]) -> None:
    """Print a row for each of `jobs`, whose labels `get_labels` returns."""
    rows = (
        [
            job.id,
            _format_status(job),
            job.algorithm,
            job.game,
            f"{job.runs:,}",
            format_metric(job.summary, "nash_gap", _get_payoff_scale(job, get_labels)),
            f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
            job.name or "",
        ]
        for job in jobs
    )
    print_table(rows, ["Job", "Status", "Algorithm", "Game", "Runs", "Nash gap", "Created", "Name"])


def show_status(submission: Job | SweepState, get_labels: Callable[[Job], Labels]) -> None:
    """Print the status of `submission`, with a job's fields or a sweep's points."""
    if isinstance(submission, SweepState):
        print_heading(f"Sweep {submission.id}: {_format_status(submission)}")
        show_points(submission.jobs, get_labels)
        return
    print_heading(f"Job {submission.id}: {_format_status(submission)}")
    times = {
        "Created": submission.created_at,
        "Started": submission.started_at,
        "Finished": submission.finished_at,
    }
    fields = {
        "Name": submission.name,
        "Algorithm": submission.algorithm,
        "Game": submission.game,
        "Tags": ", ".join(submission.tags),
        "Runs": f"{submission.runs:,}",
        "Steps": f"{submission.steps:,}",
        "Sweep": submission.sweep_id,
        "Extends": submission.extended_from,
        **{
            event: f"{time.astimezone():%Y-%m-%d %H:%M:%S}" for event, time in times.items() if time
        },
        **format_summary(submission.summary, _get_payoff_scale(submission, get_labels)),
    }
    print_table([name, value] for name, value in fields.items() if value)
    if submission.error:
        print_line(submission.error)


def _format_status(submission: Job | SweepState) -> str:
    return (
        f"running {submission.progress:.0%}"
        if submission.status == "running"
        else submission.status
    )
