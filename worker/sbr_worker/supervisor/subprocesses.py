"""Starts child processes that terminate with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from sbr_worker.logging_config import configure_logging

# Forking a process that has threads and connections is unsafe.
SPAWN = multiprocessing.get_context("spawn")


def start_child_process(target: Callable[..., None], *args: Any) -> BaseProcess:
    """Call `target(*args)` in a new process, after `initialize_child_process`."""
    process = SPAWN.Process(target=_run_child_process, args=(target, *args), daemon=True)
    process.start()
    return process


def initialize_child_process() -> None:
    """Configure logging, ignore SIGINT, and raise SIGTERM when the parent exits for any reason."""
    configure_logging()
    # Ctrl-C reaches the whole process group, and the parent terminates its children.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def _run_child_process(target: Callable[..., None], *args: Any) -> None:
    initialize_child_process()
    target(*args)


def _terminate_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
