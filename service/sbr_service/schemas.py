"""The API's response models, apart from the core's results. The client imports them too."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from sbr_core.execution.result import Summary
from sbr_core.execution.status import UNFINISHED_STATUSES, Status
from sbr_core.games.base import Game
from sbr_core.games.formats.preview import GamePreview
from sbr_core.games.tree_labels import InformationSetLabel, TreeNode
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count
from sbr_service.presentation.payoff_scale import compute_payoff_scale


class ResponseModel(BaseModel):
    """Unknown fields are ignored, so that a client can read a newer server."""

    model_config = ConfigDict(
        frozen=True, from_attributes=True, use_attribute_docstrings=True, defer_build=True
    )


class Submission(ResponseModel):
    """The fields that jobs and sweeps share."""

    id: str
    status: Status
    name: str | None
    created_at: datetime

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED_STATUSES


class Job(Submission):
    progress: float
    """From 0 to 1."""
    tags: list[str]
    algorithm: str
    """The algorithm's name."""
    game: str
    """A short description of the game."""
    runs: int
    steps: int
    """The step budget of one run."""
    sweep_id: str | None
    extended_from: str | None = None
    """The id of the job that this one extends."""
    error: str | None
    """The error message, if the job failed."""
    started_at: datetime | None
    finished_at: datetime | None
    summary: Summary | None
    """The final metrics, once it has succeeded."""


class ExtensionRequest(Spec):
    steps: Count
    """The new total, which must exceed the finished job's."""


class SweepJob(Job):
    parameters: dict[str, Any]
    """This point's value on each axis of the grid."""


class SweepInfo(Submission):
    """A sweep is unfinished while any job is, and succeeds only if every job does."""

    counts: dict[Status, int]
    """How many of its jobs have each status."""


class SweepProgress(SweepInfo):
    progress: float
    """The mean progress of its jobs."""


class SweepState(SweepProgress):
    jobs: list[SweepJob]
    """In grid order: the last axis changes fastest. Empty with `include_jobs=false`."""


class GameInfo(ResponseModel):
    id: str
    description: str
    created_at: datetime
    preview: GamePreview | None = None
    """How its file was read. Null if version 0.1.0 stored it."""


class GameDocument(GameInfo):
    game: dict[str, Any]
    """As in an experiment's `game`."""


class Labels(ResponseModel):
    """The action and state names of a job's game, and the layout of its policies."""

    actions: list[list[str]] | None
    """`[player][action]`."""
    states: list[str] | None
    policy_layout: str
    """How one policy is indexed: `by_action`, or by state, node or information set and action."""
    information_sets: list[list[InformationSetLabel]] | None = None
    """`[player][information set]`, in a game tree."""
    tree: list[TreeNode] | None = None
    """The nodes in preorder, in a game tree that is small enough to draw."""
    title: str | None = None
    players: list[str] | None = None
    """Each player's name, if the game names them."""
    payoff_scale: float = 0.0
    """A typical payoff's magnitude, against which rounding error is displayed as 0."""

    @classmethod
    def from_game(cls, game: Game) -> Self:
        """Return the labels of `game`. A graph has none: its policies are keyed by node name."""
        return cls(
            actions=game.action_labels,
            states=game.state_labels,
            policy_layout=game.policy_layout,
            information_sets=game.information_set_labels,
            tree=game.tree_outline,
            title=game.title,
            players=game.player_labels,
            payoff_scale=compute_payoff_scale(game),
        )


class Page(ResponseModel):
    """One page of a list, newest first."""

    next_cursor: str | None
    """The `cursor` for the next page, or null on the last page."""


class JobPage(Page):
    items: list[Job]


class SweepPage(Page):
    items: list[SweepInfo]


class SubmissionPage(Page):
    items: list[Job | SweepProgress]


class GamePage(Page):
    items: list[GameInfo]


class CatalogGameInfo(ResponseModel):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""


class CatalogAlgorithm(CatalogGameInfo):
    observes: str
    """The information that each player may use."""


class GameCatalog(ResponseModel):
    items: list[CatalogGameInfo]


class AlgorithmCatalog(ResponseModel):
    items: list[CatalogAlgorithm]


class Cause(ResponseModel):
    pointer: str
    """A JSON pointer into the body, or the name of a query parameter or header after a slash."""
    detail: str


class ProblemDocument(ResponseModel):
    """An error, as RFC 9457 defines it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Cause] | None = None
    """On a 422: each validation error and its location."""
