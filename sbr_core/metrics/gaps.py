"""Exact values and best-response gains, for any number of players.

`policies` holds one padded `[batch, state, action]` array per player of `game`. The result for a
batch entry is bit-identical whatever the other entries are.
"""

import numpy as np

from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.induced_mdp import InducedMdp, compute_expectation
from sbr_core.schema.arrays import Floats


def compute_values(game: MarkovGame, policies: list[Floats]) -> list[Floats]:
    """Return every player's `[batch, state]` values under `policies`."""
    if game.payoff_sum is None:
        return [
            InducedMdp(game, policies, player).compute_policy_values(table)
            for player, table in enumerate(game.rewards)
        ]
    return compute_constant_sum_values(
        game, InducedMdp(game, policies, 0).compute_policy_values(game.rewards[0])
    )


def compute_constant_sum_values(game: MarkovGame, row_values: Floats) -> list[Floats]:
    """Return both players' values in the constant-sum `game`, from player 1's `row_values`."""
    return [row_values, game.value_sums - row_values]


def compute_action_values(
    game: MarkovGame, policies: list[Floats], player: int, value: Floats | None
) -> Floats:
    """Return the padded `[batch, state, action]` action values of `player` against `policies`.

    An action value is the mean reward plus the discounted next `value[batch, state]`, if given.
    With the player's entry of `compute_values`, this is the true q-function.
    """
    return InducedMdp(game, policies, player).compute_action_values(game.rewards[player], value)


def compute_best_response_gap(game: MarkovGame, policies: list[Floats], player: int) -> Floats:
    """Return the `[batch]` best-response gain of `player`, under the initial distribution."""
    return compute_initial_mean(game, compute_state_gains(game, policies, player))


def compute_nash_gap(game: MarkovGame, policies: list[Floats]) -> Floats:
    """Return the `[batch]` sum of all gains against `policies`, under the initial distribution."""
    if game.payoff_sum is None:
        return compute_initial_mean(game, sum(compute_all_gains(game, policies), np.zeros(1)))
    # In a constant-sum game the two policy values cancel.
    row_values, column_values = (
        InducedMdp(game, policies, player).compute_best_values(_get_reward_table(game, player))
        for player in range(2)
    )
    return compute_initial_mean(game, np.maximum(row_values + column_values, 0))


def compute_gap_metrics(game: MarkovGame, gains: list[Floats]) -> dict[str, Floats]:
    """Return `nash_gap` and, for a stochastic `game`, `worst_state_gap`, both `[batch]`.

    `gains` holds one `[batch, state]` array per player.
    """
    metrics = {"nash_gap": compute_initial_mean(game, sum(gains[1:], gains[0]))}
    return metrics if game.is_matrix else metrics | {"worst_state_gap": compute_max_gain(gains)}


def compute_state_gains(game: MarkovGame, policies: list[Floats], player: int) -> Floats:
    """Return the `[batch, state]` gain of `player` from a best response to `policies`."""
    mdp, table = InducedMdp(game, policies, player), _get_reward_table(game, player)
    return np.maximum(mdp.compute_best_values(table) - mdp.compute_policy_values(table), 0)


def compute_values_and_gains(
    game: MarkovGame, policies: list[Floats], guess: Floats
) -> tuple[list[Floats], list[Floats]]:
    """Return `compute_values` and `compute_all_gains` for the constant-sum `game`.

    `guess` is a `[batch, state]` estimate of player 1's values.
    """
    row, column = InducedMdp(game, policies, 0), InducedMdp(game, policies, 1)
    policy_values = row.compute_policy_values(game.rewards[0], guess)
    best_values = (
        row.compute_best_values(game.rewards[0], guess),
        column.compute_best_values(_get_reward_table(game, 1), -guess),
    )
    return compute_constant_sum_values(game, policy_values), [
        np.maximum(best_values[0] - policy_values, 0),
        np.maximum(best_values[1] + policy_values, 0),
    ]


def compute_initial_mean(game: MarkovGame, by_state: Floats) -> Floats:
    """Return the `[batch]` mean of `by_state[batch, state]` under the initial distribution."""
    return compute_expectation(game.initial, by_state)


def compute_all_gains(game: MarkovGame, policies: list[Floats]) -> list[Floats]:
    """Return every player's `[batch, state]` gain from a best response to `policies`."""
    return [compute_state_gains(game, policies, player) for player in range(game.player_count)]


def compute_max_gain(gains: list[Floats]) -> Floats:
    """Return the `[batch]` maximum of the `[batch, state]` `gains` over players and states."""
    max_gain: Floats = np.hstack(gains).max(axis=1)
    return max_gain


def _get_reward_table(game: MarkovGame, player: int) -> Floats:
    """Return the rewards of `player`, up to a constant. A constant sum is treated as exact."""
    is_negated = player == 1 and game.payoff_sum is not None
    table: Floats = -game.rewards[0] if is_negated else game.rewards[player]
    return table
