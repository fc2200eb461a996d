"""The array representation of matrix and stochastic games, for any number of players."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field
lazy from scipy.sparse import csr_array

from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game, PolicyLayout
from sbr_core.games.chain_solver import Chain
from sbr_core.games.policies import read_profile
from sbr_core.games.termination import bound_episode_length
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.messages import format_shape

CONSTANT_SUM_TOLERANCE = 1e-9

Transitions = tuple[Ints, Ints, Floats]


class MarkovGame(Game):
    """A built Markov game. A matrix game has one state, a discount of 0 and no transitions.

    A *cell* is a state with one action for each player. Cells are numbered state by state, and
    within a state the last player's action changes fastest. Per-action data, such as a policy, is
    `[..., state, action]`, padded with zeros to the player's largest action count.

    A game with a `horizon` is unrolled: state `t * states + s` is state s at time t, and one more,
    the *end state*, follows them. It is terminal and has one cell. Arrays and `state_count` include
    it; `state_labels`, formatted data and users' policies do not.
    """

    kind: Literal["markov"] = "markov"
    action_counts: Ints
    """`[state, player]`."""
    rewards: Floats
    """`[player, cell]`."""
    discount: float = 0.0
    horizon: int | None = None
    initial: Floats = Field(default_factory=lambda: np.array([1.0]))
    """`[state]`."""
    successor_start: Ints = Field(default_factory=lambda: np.zeros(0, np.int64))
    """`[cell + 1]`: row offsets of the CSR transition matrix (sorted columns, no zeros)."""
    successors: Ints = Field(default_factory=lambda: np.zeros(0, np.int64))
    probabilities: Floats = Field(default_factory=lambda: np.zeros(0))
    potential: Floats | None = None
    """`[cell]`: the stage potential, if the spec has one."""
    action_labels: list[list[str]] | None = None
    state_labels: list[str] | None = None

    @property
    def is_matrix(self) -> bool:
        return len(self.successor_start) == 0

    @property
    def transitions(self) -> Transitions:
        """The CSR transition matrix as `(successor_start, successors, probabilities)`."""
        return self.successor_start, self.successors, self.probabilities

    @property
    def transition_matrix(self) -> Chain:
        """`[cell, next state]`."""
        shape = self.rewards.shape[1], self.state_count
        return csr_array((self.probabilities, self.successors, self.successor_start), shape=shape)

    @property
    def state_count(self) -> int:
        return len(self.action_counts)

    @property
    def reported_state_count(self) -> int:
        return self.state_count - (self.horizon is not None)

    @property
    def is_episodic(self) -> bool:
        """Whether play must end in a terminal state, whose value is 0.

        Adding a constant to all rewards then does not add a constant to all values.
        """
        return self.horizon is not None or self.discount == 1

    @cached_property
    def is_terminal(self) -> Any:
        """`[state]`: where an episode ends. All False unless the game `is_episodic`."""
        states = np.arange(self.state_count)
        if self.horizon is not None or self.discount < 1:
            return states == self.reported_state_count
        first_cells = self.cell_start[:-1]
        first_entries = self.successor_start[first_cells]
        return (
            (np.minimum.reduceat(self.successors, first_entries) == states)
            & (np.maximum.reduceat(self.successors, first_entries) == states)
            & ~np.logical_or.reduceat(self.rewards.any(axis=0), first_cells)
        )

    @property
    def stop_probability(self) -> float:
        """`1 / effective_horizon`. Exactly `1 - discount` unless the game `is_episodic`."""
        return 1 / self._episode_length if self.is_episodic else 1 - self.discount

    @property
    def effective_horizon(self) -> float:
        """A bound on the expected discounted step count, over all states and policies."""
        return self._episode_length if self.is_episodic else 1 / (1 - self.discount)

    @property
    def value_sums(self) -> Floats:
        """`[state]`: the sum of both players' values, if the game is constant-sum."""
        assert self.payoff_sum is not None
        if self.horizon is not None:
            return self.payoff_sum * self._remaining_steps
        total = 0.0 if self.discount == 1 else self.payoff_sum / (1 - self.discount)
        return np.full(self.state_count, total)

    @cached_property
    def _remaining_steps(self) -> Floats:
        """`[state]`: the discounted number of steps until the horizon."""
        assert self.horizon is not None
        step_counts = np.cumsum(self.discount ** np.arange(self.horizon))[::-1]
        return np.append(np.repeat(step_counts, self.reported_state_count // self.horizon), 0.0)

    @cached_property
    def _episode_length(self) -> float:
        if self.horizon is not None:
            return float(self._remaining_steps[0])
        return bound_episode_length(self.transition_matrix, self.cell_start, self.is_terminal)

    @property
    def player_count(self) -> int:
        return len(self.rewards)

    @property
    def size(self) -> int:
        return self.rewards.size + self.probabilities.size

    @cached_property
    def max_action_counts(self) -> list[int]:
        """Each player's largest action count."""
        counts = self.action_counts[0] if self.is_matrix else self.action_counts.max(axis=0)
        return list(counts.tolist())

    @cached_property
    def policy_size(self) -> int:
        """The number of entries in one padded policy profile."""
        return self.state_count * sum(self.max_action_counts)

    @cached_property
    def cell_start(self) -> Ints:
        """`[state + 1]`: each state's first cell."""
        if self.is_matrix:
            return np.array([0, self.rewards.shape[1]])
        return np.concatenate([[0], np.cumsum(self.action_counts.prod(axis=1))])

    @cached_property
    def payoff_sum(self) -> float | None:
        """The sum of both players' rewards in every cell, or None if not constant-sum.

        The rewards of a horizon's end state are 0 whatever this is.
        """
        if self.player_count != 2:
            return None
        sums = self._sum_rewards()
        if not np.count_nonzero(sums):
            return 0.0
        low, high = float(sums.min()), float(sums.max())
        max_magnitude = max(self.rewards.max(), -self.rewards.min())
        return (low + high) / 2 if high - low <= CONSTANT_SUM_TOLERANCE * max_magnitude else None

    @cached_property
    def typical_rewards(self) -> list[float]:
        """`[player]`: the median deviation of a sample of distinct rewards, or inf if it is 0."""
        deviations = []
        for rewards in self.rewards:
            # A stride that is coprime to most action counts samples every action.
            distinct = np.unique(rewards[:: len(rewards) // 1500 * 6 + 1])
            median_index = len(distinct) // 2
            deviation = np.sort(np.abs(distinct - distinct[median_index]))[median_index]
            deviations.append(float(deviation) or np.inf)
        return deviations

    @property
    def policy_layout(self) -> PolicyLayout:
        return "by_action" if self.is_matrix else "by_state"

    @property
    def default_algorithm_name(self) -> str:
        return "nash" if self.payoff_sum is None else self.default_learner_name

    @property
    def default_learner_name(self) -> str:
        if self.payoff_sum is None:
            return "vpg"
        return "sbr" if self.is_matrix else "vi_sbr"

    def describe(self) -> str:
        shape = format_shape(self.max_action_counts)
        if self.is_matrix:
            return f"{shape} matrix"
        state_count = self.reported_state_count // (self.horizon or 1)
        description = f"{state_count:,} state{'s' * (state_count > 1)} of {shape}"
        return f"{description}, horizon {self.horizon:,}" if self.horizon else description

    def get_payoff_tables(self) -> list[Floats] | None:
        return list(map(self.get_table, range(self.player_count))) if self.is_matrix else None

    def read_profile(self, policies: Sequence[Any]) -> list[Floats]:
        return read_profile(self, policies)

    def require_constant_sum(self, algorithm: str) -> float:
        """Return `payoff_sum`, or raise `InvalidInput` that names `algorithm` and alternatives."""
        if self.payoff_sum is not None:
            return self.payoff_sum
        if self.player_count == 2:
            sums = self._sum_rewards()
            first, second = sorted([int(sums.argmin()), int(sums.argmax())])
            reason = (
                f"the payoffs sum to {sums[first]:.12g} at {self.format_cell(first)} "
                f"and to {sums[second]:.12g} at {self.format_cell(second)}"
            )
        else:
            reason = f"this game has {self.player_count} players"
        raise InvalidInput(
            "/name",
            f"{algorithm} needs a two-player constant-sum game, but {reason}; "
            "use nash, qre, vpg or evaluate",
        )

    def get_table(self, player: int, state: int = 0) -> Floats:
        """Return a view of the rewards of `player` in `state`, with one axis per player."""
        cells = self.rewards[player, self.cell_start[state] : self.cell_start[state + 1]]
        return cells.reshape(self.action_counts[state])

    def get_action_mask(self, player: int) -> Any:
        """Return the `[state, action]` mask of the entries of `player` that are not padding."""
        return np.arange(self.max_action_counts[player]) < self.action_counts[:, player, None]

    def get_uniform_policy(self, player: int) -> Floats:
        policy: Floats = self.get_action_mask(player) / self.action_counts[:, player, None]
        return policy

    def format_run(self, player: int, data: Floats) -> Any:
        """Unpad one run's `[state]`, `[state, action]` or `[state, row, column]` `data`."""
        return self.format_batch(player, data[None])[0]

    def format_batch(self, player: int, batch: Floats) -> Floats | list[Any]:
        """Apply `format_run` to every run in `batch`; return one array if there is no padding."""
        if self.is_matrix:
            return batch[:, 0]
        batch = batch[:, : self.reported_state_count]
        action_counts = self.action_counts[: self.reported_state_count]
        if batch.ndim == 4:
            shapes = action_counts.tolist()
            return [[run[s, :n, :m] for s, (n, m) in enumerate(shapes)] for run in batch]
        counts = action_counts[:, player]
        if batch.ndim == 2 or counts.min() == batch.shape[2]:
            return batch
        return [[row[:count] for row, count in zip(run, counts, strict=True)] for run in batch]

    def format_cell(self, cell: int) -> str:
        """Format `cell` for error messages, such as "(0, 1) of state 2"."""
        state = int(np.searchsorted(self.cell_start, cell, side="right")) - 1
        actions = np.unravel_index(cell - self.cell_start[state], self.action_counts[state])
        joint_action = f"({', '.join(map(str, actions))})"
        return joint_action if self.is_matrix else f"{joint_action} of state {state}"

    def _sum_rewards(self) -> Floats:
        """Return the `[cell]` sum of two players' rewards, without a horizon's end state."""
        cell_count = self.rewards.shape[1] - (self.horizon is not None)
        sums: Floats = self.rewards[0, :cell_count] + self.rewards[1, :cell_count]
        return sums
