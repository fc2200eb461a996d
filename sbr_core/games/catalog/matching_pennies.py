"""Matching pennies."""

from sbr_core.games.catalog.generator import GameGenerator, build_zero_sum_matrix
from sbr_core.games.markov import MarkovGame


class MatchingPennies(GameGenerator):
    """Each player shows a coin. Player 1 wins 1 if they match, and loses 1 if not."""

    name = "matching_pennies"

    @property
    def size(self) -> int:
        return 2 * 2 * 2

    def build(self) -> MarkovGame:
        return build_zero_sum_matrix([[1, -1], [-1, 1]], [["heads", "tails"]] * 2)
