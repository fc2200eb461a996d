"""Limits on request bodies, applied as they arrive."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sbr_service.api.access import PUBLIC_PATHS
from sbr_service.api.proxies import get_route_path
from sbr_service.offload.sizing import MAX_INLINE_TEXT_BYTES
from sbr_service.settings import ServiceSettings

MAX_CONCURRENT_FULL_BODIES = 4
# Public paths accept unauthenticated requests.
MAX_PUBLIC_BODY_BYTES = 8192
# A body that arrives more slowly could hold its memory indefinitely.
MIN_BYTES_PER_SECOND = 1000


class BodyLimitMiddleware:
    """Bounds each body's size and transfer rate, and the total size of all buffered bodies."""

    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self.app = app
        self.settings = settings
        self.buffered_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        content_length = int(Headers(scope=scope).get("content-length", 0))
        received_bytes, is_complete = 0, False
        timeout_seconds = self.settings.max_request_seconds

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, is_complete, timeout_seconds
            if is_complete:
                return await receive()
            self._check_size(get_route_path(scope), content_length)
            start_time = time.monotonic()
            message = await self._receive_with_timeout(receive, timeout_seconds)
            is_complete = not message.get("more_body")
            size = len(message.get("body", b""))
            timeout_seconds += size / MIN_BYTES_PER_SECOND - (time.monotonic() - start_time)
            timeout_seconds = min(timeout_seconds, self.settings.max_request_seconds)
            received_bytes += size
            self.buffered_bytes += size
            self._check_size(get_route_path(scope), received_bytes)
            return message

        try:
            await self.app(scope, receive_within_limits, send)
        finally:
            self.buffered_bytes -= received_bytes

    def _check_size(self, path: str, size: int) -> None:
        if path in PUBLIC_PATHS and size > MAX_PUBLIC_BODY_BYTES:
            raise HTTPException(413, f"this route takes at most {MAX_PUBLIC_BODY_BYTES:,} bytes")
        limit = self.settings.max_body_bytes
        if size > limit:
            detail = f"the body has at least {size:,} bytes, but max_body_bytes is {limit:,}"
            raise HTTPException(413, detail)
        if (
            size > MAX_INLINE_TEXT_BYTES
            and self.buffered_bytes > MAX_CONCURRENT_FULL_BODIES * limit
        ):
            raise HTTPException(503, "too many large uploads are in progress; try again shortly")

    async def _receive_with_timeout(self, receive: Receive, timeout_seconds: float) -> Message:
        try:
            async with asyncio.timeout(timeout_seconds):
                return await receive()
        except TimeoutError:
            seconds = self.settings.max_request_seconds
            detail = (
                f"the body stalled for longer than the limit max_request_seconds of {seconds:g}"
            )
            raise HTTPException(408, detail, {"Connection": "close"}) from None
