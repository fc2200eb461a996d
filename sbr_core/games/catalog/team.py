"""A small stochastic game of identical interests."""

import numpy as np

from sbr_core.games.catalog.generator import StochasticGameGenerator
from sbr_core.games.markov import MarkovGame
from sbr_core.games.transitions import read_transitions


class Team(StochasticGameGenerator):
    """A two-player common-reward game with 3 states of 2x2 actions. Rewards and transitions
    follow irregular formulas, so that symmetry cannot mask an indexing error.
    """

    name = "team"

    @property
    def size(self) -> int:
        return 3 * 2 * 2 * (2 + 3)

    def build(self) -> MarkovGame:
        s, a, b, t = np.ogrid[:3, :2, :2, :3]
        common_rewards = ((3 * s + 5 * a + 7 * b + 4 * a * b + 2 * s * a) % 11 / 10).ravel()
        weights = 1 + (s + 2 * a + 3 * b + t * (1 + a + b)) % 5
        counts = np.full((3, 2), 2)
        return MarkovGame(
            action_counts=counts,
            rewards=np.stack([common_rewards, common_rewards]),
            potential=common_rewards,
            discount=self.effective_discount,
            initial=np.full(3, 1 / 3),
            **read_transitions(weights / weights.sum(axis=3, keepdims=True), counts),
        )
