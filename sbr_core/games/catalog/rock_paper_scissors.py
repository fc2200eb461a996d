"""Rock, paper, scissors: fair, and with a bonus for one tie."""

from typing import Annotated

from pydantic import Field

from sbr_core.games.builder import MAX_VALUE
from sbr_core.games.catalog.generator import GameGenerator, build_zero_sum_matrix
from sbr_core.games.markov import MarkovGame

# In this order each action beats the next, which gives the paper's table.
ACTIONS = ["rock", "scissors", "paper"]


class RockPaperScissors(GameGenerator):
    """Rock beats scissors, scissors beat paper, and paper beats rock. A win pays 1."""

    name = "rock_paper_scissors"

    @property
    def size(self) -> int:
        return 2 * 3 * 3

    def build(self) -> MarkovGame:
        return _build_game(0)


class BiasedRockPaperScissors(RockPaperScissors):
    """Rock, paper, scissors in which rock against rock pays player 1 `n`."""

    name = "biased_rock_paper_scissors"

    n: Annotated[float, Field(strict=True, ge=-MAX_VALUE, le=MAX_VALUE)] = 5
    """From 3 up, the value is 1/3 and neither player uses every action."""

    def build(self) -> MarkovGame:
        return _build_game(self.n)


def _build_game(bias: float) -> MarkovGame:
    return build_zero_sum_matrix([[bias, 1, -1], [-1, 0, 1], [1, -1, 0]], [ACTIONS] * 2)
