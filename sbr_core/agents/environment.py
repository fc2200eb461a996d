"""Builds a PettingZoo environment from a game's spec. Importing this needs no extra."""

from collections.abc import Mapping
from typing import Any

from sbr_core.agents.extra import require_pettingzoo
from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.markov import MarkovGame
from sbr_core.games.specs import GameSpec
from sbr_core.limits import Limits
from sbr_core.schema.fields import Count
from sbr_core.schema.parsing import parse
lazy from sbr_core.agents.table_environment import TableEnvironment

DEFAULT_MAX_CYCLES = 1000


def create_environment(
    game: GameSpec | Mapping[str, Any],
    max_cycles: int = DEFAULT_MAX_CYCLES,
    limits: Limits | None = None,
) -> TableEnvironment:
    """Return the table `game`, built within `limits`, as a PettingZoo parallel environment.

    An episode that has not terminated is truncated after `max_cycles` steps.
    """
    require_pettingzoo("create_environment")
    with prefix_error_pointers("/max_cycles"):
        max_cycles = parse(Count, max_cycles)
    with prefix_error_pointers("/game"):
        built_game = parse(GameSpec, game).build(limits or Limits())
    if not isinstance(built_game, MarkovGame):
        detail = f"must be a matrix, n_player or stochastic game, not {built_game.describe()}"
        raise InvalidInput("/game", detail)
    return TableEnvironment(built_game, max_cycles)
