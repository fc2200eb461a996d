"""The state arrays of a sampled learner's runs, and the snapshots extracted from them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from sbr_core.algorithms.process import BatchedProcess, Setup, get_block_width
from sbr_core.algorithms.sampled.base import SampledLearner
from sbr_core.algorithms.sampled.environment import build_environment, compute_terminal_values
from sbr_core.algorithms.sampled.loop import (
    FIRST_ACTION,
    IS_TERMINATED,
    STATE,
    SUCCESSOR,
    BatchState,
)
from sbr_core.algorithms.sampled.player_state import VALUE
from sbr_core.algorithms.sampled.rule import UpdateRule, build_batch_kernel
from sbr_core.compiler.memory import BufferLayout, allocate_aligned
from sbr_core.compiler.random import create_stream_keys
from sbr_core.games.markov import MarkovGame
from sbr_core.games.policies import read_policy
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Arrays, Floats
lazy from sbr_core.compiler.packing import PackedValue

UNENDING_STAGE_LENGTH = 2**62
NARROW_BLOCK_WIDTH = 8


@dataclass(frozen=True)
class RewardSnapshot(Snapshot):
    average_rewards: list[Floats] = field(default_factory=list)
    """Each player's `[batch]` mean reward since step 0. A slice of the snapshot omits them."""


@dataclass(frozen=True)
class PlayerStateView:
    """A `[..., state, entry]` view of one player's entries.

    The first `header_size` entries are per state. Then each action has `action_stride` entries.
    """

    entries: Floats
    header_size: int
    action_stride: int
    shared: Floats
    """`[..., entry]`: the entries that are common to all states."""

    def __getitem__(self, entry: int) -> Floats:
        """Return `[..., state]` for a header `entry`, and otherwise `[..., state, action]`."""
        if entry < self.header_size:
            return self.entries[..., entry]
        return self.entries[..., entry :: self.action_stride]

    def __setitem__(self, entry: int, values: Any) -> None:
        self[entry][...] = values


