"""Threads for the most frequent requests. A call costs less here than in Starlette's pool."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sbr_service.offload import pool

# A request that waits for the process pool occupies a thread.
THREAD_COUNT = 40 + pool.MAX_CALLERS

_executor = ThreadPoolExecutor(THREAD_COUNT, "request")


def run_in_thread[*A, T](function: Callable[[*A], T], *args: *A) -> asyncio.Future[T]:
    """Call the blocking `function` with `args` outside the event loop."""
    return asyncio.get_running_loop().run_in_executor(_executor, function, *args)
