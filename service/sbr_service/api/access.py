"""Access control: Host and Origin checks, and API keys as bearer tokens or session cookies."""

import hmac
import ipaddress
import re
import time
from secrets import token_hex

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sbr_service.api.problems import build_problem_response
from sbr_service.api.proxies import get_route_path
from sbr_service.service import Service
from sbr_service.settings import ServiceSettings
from sbr_worker.store import Unavailable

SESSION_COOKIE = "sbr_session"
SESSION_SECONDS = 7 * 24 * 3600
SIGN_IN_PATH = "/sign-in"
PROBE_PATHS = frozenset({"/healthz", "/readyz"})
PUBLIC_PATHS = PROBE_PATHS | {"/openapi.json", "/docs", SIGN_IN_PATH}
PUBLIC_PATH_PREFIXES = ("/docs/", "/static/")
SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})


class AccessMiddleware:
    """Rejects the requests that the settings of `service` do not allow, before they reach `app`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        settings = service.settings
        self.app = app
        self.sessions = service.store.sessions
        self.keys = _get_api_keys(settings)
        self.allowed_hosts = {_parse_host_name(host) for host in settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            rejection = (
                await self._check_access(Request(scope)) if scope["type"] == "http" else None
            )
        except Unavailable as error:
            rejection = build_problem_response(503, str(error))
        await (rejection or self.app)(scope, receive, send)

    async def _check_access(self, request: Request) -> Response | None:
        if request.method not in SAFE_METHODS and _is_cross_site(request):
            return build_problem_response(
                403, "cross-site writes are forbidden: Origin must match Host"
            )
        path, root_path = get_route_path(request.scope), request.scope.get("root_path", "")
        if path in PROBE_PATHS:  # orchestrators address a process by its IP address
            return None
        if not self.keys:
            # DNS rebinding can point a site's name at this machine, but `Host` still shows it.
            host_name = _parse_host_name(request.headers.get("host", ""))
            if host_name in self.allowed_hosts or is_loopback(host_name):
                return None
            detail = "with no SBR_API_KEYS, Host must be a loopback name or in SBR_ALLOWED_HOSTS"
            return build_problem_response(403, detail)
        if (
            path in PUBLIC_PATHS
            or path.startswith(PUBLIC_PATH_PREFIXES)
            or await self._is_authenticated(request)
        ):
            return None
        is_page = "text/html" in request.headers.get("accept", "") and not path.startswith("/v1/")
        if is_page and request.method in ("GET", "POST"):
            query = request.scope["query_string"].decode("latin-1")
            destination = root_path + (f"{path}?{query}" if query else path)
            if request.method == "POST":  # Return to the page that holds the form.
                referrer = request.headers.get("referer", "")
                destination = re.sub(r"^https?://[^/]*", "", referrer) or f"{root_path}/"
            sign_in_url = URL(root_path + SIGN_IN_PATH).include_query_params(next=destination)
            return RedirectResponse(sign_in_url, 303)
        detail = "send a valid key, as `Authorization: Bearer KEY`"
        return build_problem_response(401, detail, headers={"WWW-Authenticate": "Bearer"})

    async def _is_authenticated(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _is_valid_token(token.strip(), self.keys)
        cookie = request.cookies.get(SESSION_COOKIE, "")
        if _get_session_expiry(cookie, self.keys) is None:
            return False
        return not await run_in_threadpool(self.sessions.is_revoked, cookie)


def set_session_cookie(response: Response, request: Request, key: str) -> bool:
    """Set a session cookie on `response` to `request` if `key` is valid. Return whether it is.

    The cookie is signed with `key`, so revoking the key ends its sessions.
    """
    if not _is_valid_token(key, _get_api_keys(request.app.state.service.settings)):
        return False
    response.set_cookie(
        SESSION_COOKIE,
        _sign_session(key, f"{int(time.time()) + SESSION_SECONDS}.{token_hex(16)}"),
        max_age=SESSION_SECONDS,
        path=_get_cookie_path(request),
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return True


def end_session(response: Response, request: Request) -> None:
    """Revoke the session of `request` in every API process, and delete its cookie with `response`.

    This blocks, and may raise `Unavailable`.
    """
    service: Service = request.app.state.service
    cookie = request.cookies.get(SESSION_COOKIE, "")
    if expiry := _get_session_expiry(cookie, _get_api_keys(service.settings)):
        service.store.sessions.revoke(cookie, expiry)
    response.delete_cookie(
        SESSION_COOKIE, _get_cookie_path(request), httponly=True, samesite="strict"
    )


def is_loopback(host_name: str) -> bool:
    """Return whether `host_name` is a loopback address or a `localhost` name."""
    try:
        return ipaddress.ip_address(host_name).is_loopback
    except ValueError:
        return host_name == "localhost" or host_name.endswith(".localhost")


def _get_cookie_path(request: Request) -> str:
    """Other applications behind the same proxy must not receive the cookie."""
    return request.scope.get("root_path") or "/"


def _get_api_keys(settings: ServiceSettings) -> list[str]:
    return [key.get_secret_value() for key in settings.api_keys]


def _parse_host_name(host: str) -> str:
    return re.sub(r":\d*$", "", host.lower()).strip("[]").removesuffix(".")


def _is_cross_site(request: Request) -> bool:
    if (origin := request.headers.get("origin")) is None:
        return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return origin.partition("://")[2].lower() != request.headers.get("host", "?").lower()


def _sign_session(key: str, session: str) -> str:
    signature = hmac.digest(key.encode(), f"sbr session {session}".encode(), "sha256")
    return f"{session}.{signature.hex()}"


def _get_session_expiry(cookie: str, keys: list[str]) -> int | None:
    """Return when `cookie` expires, or None if it has expired or none of `keys` signed it."""
    session = re.match(r"([0-9]{1,12})\.[0-9a-f]{32}", cookie)
    if not session or int(session[1]) < time.time():
        return None
    is_signed = _is_valid_token(cookie, [_sign_session(key, session[0]) for key in keys])
    return int(session[1]) if is_signed else None


def _is_valid_token(token: str, secrets: list[str]) -> bool:
    return any(
        hmac.compare_digest(token.encode(errors="replace"), secret.encode()) for secret in secrets
    )
