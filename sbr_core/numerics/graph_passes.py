"""Forward and backward passes over a graph game, in time linear in the edge count.

A profile is a flat array with one slot for every node, action axis and action. `graph_arrays` is
the game's compiled form, with inner nodes first, in topological order.
"""

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.games.graph import GraphArrays
from sbr_core.games.layout import Layout
from sbr_core.numerics.joint_actions import (
    NO_AXIS,
    apply_softmax,
    compute_dot_product,
    compute_entropy,
    compute_joint_probabilities,
    marginalize_table,
)
from sbr_core.schema.arrays import Floats


@kernel
def compute_terminal_distributions(graph_arrays: GraphArrays, profiles: Floats) -> Floats:
    """Return the `[batch, terminal]` probabilities of termination under `profiles[batch, slot]`."""
    layout, node_count = graph_arrays.layout, len(graph_arrays.log_backward)
    inner_count = len(layout.counts)
    terminal_probabilities = np.empty((len(profiles), node_count - inner_count))
    reach_probabilities = np.empty(node_count)
    joint = np.empty(_get_max_cell_count(layout))
    for row in range(len(profiles)):
        profile = profiles[row]
        reach_probabilities.fill(0.0)
        for root in graph_arrays.roots:
            reach_probabilities[root] = 1.0
        for node in range(inner_count):
            compute_joint_probabilities(layout, node, profile, NO_AXIS, profile, joint, 0)
            start = layout.cell_start[node]
            for edge in range(start, layout.cell_start[node + 1]):
                reach_probabilities[graph_arrays.successors[edge]] += (
                    reach_probabilities[node] * joint[edge - start]
                )
        for terminal in range(node_count - inner_count):
            terminal_probabilities[row, terminal] = reach_probabilities[inner_count + terminal]
    return terminal_probabilities


@kernel
def compute_action_values(
    graph_arrays: GraphArrays, profiles: Floats, utilities: Floats, is_greedy: bool
) -> tuple[Floats, Floats]:
    """Return the action values `[batch, slot]` and the root values `[batch, player]`.

    `profiles` is `[batch, slot]` and `utilities` is `[batch, axis, terminal]`. After the action,
    its player follows the profile, or plays a best response if `is_greedy`.
    """
    layout, (batch_size, axis_count, terminal_count) = graph_arrays.layout, utilities.shape
    inner_count, graph_count = len(layout.counts), len(graph_arrays.roots)
    q, root_values = np.zeros(profiles.shape), np.empty((batch_size, axis_count * graph_count))
    values = np.empty(inner_count + terminal_count)
    table = np.empty(_get_max_cell_count(layout))
    scratch = np.empty(_get_max_cell_count(layout) + 1)
    for row in range(batch_size):
        profile, row_q = profiles[row], q[row]
        for axis in range(axis_count):
            for terminal in range(terminal_count):
                values[inner_count + terminal] = utilities[row, axis, terminal]
            for node in range(inner_count - 1, -1, -1):
                _average_successor_values(
                    graph_arrays, node, profile, axis, values, row_q, table, scratch
                )
                count, slot = layout.counts[node, axis], layout.slots[node, axis]
                if is_greedy:
                    values[node] = row_q[slot]
                    for action in range(1, count):
                        values[node] = max(values[node], row_q[slot + action])
                else:
                    values[node] = compute_dot_product(profile, slot, row_q, slot, count)
            for graph in range(graph_count):
                root_values[row, axis * graph_count + graph] = values[graph_arrays.roots[graph]]
    return q, root_values


@kernel
def compute_soft_response(
    graph_arrays: GraphArrays, profile: Floats, scores: Floats, response: Floats
) -> float:
    """Write Gamma(`profile`) to `response`; both are `[slot]`.

    Gamma is the policy of each player that minimizes the KL divergence from the path distribution
    whose terminal weights are `exp(scores[axis, terminal])`. The chance player's slots are not
    written. Returns the largest absolute soft value, which determines the rounding error.
    """
    layout, (mover_count, terminal_count) = graph_arrays.layout, scores.shape
    inner_count, axis_count = layout.counts.shape
    values, entropies = np.empty(inner_count + terminal_count), np.zeros((inner_count, axis_count))
    table = np.empty(_get_max_cell_count(layout))
    scratch = np.empty(_get_max_cell_count(layout) + 1)
    for node in range(inner_count if axis_count > 1 else 0):
        for axis in range(axis_count):
            entropies[node, axis] = compute_entropy(layout, node, profile, axis)
    max_magnitude = 0.0
    for axis in range(mover_count):
        for node in range(inner_count, inner_count + terminal_count):
            values[node] = scores[axis, node - inner_count] + graph_arrays.log_backward[node]
        for node in range(inner_count - 1, -1, -1):
            _average_successor_values(
                graph_arrays, node, profile, axis, values, response, table, scratch
            )
            value = apply_softmax(
                response, response, layout.slots[node, axis], layout.counts[node, axis]
            )
            max_magnitude = max(max_magnitude, abs(value))
            for other in range(axis_count):
                value += entropies[node, other] if other != axis else 0.0
            values[node] = value + graph_arrays.log_backward[node]
    return max_magnitude


@kernel
def compute_soft_responses(graph_arrays: GraphArrays, profiles: Floats, scores: Floats) -> Floats:
    """Return Gamma of `profiles[batch, slot]`, for `scores[batch, axis, terminal]`."""
    responses = profiles.copy()
    for row in range(len(profiles)):
        compute_soft_response(graph_arrays, profiles[row], scores[row], responses[row])
    return responses


@kernel
def compute_private_utilities(
    one_move_layout: Layout, terminal_probabilities: Floats, utilities: Floats
) -> Floats:
    """Return the `[batch, terminal]` expected utility of each terminal to its graph's player.

    `utilities[player, cell]` is averaged over the other players' `terminal_probabilities[batch,
    terminal]`. `one_move_layout` has one action for every terminal.
    """
    expected, scratch = np.empty(terminal_probabilities.shape), np.empty(utilities.shape[1] + 1)
    for row in range(len(terminal_probabilities)):
        for player in range(len(utilities)):
            marginalize_table(
                one_move_layout,
                0,
                terminal_probabilities[row],
                player,
                utilities[player],
                0,
                expected[row],
                scratch,
            )
    return expected


@inline_function(allocates=False)
def _average_successor_values(
    graph_arrays: GraphArrays,
    node: int,
    profile: Floats,
    axis: int,
    values: Floats,
    out: Floats,
    table: Floats,
    scratch: Floats,
) -> None:
    """Write the mean successor `values[node]` of every action of `axis` to its slots in `out`.

    Overwrites `table[cell]` and `scratch[cell + 1]`.
    """
    start = graph_arrays.layout.cell_start[node]
    for cell in range(graph_arrays.layout.cell_start[node + 1] - start):
        table[cell] = values[np.uint64(graph_arrays.successors[np.uint64(start + cell)])]
    marginalize_table(graph_arrays.layout, node, profile, axis, table, 0, out, scratch)


@inline_function(allocates=False)
def _get_max_cell_count(layout: Layout) -> int:
    cell_count = 1
    for node in range(len(layout.counts)):
        cell_count = max(cell_count, layout.cell_start[node + 1] - layout.cell_start[node])
    return cell_count
