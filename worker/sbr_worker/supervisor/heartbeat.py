"""Lets a parent detect a worker process that has stopped responding."""

import logging
import os
import signal
from contextlib import suppress
from ctypes import c_int

from sbr_worker.supervisor.subprocesses import SPAWN

log = logging.getLogger("sbr.pool")

HEARTBEAT_INTERVAL_SECONDS = 0.2
START_TIMEOUT_SECONDS = 60
# However short the lease, a process that is only waiting for the scheduler must not be killed.
MIN_HEARTBEAT_TIMEOUT_SECONDS = 5


def log_worker_exit(pid: int | None, exit_code: int | None) -> None:
    """Log that the worker process `pid` has exited unexpectedly with `exit_code`."""
    log.warning("worker %s ended with code %s", pid, exit_code)


class Heartbeat:
    """A shared counter, which the parent increments and the child resets.

    Unlike elapsed time, it does not grow while the parent is suspended too.
    """

    def __init__(self, lease_seconds: float) -> None:
        timeout_seconds = max(lease_seconds, MIN_HEARTBEAT_TIMEOUT_SECONDS)
        self._max_missed_count = timeout_seconds / HEARTBEAT_INTERVAL_SECONDS
        self._missed_count = SPAWN.RawValue(c_int)
        self._pid: int | None = None

    def send(self) -> None:
        """In the child: report that it is responsive."""
        self._missed_count.value = 0

    def kill_if_frozen(self, pid: int) -> None:
        """In the parent, every `HEARTBEAT_INTERVAL_SECONDS`: check the running child `pid`."""
        if pid != self._pid:
            self._pid = pid
            self._missed_count.value = -round(START_TIMEOUT_SECONDS / HEARTBEAT_INTERVAL_SECONDS)
        self._missed_count.value += 1
        if self._missed_count.value > self._max_missed_count:
            # It may hold SQLite's write lock, which only its exit releases.
            log.warning("worker %s is frozen; killing it", pid)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
