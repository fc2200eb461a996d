"""Regret matching (Hart and Mas-Colell, 2000) and its plus variant (Tammelin, 2014)."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.inverse_cdf import accumulate_cdf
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
from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, truncate, where
from sbr_core.schema.arrays import Floats

POSITIVE_REGRET_SUM, REGRET = SUMMARY, SCORE


class RegretMatching(KnownPayoffLearner):
    """Each player samples actions in proportion to their positive cumulative regrets. It recommends
    its empirical action frequencies.
    """

    name: Literal["regret_matching"] = "regret_matching"
    plus: Annotated[bool, Field(strict=True)] = False
    """Use regret matching+, which clips cumulative regrets at 0."""

    def start(self, setup: Setup) -> Process:
        parameters = KernelParameters(
            build_payoff_tables(setup.game), min_regret=0.0 if self.plus else -np.inf
        )
        return RegretMatchingProcess(self, setup, parameters)


class KernelParameters(NamedTuple):
    tables: Floats
    min_regret: float


@inline_function(allocates=False)
def _select_action(
    parameters: KernelParameters, step: int, player_state: PlayerState, uniform_sample: Lanes
) -> Lanes:
    total = player_state.entries[POSITIVE_REGRET_SUM]
    cumulative, sampled_action = 0.0, 0
    for action in range(player_state.action_count):
        weight = maximum(player_state.entries[ACTION_STRIDE * action + REGRET], 0.0)
        cumulative, sampled_action = accumulate_cdf(
            cumulative, sampled_action, weight, uniform_sample * total
        )
    return where(
        total > 0.0,
        minimum(sampled_action, player_state.action_count - 1),
        truncate(uniform_sample * player_state.action_count),
    )


@inline_function(allocates=False)
def _update_estimates(
    parameters: KernelParameters,
    step: int,
    player_state: PlayerState,
    action: Lanes,
    transition: Transition,
) -> None:
    entries = player_state.entries
    payoffs = get_payoffs_against(parameters.tables, player_state, transition.opponent_action)
    realized_payoff, total = payoffs[action], 0.0
    for candidate in range(player_state.action_count):
        regret = maximum(
            entries[ACTION_STRIDE * candidate + REGRET] + (payoffs[candidate] - realized_payoff),
            parameters.min_regret,
        )
        entries[ACTION_STRIDE * candidate + REGRET] = regret
        total += maximum(regret, 0.0)
    entries[POSITIVE_REGRET_SUM] = total
    (entries + PLAY_COUNT)[ACTION_STRIDE * action] += 1.0


RULE = UpdateRule(_select_action, _update_estimates)


class RegretMatchingProcess(KnownPayoffProcess):
    rule = RULE
