"""Random sparse stochastic games."""

from typing import Self

import numpy as np
from pydantic import model_validator

from sbr_core.errors import InvalidInput
from sbr_core.games.catalog.generator import StochasticGameGenerator, build_zero_sum_stochastic
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Ints
from sbr_core.schema.fields import Count, Natural

DEFAULT_BRANCHING = 3


class Garnet(StochasticGameGenerator):
    """A random zero-sum stochastic game. Each state and pair of actions has a reward drawn
    uniformly from -1 to 1, and `branching` random successors with Dirichlet(1) probabilities.
    """

    name = "garnet"

    states: Count = 20
    actions: Count = 3
    opponent_actions: Count | None = None
    """By default, as many as `actions`."""
    branching: Count | None = None
    """By default 3, or `states` if that is less."""
    seed: Natural = 0

    @model_validator(mode="after")
    def _validate_branching(self) -> Self:
        if self._branching > self.states:
            detail = f"is {self._branching}, but must be at most states={self.states}"
            raise InvalidInput("/branching", detail)
        return self

    @property
    def size(self) -> int:
        return self._cell_count * (2 + self._branching)

    def build(self) -> MarkovGame:
        rng = np.random.default_rng(self.seed)
        return build_zero_sum_stochastic(
            np.tile([self.actions, self.opponent_actions or self.actions], (self.states, 1)),
            rng.uniform(-1, 1, self._cell_count),
            self._draw_successors(rng),
            rng.dirichlet(np.ones(self._branching), self._cell_count),
            discount=self.effective_discount,
            initial=np.full(self.states, 1 / self.states),
        )

    @property
    def _cell_count(self) -> int:
        return self.states * self.actions * (self.opponent_actions or self.actions)

    @property
    def _branching(self) -> int:
        return self.branching or min(DEFAULT_BRANCHING, self.states)

    def _draw_successors(self, rng: np.random.Generator) -> Ints:
        """Return `[cell, branch]` successors, distinct and sorted within each cell."""
        if 4 * self._branching > self.states:  # Rejection sampling would need many rounds.
            shuffled = rng.permuted(np.tile(np.arange(self.states), (self._cell_count, 1)), axis=1)
            return np.sort(shuffled[:, : self._branching])
        successors = rng.integers(self.states, size=(self._cell_count, self._branching))
        pending_cells = np.arange(self._cell_count)
        while pending_cells.size:
            rows = np.sort(successors[pending_cells])
            is_duplicate = rows[:, 1:] == rows[:, :-1]
            rows[:, 1:][is_duplicate] = rng.integers(self.states, size=is_duplicate.sum())
            successors[pending_cells] = rows
            pending_cells = pending_cells[is_duplicate.any(axis=1)]
        return successors
