"""The workers' queue of shards. Every write checks the claim's token, or raises `LeaseLost`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import (
    Connection,
    bindparam,
    case,
    delete,
    exists,
    insert,
    literal,
    select,
    update,
)

from sbr_core.execution.plan import Plan
from sbr_core.execution.records import encode_plan
from sbr_core.execution.result import summarize_shards
from sbr_core.execution.samples import SampleChunk
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.execution.shard_result import ShardResult
from sbr_core.trajectory import Segment
from sbr_worker.logging_config import log_event
from sbr_worker.notifications.base import Notifier
from sbr_worker.store.artifacts import (
    BELONGS_TO_JOB,
    INSERT_ARTIFACTS,
    SELECT_BY_KIND,
    build_artifact_row,
    build_progress_rows,
)
from sbr_worker.store.blobs import read_data, write_with_blobs
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.errors import LeaseLost, NotFound
from sbr_worker.store.prepared import PreparedStatement, execute_writes
from sbr_worker.store.rows import (
    INSERT_SHARDS,
    build_plan_columns,
    build_shard_rows,
    lock_shards,
    stop_jobs,
)
from sbr_worker.store.scheduling import (
    IS_WAITING,
    LEASE_EXPIRY,
    Claim,
    bind_lease,
    claim_shard,
    generate_token,
    list_next_submissions,
    mark_served,
)
from sbr_worker.store.tables import artifacts, jobs, shards

_HAS_OTHER_WAITING_JOBS = select(exists().where(IS_WAITING, shards.c.job_id != bindparam("job")))
_HAS_WAITED = select(
    exists().where(IS_WAITING, shards.c.waiting_since < Now() - bindparam("seconds"))
)

_UPDATE_JOB = update(jobs).where(jobs.c.id == bindparam("job"))
_DECREMENT_SHARDS_LEFT = _UPDATE_JOB.values(shards_left=jobs.c.shards_left - 1).returning(
    jobs.c.shards_left
)
_MARK_SUCCEEDED = PreparedStatement(
    _UPDATE_JOB.values(status="succeeded", progress=1, shards_left=0, finished_at=Now())
)

_HOLDS_LEASE = (
    (shards.c.job_id == bindparam("job"))
    & (shards.c.first_run == bindparam("run"))
    & (shards.c.token == bindparam("fencing_token"))
)
# Progress does not decrease while steps are repeated after a crash.
_MAX_PROGRESS = case(
    (shards.c.progress < bindparam("new_progress"), bindparam("new_progress")),
    else_=shards.c.progress,
)
_UPDATE_LEASED_SHARD = update(shards).where(_HOLDS_LEASE)
_EXTEND_LEASE = _UPDATE_LEASED_SHARD.values(lease_until=LEASE_EXPIRY, progress=_MAX_PROGRESS)
_RENEW_LEASE = PreparedStatement(_EXTEND_LEASE)
_RENEW_LEASE_AND_RESET_CRASHES = PreparedStatement(_EXTEND_LEASE.values(crashes=0))
_RELEASE_LEASE = PreparedStatement(
    _UPDATE_LEASED_SHARD.values(token=None, lease_until=None, waiting_since=Now())
)
_RELEASE_BY_TOKEN = (
    update(shards)
    .where(shards.c.token == bindparam("fencing_token"))
    .values(token=None, lease_until=None)
)
_DELETE_LEASED_SHARD = PreparedStatement(delete(shards).where(_HOLDS_LEASE))

_BELONGS_TO_SHARD = BELONGS_TO_JOB & (artifacts.c.first_run == bindparam("run"))
_IS_STATE = _BELONGS_TO_SHARD & (artifacts.c.kind == "state")
_SELECT_STATE = select(artifacts.c.data, artifacts.c.blob_id).where(_IS_STATE)
_DELETE_STATE = PreparedStatement(delete(artifacts).where(_IS_STATE))
# A save replaces the state, and is repeated whole if its commit's acknowledgement was lost.
_DELETE_SUPERSEDED = PreparedStatement(
    delete(artifacts).where(*(column == bindparam(column.name) for column in artifacts.primary_key))
)
_DELETE_ALL_BUT_EXPERIMENT = delete(artifacts).where(
    BELONGS_TO_JOB, artifacts.c.kind != "experiment"
)


class Queue:
    """Lease writes are not durable: one that a database crash undoes only fences out its worker."""

    def __init__(self, database: Database, notifier: Notifier, lease_seconds: float) -> None:
        self._database = database
        self._notifier = notifier
        self._lease_seconds = lease_seconds

    def claim(self) -> Claim | None:
        """Lease a waiting shard of the least recently served submission, if there is one."""
        while submission_ids := self._list_next_submissions():
            with self._database.write(durable=False) as connection:
                claim = claim_shard(
                    connection, submission_ids, generate_token(), self._lease_seconds
                )
            _log_start(claim)
            if claim or self._list_next_submissions() == submission_ids:
                return claim
        return None

    def get_saved_state(self, claim: Claim) -> bytes | None:
        """Return the last saved state of the shard of `claim`, if any."""
        if claim.is_first:
            return None
        with self._database.read() as connection:
            row = connection.execute(_SELECT_STATE, _get_shard_key(claim)).first()
            return read_data(connection, row, "job") if row else None

    def has_other_waiting_jobs(self, claim: Claim) -> bool:
        """Return whether a job other than that of `claim` has a waiting shard."""
        with self._database.read() as connection:
            return bool(connection.scalar(_HAS_OTHER_WAITING_JOBS, _get_shard_key(claim)))

    def has_waited(self, seconds: float) -> bool:
        """Return whether any shard has waited for a worker for more than `seconds`."""
        with self._database.read() as connection:
            return bool(connection.scalar(_HAS_WAITED, {"seconds": seconds}))

    def renew_lease(self, claim: Claim, progress: float) -> None:
        """Extend the lease of `claim`, and record the shard's `progress`, from 0 to 1."""
        with self._database.write(durable=False) as connection:
            self._execute_fenced(connection, _RENEW_LEASE, claim, new_progress=progress)

    def save(
        self,
        claim: Claim,
        progress: float,
        state: bytes,
        segments: Sequence[Segment],
        sample_chunks: Sequence[SampleChunk] = (),
        extended_from: str | None = None,
    ) -> None:
        """Store the `state` and `progress` of `claim`, and its output since the last save.

        The samples of the same shard of the job `extended_from` are copied too. If that job has
        been deleted, this raises `NotFound` and writes nothing.
        """
        rows = [
            build_artifact_row(claim.job_id, "state", state, claim.run_indices.start),
            *build_progress_rows(claim.job_id, segments, sample_chunks),
        ]
        keys = [{column.name: row[column.name] for column in artifacts.primary_key} for row in rows]
        with write_with_blobs(self._database, rows) as connection:
            self._execute_fenced(
                connection, _RENEW_LEASE_AND_RESET_CRASHES, claim, new_progress=progress
            )
            if extended_from:
                _copy_samples(connection, claim, extended_from)
            execute_writes(connection, (_DELETE_SUPERSEDED, keys))
            execute_writes(connection, (INSERT_ARTIFACTS, rows))

    def release_lease(self, claim: Claim) -> None:
        """Requeue the shard of `claim`, so that any worker can resume it from its last save."""
        with self._database.write(durable=False) as connection:
            self._execute_fenced(connection, _RELEASE_LEASE, claim)
            mark_served(connection, claim.submission_id)
        self._notifier.notify_workers(1)

    def release_token(self, token: str) -> None:
        """Requeue the shard that is leased under `token`, if there is one."""
        with self._database.write(durable=False) as connection:
            is_released = connection.execute(_RELEASE_BY_TOKEN, {"fencing_token": token}).rowcount
        if is_released:
            self._notifier.notify_workers(1)

    def finish(
        self,
        claim: Claim,
        job_run_count: int,
        segments: Sequence[Segment],
        result: ShardResult,
        sample_chunks: Sequence[SampleChunk] = (),
        final_state: bytes | None = None,
        *,
        next_token: str | None = None,
    ) -> Claim | None:
        """Store the `result` and the unsaved output of `claim`. The last shard completes the job.

        `job_run_count` is the number of runs in the whole job. An extension of the job
        continues from `final_state`. With `next_token`, the same transaction tries to lease the
        next shard under that token, and its claim is returned.
        """
        job_id, first_run = claim.job_id, claim.run_indices.start
        is_only_shard = len(claim.run_indices) == job_run_count
        rows = [build_artifact_row(job_id, "outcome", result.to_bytes(), first_run)]
        rows += build_progress_rows(job_id, segments, sample_chunks)
        if final_state is not None:
            rows.append(build_artifact_row(job_id, "final_state", final_state, first_run))
        if not is_only_shard:
            scores = replace(result, policies=[], values=[], estimates={}, samples={})
            rows.append(build_artifact_row(job_id, "scores", scores.to_bytes(), first_run))
        all_results, next_claim = [result] if is_only_shard else [], None
        job_rows = [_build_summary_row(job_id, all_results)] if is_only_shard else []
        with write_with_blobs(self._database, rows) as connection:
            self._execute_fenced(connection, _DELETE_LEASED_SHARD, claim)
            execute_writes(
                connection,
                (_DELETE_STATE, [_get_shard_key(claim)]),
                (INSERT_ARTIFACTS, rows),
                (_MARK_SUCCEEDED, job_rows),
            )
            if not is_only_shard and (all_results := _count_finished_shard(connection, job_id)):
                _MARK_SUCCEEDED.execute(connection, _build_summary_row(job_id, all_results))
            if next_token:
                submission_ids = list_next_submissions(connection)
                next_claim = claim_shard(
                    connection, submission_ids, next_token, self._lease_seconds
                )
        if all_results:
            self._notifier.publish_job_finished(job_id)
            compute_seconds = sum(shard.compute_seconds for shard in all_results)
            log_event(job_id, "succeeded", compute_seconds=round(compute_seconds, 4))
        _log_start(next_claim)
        return next_claim

    def fail(self, claim: Claim, error: str) -> None:
        """Fail the whole job of `claim` with the message `error`, keeping its checkpoints."""
        with self._database.write() as connection:
            _lock_job(connection, claim)
            stop_jobs(connection, jobs.c.id == claim.job_id, "failed", error.replace("\0", ""))
        self._notifier.publish_job_finished(claim.job_id)
        log_event(claim.job_id, "failed", error=error)

    def restart_job(self, claim: Claim, plan: Plan, reason: str) -> None:
        """Requeue the whole job of `claim` at step 0 under `plan`, and log `reason`.

        It revokes every lease, and deletes all states, checkpoints and finished shards, so that no
        result mixes two versions of an algorithm. `plan` must have the job's game.
        """
        job_key = {"job": claim.job_id}
        plan_row = build_artifact_row(claim.job_id, "plan", self._serialize_plan(claim, plan))
        shard_rows = build_shard_rows(claim.submission_id, claim.job_id, plan)
        with write_with_blobs(self._database, [plan_row]) as connection:
            _lock_job(connection, claim)
            connection.execute(delete(shards).filter_by(job_id=claim.job_id))
            connection.execute(_DELETE_ALL_BUT_EXPERIMENT, job_key)
            execute_writes(connection, (INSERT_ARTIFACTS, [plan_row]), (INSERT_SHARDS, shard_rows))
            connection.execute(_UPDATE_JOB, job_key | build_plan_columns(plan))
        self._notifier.notify_workers(len(shard_rows))
        log_event(claim.job_id, "restarted", reason=reason)

    def _serialize_plan(self, claim: Claim, plan: Plan) -> bytes:
        """Serialize `plan` with the job's stored game, which in a sweep is only a reference."""
        with self._database.read() as connection:
            row = SELECT_BY_KIND.fetch_first(connection, {"job": claim.job_id, "kind": "plan"})
            if row is None:
                raise LeaseLost
            blob = read_data(connection, row, "job")
        return serialize_tree(encode_plan(plan) | {"game": deserialize_tree(blob, "plan")["game"]})

    def _list_next_submissions(self) -> list[str]:
        with self._database.read() as connection:
            return list_next_submissions(connection)

    def _execute_fenced(
        self, connection: Connection, statement: PreparedStatement, claim: Claim, **parameters: Any
    ) -> None:
        parameters |= _get_shard_key(claim) | bind_lease(claim.token, self._lease_seconds)
        if not statement.execute(connection, parameters):
            raise LeaseLost


