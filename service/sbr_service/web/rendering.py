"""Renders templates and errors as HTML responses."""

import re
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from sbr_core.errors import SbrError
from sbr_core.execution.result import get_product_version
from sbr_core.schema.messages import format_metric_title
from sbr_service.api.problems import handle_exception
from sbr_service.presentation import formatting, solutions
from sbr_service.presentation.catalog import get_summary_sentence, list_parameters
from sbr_service.schemas import ProblemDocument

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Going back after signing out must not show a stored page.
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _format_age(timestamp: datetime) -> str:
    seconds = (datetime.now(UTC) - timestamp).total_seconds()
    for unit_seconds, unit in (86_400, "day"), (3600, "hour"), (60, "minute"):
        if seconds >= unit_seconds:
            return f"{formatting.format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    format_age=_format_age,
    format_count=formatting.format_count,
    format_equilibrium_count=solutions.format_equilibrium_count,
    format_job_title=formatting.format_job_title,
    format_metric_title=format_metric_title,
    format_number=formatting.format_number,
    format_support=solutions.format_support,
    get_summary_sentence=get_summary_sentence,
    list_parameters=list_parameters,
)


def render_page(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    """Render `template` with the variables in `context`, as a `status` response to `request`."""

    def build_link(**changes: Any) -> str:
        """Return this page's query string with `changes` applied. None removes a parameter."""
        unchanged = [item for item in request.query_params.multi_items() if item[0] not in changes]
        return "?" + urlencode(
            unchanged + [item for item in changes.items() if item[1] is not None]
        )

    html = _templates.get_template(template).render(
        root=get_root_path(request),
        build_link=build_link,
        has_keys=bool(request.app.state.service.settings.api_keys),
        version=get_product_version(),
        **context,
    )
    return HTMLResponse(html.encode(errors="replace"), status, PAGE_HEADERS)


def get_root_path(request: Request) -> str:
    """Return the path prefix under which `request` reached the service, or an empty string."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def redirect_to(request: Request, path: str) -> Response:
    """Return a 303 redirect of `request` to `path` under the path prefix.

    A `path` that is not on this server leads to the job list.
    """
    # Browsers read `//name` and `/\name` as another site.
    local_path = path if re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/"
    # It has no scheme or host, which a proxy may have changed.
    return RedirectResponse(get_root_path(request) + local_path, HTTPStatus.SEE_OTHER)


async def build_problem_document(request: Request, error: Exception) -> ProblemDocument:
    """Return the problem document that the API would send for `error` in `request`."""
    return ProblemDocument.model_validate_json(bytes((await handle_exception(request, error)).body))


class PageRoute(APIRoute):
    """A route that renders its errors as HTML pages."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_error_page(request: Request) -> Response:
            try:
                return await handle(request)
            except (SbrError, HTTPException, RequestValidationError) as error:
                problem = await build_problem_document(request, error)
                return render_page(request, "error.html", problem.status, problem=problem)

        return handle_with_error_page
