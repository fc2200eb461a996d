"""Routes for sweeps: grids of jobs that are submitted together."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sbr_service.api.openapi import describe_file_response
from sbr_service.api.problems import describe_errors
from sbr_service.api.routes.common import (
    Cursor,
    Limit,
    Prefer,
    ServiceDependency,
    get_long_poller,
    parse_wait_seconds,
    receive_body,
)
from sbr_service.api.routes.responses import (
    MEDIA_TYPES,
    build_file_response,
    build_json_response,
    build_polled_response,
)
from sbr_service.api.routes.submission_options import describe_submission, read_submission_options
from sbr_service.api.shared_reads import SharedReader
from sbr_service.schemas import SweepPage, SweepState
from sbr_service.service import Service
from sbr_service.use_cases import submissions, sweeps
from sbr_worker.store import NotFound, Unavailable

router = APIRouter(prefix="/v1/sweeps", tags=["sweeps"])

IncludeJobs = Annotated[
    bool, Query(description="If false, `jobs` is empty, so the response is small at any size.")
]


async def _read_sweep(
    request: Request, service: Service, sweep_id: str, include_jobs: bool
) -> sweeps.SweepDocument:
    if not include_jobs:
        return await run_in_threadpool(sweeps.export_sweep, service, sweep_id, include_jobs)
    reader: SharedReader[sweeps.SweepDocument] = request.app.state.sweep_reader
    return await reader.read(sweep_id)


@router.post(
    "",
    operation_id="submit_sweep",
    status_code=202,
    response_model=SweepState,
    responses=describe_errors(409, 429),
    openapi_extra=describe_submission("Sweep"),
)
async def submit_sweep(
    request: Request,
    service: ServiceDependency,
    include_jobs: IncludeJobs = True,
) -> Response:
    """Queue one job for each point of a grid, atomically."""
    options = read_submission_options(request)
    async with receive_body(request) as body:
        sweep_id = await run_in_threadpool(
            submissions.submit_sweep, service, body, options.idempotency_key, options.webhook_url
        )
    sweep = await _read_sweep(request, service, sweep_id, include_jobs)
    if not sweep.is_finished and (wait_seconds := parse_wait_seconds(options.prefer)):
        await get_long_poller(request).wait_for_sweep(sweep_id, wait_seconds)
        with suppress(NotFound, Unavailable):  # An error would hide that it was accepted.
            sweep = await _read_sweep(request, service, sweep_id, include_jobs)
    return build_polled_response(*sweep, 202, f"{router.prefix}/{sweep_id}")


@router.get("", operation_id="list_sweeps", response_model=SweepPage)
def list_sweeps(service: ServiceDependency, limit: Limit = 50, cursor: Cursor = None) -> Response:
    """List up to `limit` sweeps after `cursor`, newest first, without their jobs."""
    return build_json_response(sweeps.list_sweeps(service, limit, cursor))


@router.get("/{id}", operation_id="get_sweep", response_model=SweepState)
async def get_sweep(
    request: Request,
    service: ServiceDependency,
    id: str,
    prefer: Prefer = "",
    include_jobs: IncludeJobs = True,
) -> Response:
    """Get the status of the sweep `id`, and each job's parameters and summary."""
    await get_long_poller(request).wait_for_sweep(id, parse_wait_seconds(prefer))
    return build_polled_response(*await _read_sweep(request, service, id, include_jobs))


@router.get(
    "/{id}/trajectory",
    operation_id="get_sweep_trajectory",
    response_class=Response,
    responses=describe_file_response(MEDIA_TYPES["csv"]),
)
def get_sweep_trajectory(
    service: ServiceDependency, id: str, format: Literal["csv"] = "csv"
) -> Response:
    """Get the checkpoints so far of the sweep `id`: a row for each job, run, step and metric."""
    return build_file_response(sweeps.export_curves(service, id), format, "sweep-trajectory")


@router.get(
    "/{id}/table",
    operation_id="get_sweep_table",
    response_model=list[dict[str, Any]],
    responses=describe_file_response(MEDIA_TYPES["csv"]),
)
def get_sweep_table(
    service: ServiceDependency, id: str, format: Literal["json", "csv"] = "json"
) -> Response:
    """Get the parameters, status and summary of each job of the sweep `id`, in `format`."""
    return build_file_response(sweeps.export_table(service, id, format), format, "sweep")


@router.post("/{id}/cancel", operation_id="cancel_sweep", response_model=SweepState)
async def cancel_sweep(
    request: Request, service: ServiceDependency, id: str, include_jobs: IncludeJobs = True
) -> Response:
    """Cancel every unfinished job of the sweep `id`."""
    await run_in_threadpool(sweeps.cancel_sweep, service, id)
    return build_polled_response(*await _read_sweep(request, service, id, include_jobs))


@router.delete("/{id}", operation_id="delete_sweep", status_code=204)
def delete_sweep(service: ServiceDependency, id: str) -> None:
    """Delete the sweep `id` and all its jobs."""
    sweeps.delete_sweep(service, id)
