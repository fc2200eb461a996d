"""Health checks, metrics, lease recovery and pruning."""

from collections.abc import Sequence
from datetime import timedelta
from typing import get_args

from sqlalchemy import Update, delete, exists, func, select, tuple_, update

from sbr_core.execution.status import Status
from sbr_worker.logging_config import log_event
from sbr_worker.notifications.base import Notifier
from sbr_worker.store.blobs import delete_unused_blobs
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.records import Counts
from sbr_worker.store.scheduling import IS_WAITING
from sbr_worker.store.tables import counters, jobs, schedule, shards, sweep_games, sweeps
from sbr_worker.store.timeouts import CHECK_TIMEOUT_SECONDS, use_response_timeout

# Small enough that the transaction does not block the workers.
MAX_JOBS_PER_DELETION = 100
# After this long, games without a sweep are orphans of an interrupted submission.
ORPHANED_GAME_AGE_SECONDS = 86_400

_SHARD_KEY = shards.c.job_id, shards.c.first_run
_SELECT_EXPIRED = select(*_SHARD_KEY).where(shards.c.lease_until < Now()).correlate(None)
_RELEASE_EXPIRED = (
    update(shards)
    .where(tuple_(*_SHARD_KEY).in_(_SELECT_EXPIRED.with_for_update(skip_locked=True)))
    .values(token=None, lease_until=None, crashes=shards.c.crashes + 1)
    .returning(*_SHARD_KEY, shards.c.crashes)
)
_HAS_NO_SHARDS = schedule.c.submission_id.not_in(select(shards.c.submission_id))
_SELECT_FINISHED_ENTRIES = select(schedule.c.submission_id).where(_HAS_NO_SHARDS).correlate(None)
_DELETE_FINISHED_ENTRIES = delete(schedule).where(
    schedule.c.submission_id.in_(_SELECT_FINISHED_ENTRIES.with_for_update(skip_locked=True))
)
_HAS_NO_JOBS = ~exists().where(jobs.c.sweep_id == sweeps.c.id)
_SWEEP_EXISTS = exists().where(sweeps.c.id == sweep_games.c.sweep_id)
_DELETE_UNUSED_GAMES = delete(sweep_games).where(
    _SWEEP_EXISTS.where(_HAS_NO_JOBS)
    | (~_SWEEP_EXISTS & (sweep_games.c.created_at < Now() - ORPHANED_GAME_AGE_SECONDS))
)
_SELECT_WAITING_STATISTICS = select(func.count(), Now() - func.min(shards.c.waiting_since)).where(
    IS_WAITING
)


class Maintenance:
    def __init__(self, database: Database, notifier: Notifier) -> None:
        self._database = database
        self._notifier = notifier

    def check(self) -> None:
        """Raise `Unavailable` unless the database accepts writes."""
        with (
            use_response_timeout(CHECK_TIMEOUT_SECONDS),
            self._database.write(durable=False) as connection,
        ):
            connection.execute(_increment_counter("probes", 1))

    def get_counts(self) -> Counts:
        by_status = select(jobs.c.status, func.count()).group_by(jobs.c.status)
        with self._database.read() as connection:
            job_counts = dict(connection.execute(by_status).all())
            totals = dict(connection.execute(select(counters.c.name, counters.c.value)).all())
            waiting_count, longest_wait = connection.execute(_SELECT_WAITING_STATISTICS).one()
            running_count = connection.execute(select(func.count(shards.c.token))).scalar_one()
        return Counts(
            jobs={status: job_counts.get(status, 0) for status in get_args(Status)},
            waiting_shards=waiting_count,
            running_shards=running_count,
            longest_wait_seconds=max(longest_wait or 0.0, 0.0),
            steps_total=totals["steps"],
            expired_leases_total=totals["expired_leases"],
        )

    def add_steps(self, step_count: int) -> None:
        """Add `step_count` to the service's cumulative step counter."""
        with self._database.write(durable=False) as connection:
            connection.execute(_increment_counter("steps", step_count))

    def release_expired_leases(self) -> int:
        """Requeue the shards whose leases have expired, and return their count."""
        with self._database.write(durable=False) as connection:
            released = connection.execute(_RELEASE_EXPIRED).all()
            if released:
                connection.execute(_increment_counter("expired_leases", len(released)))
        for job_id, first_run, crashes in released:
            log_event(job_id, "lease_expired", first_run=first_run, crashes=crashes)
            self._notifier.notify_workers(1)
        return len(released)

    def checkpoint_wal(self) -> None:
        """Checkpoint SQLite's write-ahead log, so that no caller's commit has to."""
        with self._database.read() as connection:
            self._database.dialect.checkpoint_wal(connection)

    def delete_finished_schedule_entries(self) -> None:
        """Remove the submissions that have no unfinished shard from the schedule."""
        with self._database.write(durable=False) as connection:
            connection.execute(_DELETE_FINISHED_ENTRIES)

    def delete_unused_blobs(self) -> None:
        """Free the large data of deleted rows, in short transactions."""
        delete_unused_blobs(self._database)

    def prune(self, older_than: timedelta, *, dry_run: bool = False) -> int:
        """Delete the jobs that finished more than `older_than` ago, and return their count.

        A sweep's jobs are deleted together, once all are that old. A `dry_run` only counts.
        """
        with self._database.read() as connection:
            cutoff = connection.execute(select(Now())).scalar_one() - older_than.total_seconds()
            is_recent = func.coalesce(jobs.c.finished_at, cutoff) >= cutoff
            recent_sweep_ids = select(jobs.c.sweep_id).where(
                is_recent, jobs.c.sweep_id.is_not(None)
            )
            is_prunable = jobs.c.sweep_id.is_(None) | jobs.c.sweep_id.not_in(
                recent_sweep_ids.correlate(None)
            )
            job_ids = connection.scalars(select(jobs.c.id).where(~is_recent, is_prunable)).all()
        if not dry_run:
            for start in range(0, len(job_ids), MAX_JOBS_PER_DELETION):
                self._delete_jobs(job_ids[start : start + MAX_JOBS_PER_DELETION])
            with self._database.write() as connection:
                connection.execute(_DELETE_UNUSED_GAMES)
                connection.execute(delete(sweeps).where(_HAS_NO_JOBS))
            self.delete_unused_blobs()
        return len(job_ids)

    def _delete_jobs(self, job_ids: Sequence[str]) -> None:
        with self._database.write(durable=False) as connection:
            connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))


def _increment_counter(counter: str, amount: float) -> Update:
    increased = counters.c.value + float(amount)
    return update(counters).where(counters.c.name == counter).values(value=increased)
