"""Self-play into a replay buffer, and the counts that opponent models learn from."""

from typing import Annotated, NamedTuple

from pydantic import Field

from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.random import draw_uniform
from sbr_core.numerics.joint_actions import sample_categorical
from sbr_core.numerics.markov_chain import PolicyEvaluationWorkspace
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Count

CountPerStep = Annotated[Count, Field(le=1000)]


class Replay(Spec):
    """The replay buffer that opponent models learn from."""

    episodes: CountPerStep = 10
    """The episodes played before each step, from uniform start states."""
    episode_steps: CountPerStep = 20
    capacity: Count = 1000
    """The maximum number of episodes stored; the oldest are discarded."""
    batch: CountPerStep = 10
    """Episodes drawn, with replacement, for each update of the variational model's rewards."""

    def count_stored_episodes(self, step_count: int) -> int:
        """Return the maximum number of episodes that a run of `step_count` steps stores."""
        return min(self.capacity, step_count * self.episodes)


class ReplayBuffer(NamedTuple):
    episodes: Ints
    """`[run, episode, step]`: the cells played. The oldest episode is overwritten first."""
    counts: Floats
    """`[run, cell]`: visits in the buffer."""
    batch: Floats
    """`[run, cell]`: visits in the latest batch."""


@kernel(allocates=False)
def sample_episodes(
    workspace: PolicyEvaluationWorkspace,
    played: Floats,
    buffer: ReplayBuffer,
    keys: Ints,
    step: int,
    episode_count: int,
    batch_size: int,
) -> None:
    """Add the `episode_count` episodes of `step` to `buffer`, and sample `batch_size` from it.

    `played[run, slot]` holds the policies, `keys[run, 2]` the random stream keys, and `workspace`
    the transitions. Mutates all three arrays of `buffer`.
    """
    layout = workspace.layout
    state_count, player_count = layout.counts.shape
    run_count, capacity, length = buffer.episodes.shape
    for run in range(run_count):
        start, stride, profile = keys[run, 0], keys[run, 1], played[run]
        counter = step * (episode_count * (1 + length * (player_count + 1)) + batch_size)
        for episode in range(step * episode_count, (step + 1) * episode_count):
            record = buffer.episodes[run, episode % capacity]
            state = int(draw_uniform(start, stride, counter) * state_count)
            counter += 1
            for time in range(length):
                cell = 0
                for player in range(player_count):
                    count = layout.counts[state, player]
                    uniform_sample = draw_uniform(start, stride, counter)
                    cell = cell * count + sample_categorical(
                        profile, layout.slots[state, player], count, uniform_sample
                    )
                    counter += 1
                cell += layout.cell_start[state]
                if episode >= capacity:
                    buffer.counts[run, record[time]] -= 1
                buffer.counts[run, cell] += 1
                record[time] = cell
                if state_count > 1:
                    offset = workspace.successor_start[cell]
                    uniform_sample = draw_uniform(start, stride, counter)
                    count = workspace.successor_start[cell + 1] - offset
                    index = sample_categorical(
                        workspace.probabilities, offset, count, uniform_sample
                    )
                    state = workspace.successors[offset + index]
                counter += 1
        buffer.batch[run].fill(0.0)
        stored_count = min((step + 1) * episode_count, capacity)
        for draw in range(batch_size):
            index = int(draw_uniform(start, stride, counter + draw) * stored_count)
            for cell in buffer.episodes[run, index]:
                buffer.batch[run, cell] += 1
