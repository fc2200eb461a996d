"""The background threads of a worker process, which are the same in both modes."""

import logging
import os
import time
from collections.abc import Callable
from ctypes import c_int
from typing import NoReturn

from sbr_worker.supervisor.heartbeat import HEARTBEAT_INTERVAL_SECONDS, Heartbeat
from sbr_worker.supervisor.threads import run_periodically
from sbr_worker.supervisor.warm_up import KernelLoader
from sbr_worker.worker import Worker

log = logging.getLogger("sbr.pool")

KERNEL_LOAD_INTERVAL_SECONDS = 0.05


def run_until_stopped(
    worker: Worker,
    heartbeat: Heartbeat,
    compiled_count: c_int,
    is_stop_requested: Callable[[], bool],
    exit_delay_seconds: float = 0,
) -> NoReturn:
    """Renew the leases of `worker`, send `heartbeat` and load the `compiled_count` kernels.

    Once `is_stop_requested()`, release the running shard, and exit after `exit_delay_seconds`.
    """
    loader = KernelLoader(compiled_count)
    log.info("worker ready")
    with (
        run_periodically(worker.send_heartbeat, HEARTBEAT_INTERVAL_SECONDS),
        run_periodically(
            lambda: worker.call_if_idle(loader.load_next), KERNEL_LOAD_INTERVAL_SECONDS
        ),
    ):
        while not is_stop_requested():
            heartbeat.send()
            time.sleep(HEARTBEAT_INTERVAL_SECONDS)
        try:
            worker.stop()
            time.sleep(exit_delay_seconds)
        finally:
            # A normal exit would wait for a thread that is in a kernel or in the compiler.
            os._exit(0)
