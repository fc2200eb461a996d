"""Pursuit and evasion on a grid."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sbr_core.games.catalog import grid
from sbr_core.games.catalog.generator import (
    StochasticGameGenerator,
    build_initial_distribution,
    build_zero_sum_stochastic,
)
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import INTEGRAL, Probability

OUTCOME_COUNT = 4
"""Each player's move either succeeds or fails."""


class PursuitEvasion(StochasticGameGenerator):
    """Player 1 chases player 2 on an n x n grid, from the opposite corner. Meeting or swapping
    squares pays the pursuer 1 and ends the game.
    """

    name = "pursuit_evasion"

    n: Annotated[int, Field(strict=True, ge=2, le=1000), INTEGRAL] = 3
    slip: Probability = 0.1
    """The probability that a move fails."""

    @property
    def size(self) -> int:
        return (self.n**2 * (self.n**2 - 1) * len(grid.MOVES) ** 2 + 1) * (2 + OUTCOME_COUNT)

    def build(self) -> MarkovGame:
        square_count = self.n**2
        pairs = grid.list_distinct_pairs(square_count)
        terminal_state = len(pairs[0])
        destinations = grid.compute_destinations(self.n, self.n)
        next_squares = np.stack(
            np.broadcast_arrays(destinations, destinations[:, [grid.STAND]]), axis=-1
        )

        # The axes are the state, both moves, and whether each move fails.
        pursuer = next_squares[pairs[0]][:, :, None, :, None]
        evader = next_squares[pairs[1]][:, None, :, None, :]
        pursuer_origin, evader_origin = (squares.reshape(-1, 1, 1, 1, 1) for squares in pairs)
        is_caught = (pursuer == evader) | ((pursuer == evader_origin) & (evader == pursuer_origin))
        successors = np.where(
            is_caught, terminal_state, grid.get_pair_index(pursuer, evader, square_count)
        )
        probabilities = np.outer([1 - self.slip, self.slip], [1 - self.slip, self.slip])

        return build_zero_sum_stochastic(
            np.vstack([np.full((terminal_state, 2), len(grid.MOVES)), [1, 1]]),
            np.append((is_caught * probabilities).sum(axis=(3, 4)), 0),
            np.append(successors, [terminal_state] * OUTCOME_COUNT).reshape(-1, OUTCOME_COUNT),
            probabilities.ravel(),
            discount=self.effective_discount,
            initial=build_initial_distribution(
                [grid.get_pair_index(0, square_count - 1, square_count)], terminal_state + 1
            ),
            action_labels=[list(grid.MOVES)] * 2,
            state_labels=[*grid.build_pair_labels(self.n, self.n), "caught"],
        )
