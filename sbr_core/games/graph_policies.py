"""Validation of user-supplied policies for graph games."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import Field

from sbr_core.errors import InvalidInput
from sbr_core.games.policies import read_player_policies
from sbr_core.games.probabilities import normalize_rows
from sbr_core.games.tables import Label
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.fields import Probability
from sbr_core.schema.messages import build_pointer, quote_text

FAIL_FAST = Field(fail_fast=True)
NodePolicy = Annotated[dict[Label, Annotated[list[Probability], FAIL_FAST]], FAIL_FAST]
"""One player's probabilities, by node. Nodes with a single action may be omitted."""


class NodePolicySpace(Protocol):
    """The members of `GraphGame` that determine the shape of its policies."""

    @property
    def names(self) -> list[str]: ...

    @property
    def player_count(self) -> int: ...

    def get_node_slice(self, player: int) -> slice: ...

    def get_action_counts(self, player: int) -> Ints: ...


def read_graph_profile(game: NodePolicySpace, policies: Sequence[Any]) -> list[Floats]:
    """Validate `policies` against `game`, and return one `[1, action]` array per player.

    Error pointers are relative to `policies`.
    """
    return read_player_policies(game.player_count, policies, partial(_read_policy, game))


def _read_policy(game: NodePolicySpace, player: int, policy: Any) -> Floats:
    if not isinstance(policy, dict):
        raise InvalidInput("", "should map each inner node's name to its probabilities")
    names, counts = game.names[game.get_node_slice(player)], game.get_action_counts(player)
    if unknown_names := policy.keys() - set(names):
        detail = f"{quote_text(min(unknown_names))} is no inner node of player {player + 1}'s graph"
        raise InvalidInput(build_pointer(min(unknown_names)), detail)
    rows = [policy.get(name, [1.0]) for name in names]
    for name, row, count in zip(names, rows, counts.tolist(), strict=True):
        if len(row) != count:
            detail = (
                f"needs a probability for each of player {player + 1}'s {count} actions, "
                f"but has {len(row)}"
            )
            raise InvalidInput(build_pointer(name), detail)
    entries = np.fromiter(chain.from_iterable(rows), np.float64)
    return normalize_rows(
        entries, counts, lambda row, detail: InvalidInput(build_pointer(names[row]), detail)
    )[None]
