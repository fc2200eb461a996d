"""The base class of catalog games, and helpers that build them."""

from abc import ABC, abstractmethod
from inspect import cleandoc
from typing import Any, ClassVar

import numpy as np

from sbr_core.games.base import Game
from sbr_core.games.episodes import Discount, Horizon, apply_horizon, estimate_unrolled_size
from sbr_core.games.markov import MarkovGame
from sbr_core.games.transitions import TransitionTriplets, compress_transitions
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.base import Spec


class GameGenerator(Spec, ABC):
    """A built-in game's parameters, all with defaults. A subclass's docstring describes it."""

    name: ClassVar[str]

    @classmethod
    def get_description(cls) -> str:
        """Return the class docstring as one line."""
        return " ".join(cleandoc(cls.__doc__ or "").split())

    @property
    @abstractmethod
    def size(self) -> int:
        """An upper bound on the built game's `size`, computed without building it."""

    @abstractmethod
    def build(self) -> Game:
        """Build the game. The caller has checked `size` against `max_game_size`."""

    @property
    def total_size(self) -> int:
        """An upper bound on the `size` of the game that `build_final_game` returns."""
        return self.size

    def build_final_game(self, limits: Limits) -> Game:
        """Return the game to play. The caller has checked `total_size` against `limits`."""
        return self.build()


class StochasticGameGenerator(GameGenerator, ABC):
    """A built-in stochastic game. `size` and `build` describe it before `horizon` is applied."""

    discount: Discount = 0.9
    """By default 1 if `horizon` is set."""
    horizon: Horizon = None
    """The number of steps after which the game ends."""

    @property
    def effective_discount(self) -> float:
        is_default = "discount" not in self.model_fields_set
        return 1.0 if is_default and self.horizon is not None else self.discount

    @property
    def player_count(self) -> int:
        return 2

    @property
    def total_size(self) -> int:
        return estimate_unrolled_size(self.size, self.player_count, self.horizon)

    @abstractmethod
    def build(self) -> MarkovGame: ...

    def build_final_game(self, limits: Limits) -> MarkovGame:
        return apply_horizon(self.build(), self.horizon, limits)


def build_zero_sum_matrix(payoffs: Any, actions: list[list[str]] | None = None) -> MarkovGame:
    """Return the zero-sum matrix game with player 1's `payoffs` and the labels `actions`."""
    table = np.asarray(payoffs, np.float64)
    return MarkovGame(
        action_counts=np.array([table.shape]),
        rewards=_stack_with_negation(table),
        action_labels=actions,
    )


def build_zero_sum_stochastic(
    action_counts: Ints, rewards: Floats, successors: Ints, probabilities: Any, **fields: Any
) -> MarkovGame:
    """Return the zero-sum stochastic game with `[state, player]` `action_counts`.

    `rewards` are player 1's, in cell order. `successors` has their shape plus a last axis, and
    `probabilities` broadcasts to `successors`. `fields` are passed to `MarkovGame`.
    """
    triplets = TransitionTriplets(
        np.repeat(np.arange(rewards.size), successors.shape[-1]),
        successors.ravel(),
        np.broadcast_to(probabilities, successors.shape).flatten(),
    )
    return MarkovGame(
        action_counts=action_counts,
        rewards=_stack_with_negation(rewards),
        **compress_transitions(triplets, action_counts),
        **fields,
    )


def build_initial_distribution(start_states: Any, state_count: int) -> Floats:
    """Return the distribution over `state_count` states that is uniform on `start_states`."""
    return np.bincount(start_states, minlength=state_count) / len(start_states)


def _stack_with_negation(rewards: Floats) -> Floats:
    return np.stack([rewards.ravel(), 0.0 - rewards.ravel()])
