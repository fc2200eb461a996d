"""The agents' tables."""

from sqlalchemy import JSON, BigInteger, Column, Double, ForeignKey, LargeBinary, Table, Text

from sbr_worker.store.tables import metadata


def _build_agent_key() -> Column[str]:
    return Column("agent_id", Text, ForeignKey("agents.id", ondelete="CASCADE"), primary_key=True)


agents = Table(
    "agents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("request_digest", Text),
    Column("details", JSON, nullable=False),
    Column("learner", LargeBinary, nullable=False),
)

# What every step rewrites. It is apart from `agents`, whose `learner` can hold a warm start.
agent_progress = Table(
    "agent_progress",
    metadata,
    _build_agent_key(),
    Column("step", BigInteger, nullable=False),
    Column("learner_digest", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# A row for each state that the agent has left.
agent_states = Table(
    "agent_states",
    metadata,
    _build_agent_key(),
    Column("state", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
