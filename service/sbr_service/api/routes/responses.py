"""Builds JSON, file and streamed responses."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from sbr_service.schemas import Submission

JSON = "application/json"
MEDIA_TYPES = {
    "json": JSON,
    "csv": "text/csv",
    "efg": "application/x-efg",
    "nfg": "application/x-nfg",
    "npz": "application/x-npz",
    "png": "image/png",
    "sbr": "application/zip",
    "svg": "image/svg+xml",
}
BYTES_PER_RESPONSE_CHUNK = 1 << 20


def build_json_response(
    model: BaseModel, status: int = 200, location: str | None = None
) -> Response:
    """Return `model` as JSON, with `status` and an optional `location` header.

    Given the model itself, FastAPI would validate it again in another thread.
    """
    is_finished = not isinstance(model, Submission) or model.is_finished
    return build_polled_response(model.model_dump_json().encode(), is_finished, status, location)


def build_polled_response(
    content: bytes, is_finished: bool, status: int = 200, location: str | None = None
) -> Response:
    """Like `build_json_response`, for JSON `content`. It has `Retry-After` unless `is_finished`."""
    headers = {"Location": location} if location else {}
    return Response(
        content, status, headers if is_finished else headers | {"Retry-After": "1"}, JSON
    )


def build_file_response(
    content: bytes | Iterator[bytes], format: str = "json", name: str | None = None
) -> Response:
    """Return `content` with the media type of `format`, as an attachment if it has a `name`.

    JSON is never an attachment. This blocks until the first chunk is complete, so that an error
    before that gets its own status code. A later error aborts the connection.
    """
    headers = {"X-Content-Type-Options": "nosniff"}
    if name and format != "json":
        headers["Content-Disposition"] = f'attachment; filename="{name}.{format}"'
    if not isinstance(content, bytes):
        pieces, content = content, _read_chunk(content)
        if len(content) >= BYTES_PER_RESPONSE_CHUNK:
            return _ClosingResponse(_iterate_chunks(content, pieces), headers, MEDIA_TYPES[format])
    return Response(content, 200, headers, MEDIA_TYPES[format])


class _ClosingResponse(StreamingResponse):
    """Closes `chunks` when the client disconnects too, which stops the work that produces them."""

    def __init__(self, chunks: Generator[bytes], headers: dict[str, str], media_type: str) -> None:
        super().__init__(chunks, 200, headers, media_type)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._chunks):
            await super().__call__(scope, receive, send)


def _iterate_chunks(chunk: bytes, pieces: Iterator[bytes]) -> Generator[bytes]:
    while chunk:
        yield chunk
        chunk = _read_chunk(pieces)


def _read_chunk(pieces: Iterator[bytes]) -> bytes:
    chunk = io.BytesIO()
    for piece in pieces:
        chunk.write(piece)
        if chunk.tell() >= BYTES_PER_RESPONSE_CHUNK:
            break
    return chunk.getvalue()
