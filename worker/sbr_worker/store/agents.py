"""Agents. A step is read without a lock, and written only if no other process wrote it first."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, insert, literal, null, select, text, update
from sqlalchemy.exc import IntegrityError

from sbr_worker.store.agent_tables import agent_progress, agent_states, agents
from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now, Postgresql
from sbr_worker.store.errors import NotFound, QueueFull
from sbr_worker.store.ids import fetch_page, generate_ids, validate_id
from sbr_worker.store.prepared import PreparedStatement
from sbr_worker.store.records import Idempotency, Page, to_datetime
from sbr_worker.store.submissions import SubmissionWriter
from sbr_worker.store.tables import counters

_SELECT_AGENTS = select(
    agents.c.id, agents.c.created_at, agents.c.details, agent_progress.c.step
).join_from(agents, agent_progress)
_IS_AGENT = agent_progress.c.agent_id == bindparam("id")
_SELECT_STATES = select(agent_states.c.state, agent_states.c.data, null(), null()).where(
    agent_states.c.agent_id == bindparam("id")
)
_SELECT_PROGRESS = select(
    literal(-1), agent_progress.c.data, agent_progress.c.step, agent_progress.c.learner_digest
).where(_IS_AGENT)
# Each is one statement, so that it reads the progress and the states of the same step.
_SELECT_ALL = PreparedStatement(_SELECT_PROGRESS.union_all(_SELECT_STATES))
_SELECT_STEP = PreparedStatement(
    _SELECT_PROGRESS.union_all(
        _SELECT_STATES.where(agent_states.c.state.in_([bindparam("first"), bindparam("second")]))
    )
)
_UPDATE_PROGRESS = PreparedStatement(
    update(agent_progress)
    .where(_IS_AGENT, agent_progress.c.step == bindparam("expected_step"))
    .values(step=agent_progress.c.step + 1, data=bindparam("progress"))
)
_ON_CONFLICT = "ON CONFLICT (agent_id, state) DO UPDATE SET data = excluded.data"
_UPSERT_STATE = PreparedStatement(
    text(f"INSERT INTO agent_states VALUES (:id, :state, :data) {_ON_CONFLICT}")
)
# The two statements above as one, which saves three of a transaction's four round trips.
_COMMIT_STEP_IN_POSTGRESQL = PreparedStatement(
    text(f"""
    WITH advanced AS (
        UPDATE agent_progress SET step = step + 1, data = :progress
        WHERE agent_id = :id AND step = :expected_step RETURNING agent_id
    )
    INSERT INTO agent_states SELECT agent_id, :state, :data FROM advanced {_ON_CONFLICT}
""")
)
_IS_DELETED_STEPS = counters.c.name == "deleted_agent_steps"
_SELECT_COUNTS = select(
    func.count(),
    func.coalesce(func.sum(agent_progress.c.step), 0)
    + select(counters.c.value).where(_IS_DELETED_STEPS).scalar_subquery(),
)


@dataclass(frozen=True)
class StoredAgent:
    id: str
    created_at: datetime
    details: dict[str, Any]
    step: int


class AgentSnapshot(NamedTuple):
    """An agent's mutable data, as of one step."""

    step: int
    learner_digest: str
    progress: bytes
    states: dict[int, bytes]


class AgentCounts(NamedTuple):
    agent_count: int
    step_count: float
    """Of all agents, including deleted ones."""


