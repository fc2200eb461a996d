"""Grid soccer, from Littman (1994)."""

import numpy as np

from sbr_core.games.catalog import grid
from sbr_core.games.catalog.generator import (
    StochasticGameGenerator,
    build_initial_distribution,
    build_zero_sum_stochastic,
)
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Ints

ROW_COUNT, COLUMN_COUNT = 4, 5
SQUARE_COUNT = ROW_COUNT * COLUMN_COUNT
STATE_COUNT = SQUARE_COUNT * (SQUARE_COUNT - 1) * 2
KICKOFF = np.array([2 * COLUMN_COUNT + 3, 1 * COLUMN_COUNT + 1])
GOAL_ROWS = np.array([1, 2])
GOALS = [
    (GOAL_ROWS * COLUMN_COUNT, grid.WEST),
    (GOAL_ROWS * COLUMN_COUNT + COLUMN_COUNT - 1, grid.EAST),
]
"""For each player, the squares and the move that score."""


class Soccer(StochasticGameGenerator):
    """Littman's soccer on a 4x5 grid, with 760 states. A coin orders the two moves, and running
    into the other player gives them the ball. A goal pays 1, and play restarts.
    """

    name = "soccer"

    @property
    def size(self) -> int:
        return STATE_COUNT * len(grid.MOVES) ** 2 * (2 + 4)

    def build(self) -> MarkovGame:
        kickoffs = _get_state_index(KICKOFF[0], KICKOFF[1], np.arange(2))
        rewards, next_states = np.stack(
            [_simulate_moves(order) for order in [(0, 1), (1, 0)]], axis=-1
        )
        # Each move order has two equally likely successors, which differ only in which player has
        # the ball after a goal.
        successors = np.where(rewards[..., None] != 0, kickoffs, next_states[..., None])
        return build_zero_sum_stochastic(
            np.full((STATE_COUNT, 2), len(grid.MOVES)),
            rewards.sum(axis=-1) / 2,
            successors.reshape(-1, 4),
            1 / 4,
            discount=self.effective_discount,
            initial=build_initial_distribution(kickoffs, STATE_COUNT),
            action_labels=[list(grid.MOVES)] * 2,
            state_labels=[
                f"{pair}, ball with {holder}"
                for pair in grid.build_pair_labels(ROW_COUNT, COLUMN_COUNT)
                for holder in (1, 2)
            ],
        )


def _get_state_index(first: Ints, second: Ints, holder: Ints) -> Ints:
    state: Ints = grid.get_pair_index(first, second, SQUARE_COUNT) * 2 + holder
    return state


def _simulate_moves(order: tuple[int, int]) -> Ints:
    """Return each cell's reward and its next state without a goal, for the move `order`."""
    pair, holder, *moves = np.indices((STATE_COUNT // 2, 2, len(grid.MOVES), len(grid.MOVES)))
    squares = [pair_squares[pair] for pair_squares in grid.list_distinct_pairs(SQUARE_COUNT)]
    destinations = grid.compute_destinations(ROW_COUNT, COLUMN_COUNT)
    reward = np.zeros_like(pair)
    for player in order:
        (upper, lower), scoring_move = GOALS[player]
        at_goal = (squares[player] == upper) | (squares[player] == lower)
        scores = (reward == 0) & (holder == player) & at_goal & (moves[player] == scoring_move)
        reward[scores] = -1 if player else 1
        target = destinations[squares[player], moves[player]]
        blocked = target == squares[1 - player]
        holder = np.where(blocked, 1 - player, holder)
        squares[player] = np.where(blocked, squares[player], target)
    return np.stack([reward, _get_state_index(squares[0], squares[1], holder)])
