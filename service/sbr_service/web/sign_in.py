"""Exchanges an API key for a session cookie."""

from fastapi import APIRouter, Request, Response

from sbr_service.api import access
from sbr_service.api.routes.common import ServiceDependency
from sbr_service.web.rendering import PageRoute, get_root_path, redirect_to, render_page

router = APIRouter(route_class=PageRoute)


@router.get(access.SIGN_IN_PATH)
async def show_sign_in_form(request: Request, service: ServiceDependency) -> Response:
    if not service.settings.api_keys:
        return redirect_to(request, "/")
    return render_page(request, "sign_in.html", is_invalid_key=False)


@router.post(access.SIGN_IN_PATH)
async def sign_in(request: Request, next: str = "") -> Response:
    """Start a session for the form's `key`, and redirect to `next`, a path with its prefix."""
    form = await request.form(max_files=0, max_fields=1)
    response = redirect_to(request, next.removeprefix(get_root_path(request)))
    if access.set_session_cookie(response, request, str(form.get("key", "")).strip()):
        return response
    return render_page(request, "sign_in.html", 403, is_invalid_key=True)


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = redirect_to(request, access.SIGN_IN_PATH)
    access.end_session(response, request)
    return response
