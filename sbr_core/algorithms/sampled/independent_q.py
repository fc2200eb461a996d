"""Independent Q-learning: each player treats the others as part of the environment."""

import math
from typing import Any, Literal

import numpy as np

from sbr_core.algorithms.sampled.q_learning import IndependentLearner
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

DEFAULT_ALPHA_DECAY = 10.0
DEFAULT_EXPLORATION_DECAY = 3e-3


class IndependentQ(IndependentLearner):
    """Independent epsilon-greedy Q-learning by each player. A greedy policy is pure and easily
    exploited, so by default it recommends its empirical action frequencies. It may not converge.
    """

    name: Literal["independent_q"] = "independent_q"
    recommendation: Literal["frequencies", "greedy"] = "frequencies"
    """The policy that the result holds and the metrics score."""

    policy_variable = "counts"

    def resolve_defaults(self, game: MarkovGame) -> dict[str, Any]:
        return self.resolve_rate("alpha", "inverse_sqrt", DEFAULT_ALPHA_DECAY) | self.resolve_rate(
            "exploration", "inverse_sqrt", DEFAULT_EXPLORATION_DECAY
        )

    def select_action(self, state: Any, random: Any) -> int:
        if state.visits >= state.refresh_visits:
            self.refresh_rates(state)
        exploration, uniform_sample = state.exploration, random()
        action: float = state.greedy_action
        if uniform_sample < exploration:
            # Conditional on being below `exploration`, the sample is still uniform.
            action = uniform_sample / exploration * state.action_count
        return math.floor(action)

    def update(
        self, state: Any, action: int, reward: float, discount: float, next_state: Any
    ) -> None:
        self.update_q(state, action, reward, discount, next_state)

    def compute_policy_weights(self, values: dict[str, Floats]) -> Floats:
        if self.recommendation == "frequencies":
            return super().compute_policy_weights(values)
        actions = np.arange(values["q"].shape[-1])
        return np.where(actions == values["greedy_action"][..., None], 1.0, 0.0)