class SampledProcess(BatchedProcess):
    """Subclasses define the per-player state layout, initialize it, and extract policies."""

    header_size: int
    """The number of entries before the per-action entries."""
    action_stride: int
    """The number of entries per action."""
    shared_size: int = 0
    """The number of entries per player that are common to all states."""
    rule: UpdateRule
    terminal_values: Floats
    """The `[player, state]` values of the terminal states, and NaN elsewhere."""
    min_narrow_action_count: ClassVar[float] = 24
    """From this many actions, the loop over them dominates a step. It is faster with
    `NARROW_BLOCK_WIDTH` lanes, whose variables fit in registers.
    """
    presets_terminal_values: ClassVar[bool] = False
    """Whether a terminal state that pays something starts at its exact value, instead of ending the
    episode. Without `initial_q`, such a state is then an ordinary one.
    """

    def __init__(
        self,
        algorithm: SampledLearner,
        setup: Setup,
        parameters: Any,
        *,
        stage_length: int | None = None,
        initial_q: Sequence[float] | None = None,
    ) -> None:
        """Allocate the runs of `setup` for `algorithm`, and bind `parameters` to the kernel.

        `stage_length` defaults to one unending stage. `initial_q` is each player's initial value.
        """
        super().__init__(setup)
        game, run_count = setup.game, len(setup.run_indices)
        self.parameters = parameters
        self.stage_length = stage_length or UNENDING_STAGE_LENGTH
        self._fixed_opponent = algorithm.fixed_opponent
        width = get_block_width(game, run_count) if algorithm.is_vectorized else 1
        if max(game.max_action_counts) >= self.min_narrow_action_count:
            width = min(width, NARROW_BLOCK_WIDTH)
        block_count = -(-run_count // width)
        player_sizes = [
            self.header_size
            + self.get_action_stride(player) * action_count
            + self.get_trailer_size(player)
            for player, action_count in enumerate(game.max_action_counts)
        ]
        *self._player_offsets, entry_count = accumulate(player_sizes, initial=0)
        shape = (entry_count, width) if game.is_matrix else (width, game.state_count, entry_count)
        self._sample_size = FIRST_ACTION + 2 * game.player_count
        self._buffer_layout = BufferLayout(
            {
                "memory": (block_count, *shape),
                "shared": (block_count, game.player_count * self.shared_size, width),
                "positions": (block_count, 1, width),
                "clocks": (block_count, 1),
                "reward_sums": (block_count, game.player_count, width),
                "step_count": (1,),
            }
        )
        # With one buffer, a checkpoint is one copy.
        self._buffer = allocate_aligned((self._buffer_layout.size,))
        self.state = self._buffer_layout.split_buffer(self._buffer)
        arrays = dict(self.state)
        self._step_count = arrays.pop("step_count")
        arrays["clocks"].fill(1.0)
        self._samples = np.zeros(
            (block_count, setup.sample_buffer_steps * self._sample_size, width)
        )
        # Unused lanes duplicate real runs, and are never read.
        key_indices = np.arange(block_count * width).reshape(block_count, width) % run_count
        keys = create_stream_keys(setup.seed, setup.run_indices)[key_indices]
        has_two_players = game.player_count == 2
        self._reward_scale = _choose_reward_scale(game)
        self._batch = BatchState(
            lane_numbers=tuple(range(width)),
            player_offsets=(tuple if has_two_players else np.array)(self._player_offsets),
            shared_size=self.shared_size,
            keys=keys.transpose(0, 2, 1).copy().view(np.float64),
            reward_scale=self._reward_scale,
            actions=None if has_two_players else np.zeros((game.player_count, width)),
            samples=self._samples,
            recorded_step_count=setup.record_samples,
            stage_length=self.stage_length,
            **arrays,
        )

        self.terminal_values = compute_terminal_values(game)
        terminal_values = self.terminal_values.copy()
        ends_episode = ~np.isnan(terminal_values[0])
        if self.presets_terminal_values:
            # The paper's update bootstraps from every next state, a terminal one included.
            ends_episode &= game.is_episodic
            if initial_q is None:
                terminal_values[:, terminal_values.any(axis=0)] = np.nan
        self._environment = build_environment(game, algorithm, terminal_values, ends_episode)
        views = self._get_player_views(
            self._get_run_view(arrays["memory"]), arrays["shared"].transpose(0, 2, 1)
        )
        for player, view in enumerate(views):
            is_preset = self.presets_terminal_values & ~np.isnan(terminal_values[player])
            initial_value = initial_q[player] if initial_q else 0.0
            view[VALUE] = np.where(is_preset, terminal_values[player], initial_value)
            self.initialize_player_state(player, view)

    @abstractmethod
    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        """Write the step-0 entries of `player` to `view`, which is zero except for `VALUE`."""

    @abstractmethod
    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        """Return the recommended `policy` of `player` and any estimates, read from `view`.

        `clocks` has shape `[batch, 1]`.
        """

    def get_action_stride(self, player: int) -> int:
        """Return the number of entries per action of `player`."""
        return self.action_stride

    def get_trailer_size(self, player: int) -> int:
        """Return the number of kernel-only entries after the last action of `player`."""
        return 0

    def build_initial_q(self, player: int, view: PlayerStateView) -> Floats:
        """Return the state values in `view` for each action of `player`, and 0 for padding."""
        return np.where(self.game.get_action_mask(player), view[VALUE][..., None], 0.0)

    @cached_property
    def _advance(self) -> Callable[[int, int], None]:
        # Packed separately, so that all learners share the code that packs the arrays.
        parameters = PackedValue(self.parameters)
        arrays = PackedValue((self._environment, self._batch))
        self._packed_values = parameters, arrays
        compiled = build_batch_kernel(self.rule, parameters.value_type, arrays.value_type)
        return self.rule.bind_kernel(compiled, parameters.address, arrays.address)

    def advance(self, start_step: int, stop_step: int) -> None:
        self._advance(start_step, stop_step)
        self._step_count[0] = stop_step

    def copy_raw_state(self) -> Floats:
        return self._buffer.copy()

    def build_snapshots(self, raw_states: list[Any]) -> Snapshot:
        buffers = np.array(raw_states) if len(raw_states) > 1 else raw_states[0][None]
        arrays = self._buffer_layout.split_buffer(buffers)
        snapshot = self.extract_snapshot(arrays)
        if self.game.payoff_sum is not None:
            return snapshot
        step_counts = np.maximum(arrays["step_count"], 1)[..., None, None]
        averages = arrays["reward_sums"] / step_counts / self._reward_scale
        rewards = self._join_runs(averages.mT)
        return RewardSnapshot(snapshot.policies, snapshot.estimates, list(rewards.T.copy()))

    def extract_snapshot(self, arrays: Arrays) -> Snapshot:
        """Return the policies and estimates in the `memory`, `shared` and `clocks` of `arrays`.

        Each has a checkpoint axis, and then its shape in `state`.
        """
        views = self._get_player_views(
            self._join_runs(self._get_run_view(arrays["memory"])),
            self._join_runs(arrays["shared"].mT),
        )
        clocks_by_run = arrays["clocks"][:, 0].repeat(len(self.setup.run_indices), axis=0)
        estimates = [
            self.extract_estimates(player, view, clocks_by_run) for player, view in enumerate(views)
        ]
        profiles = {name: [arrays[name].copy() for arrays in estimates] for name in estimates[0]}
        if self._fixed_opponent:
            player = self._fixed_opponent.player - 1
            profiles["policy"][player][...] = read_policy(
                self.game, player, self._fixed_opponent.policy
            )
        return Snapshot(profiles.pop("policy"), profiles)

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        metrics = super().compute_metrics(snapshot)
        if self._fixed_opponent:
            gains = [
                gaps.compute_best_response_gap(self.game, snapshot.policies, player)
                for player in range(self.game.player_count)
                if player != self._fixed_opponent.player - 1
            ]
            metrics["best_response_gap"] = sum(gains, np.zeros(len(snapshot)))
        if isinstance(snapshot, RewardSnapshot):
            for number, rewards in enumerate(snapshot.average_rewards, 1):
                metrics[f"average_reward_{number}"] = rewards
        return metrics

    def read_samples(self, start_step: int, stop_step: int) -> Arrays:
        step_count, run_count = stop_step - start_step, len(self.setup.run_indices)
        by_lane = self._samples[:, : step_count * self._sample_size].transpose(0, 2, 1)
        samples = by_lane.reshape(-1, step_count, self._sample_size)[:run_count]
        rewards, successors = (
            samples[..., FIRST_ACTION + 1 :: 2],
            samples[..., SUCCESSOR].astype(int),
        )
        return {
            "states": samples[..., STATE].astype(np.int32),
            "actions": samples[..., FIRST_ACTION::2].astype(np.int32),
            "rewards": rewards[..., 0].copy(),
            "next_states": successors.astype(np.int32),
            "player_rewards": rewards + self._environment.remainders.T[successors],
            "terminated": samples[..., IS_TERMINATED].astype(bool),
        }

    def _get_run_view(self, memory: Floats) -> Floats:
        """Return a `[..., block, lane, state, entry]` view of `memory`."""
        return memory.mT[..., None, :] if self.game.is_matrix else memory

    def _join_runs(self, array: Floats) -> Floats:
        """Convert `array[checkpoint, block, lane, ...]` to `[batch, ...]`."""
        checkpoint_count, block_count, width, *shape = array.shape
        run_count = len(self.setup.run_indices)
        by_run = array.reshape(checkpoint_count, block_count * width, *shape)[:, :run_count]
        return by_run.reshape(checkpoint_count * run_count, *shape)

    def _get_player_views(self, entries: Floats, shared: Floats) -> list[PlayerStateView]:
        """Split `entries[..., state, entry]` and `shared[..., entry]` by player."""
        views = []
        for player, start in enumerate(self._player_offsets):
            stride = self.get_action_stride(player)
            stop = start + self.header_size + stride * self.game.max_action_counts[player]
            player_shared = shared[..., player * self.shared_size : (player + 1) * self.shared_size]
            views.append(
                PlayerStateView(entries[..., start:stop], self.header_size, stride, player_shared)
            )
        return views


def _choose_reward_scale(game: MarkovGame) -> float:
    """Return a power of two that keeps sums of the rewards of `game` from overflowing."""
    is_summed = game.payoff_sum is None
    return 2.0**-64 if is_summed and max(game.rewards.max(), -game.rewards.min()) > 1e100 else 1.0


def normalize_counts(counts: Floats, fallback: Floats) -> Floats:
    """Normalize `[..., action]` `counts` to sum to 1, using `fallback` for all-zero rows."""
    # Sum sequentially, so that rounding depends on neither the batch nor its memory layout.
    total = counts.cumsum(axis=-1)[..., -1:]
    return np.where(total > 0, counts / np.where(total > 0, total, 1), fallback)
