"""`Agent`: one payoff-based learner that the caller steps in its own process."""

import operator
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError

from sbr_core.agents.definition import (
    AgentSpec,
    build_reward_error,
    build_state_error,
    compute_max_reward,
    decode_learner,
    encode_learner,
)
from sbr_core.agents.rewards import RewardCurve, RewardHistory
from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.sampled.stepping import SteppedLearner
from sbr_core.errors import InvalidInput, SbrError
from sbr_core.execution.serialization import deserialize_tree, serialize_tree
from sbr_core.schema.arrays import Floats
from sbr_core.schema.parsing import parse

type AlgorithmArgument = str | Mapping[str, Any] | Algorithm

DEFAULT_MAX_AGENT_SIZE = 10_000_000


class Agent:
    """A learner that sees only its states and rewards. `select_action` and `update` alternate.

    `algorithm` is a name, or an algorithm as an experiment takes it. States and actions are indices
    below `state_count` and `action_count`, whose product is at most `max_agent_size`. `discount`
    weighs future rewards, and `seed` determines the random stream. It is not thread-safe.
    """

    def __init__(
        self,
        algorithm: AlgorithmArgument,
        action_count: int,
        state_count: int = 1,
        discount: float = 0.0,
        seed: int = 0,
        *,
        max_agent_size: int = DEFAULT_MAX_AGENT_SIZE,
    ) -> None:
        fields = {
            "algorithm": {"name": algorithm} if isinstance(algorithm, str) else algorithm,
            "action_count": action_count,
            "state_count": state_count,
            "discount": discount,
            "seed": seed,
        }
        spec = parse(AgentSpec, fields)
        learner = spec.build_learner(max_agent_size)
        self._bind(learner, learner.create_shared(spec.seed), learner.initial_rows.copy())

    def _bind(self, learner: SteppedLearner, shared: Floats, rows: Floats) -> None:
        self._learner, self._shared, self._rows = learner, shared, rows
        self._stepper = learner.bind(shared, rows)
        self._rewards, self._max_reward = RewardHistory(), compute_max_reward(learner.discount)
        self._pending: tuple[int, int] | None = None
        self.algorithm, self.discount = learner.algorithm, learner.discount
        self.action_count, self.state_count = learner.action_count, learner.state_count

    def __repr__(self) -> str:
        return (
            f"Agent({self.algorithm.name!r}, action_count={self.action_count}, "
            f"state_count={self.state_count}, discount={self.discount}, step={self.step})"
        )

    @property
    def step(self) -> int:
        """The number of updates so far."""
        return self._rewards.reward_count

    def select_action(self, state: SupportsIndex = 0, action_mask: ArrayLike | None = None) -> int:
        """Sample an action for `state`, among those whose entry in `action_mask` is 1 or True."""
        if self._pending:
            raise SbrError(
                "select_action was called twice; call update with the last action's reward first"
            )
        if type(state) is not int or not 0 <= state < self.state_count:
            state = self._read_state("/state", state)
        if action_mask is not None:
            action_mask = _read_action_mask(action_mask)
        action = self._stepper.select_action(state, action_mask)
        self._pending = state, action
        return action

    def update(
        self,
        reward: float,
        next_state: SupportsIndex | None = None,
        terminated: bool = False,
        *,
        action: SupportsIndex | None = None,
    ) -> None:
        """Learn that the selected action paid `reward` and led to `next_state`.

        If `terminated`, the episode ended and nothing follows; a time limit is not a termination.
        `next_state` may be omitted then, or if there is one state. `action` replaces the selected
        action, to replay recorded samples.
        """
        if not self._pending:
            raise SbrError("update has no action to learn from; call select_action first")
        state, played_action = self._pending
        if type(reward) is not float or not abs(reward) <= self._max_reward:
            reward = self._read_reward(reward)
        if terminated not in (False, True):
            raise InvalidInput("/terminated", f"must be True or False, not {terminated!r:.60}")
        if next_state is None and (terminated or self.state_count == 1):
            next_state = state
        elif type(next_state) is not int or not 0 <= next_state < self.state_count:
            next_state = self._read_state("/next_state", next_state)
        if action is not None:
            played_action = operator.index(action)
        self._stepper.update(state, played_action, reward, next_state, terminated)
        self._pending = None
        self._rewards.add(reward)

    def discard_action(self) -> None:
        """Forget the selected action, if any, because its outcome will never be known."""
        self._pending = None

    def get_policy(self) -> Floats:
        """Return the recommended `[state, action]` policy. Play also explores around it."""
        return self._learner.extract_estimates(self._shared, self._rows)["policy"]

    def get_estimates(self) -> dict[str, Floats]:
        """Return the learner's estimates by name, each as `[state, action]` or `[state]`."""
        estimates = self._learner.extract_estimates(self._shared, self._rows)
        del estimates["policy"]
        return estimates

    def get_reward_curve(self) -> RewardCurve:
        """Return the mean reward per step since step 0, in at most 128 intervals."""
        return self._rewards.build_curve()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to `path`. An existing file is replaced only by a complete one."""
        path = Path(path)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            temporary_path = Path(directory, "agent")
            temporary_path.write_bytes(serialize_tree(self.__getstate__()))
            temporary_path.replace(path)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "learner": encode_learner(self._learner),
            "shared": self._shared,
            "rows": self._rows,
            "pending": self._pending,
            "mean_rewards": self._rewards.means,
            "step": self.step,
        }

    def __setstate__(self, tree: dict[str, Any]) -> None:
        learner = decode_learner(tree["learner"])
        if tree["rows"].shape != learner.initial_rows.shape:
            raise ValueError(f"rows must have the shape {learner.initial_rows.shape}")
        self._bind(learner, tree["shared"].copy(), tree["rows"].copy())
        self._pending = tree["pending"] and tuple(tree["pending"])
        self._rewards = RewardHistory(tree["mean_rewards"], tree["step"])

    def _read_reward(self, reward: Any) -> float:
        if isinstance(reward, np.generic | np.ndarray) and reward.ndim == 0:
            reward = reward.item()
        if isinstance(reward, int | float) and abs(reward) <= self._max_reward:
            return float(reward)
        raise build_reward_error(reward, self._max_reward)

    def _read_state(self, pointer: str, state: Any) -> int:
        if isinstance(state, int | np.integer) and 0 <= state < self.state_count:
            return int(state)
        raise build_state_error(pointer, state, self.state_count)


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """Return the agent that `Agent.save` wrote to `path`. It continues with the same actions.

    Raises `InvalidInput` for another type of file, or an algorithm that is not registered.
    """
    agent = Agent.__new__(Agent)
    try:
        agent.__setstate__(deserialize_tree(Path(path).read_bytes()))
    except InvalidInput:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InvalidInput("", "the file is damaged, or was not written by Agent.save") from error
    return agent


def _read_action_mask(action_mask: ArrayLike) -> Any:
    mask = np.asarray(action_mask)
    if mask.ndim != 1 or not set(mask.tolist()) <= {0, 1}:
        detail = f"must have 0 or 1, or a boolean, for each action, not {action_mask!r:.60}"
        raise InvalidInput("/action_mask", detail)
    return mask
