"""Delays a response until a job or sweep finishes, the database fails, or the server stops."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress

from sbr_service.schemas import Job
from sbr_worker.store import NotFound, Unavailable
from sbr_worker.system import JobSystem

EVENT_INTERVAL_SECONDS = 0.5


class LongPoller:
    """An interrupted wait returns the last known state: the submission was still accepted.

    A wait raises `NotFound` if its job is deleted meanwhile.
    """

    def __init__(self, system: JobSystem) -> None:
        self._system = system
        self._timeouts: set[asyncio.Timeout] = set()
        self._is_stopping = False

    async def wait_for_job(self, job: Job, timeout_seconds: float) -> Job:
        """Return the state of `job` once it finishes, or after `timeout_seconds`."""
        if job.is_finished or not timeout_seconds:
            return job
        return Job.model_validate(
            await self._try_wait(self._system.wait(job.id, timeout_seconds)) or job
        )

    async def wait_for_sweep(self, sweep_id: str, timeout_seconds: float) -> None:
        """Return once the sweep `sweep_id` has finished, or after `timeout_seconds`."""
        if timeout_seconds:
            await self._try_wait(self._system.wait_for_sweep(sweep_id, timeout_seconds))

    async def stream_job_updates(self, job: Job) -> AsyncIterator[Job]:
        """Yield `job`, then each changed state, until it finishes or the wait is interrupted."""
        yield job
        while not job.is_finished:
            try:
                latest = await self._try_wait(self._system.wait(job.id, EVENT_INTERVAL_SECONDS))
            except NotFound:
                return
            if latest is None:
                return
            if (update := Job.model_validate(latest)) != job:
                yield (job := update)

    def stop(self) -> None:
        """Interrupt all current and future waits."""
        self._is_stopping = True
        for timeout in self._timeouts:
            timeout.reschedule(0)

    async def _try_wait[T](self, wait: Awaitable[T]) -> T | None:
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(0 if self._is_stopping else None) as timeout:
                if not self._is_stopping:
                    self._timeouts.add(timeout)
                try:
                    return await wait
                finally:
                    self._timeouts.discard(timeout)
        return None
