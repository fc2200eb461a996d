"""Starts, monitors and replaces the embedded worker processes."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int
from multiprocessing.process import BaseProcess

from sbr_worker.notifications.base import POLL_INTERVAL_SECONDS
from sbr_worker.notifications.local import LocalNotifier
from sbr_worker.settings import Settings
from sbr_worker.store import Store
from sbr_worker.supervisor.heartbeat import HEARTBEAT_INTERVAL_SECONDS, Heartbeat, log_worker_exit
from sbr_worker.supervisor.subprocesses import start_child_process
from sbr_worker.supervisor.threads import run_periodically
from sbr_worker.supervisor.warm_up import compile_in_background, load_libraries
from sbr_worker.supervisor.worker_process import run_until_stopped
from sbr_worker.worker import Worker

EXIT_TIMEOUT_SECONDS = 4


@contextmanager
def start_worker_pool(
    settings: Settings, notifier: LocalNotifier, worker_count: int
) -> Iterator[None]:
    """Keep `worker_count` processes with `settings` and `notifier` running inside the block."""
    with compile_in_background(enabled=settings.warm_up and worker_count > 0) as compiled_count:
        slots = [_WorkerSlot(settings, notifier, compiled_count) for _ in range(worker_count)]

        def monitor_slots() -> None:
            for slot in slots:
                slot.ensure_running()

        try:
            with run_periodically(monitor_slots, HEARTBEAT_INTERVAL_SECONDS):
                yield
        finally:
            _stop_processes([slot.process for slot in slots if slot.process])


def _stop_processes(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()


class _WorkerSlot:
    """One worker process, which is replaced if it exits or stops responding."""

    def __init__(self, settings: Settings, notifier: LocalNotifier, compiled_count: c_int) -> None:
        self.process: BaseProcess | None = None
        self._heartbeat = Heartbeat(settings.lease_seconds)
        self._arguments = settings, notifier, compiled_count, self._heartbeat

    def ensure_running(self) -> None:
        if not (self.process and self.process.is_alive()):
            if self.process:
                log_worker_exit(self.process.pid, self.process.exitcode)
            self.process = start_child_process(_run_worker_process, *self._arguments)
        assert self.process.pid
        self._heartbeat.kill_if_frozen(self.process.pid)


def _run_worker_process(
    settings: Settings, notifier: LocalNotifier, compiled_count: c_int, heartbeat: Heartbeat
) -> None:
    """Run until SIGTERM. Jobs run in other threads, so that the main thread stays responsive."""
    load_libraries()
    received_signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda signal_number, _: received_signals.append(signal_number))
    worker = Worker(Store(settings, notifier), settings)
    consumer = threading.Thread(
        target=notifier.consume_wake_ups, args=[worker.drain_queue], daemon=True
    )
    consumer.start()
    with run_periodically(worker.drain_queue, POLL_INTERVAL_SECONDS):
        run_until_stopped(
            worker,
            heartbeat,
            compiled_count,
            lambda: bool(received_signals) or not consumer.is_alive(),
        )
