"""2x2 games with rewards in [0, 1], as basic test cases for general-sum algorithms."""

from typing import Any

import numpy as np

from sbr_core.games.catalog.generator import GameGenerator
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import Probability


class TwoByTwo(GameGenerator):
    @property
    def size(self) -> int:
        return 2 * 2 * 2


class Coordination(TwoByTwo):
    """Both players get 1 if both choose `better`, 0.5 if both choose `worse`, and otherwise 0."""

    name = "coordination"

    def build(self) -> MarkovGame:
        common_payoffs = [[1, 0], [0, 0.5]]
        return _build_game(common_payoffs, common_payoffs, common_payoffs, ["better", "worse"])


class StagHunt(TwoByTwo):
    """A stag pays 1 if both players choose it. A hare pays 0.75 regardless of the other player."""

    name = "stag_hunt"

    def build(self) -> MarkovGame:
        row_payoffs = np.array([[1, 0], [0.75, 0.75]])
        return _build_game(row_payoffs, row_payoffs.T, [[0.25, 0], [0, 0.75]], ["stag", "hare"])


class BattleOfTheSexes(TwoByTwo):
    """If both choose the same event, the player who prefers it gets 1 and the other gets 0.5."""

    name = "battle_of_the_sexes"

    def build(self) -> MarkovGame:
        return _build_game(
            [[1, 0], [0, 0.5]], [[0.5, 0], [0, 1]], [[1, 0.5], [0, 1]], ["opera", "match"]
        )


class SkewedPennies(TwoByTwo):
    """Payoffs sum to 1. Player 1 gets 1 on two heads, `tails` on two tails, and otherwise 0."""

    name = "skewed_pennies"

    tails: Probability = 0.25
    """At 1, this is matching pennies."""

    def build(self) -> MarkovGame:
        row_payoffs = np.diag([1, self.tails])
        return _build_game(row_payoffs, 1 - row_payoffs, None, ["heads", "tails"])


def _build_game(
    row_payoffs: Any, column_payoffs: Any, potential: Any, actions: list[str]
) -> MarkovGame:
    return MarkovGame(
        action_counts=np.array([[2, 2]]),
        rewards=np.array([row_payoffs, column_payoffs], np.float64).reshape(2, 4),
        potential=None if potential is None else np.array(potential, np.float64).ravel(),
        action_labels=[actions, actions],
    )
