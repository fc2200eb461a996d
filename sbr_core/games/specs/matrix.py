"""The `matrix` kind of game."""

from typing import Annotated, Literal

from pydantic import Field

from sbr_core.games.base import TitledGameSpec
from sbr_core.games.builder import build_game, estimate_game_size
from sbr_core.games.markov import MarkovGame
from sbr_core.games.tables import Labels, Matrix
from sbr_core.limits import Limits

TwoPlayerLabels = Annotated[list[Labels], Field(min_length=2, max_length=2)]


class MatrixGameSpec(TitledGameSpec):
    """A two-player normal-form game. Every table is `[row action][column action]`."""

    kind: Literal["matrix"] = "matrix"
    payoffs: Matrix
    """The payoffs of player 1, the row player."""
    opponent_payoffs: Matrix | None = None
    """The payoffs of player 2, the column player. By default, the negation of `payoffs`."""
    potential: Matrix | None = None
    """An exact potential, if the game has one."""
    actions: TwoPlayerLabels | None = None
    """The labels of the rows, then those of the columns."""

    def estimate_size(self) -> int:
        return estimate_game_size(2, self.payoffs)

    def build(self, limits: Limits) -> MarkovGame:
        rewards = {"/payoffs": self.payoffs, "/opponent_payoffs": self.opponent_payoffs}
        game = build_game(limits, rewards, potential=self.potential, actions=self.actions)
        return self.attach_names(game, 2)
