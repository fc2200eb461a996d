"""HTTP with retries. Every request must be safe to repeat."""

import random
import time
from collections.abc import Iterator
from typing import IO, Any

import httpx
from pydantic import ValidationError

from sbr_core.errors import SbrError
from sbr_core.schema.messages import quote_text
from sbr_service.client.errors import RequestValidationError, ServiceError, Unreachable
from sbr_service.schemas import ProblemDocument

TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 3.0
# If a URL has never responded, a wrong URL is more likely than a server restart.
INITIAL_CONNECT_RETRY_SECONDS = 1.0


class Connection:
    """A connection pool that retries transient failures. `Client` documents the arguments."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float,
        retry_seconds: float,
        transport: httpx.BaseTransport | None,
    ) -> None:
        validate_header_value(api_key, "the API key")
        self.timeout = timeout
        self.retry_seconds = retry_seconds
        self._has_responded = False
        base_url = _parse_url(url)
        self.url = str(base_url.copy_with(userinfo=b"")).rstrip("/")
        self.http = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            transport=transport,
        )

    def request(
        self, method: str, path: str, *, wait: float = 0, stream: bool = False, **options: Any
    ) -> httpx.Response:
        """Send `method` to `path`. Return the response, or raise `ServiceError` or `Unreachable`.

        The server may delay the response for up to `wait` seconds, until the job or sweep
        finishes. If `stream`, the body is left unread. `options` go to httpx's `build_request`.
        """
        request = self.http.build_request(method, path, timeout=self.timeout + wait, **options)
        if wait:
            request.headers["Prefer"] = f"wait={wait:.3f}"
        first_failure_time, backoff = None, MIN_BACKOFF_SECONDS
        while True:
            retry_timeout, delay = self.retry_seconds, backoff * random.uniform(0.5, 1)
            try:
                response = self.http.send(request, stream=stream)
                self._has_responded = True
                if response.is_success:
                    return response
                failure: SbrError = _build_service_error(response)
                if response.status_code not in TRANSIENT_STATUSES:
                    raise failure
                if (retry_after := response.headers.get("retry-after", "")).isdecimal():
                    delay += int(retry_after)
            except httpx.TransportError as error:
                failure = Unreachable(f"no response from {self.url}: {error}")
                if isinstance(error, httpx.ConnectError) and not self._has_responded:
                    retry_timeout = min(retry_timeout, INITIAL_CONNECT_RETRY_SECONDS)
            first_failure_time = first_failure_time or time.monotonic()
            if time.monotonic() + delay > first_failure_time + retry_timeout:
                raise failure
            time.sleep(delay)
            backoff = min(2 * backoff, MAX_BACKOFF_SECONDS)

    def download(self, path: str, file: IO[bytes], **query: Any) -> None:
        """Write the response to `path` with `query` to `file`, starting again if it is cut off."""
        deadline = None
        while True:
            response = self.request("GET", path, stream=True, params=query)
            file.seek(0)
            file.truncate()
            try:
                return file.writelines(response.iter_bytes())
            except httpx.TransportError as error:
                deadline = deadline or time.monotonic() + self.retry_seconds
                if time.monotonic() >= deadline:
                    raise Unreachable(f"the response of {self.url} was cut off: {error}") from None
            finally:
                response.close()
            time.sleep(MIN_BACKOFF_SECONDS)

    def stream_events(self, path: str) -> Iterator[bytes]:
        """Yield the data of each server-sent event at `path`, reconnecting whenever it closes."""
        while True:
            response = self.request("GET", path, stream=True)
            try:
                # `iter_lines` also splits at Unicode's line separators, which a name may hold.
                partial_line = b""
                for chunk in response.iter_bytes():
                    *lines, partial_line = (partial_line + chunk).split(b"\n")
                    yield from (line[5:] for line in lines if line.startswith(b"data:"))
            except httpx.TransportError:
                pass
            finally:
                response.close()
            time.sleep(MIN_BACKOFF_SECONDS)


def validate_header_value(value: str | None, description: str) -> None:
    """Raise `SbrError`, naming `description`, unless `value` is printable ASCII.

    The message omits `value`, which may be a secret. httpx's own error would include it.
    """
    if value and not (value.isascii() and value.isprintable()):
        raise SbrError(f"{description} should contain only printable ASCII characters")


def _parse_url(url: str) -> httpx.URL:
    try:
        if (base_url := httpx.URL(url)).scheme in ("http", "https") and base_url.host:
            return base_url
    except httpx.InvalidURL:
        pass
    raise SbrError(f"{quote_text(url)} is not an http or https URL, such as http://127.0.0.1:8000")


def _build_service_error(response: httpx.Response) -> ServiceError:
    try:
        problem = ProblemDocument.model_validate_json(response.read())
    except ValidationError:
        detail = (
            "the response is not an sbr problem document; it came from a proxy or another program"
        )
        status = response.status_code
        problem = ProblemDocument(title=response.reason_phrase, status=status, detail=detail)
    return (RequestValidationError if problem.status == 422 else ServiceError)(problem)
