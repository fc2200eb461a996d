"""Allocation-free policy evaluation, for kernels that solve a similar system at every step.

A system is iterated from its previous solution, or solved by elimination where that is cheaper. A
system that is too large to eliminate gets a bounded number of iterations and may remain
unconverged, which bounds the time of a step.
"""

from typing import Any, NamedTuple

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.games.layout import Layout, build_layout
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.policy_evaluation import eliminate_states, reset_system_row
from sbr_core.schema.arrays import Floats, Ints

MAX_DENSE_STATES = 1000
MAX_OPERATIONS_PER_SOLVE = 100_000_000
MIN_ITERATIONS = 10


class PolicyEvaluationWorkspace(NamedTuple):
    """A Markov game's transitions, and the scratch arrays for solving its linear systems."""

    layout: Layout
    discount: float
    is_episodic: bool
    is_time_ordered: bool
    """Whether the game has a horizon, so that one pass over the states solves a system."""
    is_terminal: Any
    """`[state]`."""
    successor_start: Ints
    successors: Ints
    probabilities: Floats
    edge_start: Ints
    """`[state + 1]`: offsets of each state's edges. An edge merges all transitions from one state
    to another.
    """
    targets: Ints
    """`[edge]`: the next state."""
    transition_edges: Ints
    """`[transition]`: the edge that contains it."""
    max_iterations: int
    """The iteration limit of one solve, before elimination."""
    weights: Floats
    """`[edge]`: discounted probabilities. This and the following fields are scratch arrays."""
    occupancy: Floats
    """`[cell]`: the probability of the joint action in its state."""
    table: Floats
    """`[cell]`."""
    scratch: Floats
    """`[cell + 1]`."""
    right_hand_side: Floats
    """`[state]`."""
    next_iterate: Floats
    """`[state]`."""
    dense: Floats
    """`[state, state + 1]`, or empty above `MAX_DENSE_STATES`."""


