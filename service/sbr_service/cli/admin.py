"""Server administration commands."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from typer import Option

lazy from sbr_service import server
lazy from sbr_service.presentation.formatting import format_count
lazy from sbr_worker.celery import app as celery_app
lazy from sbr_worker.settings import Settings
lazy from sbr_worker.store import Store


def start_server(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[
        int | None, Option(min=0, help="Local workers, if no broker is set. Default: one per core.")
    ] = None,
) -> None:
    """Serve the API and the dashboard."""
    server.serve(host, port, workers)


def start_worker(
    workers: Annotated[
        int | None, Option(min=1, help="Concurrent shards. Default: one per core.")
    ] = None,
) -> None:
    """Run a Celery worker for the broker in SBR_BROKER_URL."""
    worker = celery_app.Worker(concurrency=workers, quiet=True)
    worker.start()
    raise SystemExit(worker.exitcode)


def prune_jobs(
    older_than_days: Annotated[
        float, Option(min=0, max=100_000, metavar="N", help="Minimum days since a job finished.")
    ],
    dry_run: Annotated[bool, Option("--dry-run", help="Count the jobs, and delete none.")] = False,
) -> None:
    """Delete old finished jobs from SBR_DATABASE_URL."""
    with Store(Settings.from_environment()) as store:
        job_count = store.maintenance.prune(timedelta(days=older_than_days), dry_run=dry_run)
    print("Would delete" if dry_run else "Deleted", format_count(job_count, "job"))


COMMANDS: dict[str, Callable[..., None]] = {
    "serve": start_server,
    "worker": start_worker,
    "prune": prune_jobs,
}
