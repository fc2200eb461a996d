"""Kernels that run one player's half-steps of an `UpdateRule`, with no game table.

A state's row is the learner's own entries, followed by a trailer. The learner sees only the actions
that have ever been legal in the state: its action i is the i-th of them.
"""

from functools import cache
from typing import Any, NamedTuple

from sbr_core.algorithms.sampled.player_state import Block, PlayerState, build_transition
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.compiler.decorators import Compiled, inline_function, kernel
from sbr_core.compiler.lanes import LanePointer, get_pointer
from sbr_core.compiler.random import derive_uniform, draw_keyed_uniform
from sbr_core.schema.arrays import Floats
lazy from sbr_core.compiler.packing import unpack_value

# Offsets in a row's trailer. From IS_KNOWN, each action has 1 if it has ever been legal.
IS_VISITED, KNOWN_COUNT, IS_KNOWN = range(3)
# Offsets in the shared array. The learner's own shared entries follow.
STEP, STREAM_KEY, CLOCK, PREVIOUS_CLOCK, FIRST_SHARED = range(5)
# Results of `select_action` other than an action.
NEEDS_REINDEXING, HAS_NO_LEGAL_ACTION = -1, -2
MAX_SAMPLING_ATTEMPTS = 64


class StepContext(NamedTuple):
    """The arrays of one learner. Every kernel here mutates them."""

    shared: Floats
    rows: Floats
    """`[1, state, entry]`."""
    scratch: Floats
    """Each action's entry of the current mask, then room for a copy of a row and of `shared`."""
    states: Floats
    """An `Environment.states` table with as many states as `rows`."""
    trailer_offset: int
    discount: float
    stage_length: int


class StepKernels(NamedTuple):
    start_stage: Compiled[..., None]
    select_action: Compiled[..., int]
    update: Compiled[..., bool]


@inline_function(allocates=False)
def _get_block(context: StepContext, state_count: int, clock_offset: int) -> Block:
    clock, shared = get_pointer(context.shared, clock_offset), get_pointer(context.shared, 0)
    return Block(
        0, context.rows, (0,), context.states[:state_count], clock, shared + FIRST_SHARED, 0
    )


@inline_function(allocates=False)
def _get_row(context: StepContext, index: int) -> PlayerState:
    entries = get_pointer(context.rows, index * context.rows.shape[2])
    action_count = int(entries[context.trailer_offset + KNOWN_COUNT])
    return PlayerState(entries, action_count, 0, get_pointer(context.shared, FIRST_SHARED))


@inline_function(allocates=False)
def _apply_stage_hook(stage_hook: Any, parameters: Any, context: StepContext) -> None:
    block = _get_block(context, len(context.states), CLOCK)
    for index in range(len(context.states)):
        stage_hook(parameters, block, _get_row(context, index))


@inline_function(allocates=False)
def _find_marked(marks: LanePointer, action_count: int, rank: int) -> int:
    """Return the action that has `rank` nonzero `marks` before it and is marked itself."""
    for action in range(action_count):
        rank -= marks[action] != 0
        if rank < 0:
            return action
    return action_count - 1


@inline_function(allocates=False)
def _copy_entries(source: LanePointer, target: LanePointer, entry_count: int) -> None:
    for entry in range(entry_count):
        target[entry] = source[entry]


@inline_function(allocates=False)
def _select_legal_action(
    select_action: Any,
    parameters: Any,
    step_parameters: Any,
    context: StepContext,
    row: PlayerState,
    legal_count: int,
    uniform_sample: float,
) -> int:
    """Sample from the learner's policy, conditional on the mask, by rejection."""
    row_size, shared_size = context.trailer_offset, len(context.shared) - FIRST_SHARED
    action_count = context.rows.shape[2] - row_size - IS_KNOWN
    mask, is_known = get_pointer(context.scratch, 0), row.entries + (row_size + IS_KNOWN)
    saved_row, saved_shared = mask + action_count, mask + (action_count + row_size)
    if legal_count < row.action_count:
        _copy_entries(row.entries, saved_row, row_size)
        _copy_entries(row.shared, saved_shared, shared_size)
    for attempt in range(MAX_SAMPLING_ATTEMPTS):
        if attempt:
            _copy_entries(saved_row, row.entries, row_size)
            _copy_entries(saved_shared, row.shared, shared_size)
        action: int = select_action(parameters, step_parameters, row, uniform_sample)
        if row.action_count < action_count:
            action = _find_marked(is_known, action_count, action)
        if legal_count == row.action_count or mask[action]:
            return action
        uniform_sample = derive_uniform(uniform_sample)
    return _find_marked(mask, action_count, int(uniform_sample * legal_count))


