"""Win or learn fast, with policy hill-climbing (Bowling and Veloso, 2002)."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from sbr_core.algorithms.sampled.q_learning import Decay, IndependentLearner, Schedule, compute_rate
from sbr_core.algorithms.sampled.variables import Distribution, PerState
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import PositiveFraction

DEFAULT_ALPHA_DECAY = 0.03
DEFAULT_EXPLORATION_DECAY = 0.03
DEFAULT_DELTA_DECAY = 0.2


class WolfPhc(IndependentLearner):
    """Q-learning whose policy moves toward the greedy action: slowly while it outperforms its
    average policy (winning), and faster otherwise (losing). It recommends the average policy.
    """

    name: Literal["wolf_phc"] = "wolf_phc"
    delta: PositiveFraction = 0.01
    """The initial policy stepsize while winning."""
    delta_decay: Decay | None = None
    """The decay of delta per visit to a state."""
    delta_schedule: Schedule | None = None
    """How delta decays. By default `inverse` if `delta_decay` is set."""
    losing_ratio: Annotated[float, Field(strict=True, ge=1, le=1e6)] = 2.0
    """The ratio of the stepsize while losing to the stepsize while winning."""

    variables = IndependentLearner.variables | {
        "current_policy": Distribution(),
        "policy": Distribution(),
        "winning_decrement": PerState(is_reported=False),
    }

    @property
    def delta_schedule_index(self) -> int:
        return get_args(Schedule).index(self.delta_schedule)

    def resolve_defaults(self, game: MarkovGame) -> dict[str, Any]:
        return (
            self.resolve_rate("alpha", "inverse_sqrt", DEFAULT_ALPHA_DECAY)
            | self.resolve_rate("exploration", "inverse_sqrt", DEFAULT_EXPLORATION_DECAY)
            | self.resolve_rate("delta", "inverse_sqrt", DEFAULT_DELTA_DECAY)
        )

    def select_action(self: Any, state: Any, random: Any) -> int:
        if state.visits >= state.refresh_visits:
            self.refresh_rates(state)
            visit_count = state.visits + self.prior_visit_count
            delta = compute_rate(
                self.delta_schedule_index, self.delta, self.delta_decay, visit_count, state.step
            )
            state.winning_decrement = delta / max(state.action_count - 1, 1)
        exploration, uniform_sample = state.exploration, random()
        retention, exploration_term = 1 - exploration, exploration * (1 / state.action_count)
        cumulative, action = 0.0, 0
        for probability in state.current_policy:
            cumulative += retention * probability + exploration_term
            action += cumulative <= uniform_sample
        return min(action, state.action_count - 1)

    def update(
        self: Any, state: Any, action: int, reward: float, discount: float, next_state: Any
    ) -> None:
        """Update q and the average policy, then move probability to the greedy action."""
        visit_count = state.visits + self.prior_visit_count
        greedy_action = self.update_q(state, action, reward, discount, next_state)
        averaging_rate, value, advantage = 1 / (visit_count + 1), state.v, 0.0
        for other, probability in enumerate(state.current_policy):
            average = state.policy[other]
            state.policy[other] = average = average + averaging_rate * (probability - average)
            # Subtracting the value keeps a large shift of the payoffs out of the rounding error.
            advantage += (probability - average) * (state.q[other] - value)
        max_decrement = state.winning_decrement * (1.0 if advantage > 0 else self.losing_ratio)
        decrement_sum = 0.0
        for other, probability in enumerate(state.current_policy):
            decrement = 0.0 if other == greedy_action else min(probability, max_decrement)
            state.current_policy[other] = probability - decrement
            decrement_sum += decrement
        state.current_policy[greedy_action] += decrement_sum
