"""Submits, reads, cancels and deletes jobs."""

from sqlalchemy import bindparam, delete

from sbr_worker.logging_config import log_event
from sbr_worker.notifications.base import Notifier
from sbr_worker.store.database import Database
from sbr_worker.store.errors import NotFound
from sbr_worker.store.filters import JobFilter
from sbr_worker.store.ids import fetch_page, validate_id
from sbr_worker.store.prepared import PreparedStatement
from sbr_worker.store.records import Idempotency, Job, NewJob, Page
from sbr_worker.store.rows import SELECT_JOBS, lock_shards, read_job, stop_jobs
from sbr_worker.store.submissions import SubmissionWriter
from sbr_worker.store.tables import jobs

_SELECT_JOB = PreparedStatement(SELECT_JOBS.where(jobs.c.id == bindparam("job")))


class JobRepository:
    def __init__(
        self, database: Database, notifier: Notifier, submissions: SubmissionWriter
    ) -> None:
        self._database = database
        self._notifier = notifier
        self._submissions = submissions

    def submit(
        self, job: NewJob, idempotency: Idempotency | None = None, webhook_url: str | None = None
    ) -> str:
        """Commit `job` and return its id, or the earlier id of the same `idempotency`.

        `webhook_url` is notified when it finishes. Raises `Conflict` or `QueueFull`.
        """
        return self._submissions.add_job(job, idempotency, webhook_url)

    def find(self, idempotency: Idempotency | None) -> str | None:
        """Return the id of the job submitted with `idempotency`, if any. Raises `Conflict`."""
        return self._submissions.find(jobs, idempotency)

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            row = _SELECT_JOB.fetch_first(connection, {"job": validate_id(job_id, "job")})
        if row is None:
            raise NotFound("job")
        return read_job(row)

    def list_page(
        self, job_filter: JobFilter | None = None, *, limit: int = 50, cursor: str | None = None
    ) -> Page[Job]:
        """Return up to `limit` jobs that match `job_filter` and are older than `cursor`."""
        query, key = (job_filter or JobFilter()).build_query()
        with self._database.read() as connection:
            return fetch_page(connection, query, key, limit, cursor, read_job)

    def cancel(self, job_id: str) -> Job:
        """Cancel the job `job_id` and keep its checkpoints. A finished job is unchanged."""
        with self._database.write() as connection:
            stopped_ids = stop_jobs(
                connection, jobs.c.id == validate_id(job_id, "job"), "cancelled"
            )
        if stopped_ids:
            self._notifier.publish_job_finished(job_id)
            log_event(job_id, "cancelled")
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        """Delete the job `job_id` and its artifacts, which stops it if it is running."""
        job_filter = jobs.c.id == validate_id(job_id, "job")
        with self._database.write() as connection:
            lock_shards(connection, job_filter)
            if not connection.execute(delete(jobs).where(job_filter)).rowcount:
                raise NotFound("job")
        self._notifier.publish_job_finished(job_id)
        log_event(job_id, "deleted")
