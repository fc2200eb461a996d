"""Starts the job system, and lets the API wait for jobs asynchronously."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sbr_core.execution.cores import count_usable_cores
from sbr_worker.notifications.base import POLL_INTERVAL_SECONDS
from sbr_worker.notifications.local import LocalNotifier
from sbr_worker.settings import Settings
from sbr_worker.store import Job, NotFound, Store, Unavailable
from sbr_worker.supervisor.pool import start_worker_pool
from sbr_worker.supervisor.reconciler import start_reconciler
from sbr_worker.supervisor.threads import run_periodically
lazy from sbr_worker.notifications.broker import BrokerNotifier

BLOB_DELETION_INTERVAL_SECONDS = 5
MAX_RECENTLY_FINISHED_IDS = 1000

type Waiter = Callable[[Job | None], object]
"""Receives the job as read after a notification, or None if that read failed."""


class JobSystem:
    """The `store`, and asynchronous waits on it that occupy no thread."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._waiters: dict[str, set[Waiter]] = {}
        # A job can finish between a caller's read and the start of its wait.
        self._recently_finished_ids: dict[str, None] = {}

    async def wait(self, job_id: str, timeout_seconds: float) -> Job:
        """Return the job `job_id`, last read as unfinished, when it finishes or times out."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout_seconds
        updates = asyncio.Queue[Job | None]()
        with self._register_waiter(
            job_id, lambda job: loop.call_soon_threadsafe(updates.put_nowait, job)
        ):
            if job_id in self._recently_finished_ids:
                updates.put_nowait(None)
            while True:
                poll_time = min(deadline, loop.time() + POLL_INTERVAL_SECONDS)
                timer = loop.call_at(poll_time, updates.put_nowait, None)
                job = await updates.get() or await asyncio.to_thread(self.store.jobs.get, job_id)
                timer.cancel()
                if job.is_finished or loop.time() >= deadline:
                    return job

    async def wait_for_sweep(self, sweep_id: str, timeout_seconds: float) -> None:
        """Return when no job of the sweep `sweep_id` is unfinished, or after `timeout_seconds`."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout_seconds
        find_job = self.store.sweeps.find_last_unfinished_job
        while clock() < deadline and (job_id := await asyncio.to_thread(find_job, sweep_id)):
            with suppress(NotFound):
                await self.wait(job_id, deadline - clock())

    def notify_waiters(self, job_id: str) -> None:
        """Read the job `job_id` once for all its waiters. Only the listener's thread calls this."""
        self._recently_finished_ids[job_id] = None
        if len(self._recently_finished_ids) > MAX_RECENTLY_FINISHED_IDS:
            del self._recently_finished_ids[next(iter(self._recently_finished_ids))]
        if not (waiters := list(self._waiters.get(job_id, ()))):
            return
        job = None
        with suppress(Exception):  # each waiter repeats the read, and gets the error
            job = self.store.jobs.get(job_id)
        for waiter in waiters:
            with suppress(RuntimeError):  # its event loop has closed
                waiter(job)

    @contextmanager
    def _register_waiter(self, job_id: str, waiter: Waiter) -> Iterator[None]:
        waiters = self._waiters.setdefault(job_id, set())
        waiters.add(waiter)
        try:
            yield
        finally:
            waiters.remove(waiter)
            if not waiters:
                del self._waiters[job_id]


@contextmanager
def start_job_system(settings: Settings, worker_count: int | None = None) -> Iterator[JobSystem]:
    """Migrate the database of `settings`, and run the reconciler inside the block.

    Without a broker it also runs `worker_count` embedded workers, by default one per core.
    It starts during a database outage too, and migrates when the outage ends.
    """
    worker_count = count_usable_cores() if worker_count is None else worker_count
    notifier = BrokerNotifier(settings) if settings.broker_url else LocalNotifier(worker_count)
    with closing(notifier), Store(settings, notifier) as store, ExitStack() as stack:
        with suppress(Unavailable):
            store.maintenance.check()
        stack.enter_context(start_reconciler(store, settings.lease_seconds))
        if isinstance(notifier, LocalNotifier):
            stack.enter_context(start_worker_pool(settings, notifier, worker_count))
        system = JobSystem(store)
        threading.Thread(
            target=notifier.listen_for_finished_jobs, args=[system.notify_waiters], daemon=True
        ).start()

        def delete_unused_blobs() -> None:
            with suppress(Unavailable):
                store.maintenance.delete_unused_blobs()

        with run_periodically(delete_unused_blobs, BLOB_DELETION_INTERVAL_SECONDS):
            yield system
