"""Whether play must reach a terminal state, and a bound on how long that takes.

`transitions` is the CSR `[cell, next state]` matrix of a game, `cell_start[state + 1]` holds each
state's first cell, and `is_terminal` is a `[state]` mask. No kernel is compiled here, because the
API process builds games.
"""

from typing import Any

import numpy as np

from sbr_core.errors import MethodFailed
from sbr_core.games.chain_solver import Chain, solve_chain_values
from sbr_core.schema.arrays import Ints

MAX_EPISODE_LENGTH = 1e12
MAX_VALUE_ITERATIONS = 50
MAX_POLICY_IMPROVEMENTS = 50
# The bound on the episode length exceeds the true maximum by at most about this fraction.
LENGTH_TOLERANCE = 0.05


def find_nonterminating_state(transitions: Chain, cell_start: Ints, is_terminal: Any) -> int | None:
    """Return a state from which some policies never reach a terminal state, in linear time.

    A state can terminate under all policies once each of its cells has a successor that can.
    """
    cell_counts = np.diff(cell_start)
    by_successor = transitions.tocsc()
    starts, cells = by_successor.indptr.data, by_successor.indices.data
    states = np.repeat(np.arange(len(cell_counts)), cell_counts).data
    is_cell_visited = bytearray(np.repeat(is_terminal, cell_counts))
    unvisited_counts = np.where(is_terminal, 0, cell_counts).tolist()
    stack = np.flatnonzero(is_terminal).tolist()
    while stack:
        successor = stack.pop()
        for cell in cells[starts[successor] : starts[successor + 1]]:
            if not is_cell_visited[cell]:
                is_cell_visited[cell] = True
                unvisited_counts[state := states[cell]] -= 1
                if not unvisited_counts[state]:
                    stack.append(state)
    return next((state for state, count in enumerate(unvisited_counts) if count), None)


def bound_episode_length(transitions: Chain, cell_start: Ints, is_terminal: Any) -> float:
    """Return a bound on the expected steps to a terminal state, over all states and policies.

    If one backup increases no entry of `lengths` by more than d < 1, then `lengths / (1 - d)` is
    such a bound. The result is clamped to between 1 and `MAX_EPISODE_LENGTH`.
    """
    lengths, first_cells = np.zeros(len(is_terminal)), cell_start[:-1]
    for iteration in range(MAX_VALUE_ITERATIONS + MAX_POLICY_IMPROVEMENTS):
        next_lengths = transitions @ lengths
        max_next_lengths = np.maximum.reduceat(next_lengths, first_cells)
        backup = np.where(is_terminal, 0.0, 1 + max_next_lengths)
        if (increase := max((backup - lengths).max(), 0.0)) <= LENGTH_TOLERANCE:
            return float(np.clip(lengths.max() / (1 - increase), 1, MAX_EPISODE_LENGTH))
        if iteration < MAX_VALUE_ITERATIONS:
            lengths = backup
            continue
        best_cells = np.flatnonzero(
            next_lengths == np.repeat(max_next_lengths, np.diff(cell_start))
        )
        chain = transitions[best_cells[np.searchsorted(best_cells, first_cells)]]
        try:
            lengths = solve_chain_values(chain, 1.0, is_terminal, np.ones(len(lengths)))
        except MethodFailed:
            break
        if lengths.min() < 0 or lengths.max() > MAX_EPISODE_LENGTH:
            break
    return MAX_EPISODE_LENGTH
