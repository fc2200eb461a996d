"""Add agents."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("request_digest", sa.Text),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("learner", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "agent_progress",
        _build_agent_key(),
        sa.Column("step", sa.BigInteger, nullable=False),
        sa.Column("learner_digest", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "agent_states",
        _build_agent_key(),
        sa.Column("state", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.execute("INSERT INTO counters (name, value) VALUES ('deleted_agent_steps', 0)")


def _build_agent_key() -> sa.Column[str]:
    agent_id = sa.ForeignKey("agents.id", ondelete="CASCADE")
    return sa.Column("agent_id", sa.Text, agent_id, primary_key=True)
