"""Add blobs, search, extended jobs, idempotent uploads, webhooks and revoked sessions."""

import sqlalchemy as sa
from alembic import op

from sbr_worker.store.filters import build_search_text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_blobs()
    _add_search_text()
    op.add_column("jobs", sa.Column("extended_from", sa.Text))
    op.drop_index("jobs_by_sweep")
    op.create_index("jobs_by_sweep", "jobs", ["sweep_id", "status", "id"])
    op.add_column("games", sa.Column("idempotency_key", sa.Text))
    op.add_column("games", sa.Column("request_digest", sa.Text))
    op.create_index("games_by_idempotency_key", "games", ["idempotency_key"], unique=True)
    op.create_table(
        "webhooks",
        sa.Column("submission_id", sa.Text, primary_key=True),
        sa.Column("is_sweep", sa.Boolean, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("attempt_count", sa.Integer, nullable=False),
        sa.Column("next_attempt_at", sa.Double, nullable=False),
    )
    op.create_table(
        "revoked_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )


def _add_blobs() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("byte_count", sa.BigInteger, nullable=False),
        sa.Column("staged_until", sa.Double),
    )
    op.create_table(
        "pieces",
        sa.Column("blob_id", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE pieces ALTER data SET STORAGE EXTERNAL")
    has_blob = sa.text("blob_id IS NOT NULL")
    for table in ["parts", "games", "sweep_games"]:
        op.add_column(table, sa.Column("blob_id", sa.Text))
        op.create_index(
            f"{table}_by_blob", table, ["blob_id"], sqlite_where=has_blob, postgresql_where=has_blob
        )


def _add_search_text() -> None:
    op.add_column("jobs", sa.Column("search_text", sa.Text))
    jobs = sa.table(
        "jobs", *map(sa.column, ["id", "name", "search_text"]), sa.column("tags", sa.JSON)
    )
    connection = op.get_bind()
    rows = [
        {"job": job_id, "search_text": text}
        for job_id, name, tags in connection.execute(sa.select(jobs.c.id, jobs.c.name, jobs.c.tags))
        if (text := build_search_text([name, *tags]))
    ]
    if rows:
        connection.execute(sa.update(jobs).where(jobs.c.id == sa.bindparam("job")), rows)
