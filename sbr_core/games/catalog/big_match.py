"""The Big Match."""

import numpy as np

from sbr_core.games.catalog.generator import (
    StochasticGameGenerator,
    build_initial_distribution,
    build_zero_sum_stochastic,
)
from sbr_core.games.markov import MarkovGame

STATES = ["playing", "won", "lost"]
PLAYING, WON, LOST = range(len(STATES))


class BigMatch(StochasticGameGenerator):
    """Player 1 gets 1 for matching player 2's action. The bottom row continues the game; the top
    row repeats that round's reward forever.
    """

    name = "big_match"

    @property
    def size(self) -> int:
        return 3 * (4 + 1 + 1)

    def build(self) -> MarkovGame:
        return build_zero_sum_stochastic(
            np.array([[2, 2], [1, 1], [1, 1]]),
            np.array([1.0, 0, 0, 1, 1, 0]),
            np.array([WON, LOST, PLAYING, PLAYING, WON, LOST])[:, None],
            1.0,
            discount=self.effective_discount,
            initial=build_initial_distribution([PLAYING], len(STATES)),
            action_labels=[["top", "bottom"], ["left", "right"]],
            state_labels=STATES,
        )
