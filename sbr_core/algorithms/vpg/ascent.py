"""The kernels of variational policy gradient: soft policy evaluation and a log-space update.

A profile is a flat array with one slot for every player, state and action.
"""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import Lanes
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.games.layout import Layout
from sbr_core.numerics.adaptive_damping import DAMPING, adapt_damping
from sbr_core.numerics.grouped_transitions import get_axis_sizes
from sbr_core.numerics.joint_actions import (
    apply_softmax,
    compute_dot_product,
    compute_entropy,
    compute_joint_probabilities,
    marginalize_table,
)
from sbr_core.numerics.markov_chain import (
    PolicyEvaluationWorkspace,
    compute_cell_values,
    copy_array,
    solve_values,
)
from sbr_core.numerics.value_iteration import MAX_ROUNDING_ERROR
from sbr_core.schema.arrays import Floats

DEFAULT_ALPHA = 0.1
WINDOW_LENGTH = 2.0
"""Oscillation is tested every `WINDOW_LENGTH / alpha` steps."""


class Objective(NamedTuple):
    """The terms of a player's soft value."""

    rewards: Floats
    """`[player, cell]`."""
    temperatures: Floats
    """`[player]`."""
    is_conditioned: bool
    ones: Floats
    """`[slot]`: a profile of ones."""


class Stepsizes(NamedTuple):
    """Player i's alpha is `statistics[DAMPING] * factors[i]`."""

    factors: Floats
    """`[player]`."""
    statistics: Floats
    """The state of `adapt_damping`, as is `window_start`."""
    window_start: Floats
    is_adaptive: bool


class VpgState(NamedTuple):
    """The mutable state of a batch of runs."""

    played: Floats
    """`[run, slot]`: the marginal policies that are played."""
    beliefs: Floats
    """`[run, slot]`: the model of each player."""
    policy: Floats
    """pi: an alias of `played`, or if conditioned `[run, (player, state, others, action)]`."""
    log_policy: Floats
    q: Floats
    """`[run, slot]`: soft action values, averaged over the belief."""
    values: Floats
    """`[run, player, state]`."""
    converged: Floats
    """`[run]`: 1 if the last step's change was within the tolerance."""


def build_conditional_policies(layout: Layout, profile: Floats) -> Floats:
    """Return conditional policies that equal `profile[slot]` for every action of the others.

    The result is the flattened `[player, state, others' actions, action]` for `layout`.
    """
    cell_states = np.repeat(np.arange(len(layout.counts)), np.diff(layout.cell_start))
    offsets = np.arange(len(cell_states)) - layout.cell_start[cell_states]
    player_layouts = zip(layout.slots.T, layout.counts.T, strict=True)
    return np.concatenate(
        [
            profile[slots[cell_states] + offsets % counts[cell_states]]
            for slots, counts in player_layouts
        ]
    )


