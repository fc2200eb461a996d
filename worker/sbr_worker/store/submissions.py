"""Inserts a job or a sweep atomically."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Table, func, insert, select
from sqlalchemy.exc import IntegrityError

from sbr_core.execution.serialization import serialize_tree
from sbr_worker.logging_config import log_event
from sbr_worker.notifications.base import Notifier
from sbr_worker.store import tables
from sbr_worker.store.artifacts import INSERT_ARTIFACTS, build_artifact_row
from sbr_worker.store.blobs import write_with_blobs
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.errors import Conflict, QueueFull
from sbr_worker.store.filters import build_search_text
from sbr_worker.store.ids import generate_ids
from sbr_worker.store.prepared import PreparedStatement, execute_writes
from sbr_worker.store.records import Idempotency, NewJob
from sbr_worker.store.rows import INSERT_SHARDS, IS_UNFINISHED, build_plan_columns, build_shard_rows
from sbr_worker.store.sweep_games import add_games, discard_games

Rows = list[dict[str, Any]]

# Counting takes a global lock, so a single job skips it if a recent count left this many slots.
MIN_FREE_SLOTS_TO_SKIP_COUNT = 50_000
MAX_COUNT_AGE_SECONDS = 1.0

_INSERT_SWEEP = PreparedStatement(insert(tables.sweeps).values(created_at=Now()))
_INSERT_JOBS = PreparedStatement(insert(tables.jobs).values(created_at=Now(), status="queued"))
_INSERT_TAGS = PreparedStatement(insert(tables.tags))
_INSERT_SCHEDULE_ENTRY = PreparedStatement(insert(tables.schedule).values(served_at=Now()))
_INSERT_WEBHOOK = PreparedStatement(
    insert(tables.webhooks).values(next_attempt_at=Now(), attempt_count=0)
)
_COUNT_UNFINISHED_JOBS = PreparedStatement(select(func.count()).where(IS_UNFINISHED))


class SubmissionWriter:
    def __init__(self, database: Database, notifier: Notifier, max_queue_depth: int) -> None:
        self._database = database
        self._notifier = notifier
        self._max_queue_depth = max_queue_depth
        self._next_count_time = 0.0

    def find(self, table: Table, idempotency: Idempotency | None) -> str | None:
        """Return the id of the row of `table` submitted with `idempotency`, or raise `Conflict`."""
        if idempotency is None:
            return None
        query = select(table.c.id, table.c.request_digest)
        with self._database.read() as connection:
            row = connection.execute(query.filter_by(idempotency_key=idempotency.key)).first()
        if row is None:
            return None
        if not idempotency.is_match(row.id, row.request_digest):
            raise Conflict("this Idempotency-Key was first used with another request")
        self._database.flush_commits()
        return str(row.id)

    def add_job(self, job: NewJob, idempotency: Idempotency | None, webhook_url: str | None) -> str:
        """Insert `job` under `idempotency`, and return its id or that of an earlier repeat."""
        [job_id] = generate_ids(1)
        rows = _SubmissionRows({job_id: job}, None, {}, idempotency, webhook_url)
        return self._insert_submission(tables.jobs, rows, idempotency)

    def add_sweep(
        self,
        jobs: Sequence[NewJob],
        name: str | None,
        idempotency: Idempotency | None,
        webhook_url: str | None,
    ) -> str:
        """Insert `jobs` as the sweep `name` under `idempotency`, and return the sweep's id."""
        sweep_id, *job_ids = generate_ids(len(jobs) + 1)
        jobs_by_id = dict(zip(job_ids, jobs, strict=True))
        parameters = {job_id: dict(job.parameters) for job_id, job in jobs_by_id.items()}
        sweep = {"id": sweep_id, "name": name, "parameters": parameters}
        rows = _SubmissionRows(
            jobs_by_id, sweep, add_games(self._database, sweep_id, jobs), idempotency, webhook_url
        )
        try:
            accepted_id = self._insert_submission(tables.sweeps, rows, idempotency)
        except Conflict, QueueFull:
            discard_games(self._database, sweep_id)
            raise
        if accepted_id != sweep_id:
            discard_games(self._database, sweep_id)
        return accepted_id

    def _insert_submission(
        self, table: Table, rows: _SubmissionRows, idempotency: Idempotency | None
    ) -> str:
        try:
            with write_with_blobs(self._database, rows.artifacts) as connection:
                rows.insert(connection)
                if rows.sweeps or time.monotonic() >= self._next_count_time:
                    self._check_queue_depth(connection)
        except IntegrityError:
            # An earlier request, possibly a concurrent one, has the key.
            if earlier_id := self.find(table, idempotency):
                return earlier_id
            raise
        self._notifier.notify_workers(len(rows.shards))
        for row in rows.jobs:
            log_event(row["id"], "queued", algorithm=row["algorithm"], shards=row["shards_left"])
        return rows.submission_id

    def _check_queue_depth(self, connection: Connection) -> None:
        self._database.dialect.acquire_global_lock(connection)
        [depth] = _COUNT_UNFINISHED_JOBS.fetch_first(connection, {})
        has_capacity = depth + MIN_FREE_SLOTS_TO_SKIP_COUNT <= self._max_queue_depth
        self._next_count_time = time.monotonic() + MAX_COUNT_AGE_SECONDS if has_capacity else 0.0
        if depth > self._max_queue_depth:
            raise QueueFull(
                f"{depth:,} jobs would be unfinished, "
                f"but the limit max_queue_depth is {self._max_queue_depth:,}"
            )


