"""The magnitude of a game's payoffs, which tells rounding error from a small result."""

import numpy as np

from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.markov import MarkovGame

MAX_SAMPLE_SIZE = 10_000


def compute_payoff_scale(game: Game) -> float:
    """Return the smallest of the players' median nonzero absolute payoffs, or 0 if there is none.

    The median ignores outliers, and the smallest suits players whose payoffs differ in unit.
    """
    match game:
        case MarkovGame():
            payoffs = game.rewards
        case ExtensiveGame():
            payoffs = game.terminal_payoffs.T
        case _:
            return 0.0
    samples = np.abs(payoffs[:, :: 1 + payoffs.shape[1] // MAX_SAMPLE_SIZE])
    return min((float(np.median(row[row > 0])) for row in samples if row.any()), default=0.0)
