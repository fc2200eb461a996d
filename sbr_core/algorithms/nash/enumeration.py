"""Lists the pure or the extreme equilibria of a one-move game."""

import math

import numpy as np

from sbr_core.algorithms.nash.certificate import normalize_rewards
from sbr_core.algorithms.nash.search import WORK_PER_STEP
from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.extreme_equilibria import ExtremeEquilibria, bound_vertex_count
from sbr_core.schema.arrays import Floats, Ints

MAX_EQUILIBRIA = 100_000
MAX_LISTED_PROBABILITIES = 4_000_000
# The bound on the vertex count times the cells. It admits 25x25.
MAX_ENUMERATION_WORK = 3 * 10**12
# Payoffs this close, relative to their magnitude, differ only by rounding.
TIE_TOLERANCE = 4 * np.finfo(float).eps
MAX_DOMINANCE_WORK = 50_000_000


def get_max_equilibrium_count(game: MarkovGame) -> int:
    """Return how many equilibria of `game` a result may list."""
    return max(1, min(MAX_EQUILIBRIA, MAX_LISTED_PROBABILITIES // game.policy_size))


def find_pure_equilibria(game: MarkovGame, tolerance: float) -> Ints:
    """Return the cells, in ascending order, in which every action is a best response."""
    is_equilibrium = np.ones(game.action_counts[0], bool)
    for player in range(game.player_count):
        table = game.get_table(player)
        best = table.max(axis=player, keepdims=True)
        margin = np.minimum(TIE_TOLERANCE * np.abs(best), tolerance / 2 * np.ptp(table))
        is_equilibrium &= table >= best - margin
    return np.flatnonzero(is_equilibrium)


def build_pure_policies(game: MarkovGame, cells: Ints) -> list[Floats]:
    """Return each player's `[cell, state, action]` policies that play `cells`."""
    counts = game.max_action_counts
    return [
        (actions[:, None, None] == np.arange(count)).astype(float)
        for actions, count in zip(np.unravel_index(cells, counts), counts, strict=True)
    ]


def compute_pure_gains(game: MarkovGame, cells: Ints) -> Floats:
    """Return the `[player, cell, state]` gains from a best response in each of `cells`."""
    gains = []
    for player, rewards in enumerate(game.rewards):
        table = game.get_table(player)
        best = np.broadcast_to(table.max(axis=player, keepdims=True), table.shape)
        gains.append(best.flat[cells] - rewards[cells])
    return np.array(gains)[..., None]


def check_enumeration_size(game: MarkovGame) -> None:
    """Raise `InvalidInput` if listing the extreme equilibria of `game` could take too long."""
    small, large = sorted(game.max_action_counts)
    if small > 64 or bound_vertex_count(small, large) * small * large > MAX_ENUMERATION_WORK:
        raise InvalidInput(
            "/find",
            f'find="all" takes exponential time, and a {game.describe()} is too large (the limit '
            'for square games is 25x25); use find="pure" or find="one"',
        )


class ExtremeEnumeration:
    """Enumerates on the undominated actions of `game`, whose range then sets the tie tolerance."""

    def __init__(self, game: MarkovGame) -> None:
        self.action_counts = game.max_action_counts
        tables = game.rewards.reshape(2, *self.action_counts)
        self.actions = _list_undominated_actions(tables)
        shape = [len(actions) for actions in self.actions]
        rewards = tables[:, self.actions[0]][:, :, self.actions[1]].reshape(2, -1)
        reduced_game = MarkovGame(action_counts=np.array([shape]), rewards=rewards)
        payoffs = normalize_rewards(reduced_game)[0].rewards.reshape(2, *shape)
        self.is_transposed = shape[0] > shape[1]
        max_count = math.prod(bound_vertex_count(*pair) for pair in (shape, shape[::-1]))
        self.solver = ExtremeEquilibria(
            payoffs[::-1].transpose(0, 2, 1) if self.is_transposed else payoffs,
            min(max_count, get_max_equilibrium_count(game)),
        )

    def advance(self) -> list[Floats] | None:
        """Run one step. After the last, return each player's `[equilibrium, state, action]`.

        The order is by descending probabilities, so it does not depend on the search.
        """
        profiles = self.solver.advance(WORK_PER_STEP)
        if profiles is None:
            return None
        parts = np.split(profiles, [min(map(len, self.actions))], axis=1)
        policies = [np.zeros((len(profiles), count)) for count in self.action_counts]
        for player, policy in enumerate(policies):
            policy[:, self.actions[player]] = parts[player ^ self.is_transposed]
        order = np.lexsort(-np.hstack(policies).round(9).T[::-1])
        return [policy[order, None] for policy in policies]


def _list_undominated_actions(tables: Floats) -> list[Ints]:
    """Return the actions that survive iterated strict dominance, within a bounded effort."""
    actions = [np.arange(count) for count in tables.shape[1:]]
    remaining_work, action_count = MAX_DOMINANCE_WORK, 0
    while action_count != (action_count := sum(map(len, actions))):
        for player, table in enumerate((tables[0], tables[1].T)):
            payoffs = table[actions[player]][:, actions[1 - player]]
            remaining_work -= len(payoffs) * payoffs.size
            if remaining_work > 0:
                is_dominated = (payoffs + TIE_TOLERANCE * np.abs(payoffs))[:, None] < payoffs
                actions[player] = actions[player][~is_dominated.all(axis=2).any(axis=1)]
    return actions
