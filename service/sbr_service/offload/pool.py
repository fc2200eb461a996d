"""A process pool with a timeout for each call, in which a crash fails only its own call."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from ctypes import c_bool
from functools import partial
from pathlib import Path
from queue import Empty, LifoQueue
from tempfile import NamedTemporaryFile
from typing import Any, Concatenate

from sbr_core.errors import InvalidInput
from sbr_worker.store import Unavailable
from sbr_worker.supervisor.subprocesses import SPAWN, initialize_child_process

PROCESS_COUNT = 4
MAX_CALLERS = 64
QUEUE_TIMEOUT_SECONDS = 30
BYTES_PER_READ = 1 << 20
FILE_POLL_INTERVAL_SECONDS = 0.02
_BUSY_MESSAGE = "the service is busy with other large requests; try again shortly"
_UNKNOWN_OUTCOME_MESSAGE = (
    "the request may have been stored, so look it up or repeat it with the same Idempotency-Key"
)

type ContextFactory[C] = Callable[[Callable[[], None]], C]
"""Creates a process's context from a callback that the context must call before each write."""

_context: Any = None
"""Inside a pool process, the first argument of every call."""


class ProcessPool[C]:
    """Runs calls in up to `PROCESS_COUNT` processes, each started on first use.

    Each process calls `create_context` once. A call is killed after `timeout_seconds`.
    """

    def __init__(self, create_context: ContextFactory[C], timeout_seconds: float) -> None:
        self._semaphore = threading.Semaphore(MAX_CALLERS)
        self._slots = [_Slot(create_context, timeout_seconds) for _ in range(PROCESS_COUNT)]
        # Last in, first out, so that a started process is reused whenever one is idle.
        self._idle_slots: LifoQueue[_Slot] = LifoQueue()
        for slot in self._slots:
            self._idle_slots.put(slot)

    def call[**P, T](
        self, function: Callable[Concatenate[C, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `function(context, *args, **kwargs)` from a pool process, or raise its error.

        Raises `InvalidInput` for a timeout before any write. Raises `Unavailable` if the pool
        is busy, if the process crashes, or for a timeout after a write has started.
        """
        return self._run(partial(_call_with_context, function, *args, **kwargs), lambda: 0)

    def stream[**P](
        self,
        function: Callable[Concatenate[C, P], Iterator[bytes]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Iterator[bytes]:
        """Like `call`, for a `function` that yields bytes. The timeout applies between pieces.

        They pass through a temporary file, so a slow reader occupies neither memory nor a process.
        """
        with NamedTemporaryFile(prefix="sbr-", buffering=0) as file:
            path = Path(file.name)
            task = partial(
                _write_pieces, path, partial(_call_with_context, function, *args, **kwargs)
            )
            thread = ThreadPoolExecutor(1)
            future = thread.submit(self._run, task, partial(_get_file_size, path))
            thread.shutdown(wait=False)
            is_done = False
            while not is_done:
                is_done = bool(wait([future], FILE_POLL_INTERVAL_SECONDS).done)
                if is_done:
                    future.result()
                yield from iter(partial(file.read, BYTES_PER_READ), b"")

    def _run[T](self, task: Callable[[], T], get_progress: Callable[[], int]) -> T:
        if not self._semaphore.acquire(blocking=False):
            raise Unavailable(_BUSY_MESSAGE)
        try:
            slot = self._idle_slots.get(timeout=QUEUE_TIMEOUT_SECONDS)
            try:
                return slot.run(task, get_progress)
            finally:
                self._idle_slots.put(slot)
        except Empty:
            raise Unavailable(_BUSY_MESSAGE) from None
        finally:
            self._semaphore.release()

    def close(self) -> None:
        """Kill every process. Calls in progress raise `Unavailable`."""
        for slot in self._slots:
            slot.kill()


class _Slot:
    """An executor with one process, because a dead process fails all of an executor's calls."""

    def __init__(self, create_context: ContextFactory[Any], timeout_seconds: float) -> None:
        self._create_context = create_context
        self._timeout_seconds = timeout_seconds
        self._executor: ProcessPoolExecutor | None = None
        # Shared memory, so that it can be read after the process has died.
        self._write_started = SPAWN.RawValue(c_bool)

    def run[T](self, task: Callable[[], T], get_progress: Callable[[], int]) -> T:
        """Return `task()`. The timeout restarts while the value of `get_progress` changes."""
        self._write_started.value = False
        try:
            future = (self._executor or self._start_executor()).submit(task)
        except BrokenProcessPool:  # The process died while idle.
            future = self._start_executor().submit(task)
        progress = 0
        while not (is_done := bool(wait([future], self._timeout_seconds).done)):
            if progress == (progress := get_progress()):
                break
        if is_done and not isinstance(future.exception(), BrokenProcessPool):
            return future.result()
        self.kill()
        cause = (
            "the process for this request exited, possibly out of memory"
            if is_done
            else f"processing exceeded the limit max_request_seconds of {self._timeout_seconds:g}"
        )
        if self._write_started.value:
            raise Unavailable(f"{cause}; {_UNKNOWN_OUTCOME_MESSAGE}")
        raise Unavailable(cause) if is_done else InvalidInput("", cause)

    def kill(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.kill_workers()

    def _start_executor(self) -> ProcessPoolExecutor:
        self.kill()
        initialize = partial(_initialize_process, self._create_context, self._write_started)
        executor = ProcessPoolExecutor(1, SPAWN, initialize)
        executor.submit(int)  # The first task starts the process.
        # While this process also holds the pipe open, a child that dies partway through sending
        # a result blocks the executor's thread forever, and with it the interpreter's exit.
        executor._result_queue._writer.close()  # type: ignore[attr-defined]
        self._executor = executor
        return executor


def _initialize_process(create_context: ContextFactory[Any], write_started: c_bool) -> None:
    global _context
    initialize_child_process()
    _context = create_context(partial(setattr, write_started, "value", True))


def _call_with_context[T](function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    return function(_context, *args, **kwargs)


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _write_pieces(path: Path, generate_pieces: Callable[[], Iterator[bytes]]) -> None:
    with path.open("r+b") as file:
        for piece in generate_pieces():
            if not os.fstat(file.fileno()).st_nlink:  # The reader has stopped and deleted it.
                return
            file.write(piece)
            file.flush()
