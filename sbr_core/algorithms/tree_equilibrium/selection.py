"""Which method solves a tree, and the sizes that each accepts."""

from typing import Literal

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.numerics.sequence_graph import SequenceGraph
from sbr_core.schema.arrays import Floats

type Method = Literal["best_response", "interior_point", "barrier_path"]

MAX_ACTIONS = {"interior_point": 300_000, "barrier_path": 10_000}
MAX_WORK = {"interior_point": 2e10, "barrier_path": 2e8}
"""The multiplications in one factorization."""
MAX_INTERACTIONS = 10_000_000
"""The terminals times the squared player count."""
ZERO_SUM_TOLERANCE = 1e-14


def normalize_payoffs(game: ExtensiveGame) -> Floats:
    """Return the `[terminal, player]` payoffs over each player's range, within [-1, 1]."""
    payoffs = game.terminal_payoffs
    low, high = payoffs.min(axis=0), payoffs.max(axis=0)
    # A shift to [0, 1] would round away small payoffs beside a large penalty.
    normalized: Floats = (payoffs - np.clip(0, low, high)) / np.where(high > low, high - low, 1.0)
    return normalized


def select_method(game: ExtensiveGame, algorithm_name: str) -> Method:
    """Return the method by which `minimax` or `nash` solves `game`."""
    has_choice = [(game.get_action_counts(player) > 1).any() for player in range(game.player_count)]
    if np.count_nonzero(has_choice & (np.ptp(game.terminal_payoffs, axis=0) > 0)) <= 1:
        return "best_response"
    is_zero_sum = algorithm_name == "minimax" or (
        game.player_count == 2 and np.ptp(normalize_payoffs(game).sum(axis=1)) <= ZERO_SUM_TOLERANCE
    )
    return "interior_point" if is_zero_sum else "barrier_path"


def check_tree(game: ExtensiveGame, algorithm_name: str) -> None:
    """Raise `InvalidInput` if `game` has imperfect recall, or is too large for its method."""
    game.require_perfect_recall(algorithm_name)
    method = select_method(game, algorithm_name)
    if method != "best_response" and (violation := _describe_size_violation(game, method)):
        raise InvalidInput(
            "/name", f"the tree is too large for {algorithm_name}: {violation}; use cfr"
        )


def _describe_size_violation(game: ExtensiveGame, method: Method) -> str | None:
    if game.policy_size > MAX_ACTIONS[method]:
        return f"it has {game.policy_size:,} actions, and the limit is {MAX_ACTIONS[method]:,}"
    if game.terminal_payoffs.size * game.player_count > MAX_INTERACTIONS:
        return (
            f"its {len(game.terminal_payoffs):,} terminals times the square of its "
            f"{game.player_count} players exceed {MAX_INTERACTIONS:,}"
        )
    max_work = MAX_WORK[method]
    if (game.policy_size + game.state_count) ** 3 <= max_work:
        return None
    if SequenceGraph(game).estimate_factorization_work(max_work) > max_work:
        return f"one Newton iteration would take over {max_work:,.0f} multiplications"
    return None
