"""Converts every error to an RFC 9457 problem document of bounded size."""

from collections.abc import Iterable, Iterator, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from sbr_core.errors import InvalidInput, MethodFailed, SbrError
from sbr_core.schema.messages import build_pointer, truncate_text
from sbr_service.api.proxies import get_route_path
from sbr_service.schemas import Cause, ProblemDocument
from sbr_worker.store import Conflict, NotFound, QueueFull, Unavailable

MEDIA_TYPE = "application/problem+json"
MAX_DOCUMENT_BYTES = 16_000
MAX_TEXT_LENGTH = 600
RETRY_AFTER_SECONDS = 2
STATUS_CODES = {NotFound: 404, Conflict: 409, QueueFull: 429, Unavailable: 503}


def build_problem_response(
    status: int, detail: str, causes: Iterable[Cause] = (), headers: Mapping[str, str] | None = None
) -> Response:
    """Return a problem document with `status`, `detail`, `headers` and the `causes` that fit."""
    errors = list(causes)
    while True:
        document = ProblemDocument(
            title=HTTPStatus(status).phrase,
            status=status,
            detail=truncate_text(detail, MAX_TEXT_LENGTH),
            errors=errors or None,
        )
        body = document.model_dump_json(exclude_none=True).encode()
        if len(body) <= MAX_DOCUMENT_BYTES:
            break
        errors.pop()
    retry_headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if status in (429, 503) else {}
    return Response(body, status, {**retry_headers, **(headers or {})}, MEDIA_TYPE)


def install_exception_handlers(app: FastAPI) -> None:
    """Make `app` respond to every exception with a problem document."""
    for error_type in (
        SbrError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(error_type, handle_exception)


def describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries for the error codes in `statuses`."""
    schema = {"$ref": "#/components/schemas/ProblemDocument"}
    return {
        status: {
            "description": HTTPStatus(status).phrase,
            "content": {MEDIA_TYPE: {"schema": schema}},
        }
        for status in statuses
    }


async def handle_exception(request: Request, error: Exception) -> Response:
    """Return the problem document for `error`, which was raised while handling `request`."""
    match error:
        case InvalidInput():
            return _build_validation_response([_build_cause(*item) for item in error.problems])
        case MethodFailed():
            return _build_validation_response([_build_cause("", str(error))])
        case RequestValidationError():
            return _build_validation_response(
                [_build_parameter_cause(item) for item in error.errors()]
            )
        case HTTPException(status_code=404):
            return build_problem_response(
                404, f"there is no route {request.scope['path']}; /docs lists them"
            )
        case HTTPException(status_code=405):
            allowed = ", ".join(_list_allowed_methods(request))
            return build_problem_response(
                405, f"this route takes {allowed}", headers={"Allow": allowed}
            )
        case HTTPException():
            return build_problem_response(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return build_problem_response(
                400, "the client disconnected before the body was complete"
            )
    for error_type, status in STATUS_CODES.items():
        if isinstance(error, error_type):
            return build_problem_response(status, str(error))
    # The message of an unexpected exception could contain secrets.
    detail = "the service failed; its log has the cause"
    return build_problem_response(500, str(error) if isinstance(error, SbrError) else detail)


def _list_allowed_methods(request: Request) -> Iterator[str]:
    """Yield the methods of all routes at this path. The router reports only the first route's."""
    for method in ("GET", "POST", "DELETE"):
        scope: dict[str, Any] = {
            "type": "http",
            "path": get_route_path(request.scope),
            "method": method,
            "headers": [],
        }
        if any(route.matches(dict(scope))[0] is Match.FULL for route in request.app.routes):
            yield method


def _build_cause(pointer: str, detail: str) -> Cause:
    return Cause(
        pointer=truncate_text(pointer, MAX_TEXT_LENGTH),
        detail=truncate_text(detail, MAX_TEXT_LENGTH),
    )


def _build_parameter_cause(error: Mapping[str, Any]) -> Cause:
    return _build_cause(build_pointer(error["loc"][:2][-1]), error["msg"].removeprefix("Input "))


def _build_validation_response(causes: list[Cause]) -> Response:
    first, *other_causes = causes
    detail = f"{first.pointer}: {first.detail}" if first.pointer else first.detail
    return build_problem_response(
        422, detail + (" (errors has more)" if other_causes else ""), causes
    )
