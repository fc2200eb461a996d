"""Base classes of learners that know their payoff table and observe the opponent's action."""

from abc import ABC
from typing import Any, Self

import numpy as np

from sbr_core.algorithms.sampled.base import SampledLearner
from sbr_core.algorithms.sampled.player_state import VALUE, PlayerState
from sbr_core.algorithms.sampled.process import PlayerStateView, SampledProcess, normalize_counts
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, get_pointer
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

# Declared because mypy cannot infer names that other modules use at import time.
SUMMARY: int
SCORE: int
# Entry offsets: the header, then per action. Each learner defines SUMMARY and SCORE.
SUMMARY, HEADER_SIZE = range(VALUE + 1, 3)
SCORE, PLAY_COUNT = range(HEADER_SIZE, HEADER_SIZE + 2)
ACTION_STRIDE = 2


class KnownPayoffLearner(SampledLearner, ABC):
    observes = "own payoffs and opponent's actions"
    entries_per_action, entries_per_state = ACTION_STRIDE, HEADER_SIZE

    def resolve(self, game: Game) -> Self:
        game = self.require_constant_sum(game)
        if not game.is_matrix:
            detail = f"{self.name} supports only matrix games; use minimax_q or vi_sbr"
            raise InvalidInput("/name", detail)
        if self.reward_noise:
            detail = f"{self.name} reads its payoff table, not sampled rewards; omit reward_noise"
            raise InvalidInput("/reward_noise", detail)
        return self.with_defaults(self.resolve_sampling_defaults(game))


class KnownPayoffProcess(SampledProcess):
    header_size, action_stride = HEADER_SIZE, ACTION_STRIDE
    # Narrow blocks gain under 10% here, and saved states would no longer resume.
    min_narrow_action_count = np.inf

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        """Leave every score at 0."""

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        return {"policy": normalize_counts(view[PLAY_COUNT], self.game.get_uniform_policy(player))}


def build_payoff_tables(game: MarkovGame) -> Floats:
    """Return the `[player, opponent action * action count + action]` payoffs of `game`.

    They are scaled by a power of two, which changes no decision and prevents sums from overflowing.
    """
    tables = np.stack([game.get_table(0).T.ravel(), game.get_table(1).ravel()])
    scaled: Floats = np.ldexp(tables, -np.frexp(np.abs(tables).max())[1])
    return scaled


@inline_function(allocates=False)
def get_payoffs_against(
    tables: Any, player_state: PlayerState, opponent_action: Lanes
) -> LanePointer:
    """Return a pointer to the player's `[action]` payoffs against `opponent_action`.

    `tables` comes from `build_payoff_tables`, and `player_state` identifies the player.
    """
    return get_pointer(
        tables, player_state.player * tables.shape[1] + opponent_action * player_state.action_count
    )
