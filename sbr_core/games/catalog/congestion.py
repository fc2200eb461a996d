"""Congestion games, for any number of players and facilities."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.catalog.generator import StochasticGameGenerator
from sbr_core.games.markov import MarkovGame
from sbr_core.games.probabilities import read_distribution
from sbr_core.games.tables import MAX_PLAYERS, Matrix
from sbr_core.games.transitions import read_transitions
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.fields import Count

DEFAULT_WORTH = [[1, 0.6], [0.4, 0.9]]
DEFAULT_TRANSITIONS = [[0.8, 0.2], [0.3, 0.7]]
MAX_WORTH = 1e100


class Congestion(StochasticGameGenerator):
    """Each player selects a facility, whose worth is divided equally among the players that select
    it. The state determines each facility's worth, and transitions are independent of the actions.
    The game has an exact potential.
    """

    name = "congestion"

    players: Annotated[Count, Field(ge=2, le=MAX_PLAYERS)] = 3
    worth: Matrix | None = None
    """`[state][facility]`, by default `[[1, 0.6], [0.4, 0.9]]`. One row gives a matrix game,
    which ignores `discount`, unless `horizon` is set."""
    transitions: Matrix | None = None
    """`[state][next state]`. By default `[[0.8, 0.2], [0.3, 0.7]]` for two states, else uniform."""

    @model_validator(mode="after")
    def _validate_tables(self) -> Self:
        if (magnitude := np.abs(self._worth).max()) > MAX_WORTH:
            detail = f"has an entry of magnitude {magnitude:.12g}; the maximum is {MAX_WORTH:g}"
            raise InvalidInput("/worth", detail)
        if self.transitions is not None:
            state_count = len(self._worth)
            if len(self.transitions) != state_count:
                detail = f"has {len(self.transitions)} rows, but there are {state_count} states"
                raise InvalidInput("/transitions", detail)
            for state, row in enumerate(self.transitions):
                with prefix_error_pointers(f"/transitions/{state}"):
                    read_distribution(row, state_count, "states")
        return self

    @property
    def size(self) -> int:
        state_count, facility_count = map(int, self._worth.shape)
        cell_count: int = state_count * facility_count**self.players
        return cell_count * (self.players + (state_count if self._is_stochastic else 0))

    @property
    def player_count(self) -> int:
        return self.players

    def build(self) -> MarkovGame:
        worth, (state_count, facility_count) = self._worth, self._worth.shape
        joint_actions = np.indices([facility_count] * self.players, np.int32).reshape(
            self.players, -1
        )
        rewards = np.empty((self.players, state_count, joint_actions.shape[1]))
        potential = np.zeros(rewards.shape[1:])
        for player, actions in enumerate(joint_actions):
            rewards[player] = worth[:, actions] / (joint_actions == actions).sum(axis=0)
            # Rosenthal's potential: the sum of the rewards on arrival, if players arrive in order.
            potential += worth[:, actions] / (joint_actions[: player + 1] == actions).sum(axis=0)
        counts = np.full((state_count, self.players), facility_count)
        return MarkovGame(
            action_counts=counts,
            rewards=rewards.reshape(self.players, -1),
            potential=potential.ravel(),
            **(self._build_dynamics(counts) if self._is_stochastic else {}),
        )

    def _build_dynamics(self, counts: Ints) -> dict[str, Any]:
        state_count, rows = len(counts), self.transitions
        uniform = np.full(state_count, 1 / state_count)
        if rows is None:
            rows = np.array(DEFAULT_TRANSITIONS if state_count == 2 else [uniform] * state_count)
        tables = np.repeat(rows, counts[0].prod(), axis=0).reshape(
            state_count, *counts[0], state_count
        )
        return dict(
            read_transitions(tables, counts), discount=self.effective_discount, initial=uniform
        )

    @property
    def _is_stochastic(self) -> bool:
        return len(self._worth) > 1 or self.horizon is not None

    @property
    def _worth(self) -> Floats:
        return np.array(DEFAULT_WORTH) if self.worth is None else self.worth