@kernel(allocates=False)
def run_ascent(
    workspace: PolicyEvaluationWorkspace,
    objective: Objective,
    vpg_state: VpgState,
    stepsizes: Stepsizes,
    joint_entropy: bool,
    tolerance: float,
    has_exact_models: bool,
    previous_played: Floats,
    max_steps: int,
) -> int:
    """Take up to `max_steps` steps in every run; return the step count.

    With `has_exact_models`, beliefs are the played policies, and the loop stops once run 0 is
    within `tolerance`. `joint_entropy` adds the others' entropy to `objective`. Mutates
    `vpg_state`, `stepsizes`, the scratch profile `previous_played[slot]` and the scratch arrays of
    `workspace`. Adaptive `stepsizes` require a single run.
    """
    layout = workspace.layout
    state_count, player_count = layout.counts.shape
    for step in range(max_steps):
        for run in range(len(vpg_state.played)):
            played, beliefs = vpg_state.played[run], vpg_state.beliefs[run]
            if has_exact_models:
                copy_array(played, beliefs)
            copy_array(played, previous_played)
            has_converged, distance, magnitude, max_alpha = True, 0.0, 0.0, 0.0
            for player in range(player_count):
                alpha = stepsizes.statistics[DAMPING] * stepsizes.factors[player]
                max_alpha = max(max_alpha, alpha)
                for state in range(state_count):
                    workspace.right_hand_side[state] = 0.0
                    for other in range(player_count if joint_entropy else 0):
                        if other != player:
                            bonus = objective.temperatures[player] * compute_entropy(
                                layout, state, beliefs, other
                            )
                            workspace.right_hand_side[state] += bonus
                values = vpg_state.values[run, player]
                has_converged &= evaluate_soft_values(
                    workspace, objective, vpg_state, run, player, beliefs, values
                )
                player_distance, player_magnitude = _update_policy(
                    workspace, objective, vpg_state, run, player, alpha
                )
                distance = max(distance, player_distance)
                magnitude = max(magnitude, player_magnitude)
            max_change = 0.0
            for slot in range(len(played)):
                max_change = max(max_change, abs(played[slot] - previous_played[slot]))
            vpg_state.converged[run] = has_converged and is_stationary(
                tolerance, max_alpha, distance, magnitude, max_change
            )
            if stepsizes.is_adaptive:
                adapt_damping(
                    stepsizes.statistics,
                    played,
                    stepsizes.window_start,
                    WINDOW_LENGTH,
                    distance,
                    max_change,
                )
        if has_exact_models and vpg_state.converged[0]:
            return step + 1
    return max_steps


@inline_function(allocates=False)
def is_stationary(
    tolerance: float, max_alpha: float, distance: Lanes, magnitude: Lanes, max_change: Lanes
) -> Lanes:
    """Return whether a step that changed no probability by over `max_change` is within `tolerance`.

    `distance` and `magnitude` are the largest results of `_update_row` in the step.
    """
    # Test with at least the default alpha: a tiny step would pass at any policy.
    rounding_error = ROUNDING_TOLERANCE * magnitude
    is_close = max(max_alpha, DEFAULT_ALPHA) * distance <= tolerance + rounding_error
    return is_close & (max_change <= tolerance + minimum(rounding_error, MAX_ROUNDING_ERROR))


@inline_function(allocates=False)
def evaluate_soft_values(
    workspace: PolicyEvaluationWorkspace,
    objective: Objective,
    vpg_state: VpgState,
    run: int,
    player: int,
    others: Floats,
    values: Floats,
) -> bool:
    """Solve for the soft `values[state]` of `player` in `run`; return whether that converged.

    The opponents play the profile `others`. On entry, `workspace.right_hand_side` holds an extra
    reward per state. Mutates `values`, the scratch arrays of `workspace` and, in plain mode,
    `vpg_state.q`, which receives each action's mean reward.
    """
    layout, rewards, q = workspace.layout, objective.rewards[player], vpg_state.q[run]
    policy = vpg_state.policy[run]
    log_policy = vpg_state.log_policy[run]
    occupancy = workspace.occupancy
    player_factors = objective.ones if objective.is_conditioned else policy
    for state in range(len(values)):
        start, slot = layout.cell_start[state], layout.slots[state, player]
        outer_size, count, inner_size = get_axis_sizes(layout.counts, state, player)
        if objective.is_conditioned or workspace.discount > 0:
            compute_joint_probabilities(
                layout, state, others, player, player_factors, occupancy, start
            )
        if objective.is_conditioned:
            entropy = 0.0
            for row in range(outer_size * inner_size):
                cell = start + _get_first_cell(row, count, inner_size)
                offset, belief = player * len(rewards) + start + row * count, occupancy[cell]
                entropy -= belief * compute_dot_product(policy, offset, log_policy, offset, count)
                for action in range(count):
                    probability = belief * policy[np.uint64(offset + action)]
                    occupancy[np.uint64(cell + action * inner_size)] = probability
            reward = compute_dot_product(
                occupancy, start, rewards, start, outer_size * count * inner_size
            )
        else:
            marginalize_table(layout, state, others, player, rewards, start, q, workspace.scratch)
            reward = compute_dot_product(policy, slot, q, slot, count)
            entropy = -compute_dot_product(policy, slot, log_policy, slot, count)
        workspace.right_hand_side[state] += reward + objective.temperatures[player] * entropy
    return solve_values(workspace, values)


