"""The interface of the two notifications between processes.

They only reduce latency: idle workers and waiting requests also poll the database.
"""

from collections.abc import Callable

POLL_INTERVAL_SECONDS = 1.0


class Notifier:
    """The no-op notifier, for read-only and maintenance commands. Sending never blocks."""

    def notify_workers(self, shard_count: int) -> None:
        """Notify workers that `shard_count` more shards are waiting."""

    def publish_job_finished(self, job_id: str) -> None:
        """Notify the API that the job `job_id` has finished or was deleted."""

    def listen_for_finished_jobs(self, on_job_finished: Callable[[str], None]) -> None:
        """In the API: call `on_job_finished` with each published job id, until `close`."""

    def close(self) -> None:
        """Release the connections."""
