"""Fictitious play (Brown, 1951)."""

from typing import Literal

import numpy as np

from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.known_payoffs import (
    ACTION_STRIDE,
    PLAY_COUNT,
    SCORE,
    SUMMARY,
    KnownPayoffLearner,
    KnownPayoffProcess,
    build_payoff_tables,
    get_payoffs_against,
)
from sbr_core.algorithms.sampled.player_state import (
    PlayerState,
    Transition,
)
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, truncate, where
from sbr_core.schema.arrays import Floats

BEST_RESPONSE = SUMMARY


class FictitiousPlay(KnownPayoffLearner):
    """After a random first action, each player best-responds to the opponent's past actions,
    breaking ties by lowest index. It recommends its empirical action frequencies.
    """

    name: Literal["fictitious_play"] = "fictitious_play"

    def start(self, setup: Setup) -> Process:
        return FictitiousPlayProcess(self, setup, build_payoff_tables(setup.game))


@inline_function(allocates=False)
def _select_action(
    tables: Floats, step: int, player_state: PlayerState, uniform_sample: Lanes
) -> Lanes:
    # A branch, so that later steps do not compute the sample.
    if step == 0:
        return truncate(uniform_sample * player_state.action_count)
    return truncate(player_state.entries[BEST_RESPONSE])


@inline_function(allocates=False)
def _update_estimates(
    tables: Floats,
    step: int,
    player_state: PlayerState,
    action: Lanes,
    transition: Transition,
) -> None:
    """Add the payoffs against `opponent_action` to the scores, and store the best response."""
    entries = player_state.entries
    payoffs = get_payoffs_against(tables, player_state, transition.opponent_action)
    best_action, best_score = 0, -np.inf
    for candidate in range(player_state.action_count):
        entries[ACTION_STRIDE * candidate + SCORE] = score = (
            entries[ACTION_STRIDE * candidate + SCORE] + payoffs[candidate]
        )
        best_action = where(score > best_score, candidate, best_action)
        best_score = where(score > best_score, score, best_score)
    entries[BEST_RESPONSE] = best_action
    (entries + PLAY_COUNT)[ACTION_STRIDE * action] += 1.0


RULE = UpdateRule(_select_action, _update_estimates)


class FictitiousPlayProcess(KnownPayoffProcess):
    rule = RULE
