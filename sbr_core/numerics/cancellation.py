"""Cooperative cancellation of long computations."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Thread
from traceback import clear_frames

from sbr_core.compiler.clock import add_compute_time, get_compute_time

POLL_INTERVAL_SECONDS = 0.05
# Entries that one kernel call may read between cancellation checks, unless one iteration is more.
MAX_ENTRIES_PER_CALL = 40_000_000

_CHECK: ContextVar[Callable[[], None] | None] = ContextVar("cancellation_check", default=None)


@contextmanager
def use_cancellation_check(check: Callable[[], None]) -> Iterator[None]:
    """Make `check_cancellation` call `check` within the block, in this thread or task only.

    `check` cancels the computation by raising. It is called often, so it should only read a flag.
    The interrupted process is left in an undefined state: discard it, or restore a saved state.
    """
    with _CHECK.set(check):
        yield


def check_cancellation() -> None:
    """Run the current check, if any. Long loops call this between bounded pieces of work."""
    if check := _CHECK.get():
        check()


def call_interruptibly[T](function: Callable[[], T]) -> T:
    """Return `function()`, which may spend a long time in one library call that releases the GIL.

    Under a cancellation check it runs in a thread. On cancellation this raises at once, and the
    thread stops by itself at its next `check_cancellation`. `function` must not mutate its inputs.
    """
    if (check := _CHECK.get()) is None:
        return function()
    future: Future[tuple[T, float]] = Future()
    is_abandoned = Event()

    def check_abandonment() -> None:
        if is_abandoned.is_set():
            raise CancelledError

    def run_function() -> None:
        try:
            with use_cancellation_check(check_abandonment):
                future.set_result((function(), get_compute_time()))
        except Exception as error:
            # SuperLU's factors must be freed by the thread that allocated them.
            clear_frames(error.__traceback__)
            future.set_exception(error)

    # Not a daemon: interpreter shutdown would free the memory that SuperLU is using.
    Thread(target=copy_context().run, args=[run_function]).start()
    try:
        while not wait([future], POLL_INTERVAL_SECONDS).done:
            check()
    finally:
        is_abandoned.set()
    result, compute_seconds = future.result()
    add_compute_time(compute_seconds)
    return result
