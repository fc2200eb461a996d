"""Alesia, a bidding game."""

import numpy as np

from sbr_core.games.catalog.generator import (
    StochasticGameGenerator,
    build_initial_distribution,
    build_zero_sum_stochastic,
)
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import Count, Natural


class Alesia(StochasticGameGenerator):
    """A token starts in the middle of 2k + 1 cells. Both bid at least one coin, if they have any,
    and lose the bid. The higher bid pushes the token a cell, and pushing it off wins 1. With no
    coins left, the game is a draw.
    """

    name = "alesia"

    k: Natural = 2
    coins: Count = 10
    opponent_coins: Count = 8

    @property
    def size(self) -> int:
        rows, columns = (
            1 + coin_count * (coin_count + 1) // 2
            for coin_count in (self.coins, self.opponent_coins)
        )
        return 3 * ((2 * self.k + 1) * rows * columns + 1)

    def build(self) -> MarkovGame:
        shape = 2 * self.k + 1, self.coins + 1, self.opponent_coins + 1
        states = np.indices(shape).reshape(3, -1)
        terminal_state = states.shape[1]
        counts = np.maximum(states[1:], 1)
        sizes = counts.prod(axis=0)

        token, *balances = np.repeat(states, sizes, axis=1)
        offsets = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        actions = np.divmod(offsets, np.maximum(balances[1], 1))
        bids = np.minimum(np.add(actions, 1), balances)
        token = token + np.sign(bids[0] - bids[1])
        rewards = 1.0 * (token > 2 * self.k) - (token < 0)
        remaining_coins = balances - bids
        next_states = np.ravel_multi_index((token, *remaining_coins), shape, mode="clip")
        successors = np.where(
            (rewards != 0) | ~remaining_coins.any(axis=0), terminal_state, next_states
        )

        start = np.ravel_multi_index((self.k, self.coins, self.opponent_coins), shape)
        labels = [
            f"token {position - self.k}, coins {coins} v {opponent_coins}"
            for position, coins, opponent_coins in states.T.tolist()
        ]
        return build_zero_sum_stochastic(
            np.vstack([counts.T, [1, 1]]),
            np.append(rewards, 0),
            np.append(successors, terminal_state)[:, None],
            1.0,
            discount=self.effective_discount,
            initial=build_initial_distribution([start], terminal_state + 1),
            action_labels=[_build_bid_labels(self.coins), _build_bid_labels(self.opponent_coins)],
            state_labels=[*labels, "over"],
        )


def _build_bid_labels(coins: int) -> list[str]:
    return ["bid 1 or none", *(f"bid {bid}" for bid in range(2, coins + 1))]
