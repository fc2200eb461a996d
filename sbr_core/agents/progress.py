"""Steps an agent whose states are stored one by one, at a cost independent of their count."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from sbr_core.agents.definition import build_reward_error, build_state_error, compute_max_reward
from sbr_core.agents.rewards import RewardHistory
from sbr_core.algorithms.sampled.stepping import Estimates, SteppedLearner
from sbr_core.errors import InvalidInput
from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Natural, Real

_STORED_TYPE = "<f8"
_HEADER_SIZE = 4


class StepRequest(Spec):
    """The outcome of the previous action, and the state in which to select the next one."""

    step: Natural
    """0 in the first request, and then one more each time."""
    state: Natural = 0
    reward: Real | None = None
    """What the previous action paid. Required after step 0."""
    terminated: Annotated[bool, Field(strict=True)] = False
    """Whether the previous action ended the episode. `state` then starts the next one."""
    next_state: Natural | None = None
    """Where the previous action led, if a time limit then reset the episode to `state`."""
    action_mask: list[bool] | None = None
    """Whether each action is legal in `state`."""

    @property
    def successor(self) -> int:
        return self.state if self.next_state is None else self.next_state


@dataclass
class Progress:
    """What every step changes: the last answer, its state's row, and the stateless entries."""

    state: int
    action: int
    shared: Floats
    row: Floats
    """It supersedes any stored row of `state`."""
    rewards: RewardHistory

    @classmethod
    def create(cls, learner: SteppedLearner, seed: int) -> Self:
        """Return the progress before step 0 of `learner`, with the random stream of `seed`."""
        return cls(0, 0, learner.create_shared(seed), learner.initial_rows[0], RewardHistory())

    @classmethod
    def from_bytes(cls, learner: SteppedLearner, data: bytes) -> Self:
        """Decode the `data` that `to_bytes` returned for `learner`."""
        numbers = np.frombuffer(data, _STORED_TYPE).astype(float)
        state, action, reward_count, shared_size = map(int, numbers[:_HEADER_SIZE].tolist())
        row_start = _HEADER_SIZE + shared_size
        row_stop = row_start + learner.initial_rows.shape[1]
        rewards = RewardHistory(numbers[row_stop:].tolist(), reward_count)
        shared, row = numbers[_HEADER_SIZE:row_start], numbers[row_start:row_stop]
        return cls(state, action, shared, row, rewards)

    def to_bytes(self) -> bytes:
        header = self.state, self.action, self.rewards.reward_count, len(self.shared)
        parts: list[ArrayLike] = [header, self.shared, self.row, self.rewards.means]
        return np.concatenate(parts, dtype=_STORED_TYPE).tobytes()

    def advance(
        self, learner: SteppedLearner, request: StepRequest, stored_rows: Mapping[int, bytes]
    ) -> tuple[int, bytes] | None:
        """Learn from `request` and select the next `action`.

        `stored_rows` has those of the request's states that were stored. If the state changes,
        return the previous one and its row, to be stored. After an exception, `self` is invalid.
        """
        _validate_request(learner, request)
        states = list(dict.fromkeys([self.state, request.successor, request.state]))
        rows = learner.initial_rows[states]
        for index, state in enumerate(states):
            if state in stored_rows:
                rows[index] = np.frombuffer(stored_rows[state], _STORED_TYPE)
        rows[0] = self.row
        stepper, index = learner.bind(self.shared, rows), states.index(request.state)
        if request.reward is not None:
            next_index = states.index(request.successor)
            stepper.update(0, self.action, request.reward, next_index, request.terminated)
            self.rewards.add(request.reward)
        self.action = stepper.select_action(index, request.action_mask)
        self.state, self.row = request.state, rows[index]
        return (states[0], rows[0].astype(_STORED_TYPE).tobytes()) if index else None

    def extract_estimates(
        self, learner: SteppedLearner, stored_rows: Mapping[int, bytes]
    ) -> Estimates:
        """Return the policy and estimates of `learner`, given all `stored_rows` by state."""
        rows = learner.initial_rows.copy()
        numbers = np.frombuffer(b"".join(stored_rows.values()), _STORED_TYPE)
        rows[list(stored_rows)] = numbers.reshape(-1, rows.shape[1])
        rows[self.state] = self.row
        return learner.extract_estimates(self.shared, rows)


def _validate_request(learner: SteppedLearner, request: StepRequest) -> None:
    for pointer, state in [("/state", request.state), ("/next_state", request.successor)]:
        if state >= learner.state_count:
            raise build_state_error(pointer, state, learner.state_count)
    if request.step == 0:
        if request.reward is not None:
            raise InvalidInput("/reward", "must be omitted at step 0, which follows no action")
    elif request.reward is None:
        raise InvalidInput("/reward", "is required after step 0: what the previous action paid")
    elif abs(request.reward) > (max_reward := compute_max_reward(learner.discount)):
        raise build_reward_error(request.reward, max_reward)
