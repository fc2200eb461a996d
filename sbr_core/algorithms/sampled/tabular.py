"""Payoff-based learners that are written as scalar Python on named variables."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.base import StochasticGameLearner
from sbr_core.algorithms.sampled.process import PlayerStateView, SampledProcess, normalize_counts
from sbr_core.algorithms.sampled.variables import (
    Distribution,
    Layout,
    PerAction,
    PerPlayer,
    Variable,
    translate_learner,
)
from sbr_core.algorithms.sampled.warm_start import EstimateAxis, WarmStartLearner
from sbr_core.compiler.scalar.emitter import TranslationError
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

WARM_START_COUNT = 10_000.0
"""How many visits to a state a warm start is worth, if it does not include its own counts."""


class TabularLearner(WarmStartLearner, StochasticGameLearner, ABC):
    """A subclass declares `variables`, and defines `select_action` and `update` as scalar Python.

    The two methods are translated to vector code; docs/plugins.md lists what they can contain.
    """

    variables: ClassVar[dict[str, Variable]]
    """The floats that each player stores, by attribute name on `state`."""
    policy_variable: ClassVar[str] = "policy"
    """The per-action variable whose entries, divided by their sum, are the recommended policy."""

    observes = "own payoffs"

    @abstractmethod
    def select_action(self, state: Any, random: Any) -> int:
        """Return the action to play in `state`. `random()` returns a uniform sample in [0, 1)."""

    @abstractmethod
    def update(
        self, state: Any, action: int, reward: float, discount: float, next_state: Any
    ) -> None:
        """Learn that `action` in `state` paid `reward` and led to the read-only `next_state`.

        `discount` is the game's, or 0 if the episode ended.
        """

    @classmethod
    def get_estimate_axes(cls) -> dict[str, EstimateAxis]:
        return {
            name: "action" if isinstance(variable, PerAction) else "state"
            for name, variable in cls.variables.items()
            if variable.is_reported and name != "policy"
        }

    def resolve_defaults(self, game: MarkovGame) -> dict[str, Any]:
        """Return the value for `game` of each field whose default is None."""
        return {}

    def resolve(self, game: Game) -> Self:
        game = self.require_markov(game)
        try:
            Layout.build(type(self))
            defaults = self.resolve_sampling_defaults(game) | self.resolve_defaults(game)
            resolved = self.with_defaults(defaults)
            translate_learner(resolved)
        except TranslationError as error:
            raise InvalidInput("/name", f"{self.name} cannot be compiled: {error}") from None
        if self.initial_q is not None and not {"q", "v"} & self.variables.keys():
            raise InvalidInput("/initial_q", f"must be omitted: {self.name} has no variable q or v")
        return resolved

    def build_initial_values(self, game: MarkovGame, player: int) -> dict[str, Any]:
        """Return the step-0 value of each variable of `player` in `game`, by name.

        A value is a number, or a `[state]` or padded `[state, action]` array.
        """
        warm_start = self.read_warm_start(game, player)
        policy = warm_start.pop("policy", game.get_uniform_policy(player))
        values: dict[str, Any] = {
            name: policy if isinstance(variable, Distribution) else variable.get_initial(self)
            for name, variable in self.variables.items()
        }
        if self.initial_q is not None:
            values |= dict.fromkeys(values.keys() & {"q", "v"}, self.initial_q[player])
        return values | warm_start

    def compute_policy_weights(self, values: dict[str, Floats]) -> Floats:
        """Return `[run, state, action]` weights, in proportion to the recommended policy.

        `values` holds each variable, as `[run, state]` or padded `[run, state, action]`.
        """
        return values[self.policy_variable]

    def count_estimate_entries(self, game: Game) -> int:
        axes = list(self.get_estimate_axes().values())
        state_entry_count = game.player_count * game.state_count
        return axes.count("action") * game.policy_size + axes.count("state") * state_entry_count

    def count_state_entries(self, game: Game) -> int:
        layout = Layout.build(type(self))
        header_entry_count = layout.header_size * game.player_count * game.state_count
        return layout.action_stride * game.policy_size + header_entry_count

    def start(self, setup: Setup) -> Process:
        return TabularProcess(self, setup)


class TabularProcess(SampledProcess):
    def __init__(self, algorithm: TabularLearner, setup: Setup) -> None:
        self.algorithm = algorithm
        self._layout = layout = Layout.build(type(algorithm))
        self.header_size, self.action_stride = layout.header_size, layout.action_stride
        self.shared_size = layout.shared_size
        self.rule, parameters = translate_learner(algorithm)
        self._prior_counts: dict[int, Floats] = {}
        super().__init__(algorithm, setup, parameters)

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        algorithm = self.algorithm
        for name, value in algorithm.build_initial_values(self.game, player).items():
            variable, offset = algorithm.variables[name], self._layout.offsets[name]
            if isinstance(variable, PerPlayer):
                view.shared[..., offset] = np.ravel(value)[0]
            elif isinstance(variable, PerAction):
                view[offset] = np.where(self.game.get_action_mask(player), value, 0.0)
            else:
                view[offset] = value
        is_counted = not isinstance(algorithm.variables[algorithm.policy_variable], Distribution)
        if is_counted and algorithm.initial_policies is not None:
            warm_start = algorithm.read_warm_start(self.game, player)
            if algorithm.policy_variable not in warm_start:
                self._prior_counts[player] = WARM_START_COUNT * warm_start["policy"]

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        algorithm, values = self.algorithm, {}
        for name, offset in self._layout.offsets.items():
            if isinstance(algorithm.variables[name], PerPlayer):
                values[name] = np.broadcast_to(view.shared[..., offset, None], view[0].shape)
            else:
                values[name] = view[offset]
        estimates = {name: values[name] for name in algorithm.get_estimate_axes()}
        if player in self._prior_counts:
            name = algorithm.policy_variable
            values[name] = values[name] + self._prior_counts[player]
        mask = self.game.get_action_mask(player)
        weights = np.where(mask, algorithm.compute_policy_weights(values), 0.0)
        if not ((weights >= 0) & (weights < np.inf)).all():
            raise MethodFailed(
                f"the policy of {algorithm.name}, from its variable {algorithm.policy_variable}, "
                "has a weight that is negative, infinite or NaN"
            )
        return estimates | {
            "policy": normalize_counts(weights, self.game.get_uniform_policy(player))
        }
