"""Chooses the next shard, round-robin over submissions, and leases it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, select, tuple_, update

from sbr_worker.store.dialects import Now
from sbr_worker.store.prepared import PreparedStatement
from sbr_worker.store.tables import jobs, schedule, shards

# More than one, because other workers may be claiming the last shards of the first submissions.
MAX_CANDIDATE_SUBMISSIONS = 16

IS_WAITING = shards.c.token.is_(None)
LEASE_EXPIRY = Now() + bindparam("lease_seconds")
_SELECT_NEXT_SUBMISSIONS = PreparedStatement(
    select(schedule.c.submission_id)
    .where(exists().where(shards.c.submission_id == schedule.c.submission_id, IS_WAITING))
    .order_by(schedule.c.served_at)
    .limit(MAX_CANDIDATE_SUBMISSIONS)
)
_SELECT_NEXT_SHARD = (
    select(shards.c.job_id, shards.c.first_run)
    .where(shards.c.submission_id == bindparam("submission"), IS_WAITING)
    .order_by(shards.c.waiting_since, shards.c.job_id, shards.c.first_run)
    .limit(1)
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_ACQUIRE_LEASE = PreparedStatement(
    update(shards)
    .where(tuple_(shards.c.job_id, shards.c.first_run) == _SELECT_NEXT_SHARD.scalar_subquery())
    .values(token=bindparam("fencing_token"), lease_until=LEASE_EXPIRY)
    .returning(shards)
)
# An entry that is locked is being marked already.
_SELECT_ENTRY = (
    select(schedule.c.submission_id)
    .where(schedule.c.submission_id == bindparam("submission"))
    .with_for_update(skip_locked=True)
    .correlate(None)
)
_MARK_SERVED = PreparedStatement(
    update(schedule).where(schedule.c.submission_id.in_(_SELECT_ENTRY)).values(served_at=Now())
)
_MARK_RUNNING = PreparedStatement(
    update(jobs)
    .where(jobs.c.id == bindparam("job"), jobs.c.status == "queued")
    .values(status="running", started_at=Now())
    .returning(jobs.c.shards_left)
)


@dataclass(frozen=True)
class Claim:
    """A worker's lease on one shard."""

    submission_id: str
    job_id: str
    run_indices: range
    token: str
    crash_count: int
    """The number of leases on this shard that have expired since it was last saved."""
    is_first: bool
    """Whether this claim started the job."""


def generate_token() -> str:
    """Return a fencing token, which identifies one lease."""
    return secrets.token_hex(8)


def bind_lease(token: str, lease_seconds: float) -> dict[str, object]:
    """Return the parameters of a statement that takes or checks the lease `token`."""
    return {"fencing_token": token, "lease_seconds": lease_seconds}


def list_next_submissions(connection: Connection) -> list[str]:
    """Return the first submissions with a waiting shard, least recently served first."""
    return [row.submission_id for row in _SELECT_NEXT_SUBMISSIONS.fetch_all(connection, {})]


def claim_shard(
    connection: Connection, submission_ids: Sequence[str], token: str, lease_seconds: float
) -> Claim | None:
    """Lease a waiting shard of the first of `submission_ids` that has one, under `token`."""
    lease = bind_lease(token, lease_seconds)
    for submission_id in submission_ids:
        if row := _ACQUIRE_LEASE.fetch_first(connection, lease | {"submission": submission_id}):
            started_job = _MARK_RUNNING.fetch_first(connection, {"job": row.job_id})
            # A single job with one shard has nothing else to schedule.
            if not (row.job_id == submission_id and started_job and started_job.shards_left == 1):
                mark_served(connection, submission_id)
            run_indices = range(row.first_run, row.end_run)
            is_first = started_job is not None
            return Claim(submission_id, row.job_id, run_indices, token, row.crashes, is_first)
    return None


def mark_served(connection: Connection, submission_id: str) -> None:
    """Move the submission `submission_id` to the end of the schedule."""
    _MARK_SERVED.execute(connection, {"submission": submission_id})
