"""The database, which is the only source of truth. All of sbr's SQL is in this package."""

from typing import Self

from sbr_worker.notifications.base import Notifier
from sbr_worker.settings import Settings
from sbr_worker.store.agents import AgentRepository
from sbr_worker.store.artifacts import ArtifactRepository
from sbr_worker.store.database import Database
from sbr_worker.store.errors import Conflict, LeaseLost, NotFound, QueueFull, Unavailable
from sbr_worker.store.filters import JobFilter
from sbr_worker.store.games import GameRepository
from sbr_worker.store.jobs import JobRepository
from sbr_worker.store.maintenance import Maintenance
from sbr_worker.store.queue import Queue
from sbr_worker.store.records import (
    ArtifactSizes,
    Counts,
    Idempotency,
    Job,
    NewJob,
    Page,
    StoredGame,
    Sweep,
)
from sbr_worker.store.scheduling import Claim
from sbr_worker.store.sessions import SessionRepository
from sbr_worker.store.submissions import SubmissionWriter
from sbr_worker.store.sweeps import SweepRepository
from sbr_worker.store.webhooks import Delivery, WebhookRepository

__all__ = [
    "ArtifactSizes",
    "Claim",
    "Conflict",
    "Counts",
    "Delivery",
    "Idempotency",
    "Job",
    "JobFilter",
    "LeaseLost",
    "NewJob",
    "NotFound",
    "Page",
    "QueueFull",
    "Store",
    "StoredGame",
    "Sweep",
    "Unavailable",
]


class Store:
    """Thread-safe. Every call blocks, and may raise `Unavailable`."""

    def __init__(self, settings: Settings, notifier: Notifier | None = None) -> None:
        self.notifier = notifier = notifier or Notifier()
        self._database = database = Database(settings)
        submissions = SubmissionWriter(database, notifier, settings.max_queue_depth)
        self.jobs = JobRepository(database, notifier, submissions)
        self.sweeps = SweepRepository(database, notifier, submissions)
        self.artifacts = ArtifactRepository(database)
        self.games = GameRepository(database, submissions)
        self.agents = AgentRepository(database, submissions)
        self.sessions = SessionRepository(database)
        self.webhooks = WebhookRepository(database)
        self.queue = Queue(database, notifier, settings.lease_seconds)
        self.maintenance = Maintenance(database, notifier)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
