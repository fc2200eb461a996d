"""Each job's page, and the actions on one job."""

from secrets import token_hex
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Header, Request, Response

from sbr_core.errors import InvalidInput
from sbr_core.schema.parsing import parse
from sbr_service.api.routes.common import ServiceDependency
from sbr_service.presentation.experiment_builder import parse_count
from sbr_service.schemas import ExtensionRequest, Job
from sbr_service.use_cases import jobs, submissions
from sbr_service.web import chart
from sbr_service.web.form_errors import format_field_error
from sbr_service.web.input_view import build_input_view
from sbr_service.web.rendering import PageRoute, redirect_to, render_page
from sbr_service.web.result_view import ResultOptions, build_result_view

router = APIRouter(route_class=PageRoute)


@router.get("/jobs/{id}")
def show_job(
    request: Request,
    service: ServiceDependency,
    id: str,
    chart_options: Annotated[chart.ChartOptions, Depends()],
    result_options: Annotated[ResultOptions, Depends()],
    live_parts_only: Annotated[bool, Header()] = False,
) -> Response:
    """Show the job `id`, with the parts that `chart_options` and `result_options` select.

    `live_parts_only` omits the sections that never change.
    """
    job = jobs.get_job(service, id)
    has_result = job.status == "succeeded"
    return render_page(
        request,
        "job.html",
        job=job,
        chart_options=chart_options,
        result_options=result_options,
        chart=chart.build_chart(service, {job.algorithm: id}, chart_options),
        result=build_result_view(service, id, result_options) if has_result else None,
        # Reading them loads the whole game.
        inputs=None if live_parts_only else build_input_view(service, id),
    )


@router.get("/jobs/{id}/extend")
def show_extension_form(request: Request, service: ServiceDependency, id: str) -> Response:
    job = jobs.get_job(service, id)
    return _render_extension_form(request, job, f"{2 * job.steps:,}")


@router.post("/jobs/{id}/extend")
def extend_job(
    request: Request,
    service: ServiceDependency,
    id: str,
    steps: Annotated[str, Form()] = "",
    token: Annotated[str, Form()] = "",
) -> Response:
    """Extend the job `id` to `steps` in all. A repeat with the same `token` makes no second job."""
    try:
        step_count = parse(ExtensionRequest, {"steps": parse_count(steps)}).steps
        key = f"dashboard {token} {step_count}" if token else None
        job = submissions.extend_job(service, id, step_count, key)
    except InvalidInput as error:
        message = format_field_error("Total steps", error.problems[0].detail)
        return _render_extension_form(request, jobs.get_job(service, id), steps, message)
    return redirect_to(request, f"/jobs/{job.id}")


@router.post("/jobs/{id}/cancel")
def cancel_job(request: Request, service: ServiceDependency, id: str) -> Response:
    return redirect_to(request, f"/jobs/{jobs.cancel_job(service, id).id}")


@router.post("/jobs/{id}/delete")
def delete_job(request: Request, service: ServiceDependency, id: str) -> Response:
    jobs.delete_job(service, id)
    return redirect_to(request, "/")


def _render_extension_form(request: Request, job: Job, steps: str, error: str = "") -> Response:
    return render_page(
        request,
        "extend.html",
        422 if error else 200,
        job=job,
        fields={"steps": steps},
        errors={"steps": [error]} if error else {},
        token=token_hex(16),
    )
