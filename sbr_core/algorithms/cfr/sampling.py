"""The sampled traversals of Monte Carlo CFR, for the one player that an episode updates.

A run's *memory* is a row of floats: the cumulative regret of every action, with chance's
probabilities in place of regrets, and then each player's *baseline* of every node. A baseline is a
running estimate of the node's value, which serves as a control variate (Davis et al., 2020).
"""

from typing import NamedTuple

from sbr_core.algorithms.cfr.sampling_tree import (
    ACTION,
    ACTION_COUNT,
    ACTION_ENTRIES,
    FIRST_CHILD,
    FIRST_REGRET,
    FRAME_ENTRIES,
    INCREMENT,
    INVERSE_REACH,
    NODE_ENTRIES,
    OWNER,
    REGRET,
    SAMPLING_PROBABILITY,
    SCALE,
    VALUE,
    SamplingTree,
)
from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    make_vector,
    prefetch,
    reduce_any,
    reduce_max,
    to_bits,
    truncate,
    where,
)
from sbr_core.compiler.random import draw_uniform
from sbr_core.numerics.sequence_form import SequenceForm
from sbr_core.numerics.sequence_passes import compute_realization, normalize_weights
from sbr_core.schema.arrays import Floats, Ints

type RunMemory = tuple[Floats, Lanes]
"""All runs' memory, and the flat index at which that of each lane's run starts."""


class SamplingRule(NamedTuple):
    exploration: float
    baseline_stepsize: float
    min_regret: float
    averaging_interval: int
    """The policy joins the average once in this many episodes."""


class SamplingState(NamedTuple):
    lane_indices: tuple[int, ...]
    keys: Floats
    """`[run, 2]`: the bits of each random stream's key."""
    memory: Floats
    """`[run, entry]`. The run count is a multiple of the lane count."""
    averages: Floats
    """`[run, sequence]`: weighted sums of realization plans."""
    stack: Floats
    """`[entry, lane]`. This and the next two are scratch."""
    widths: Ints
    """`[depth]`: the width of each frame."""
    vectors: Floats
    """Two sequence vectors."""


@kernel(allocates=False)
def sample_outcomes(
    form: SequenceForm,
    tree: SamplingTree,
    rule: SamplingRule,
    state: SamplingState,
    start_step: int,
    stop_step: int,
) -> None:
    """Update `state` in place from one sampled path for each step, with runs in vector lanes."""
    lanes, lane_count = make_vector(state.lane_indices), len(state.lane_indices)
    for first_run in range(0, len(state.memory), lane_count):
        memory = state.memory, (first_run + lanes) * state.memory.shape[1]
        keys = get_pointer(state.keys, 2 * (first_run + lanes))
        start, stride = to_bits(keys[0]), to_bits(keys[1])
        for step in range(start_step, stop_step):
            player = step % tree.payoffs.shape[1]
            frame, depth = get_interleaved_pointer(state.stack, lanes), 0
            node, inverse_reach = lanes * 0.0, lanes * 0.0 + 1.0
            # A lane that has reached a terminal stays there.
            # No regret depends on the nodes above the player's first move.
            width, first_own_depth = _count_actions(tree, node), tree.max_depth
            while width:
                frame = _push_frame(tree, memory, frame, node, width, inverse_reach)
                is_own = frame[OWNER] == player
                if first_own_depth < depth or reduce_any(is_own):
                    first_own_depth = min(first_own_depth, depth)
                    prefetch(_get_baselines(tree, memory, player, frame), 0)
                sample = draw_uniform(start, stride, step * tree.max_depth + depth)
                _sample_action(frame, width, where(is_own, rule.exploration, 0.0), sample)
                inverse_reach /= where(is_own, frame[SAMPLING_PROBABILITY], 1.0)
                node = where(frame[ACTION_COUNT] > 0.0, frame[FIRST_CHILD] + frame[ACTION], node)
                state.widths[depth], depth, width = width, depth + 1, _count_actions(tree, node)
            value = _get_payoff(tree, node, player)
            for level in range(depth - 1, first_own_depth - 1, -1):
                width = state.widths[level]
                value = _update_sampled_node(tree, rule, memory, player, frame, width, value)
                frame = _pop_frame(frame, width)
            for run in range(first_run, first_run + lane_count * _is_averaged(rule, step)):
                _add_to_average(form, state, run, step)