def create_evaluation_workspace(game: MarkovGame) -> PolicyEvaluationWorkspace:
    """Allocate the workspace for `game`, and choose its iteration limit from the solvers' costs."""
    state_count, cell_count = game.state_count, game.rewards.shape[1]
    layout = build_layout(game.action_counts, np.tile(game.max_action_counts, (state_count, 1)))
    starts = np.zeros(2, np.int64) if game.is_matrix else game.successor_start[game.cell_start]
    edge_start = np.zeros(state_count + 1, np.int64)
    targets, transition_edges = np.empty((2, len(game.successors)), np.int64)
    _merge_transitions(
        starts, game.successors, np.full(state_count, -1), edge_start, targets, transition_edges
    )
    targets = targets[: edge_start[-1]]
    iteration_cost = len(targets) + state_count
    dense_size = state_count if state_count <= MAX_DENSE_STATES and game.horizon is None else 0
    max_iterations = (
        state_count**3 // (12 * iteration_cost)
        if dense_size
        else max(MIN_ITERATIONS, MAX_OPERATIONS_PER_SOLVE // iteration_cost)
    )
    return PolicyEvaluationWorkspace(
        layout,
        game.discount,
        game.is_episodic,
        game.horizon is not None,
        game.is_terminal,
        game.successor_start,
        game.successors,
        game.probabilities,
        edge_start,
        targets,
        transition_edges,
        max_iterations=max_iterations if max_iterations >= MIN_ITERATIONS else 0,
        weights=np.empty(len(targets)),
        occupancy=np.empty(cell_count),
        table=np.empty(cell_count),
        scratch=np.empty(cell_count + 1),
        right_hand_side=np.empty(state_count),
        next_iterate=np.empty(state_count),
        dense=np.empty((dense_size, dense_size + 1)),
    )


@inline_function(allocates=False)
def compute_cell_values(
    workspace: PolicyEvaluationWorkspace, rewards: Floats, values: Floats
) -> None:
    """Write `rewards[cell]` plus the discounted mean next `values[state]` to `workspace.table`."""
    if workspace.discount == 0:
        copy_array(rewards, workspace.table)
        return
    for cell in range(len(rewards)):
        next_value = 0.0
        for index in range(workspace.successor_start[cell], workspace.successor_start[cell + 1]):
            entry = np.uint64(index)
            next_value += (
                workspace.probabilities[entry] * values[np.uint64(workspace.successors[entry])]
            )
        workspace.table[cell] = rewards[cell] + workspace.discount * next_value


@inline_function(allocates=False)
def solve_values(workspace: PolicyEvaluationWorkspace, values: Floats) -> bool:
    """Solve v = b + discount P v in place in `values[state]`; return whether it converged.

    b is `workspace.right_hand_side`, P is the chain under `workspace.occupancy`, and `values` holds
    the initial guess. Overwrites the workspace's `weights`, `next_iterate` and `dense`, and sets b
    to 0 in terminal states.
    """
    if workspace.is_episodic:
        for state in range(len(values)):
            if workspace.is_terminal[state]:
                workspace.right_hand_side[state] = values[state] = 0.0
    if workspace.discount == 0:
        copy_array(workspace.right_hand_side, values)
        return True
    _compute_edge_weights(workspace)
    if workspace.is_time_ordered:
        for state in range(len(values) - 1, -1, -1):
            values[state] = workspace.right_hand_side[state] + _sum_over_edges(
                workspace, state, values
            )
        return True
    for _ in range(workspace.max_iterations):
        low, high, magnitude = np.inf, -np.inf, 0.0
        for state in range(len(values)):
            value = workspace.right_hand_side[state] + _sum_over_edges(workspace, state, values)
            low, high = min(low, value - values[state]), max(high, value - values[state])
            workspace.next_iterate[state], magnitude = value, max(magnitude, abs(value))
        # The minimum and maximum change bound the solution; shift to their midpoint.
        has_converged = high - low <= ROUNDING_TOLERANCE * magnitude
        shift = (
            workspace.discount / (1 - workspace.discount) * (low + high) / 2
            if has_converged and not workspace.is_episodic
            else 0.0
        )
        for state in range(len(values)):
            values[state] = workspace.next_iterate[state] + shift
        if has_converged:
            return True
    if len(workspace.dense):
        copy_array(workspace.right_hand_side, values)
        _factorize_and_solve(workspace, values)
    return len(workspace.dense) > 0


@inline_function(allocates=False)
def solve_visits(workspace: PolicyEvaluationWorkspace, visits: Floats) -> None:
    """Solve the transposed system, y = b + discount P'y, into `visits[state]`.

    Reads and overwrites the same fields of `workspace` as `solve_values`.
    """
    _compute_edge_weights(workspace)
    state_count, dense = len(visits), workspace.dense
    copy_array(workspace.right_hand_side, visits)
    if workspace.is_time_ordered:
        _add_inflows(workspace, visits, visits)
        return
    for _ in range(workspace.max_iterations):
        copy_array(workspace.right_hand_side, workspace.next_iterate)
        _add_inflows(workspace, visits, workspace.next_iterate)
        change = magnitude = 0.0
        for state in range(state_count):
            change = max(change, abs(workspace.next_iterate[state] - visits[state]))
            visits[state] = workspace.next_iterate[state]
            magnitude = max(magnitude, abs(visits[state]))
        if change <= ROUNDING_TOLERANCE * magnitude:
            return
    if len(dense):
        _factorize_and_solve(workspace, visits)
        copy_array(workspace.right_hand_side, visits)
        for state in range(state_count):
            for later in range(state + 1, state_count):
                visits[later] += dense[state, later] * visits[state]
        for state in range(state_count - 1, -1, -1):
            visits[state] /= dense[state, state]
            for earlier in range(state):
                visits[earlier] += dense[state, earlier] * visits[state]


@inline_function(allocates=False)
def copy_array(source: Floats, target: Floats) -> None:
    """Copy the one-dimensional `source` into `target`, without allocating."""
    for index in range(len(source)):
        target[index] = source[index]


@inline_function(allocates=False)
def _compute_edge_weights(workspace: PolicyEvaluationWorkspace) -> None:
    """Fill `workspace.weights[edge]` from `workspace.occupancy[cell]`."""
    workspace.weights.fill(0.0)
    for cell in range(len(workspace.occupancy)):
        weight = workspace.discount * workspace.occupancy[cell]
        for index in range(workspace.successor_start[cell], workspace.successor_start[cell + 1]):
            entry = np.uint64(index)
            workspace.weights[np.uint64(workspace.transition_edges[entry])] += (
                weight * workspace.probabilities[entry]
            )
    if workspace.is_episodic:
        for state in range(len(workspace.is_terminal)):
            if workspace.is_terminal[state]:
                workspace.weights[workspace.edge_start[state]] = 0.0


@inline_function(allocates=False)
def _add_inflows(workspace: PolicyEvaluationWorkspace, visits: Floats, totals: Floats) -> None:
    """Add the weighted `visits[state]` to the `totals` of its successors, in state order."""
    for state in range(len(visits)):
        for edge in range(workspace.edge_start[state], workspace.edge_start[state + 1]):
            totals[workspace.targets[edge]] += workspace.weights[edge] * visits[state]


@inline_function(allocates=False)
def _sum_over_edges(workspace: PolicyEvaluationWorkspace, state: int, values: Floats) -> float:
    """Return the weighted sum of `values[state]` over the edges of `state`."""
    start, end = workspace.edge_start[state], workspace.edge_start[state + 1]
    even = odd = 0.0
    for pair in range((end - start) >> 1):
        even_edge, odd_edge = np.uint64(start + 2 * pair), np.uint64(start + 2 * pair + 1)
        even += workspace.weights[even_edge] * values[np.uint64(workspace.targets[even_edge])]
        odd += workspace.weights[odd_edge] * values[np.uint64(workspace.targets[odd_edge])]
    if (end - start) & 1:
        even += workspace.weights[end - 1] * values[workspace.targets[end - 1]]
    return even + odd


@inline_function(allocates=False)
def _factorize_and_solve(workspace: PolicyEvaluationWorkspace, values: Floats) -> None:
    """Factorize the system into `workspace.dense`, and solve it for `values[state]` in place."""
    state_count = len(values)
    for state in range(state_count):
        discount = 0.0 if workspace.is_terminal[state] else workspace.discount
        reset_system_row(workspace.dense, state, discount)
        for edge in range(workspace.edge_start[state], workspace.edge_start[state + 1]):
            workspace.dense[state, workspace.targets[edge]] = workspace.weights[edge]
    eliminate_states(workspace.dense, values)


@kernel(allocates=False)
def _merge_transitions(
    starts: Ints,
    successors: Ints,
    latest_edge: Ints,
    edge_start: Ints,
    targets: Ints,
    transition_edges: Ints,
) -> None:
    """Fill `edge_start[state + 1]`, `targets[edge]` and `transition_edges[transition]`.

    `starts[state + 1]` holds offsets into `successors[transition]`. `latest_edge[state]` is
    scratch, initially -1.
    """
    edge_count = 0
    for state in range(len(starts) - 1):
        for entry in range(starts[state], starts[state + 1]):
            target = successors[entry]
            if latest_edge[target] < edge_start[state]:
                latest_edge[target], targets[edge_count] = edge_count, target
                edge_count += 1
            transition_edges[entry] = latest_edge[target]
        edge_start[state + 1] = edge_count
