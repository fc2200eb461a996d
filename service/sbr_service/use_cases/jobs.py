"""Reads, cancels and deletes jobs."""

from sbr_core.execution.status import Status
from sbr_service.schemas import Job, JobPage, SubmissionPage, SweepProgress
from sbr_service.service import Service
from sbr_worker import store


def get_job(service: Service, job_id: str) -> Job:
    """Return the current state of the job `job_id`."""
    return Job.model_validate(service.store.jobs.get(job_id))


def list_jobs(
    service: Service,
    status: Status | None = None,
    tag: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
    search: str | None = None,
) -> JobPage:
    """Return up to `limit` jobs after `cursor`, newest first.

    They have `status` and `tag`, and a name or tag that contains `search` in any letter case.
    """
    job_filter = store.JobFilter(status, tag, search)
    return JobPage.model_validate(
        service.store.jobs.list_page(job_filter, limit=limit, cursor=cursor)
    )


def list_submissions(
    service: Service,
    status: Status | None = None,
    tag: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
    search: str | None = None,
) -> SubmissionPage:
    """Like `list_jobs`, but a sweep is one item, which is listed if any of its jobs matches."""
    page = service.store.sweeps.list_page_with_single_jobs(
        store.JobFilter(status, tag, search), limit=limit, cursor=cursor
    )
    items = [
        (Job if isinstance(item, store.Job) else SweepProgress).model_validate(item)
        for item in page.items
    ]
    return SubmissionPage(items=items, next_cursor=page.next_cursor)


def require_success(service: Service, job_id: str) -> None:
    """Raise `Conflict` unless the job `job_id` has succeeded."""
    job = service.store.jobs.get(job_id)
    if job.status == "failed":
        raise store.Conflict(f"the job failed: {job.error}")
    if job.status != "succeeded":
        raise store.Conflict(f"the job is {job.status}; its trajectory has the checkpoints so far")


def cancel_job(service: Service, job_id: str) -> Job:
    """Cancel the job `job_id` unless it has finished, and return it."""
    return Job.model_validate(service.store.jobs.cancel(job_id))


def delete_job(service: Service, job_id: str) -> None:
    """Delete the job `job_id` and its data, stopping it if it is running."""
    service.store.jobs.delete(job_id)
