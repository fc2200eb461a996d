"""Fetches jobs and sweeps from a server, waits for them, and prints their results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from typer import Exit

from sbr_core.errors import SbrError
from sbr_core.schema.messages import quote_text
from sbr_core.trajectory import Trajectory
from sbr_service.cli import files, reports
from sbr_service.cli.options import OutputOptions
from sbr_service.cli.terminal import print_json, print_line, print_status, show_progress
from sbr_service.client import Client, ServiceError, Unreachable
from sbr_service.presentation import formatting
from sbr_service.presentation.legends import deduplicate_names, format_point_names
from sbr_service.schemas import Job, SweepState


@contextmanager
def connect() -> Iterator[Client]:
    """Yield a `Client`, and add the remedy to its connection and authentication errors."""
    try:
        with Client() as client:
            yield client
    except Unreachable as error:
        raise SbrError(f"{error}. Start a server with `sbr serve`, or set SBR_URL") from None
    except ServiceError as error:
        if error.status == 401:
            raise SbrError(f"{client.url} needs a valid key in SBR_API_KEY") from None
        raise


def fetch_submission(client: Client, submission_id: str) -> Job | SweepState:
    """Fetch the job or sweep with `submission_id` through `client`, or raise `SbrError`."""
    for fetch in client.job, client.sweep:
        try:
            return fetch(submission_id)
        except ServiceError as error:
            if error.status != 404:
                raise
    raise SbrError(f"{client.url} has no job or sweep {quote_text(submission_id)}")


def show_submission(
    client: Client, submission: Job | SweepState, output: OutputOptions, wait: bool
) -> None:
    """Print the id of a new `submission`, or its result if `wait` is set or `output` has files."""
    collection = "sweeps" if isinstance(submission, SweepState) else "jobs"
    print_status(f"Dashboard: {client.url}/{collection}/{submission.id}")
    if wait or output.has_files:
        wait_and_show_result(client, submission, output)
    elif output.as_json:
        print_json(submission)
    else:
        print_line(submission.id)


def wait_and_show_result(
    client: Client, submission: Job | SweepState, output: OutputOptions
) -> None:
    """Wait for `submission` through `client`, and write its `output`."""
    files.check_output_options(output, is_sweep=isinstance(submission, SweepState))
    interrupt_message = f"The server is still running it. To cancel it: sbr cancel {submission.id}"
    with show_progress(submission.name or submission.id, interrupt_message) as on_progress:
        submission = client.wait(submission, on_progress=on_progress)
    # Save first: a cancelled job has curves, but fetching its result raises.
    files.save_with(partial(client.save_curves, submission), output.curves)
    if isinstance(submission, SweepState):
        if output.table:
            files.save_table(output.table, submission.jobs)
        if output.as_json:
            print_json(submission)
        else:
            reports.show_points(submission.jobs, client.labels)
        raise Exit(submission.status != "succeeded")
    if output.trajectory:
        files.save_trajectory(output.trajectory, client.trajectory(submission))
    result = client.result(submission, whole=bool(output.save))
    files.save_with(result.save, output.save)
    if output.as_json:
        print_json(result)
    else:
        reports.show_result(result, client.labels(submission), output)


def fetch_trajectories(client: Client, submission_ids: Sequence[str]) -> dict[str, Trajectory]:
    """Fetch through `client` the trajectory of each job in `submission_ids`, by unique name."""
    names: list[str] = []
    jobs: list[Job] = []
    for submission in (fetch_submission(client, submission_id) for submission_id in submission_ids):
        if isinstance(submission, SweepState):
            names += format_point_names([job.parameters for job in submission.jobs])
            jobs += submission.jobs
        else:
            names.append(formatting.format_job_title(submission))
            jobs.append(submission)
    return dict(zip(deduplicate_names(names), map(client.trajectory, jobs), strict=True))
