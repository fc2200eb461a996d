"""Proposes a policy that carries an improvement along a long chain of states in one step.

Policy iteration changes an action only next to states that have already improved, so on a corridor
it needs a number of steps proportional to the length. The proposal instead routes every state that
might gain toward an improvable state. It is only a heuristic: the caller evaluates it exactly, and
keeps it where it is better.
"""

import heapq
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from sbr_core.compiler.decorators import kernel
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.numerics.grouped_transitions import GroupedTransitions
from sbr_core.schema.arrays import Floats, Ints


def propose_policy(
    game: MarkovGame,
    weighted: GroupedTransitions,
    rewards: Floats,
    policy: Floats,
    values: Floats,
    is_improved: Any,
) -> Floats:
    """Return the deterministic `policy[state, action]`, redirected toward `is_improved[state]`.

    `rewards` is `[state, action]`, and `values[state]` is a lower bound on the optimal values.
    """
    check_cancellation()
    (starts, successors, probabilities, _), (state_count, action_count) = weighted, policy.shape
    size = starts[-1]
    transitions = csr_array(
        (probabilities[:size].copy(), successors[:size].astype(np.int64), starts.astype(np.int64)),
        shape=(policy.size, state_count),
    )
    transitions.sum_duplicates()
    # An action is a route only to its likeliest successors, not to those that it reaches by noise.
    max_probabilities = transitions.max(axis=1).toarray()
    transitions.data[
        transitions.data < np.repeat(max_probabilities, np.diff(transitions.indptr)) / 2
    ] = 0
    transitions.eliminate_zeros()
    by_successor = transitions.tocsc()
    actions = policy.argmax(axis=1)
    check_cancellation()
    _redirect_actions(
        (by_successor.indptr.astype(np.int64), by_successor.indices.astype(np.int64)),
        np.asarray(by_successor.data, np.float64),
        rewards,
        game.discount,
        values.copy(),
        np.flatnonzero(is_improved),
        game.is_terminal.copy(),
        actions,
    )
    return np.asarray(np.arange(action_count) == actions[:, None], dtype=np.float64)


@kernel
def _redirect_actions(
    predecessors: tuple[Ints, Ints],
    probabilities: Floats,
    rewards: Floats,
    discount: float,
    labels: Floats,
    improved_states: Ints,
    is_settled: Any,
    actions: Ints,
) -> None:
    """Run Dijkstra's search backward from `improved_states`, highest label first.

    `predecessors` and `probabilities` hold the `[state * action, next state]` transitions in CSC
    form. A label is the value of a route if every transition on it were certain. A state joins a
    route that exceeds its label, with the action most likely to follow it. Mutates `labels`,
    `is_settled` and `actions`, all `[state]`.
    """
    (starts, groups), action_count = predecessors, rewards.shape[1]
    heap = [(-labels[state], state) for state in improved_states]
    heapq.heapify(heap)
    route_probabilities = np.zeros(len(labels))
    while heap:
        _, successor = heapq.heappop(heap)
        if is_settled[successor]:
            continue
        is_settled[successor] = True
        for entry in range(starts[successor], starts[successor + 1]):
            state, action = divmod(groups[entry], action_count)
            label = rewards[state, action] + discount * labels[successor]
            is_likelier = 0 < route_probabilities[state] < probabilities[entry]
            is_better = label > labels[state] or (label == labels[state] and is_likelier)
            if is_better and not is_settled[state]:
                labels[state], actions[state] = label, action
                route_probabilities[state] = probabilities[entry]
                heapq.heappush(heap, (-label, state))
