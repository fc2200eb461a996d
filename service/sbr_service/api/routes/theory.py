"""The route for theory reports."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from sbr_core.schema.parsing import parse
from sbr_core.theory import TheoryOptions, TheoryReport
from sbr_service.api.openapi import describe_json_body
from sbr_service.api.routes.common import (
    ServiceDependency,
    receive_body,
)
from sbr_service.api.routes.responses import (
    build_json_response,
)
from sbr_service.use_cases import theory

router = APIRouter(prefix="/v1/theory", tags=["theory"])

_DEFAULT_OPTIONS = TheoryOptions()


@router.post(
    "",
    operation_id="report_theory",
    response_model=TheoryReport,
    openapi_extra=describe_json_body("Experiment"),
)
async def report_theory(
    request: Request,
    service: ServiceDependency,
    target_gap: float = _DEFAULT_OPTIONS.target_gap,
    mixing_accuracy: float = _DEFAULT_OPTIONS.mixing_accuracy,
) -> Response:
    """Apply the paper's theorems to an experiment. Nothing is run or stored.

    The report gives the steps that they require for `target_gap`, and the mixing time to
    `mixing_accuracy`.
    """
    options = parse(TheoryOptions, {"target_gap": target_gap, "mixing_accuracy": mixing_accuracy})
    async with receive_body(request) as body:
        report = await run_in_threadpool(theory.build_report, service, body, options)
    return build_json_response(report)
