"""Notifications between an embedded server and its worker processes."""

import socket
from collections.abc import Callable
from contextlib import suppress

from sbr_worker.notifications.base import Notifier


class LocalNotifier(Notifier):
    """A socket pair, shared with child processes: it carries wake-up bytes and job ids.

    Unlike a lock or a queue, it cannot be left locked by a process that is killed.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count
        self._api_socket, self._worker_socket = socket.socketpair()

    def notify_workers(self, shard_count: int) -> None:
        if count := min(shard_count, self._worker_count):
            _send_nonblocking(self._api_socket, bytes(count))

    def publish_job_finished(self, job_id: str) -> None:
        _send_nonblocking(self._worker_socket, f"{job_id}\n".encode())

    def listen_for_finished_jobs(self, on_job_finished: Callable[[str], None]) -> None:
        with suppress(OSError), self._api_socket.makefile() as lines:
            for line in lines:
                on_job_finished(line.strip())

    def consume_wake_ups(self, drain_queue: Callable[[], object]) -> None:
        """In a worker: call `drain_queue` at each wake-up, until the server closes."""
        while self._worker_socket.recv(1):
            drain_queue()

    def close(self) -> None:
        self._worker_socket.shutdown(socket.SHUT_WR)
        self._worker_socket.close()
        self._api_socket.close()


def _send_nonblocking(connection: socket.socket, data: bytes) -> None:
    with suppress(OSError):
        connection.send(data, socket.MSG_DONTWAIT)
