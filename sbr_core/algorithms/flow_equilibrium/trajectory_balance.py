"""Sampled trajectory balance: an episode's balance error updates the logits along its path."""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.random import draw_uniform
from sbr_core.games.graph import GraphArrays
from sbr_core.numerics.joint_actions import apply_softmax, compute_safe_log, sample_categorical
from sbr_core.schema.arrays import Floats, Ints


class TrajectoryBalanceState(NamedTuple):
    profiles: Floats
    """`[run, slot]`."""
    logits: Floats
    """`[run, slot]`."""
    log_totals: Floats
    """`[run, player]`: z, the estimate of the logarithm of the total flow."""


@kernel
def run_trajectory_balance(
    graph_arrays: GraphArrays,
    terminal_counts: Ints,
    scores: Floats,
    state: TrajectoryBalanceState,
    keys: Ints,
    learning_rate: float,
    decay_steps: float,
    start_step: int,
    stop_step: int,
) -> None:
    """Train on episodes `start_step` to `stop_step - 1`, mutating every array of `state`.

    `terminal_counts` is `[graph]`, `scores[player, outcome]` holds the utilities of `graph_arrays`
    over the temperature, and `keys[run, 2]` the random stream keys. Episode k has the stepsize
    `learning_rate / (1 + k / decay_steps)`.
    """
    layout, graph_count = graph_arrays.layout, len(graph_arrays.roots)
    inner_count, axis_count = layout.counts.shape
    actions, log_ratios = np.empty((inner_count, axis_count), np.int64), np.empty(graph_count)
    next_nodes = np.empty(inner_count, np.int64)
    for run in range(len(keys)):
        profile, logits = state.profiles[run], state.logits[run]
        for episode in range(start_step, stop_step):
            outcome, first_terminal = 0, inner_count
            for graph in range(graph_count):
                node, log_ratios[graph] = graph_arrays.roots[graph], 0.0
                while node < inner_count:
                    cell = 0
                    for axis in range(axis_count):
                        slot, count = layout.slots[node, axis], layout.counts[node, axis]
                        counter = (episode * inner_count + node) * axis_count + axis
                        action = sample_categorical(
                            profile, slot, count, draw_uniform(keys[run, 0], keys[run, 1], counter)
                        )
                        actions[node, axis], cell = action, cell * count + action
                        log_ratios[graph] += compute_safe_log(profile[slot + action])
                    next_nodes[node] = graph_arrays.successors[layout.cell_start[node] + cell]
                    node = next_nodes[node]
                    log_ratios[graph] -= graph_arrays.log_backward[node]
                outcome = outcome * terminal_counts[graph] + node - first_terminal
                first_terminal += terminal_counts[graph]

            stepsize = learning_rate / (1 + episode / decay_steps)
            for player in range(len(scores)):
                graph, axis = (player, 0) if graph_count > 1 else (0, player)
                log_total = state.log_totals[run, player]
                change = stepsize * (log_total + log_ratios[graph] - scores[player, outcome])
                state.log_totals[run, player] = log_total - change
                node = graph_arrays.roots[graph]
                while node < inner_count:
                    slot, count = layout.slots[node, axis], layout.counts[node, axis]
                    for action in range(slot, slot + count):
                        logits[action] += change * profile[action]
                    logits[slot + actions[node, axis]] -= change
                    apply_softmax(logits, profile, slot, count)
                    node = next_nodes[node]
