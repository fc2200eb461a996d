"""Pages that show several jobs on one chart: a sweep's jobs, or a selection."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from sbr_core.errors import InvalidInput
from sbr_service.api.routes.common import ServiceDependency
from sbr_service.offload import sizing
from sbr_service.presentation.legends import format_point_names
from sbr_service.schemas import Job, SweepProgress
from sbr_service.service import Service
from sbr_service.use_cases import jobs, sweeps
from sbr_service.web.chart import ChartOptions
from sbr_service.web.comparison_view import TableOptions, build_comparison_view
from sbr_service.web.heat_map import build_heat_map
from sbr_service.web.job_settings import format_differences
from sbr_service.web.rendering import PageRoute, redirect_to, render_page
from sbr_worker.store import NotFound

MAX_COMPARED_JOBS = 200

router = APIRouter(route_class=PageRoute)
ChartDependency = Annotated[ChartOptions, Depends()]
TableDependency = Annotated[TableOptions, Depends()]
IdList = Annotated[list[str], Query(default_factory=list)]


@router.get("/compare")
def show_comparison(
    request: Request,
    service: ServiceDependency,
    chart_options: ChartDependency,
    table_options: TableDependency,
    job: IdList,
    sweep: IdList,
) -> Response:
    """Compare the jobs whose ids are in `job`, and those of the sweeps in `sweep`."""
    selected_jobs, missing_count = _load_selection(service, set(job), set(sweep))
    labels = format_differences(service, selected_jobs)
    jobs_by_label = dict(zip(labels, selected_jobs, strict=True))
    return render_page(
        request,
        "comparison.html",
        sweep=None,
        heat_map=None,
        missing_count=missing_count,
        chart_options=chart_options,
        table_options=table_options,
        view=build_comparison_view(service, jobs_by_label, table_options, chart_options),
    )


@router.get("/sweeps/{id}")
def show_sweep(
    request: Request,
    service: ServiceDependency,
    id: str,
    chart_options: ChartDependency,
    table_options: TableDependency,
) -> Response:
    """Compare the jobs of the sweep `id`."""
    return render_page(
        request,
        "comparison.html",
        missing_count=0,
        chart_options=chart_options,
        table_options=table_options,
        **_build_sweep_context(service, id, chart_options, table_options),
    )


@router.post("/sweeps/{id}/cancel")
def cancel_sweep(request: Request, service: ServiceDependency, id: str) -> Response:
    return redirect_to(request, f"/sweeps/{sweeps.cancel_sweep(service, id).id}")


@router.post("/sweeps/{id}/delete")
def delete_sweep(request: Request, service: ServiceDependency, id: str) -> Response:
    sweeps.delete_sweep(service, id)
    return redirect_to(request, "/")


def _load_selection(
    service: Service, job_ids: set[str], sweep_ids: set[str]
) -> tuple[list[Job], int]:
    """Return the selected jobs, oldest first, and the number of ids that no longer exist."""
    selected_jobs: dict[str, Job] = {}
    missing_count = len(job_ids) + len(sweep_ids)
    _check_job_count(missing_count)
    for id in job_ids:
        with suppress(NotFound):
            selected_jobs[id] = jobs.get_job(service, id)
            missing_count -= 1
    for id in sweep_ids:
        with suppress(NotFound):
            _check_job_count(sum(service.store.sweeps.get_counts(id).counts.values()))
            selected_jobs |= {job.id: job for job in sweeps.get_sweep(service, id).jobs}
            missing_count -= 1
        _check_job_count(len(selected_jobs))
    return [selected_jobs[id] for id in sorted(selected_jobs)], missing_count


def _check_job_count(job_count: int) -> None:
    if job_count > MAX_COMPARED_JOBS:
        detail = f"a comparison takes at most {MAX_COMPARED_JOBS} jobs, not {job_count:,}"
        raise InvalidInput("", f"{detail}; a sweep's own page shows any number")


def _build_sweep_context(
    service: Service, id: str, chart_options: ChartOptions, table_options: TableOptions
) -> dict[str, Any]:
    if service.pool and sizing.is_large_sweep(service.store.sweeps.get_counts(id)):
        return service.pool.call(_build_sweep_context, id, chart_options, table_options)
    sweep = sweeps.get_sweep(service, id)
    labels = format_point_names([job.parameters for job in sweep.jobs])
    jobs_by_label = dict(zip(labels, sweep.jobs, strict=True))
    has_one_game = len({job.game for job in sweep.jobs}) == 1
    return {
        "sweep": SweepProgress.model_validate(dict(sweep)),
        "game_job": sweep.jobs[0] if has_one_game else None,
        "view": build_comparison_view(service, jobs_by_label, table_options, chart_options),
        "heat_map": build_heat_map(service, sweep, chart_options.metric),
    }
