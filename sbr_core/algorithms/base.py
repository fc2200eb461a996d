"""The base class of every learner's and solver's parameters."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, Self, cast

from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.base import Spec
lazy from sbr_core.algorithms.registry import ALGORITHMS


class Algorithm(Spec, ABC):
    """An algorithm's parameters. A subclass's docstring is its entry in the catalog."""

    name: str

    observes: ClassVar[
        Literal[
            "own payoffs",
            "own payoffs and opponent's actions",
            "sampled histories",
            "policies",
            "the game",
        ]
    ]
    game_kinds: ClassVar[tuple[str, ...]] = ("markov",)
    """The values of `Game.kind` that it supports."""
    has_curve: ClassVar[bool] = True
    """False for a solver, whose only checkpoint is its solution."""
    records_samples: ClassVar[bool] = False
    is_vectorized: ClassVar[bool] = False
    """Whether runs share the vector lanes of a block, so that shards should hold whole blocks."""
    state_version: ClassVar[int] = 1
    """Increment this when the update rule or the meaning of `Process.state` changes. Unfinished
    jobs then restart from step 0. Changed keys, shapes and parameter names are detected anyway."""

    @abstractmethod
    def resolve(self, game: Game) -> Self:
        """Validate the parameters against `game`, and return a copy with every default set.

        It must be idempotent and must not compile a kernel, because the API process calls it.
        It raises `InvalidInput` with pointers into the algorithm, such as `/stepsize/alpha`.
        The members below are used only on the resolved copy.
        """

    @property
    @abstractmethod
    def budget(self) -> int:
        """The number of steps in one run, or its upper bound if the run may end early."""

    @property
    def is_random(self) -> bool:
        """Whether runs differ from each other. If not, a job has one run."""
        return False

    @property
    def may_end_early(self) -> bool:
        """Whether a run may stop before `budget`. Default checkpoints then adapt to its length."""
        return False

    @property
    def is_anytime(self) -> bool:
        """Whether the state after n steps is independent of `budget`, other parameters being equal.

        Only then does an extended job continue from its final state instead of from step 0.
        """
        return False

    def estimate_step_cost(self, game: Game) -> int:
        """Return the approximate cost of one step on `game`, in units of one sampled move."""
        return 1

    def count_state_entries(self, game: Game) -> int:
        """Return how many numbers the state of one run on `game` holds.

        It may be 0 if the state is no larger than the policies and estimates.
        """
        return 0

    def count_curves(self, game: Game) -> int:
        """Return the number of metrics at each checkpoint on `game`."""
        return 1

    def count_estimate_entries(self, game: Game) -> int:
        """Return approximately how many numbers the estimates of one run on `game` hold."""
        return game.policy_size

    @abstractmethod
    def start(self, setup: Setup) -> Process:
        """Return a process with the runs of `setup` at step 0."""

    def check_game_kind(self, game: Game) -> None:
        """Raise `InvalidInput` unless the kind of `game` is in `game_kinds`."""
        if game.kind not in self.game_kinds:
            names = [name for name, other in ALGORITHMS.items() if game.kind in other.game_kinds]
            raise InvalidInput(
                "/name",
                f"{self.name} does not support this game ({game.describe()}); "
                f"choose from {', '.join(names)}",
            )

    def require_game[G: Game](self, game: Game, game_class: type[G]) -> G:
        """Check the kind of `game`, and return it typed as `game_class`, that kind's class."""
        self.check_game_kind(game)
        return cast(G, game)

    def require_markov(self, game: Game) -> MarkovGame:
        """Return `game` if it is a matrix or stochastic game, or raise `InvalidInput`."""
        return self.require_game(game, MarkovGame)

    def require_constant_sum(self, game: Game) -> MarkovGame:
        """Return `game` if it is a two-player constant-sum game, or raise `InvalidInput`."""
        markov_game = self.require_markov(game)
        markov_game.require_constant_sum(self.name)
        return markov_game
