"""Cross-validate the tables of a game spec and combine them into a `MarkovGame`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.episodes import apply_horizon, estimate_unrolled_size, get_min_stop_probability
from sbr_core.games.markov import MarkovGame
from sbr_core.games.potential import require_potential
from sbr_core.games.probabilities import read_distribution
from sbr_core.games.ranges import find_max_magnitude, find_range
from sbr_core.games.tables import (
    ByState,
    count_table_entries,
    flatten_tables,
    get_entry_pointer,
    get_table_shapes,
)
from sbr_core.games.transitions import SparseTransitions, count_probabilities, read_transitions
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.messages import format_shape

MAX_VALUE = 1e300


@dataclass(frozen=True)
class Dynamics:
    """The spec fields that only stochastic games have."""

    discount: float
    horizon: int | None
    transitions: ByState | SparseTransitions
    initial: Floats | None
    states: list[str] | None


def check_game_size(limits: Limits, number_count: int, pointer: str = "") -> None:
    """Raise `InvalidInput` at `pointer` if `number_count` exceeds `limits.max_game_size`."""
    limits.check("max_game_size", number_count, pointer, "payoffs and probabilities in this game")


def estimate_game_size(
    player_count: int,
    tables: ByState,
    transitions: ByState | SparseTransitions | None = None,
    horizon: int | None = None,
) -> int:
    """Return the largest number that `build_game` checks against `max_game_size`.

    `tables` are player 1's. They have a leading state axis only if `transitions` is set.
    """
    payoff_count = player_count * count_table_entries(tables)
    if transitions is None:
        return payoff_count
    padded_size = len(tables) * int(get_table_shapes(tables).max())
    size = max(payoff_count + count_probabilities(transitions), padded_size)
    if horizon is None:
        return size
    probabilities = (
        transitions.entries[:, -1]
        if isinstance(transitions, SparseTransitions)
        else flatten_tables(transitions)
    )
    step_size = payoff_count + int(np.count_nonzero(probabilities))
    return max(
        size, estimate_unrolled_size(step_size, player_count, horizon), horizon * padded_size
    )


def build_game(
    limits: Limits,
    rewards: dict[str, Any],
    *,
    potential: Any,
    actions: list[list[str]] | None,
    dynamics: Dynamics | None = None,
) -> MarkovGame:
    """Validate a spec's tables against each other and `limits`, and return the built game.

    `rewards` maps each player's JSON pointer to that player's tables; `None` stands for the
    negation of player 1's. `potential` has the shape of one player's tables, and `actions` holds
    the `[player][action]` labels. Tables have a leading state axis only if `dynamics` is set.
    """
    inputs = rewards | {"/potential": potential}
    by_state = {
        pointer: table if dynamics else table[None]
        for pointer, table in inputs.items()
        if table is not None
    }
    first_pointer = next(iter(by_state))
    probability_count = count_probabilities(dynamics.transitions) if dynamics else 0
    check_game_size(
        limits, len(rewards) * count_table_entries(by_state[first_pointer]) + probability_count
    )
    action_counts = get_table_shapes(by_state[first_pointer])
    if action_counts.shape[1] != len(rewards):
        detail = f"has {action_counts.shape[1]} action axes, but there are {len(rewards)} players"
        raise InvalidInput(first_pointer, detail)
    padded_size = len(action_counts) * int(find_range(action_counts)[1])
    limits.check(
        "max_game_size", padded_size, first_pointer, "states times the largest action count"
    )

    cells = {}
    for pointer, tables in by_state.items():
        with prefix_error_pointers(pointer):
            cells[pointer] = _read_rewards(tables, action_counts, first_pointer[1:], dynamics)
    _check_action_labels(actions, action_counts)
    reward_matrix = np.empty((len(rewards), len(cells[first_pointer])))
    for player, pointer in enumerate(rewards):
        if pointer in cells:
            reward_matrix[player] = cells[pointer]
        else:
            np.subtract(0.0, cells[first_pointer], out=reward_matrix[player])
    game = MarkovGame(
        action_counts=action_counts,
        rewards=reward_matrix,
        potential=cells.get("/potential"),
        action_labels=actions,
        **(_read_dynamics(dynamics, action_counts) if dynamics else {}),
    )
    require_potential(game)
    return apply_horizon(game, dynamics.horizon, limits) if dynamics else game


def _read_rewards(
    tables: ByState, action_counts: Ints, reference_name: str, dynamics: Dynamics | None
) -> Floats:
    """Flatten `tables`, whose shapes must equal `action_counts`, those of `reference_name`."""
    if len(tables) != len(action_counts):
        raise InvalidInput(
            "", f"has {len(tables)} states, but {reference_name} has {len(action_counts)}"
        )
    shapes = get_table_shapes(tables)
    if shapes.shape != action_counts.shape or np.count_nonzero(shapes != action_counts):
        state = next(
            s for s in range(len(action_counts)) if not np.array_equal(shapes[s], action_counts[s])
        )
        axes = (
            "[row action][column action]"
            if action_counts.shape[1] == 2
            else "in the players' order"
        )
        raise InvalidInput(
            f"/{state}" if dynamics else "",
            f"is {format_shape(shapes[state])} but {reference_name} is "
            f"{format_shape(action_counts[state])}; both are indexed {axes}",
        )
    cells = flatten_tables(tables)
    max_magnitude = MAX_VALUE * get_min_stop_probability(dynamics.discount if dynamics else 0)
    if find_max_magnitude(cells) > max_magnitude:
        pointer = get_entry_pointer(action_counts, int(np.abs(cells).argmax()))
        raise InvalidInput(
            pointer if dynamics else pointer.removeprefix("/0"),
            f"is too large: magnitude {np.abs(cells).max():.12g} must be at most "
            f"{max_magnitude:.12g}, or values could overflow; use a larger payoff unit",
        )
    return cells


def _check_action_labels(labels: list[list[str]] | None, action_counts: Ints) -> None:
    if labels is None:
        return
    if len(labels) != (player_count := action_counts.shape[1]):
        detail = f"should hold a label list for each of {player_count} players, not {len(labels)}"
        raise InvalidInput("/actions", detail)
    for player, (player_labels, count) in enumerate(
        zip(labels, action_counts.max(axis=0), strict=True)
    ):
        if len(player_labels) != count:
            detail = f"has {len(player_labels)} labels, but player {player + 1} has {count} actions"
            raise InvalidInput(f"/actions/{player}", detail)


def _read_dynamics(dynamics: Dynamics, action_counts: Ints) -> dict[str, Any]:
    state_count = len(action_counts)
    if dynamics.states is not None and len(dynamics.states) != state_count:
        detail = f"has {len(dynamics.states)} labels, but there are {state_count} states"
        raise InvalidInput("/states", detail)
    initial = np.full(state_count, 1 / state_count)
    if dynamics.initial is not None:
        with prefix_error_pointers("/initial"):
            initial = read_distribution(dynamics.initial, state_count, "states")
    with prefix_error_pointers("/transitions"):
        transitions = read_transitions(dynamics.transitions, action_counts)
    return dict(
        transitions, discount=dynamics.discount, initial=initial, state_labels=dynamics.states
    )
