"""Statements on job and shard rows that the repositories and the queue share.

PostgreSQL cannot deadlock here, because a transaction waits for shards only in order, and only
before it locks a job.
"""

from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update

from sbr_core.execution.plan import Plan
from sbr_core.execution.status import UNFINISHED_STATUSES, Status
from sbr_worker.store.dialects import Now
from sbr_worker.store.prepared import PreparedStatement
from sbr_worker.store.records import Job, to_datetime
from sbr_worker.store.tables import artifacts, jobs, shards

IS_UNFINISHED = or_(*(jobs.c.status == status for status in UNFINISHED_STATUSES))

_SHARD_RUNS_REMAINING = (shards.c.end_run - shards.c.first_run) * (1 - shards.c.progress)
_JOB_RUNS_REMAINING = (
    select(func.sum(_SHARD_RUNS_REMAINING)).where(shards.c.job_id == jobs.c.id).scalar_subquery()
)
PROGRESS = func.coalesce(jobs.c.progress, 1 - _JOB_RUNS_REMAINING / jobs.c.runs).label("progress")
_TIMESTAMP_COLUMNS = "created_at", "started_at", "finished_at"

SELECT_JOBS = select(
    PROGRESS, *(jobs.c[name] for name in Job.__annotations__ if name != "progress")
)
INSERT_SHARDS = PreparedStatement(insert(shards).values(waiting_since=Now()))


def read_job(row: Any) -> Job:
    """Convert a `row` of `SELECT_JOBS`."""
    fields = row._asdict()
    timestamps = {name: to_datetime(fields[name]) for name in _TIMESTAMP_COLUMNS if fields[name]}
    return Job(**fields | timestamps)


def build_plan_columns(plan: Plan) -> dict[str, Any]:
    """Return the columns of a job's row that depend on its `plan`."""
    return {
        "algorithm": plan.algorithm.name,
        "runs": plan.runs,
        "steps": plan.algorithm.budget,
        "shards_left": len(plan.split_into_shards()),
    }


def build_shard_rows(submission_id: str, job_id: str, plan: Plan) -> list[dict[str, Any]]:
    """Return a row for each shard of `plan`, owned by `job_id` within `submission_id`."""
    owner_ids = {"job_id": job_id, "submission_id": submission_id}
    return [
        owner_ids | {"first_run": run_indices.start, "end_run": run_indices.stop}
        for run_indices in plan.split_into_shards()
    ]


def lock_shards(connection: Connection, job_filter: ColumnElement[bool]) -> list[str | None]:
    """Lock the shards of the jobs that match `job_filter`, and return their fencing tokens."""
    query = select(shards.c.token).where(shards.c.job_id.in_(select(jobs.c.id).where(job_filter)))
    ordered_query = query.order_by(shards.c.job_id, shards.c.first_run)
    return list(connection.scalars(ordered_query.with_for_update(of=shards)))


def stop_jobs(
    connection: Connection,
    job_filter: ColumnElement[bool],
    status: Status,
    error: str | None = None,
) -> list[str]:
    """Set `status` and `error` on the unfinished jobs that match `job_filter`; return their ids.

    Their shards and saved states are deleted, and their checkpoints are kept.
    """
    lock_shards(connection, job_filter)
    statement = update(jobs).where(job_filter, IS_UNFINISHED).returning(jobs.c.id)
    values = {"status": status, "error": error, "progress": PROGRESS, "finished_at": Now()}
    stopped_ids = list(connection.scalars(statement.values(values)))
    job_ids = select(jobs.c.id).where(job_filter)
    connection.execute(delete(shards).where(shards.c.job_id.in_(job_ids)))
    connection.execute(
        delete(artifacts).where(artifacts.c.job_id.in_(job_ids), artifacts.c.kind == "state")
    )
    return stopped_ids