def _log_start(claim: Claim | None) -> None:
    if claim and claim.is_first:
        log_event(claim.job_id, "started")


def _get_shard_key(claim: Claim) -> dict[str, Any]:
    return {"job": claim.job_id, "run": claim.run_indices.start}


def _lock_job(connection: Connection, claim: Claim) -> None:
    """Lock all shards of the job of `claim`, or raise `LeaseLost` if `claim` is stale."""
    if claim.token not in lock_shards(connection, jobs.c.id == claim.job_id):
        raise LeaseLost


def _build_summary_row(job_id: str, results: list[ShardResult]) -> dict[str, Any]:
    return {"job": job_id, "summary": to_jsonable_python(summarize_shards(results))}


def _count_finished_shard(connection: Connection, job_id: str) -> list[ShardResult]:
    """Decrement the job's unfinished shards. If none remains, return every shard's metrics."""
    if connection.scalar(_DECREMENT_SHARDS_LEFT, {"job": job_id}):
        return []
    rows = SELECT_BY_KIND.fetch_all(connection, {"job": job_id, "kind": "scores"})
    return [ShardResult.from_bytes(read_data(connection, row, "job")) for row in rows]


def _copy_samples(connection: Connection, claim: Claim, source_id: str) -> None:
    """Copy the sample rows of one shard from the job `source_id`. The copies share its blobs."""
    source = select(jobs.c.id).filter_by(id=source_id).with_for_update(read=True)
    if not connection.scalar(source):
        raise NotFound("job")
    key = {"kind": "samples", "first_run": claim.run_indices.start}
    columns = [column for column in artifacts.c if column.name != "job_id"]
    copies = select(*columns, literal(claim.job_id)).filter_by(job_id=source_id, **key)
    connection.execute(delete(artifacts).filter_by(job_id=claim.job_id, **key))
    connection.execute(insert(artifacts).from_select([*columns, artifacts.c.job_id], copies))
