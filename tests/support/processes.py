"""Processes that log to a file, and waiting for them."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

TIMEOUT_SECONDS = 120


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Return the first truthy `condition()`, or raise `TimeoutError` after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_seconds} s for {condition}")
        time.sleep(0.05)
    return value


def has_exited(process):
    """Return whether the psutil `process` has exited. Zombies count: a container may lack init."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    def __init__(self, command, log_file, **options):
        self._log_file = log_file
        with log_file.open("ab") as log:
            self._popen = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self._log_file.read_text()

    @property
    def exit_code(self):
        return self._popen.poll()

    def wait_for(self, is_ready):
        """Like `wait_until`, but raise with the log if the process exits."""

        def check_ready():
            if self.exit_code is not None:
                raise RuntimeError(f"{self._popen.args} ended:\n{self.log}")
            return is_ready()

        return wait_until(check_ready)

    def list_descendants(self):
        return [] if self.exit_code is not None else psutil.Process(self.pid).children(True)

    def send(self, signal_number):
        """Send `signal_number` to this process only, and return its exit code."""
        self._popen.send_signal(signal_number)
        return self._popen.wait(TIMEOUT_SECONDS)

    @contextmanager
    def suspend(self):
        """Stop this process and its descendants inside the block."""
        os.kill(self.pid, signal.SIGSTOP)
        descendants = self.list_descendants()
        try:
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in [psutil.Process(self.pid), *descendants]:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def kill(self):
        """`kill -9` this process and all that it started."""
        self._popen.send_signal(signal.SIGSTOP)  # so that it starts no more
        descendants = self.list_descendants()
        self.send(signal.SIGKILL)
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: all(map(has_exited, descendants)))
