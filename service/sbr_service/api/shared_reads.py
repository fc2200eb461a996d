"""Lets concurrent requests share one costly read."""

import asyncio
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool


class SharedReader[T]:
    """Runs the blocking `read` for one key at a time.

    Callers that arrive during a read share the next one, so none gets a value older than its call.
    """

    def __init__(self, read: Callable[[str], T]) -> None:
        self._read = read
        self._running: dict[str, asyncio.Task[T]] = {}
        self._pending: dict[str, asyncio.Task[T]] = {}

    async def read(self, key: str) -> T:
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(self._read_after_running(key))
        return await asyncio.shield(self._pending[key])

    async def _read_after_running(self, key: str) -> T:
        if running_task := self._running.get(key):
            await asyncio.wait([running_task])
        self._running[key] = self._pending.pop(key)
        try:
            return await run_in_threadpool(self._read, key)
        finally:
            del self._running[key]
