"""The `n_player` kind of game."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sbr_core.errors import InvalidInput
from sbr_core.games.base import TitledGameSpec
from sbr_core.games.builder import Dynamics, build_game, estimate_game_size
from sbr_core.games.episodes import Discount, Horizon, resolve_discount
from sbr_core.games.markov import MarkovGame
from sbr_core.games.tables import MAX_PLAYERS, ByState, Labels, Vector, build_table_schema
from sbr_core.games.transitions import NPlayerTransitions
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats

PER_PLAYER = Field(min_length=2, max_length=MAX_PLAYERS, fail_fast=True)
JointTable = Annotated[
    Floats,
    build_table_schema(range(2, MAX_PLAYERS + 1), "[action 1]...[action N], for each player"),
]
JointTableByState = Annotated[
    ByState,
    build_table_schema(
        range(3, MAX_PLAYERS + 2), "[state][action 1]...[action N], for each player", by_state=True
    ),
]
PotentialTable = Annotated[
    ByState,
    build_table_schema(range(2, MAX_PLAYERS + 2), "those of one player's table", by_state=True),
]


class NPlayerGameSpec(TitledGameSpec):
    """A game of two or more players. Tables have one action axis per player, in player order.

    Set `payoffs` for a normal-form game, or `rewards`, `transitions` and `discount` or `horizon`
    for a stochastic game.
    """

    kind: Literal["n_player"] = "n_player"
    payoffs: Annotated[list[JointTable], PER_PLAYER] | None = None
    """`[player][action 1]...[action N]`."""
    rewards: Annotated[list[JointTableByState], PER_PLAYER] | None = None
    """`[player][state][action 1]...[action N]`."""
    transitions: NPlayerTransitions | None = None
    """`[state][action 1]...[action N][next state]`, or sparse entries."""
    discount: Discount | None = None
    """By default 1 if `horizon` is set. Without `horizon`, 1 requires that play must end."""
    horizon: Horizon = None
    """The number of steps after which the game ends. State s at time t is `t * states + s`."""
    initial: Vector | None = None
    """The initial state distribution. By default, uniform."""
    potential: PotentialTable | None = None
    """An exact potential, shaped like one player's payoffs or rewards."""
    actions: Annotated[list[Labels], PER_PLAYER] | None = None
    """Each player's action labels."""
    states: Labels | None = None
    """A label for each state."""

    @model_validator(mode="after")
    def _validate_field_combination(self) -> Self:
        required = ["rewards", "transitions"] + ["discount"] * (self.horizon is None)
        hint = "set either payoffs, or rewards, transitions and discount or horizon"
        for name in [*required, "horizon", "initial", "states"]:
            is_set = getattr(self, name) is not None
            if self.payoffs is not None and is_set:
                raise InvalidInput(f"/{name}", f"cannot be combined with payoffs; {hint}")
            if self.payoffs is None and name in required and not is_set:
                raise InvalidInput(f"/{name}", f"is missing; {hint}")
        if self.payoffs is not None and isinstance(self.potential, list):
            raise InvalidInput("/potential", "should have the shape of each player's payoffs")
        return self

    def estimate_size(self) -> int:
        tables = self.payoffs or self.rewards
        assert tables is not None
        return estimate_game_size(len(tables), tables[0], self.transitions, self.horizon)

    def build(self, limits: Limits) -> MarkovGame:
        field, dynamics = "payoffs", None
        if self.transitions is not None:
            field = "rewards"
            discount = resolve_discount(self.discount, self.horizon)
            dynamics = Dynamics(discount, self.horizon, self.transitions, self.initial, self.states)
        rewards = {
            f"/{field}/{player}": tables for player, tables in enumerate(getattr(self, field))
        }
        game = build_game(
            limits, rewards, potential=self.potential, actions=self.actions, dynamics=dynamics
        )
        return self.attach_names(game, game.player_count)