@kernel(allocates=False)
def sample_externally(
    form: SequenceForm,
    tree: SamplingTree,
    rule: SamplingRule,
    state: SamplingState,
    start_step: int,
    stop_step: int,
) -> None:
    """Update `state` in place. Each step tries all of one player's actions, and samples others'."""
    for run in range(len(state.memory)):
        memory = state.memory, run * state.memory.shape[1]
        start, stride = to_bits(state.keys[run, 0]), to_bits(state.keys[run, 1])
        for step in range(start_step, stop_step):
            player = step % tree.payoffs.shape[1]
            frame, node, depth = get_pointer(state.stack, 0), 0.0, 0
            while True:
                while _count_actions(tree, node):
                    state.widths[depth] = width = _count_actions(tree, node)
                    frame = _push_frame(tree, memory, frame, node, width, 1.0)
                    sample = draw_uniform(start, stride, step * len(tree.nodes) + truncate(node))
                    _sample_action(frame, width, 0.0, sample)
                    frame[ACTION] = 0.0 if frame[OWNER] == player else frame[ACTION]
                    node, depth = frame[FIRST_CHILD] + frame[ACTION], depth + 1
                value = _get_payoff(tree, node, player)
                while depth:
                    width = state.widths[depth - 1]
                    if frame[OWNER] == player:
                        _get_action(frame, truncate(frame[ACTION]))[VALUE] = value
                        frame[ACTION] += 1.0
                        if frame[ACTION] < frame[ACTION_COUNT]:
                            break
                        value = _update_regrets(rule, memory, player, frame, width)
                    else:
                        value = _update_sampled_node(
                            tree, rule, memory, player, frame, width, value
                        )
                    frame, depth = _pop_frame(frame, width), depth - 1
                if not depth:
                    break
                node = frame[FIRST_CHILD] + frame[ACTION]
            if _is_averaged(rule, step):
                _add_to_average(form, state, run, step)


@inline_function(allocates=False)
def _get_entries(tree: SamplingTree, node: Lanes) -> LanePointer:
    return get_pointer(tree.nodes, truncate(node) * NODE_ENTRIES)


@inline_function(allocates=False)
def _count_actions(tree: SamplingTree, node: Lanes) -> int:
    """Return the largest action count of the lanes' nodes."""
    return int(reduce_max(truncate(_get_entries(tree, node)[ACTION_COUNT])))


@inline_function(allocates=False)
def _get_action(frame: LanePointer, action: int) -> LanePointer:
    return frame + -ACTION_ENTRIES * (action + 1)


@inline_function(allocates=False)
def _push_frame(
    tree: SamplingTree,
    memory: RunMemory,
    frame: LanePointer,
    node: Lanes,
    width: int,
    inverse_reach: Lanes,
) -> LanePointer:
    """Return the frame of `node` above `frame`. Its policy is `max(R, 0) * SCALE + INCREMENT`."""
    frame, entries = frame + (FRAME_ENTRIES + ACTION_ENTRIES * width), _get_entries(tree, node)
    for entry in range(NODE_ENTRIES):
        frame[entry] = entries[entry]
    regrets, total = get_pointer(memory[0], memory[1] + truncate(frame[FIRST_REGRET])), 0.0
    for action in range(width):
        _get_action(frame, action)[REGRET] = regret = regrets[action]
        total += where(action < frame[ACTION_COUNT], maximum(regret, 0.0), 0.0)
    inverse = 1.0 / where(total > 0.0, total, maximum(frame[ACTION_COUNT], 1.0))
    frame[SCALE], frame[INCREMENT] = (
        where(total > 0.0, inverse, 0.0),
        where(total > 0.0, 0.0, inverse),
    )
    frame[INVERSE_REACH] = inverse_reach
    return frame


@inline_function(allocates=False)
def _get_baselines(
    tree: SamplingTree, memory: RunMemory, player: int, frame: LanePointer
) -> LanePointer:
    """Return the baselines of `player` for the children of the frame's node."""
    offset = tree.regret_count + player * len(tree.nodes)
    return get_pointer(memory[0], memory[1] + offset + truncate(frame[FIRST_CHILD]))


@inline_function(allocates=False)
def _pop_frame(frame: LanePointer, width: int) -> LanePointer:
    return frame + -(FRAME_ENTRIES + ACTION_ENTRIES * width)


@inline_function(allocates=False)
def _get_payoff(tree: SamplingTree, node: Lanes, player: int) -> Lanes:
    terminal = truncate(_get_entries(tree, node)[FIRST_CHILD])
    return get_pointer(tree.payoffs, terminal * tree.payoffs.shape[1])[player]


