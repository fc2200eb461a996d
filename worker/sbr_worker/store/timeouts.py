"""How long the current thread waits for PostgreSQL's response to one statement."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CHECK_TIMEOUT_SECONDS = 3
DEFAULT_RESPONSE_TIMEOUT_SECONDS = 60

_response_timeout = ContextVar[float | None](
    "response_timeout", default=DEFAULT_RESPONSE_TIMEOUT_SECONDS
)
get_response_timeout = _response_timeout.get


@contextmanager
def use_response_timeout(timeout_seconds: float | None) -> Iterator[None]:
    """Wait at most `timeout_seconds` for each response inside the block; None is no limit."""
    with _response_timeout.set(timeout_seconds):
        yield
