"""Routes that submit, extend, poll, cancel and delete jobs."""

from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from sbr_service.api.problems import describe_errors
from sbr_service.api.routes.common import (
    Cursor,
    Limit,
    Prefer,
    Search,
    ServiceDependency,
    StatusFilter,
    Tag,
    get_long_poller,
    get_service,
    parse_wait_seconds,
    receive_body,
)
from sbr_service.api.routes.responses import build_json_response
from sbr_service.api.routes.submission_options import describe_submission, read_submission_options
from sbr_service.api.threads import run_in_thread
from sbr_service.offload import sizing
from sbr_service.schemas import ExtensionRequest, Job, JobPage
from sbr_service.use_cases import jobs, submissions
from sbr_service.use_cases.request_parsing import parse_body
from sbr_worker.store import NotFound

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post(
    "",
    operation_id="submit_job",
    status_code=202,
    response_model=Job,
    responses=describe_errors(409, 429),
    openapi_extra=describe_submission("Experiment"),
)
async def submit_job(request: Request) -> Response:
    """Validate an experiment and queue it. The job is committed before the response is sent."""
    service, options = get_service(request), read_submission_options(request)
    async with receive_body(request) as body:
        job = await run_in_thread(
            submissions.submit_job, service, body, options.idempotency_key, options.webhook_url
        )
    return await _build_accepted_response(request, job, options.prefer)


@router.post(
    "/{id}/extend",
    operation_id="extend_job",
    status_code=202,
    response_model=Job,
    responses=describe_errors(409, 429),
    openapi_extra=describe_submission("ExtensionRequest"),
)
async def extend_job(request: Request, id: str) -> Response:
    """Queue a new job that continues the succeeded job `id` to a larger total of `steps`."""
    service, options = get_service(request), read_submission_options(request)
    async with receive_body(request) as body:
        if sizing.is_large_body(body):
            raise HTTPException(413, 'the body must be only {"steps": TOTAL}')
        steps = parse_body(ExtensionRequest, body, service.settings).steps
    job = await run_in_thread(
        submissions.extend_job, service, id, steps, options.idempotency_key, options.webhook_url
    )
    return await _build_accepted_response(request, job, options.prefer)


async def _build_accepted_response(request: Request, job: Job, prefer: str) -> Response:
    with suppress(NotFound):  # A 404 would hide that the submission was accepted.
        job = await get_long_poller(request).wait_for_job(job, parse_wait_seconds(prefer))
    return build_json_response(job, 202, f"{router.prefix}/{job.id}")


@router.get("", operation_id="list_jobs", response_model=JobPage)
def list_jobs(
    service: ServiceDependency,
    status: StatusFilter = None,
    tag: Tag = None,
    search: Search = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """List up to `limit` jobs after `cursor`, newest first, by `status`, `tag` and `search`."""
    return build_json_response(jobs.list_jobs(service, status, tag, limit, cursor, search))


@router.get("/{id}", operation_id="get_job", response_model=Job)
async def get_job(request: Request, id: str, prefer: Prefer = "") -> Response:
    """Get the status and progress of the job `id`, and its summary once it has succeeded."""
    job = await run_in_thread(jobs.get_job, get_service(request), id)
    return build_json_response(
        await get_long_poller(request).wait_for_job(job, parse_wait_seconds(prefer))
    )


def _get_path_job(service: ServiceDependency, id: str) -> Job:
    return jobs.get_job(service, id)


@router.get("/{id}/events", operation_id="follow_job", response_class=EventSourceResponse)
async def stream_job_events(
    request: Request, job: Annotated[Job, Depends(_get_path_job)]
) -> AsyncIterable[ServerSentEvent]:
    """Stream the job as server-sent events: `progress` now and at each change, then `end`."""
    async for update in get_long_poller(request).stream_job_updates(job):
        yield ServerSentEvent(event="end" if update.is_finished else "progress", data=update)


@router.post("/{id}/cancel", operation_id="cancel_job", response_model=Job)
def cancel_job(service: ServiceDependency, id: str) -> Response:
    """Cancel the job `id` and keep its checkpoints. A finished job is unchanged."""
    return build_json_response(jobs.cancel_job(service, id))


@router.delete("/{id}", operation_id="delete_job", status_code=204)
def delete_job(service: ServiceDependency, id: str) -> None:
    """Delete the job `id` and its data, stopping it if it is running."""
    jobs.delete_job(service, id)
