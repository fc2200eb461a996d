"""The sequence-form linear program of a zero-sum tree, solved by the dual simplex of HiGHS."""

from typing import Any

import numpy as np
lazy from scipy.optimize import linprog
lazy from scipy.sparse import block_array, coo_array

from sbr_core.numerics.cancellation import call_interruptibly
from sbr_core.numerics.sequence_graph import SequenceGraph
from sbr_core.schema.arrays import Floats

MAX_PIVOTS = 20_000
"""Bounds the call, which cannot be checkpointed. Unlike a timeout, it is deterministic."""


def solve_linear_program(
    graph: SequenceGraph, payoffs: Floats, first_set_count: int
) -> Floats | None:
    """Return both players' uncertified `[action]` plans, or None if HiGHS finds no optimum.

    `payoffs` is player 1's at each terminal of `graph`, times chance's reach. Player 1 owns the
    first `first_set_count` sets.
    """
    program = build_linear_program(graph, payoffs, first_set_count)
    result = call_interruptibly(
        lambda: linprog(**program, method="highs-ds", options={"maxiter": MAX_PIVOTS})
    )
    if not result.success or result.x is None:
        return None
    first_plan = result.x[: graph.action_counts[:first_set_count].sum()]
    plans: Floats = np.append(first_plan, -result.ineqlin.marginals[:-1]).clip(0)
    return plans


def build_linear_program(
    graph: SequenceGraph, payoffs: Floats, first_set_count: int
) -> dict[str, Any]:
    """Return the arguments of `linprog` for those of `solve_linear_program`."""
    count, set_count = graph.action_count, graph.set_count
    first_count = int(graph.action_counts[:first_set_count].sum())
    # A row for each set, and a last row that gives the empty sequence probability 1.
    rows = np.concatenate([graph.action_sets, np.arange(set_count + 1)])
    columns = np.concatenate([np.arange(count), graph.parents, [count]])
    signs = np.concatenate([np.ones(count), -np.ones(set_count), [1.0]])
    flows = coo_array((signs, (rows, columns))).tocsr()
    first_sequences, second_sequences = np.r_[:first_count, count], np.r_[first_count : count + 1]
    first_flows = flows[np.r_[:first_set_count, set_count]][:, first_sequences]
    second_flows = flows[first_set_count:][:, second_sequences]
    entries = payoffs / (np.abs(payoffs).max() or 1.0)
    matrix = coo_array((entries, tuple(graph.terminal_actions.T)), shape=(count + 1,) * 2).tocsr()
    matrix = matrix[first_sequences][:, second_sequences]

    # The variables are player 1's plan, then the values of player 2's sets and of the root.
    constraints = block_array([[-matrix.T, second_flows.T], [first_flows, None]], format="csr")
    inequality_count, value_count = len(second_sequences), second_flows.shape[0]
    return {
        "c": np.append(np.zeros(first_count + value_count), -1.0),
        "A_ub": constraints[:inequality_count],
        "b_ub": np.zeros(inequality_count),
        "A_eq": constraints[inequality_count:],
        "b_eq": np.append(np.zeros(first_set_count), 1.0),
        "bounds": [(0, None)] * len(first_sequences) + [(None, None)] * value_count,
    }
