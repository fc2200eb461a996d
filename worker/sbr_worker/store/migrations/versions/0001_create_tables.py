"""Create the tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_jobs()
    _create_queue()
    op.create_table(
        "games",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "sweep_games",
        sa.Column("sweep_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    counters = op.create_table(
        "counters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
    )
    names = ["steps", "expired_leases", "probes"]
    op.bulk_insert(counters, [{"name": name, "value": 0} for name in names])
    if op.get_bind().dialect.name == "postgresql":
        # Floats barely compress, and trying is slow.
        for table in ["parts", "games", "sweep_games"]:
            op.execute(f"ALTER TABLE {table} ALTER data SET STORAGE EXTERNAL")


def _build_job_key() -> sa.Column[str]:
    job = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    return sa.Column("job_id", sa.Text, job, primary_key=True)


def _build_submission_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("request_digest", sa.Text),
    ]


def _create_jobs() -> None:
    op.create_table(
        "sweeps", *_build_submission_columns(), sa.Column("parameters", sa.JSON, nullable=False)
    )
    op.create_table(
        "jobs",
        *_build_submission_columns(),
        sa.Column("sweep_id", sa.Text, sa.ForeignKey("sweeps.id")),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("game", sa.Text),
        sa.Column("algorithm", sa.Text, nullable=False),
        sa.Column("runs", sa.BigInteger, nullable=False),
        sa.Column("steps", sa.BigInteger, nullable=False),
        sa.Column("shards_left", sa.Integer, nullable=False),
        sa.Column("progress", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("summary", sa.JSON),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "id"])
    op.create_index("jobs_by_sweep", "jobs", ["sweep_id", "status"])
    op.create_table("tags", _build_job_key(), sa.Column("tag", sa.Text, primary_key=True))
    op.create_index("tags_by_tag", "tags", ["tag", "job_id"])
    op.create_table(
        "parts",
        _build_job_key(),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("first_run", sa.BigInteger, primary_key=True),
        sa.Column("first_step", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _create_queue() -> None:
    op.create_table(
        "shards",
        _build_job_key(),
        sa.Column("first_run", sa.BigInteger, primary_key=True),
        sa.Column("end_run", sa.BigInteger, nullable=False),
        sa.Column("submission_id", sa.Text, nullable=False),
        sa.Column("waiting_since", sa.Double, nullable=False),
        sa.Column("token", sa.Text),
        sa.Column("lease_until", sa.Double),
        sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),
        sa.Column("progress", sa.Double, nullable=False, server_default="0"),
    )
    op.create_index(
        "shards_in_line",
        "shards",
        ["submission_id", "waiting_since", "job_id", "first_run"],
        sqlite_where=sa.text("token IS NULL"),
        postgresql_where=sa.text("token IS NULL"),
    )
    op.create_table(
        "turns",
        sa.Column("submission_id", sa.Text, primary_key=True),
        sa.Column("served_at", sa.Double, nullable=False),
    )
    op.create_index("turns_in_order", "turns", ["served_at"])
