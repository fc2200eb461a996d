"""An agent's reward history, in constant memory."""

from collections.abc import Sequence

import numpy as np

from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import OutputModel

MAX_INTERVAL_COUNT = 128


class RewardCurve(OutputModel):
    """The mean reward per step in consecutive intervals of equal length, except for the last."""

    steps: list[int]
    """The number of rewards received by the end of each interval."""
    mean_rewards: list[float]


class RewardHistory:
    """Mean rewards by interval. At `MAX_INTERVAL_COUNT` intervals, adjacent pairs are merged.

    `means` and `reward_count` are its whole state. The last interval is incomplete, and its missing
    rewards count as 0. Sums could overflow.
    """

    def __init__(self, means: Sequence[float] = (0.0,), reward_count: int = 0) -> None:
        self.means, self.reward_count = list(means), reward_count
        self._interval_length = 1 << (reward_count // MAX_INTERVAL_COUNT).bit_length()

    def add(self, reward: float) -> None:
        self.means[-1] += reward / self._interval_length
        self.reward_count += 1
        if self.reward_count % self._interval_length:
            return
        if len(self.means) == MAX_INTERVAL_COUNT:
            self.means = np.reshape(self.means, (-1, 2)).mean(axis=1).tolist()
            self._interval_length *= 2
        self.means.append(0.0)

    def build_curve(self) -> RewardCurve:
        starts = np.arange(0, self.reward_count, self._interval_length)
        stops = np.minimum(starts + self._interval_length, self.reward_count)
        means: Floats = self.means[: len(starts)] * (self._interval_length / (stops - starts))
        return RewardCurve(steps=stops.tolist(), mean_rewards=means.tolist())
