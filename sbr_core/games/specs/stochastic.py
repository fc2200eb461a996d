"""The `stochastic` kind of game."""

from typing import Literal, Self

from pydantic import model_validator

from sbr_core.games.base import TitledGameSpec
from sbr_core.games.builder import Dynamics, build_game, estimate_game_size
from sbr_core.games.episodes import Discount, Horizon, resolve_discount
from sbr_core.games.markov import MarkovGame
from sbr_core.games.specs.matrix import TwoPlayerLabels
from sbr_core.games.tables import Labels, MatrixByState, Vector
from sbr_core.games.transitions import TwoPlayerTransitions
from sbr_core.limits import Limits


class StochasticGameSpec(TitledGameSpec):
    """A two-player stochastic game. Action counts may differ by state."""

    kind: Literal["stochastic"] = "stochastic"
    discount: Discount | None = None
    """By default 1 if `horizon` is set. Without `horizon`, 1 requires that play must end."""
    horizon: Horizon = None
    """The number of steps after which the game ends. State s at time t is `t * states + s`."""
    rewards: MatrixByState
    """Player 1's rewards: `[state][row action][column action]`."""
    transitions: TwoPlayerTransitions
    """`[state][row action][column action][next state]`, or sparse entries."""
    opponent_rewards: MatrixByState | None = None
    """Player 2's rewards, indexed like `rewards`. By default, their negation."""
    initial: Vector | None = None
    """The initial state distribution. By default, uniform."""
    potential: MatrixByState | None = None
    """An exact potential of each state's rewards, if they have one."""
    actions: TwoPlayerLabels | None = None
    """Each player's action labels. A state with fewer actions uses a prefix of the list."""
    states: Labels | None = None
    """A label for each state."""

    @model_validator(mode="after")
    def _validate_discount(self) -> Self:
        resolve_discount(self.discount, self.horizon)
        return self

    def estimate_size(self) -> int:
        return estimate_game_size(2, self.rewards, self.transitions, self.horizon)

    def build(self, limits: Limits) -> MarkovGame:
        discount = resolve_discount(self.discount, self.horizon)
        game = build_game(
            limits,
            {"/rewards": self.rewards, "/opponent_rewards": self.opponent_rewards},
            potential=self.potential,
            actions=self.actions,
            dynamics=Dynamics(discount, self.horizon, self.transitions, self.initial, self.states),
        )
        return self.attach_names(game, 2)
