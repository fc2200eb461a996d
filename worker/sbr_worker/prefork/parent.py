"""Extensions of the Celery worker's main process, which has no threads because it forks."""

import logging
import os
from contextlib import ExitStack, suppress
from ctypes import c_bool
from typing import Any

from billiard.process import current_process
from celery import bootsteps, signals
from celery.concurrency.prefork import TaskPool
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from sbr_core.errors import SbrError
from sbr_worker.prefork.child import PoolChild
from sbr_worker.settings import Settings
from sbr_worker.store import Store, Unavailable
from sbr_worker.supervisor.heartbeat import HEARTBEAT_INTERVAL_SECONDS, Heartbeat, log_worker_exit
from sbr_worker.supervisor.subprocesses import SPAWN
from sbr_worker.supervisor.warm_up import compile_in_background, load_libraries

log = logging.getLogger("sbr.broker")


class PoolState(bootsteps.StartStopStep):  # type: ignore[misc]
    """The memory that the pool's processes inherit, available as `app.pool_state`."""

    child: PoolChild
    """Set only in a pool process."""

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        if not issubclass(worker.pool_cls, TaskPool):
            raise SbrError("sbr's tasks need Celery's prefork pool; remove the --pool option")
        # Both only exchange revocations and clocks, and a cancellation is in the database.
        worker.options.update(without_gossip=True, without_mingle=True)
        worker.app.pool_state = self
        self._worker = worker
        self._settings = Settings.from_environment()
        self._pid = os.getpid()
        self._is_stopping = SPAWN.RawValue(c_bool)
        self._processes: list[Any] = []
        self._resources = ExitStack()
        signals.celeryd_after_setup.connect(self._prepare_for_fork)
        signals.worker_process_init.connect(self._start_child)
        signals.worker_process_shutdown.connect(self._stop_child)
        signals.worker_shutting_down.connect(self._request_stop)
        _check_database(self._settings)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        # Celery would exit if a process has died by now, although it replaces any that dies later.
        worker.pool.did_start_ok = lambda: True
        hub.call_repeatedly(HEARTBEAT_INTERVAL_SECONDS, self.check_children)

    def check_children(self) -> None:
        """Log exits, and kill frozen processes, which Celery cannot tell from long jobs."""
        processes = list(self._worker.pool._pool._pool)
        for process in self._processes:
            if process not in processes and process.exitcode:
                log_worker_exit(process.pid, process.exitcode)
        self._processes = processes
        for process in processes:
            if process.exitcode is None:
                self._heartbeats[process.index].kill_if_frozen(process.pid)

    def close(self, worker: Any) -> None:
        self._request_stop()
        self._resources.close()

    def _prepare_for_fork(self, **_: Any) -> None:
        process_count = getattr(self._worker, "max_concurrency", None) or self._worker.concurrency
        self._heartbeats = [Heartbeat(self._settings.lease_seconds) for _ in range(process_count)]
        self._compiled_count = self._resources.enter_context(
            compile_in_background(enabled=self._settings.warm_up)
        )
        load_libraries()

    def _start_child(self, **_: Any) -> None:
        index = current_process().index
        self.child = PoolChild(self._settings)
        self.child.start(
            index, self._pid, self._heartbeats[index], self._compiled_count, self._is_stopping
        )

    def _stop_child(self, **_: Any) -> None:
        self.child.worker.stop()

    def _request_stop(self, **_: Any) -> None:
        self._is_stopping.value = True


def _check_database(settings: Settings) -> None:
    """Migrate the database. Raise `SbrError` if it is unusable, but not if it is only down."""
    with Store(settings) as store, suppress(Unavailable):
        store.maintenance.check()


class ReconnectingConsumer(Consumer):  # type: ignore[misc]
    """Celery's own waits up to 32 s between attempts, and replaces no process meanwhile."""

    def ensure_connected(self, connection: Any) -> Any:
        causes = set()

        def log_once(error: Exception, _: float) -> None:
            if str(error) not in causes:
                causes.add(str(error))
                log.warning("broker unavailable: %s", error)

        def maintain_pool() -> None:
            maybe_shutdown()
            self.pool.maintain_pool()
            self.app.pool_state.check_children()

        return connection.ensure_connection(
            log_once, interval_start=1, interval_step=0, interval_max=1, callback=maintain_pool
        )