@inline_function(allocates=False)
def _update_policy(
    workspace: PolicyEvaluationWorkspace,
    objective: Objective,
    vpg_state: VpgState,
    run: int,
    player: int,
    alpha: float,
) -> tuple[float, float]:
    """Update the policies and `q` of `player` in `vpg_state`.

    Returns the maxima, over rows, of the two results of `_update_row`.
    """
    layout, beliefs, q = workspace.layout, vpg_state.beliefs[run], vpg_state.q[run]
    played, policy = vpg_state.played[run], vpg_state.policy[run]
    log_policy, tau = vpg_state.log_policy[run], objective.temperatures[player]
    is_q_ready = workspace.discount == 0 and not objective.is_conditioned
    if not is_q_ready:
        compute_cell_values(workspace, objective.rewards[player], vpg_state.values[run, player])
    distance = magnitude = 0.0
    for state in range(len(layout.counts)):
        start, slot = layout.cell_start[state], layout.slots[state, player]
        outer_size, count, inner_size = get_axis_sizes(layout.counts, state, player)
        if objective.is_conditioned:
            compute_joint_probabilities(
                layout, state, beliefs, player, objective.ones, workspace.occupancy, start
            )
            for row in range(outer_size * inner_size):
                cell = start + _get_first_cell(row, count, inner_size)
                offset = player * len(workspace.table) + start + row * count
                belief = workspace.occupancy[cell]
                for action in range(count):
                    q[np.uint64(slot + action)] = workspace.table[
                        np.uint64(cell + action * inner_size)
                    ]
                row_statistics = _update_row(policy, log_policy, offset, q, slot, count, alpha, tau)
                distance = max(distance, row_statistics[0])
                magnitude = max(magnitude, row_statistics[1])
                for action in range(count):
                    played[np.uint64(slot + action)] += belief * policy[np.uint64(offset + action)]
            # With three or more players, dividing by 2 would amplify rounding error at every step.
            total = compute_dot_product(played, slot, objective.ones, slot, count)
            for action in range(count):
                played[np.uint64(slot + action)] /= total
        if not is_q_ready:
            marginalize_table(
                layout, state, beliefs, player, workspace.table, start, q, workspace.scratch
            )
        if not objective.is_conditioned:
            row_statistics = _update_row(policy, log_policy, slot, q, slot, count, alpha, tau)
            distance = max(distance, row_statistics[0])
            magnitude = max(magnitude, row_statistics[1])
    return distance, magnitude


@inline_function(allocates=False)
def _get_first_cell(row: int, count: int, inner_size: int) -> int:
    """Return the cell, within a state, of the player's action 0 and others' joint action `row`."""
    return row + row // inner_size * inner_size * (count - 1)


@inline_function(allocates=False)
def _update_row(
    policy: Floats,
    log_policy: Floats,
    offset: int,
    q: Floats,
    slot: int,
    count: int,
    alpha: float,
    temperature: float,
) -> tuple[float, float]:
    """Set log pi <- (1 - alpha) log pi + alpha q / tau, normalized, for `count` actions.

    Mutates `policy` and `log_policy` from `offset`, and reads `q` from `slot`. Returns the range of
    q / tau - log pi, which is 0 at a fixed point, and the largest magnitude of q / tau.
    """
    low, high, magnitude, inverse_temperature = np.inf, -np.inf, 0.0, 1 / temperature
    for action in range(count):
        target = q[np.uint64(slot + action)] * inverse_temperature
        ascent = target - log_policy[np.uint64(offset + action)]
        log_policy[np.uint64(offset + action)] += alpha * ascent
        low, high = minimum(low, ascent), maximum(high, ascent)
        magnitude = maximum(magnitude, abs(target))
    total = apply_softmax(log_policy, policy, offset, count)
    for action in range(count):
        log_policy[np.uint64(offset + action)] -= total
    return high - low, magnitude
