"""Runs shards in one process of Celery's prefork pool."""

import os
import signal
import threading
from contextlib import ExitStack, suppress
from ctypes import c_bool, c_int

from billiard.util import set_pdeathsig

from sbr_worker.notifications.base import POLL_INTERVAL_SECONDS
from sbr_worker.notifications.broker import BrokerNotifier
from sbr_worker.settings import Settings
from sbr_worker.store import Store, Unavailable
from sbr_worker.supervisor.heartbeat import Heartbeat
from sbr_worker.supervisor.reconciler import start_reconciler
from sbr_worker.supervisor.threads import run_periodically
from sbr_worker.supervisor.worker_process import run_until_stopped
from sbr_worker.worker import Worker

# A shard that has waited this long with a process idle has no task on the way.
TASK_DELIVERY_TIMEOUT_SECONDS = POLL_INTERVAL_SECONDS / 2
# Lets the last task report its result, and Celery end the process itself.
EXIT_DELAY_SECONDS = 1.0


class PoolChild:
    """Created after the fork, so that it shares no connection or thread with its parent."""

    def __init__(self, settings: Settings) -> None:
        # Celery has the kernel kill this process with its parent, before it could release a lease.
        with suppress(OSError):  # only Linux has this
            set_pdeathsig(0)
        # Celery's handler would raise `SystemExit` inside the task. A thread polls for it instead.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        self._settings = settings
        self._store = Store(settings, BrokerNotifier(settings))
        self.worker = Worker(self._store, settings)
        self._threads = ExitStack()
        self._is_task_running = False

    def start(
        self,
        index: int,
        parent_pid: int,
        heartbeat: Heartbeat,
        compiled_count: c_int,
        is_stopping: c_bool,
    ) -> None:
        """Start the threads of the pool's process `index`, which shares the other arguments."""

        def is_stop_requested() -> bool:
            is_orphan = os.getppid() != parent_pid
            return is_stopping.value or is_orphan or signal.SIGTERM in signal.sigpending()

        arguments = self.worker, heartbeat, compiled_count, is_stop_requested, EXIT_DELAY_SECONDS
        threading.Thread(target=run_until_stopped, args=arguments, daemon=True).start()
        poll_interval_seconds = POLL_INTERVAL_SECONDS - TASK_DELIVERY_TIMEOUT_SECONDS
        self._threads.enter_context(run_periodically(self._poll_database, poll_interval_seconds))
        if index == 0:
            self._threads.enter_context(start_reconciler(self._store, self._settings.lease_seconds))

    def run_task(self) -> list[str]:
        """Run shards for one time slice, and return the ids of their jobs."""
        self._is_task_running = True
        try:
            return self.worker.drain_queue(self._settings.slice_seconds)
        finally:
            self._is_task_running = False

    def _poll_database(self) -> None:
        """Run the shards whose tasks were lost, as they are while Redis is unavailable."""
        with suppress(Unavailable):
            while (
                not self._is_task_running
                and self._store.queue.has_waited(TASK_DELIVERY_TIMEOUT_SECONDS)
                and self.worker.drain_queue(self._settings.slice_seconds)
            ):
                pass
