"""Value iteration for one player against fixed opponents, with one profile per SIMD lane."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    make_vector,
    reduce_any,
    reduce_max,
    truncate,
    where,
)
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.numerics.grouped_transitions import GroupedTransitions, get_axis_sizes
from sbr_core.schema.arrays import Floats, Ints

TOLERANCE = 1e-10
# Rewards beyond this multiple of a typical one, such as large penalties, do not loosen `TOLERANCE`.
MAX_REWARD_RATIO = 1e3
# The most that a convergence test on probabilities may attribute to rounding.
MAX_ROUNDING_ERROR = 1e-9
# Relative to the values, far above the rounding error of an action value.
_SKIP_MARGIN = 1e-9


@kernel(allocates=False)
def iterate_values(
    lane_indices: tuple[int, ...],
    start_index: int,
    stop_index: int,
    counts: Ints,
    grouped: GroupedTransitions,
    discount: float,
    stop_probability: float,
    typical_reward: float,
    is_terminal: NDArray[np.bool_],
    player: int,
    action_count: int,
    max_iterations: int,
    inputs: tuple[Floats, Floats, Floats, Floats],
    values: Floats,
    q: Floats,
    converged: Floats,
    scratch: Floats,
) -> None:
    """Run value iteration on batch entries `start_index` to `stop_index - 1`, updating `values`.

    `lane_indices` sets the vector width, `counts` is `[state, player]`, and `action_count` is the
    padded width for `player`. With one lane, there is one entry and `grouped` is weighted.
    `inputs` holds four flattened arrays: the others' joint policy `[batch, state, joint action]`;
    rewards by `[cell]` and by `[batch, state, action]`, one of them empty; and the
    `[batch, state, action]` policy to evaluate, or an empty array to maximize.

    Mutates `values[batch, state]` (the initial guess), `converged[batch]`, `scratch[row, lane]`
    and, unless it is empty, the flattened `q[batch, state, action]`, which receives the last
    iteration's action values.

    The minimum and maximum change in an iteration bound the true values. An entry has converged
    once the bounds are close; if `max_iterations` comes first, its values are correct only up to a
    constant. Beside rewards far above `typical_reward`, the bounds net of each state's own rounding
    error must also be close, so that one large value does not hide the others' errors.

    The bounds also limit how much the best action's margin can shrink in the next iteration
    (Hastings's test). With one lane, other actions are skipped while the margin is positive, which
    changes no bit of the result. Entries that are already `converged` keep their values, so a
    solve can be split into several calls.

    `is_terminal[state]` is empty unless the game is episodic. Values are then never shifted, and
    are updated in place from the last state to the first, which is backward induction if states are
    in time order.
    """
    joint, table, action_rewards, policy = inputs
    lanes, state_count = make_vector(lane_indices), len(counts)
    size, joint_action_count = state_count * action_count, len(joint) // values.size
    old_values = get_interleaved_pointer(scratch, lanes)
    new_values = old_values + state_count
    margins = new_values + state_count
    best_actions = margins + state_count
    rewards = best_actions + state_count
    others = rewards + size
    lane_policy = others + state_count * joint_action_count
    is_episodic, is_weighted = len(is_terminal) > 0, len(lane_indices) == 1
    max_net_span = TOLERANCE * MAX_REWARD_RATIO * typical_reward
    can_skip = len(lane_indices) == 1 and len(policy) == 0 and len(q) == 0 and not is_episodic
    for start in range(start_index, stop_index, len(lane_indices)):
        entries = minimum(lanes + start, stop_index - 1)
        _copy_lanes(
            get_pointer(joint, entries * state_count * joint_action_count),
            others,
            state_count * joint_action_count,
        )
        _copy_lanes(get_pointer(values, entries * state_count), old_values, state_count)
        if len(policy):
            _copy_lanes(get_pointer(policy, entries * size), lane_policy, size)
        if len(action_rewards):
            _copy_lanes(get_pointer(action_rewards, entries * size), rewards, size)
        else:
            _average_rewards(
                counts, player, action_count, joint_action_count, others, table, rewards
            )

        done, margin_loss = get_pointer(converged, entries)[0] > 0.0, lanes + np.inf
        for _ in range(max_iterations):
            low = net_low = min_value = lanes + np.inf
            high = net_high = max_value = lanes - np.inf
            for index in range(state_count):
                state = state_count - 1 - index if is_episodic else index
                weights = others + state * joint_action_count
                value = lanes * 0.0 - (0.0 if len(policy) else np.inf)
                second_best, best_action = value, lanes * 0.0
                begin, end = 0, counts[state, player]
                if has_margin := can_skip and reduce_any(margins[state] > margin_loss):
                    begin = reduce_max(truncate(best_actions[state]))
                    end = begin + 1
                for action in range(begin, end):
                    group = state * action_count + action
                    action_value = rewards[group]
                    if discount > 0:
                        action_value = fma(
                            discount,
                            _compute_next_value(grouped, group, is_weighted, weights, old_values),
                            action_value,
                        )
                    if len(q):
                        get_pointer(q, entries * size)[group] = action_value
                    if can_skip:
                        second_best = maximum(second_best, minimum(value, action_value))
                        best_action = where(action_value > value, lanes * 0.0 + action, best_action)
                    value = (
                        fma(lane_policy[group], action_value, value)
                        if len(policy)
                        else maximum(value, action_value)
                    )
                if is_episodic and is_terminal[state]:
                    value = lanes * 0.0
                new_values[state] = value
                if can_skip:
                    margins[state] = (
                        margins[state] - margin_loss if has_margin else value - second_best
                    )
                    best_actions[state] = best_action
                change = value - old_values[state]
                low, high = minimum(low, change), maximum(high, change)
                error = ROUNDING_TOLERANCE * maximum(value, 0.0 - value)
                net_low, net_high = (
                    minimum(net_low, change + error),
                    maximum(net_high, change - error),
                )
                min_value, max_value = minimum(min_value, value), maximum(max_value, value)
                if is_episodic and len(q) == 0:
                    old_values[state] = where(done, old_values[state], value)

            # Centering the values on zero preserves precision when the discount is near 1.
            offset = clamp_zero(min_value, max_value)
            magnitude, span = maximum(max_value, 0.0 - min_value), discount * (high - low)
            net_span = discount * (net_high - net_low)
            if is_episodic:
                span, net_span = maximum(high, 0.0 - low), maximum(net_high, 0.0 - net_low)
            is_close = span <= compute_max_span(min_value, max_value, stop_probability)
            is_close &= net_span <= max_net_span
            margin_loss = span + _SKIP_MARGIN * (magnitude + maximum(high, 0.0 - low))
            drift = where(
                span <= max_net_span, clamp_zero(low, high), clamp_zero(net_low, net_high)
            )
            tail_sum = discount / stop_probability * drift
            shift = lanes * 0.0 if is_episodic else where(is_close, tail_sum, 0.0 - offset)
            for state in range(state_count):
                old_values[state] = where(done, old_values[state], new_values[state] + shift)
            done = done | is_close
            if not reduce_any(where(done, 0, 1) > 0):
                break
        _copy_lanes(old_values, get_pointer(values, entries * state_count), state_count)
        get_pointer(converged, entries)[0] = where(done, 1.0, 0.0)


@inline_function(allocates=False)
def compute_max_span(min_value: Lanes, max_value: Lanes, stop_probability: float) -> Lanes:
    """Return the range of an iteration's changes at which values with these extremes converge."""
    tolerance = TOLERANCE * stop_probability * (max_value - min_value)
    return tolerance + ROUNDING_TOLERANCE * maximum(max_value, 0.0 - min_value)


@inline_function(allocates=False)
def _average_rewards(
    counts: Ints,
    player: int,
    action_count: int,
    joint_action_count: int,
    others: LanePointer,
    table: Any,
    out: LanePointer,
) -> None:
    """Write the mean of `table[cell]` over the others' actions to `out[state, action]`.

    `others` is `[state, joint action]`. The table is read sequentially.
    """
    cells = get_pointer(table, 0)
    for state in range(len(counts)):
        outer_size, count, inner_size = get_axis_sizes(counts, state, player)
        means = out + state * action_count
        for action in range(count):
            means[action] = 0.0
        for outer in range(outer_size):
            weights = others + (state * joint_action_count + outer * inner_size)
            for action in range(count):
                mean = means[action]
                for inner in range(inner_size):
                    mean = fma(weights[inner], cells[inner], mean)
                means[action] = mean
                cells = cells + inner_size


@inline_function(allocates=False)
def _compute_next_value(
    grouped: GroupedTransitions,
    group: int,
    is_weighted: bool,
    weights: LanePointer,
    values: LanePointer,
) -> Lanes:
    """Return the expected next value for the state-action pair at index `group`."""
    starts, successors, probabilities, joint_actions = grouped
    total = 0.0
    for k in range(starts[group], starts[group + 1]):
        weight = probabilities[k] if is_weighted else weights[joint_actions[k]] * probabilities[k]
        total = fma(weight, values[successors[k]], total)
    return total


@inline_function(allocates=False)
def clamp_zero(low: Lanes, high: Lanes) -> Lanes:
    """Return the point of [`low`, `high`] nearest 0.

    Unlike the midpoint, this gives a state with no further rewards a value of exactly 0.
    """
    return minimum(maximum(low, 0.0), high)


@inline_function(allocates=False)
def _copy_lanes(source: LanePointer, target: LanePointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