class AgentRepository:
    def __init__(self, database: Database, submissions: SubmissionWriter) -> None:
        self._database = database
        self._submissions = submissions

    def add(
        self,
        details: Mapping[str, Any],
        learner: bytes,
        snapshot: AgentSnapshot,
        idempotency: Idempotency | None,
        max_agents: int,
    ) -> StoredAgent:
        """Store an agent with JSON `details`, its serialized `learner` and its step-0 `snapshot`.

        If an agent has the same `idempotency`, return that one instead, or raise `Conflict`.
        Raise `QueueFull` if there are `max_agents` already.
        """
        [agent_id] = generate_ids(1)
        row = {"id": agent_id, "details": dict(details), "learner": learner}
        if idempotency:
            row.update(idempotency_key=idempotency.key, request_digest=idempotency.digest)
        progress = {"learner_digest": snapshot.learner_digest, "data": snapshot.progress}
        try:
            with self._database.write() as connection:
                self._database.dialect.acquire_global_lock(connection)
                connection.execute(insert(agents).values(created_at=Now()), row)
                if connection.execute(select(func.count(agents.c.id))).scalar_one() > max_agents:
                    raise QueueFull(f"the limit max_agents is {max_agents:,}; delete an agent")
                connection.execute(
                    insert(agent_progress).values(agent_id=agent_id, step=snapshot.step, **progress)
                )
        except IntegrityError:
            if not (earlier_id := self._submissions.find(agents, idempotency)):
                raise
            agent_id = earlier_id
        return self.get(agent_id)

    def get(self, agent_id: str) -> StoredAgent:
        return _read_agent(self._fetch_row(_SELECT_AGENTS, agent_id))

    def get_learner(self, agent_id: str) -> bytes:
        """Return the serialized learner of the agent `agent_id`."""
        learner: bytes = self._fetch_row(select(agents.c.learner), agent_id).learner
        return learner

    def get_snapshot(self, agent_id: str, states: tuple[int, int] | None = None) -> AgentSnapshot:
        """Return the progress of `agent_id`, and the stored data of `states` or of all states."""
        parameters: dict[str, Any] = {"id": validate_id(agent_id, "agent")}
        if states:
            parameters["first"], parameters["second"] = states
        with self._database.read() as connection:
            query = _SELECT_STEP if states else _SELECT_ALL
            rows = {row[0]: row for row in query.fetch_all(connection, parameters)}
        if not rows:
            raise NotFound("agent")
        _, progress, step, learner_digest = rows.pop(-1)
        data_by_state = {state: row[1] for state, row in rows.items()}
        return AgentSnapshot(step, learner_digest, progress, data_by_state)

    def commit_step(
        self, agent_id: str, step: int, progress: bytes, state_row: tuple[int, bytes] | None
    ) -> bool:
        """Store `progress`, and a state's index and data, as the outcome of `step` of `agent_id`.

        Return False, and write nothing, if that is no longer its next step.
        """
        parameters = {"id": agent_id, "expected_step": step, "progress": progress}
        state = {"state": state_row[0], "data": state_row[1]} if state_row else {}
        if isinstance(self._database.dialect, Postgresql):
            statement = _COMMIT_STEP_IN_POSTGRESQL if state else _UPDATE_PROGRESS
            with self._database.read() as connection:
                return bool(statement.execute(connection, parameters | state))
        with self._database.write() as connection:
            if not _UPDATE_PROGRESS.execute(connection, parameters):
                return False
            if state:
                _UPSERT_STATE.execute(connection, {"id": agent_id} | state)
        return True

    def flush_steps(self) -> None:
        """Make every step that `get_snapshot` has returned durable."""
        self._database.flush_commits()

    def list_page(self, *, limit: int = 50, cursor: str | None = None) -> Page[StoredAgent]:
        """Return up to `limit` agents older than `cursor`, newest first."""
        with self._database.read() as connection:
            return fetch_page(connection, _SELECT_AGENTS, agents.c.id, limit, cursor, _read_agent)

    def delete(self, agent_id: str) -> None:
        # Like a step, this locks the progress first, so the two cannot deadlock.
        statement = delete(agent_progress).where(_IS_AGENT).returning(agent_progress.c.step)
        with self._database.write() as connection:
            step = connection.scalar(statement, {"id": validate_id(agent_id, "agent")})
            if step is None:
                raise NotFound("agent")
            connection.execute(delete(agents).where(agents.c.id == agent_id))
            connection.execute(
                update(counters).where(_IS_DELETED_STEPS).values(value=counters.c.value + step)
            )

    def get_counts(self) -> AgentCounts:
        with self._database.read() as connection:
            agent_count, step_count = connection.execute(_SELECT_COUNTS).one()
        return AgentCounts(agent_count, float(step_count))

    def _fetch_row(self, query: Any, agent_id: str) -> Any:
        query = query.where(agents.c.id == validate_id(agent_id, "agent"))
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise NotFound("agent")
        return row


def _read_agent(row: Any) -> StoredAgent:
    return StoredAgent(row.id, to_datetime(row.created_at), row.details, row.step)
