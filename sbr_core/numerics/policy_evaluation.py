"""Policy evaluation by linear solves, for chains that mix too slowly for value iteration.

Transition rows are treated as summing to exactly 1, so that a discount near 1 does not amplify
their rounding error.
"""

from functools import partial
from typing import Any

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.errors import MethodFailed
from sbr_core.games.chain_solver import solve_chain_values
from sbr_core.games.chains import build_induced_chain, compute_joint_policy
from sbr_core.games.markov import MarkovGame, Transitions
from sbr_core.games.termination import MAX_EPISODE_LENGTH
from sbr_core.numerics.cancellation import (
    MAX_ENTRIES_PER_CALL,
    call_interruptibly,
    check_cancellation,
)
from sbr_core.schema.arrays import Floats, Ints

MAX_DENSE_STATES = 200
# Up to this state count, even dense LU factors take under a second.
MAX_UNINTERRUPTED_STATES = 2000


def solve_values(game: MarkovGame, policies: list[Floats], rewards: Floats) -> Floats:
    """Return the values of `rewards[batch, state]` under `policies` in `game`, by linear solves."""
    if game.state_count > MAX_DENSE_STATES:
        entries = zip(rewards, *policies, strict=True)
        return np.stack(
            [
                _solve_sparse_values(game, profile, state_rewards)
                for state_rewards, *profile in entries
            ]
        )
    values = rewards.copy()
    joint = compute_joint_policy(game, policies, list(range(game.player_count)))
    entries_per_call = max(1, MAX_ENTRIES_PER_CALL // (game.state_count**3 + game.size))
    for start in range(0, len(values), entries_per_call):
        check_cancellation()
        batch = slice(start, start + entries_per_call)
        _solve_dense_values(
            game.cell_start,
            game.transitions,
            game.discount,
            game.is_terminal,
            joint[batch],
            values[batch],
        )
    return values


def has_long_episodes(game: MarkovGame, length: float) -> bool:
    """Return whether `game` has no discount or horizon, and play may average `length` steps."""
    return game.discount == 1 and game.horizon is None and game.effective_horizon >= length


def _solve_sparse_values(game: MarkovGame, profile: list[Floats], rewards: Floats) -> Floats:
    """Return the `[state]` values of `rewards[state]` under the `[state, action]` `profile`."""
    chain = build_induced_chain(game, profile)

    def solve(state_rewards: Floats) -> Floats:
        arguments = chain, game.discount, game.is_terminal, state_rewards, check_cancellation
        if game.state_count <= MAX_UNINTERRUPTED_STATES:
            return solve_chain_values(*arguments)
        return call_interruptibly(partial(solve_chain_values, *arguments))

    if has_long_episodes(game, MAX_EPISODE_LENGTH):
        lengths = solve(np.ones(game.state_count))
        if lengths.min() < 0 or lengths.max() > MAX_EPISODE_LENGTH:
            raise MethodFailed(
                f"episodes last more than {MAX_EPISODE_LENGTH:g} steps on average under these "
                "policies, so rounding error dominates their values (discount=1); reduce discount"
            )
    return solve(rewards)


@kernel
def _solve_dense_values(
    cell_start: Ints,
    transitions: Transitions,
    discount: float,
    is_terminal: Any,
    joint_policy: Floats,
    values: Floats,
) -> None:
    """Replace the rewards in `values[batch, state]` with their discounted values.

    `joint_policy[batch, state, joint action]` weights the `transitions` of the cells, which start
    at `cell_start[state]`. State elimination is used because it subtracts no probabilities.
    Values are 0 where `is_terminal[state]`.
    """
    start, successors, probabilities = transitions
    state_count = values.shape[1]
    matrix = np.empty((state_count, state_count + 1))
    for entry in range(len(values)):
        value = values[entry]
        for state in range(state_count):
            if is_terminal[state]:
                reset_system_row(matrix, state, 0.0)
                value[state] = 0.0
                continue
            reset_system_row(matrix, state, discount)
            for cell in range(cell_start[state], cell_start[state + 1]):
                weight = discount * joint_policy[entry, state, cell - cell_start[state]]
                for k in range(start[cell], start[cell + 1]):
                    matrix[state, successors[k]] += weight * probabilities[k]
        eliminate_states(matrix, value)


@inline_function(allocates=False)
def reset_system_row(matrix: Floats, state: int, discount: float) -> None:
    """Zero row `state` of `matrix[state, state + 1]`, and put `1 - discount` in its last column."""
    state_count = len(matrix)
    for target in range(state_count):
        matrix[state, target] = 0.0
    matrix[state, state_count] = 1 - discount


@inline_function(allocates=False)
def eliminate_states(matrix: Floats, value: Floats) -> None:
    """Replace the rewards in `value[state]` with their discounted values.

    `matrix[state, state + 1]` holds the discounted transition probabilities and, in its last
    column, the termination probability. It is overwritten with the pivots and the negated LU
    factors.
    """
    state_count = len(value)
    for state in range(state_count):
        pivot_row = matrix[state, state + 1 :]
        pivot = 0.0
        for target in range(len(pivot_row)):
            pivot += pivot_row[target]
        for target in range(len(pivot_row)):
            pivot_row[target] /= pivot
        matrix[state, state] = pivot
        value[state] /= pivot
        for source in range(state + 1, state_count):
            multiplier, row = matrix[source, state], matrix[source, state + 1 :]
            if multiplier != 0:
                value[source] += multiplier * value[state]
                for target in range(len(pivot_row)):
                    row[target] += multiplier * pivot_row[target]
    for state in range(state_count - 2, -1, -1):
        for target in range(state + 1, state_count):
            value[state] += matrix[state, target] * value[target]
