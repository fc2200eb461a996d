"""Validation of user-supplied policies for Markov games."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Protocol

import numpy as np

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.probabilities import normalize_rows, read_distribution, require_probabilities
from sbr_core.games.tables import (
    ByState,
    build_table_schema,
    flatten_tables,
    get_entry_pointer,
    get_table_shapes,
)
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.parsing import parse

Policy = Annotated[
    ByState, build_table_schema(range(1, 3), "[action] or [state][action]", by_state=True)
]
"""One player's probabilities: `[state][action]`, or one `[action]` row for every state."""


class StatePolicySpace(Protocol):
    """The members of `MarkovGame` that determine the shape of its policies."""

    @property
    def action_counts(self) -> Ints: ...

    @property
    def max_action_counts(self) -> list[int]: ...

    @property
    def player_count(self) -> int: ...

    @property
    def state_count(self) -> int: ...

    @property
    def reported_state_count(self) -> int: ...

    @property
    def horizon(self) -> int | None: ...

    @property
    def is_matrix(self) -> bool: ...

    def get_action_mask(self, player: int) -> Any: ...

    def get_uniform_policy(self, player: int) -> Floats: ...


def read_policy(game: StatePolicySpace, player: int, policy: Any) -> Floats:
    """Validate the `policy` of `player` in `game`; return a padded `[state, action]` array.

    With a horizon, rows for the states of one step apply at every time. Error pointers are relative
    to `policy`.
    """
    rows = _read_rows(game, player, parse(Policy, policy))
    padded = np.zeros((game.state_count, game.max_action_counts[player]))
    padded[: game.reported_state_count].reshape(-1, *rows.shape)[:] = rows
    padded[game.reported_state_count :, 0] = 1
    return padded


def _read_rows(game: StatePolicySpace, player: int, rows: ByState) -> Floats:
    """Return the padded `rows`: one, one per state of a step, or one per reported state."""
    state_count = game.reported_state_count
    counts = game.action_counts[:state_count, player]
    description = f"actions for player {player + 1}"
    if isinstance(rows, np.ndarray) and rows.ndim == 1:
        if counts.min() < counts.max():
            raise InvalidInput(
                "", f"needs a row for each state, as the {description} vary by state"
            )
        return read_distribution(rows, counts[0], description)[None]

    states_per_step = state_count // (game.horizon or 1)
    if len(rows) not in (state_count, states_per_step):
        expected = "one flat list" if game.is_matrix else f"one for each of {state_count} states"
        if states_per_step < state_count:
            expected += f", or for each of the {states_per_step} states of one step"
        raise InvalidInput("", f"has {len(rows)} rows, but should be {expected}")
    shapes, counts = get_table_shapes(rows), counts[: len(rows)]
    if (is_invalid := shapes[:, 0] != counts).any():
        state = int(is_invalid.argmax())
        detail = f"has length {shapes[state, 0]}, but there are {counts[state]} {description}"
        raise InvalidInput(f"/{state}", detail)
    entries = flatten_tables(rows)
    require_probabilities(entries, partial(get_entry_pointer, shapes))
    padded = np.zeros((len(rows), game.max_action_counts[player]))
    padded[game.get_action_mask(player)[: len(rows)]] = normalize_rows(
        entries, counts, lambda state, detail: InvalidInput(f"/{state}", detail)
    )
    return padded


def read_profile(game: StatePolicySpace, policies: Sequence[Any] | None) -> list[Floats]:
    """Validate `policies` against `game`, and return one padded array per player.

    `None` gives uniform policies. Error pointers are relative to `policies`.
    """
    if policies is None:
        return [game.get_uniform_policy(player) for player in range(game.player_count)]
    return read_player_policies(game.player_count, policies, partial(read_policy, game))


def require_no_zeros(game: StatePolicySpace, policies: Sequence[Any] | None) -> None:
    """Raise `InvalidInput` if `policies` give any action of `game` probability 0.

    A multiplicative update can never increase a probability that starts at 0.
    """
    for player, policy in enumerate(read_profile(game, policies)):
        if (is_zero := game.get_action_mask(player) & (policy == 0)).any():
            state, action = divmod(int(is_zero.argmax()), policy.shape[1])
            location = "" if game.is_matrix else f" in state {state}"
            detail = f"action {action}{location} has probability 0; every entry must be above 0"
            raise InvalidInput(f"/{player}", detail)


def read_player_policies(
    player_count: int, policies: Sequence[Any], read: Callable[[int, Any], Floats]
) -> list[Floats]:
    """Check that `policies` has `player_count` items, and apply `read(player, policy)` to each."""
    if len(policies) != player_count:
        detail = f"should hold a policy for each of {player_count} players, not {len(policies)}"
        raise InvalidInput("", detail)
    profile = []
    for player, policy in enumerate(policies):
        with prefix_error_pointers(f"/{player}"):
            profile.append(read(player, policy))
    return profile


def build_greedy_policy(q: Floats, action_counts: Ints) -> Floats:
    """Return the `[1, action]` policy that selects the first maximizer of `q` in each row.

    The rows have `action_counts` entries, and lie end to end.
    """
    starts = np.cumsum(action_counts) - action_counts
    best_indices = np.flatnonzero(q == np.repeat(np.maximum.reduceat(q, starts), action_counts))
    policy = np.zeros((1, len(q)))
    policy[0, best_indices[np.searchsorted(best_indices, starts)]] = 1
    return policy
