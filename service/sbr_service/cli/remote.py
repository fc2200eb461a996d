"""Commands that call the server in SBR_URL, with the key in SBR_API_KEY."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sbr_core.execution.status import Status
from sbr_service.cli import options
from sbr_service.cli.options import (
    AsJson,
    Band,
    IdempotencyKey,
    LogX,
    LogY,
    Metric,
    OutputOptions,
    SubmissionId,
    Wait,
    Workers,
)
lazy from sbr_core import InvalidInput, plots
lazy from sbr_core.sweeps import Sweep
lazy from sbr_service.cli import files, local_runner, remote_results, reports, terminal
lazy from sbr_service.presentation.experiment_builder import parse_count

SubmissionIds = Annotated[list[str], Argument(help="Ids of jobs or sweeps.")]
IdOrFile = Annotated[str, Argument(help="An id, or a .sbr file that --save wrote.")]


@options.add_experiment_options
@options.add_output_options
def submit_experiment(
    spec: options.ExperimentOrSweep,
    output: OutputOptions,
    wait: Wait = False,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Queue an experiment or a sweep on the server, and print its id."""
    is_sweep = isinstance(spec, Sweep)
    files.check_output_options(output, is_sweep=is_sweep)
    with remote_results.connect() as client:
        submit = client.submit_sweep if is_sweep else client.submit
        submission = submit(dict(spec), idempotency_key=idempotency_key)
        remote_results.show_submission(client, submission, output, wait)


@options.add_output_options
def extend_job(
    id: IdOrFile,
    steps: Annotated[str, Option(metavar="N", help="The new total of steps per run.")],
    output: OutputOptions,
    wait: Wait = False,
    idempotency_key: IdempotencyKey = None,
    workers: Workers = None,
) -> None:
    """Continue a finished job, or a saved result, to more steps."""
    files.check_output_options(output, is_sweep=False)
    if _is_result_file(id):
        local_runner.extend_saved_result(Path(id), parse_count(steps), output, workers)
        return
    with remote_results.connect() as client:
        job = client.extend_job(id, parse_count(steps), idempotency_key=idempotency_key)
        remote_results.show_submission(client, job, output, wait)


def _is_result_file(argument: str) -> bool:
    return argument.lower().endswith(options.RESULT_SUFFIX)


def list_jobs(
    status: Annotated[Status | None, Option(help="Only jobs with this status.")] = None,
    tag: Annotated[str | None, Option(metavar="TEXT", help="Only jobs with this tag.")] = None,
    search: Annotated[
        str | None, Option(metavar="TEXT", help="Only jobs with this text in the name or a tag.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="Maximum number of jobs.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the server's jobs, newest first."""
    with remote_results.connect() as client:
        jobs = list(islice(client.jobs(status=status, tag=tag, search=search), limit))
        if as_json:
            terminal.print_json({"items": jobs})
        else:
            reports.show_jobs(jobs, client.labels)


def show_status(id: SubmissionId, as_json: AsJson = False) -> None:
    """Show the status and progress of a job or a sweep."""
    with remote_results.connect() as client:
        submission = remote_results.fetch_submission(client, id)
        if as_json:
            terminal.print_json(submission)
        else:
            reports.show_status(submission, client.labels)


@options.add_output_options
def show_result(id: IdOrFile, output: OutputOptions) -> None:
    """Wait for a job or a sweep and print its result, or print a saved one."""
    if _is_result_file(id):
        local_runner.show_saved_result(Path(id), output)
        return
    with remote_results.connect() as client:
        submission = remote_results.fetch_submission(client, id)
        remote_results.wait_and_show_result(client, submission, output)


def plot_trajectories(
    ids: SubmissionIds,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            callback=options.check_image_path,
            help=".png or .svg.",
        ),
    ],
    metric: Metric = "nash_gap",
    log_x: LogX = False,
    log_y: LogY = False,
    band: Band = "std",
    simplex: Annotated[
        bool, Option("--simplex", help="Plot one job's first run on the simplex instead.")
    ] = False,
) -> None:
    """Plot the current learning curves of jobs or sweeps on one chart."""
    if simplex and len(ids) > 1:
        raise InvalidInput("", f"--simplex requires exactly 1 job id, not {len(ids)}")
    with remote_results.connect() as client:
        if simplex:
            figure = plots.simplex_path(client.trajectory(ids[0], 0), client.labels(ids[0]).actions)
        else:
            trajectories = remote_results.fetch_trajectories(client, ids)
            figure = plots.learning_curves(trajectories, metric, log_x, log_y, band=band)
    files.save_figure(output, figure)


def cancel_submissions(ids: SubmissionIds) -> None:
    """Cancel jobs or sweeps, and keep their checkpoints."""
    with remote_results.connect() as client:
        for id in ids:
            submission = client.cancel(remote_results.fetch_submission(client, id))
            terminal.print_line(f"{id} {submission.status}")


def delete_submissions(ids: SubmissionIds) -> None:
    """Delete jobs or sweeps, with their data."""
    with remote_results.connect() as client:
        for id in ids:
            client.delete(remote_results.fetch_submission(client, id))
            terminal.print_line(f"{id} deleted")


COMMANDS: dict[str, Callable[..., None]] = {
    "submit": submit_experiment,
    "extend": extend_job,
    "jobs": list_jobs,
    "status": show_status,
    "result": show_result,
    "plot": plot_trajectories,
    "cancel": cancel_submissions,
    "delete": delete_submissions,
}
