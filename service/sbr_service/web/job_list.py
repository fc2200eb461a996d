"""The list of jobs and sweeps, and the actions on a selection of them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from sbr_service.api.routes.common import Cursor, Search, ServiceDependency, StatusFilter, Tag
from sbr_service.presentation.summaries import format_metric
from sbr_service.schemas import Job
from sbr_service.service import Service
from sbr_service.use_cases import jobs, sweeps
from sbr_service.web.job_settings import get_payoff_scale
from sbr_service.web.rendering import PageRoute, redirect_to, render_page
from sbr_worker.store import NotFound

ROWS_PER_PAGE = 50
MAX_SELECTION_SIZE = 10_000
ACTIONS: dict[str, dict[str, Callable[[Service, str], object]]] = {
    "cancel": {"job": jobs.cancel_job, "sweep": sweeps.cancel_sweep},
    "delete": {"job": jobs.delete_job, "sweep": sweeps.delete_sweep},
}

router = APIRouter(route_class=PageRoute)


@router.get("/")
def show_job_list(
    request: Request,
    service: ServiceDependency,
    status: StatusFilter = None,
    tag: Tag = None,
    search: Search = None,
    cursor: Cursor = None,
) -> Response:
    """Show the jobs and sweeps after `cursor`, filtered by `status`, `tag` and `search`."""
    search = search.strip() if search else None
    page = jobs.list_submissions(service, status, tag, ROWS_PER_PAGE, cursor, search)
    gaps = {
        job.id: format_metric(job.summary, "nash_gap", get_payoff_scale(service, job))
        for job in page.items
        if isinstance(job, Job)
    }
    filters = {"status": status, "tag": tag, "search": search, "cursor": cursor}
    return render_page(request, "jobs.html", page=page, gaps=gaps, **filters)


@router.post("/selection/{action}")
async def apply_to_selection(
    request: Request,
    service: ServiceDependency,
    action: Literal["cancel", "delete"],
    next: str = "/",
) -> Response:
    """Apply `action` to each `job` and `sweep` in the form, and redirect to the path `next`."""
    form = await request.form(max_files=0, max_fields=MAX_SELECTION_SIZE)

    def apply_action() -> None:
        for kind, use_case in ACTIONS[action].items():
            for id in form.getlist(kind):
                with suppress(NotFound):  # It was deleted after it was selected.
                    use_case(service, str(id))

    await run_in_threadpool(apply_action)
    return redirect_to(request, next)