@cache
def build_step_kernels(rule: UpdateRule, packed_type: Any) -> StepKernels:
    """Return the kernels of `rule`. `packed_type` is the numba type of `(parameters, context)`.

    The kernels take the address of that pair's `PackedValue`.
    """
    compute_step_parameters = rule.compute_step_parameters
    select_action, update_estimates = rule.select_action, rule.update_estimates
    start_stage, finish_stage = rule.start_stage, rule.finish_stage

    @kernel(allocates=False)
    def start_first_stage(address: int) -> None:
        parameters, context = unpack_value(packed_type, address)
        _apply_stage_hook(start_stage, parameters, context)

    @kernel(allocates=False)
    def select_step_action(address: int, index: int, has_mask: bool, uniform_sample: float) -> int:
        """Return the action for row `index`. A negative `uniform_sample` selects the stream."""
        parameters, context = unpack_value(packed_type, address)
        row, step = _get_row(context, index), int(context.shared[STEP])
        trailer = row.entries + context.trailer_offset
        legal_count = action_count = context.rows.shape[2] - context.trailer_offset - IS_KNOWN
        has_new_action = row.action_count < action_count
        if has_mask:
            legal_count, has_new_action = 0, False
            for action in range(action_count):
                legal_count += context.scratch[action] != 0
                has_new_action |= context.scratch[action] != 0 and not trailer[IS_KNOWN + action]
        if not legal_count:
            return HAS_NO_LEGAL_ACTION
        if has_new_action or (legal_count < row.action_count and not trailer[IS_VISITED]):
            return NEEDS_REINDEXING
        trailer[IS_VISITED] = 1.0
        stage_step = step % context.stage_length
        if step and not stage_step:
            _apply_stage_hook(start_stage, parameters, context)
        context.shared[PREVIOUS_CLOCK] = context.shared[CLOCK]
        block = _get_block(context, len(context.states), CLOCK)
        if uniform_sample < 0:
            uniform_sample = draw_keyed_uniform(int(context.shared[STREAM_KEY]), step)
        return _select_legal_action(
            select_action,
            parameters,
            compute_step_parameters(parameters, block, stage_step),
            context,
            row,
            legal_count,
            uniform_sample,
        )

    @kernel(allocates=False)
    def update_step(
        address: int,
        index: int,
        action: int,
        reward: float,
        next_index: int,
        is_terminated: bool,
    ) -> bool:
        """Learn from `action` in row `index`, or return False if it was never legal there."""
        parameters, context = unpack_value(packed_type, address)
        row, stage_step = _get_row(context, index), int(context.shared[STEP]) % context.stage_length
        is_known = row.entries + (context.trailer_offset + IS_KNOWN)
        if not is_known[action]:
            return False
        rank = 0
        for earlier_action in range(action):
            rank += is_known[earlier_action] != 0
        # With the earlier clock and no states, this repeats the selection's result only.
        block = _get_block(context, 0, PREVIOUS_CLOCK)
        step_parameters = compute_step_parameters(parameters, block, stage_step)
        continuation = 0.0 if is_terminated else context.discount
        transition = build_transition(reward, continuation, _get_row(context, next_index), 0)
        update_estimates(parameters, step_parameters, row, rank, transition)
        context.shared[STEP] += 1.0
        if stage_step + 1 == context.stage_length:
            _apply_stage_hook(finish_stage, parameters, context)
        return True

    return StepKernels(start_first_stage, select_step_action, update_step)
