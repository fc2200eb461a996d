"""A game's transitions, ordered by one player's states and actions.

One flat loop per action is several times faster than a loop per cell.
"""

import numpy as np
from numpy.typing import NDArray

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.games.markov import MarkovGame, Transitions
from sbr_core.schema.arrays import Floats, Ints

type GroupedTransitions = tuple[NDArray[np.uint64], NDArray[np.uint32], Floats, NDArray[np.uint32]]
"""The `[state * action + 1]` offsets of the groups, then each transition's next state, probability
and joint action of the other players. In the *weighted* form, the probabilities include those of
the others' actions, and the last array is empty.
"""

NO_TRANSITIONS: GroupedTransitions = (
    np.zeros(0, np.uint64),
    np.zeros(0, np.uint32),
    np.zeros(0),
    np.zeros(0, np.uint32),
)


def group_transitions(
    game: MarkovGame, player: int, others: Floats | None = None
) -> GroupedTransitions:
    """Group the transitions of `game` by state and by the padded action of `player`.

    With the other players' policy `others[state, joint action]`, return the weighted form.
    """
    action_count, size = game.max_action_counts[player], len(game.successors)
    grouped = (
        np.zeros(game.state_count * action_count + 1, np.uint64),
        np.empty(size, np.uint32),
        np.empty(size),
        np.empty(size if others is None else 0, np.uint32),
    )
    weights = np.zeros((0, 0)) if others is None else others
    _fill_groups(game.action_counts, game.transitions, player, action_count, weights, grouped)
    return grouped


@kernel(allocates=False)
def _fill_groups(
    counts: Ints,
    transitions: Transitions,
    player: int,
    action_count: int,
    others: Floats,
    out: GroupedTransitions,
) -> None:
    """Fill `out`, in the weighted form unless `others` is empty. `counts` is `[state, player]`."""
    start, successors, probabilities = transitions
    starts, grouped_successors, grouped_probabilities, joint_actions = out
    first_cell = transition_count = 0
    for state in range(len(counts)):
        outer_size, count, inner_size = get_axis_sizes(counts, state, player)
        for action in range(action_count):
            for outer in range(outer_size if action < count else 0):
                for inner in range(inner_size):
                    joint_action = np.uint64(outer * inner_size + inner)
                    weight = others[state, joint_action] if len(others) else 1.0
                    if weight == 0:
                        continue
                    cell = first_cell + (outer * count + action) * inner_size + inner
                    k, stop = start[np.uint64(cell)], start[np.uint64(cell + 1)]
                    # LLVM would vectorize a `for` loop, which is slower for a few successors.
                    while k < stop:
                        index = np.uint64(transition_count)
                        grouped_successors[index] = successors[np.uint64(k)]
                        grouped_probabilities[index] = weight * probabilities[np.uint64(k)]
                        if len(joint_actions):
                            joint_actions[index] = joint_action
                        transition_count += 1
                        k += 1
            starts[state * action_count + action + 1] = transition_count
        first_cell += outer_size * count * inner_size


@inline_function(allocates=False)
def get_axis_sizes(counts: Ints, state: int, player: int) -> tuple[int, int, int]:
    """Return the joint action counts of the players before `player`, of it, and after it.

    These are the shape of the cells of `state`, as a 3-D array. `counts` is `[state, player]`.
    """
    outer_size = inner_size = 1
    for other in range(counts.shape[1]):
        outer_size *= counts[state, other] if other < player else 1
        inner_size *= counts[state, other] if other > player else 1
    return outer_size, counts[state, player], inner_size
