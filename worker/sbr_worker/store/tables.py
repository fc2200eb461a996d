"""The schema. Times are seconds since 1970 on the database's clock, which all hosts share."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "0003"
"""The migration that produces this schema."""

metadata = MetaData()


def _build_job_key() -> Column[str]:
    return Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def _build_content_columns(table_name: str) -> list[Column[Any] | Index]:
    """Return the columns for content that is in `data`, or in the blob `blob_id` if it is large."""
    has_blob = text("blob_id IS NOT NULL")
    return [
        Column("data", LargeBinary, nullable=False),
        Column("blob_id", Text),
        Index(f"{table_name}_by_blob", "blob_id", sqlite_where=has_blob, postgresql_where=has_blob),
    ]


def _build_submission_columns() -> list[Column[Any]]:
    return [
        Column("id", Text, primary_key=True),
        Column("name", Text),
        Column("created_at", Double, nullable=False),
        Column("idempotency_key", Text, unique=True),
        Column("request_digest", Text),
    ]


sweeps = Table(
    "sweeps", metadata, *_build_submission_columns(), Column("parameters", JSON, nullable=False)
)

jobs = Table(
    "jobs",
    metadata,
    *_build_submission_columns(),
    Column("sweep_id", Text, ForeignKey("sweeps.id")),
    Column("status", Text, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("game", Text),
    Column("algorithm", Text, nullable=False),
    Column("runs", BigInteger, nullable=False),
    Column("steps", BigInteger, nullable=False),
    Column("shards_left", Integer, nullable=False),
    # Set when the job finishes. Until then it is computed from the shards.
    Column("progress", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("error", Text),
    Column("summary", JSON),
    Column("search_text", Text),
    # No foreign key: a job outlives the one that it extends.
    Column("extended_from", Text),
    Index("jobs_by_status", "status", "id"),
    Index("jobs_by_sweep", "sweep_id", "status", "id"),
)

tags = Table(
    "tags",
    metadata,
    _build_job_key(),
    Column("tag", Text, primary_key=True),
    Index("tags_by_tag", "tag", "job_id"),
)

# A job's blobs, separate from the rows that are polled and updated.
artifacts = Table(
    "parts",
    metadata,
    _build_job_key(),
    Column("kind", Text, primary_key=True),
    Column("first_run", BigInteger, primary_key=True),
    Column("first_step", BigInteger, primary_key=True),
    *_build_content_columns("parts"),
)

# These are written before their sweep, so they cannot have a foreign key to it.
sweep_games = Table(
    "sweep_games",
    metadata,
    Column("sweep_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    *_build_content_columns("sweep_games"),
)

# The queue: a row for each unfinished shard. One with no token is waiting.
shards = Table(
    "shards",
    metadata,
    _build_job_key(),
    Column("first_run", BigInteger, primary_key=True),
    Column("end_run", BigInteger, nullable=False),
    Column("submission_id", Text, nullable=False),
    Column("waiting_since", Double, nullable=False),
    Column("token", Text),
    Column("lease_until", Double),
    Column("crashes", Integer, nullable=False, server_default="0"),
    Column("progress", Double, nullable=False, server_default="0"),
)
Index(
    "shards_in_line",
    shards.c.submission_id,
    shards.c.waiting_since,
    shards.c.job_id,
    shards.c.first_run,
    sqlite_where=shards.c.token.is_(None),
    postgresql_where=shards.c.token.is_(None),
)

# A submission is a sweep or a single job. The least recently served one is scheduled next.
schedule = Table(
    "turns",
    metadata,
    Column("submission_id", Text, primary_key=True),
    Column("served_at", Double, nullable=False),
    Index("turns_in_order", "served_at"),
)

games = Table(
    "games",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("details", JSON, nullable=False),
    *_build_content_columns("games"),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    Index("games_by_idempotency_key", "idempotency_key", unique=True),
)

blobs = Table(
    "blobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("byte_count", BigInteger, nullable=False),
    # Until this time it is being written, and is kept although no row refers to it.
    Column("staged_until", Double),
)

pieces = Table(
    "pieces",
    metadata,
    Column("blob_id", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("submission_id", Text, primary_key=True),
    Column("is_sweep", Boolean, nullable=False),
    Column("url", Text, nullable=False),
    Column("attempt_count", Integer, nullable=False),
    Column("next_attempt_at", Double, nullable=False),
)

revoked_sessions = Table(
    "revoked_sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)