class _SubmissionRows:
    """A submission's rows, built in advance so that its transaction is short."""

    def __init__(
        self,
        jobs: dict[str, NewJob],
        sweep: dict[str, Any] | None,
        game_numbers: dict[int, int],
        idempotency: Idempotency | None,
        webhook_url: str | None,
    ) -> None:
        self.submission_id: str = sweep["id"] if sweep else next(iter(jobs))
        self.sweeps: Rows = [sweep] if sweep else []
        self.jobs: Rows = []
        self.tags: Rows = []
        self.artifacts: Rows = []
        self.shards: Rows = []
        webhook = {"submission_id": self.submission_id, "is_sweep": bool(sweep), "url": webhook_url}
        self.webhooks: Rows = [webhook] if webhook_url else []
        for job_id, job in jobs.items():
            self._add_job(job_id, job, game_numbers.get(id(job.plan.game)))
        if idempotency:
            owner = sweep or self.jobs[0]
            owner.update(idempotency_key=idempotency.key, request_digest=idempotency.digest)

    def insert(self, connection: Connection) -> None:
        execute_writes(
            connection,
            (_INSERT_SWEEP, self.sweeps),
            (_INSERT_JOBS, self.jobs),
            (_INSERT_TAGS, self.tags),
            (INSERT_ARTIFACTS, self.artifacts),
            (INSERT_SHARDS, self.shards),
            (_INSERT_WEBHOOK, self.webhooks),
            (_INSERT_SCHEDULE_ENTRY, [{"submission_id": self.submission_id}]),
        )

    def _add_job(self, job_id: str, job: NewJob, game_number: int | None) -> None:
        self.jobs.append(
            {
                "id": job_id,
                "sweep_id": self.submission_id if self.sweeps else None,
                "name": job.experiment.name,
                "tags": list(job.experiment.tags),
                "search_text": build_search_text([job.experiment.name, *job.experiment.tags]),
                "game": job.game,
                "extended_from": job.extended_from,
                **build_plan_columns(job.plan),
            }
        )
        self.tags += [{"job_id": job_id, "tag": tag} for tag in set(job.experiment.tags)]
        for kind, record in job.encode_inputs(game_number).items():
            self.artifacts.append(build_artifact_row(job_id, kind, serialize_tree(record)))
        self.shards += build_shard_rows(self.submission_id, job_id, job.plan)
