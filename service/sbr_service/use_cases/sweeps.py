"""Reads, exports, cancels and deletes sweeps."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic_core import to_json

from sbr_core.sweeps import stream_sweep_csv, table, table_csv
from sbr_service.offload import sizing
from sbr_service.schemas import SweepJob, SweepPage, SweepProgress, SweepState
from sbr_service.service import Service
from sbr_worker import store


class SweepDocument(NamedTuple):
    content: bytes
    """The JSON of a `SweepState`."""
    is_finished: bool


def get_sweep(service: Service, sweep_id: str) -> SweepState:
    """Return the current state of the sweep `sweep_id` and of its jobs."""
    return _to_sweep_state(service.store.sweeps.get(sweep_id))


def export_sweep(service: Service, sweep_id: str, include_jobs: bool = True) -> SweepDocument:
    """Return the sweep `sweep_id` as JSON. Without `include_jobs` it is small at any size."""
    sweep = service.store.sweeps.get_counts(sweep_id)
    if include_jobs and service.pool and sizing.is_large_sweep(sweep):
        return service.pool.call(export_sweep, sweep_id)
    state = get_sweep(service, sweep_id) if include_jobs else _to_sweep_state(sweep)
    return SweepDocument(state.model_dump_json().encode(), state.is_finished)


def list_sweeps(service: Service, limit: int = 50, cursor: str | None = None) -> SweepPage:
    """Return up to `limit` sweeps after `cursor`, newest first."""
    return SweepPage.model_validate(service.store.sweeps.list_page(limit=limit, cursor=cursor))


def export_table(service: Service, sweep_id: str, format: Literal["json", "csv"]) -> bytes:
    """Return a table in `format` with one row for each job of the sweep `sweep_id`."""
    if service.pool and sizing.is_large_sweep(service.store.sweeps.get_counts(sweep_id)):
        return service.pool.call(export_table, sweep_id, format)
    points = get_sweep(service, sweep_id).jobs
    return table_csv(points).encode() if format == "csv" else to_json(table(points))


def export_curves(service: Service, sweep_id: str) -> Iterator[bytes]:
    """Yield CSV with a row for each job of the sweep `sweep_id`, run, checkpoint and metric."""
    if service.pool:
        service.store.sweeps.get_counts(sweep_id)  # An unknown id should not start a process.
        return service.pool.stream(export_curves, sweep_id)
    sweep = service.store.sweeps.get(sweep_id)
    parameters = [sweep.parameters[job.id] for job in sweep.jobs]
    curves = (service.store.artifacts.iterate_curves(job.id) for job in sweep.jobs)
    return stream_sweep_csv(parameters, curves)


def cancel_sweep(service: Service, sweep_id: str) -> SweepProgress:
    """Cancel the unfinished jobs of the sweep `sweep_id`, and return it."""
    return SweepProgress.model_validate(service.store.sweeps.cancel(sweep_id))


def delete_sweep(service: Service, sweep_id: str) -> None:
    """Delete the sweep `sweep_id` and all its jobs."""
    service.store.sweeps.delete(sweep_id)


def _to_sweep_state(sweep: store.Sweep) -> SweepState:
    jobs = [SweepJob(**vars(job), parameters=sweep.parameters[job.id]) for job in sweep.jobs]
    return SweepState(**dict(SweepProgress.model_validate(sweep)), jobs=jobs)
