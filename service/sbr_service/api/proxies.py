"""Serving behind a reverse proxy, which may remove a path prefix and terminate TLS."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def get_route_path(scope: Scope) -> str:
    """Return the path of the request `scope` without `SBR_ROOT_PATH`."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


class LocationMiddleware:
    """Makes each `Location` of `app` an absolute path that includes the prefix.

    The client then keeps its own scheme and host, so no forwarded header has to be trusted.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_location(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if location := headers.get("location"):
                    # Redirects have the prefix already. One for a trailing slash is a full URL.
                    is_redirect = 300 <= message["status"] < 400
                    prefix = "" if is_redirect else scope.get("root_path", "")
                    headers["location"] = prefix + re.sub(r"^https?://[^/]*/+", "/", location)
            await send(message)

        await self.app(scope, receive, send_with_location)
