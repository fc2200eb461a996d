"""The fields from which a learner starts, and their validation."""

from abc import ABC
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, WithJsonSchema

from sbr_core.algorithms.sampled.base import SampledLearner
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import Policy, read_policy, read_profile
from sbr_core.games.tables import ByState, build_table_schema, flatten_tables, get_table_shapes
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Real
from sbr_core.schema.messages import build_pointer, format_shape

type EstimateAxis = Literal["state", "action", "joint_action"]
"""The last axis of an estimate: `[state]`, `[state, action]` or `[state, row, column]`."""


def _wrap_scalar(value: Any) -> Any:
    is_scalar = isinstance(value, int | float) or getattr(value, "ndim", None) == 0
    return [np.asarray(value).item()] if is_scalar else value


Estimate = Annotated[
    ByState,
    build_table_schema(range(1, 4), by_state=True),
    BeforeValidator(_wrap_scalar),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "array"}]}),
]


class WarmStartLearner(SampledLearner, ABC):
    """A sampled learner that can start from given policies and estimates."""

    initial_policies: list[Policy] | None = None
    """One policy per player. Uniform by default."""
    initial_q: tuple[Real, ...] | None = None
    """One number per player: its initial q and v in every state."""
    initial_estimates: dict[str, list[Estimate]] | None = None
    """A run's `estimates`, or some of them. An entry without the state axis applies to every state.
    It takes precedence over `initial_q`.
    """

    estimate_axes: ClassVar[dict[str, EstimateAxis]] = {
        "q": "action",
        "v": "state",
        "visits": "state",
    }
    """The estimates that `initial_estimates` accepts."""

    @classmethod
    def get_estimate_axes(cls) -> dict[str, EstimateAxis]:
        return cls.estimate_axes

    def resolve_sampling_defaults(self, game: MarkovGame) -> dict[str, Any]:
        with prefix_error_pointers("/initial_policies"):
            read_profile(game, self.initial_policies)
        if self.initial_q is not None:
            _require_player_count(game, "/initial_q", len(self.initial_q))
        for name, profile in (self.initial_estimates or {}).items():
            pointer = build_pointer("initial_estimates", name)
            if name not in self.get_estimate_axes():
                names = ", ".join(self.get_estimate_axes())
                raise InvalidInput(pointer, f"is not an estimate of {self.name}, which has {names}")
            _require_player_count(game, pointer, len(profile))
        for player in range(game.player_count if self.initial_estimates else 0):
            self.read_warm_start(game, player)
        return super().resolve_sampling_defaults(game)

    def read_warm_start(self, game: MarkovGame, player: int) -> dict[str, Floats]:
        """Return the padded `policy` and estimates of `player` in `game`, if they were given."""
        arrays = {}
        if self.initial_policies is not None:
            arrays["policy"] = read_policy(game, player, self.initial_policies[player])
        for name, profile in (self.initial_estimates or {}).items():
            with prefix_error_pointers(build_pointer("initial_estimates", name, player)):
                arrays[name] = _read_estimate(
                    game, player, profile[player], self.get_estimate_axes()[name]
                )
                if name in ("visits", "counts") and arrays[name].min() < 0:
                    raise InvalidInput("", f"must be at least 0, not {arrays[name].min():g}")
        return arrays


def _require_player_count(game: MarkovGame, pointer: str, entry_count: int) -> None:
    if entry_count != game.player_count:
        detail = f"should hold an entry for each of {game.player_count} players, not {entry_count}"
        raise InvalidInput(pointer, detail)


def _read_estimate(game: MarkovGame, player: int, tables: ByState, axis: EstimateAxis) -> Floats:
    """Validate one player's `tables` against `game`, and pad them with zeros."""
    players = {"state": [], "action": [player], "joint_action": [0, 1]}[axis]
    state_count = game.reported_state_count
    shapes = game.action_counts[:state_count, players]
    if isinstance(tables, np.ndarray) and (tables.ndim == len(players) or tables.shape == (1,)):
        row = tables if players else tables[0]
        tables = np.broadcast_to(row, (state_count, *row.shape))
    if len(tables) != state_count:
        detail = f"has length {len(tables)}, but the game has {state_count} states"
        raise InvalidInput("", detail)
    actual_shapes = get_table_shapes(tables)
    if actual_shapes.shape != shapes.shape:
        layout = ["[state]", "[state][action]", "[state][row][column]"][len(players)]
        raise InvalidInput("", f"should be indexed as {layout}")
    if (is_invalid := (actual_shapes != shapes).any(axis=1)).any():
        state = int(is_invalid.argmax())
        actual, expected = (format_shape(rows[state].tolist()) for rows in (actual_shapes, shapes))
        raise InvalidInput("", f"has {actual} entries in state {state}; expected {expected}")
    mask = np.arange(game.state_count) < state_count
    for index in players:
        action_mask = game.get_action_mask(index)
        mask = mask[..., None] & np.expand_dims(action_mask, tuple(range(1, mask.ndim)))
    padded = np.zeros(mask.shape)
    padded[mask] = flatten_tables(tables)
    return padded
