"""Fast estimates of one profile's values, from which value iteration needs only a few steps.

Policy iteration with inexact BiCGSTAB solves. It guarantees nothing, and stops when it makes no
progress: value iteration checks the estimate, and continues from it if necessary.
"""

import numpy as np
from numpy.typing import NDArray

from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import fma
from sbr_core.numerics.grouped_transitions import GroupedTransitions
from sbr_core.numerics.value_iteration import clamp_zero, compute_max_span
from sbr_core.schema.arrays import Floats, Ints

MAX_ROUNDS = 30
# While the policy changes, a solve only reduces the residual by this factor.
INEXACT_REDUCTION = 0.03
# Beyond this, the recurrences of BiCGSTAB can break down, so another round restarts it.
MAX_REDUCTION = 1e-7

type Rows = tuple[NDArray[np.uint64], NDArray[np.uint32], Floats]
"""A CSR matrix: the offsets of its rows, and each entry's column and weight."""


@kernel
def estimate_values(
    weighted: GroupedTransitions,
    action_counts: Ints,
    rewards: Floats,
    discount: float,
    policy: Floats,
    is_best_response: bool,
    max_entries: int,
    values: Floats,
) -> None:
    """Improve the estimate `values[state]`, up to a constant, by reading about `max_entries`.

    `action_counts` is `[state]`, and `rewards` and `policy` are `[state, action]`. With
    `is_best_response`, the values are those of an optimal policy, which overwrites `policy`.
    """
    mdp, state_count = weighted[:3], len(values)
    transition_count = int(mdp[0][-1])
    chain = np.zeros(state_count + 1, np.uint64), np.empty_like(mdp[1]), np.empty_like(mdp[2])
    scratch, positions = np.empty((7, state_count)), np.empty(state_count, np.int64)
    mean_rewards, residual, step = scratch[0], scratch[1], scratch[2]
    for round_index in range(MAX_ROUNDS):
        is_changed = False
        if is_best_response:
            is_changed = _improve_policy(mdp, action_counts, rewards, discount, values, policy)
            max_entries -= transition_count
        if is_changed or round_index == 0:
            _build_chain(mdp, rewards, discount, policy, positions, chain, mean_rewards)
        _multiply_system(chain, 0.0, values, residual)
        for state in range(state_count):
            residual[state] = mean_rewards[state] - residual[state]
        scale = _center_values(residual)
        min_value, max_value = _find_range(values if round_index else mean_rewards)
        max_residual = compute_max_span(min_value, max_value, 1 - discount) / 2
        if not scale > max_residual:
            return
        # Squares of the residual could overflow or underflow.
        deflation = discount
        for state in range(state_count):
            residual[state] /= scale
            # Deflation shifts the step, which must stay exactly 0 where there are no more rewards.
            deflation *= values[state] != 0 or mean_rewards[state] != 0
        target = max(max_residual / scale / 2, INEXACT_REDUCTION if is_changed else MAX_REDUCTION)
        iteration_entries = 2 * int(chain[0][-1]) + state_count
        iteration_count, error = _run_bicgstab(
            chain, deflation, residual, target, max_entries // iteration_entries, scratch[3:], step
        )
        if not error < 1:
            return
        max_entries -= iteration_count * iteration_entries
        for state in range(state_count):
            values[state] += scale * step[state]
        _center_values(values)


@inline_function(allocates=False)
def _improve_policy(
    mdp: Rows, action_counts: Ints, rewards: Floats, discount: float, values: Floats, policy: Floats
) -> bool:
    """Make `policy[state, action]` greedy for `values`, and return whether it changed."""
    is_changed, action_count = False, policy.shape[1]
    for state in range(len(values)):
        best_value, best_action = -np.inf, 0
        for action in range(action_counts[state]):
            next_value = _multiply_row(mdp, state * action_count + action, values)
            value = fma(discount, next_value, rewards[state, action])
            best_action = action if value > best_value else best_action
            best_value = maximum(value, best_value)
        if policy[state, best_action] != 1:
            is_changed = True
            for action in range(action_count):
                policy[state, action] = action == best_action
    return is_changed


