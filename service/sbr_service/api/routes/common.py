"""Parameters and body readers that the routes share."""

import io
import re
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query, Request
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool

from sbr_core.execution.status import Status
from sbr_service.api.long_polling import LongPoller
from sbr_service.api.routes.responses import JSON
from sbr_service.offload.sizing import MAX_INLINE_GAME_SIZE
from sbr_service.service import Service
from sbr_service.use_cases.request_parsing import RequestBody

MAX_WAIT_SECONDS = 60
# A larger body of any format is parsed in the process pool.
MAX_BUFFERED_BODY_BYTES = MAX_INLINE_GAME_SIZE
PRINTABLE_ASCII_PATTERN = r"^[ -~]+$"


def get_service(request: Request) -> Service:
    """Return the service of the application that received `request`."""
    service: Service = request.app.state.service
    return service


async def _provide_service(request: Request) -> Service:
    # FastAPI would run a synchronous dependency in another thread.
    return get_service(request)


def get_long_poller(request: Request) -> LongPoller:
    """Return the long poller of the application that received `request`."""
    long_poller: LongPoller = request.app.state.long_poller
    return long_poller


ServiceDependency = Annotated[Service, Depends(_provide_service)]
# Forms and URL templates send `tag=` for no tag.
_EMPTY_AS_NONE = BeforeValidator(lambda text: text or None)
Limit = Annotated[int, Query(ge=1, le=1000, description="The maximum items per page.")]
Cursor = Annotated[
    str | None, Query(description="The previous page's `next_cursor`."), _EMPTY_AS_NONE
]
Tag = Annotated[str | None, Query(max_length=200), _EMPTY_AS_NONE]
Search = Annotated[
    str | None,
    Query(max_length=200, description="Text that the name or a tag contains, in any letter case."),
    _EMPTY_AS_NONE,
]
WebhookUrl = Annotated[
    str | None,
    Query(max_length=2000, description="Receives a signed POST when the submission has finished."),
    _EMPTY_AS_NONE,
]
StatusFilter = Annotated[Status | None, Query(), _EMPTY_AS_NONE]
Prefer = Annotated[
    str,
    Header(
        description=f"`wait=SECONDS` waits up to {MAX_WAIT_SECONDS} s for a terminal status.",
        examples=["wait=30"],
    ),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        max_length=255,
        pattern=PRINTABLE_ASCII_PATTERN,
        description="A retry with this key returns the same submission; another body gets a 409.",
    ),
]


def parse_wait_seconds(prefer: str) -> float:
    """Return the wait in the header value `prefer`, or 0. RFC 7240 ignores invalid values."""
    match = re.search(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+\.?[0-9]*)', prefer, re.IGNORECASE)
    return min(float(match[1]), MAX_WAIT_SECONDS) if match else 0


def require_media_type(request: Request, accepted: Collection[str]) -> str:
    """Return the media type of `request`, or raise a 415 if it is not in `accepted`."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in accepted:
        raise HTTPException(415, f"send the header Content-Type: {' or '.join(accepted)}")
    return media_type


@asynccontextmanager
async def receive_body(
    request: Request, media_types: Collection[str] = (JSON,)
) -> AsyncIterator[RequestBody]:
    """Yield the body of `request`, or raise a 415 if its media type is not in `media_types`."""
    require_media_type(request, media_types)
    with ExitStack() as stack:
        buffer, file = io.BytesIO(), None
        async for chunk in request.stream():
            buffer.write(chunk)
            if buffer.tell() > MAX_BUFFERED_BODY_BYTES:
                file = file or stack.enter_context(NamedTemporaryFile(prefix="sbr-"))
                await run_in_threadpool(file.write, buffer.getvalue())
                buffer = io.BytesIO()
        if file:
            await run_in_threadpool(file.write, buffer.getvalue())
            file.flush()
        yield Path(file.name) if file else buffer.getvalue()
