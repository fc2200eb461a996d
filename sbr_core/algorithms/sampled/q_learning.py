"""Common parameters and q-value update of the Q-learning baselines."""

import math
from abc import ABC
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from sbr_core.algorithms.sampled.base import StochasticGameLearner
from sbr_core.algorithms.sampled.tabular import WARM_START_COUNT, TabularLearner
from sbr_core.algorithms.sampled.variables import PerAction, PerPlayer, PerState, Variable
from sbr_core.algorithms.sampled.warm_start import WarmStartLearner
from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.fields import PositiveFraction, Probability

Schedule = Literal["inverse", "inverse_sqrt", "exponential"]
INVERSE, INVERSE_SQRT = range(2)
Decay = Annotated[float, Field(strict=True, ge=0, le=1e12)]

# Until a state has this many visits per action, its value is estimated from the mean reward.
BURN_IN_VISITS_PER_ACTION = 30
# A square root and a division at every step would take a third of its time.
SQRT_REFRESH_RATIO = 1.01
STATE_SCHEDULE_FIELDS = ("exploration_schedule", "delta_schedule")


def compute_rate(schedule: int, rate: float, decay: float, count: float, step: int) -> float:
    """Return `rate` after `count` earlier uses, at `step` of the run. It is also compiled."""
    if schedule == INVERSE_SQRT:
        # The minimum makes the first updates a plain mean.
        decayed_rate = rate / min(math.sqrt(1 + decay * count), 1 + count)
    elif schedule == INVERSE:
        decayed_rate = rate / (1 + decay * count)
    else:
        decayed_rate = rate * math.exp(-decay * step)
    return decayed_rate


def estimate_unvisited_value(mean_reward: float, discount: float) -> float:
    """Return the value of `mean_reward` at each step, or 0 if `discount` is 1. It is compiled."""
    return mean_reward / (1 - discount) if discount < 1 else 0.0


class QLearner(WarmStartLearner, StochasticGameLearner, ABC):
    alpha: PositiveFraction = 1.0
    """The initial stepsize of a q-value."""
    alpha_decay: Decay | None = None
    """The decay of alpha per update of a q-value."""
    alpha_schedule: Schedule | None = None
    """How alpha decays. By default `inverse` if `alpha_decay` is set."""
    exploration: Probability = 1.0
    """The initial probability of a uniformly random action."""
    exploration_decay: Decay | None = None
    """The decay of exploration per visit to a state, or per step if it is `exponential`."""
    exploration_schedule: Schedule | None = None
    """How exploration decays. By default `inverse` if `exploration_decay` is set."""

    state_version = 2

    def resolve_rate(self, name: str, schedule: Schedule, decay: float) -> dict[str, Any]:
        """Return the defaults of the rate `name`, whose default `decay` suits only `schedule`."""
        if getattr(self, f"{name}_decay") is not None:
            return {f"{name}_schedule": "inverse"}
        if (given_schedule := getattr(self, f"{name}_schedule")) not in (None, schedule):
            raise InvalidInput(f"/{name}_decay", f"is required with the {given_schedule} schedule")
        return {f"{name}_schedule": schedule, f"{name}_decay": decay}

    @property
    def alpha_schedule_index(self) -> int:
        return get_args(Schedule).index(self.alpha_schedule)

    @property
    def exploration_schedule_index(self) -> int:
        return get_args(Schedule).index(self.exploration_schedule)

    @property
    def has_initial_values(self) -> bool:
        """Whether q starts from given values, instead of from each state's first target."""
        return self.initial_q is not None or bool({"q", "v"} & set(self.initial_estimates or ()))

    @property
    def prior_update_count(self) -> float:
        """What given values add to each q-value's update count, if they come without counts."""
        names = set(self.initial_estimates or ())
        return WARM_START_COUNT if {"q", "v"} & names and "counts" not in names else 0.0

    @property
    def prior_visit_count(self) -> float:
        """What a warm start adds to each state's visit count, if it comes without visits."""
        is_warm = self.initial_policies is not None or self.initial_estimates
        return (
            WARM_START_COUNT if is_warm and "visits" not in (self.initial_estimates or ()) else 0.0
        )


class IndependentLearner(QLearner, TabularLearner, ABC):
    """Q-learning on a player's own actions."""

    variables: ClassVar[dict[str, Variable]] = {
        "q": PerAction(),
        "v": PerState(),
        "visits": PerState(),
        "greedy_action": PerState(is_reported=False),
        "exploration": PerState(is_reported=False),
        "refresh_visits": PerState(is_reported=False),
        "counts": PerAction(),
        "mean_reward": PerPlayer(is_reported=False),
        "reward_count": PerPlayer(is_reported=False),
    }

    def build_initial_values(self, game: MarkovGame, player: int) -> dict[str, Any]:
        values, names = super().build_initial_values(game, player), self.initial_estimates or {}
        if "v" in names and "q" not in names:
            values["q"] = values["v"][:, None]
        q = np.where(game.get_action_mask(player), values["q"], -np.inf)
        return values | {"v": q.max(axis=1), "greedy_action": q.argmax(axis=1)}

    @property
    def refresh_ratio(self) -> float:
        """The growth of a state's visit count after which its rates are computed again."""
        schedules = {value for name, value in self if name in STATE_SCHEDULE_FIELDS}
        return SQRT_REFRESH_RATIO if schedules == {"inverse_sqrt"} else 0.0

    def refresh_rates(self: Any, state: Any) -> None:
        """Store the rates that depend on the visit count of `state`."""
        state.refresh_visits = state.visits * self.refresh_ratio
        state.exploration = compute_rate(
            self.exploration_schedule_index,
            self.exploration,
            self.exploration_decay,
            state.visits + self.prior_visit_count,
            state.step,
        )

    def update_q(
        self: Any, state: Any, action: int, reward: float, discount: float, next_state: Any
    ) -> int:
        """Move the q-value of `action` toward its target, and return the greedy action."""
        next_value = next_state.v
        if not self.has_initial_values:
            burn_in_visits = BURN_IN_VISITS_PER_ACTION * float(next_state.action_count)
            if (next_state.visits < burn_in_visits) & (discount > 0):
                state.reward_count += 1
                state.mean_reward += (reward - state.mean_reward) / state.reward_count
                next_value = estimate_unvisited_value(state.mean_reward, discount)
            if state.visits == 0:
                for other in range(state.action_count):
                    state.q[other] = reward + discount * next_value
        old_q, count = state.q[action], state.counts[action]
        alpha = compute_rate(
            self.alpha_schedule_index,
            self.alpha,
            self.alpha_decay,
            count + self.prior_update_count,
            state.step,
        )
        state.q[action] = old_q + alpha * (reward + discount * next_value - old_q)
        state.counts[action] = count + 1
        state.visits += 1
        greedy_action, value = 0, state.q[0]
        for other in range(1, state.action_count):
            q = state.q[other]
            if q > value:
                greedy_action, value = other, q
        state.v, state.greedy_action = value, greedy_action
        return greedy_action
