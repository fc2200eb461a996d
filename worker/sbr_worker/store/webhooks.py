"""Undelivered webhooks.

A row is committed with its submission, and is due once none of its jobs is unfinished. The
transaction that ends a job therefore also records its delivery, however the job ends.
"""

from dataclasses import dataclass

from sqlalchemy import delete, exists, select, update

from sbr_worker.store.database import Database
from sbr_worker.store.dialects import Now
from sbr_worker.store.rows import IS_UNFINISHED
from sbr_worker.store.tables import jobs, webhooks

_IS_DUE = webhooks.c.next_attempt_at <= Now()
_SELECT_DUE = (
    select(webhooks.c.submission_id)
    .where(
        _IS_DUE,
        ~exists().where(jobs.c.id == webhooks.c.submission_id, IS_UNFINISHED),
        ~exists().where(jobs.c.sweep_id == webhooks.c.submission_id, IS_UNFINISHED),
    )
    .order_by(webhooks.c.next_attempt_at)
)


@dataclass(frozen=True)
class Delivery:
    """One attempt to deliver the webhook of a job or a sweep."""

    submission_id: str
    is_sweep: bool
    url: str
    attempt_count: int
    """Including this attempt."""


class WebhookRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim_due(self, limit: int, lease_seconds: float) -> list[Delivery]:
        """Return up to `limit` due deliveries, which become due again after `lease_seconds`."""
        with self._database.read() as connection:
            due_ids = connection.scalars(_SELECT_DUE.limit(limit)).all()
        if not due_ids:
            return []
        statement = (
            update(webhooks)
            .where(webhooks.c.submission_id.in_(due_ids), _IS_DUE)
            .values(
                next_attempt_at=Now() + lease_seconds, attempt_count=webhooks.c.attempt_count + 1
            )
            .returning(*(webhooks.c[name] for name in Delivery.__annotations__))
        )
        with self._database.write(durable=False) as connection:
            return [Delivery(*row) for row in connection.execute(statement)]

    def schedule_retry(self, delivery: Delivery, delay_seconds: float) -> None:
        statement = update(webhooks).filter_by(submission_id=delivery.submission_id)
        with self._database.write(durable=False) as connection:
            connection.execute(statement.values(next_attempt_at=Now() + delay_seconds))

    def delete(self, delivery: Delivery) -> None:
        with self._database.write() as connection:
            connection.execute(delete(webhooks).filter_by(submission_id=delivery.submission_id))
