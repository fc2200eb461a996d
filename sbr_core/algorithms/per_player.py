"""Parameters in payoff units, which may differ between players because their units may."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Positive

# Defaults are up to 1,000 times a unit or its inverse, and must be finite.
MIN_PAYOFF_UNIT = 1e-303


def _merge_union_errors(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValueError:
        raise ValueError("should be a number above 0, or a list with one for each player") from None


PerPlayer = Annotated[
    Positive | Annotated[list[Positive], Field(max_length=MAX_PLAYERS)],
    WrapValidator(_merge_union_errors),
]
"""One positive number for all players, or a list with one for each."""


def compute_payoff_units(game: MarkovGame) -> Floats:
    """Return the `[player]` range of the rewards in `game`.

    A player whose rewards are all equal gets their magnitude, or 1 if they are 0.
    """
    # The zero rewards of the state that follows a horizon affect no choice.
    rewards = game.rewards[:, : game.cell_start[game.reported_state_count]]
    ranges, magnitudes = np.ptp(rewards, axis=1), np.abs(rewards[:, 0])
    units = np.where(ranges > 0, ranges, np.where(magnitudes > 0, magnitudes, 1.0))
    return np.maximum(units, MIN_PAYOFF_UNIT)


def normalize_rewards(game: MarkovGame) -> Floats:
    """Return the `[player, cell]` payoffs of a one-move `game`, each scaled to [0, 1]."""
    shifted: Floats = game.rewards - game.rewards.min(axis=1, keepdims=True)
    shifted /= compute_payoff_units(game)[:, None]
    return shifted


def expand_per_player(value: float | list[float] | None, game: MarkovGame, field: str) -> Floats:
    """Return `value`, the resolved parameter `field`, as a `[player]` array for `game`."""
    assert value is not None
    if isinstance(value, list) and len(value) != game.player_count:
        detail = f"should hold a number for each of {game.player_count} players, not {len(value)}"
        raise InvalidInput(f"/{field}", detail)
    return np.full(game.player_count, value, np.float64)


def collapse_per_player(values: Floats) -> float | list[float]:
    """Return the `[player]` `values` as one number if they are equal up to rounding."""
    is_shared = math.isclose(values.min(), values.max(), rel_tol=1e-12)
    return float(values[0]) if is_shared else list(map(float, values))
