"""The simulation loop of all sampled learners. It vectorizes a block of runs, one per SIMD lane.

`UpdateRule` describes the functions that a learner supplies.
"""

from typing import Any, NamedTuple

from sbr_core.algorithms.sampled.environment import (
    FIRST_CELL,
    NOISE_DRAW,
    Environment,
    Outcome,
    StepStream,
    add_noise,
    add_remainder,
    draw_action_uniform,
    get_state_entries,
    sample_initial_state,
    sample_outcome,
    sample_reward,
    sample_transition,
)
from sbr_core.algorithms.sampled.player_state import (
    Block,
    PlayerState,
    build_transition,
    get_player_state,
)
from sbr_core.compiler.decorators import inline_function, ir_inline_function
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    get_state_pointer,
    make_vector,
    prefetch,
    to_bits,
    truncate,
    where,
)
from sbr_core.compiler.memory import CACHE_LINE_FLOATS
from sbr_core.schema.arrays import Floats

# Entries of a recorded step. Each player's action and then its reward follow, player by player.
STATE, SUCCESSOR, IS_TERMINATED, FIRST_ACTION = range(4)
MAX_CACHED_ENTRIES = 100_000
# With more lanes, two inlined copies of an update are slower than one in a loop over the players.
# With fewer, the loop is slower, because LLVM hoists rarely used expressions out of it.
MAX_UNROLLED_LANES = 8


class BatchState(NamedTuple):
    """The state of a batch of runs. The first axis of every array of floats is the block."""

    lane_numbers: tuple[int, ...]
    memory: Floats
    """`[block, lane, state, entry]`, or for a matrix game `[block, entry, lane]`."""
    player_offsets: Any
    """The index of each player's first entry: a tuple for two players, and otherwise an array."""
    shared: Floats
    """`[block, player * shared_size + entry, lane]`: the entries that are common to all states."""
    shared_size: int
    keys: Floats
    """`[block, 2, lane]`: the random stream keys, as float64 bit patterns."""
    positions: Floats
    """`[block, 1, lane]`: the current states."""
    clocks: Floats
    """`[block, 1]`: a learner-defined scalar that is common to all lanes of a block."""
    reward_sums: Floats
    """`[block, player, lane]`, times `reward_scale`. Zero in a two-player constant-sum game."""
    reward_scale: float
    samples: Floats
    """`[block, step * (FIRST_ACTION + 2 * player count), lane]`: the last call's steps."""
    recorded_step_count: int
    actions: Floats | None
    """`[player, lane]` scratch. None for two players, whose actions stay in registers."""
    stage_length: int


class Step(NamedTuple):
    """The values that all players' parts of one step use."""

    parameters: Any
    step_parameters: Any
    environment: Environment
    block: Block
    stream: StepStream
    state: Lanes
    reward_sums: LanePointer
    reward_scale: float
    sample: LanePointer
    """Valid only if `is_recorded`."""
    is_recorded: bool


@ir_inline_function
def run_steps(
    compute_step_parameters: Any,
    select_action: Any,
    update_estimates: Any,
    start_stage: Any,
    finish_stage: Any,
    parameters: Any,
    environment: Environment,
    batch: BatchState,
    start_step: int,
    stop_step: int,
) -> None:
    """Run steps `start_step` to `stop_step - 1` of every run of `batch` in `environment`.

    `UpdateRule` describes the five functions and `parameters`. Mutates the arrays of `batch`;
    `BatchState` gives their shapes.
    """
    lanes = make_vector(batch.lane_numbers)
    sample_size = FIRST_ACTION + 2 * len(batch.player_offsets)
    for block_index in range(len(batch.memory)):
        block = Block(
            lanes,
            batch.memory[block_index],
            batch.player_offsets,
            environment.states,
            get_pointer(batch.clocks, block_index),
            get_interleaved_pointer(batch.shared[block_index], lanes),
            batch.shared_size,
        )
        keys = get_interleaved_pointer(batch.keys[block_index], lanes)
        start, stride = to_bits(keys[0]), to_bits(keys[1])
        position = get_interleaved_pointer(batch.positions[block_index], lanes)
        reward_sums = get_interleaved_pointer(batch.reward_sums[block_index], lanes)
        samples = get_interleaved_pointer(batch.samples[block_index], lanes)
        if start_step == 0:
            position[0] = sample_initial_state(environment, StepStream(start, stride))
        state = _get_current_state(environment.successors, position)
        # Before AVX-512, a 64-bit vector product takes eight instructions, and a sum one.
        step_stride = stride * environment.draws_per_step
        start += step_stride * start_step
        for stage_start in range(
            start_step - start_step % batch.stage_length, stop_step, batch.stage_length
        ):
            stage_stop = stage_start + batch.stage_length
            if stage_start >= start_step:
                _apply_stage_hook(start_stage, parameters, block, environment.fixed_player)
            for step_index in range(max(stage_start, start_step), min(stage_stop, stop_step)):
                start += step_stride
                sample_offset = (step_index - start_step) * sample_size
                step = Step(
                    parameters,
                    compute_step_parameters(parameters, block, step_index - stage_start),
                    environment,
                    block,
                    StepStream(start, stride),
                    state,
                    reward_sums,
                    batch.reward_scale,
                    samples + sample_offset,
                    step_index < batch.recorded_step_count
                    and sample_offset < batch.samples.shape[1],
                )
                state = _run_step(
                    select_action, update_estimates, step, batch.actions, batch.lane_numbers
                )
            if stage_stop <= stop_step:
                _apply_stage_hook(finish_stage, parameters, block, environment.fixed_player)
        position[0] = state


@inline_function(allocates=False)
def _get_current_state(successors: Floats | None, position: LanePointer) -> Lanes:
    if successors is None:
        return 0
    return truncate(position[0])