@inline_function(allocates=False)
def _sample_action(frame: LanePointer, width: int, exploration: Lanes, sample: Lanes) -> None:
    """Record in `frame` the action that `sample` selects from its policy with `exploration`."""
    action_count, scale = frame[ACTION_COUNT], frame[SCALE] * (1.0 - exploration)
    increment = fma(
        exploration, 1.0 / maximum(action_count, 1.0) - frame[INCREMENT], frame[INCREMENT]
    )
    cumulative, chosen, chosen_probability = 0.0, 0.0, 1.0
    for action in range(width):
        probability = fma(maximum(_get_action(frame, action)[REGRET], 0.0), scale, increment)
        is_chosen = (cumulative <= sample) & (action < action_count) & (probability > 0.0)
        chosen = where(is_chosen, float(action), chosen)
        chosen_probability = where(is_chosen, probability, chosen_probability)
        cumulative += probability
    frame[ACTION], frame[SAMPLING_PROBABILITY] = chosen, chosen_probability


@inline_function(allocates=False)
def _update_sampled_node(
    tree: SamplingTree,
    rule: SamplingRule,
    memory: RunMemory,
    player: int,
    frame: LanePointer,
    width: int,
    value: Lanes,
) -> Lanes:
    """Learn from the sampled child's `value`, and return the estimate of the node's value."""
    is_inner, chosen = frame[ACTION_COUNT] > 0.0, frame[ACTION]
    baselines = _get_baselines(tree, memory, player, frame)
    inverse_probability, chosen_baseline = 1.0 / frame[SAMPLING_PROBABILITY], 0.0
    for action in range(width):
        baseline, is_chosen = baselines[action], chosen == float(action)
        corrected = fma(value - baseline, inverse_probability, baseline)
        _get_action(frame, action)[VALUE] = where(is_chosen, corrected, baseline)
        chosen_baseline = where(is_chosen, baseline, chosen_baseline)
    stepsize = where(is_inner, rule.baseline_stepsize, 0.0)
    baselines[truncate(chosen)] = fma(stepsize, value - chosen_baseline, chosen_baseline)
    return where(is_inner, _update_regrets(rule, memory, player, frame, width), value)


@inline_function(allocates=False)
def _update_regrets(
    rule: SamplingRule, memory: RunMemory, player: int, frame: LanePointer, width: int
) -> Lanes:
    """Return the policy's mean of the frame's action values, and update the regrets of `player`."""
    action_count, scale, increment, mean = frame[ACTION_COUNT], frame[SCALE], frame[INCREMENT], 0.0
    for action in range(width):
        entries = _get_action(frame, action)
        probability = fma(maximum(entries[REGRET], 0.0), scale, increment)
        mean = where(action < action_count, fma(probability, entries[VALUE], mean), mean)
    updated_count = where(frame[OWNER] == player, action_count, 0.0)
    regrets = get_pointer(memory[0], memory[1] + truncate(frame[FIRST_REGRET]))
    # A lane with nothing to update writes to the padding at the end of its memory.
    spare_index = memory[0].shape[1] - 1 - truncate(frame[FIRST_REGRET])
    for action in range(width if reduce_any(updated_count > 0.0) else 0):
        entries = _get_action(frame, action)
        regret = fma(entries[VALUE] - mean, frame[INVERSE_REACH], entries[REGRET])
        regrets[where(action < updated_count, action, spare_index)] = maximum(
            regret, rule.min_regret
        )
    return mean


@inline_function(allocates=False)
def _is_averaged(rule: SamplingRule, step: int) -> bool:
    return (step + 1) % rule.averaging_interval == 0


@inline_function(allocates=False)
def _add_to_average(form: SequenceForm, state: SamplingState, run: int, step: int) -> None:
    """Add the realization plan of the current policy of `run`, with a weight linear in `step`."""
    profile, plan, average = state.vectors[0], state.vectors[1], state.averages[run]
    for action in range(len(form.action_sequences)):
        profile[form.action_sequences[action]] = maximum(state.memory[run, action], 0.0)
    normalize_weights(form, state.vectors[:1])
    for player in range(len(form.roots) - 1):
        compute_realization(form, player, profile, plan)
    for sequence in range(len(plan)):
        average[sequence] = fma(step + 1.0, plan[sequence], average[sequence])
