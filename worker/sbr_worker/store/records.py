"""The inputs and outputs of the store's methods."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan
from sbr_core.execution.records import encode_game, encode_plan
from sbr_core.execution.status import UNFINISHED_STATUSES, Status

type InputRecords = dict[Literal["experiment", "plan"], dict[str, Any]]
"""A job's inputs, by artifact kind."""


@dataclass(frozen=True, kw_only=True)
class NewJob:
    experiment: Experiment
    plan: Plan
    game: str | None = None
    """A short description of the game, for lists."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Its point in a sweep's grid."""
    extended_from: str | None = None
    """The id of the job that it continues."""

    def encode_inputs(self, game_number: int | None) -> InputRecords:
        """Return the records to store. A `game_number` replaces a game that its sweep stores."""
        if game_number is None:
            experiment = self.experiment.model_dump(exclude_unset=True)
            return {"experiment": experiment, "plan": encode_plan(self.plan)}
        reference = {"game": game_number}
        experiment = self.experiment.model_dump(exclude_unset=True, exclude={"game"})
        return {"experiment": reference | experiment, "plan": encode_plan(self.plan) | reference}

    def encode_game(self) -> InputRecords:
        """Return the records of only the game: as submitted, and as built."""
        spec = self.experiment.game.model_dump(exclude_unset=True)
        return {"experiment": spec, "plan": encode_game(self.plan.game)}


@dataclass(frozen=True)
class Idempotency:
    """The hashes of a caller's idempotency key and of its request."""

    key: str
    digest: str
    is_same_request: Callable[[str], bool] | None = None
    """Compares the request with the stored job or sweep of this id, if their digests differ.

    An earlier version of sbr may have computed the stored digest differently.
    """

    @classmethod
    def from_request(
        cls, key: str, digest: str, is_same_request: Callable[[str], bool] | None = None
    ) -> Self:
        """Hash the caller's `key`. `digest` and `is_same_request` are kept unchanged."""
        return cls(hashlib.sha256(key.encode()).hexdigest(), digest, is_same_request)

    def is_match(self, stored_id: str, stored_digest: str) -> bool:
        """Return whether the submission `stored_id`, with `stored_digest`, had this request."""
        if stored_digest == self.digest:
            return True
        return self.is_same_request is not None and self.is_same_request(stored_id)


@dataclass(frozen=True, kw_only=True)
class ArtifactSizes:
    """A job's status and run count, and the stored bytes of its artifacts over all shards.

    In a sweep, `experiment_bytes` and `plan_bytes` include the sweep's largest game.
    """

    status: Status
    run_count: int
    experiment_bytes: int
    plan_bytes: int
    curve_bytes: int
    history_bytes: int
    result_bytes: int
    sample_bytes: int
    state_bytes: int
    """The final states, from which an extension continues."""


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    status: Status
    progress: float
    name: str | None
    tags: list[str]
    error: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    summary: dict[str, Any] | None
    """The result's summary as JSON data, once the job has succeeded."""
    sweep_id: str | None
    extended_from: str | None
    game: str | None
    algorithm: str
    runs: int
    steps: int
    """The step budget of one run."""

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED_STATUSES


@dataclass(frozen=True, kw_only=True)
class Sweep:
    id: str
    name: str | None
    created_at: datetime
    counts: dict[Status, int]
    """The number of its jobs with each status that occurs."""
    progress: float
    """The mean progress of its jobs."""
    jobs: list[Job] = field(default_factory=list)
    """In the order submitted. Only `SweepRepository.get` loads these and `parameters`."""
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each job's point in the grid, by the job's id."""

    @property
    def status(self) -> Status:
        if set(self.counts) == {"queued"}:
            return "queued"
        if not self.is_finished:
            return "running"
        if "cancelled" in self.counts or not self.counts:  # or all its jobs were deleted
            return "cancelled"
        return "failed" if "failed" in self.counts else "succeeded"

    @property
    def is_finished(self) -> bool:
        return self.counts.keys().isdisjoint(UNFINISHED_STATUSES)


@dataclass(frozen=True, kw_only=True)
class StoredGame:
    id: str
    created_at: datetime
    details: dict[str, Any]
    """Small JSON data that describes the game in lists."""


@dataclass(frozen=True)
class Page[T]:
    """Newest first."""

    items: list[T]
    next_cursor: str | None


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Service-wide metrics, identical in every process."""

    jobs: dict[Status, int]
    waiting_shards: int
    running_shards: int
    longest_wait_seconds: float
    steps_total: float
    """The cumulative step count of all runs."""
    expired_leases_total: float


def to_datetime(seconds: float) -> datetime:
    """Convert `seconds` since 1970 to a UTC time."""
    return datetime.fromtimestamp(seconds, UTC)
