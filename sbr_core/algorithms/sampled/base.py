"""Base classes and common parameters of the sampled learners."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Self

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.sampled.stages import split_steps
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.chain_solver import Chain
from sbr_core.games.chains import build_induced_chain
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import Policy, read_policy, read_profile
from sbr_core.games.probabilities import read_distribution
from sbr_core.games.tables import ByState, build_table_schema
from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count, Probability

DEFAULT_STEPS_PER_STATE = 10**6
MAX_DEFAULT_STEPS = 10**8
NOISE_MEAN_TOLERANCE = 1e-5

Outcomes = Annotated[ByState, build_table_schema(range(1, 3), by_state=True)]


class FixedOpponent(Spec):
    """A player that follows `policy` and does not learn."""

    player: Count
    """Counted from 1."""
    policy: Policy


class RewardNoise(Spec):
    """Zero-mean noise, sampled at each step.

    In a two-player constant-sum game it is added to player 1's reward and subtracted from player
    2's. In any other game, each player's noise is sampled independently.
    """

    values: Outcomes
    """One list for all states, or one list per state."""
    probabilities: Outcomes | None = None
    """Same shape as `values`. Uniform by default."""

    def read(self, game: MarkovGame) -> list[tuple[Floats, Floats]]:
        """Return `(values, probabilities)` for each state of `game`, or one pair for all states.

        Raise `InvalidInput` if the shapes do not match or a mean is not 0.
        """
        by_state = isinstance(self.values, list) or self.values.ndim == 2
        rows: list[Any] = list(self.values) if by_state else [self.values]
        if by_state and len(rows) != game.reported_state_count:
            detail = (
                f"has {len(rows)} rows; expected a flat list or "
                f"{game.reported_state_count}, one per state"
            )
            raise InvalidInput("/values", detail)
        if self.probabilities is None:
            probability_rows: Any = [np.full(len(row), 1 / len(row)) for row in rows]
        else:
            probability_rows = self.probabilities if by_state else [self.probabilities]
        if len(probability_rows) != len(rows) or getattr(probability_rows[0], "ndim", None) != 1:
            shape = f"{len(rows)} lists, one per state" if by_state else "one flat list"
            raise InvalidInput("/probabilities", f"must have the shape of values: {shape}")
        distributions = []
        for state, (values, probability_row) in enumerate(zip(rows, probability_rows, strict=True)):
            state_pointer = f"/{state}" if by_state else ""
            with prefix_error_pointers(f"/probabilities{state_pointer}"):
                probabilities = read_distribution(probability_row, len(values), "values")
            mean = probabilities @ values
            if abs(mean) > NOISE_MEAN_TOLERANCE * np.abs(values).max():
                raise InvalidInput(
                    f"/values{state_pointer}", f"has a mean of {mean:.6g}; it must be 0"
                )
            distributions.append((values, probabilities))
        # The state that follows a horizon is never played.
        return distributions + distributions[:1] * (by_state and game.horizon is not None)


class SampledLearner(Algorithm, ABC):
    """A learner that samples one joint action per step."""

    steps: Count | None = None
    """Steps per run. By default 1e6 per state, and at most 1e8."""
    fixed_opponent: FixedOpponent | None = None
    reward_noise: RewardNoise | None = None

    records_samples = True
    is_vectorized = True
    entries_per_action: ClassVar[int] = 4
    entries_per_state: ClassVar[int] = 8
    """With `entries_per_action`, the approximate size of one player's row, for the limits."""

    @property
    def budget(self) -> int:
        assert self.steps is not None
        return self.steps

    @property
    def is_random(self) -> bool:
        return True

    @property
    def is_anytime(self) -> bool:
        return True

    def count_state_entries(self, game: Game) -> int:
        row_count = game.player_count * game.state_count
        return self.entries_per_action * game.policy_size + self.entries_per_state * row_count

    def count_curves(self, game: Game) -> int:
        reward_count = game.player_count if self.require_markov(game).payoff_sum is None else 0
        return 1 + (self.fixed_opponent is not None) + reward_count

    @property
    def effective_restart_probability(self) -> float:
        return 0.0

    def resolve_sampling_defaults(self, game: MarkovGame) -> dict[str, Any]:
        """Validate the sampling fields against `game`, and return their defaults by field name."""
        if self.fixed_opponent:
            if self.fixed_opponent.player > game.player_count:
                detail = f"must be at most {game.player_count}, the number of players"
                raise InvalidInput("/fixed_opponent/player", detail)
            with prefix_error_pointers("/fixed_opponent/policy"):
                read_policy(game, self.fixed_opponent.player - 1, self.fixed_opponent.policy)
        if self.reward_noise:
            with prefix_error_pointers("/reward_noise"):
                self.reward_noise.read(game)
        return {
            "steps": self.steps
            or min(DEFAULT_STEPS_PER_STATE * game.state_count, MAX_DEFAULT_STEPS)
        }

    def with_defaults(self, defaults: dict[str, Any]) -> Self:
        """Return a copy in which each field that is None takes its value from `defaults`."""
        omitted = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return self.model_copy(update=omitted)


class StochasticGameLearner(SampledLearner, ABC):
    """A sampled learner that also supports stochastic games."""

    restart_probability: Probability | None = None
    """The probability per step of restarting from `initial`. If it is positive, or the game has a
    horizon or a discount of 1, reaching a terminal state also restarts. By default 1 - discount if
    the game has neither and some state is unreachable from another, and otherwise 0.
    """

    @property
    def effective_restart_probability(self) -> float:
        return self.restart_probability or 0.0

    def resolve_sampling_defaults(self, game: MarkovGame) -> dict[str, Any]:
        defaults = super().resolve_sampling_defaults(game)
        needs_restarts = (
            self.restart_probability is None
            and not game.is_episodic
            and is_reducible(game, self.fixed_opponent)
        )
        return defaults | {"restart_probability": game.stop_probability if needs_restarts else 0.0}


class ValueIterationLearner(StochasticGameLearner, ABC):
    """A learner that holds state values fixed during each inner loop, and updates them after it."""

    outer_steps: Count | None = None
    """The number of value updates. `steps` is the product of this and `inner_steps`."""
    inner_steps: Count | None = None
    """The number of steps between value updates."""

    @abstractmethod
    def compute_target_outer_steps(self, game: MarkovGame, steps: int) -> int | None:
        """Return the preferred number of outer loops for `game` and `steps`, or None for none."""

    def resolve_sampling_defaults(self, game: MarkovGame) -> dict[str, Any]:
        defaults = super().resolve_sampling_defaults(game)
        steps = defaults["steps"]
        target_outer_steps = self.compute_target_outer_steps(game, steps)
        if not (target_outer_steps or self.outer_steps or self.inner_steps):
            return defaults
        return defaults | split_steps(
            self.steps, self.outer_steps, self.inner_steps, steps, target_outer_steps or 1
        )


def build_uniform_policy_chain(game: MarkovGame, fixed: FixedOpponent | None) -> Chain:
    """Return the Markov chain of `game` under uniform policies, except for a `fixed` opponent.

    It contains every transition that any policies of the learners can produce.
    """
    policies = read_profile(game, None)
    if fixed:
        policies[fixed.player - 1] = read_policy(game, fixed.player - 1, fixed.policy)
    return build_induced_chain(game, policies)


def is_reducible(game: MarkovGame, fixed: FixedOpponent | None) -> bool:
    """Return whether some state of `game` is unreachable from another under all policies.

    The policy of a `fixed` opponent is held constant.
    """
    if game.state_count == 1:
        return False
    return connected_components(build_uniform_policy_chain(game, fixed), connection="strong")[0] > 1