@inline_function(allocates=False)
def _apply_stage_hook(stage_hook: Any, parameters: Any, block: Block, fixed_player: int) -> None:
    """Call `stage_hook` for each state of `block` and each player except `fixed_player`."""
    for state in range(len(block.states)):
        for player in range(len(block.player_offsets)):
            if player != fixed_player:
                stage_hook(parameters, block, get_player_state(block, state, player))


@inline_function(allocates=False)
def _run_step(
    select_action: Any,
    update_estimates: Any,
    step: Step,
    action_scratch: Floats | None,
    lane_numbers: tuple[int, ...],
) -> Lanes:
    """Run `step`, and return the next step's state."""
    environment, block = step.environment, step.block
    if action_scratch is None:
        row_player = get_player_state(block, step.state, 0)
        column_player = get_player_state(block, step.state, 1)
        row_action = _select_player_action(select_action, step, row_player)
        column_action = _select_player_action(select_action, step, column_player)
        cell, outcome = _play_cell(step, row_action * column_player.action_count + column_action)
        if environment.is_constant_sum:
            row_reward = add_noise(
                environment, step.stream, NOISE_DRAW, step.state, outcome.first_reward
            )
            column_reward = environment.payoff_sum - row_reward
        else:
            row_reward = _collect_reward(step, 0, cell)
            column_reward = _collect_reward(step, 1, cell)
        if len(lane_numbers) > MAX_UNROLLED_LANES:
            for player in range(2):
                _update_player(
                    update_estimates,
                    step,
                    player,
                    outcome,
                    where(player == 0, row_action, column_action),
                    where(player == 0, row_reward, column_reward),
                    where(player == 0, column_action, row_action),
                )
        else:
            _update_player(
                update_estimates, step, 0, outcome, row_action, row_reward, column_action
            )
            _update_player(
                update_estimates, step, 1, outcome, column_action, column_reward, row_action
            )
    else:
        actions = get_interleaved_pointer(action_scratch, block.lanes)
        joint_action = 0 * block.lanes
        for player in range(len(block.player_offsets)):
            player_state = get_player_state(block, step.state, player)
            actions[player] = action = _select_player_action(select_action, step, player_state)
            joint_action = joint_action * player_state.action_count + action
        cell, outcome = _play_cell(step, joint_action)
        for player in range(len(block.player_offsets)):
            action, reward = truncate(actions[player]), _collect_reward(step, player, cell)
            _update_player(update_estimates, step, player, outcome, action, reward, 0)
    if step.is_recorded:
        step.sample[STATE], step.sample[SUCCESSOR] = step.state, outcome.successor
        step.sample[IS_TERMINATED] = outcome.is_terminated
    return outcome.resume_state


@inline_function(allocates=False)
def _select_player_action(select_action: Any, step: Step, player_state: PlayerState) -> Lanes:
    # Drawn in each branch, so that a learner that rarely uses its sample rarely computes it.
    if player_state.player == step.environment.fixed_player:
        uniform_sample = draw_action_uniform(step.stream, player_state.player)
        return truncate(sample_outcome(step.environment.fixed_policy, step.state, uniform_sample))
    uniform_sample = draw_action_uniform(step.stream, player_state.player)
    return select_action(step.parameters, step.step_parameters, player_state, uniform_sample)


@inline_function(allocates=False)
def _play_cell(step: Step, joint_action: Lanes) -> tuple[Lanes, Outcome]:
    """Return the cell of `joint_action` in the state of `step`, and its sampled outcome."""
    environment, player_count = step.environment, len(step.block.player_offsets)
    state_entries = get_state_entries(environment.states, player_count, step.state)
    cell = truncate(state_entries[FIRST_CELL]) + joint_action
    outcome = Outcome(
        *sample_transition(environment, environment.successors, player_count, step.stream, cell)
    )
    _prefetch_player_states(environment.successors, step.block, outcome.successor)
    return cell, outcome


@inline_function(allocates=False)
def _prefetch_player_states(successors: Floats | None, block: Block, successor: Lanes) -> None:
    """Prefetch the entries of `successor`, so that loading them overlaps with the updates."""
    if successors is None:
        return
    if block.memory.size > MAX_CACHED_ENTRIES:
        entries = get_state_pointer(block.memory, block.lanes, successor)
        for entry in range(CACHE_LINE_FLOATS, min(block.memory.shape[-1], 128), CACHE_LINE_FLOATS):
            prefetch(entries, entry)


@inline_function(allocates=False)
def _collect_reward(step: Step, player: int, cell: Lanes) -> Lanes:
    """Sample the reward of `player` in `cell`, add it to that player's sum, and return it."""
    reward = sample_reward(step.environment, step.stream, player, step.state, cell)
    step.reward_sums[player] = fma(step.reward_scale, reward, step.reward_sums[player])
    return reward


@inline_function(allocates=False)
def _update_player(
    update_estimates: Any,
    step: Step,
    player: int,
    outcome: Outcome,
    action: Lanes,
    reward: Lanes,
    opponent_action: Lanes,
) -> None:
    """Record the `action` and `reward` of `player`, and let it learn from them and `outcome`."""
    if step.is_recorded:
        entries = step.sample + (FIRST_ACTION + 2 * player)
        entries[0], entries[1] = action, reward
    if player != step.environment.fixed_player:
        transition = build_transition(
            add_remainder(step.environment, player, outcome.successor, reward),
            where(outcome.is_terminated, 0.0, step.environment.discount),
            get_player_state(step.block, outcome.successor, player),
            opponent_action,
        )
        player_state = get_player_state(step.block, step.state, player)
        update_estimates(step.parameters, step.step_parameters, player_state, action, transition)
