"""Sweeps: jobs that were submitted together and are scheduled as one submission."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import batched
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, func, select

from sbr_worker.logging_config import log_event
from sbr_worker.notifications.base import Notifier
from sbr_worker.store.database import Database
from sbr_worker.store.errors import NotFound
from sbr_worker.store.filters import JobFilter
from sbr_worker.store.ids import fetch_page, validate_id
from sbr_worker.store.maintenance import MAX_JOBS_PER_DELETION
from sbr_worker.store.records import Idempotency, Job, NewJob, Page, Sweep, to_datetime
from sbr_worker.store.rows import PROGRESS, SELECT_JOBS, read_job, stop_jobs
from sbr_worker.store.submissions import SubmissionWriter
from sbr_worker.store.tables import jobs, sweep_games, sweeps, webhooks

_SELECT_SWEEPS = select(sweeps.c.id, sweeps.c.name, sweeps.c.created_at)
_IS_IN_SWEEP = jobs.c.sweep_id == bindparam("sweep")
_COUNT_BY_STATUS = select(jobs.c.status, func.count()).where(_IS_IN_SWEEP).group_by(jobs.c.status)
# A queued job's progress is 0 and a succeeded job's is 1, so their rows need not be read.
_SUM_PARTIAL_PROGRESS = select(func.coalesce(func.sum(PROGRESS), 0.0)).where(
    _IS_IN_SWEEP, jobs.c.status.in_(["running", "failed", "cancelled"])
)
_SELECT_LAST_UNFINISHED = select(
    func.coalesce(
        *(
            select(func.max(jobs.c.id))
            .where(_IS_IN_SWEEP, jobs.c.status == status)
            .scalar_subquery()
            for status in ("queued", "running")
        )
    )
)


class SweepRepository:
    def __init__(
        self, database: Database, notifier: Notifier, submissions: SubmissionWriter
    ) -> None:
        self._database = database
        self._notifier = notifier
        self._submissions = submissions

    def submit(
        self,
        new_jobs: Sequence[NewJob],
        idempotency: Idempotency | None = None,
        *,
        name: str | None = None,
        webhook_url: str | None = None,
    ) -> str:
        """Commit all `new_jobs` as the sweep `name`, like `JobRepository.submit`; return its id."""
        return self._submissions.add_sweep(new_jobs, name, idempotency, webhook_url)

    def find(self, idempotency: Idempotency | None) -> str | None:
        """Return the id of the sweep submitted with `idempotency`, if any. Raises `Conflict`."""
        return self._submissions.find(sweeps, idempotency)

    def get(self, sweep_id: str) -> Sweep:
        """Return the sweep `sweep_id` with all its jobs."""
        query = _SELECT_SWEEPS.add_columns(sweeps.c.parameters).filter_by(
            id=validate_id(sweep_id, "sweep")
        )
        jobs_query = SELECT_JOBS.where(jobs.c.sweep_id == sweep_id).order_by(jobs.c.id)
        with self._database.read() as connection:
            row = connection.execute(query).first()
            if row is None:
                raise NotFound("sweep")
            sweep_jobs = list(map(read_job, connection.execute(jobs_query)))
        counts = dict(Counter(job.status for job in sweep_jobs))
        progress = fmean(job.progress for job in sweep_jobs) if sweep_jobs else 1
        return _read_sweep(
            row, counts=counts, progress=progress, jobs=sweep_jobs, parameters=row.parameters
        )

    def get_counts(self, sweep_id: str) -> Sweep:
        """Return the sweep `sweep_id` without its jobs."""
        query = _SELECT_SWEEPS.filter_by(id=validate_id(sweep_id, "sweep"))
        with self._database.read() as connection:
            if (row := connection.execute(query).first()) is None:
                raise NotFound("sweep")
            return _fetch_counts(connection, row)

    def find_last_unfinished_job(self, sweep_id: str) -> str | None:
        """Return the id of the job of `sweep_id` that should finish last, in constant time."""
        key = {"sweep": validate_id(sweep_id, "sweep")}
        with self._database.read() as connection:
            job_id: str | None = connection.scalar(_SELECT_LAST_UNFINISHED, key)
        return job_id

    def list_page(
        self, job_filter: JobFilter | None = None, *, limit: int = 50, cursor: str | None = None
    ) -> Page[Sweep]:
        """Return up to `limit` sweeps older than `cursor`, without their jobs.

        With a `job_filter`, a sweep is listed if one of its jobs matches.
        """
        query = _SELECT_SWEEPS
        if job_filter and (conditions := job_filter.build_conditions()):
            query = query.where(exists().where(jobs.c.sweep_id == sweeps.c.id, *conditions))
        with self._database.read() as connection:
            read_row = partial(_fetch_counts, connection)
            return fetch_page(connection, query, sweeps.c.id, limit, cursor, read_row)

    def list_page_with_single_jobs(
        self, job_filter: JobFilter, *, limit: int = 50, cursor: str | None = None
    ) -> Page[Job | Sweep]:
        """Like `list_page`, merged with the matching jobs that are in no sweep."""
        query, key = job_filter.build_query()
        # `coalesce` disables the index on `sweep_id`, which is not ordered by id.
        query = query.where(func.coalesce(jobs.c.sweep_id, "") == "")
        with self._database.read() as connection:
            job_page = fetch_page(connection, query, key, limit, cursor, read_job)
        sweep_page = self.list_page(job_filter, limit=limit, cursor=cursor)
        items: list[Job | Sweep] = [*job_page.items, *sweep_page.items]
        items.sort(key=lambda item: item.id, reverse=True)
        has_more = len(items) > limit or job_page.next_cursor or sweep_page.next_cursor
        return Page(items[:limit], items[limit - 1].id if has_more else None)

    def cancel(self, sweep_id: str) -> Sweep:
        """Cancel the unfinished jobs of the sweep `sweep_id`, and return it without its jobs."""
        job_filter = jobs.c.sweep_id == validate_id(sweep_id, "sweep")
        with self._database.write() as connection:
            stopped_ids = stop_jobs(connection, job_filter, "cancelled")
        self._publish_event(stopped_ids, "cancelled")
        return self.get_counts(sweep_id)

    def delete(self, sweep_id: str) -> None:
        """Delete the sweep `sweep_id`, its jobs and their artifacts."""
        job_filter = jobs.c.sweep_id == validate_id(sweep_id, "sweep")
        with self._database.write() as connection:
            # Its webhook would become due when its jobs stop.
            connection.execute(delete(webhooks).filter_by(submission_id=sweep_id))
            stop_jobs(connection, job_filter, "cancelled")
            deleted_ids = connection.scalars(select(jobs.c.id).where(job_filter)).all()
        for batch in batched(deleted_ids, MAX_JOBS_PER_DELETION, strict=False):
            with self._database.write(durable=False) as connection:
                connection.execute(delete(jobs).where(jobs.c.id.in_(batch)))
        with self._database.write() as connection:
            connection.execute(delete(sweep_games).filter_by(sweep_id=sweep_id))
            if not connection.execute(delete(sweeps).where(sweeps.c.id == sweep_id)).rowcount:
                raise NotFound("sweep")
        self._publish_event(deleted_ids, "deleted")

    def _publish_event(self, job_ids: Sequence[str], event: str) -> None:
        for job_id in job_ids:
            self._notifier.publish_job_finished(job_id)
            log_event(job_id, event)


def _fetch_counts(connection: Connection, row: Any) -> Sweep:
    counts = dict(connection.execute(_COUNT_BY_STATUS, {"sweep": row.id}).all())
    partial_progress = connection.execute(_SUM_PARTIAL_PROGRESS, {"sweep": row.id}).scalar_one()
    total_progress = counts.get("succeeded", 0) + partial_progress
    progress = min(total_progress / sum(counts.values()), 1) if counts else 1
    return _read_sweep(row, counts=counts, progress=progress)


def _read_sweep(row: Any, **fields: Any) -> Sweep:
    return Sweep(id=row.id, name=row.name, created_at=to_datetime(row.created_at), **fields)