@inline_function(allocates=False)
def _build_chain(
    mdp: Rows,
    rewards: Floats,
    discount: float,
    policy: Floats,
    positions: Ints,
    chain: Rows,
    mean_rewards: Floats,
) -> None:
    """Write the discounted `chain` and the `mean_rewards[state]` of `policy`.

    Transitions to the same state are merged. `positions[state]` is scratch.
    """
    (starts, successors, probabilities), (chain_starts, columns, weights) = mdp, chain
    (state_count, action_count), size = policy.shape, 0
    for state in range(state_count):
        positions[state] = -1
    for state in range(state_count):
        row_start, mean_rewards[state] = size, 0.0
        for action in range(action_count):
            if policy[state, action] > 0:
                mean_rewards[state] += policy[state, action] * rewards[state, action]
                group, factor = state * action_count + action, discount * policy[state, action]
                for k in range(starts[group], starts[group + 1]):
                    successor, weight = successors[k], factor * probabilities[k]
                    if positions[successor] < row_start:
                        columns[np.uint64(size)], weights[np.uint64(size)] = successor, weight
                        positions[successor] = size
                        size += 1
                    else:
                        weights[np.uint64(positions[successor])] += weight
        chain_starts[state + 1] = size


@inline_function(allocates=False)
def _run_bicgstab(
    chain: Rows,
    deflation: float,
    residual: Floats,
    target: float,
    max_iterations: int,
    scratch: Floats,
    out: Floats,
) -> tuple[int, float]:
    """Solve the system of `_multiply_system` for `out`, until `residual` is within `target` of 0.

    Returns the iteration count and the largest remaining magnitude. `scratch` is `[4, state]`.
    """
    shadow, direction, product, correction = scratch[0], scratch[1], scratch[2], scratch[3]
    rho, error = 0.0, np.inf
    for state in range(len(out)):
        # A dense shadow vector avoids breakdown when few states have a residual.
        shadow[state] = residual[state] + (state * 0.618034 % 1.0 - 0.5)
        direction[state], out[state] = residual[state], 0.0
        rho += shadow[state] * residual[state]
    for iteration in range(max_iterations):
        _multiply_system(chain, deflation, direction, product)
        projection = 0.0
        for state in range(len(out)):
            projection += shadow[state] * product[state]
        alpha = rho / projection
        for state in range(len(out)):
            residual[state] -= alpha * product[state]
        _multiply_system(chain, deflation, residual, correction)
        overlap = squared_norm = 0.0
        for state in range(len(out)):
            overlap += correction[state] * residual[state]
            squared_norm += correction[state] * correction[state]
        omega = overlap / squared_norm if squared_norm else 0.0
        previous_rho, rho, error = rho, 0.0, 0.0
        for state in range(len(out)):
            out[state] += alpha * direction[state] + omega * residual[state]
            residual[state] -= omega * correction[state]
            rho += shadow[state] * residual[state]
            error = maximum(error, abs(residual[state]))
        if not np.isfinite(rho):
            return iteration + 1, np.inf
        if error <= target:
            return iteration + 1, error
        beta = rho / previous_rho * alpha / omega
        for state in range(len(out)):
            direction[state] = residual[state] + beta * (direction[state] - omega * product[state])
    return max_iterations, error


@inline_function(allocates=False)
def _multiply_system(chain: Rows, deflation: float, vector: Floats, out: Floats) -> None:
    """Overwrite `out` with (I - `chain`) `vector`, plus `deflation * vector[0]`.

    That term shifts a solution by a constant, and moves the eigenvalue 1 - discount toward 1.
    """
    shift = deflation * vector[0]
    for state in range(len(out)):
        out[state] = vector[state] + shift - _multiply_row(chain, state, vector)


@inline_function(allocates=False)
def _multiply_row(rows: Rows, row: int, vector: Floats) -> float:
    """Return the product of `vector` and one `row`. Two sums hide the latency of addition."""
    starts, columns, weights = rows
    start, stop = np.int64(starts[np.uint64(row)]), np.int64(starts[np.uint64(row + 1)])
    even = odd = 0.0
    while start + 1 < stop:
        first, second = np.uint64(start), np.uint64(start + 1)
        even = fma(weights[first], vector[columns[first]], even)
        odd = fma(weights[second], vector[columns[second]], odd)
        start += 2
    if start < stop:
        even = fma(weights[np.uint64(start)], vector[columns[np.uint64(start)]], even)
    return even + odd


@inline_function(allocates=False)
def _center_values(values: Floats) -> float:
    """Shift `values` until their range includes 0, and return their largest magnitude."""
    low, high = _find_range(values)
    offset = clamp_zero(low, high)
    for state in range(len(values)):
        values[state] -= offset
    return float(max(high - offset, offset - low))


@inline_function(allocates=False)
def _find_range(values: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for state in range(len(values)):
        low, high = minimum(low, values[state]), maximum(high, values[state])
    return low, high
