"""Games that end: after `horizon` steps, or in a terminal state with a discount of 1."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sbr_core.errors import InvalidInput
from sbr_core.games.base import OMIT_IF_NONE
from sbr_core.games.markov import MarkovGame
from sbr_core.games.termination import MAX_EPISODE_LENGTH, find_nonterminating_state
from sbr_core.limits import Limits
from sbr_core.schema.fields import Count
from sbr_core.schema.messages import quote_text

Discount = Annotated[float, Field(strict=True, ge=0, le=1)]
Horizon = Annotated[Count | None, OMIT_IF_NONE]


def resolve_discount(discount: float | None, horizon: int | None) -> float:
    """Return `discount`, which defaults to 1 if `horizon` is set and is required otherwise."""
    if discount is None and horizon is None:
        raise InvalidInput("/discount", "is required, unless horizon is set")
    return 1.0 if discount is None else discount


def get_min_stop_probability(discount: float) -> float:
    """Return a lower bound on the `stop_probability` of any game with `discount`."""
    return 1 - discount or 1 / MAX_EPISODE_LENGTH


def estimate_unrolled_size(size: int, player_count: int, horizon: int | None) -> int:
    """Return an upper bound on the size of a game of `size` after `apply_horizon`."""
    return size if horizon is None else horizon * size + player_count + 1


def apply_horizon(game: MarkovGame, horizon: int | None, limits: Limits) -> MarkovGame:
    """Return the stochastic `game` unrolled over `horizon` steps, if that is within `limits`.

    With no `horizon`, return `game`, after checking that play ends if its discount is 1.
    """
    if horizon is None:
        if game.discount == 1:
            _require_termination(game)
        return game
    label_size = sum(len(_format_label(horizon, label)) for label in game.state_labels or [])
    for size, unit in [
        (
            estimate_unrolled_size(game.size, game.player_count, horizon),
            "payoffs and probabilities",
        ),
        (horizon * game.state_count * max(game.max_action_counts), "padded policy entries"),
        (horizon * label_size, "characters of state labels"),
    ]:
        limits.check("max_game_size", size, "/horizon", f"{unit} over {horizon:,} steps")
    return _unroll_game(game, horizon)


def _require_termination(game: MarkovGame) -> None:
    state = find_nonterminating_state(game.transition_matrix, game.cell_start, game.is_terminal)
    if state is not None:
        label = f" ({quote_text(game.state_labels[state])})" if game.state_labels else ""
        raise InvalidInput(
            "/discount",
            f"is 1, but from state {state}{label} some policies never reach an absorbing state "
            "whose rewards are all 0; set discount below 1, or set horizon",
        )


def _unroll_game(game: MarkovGame, horizon: int) -> MarkovGame:
    """Return `horizon` copies of the states of `game`, time first, followed by the end state."""
    state_count, end_state = game.state_count, horizon * game.state_count
    # Every cell of the last step, and the end state's only cell, has one transition.
    final_cell_count = game.rewards.shape[1] + 1
    row_lengths = np.append(
        np.tile(np.diff(game.successor_start), horizon - 1), np.ones(final_cell_count, np.int64)
    )
    successors = game.successors + state_count * np.arange(1, horizon)[:, None]
    return MarkovGame(
        action_counts=np.pad(
            np.tile(game.action_counts, (horizon, 1)), [(0, 1), (0, 0)], constant_values=1
        ),
        rewards=np.pad(np.tile(game.rewards, horizon), [(0, 0), (0, 1)]),
        discount=game.discount,
        horizon=horizon,
        initial=np.pad(game.initial, (0, end_state + 1 - state_count)),
        successor_start=np.append(0, np.cumsum(row_lengths)),
        successors=np.append(successors, np.full(final_cell_count, end_state)),
        probabilities=np.append(
            np.tile(game.probabilities, horizon - 1), np.ones(final_cell_count)
        ),
        potential=None
        if game.potential is None
        else np.append(np.tile(game.potential, horizon), 0),
        action_labels=game.action_labels,
        state_labels=game.state_labels
        and [_format_label(time, label) for time in range(horizon) for label in game.state_labels],
    )


def _format_label(time: int, label: str) -> str:
    return f"t={time}: {label}"
