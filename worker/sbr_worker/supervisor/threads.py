"""Background threads that last as long as a `with` block."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("sbr.threads")

JOIN_TIMEOUT_SECONDS = 5


@contextmanager
def run_periodically(action: Callable[[], object], interval_seconds: float) -> Iterator[None]:
    """Call `action` now and then every `interval_seconds`. An exception is only logged."""
    stop_requested = threading.Event()

    def run_loop() -> None:
        while not stop_requested.is_set():
            try:
                action()
            except Exception:
                log.exception("%s failed", action.__qualname__)
            stop_requested.wait(interval_seconds)

    thread = threading.Thread(target=run_loop, name=action.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join(JOIN_TIMEOUT_SECONDS)
