"""Zero-sum games with costly dominated actions. `benchmarks.search` samples none of them.

Each function takes the `cost`, and returns the game without those actions if it is None. The other
rewards are within [-1, 1].
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import search_games
from benchmarks.search_games import GameSpec

STATE_COUNT = 10


def build_penalized_matrix(cost: float | None) -> GameSpec:
    matrix = search_games.sample_dense_matrix(np.random.default_rng(0), 5, 5)
    return matrix if cost is None else search_games.add_dominated_row(matrix, cost)


def sample_tables(row_count: int = 3) -> tuple[Any, Any]:
    """Return `[state, row, column, outcome]` rewards and successors, of equally likely outcomes."""
    generator = np.random.default_rng(0)
    rewards = generator.uniform(-1, 1, (STATE_COUNT, 4, 3, 1))
    successors = generator.random((STATE_COUNT, 3, 3, STATE_COUNT)).argsort()[..., :3]
    return rewards[:, :row_count], successors[:, :row_count]


def append_first_action(tables: Any, axis: int, increment: Any = 0) -> Any:
    """Return `tables` with one more action on `axis`: the first one, plus `increment`."""
    return np.concatenate([tables, tables.take([0], axis) + increment], axis)


def build_game(rewards: Any, successors: Any, discount: float = 0.9) -> GameSpec:
    initial_states = np.arange(STATE_COUNT)
    return search_games.build_stochastic(rewards, successors, 1 / 3, discount, initial_states)


def build_penalized_game(
    cost: float | None,
    *,
    axes: tuple[int, ...] = (1,),
    exponents: Any = 1.0,
    row_count: int = 3,
    discount: float = 0.9,
    round_width: int | None = None,
) -> GameSpec:
    """Return a random game with a dominated action on each of `axes`: 1 for rows, 2 for columns.

    It costs `cost ** exponents[state]` more than the first action. With `round_width`, the states
    form rounds of that many, and the last round ends the game.
    """
    rewards, successors = sample_tables(row_count)
    if round_width:
        next_rounds = np.arange(STATE_COUNT).reshape(-1, 1, 1, 1) // round_width + 1
        successors = np.minimum(next_rounds * round_width + successors % round_width, STATE_COUNT)
    for axis in axes if cost else ():
        costs = np.power(cost or 0.0, exponents).reshape(-1, 1, 1, 1)
        rewards = append_first_action(rewards, axis, -costs if axis == 1 else costs)
        successors = append_first_action(successors, axis)
    return build_game(rewards, successors, discount)


def build_pit_game(cost: float | None) -> GameSpec:
    """Return a game whose last row leads, one time in three, to a state that pays `-cost`."""
    rewards, successors = sample_tables()
    if cost is None:
        return build_game(rewards, successors)
    rewards, successors = append_first_action(rewards, 1), append_first_action(successors, 1)
    successors[:, -1, :, 0] = STATE_COUNT
    return build_game(
        append_first_action(rewards, 0, -cost),
        np.concatenate([successors, np.zeros_like(successors[:1])]),
    )


PENALIZED_GAMES: dict[str, Callable[[float | None], GameSpec]] = {
    "matrix": build_penalized_matrix,
    "every state": build_penalized_game,
    "two states": partial(build_penalized_game, exponents=np.arange(STATE_COUNT) < 2),
    "both players": partial(build_penalized_game, axes=(1, 2)),
    "unequal costs": partial(build_penalized_game, exponents=np.linspace(0.1, 1, STATE_COUNT)),
    "one of two actions": partial(build_penalized_game, row_count=1),
    "discount 0.99": partial(build_penalized_game, discount=0.99),
    "rounds": partial(build_penalized_game, discount=0.999, round_width=2),
    "pit": build_pit_game,
}
