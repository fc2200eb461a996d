"""An sbr plug-in that adds the sampled learner `optimistic_q`."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from sbr_core import PerAction, PerState, TabularLearner


class OptimisticQ(TabularLearner):
    """Q-learning that plays the action with the largest q-value plus an exploration bonus. It
    recommends its empirical action frequencies.
    """

    name: Literal["optimistic_q"] = "optimistic_q"
    bonus: NonNegativeFloat = 5.0
    """The scale of the exploration bonus, in payoff units."""
    memory: PositiveFloat = 1.0
    """The stepsize of a q-value's n-th update is (memory + 1) / (memory + n)."""

    variables = {"q": PerAction(), "counts": PerAction(), "width": PerAction(10.0), "v": PerState()}
    policy_variable = "counts"

    def select_action(self, state, random):
        # A random scale keeps the opponent from predicting the action.
        scale = 2 * self.bonus * random()
        best_action, best_score = 0, -math.inf
        for action in range(state.action_count):
            score = state.q[action] + scale * state.width[action]
            if score > best_score:
                best_action, best_score = action, score
        return best_action

    def update(self, state, action, reward, discount, next_state):
        count, old_q = state.counts[action] + 1, state.q[action]
        stepsize = (self.memory + 1) / (self.memory + count)
        state.q[action] = old_q + stepsize * (reward + discount * next_state.v - old_q)
        state.counts[action], state.width[action] = count, 1 / math.sqrt(count)
        state.v = max(state.q)
