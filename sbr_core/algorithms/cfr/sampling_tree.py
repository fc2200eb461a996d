"""The layout of a game tree and of a traversal's stack, as the kernels in `sampling` read them."""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.decorators import kernel
from sbr_core.games.extensive import TERMINAL, ExtensiveGame
from sbr_core.numerics.sequence_form import SequenceForm
from sbr_core.schema.arrays import Floats, Ints

# A node's entries. Siblings are adjacent. A terminal's FIRST_CHILD is its row in the payoffs.
FIRST_CHILD, ACTION_COUNT, FIRST_REGRET, OWNER, NODE_ENTRIES = range(5)
# A stack frame starts with a copy of the node's entries, because lanes load a frame all at once.
ACTION, SAMPLING_PROBABILITY, SCALE, INCREMENT, INVERSE_REACH = range(NODE_ENTRIES, 9)
FRAME_ENTRIES = 9
# Below the frame lie these for each action, up to the frame's *width*: the most that a lane has.
REGRET, VALUE, ACTION_ENTRIES = range(3)


class SamplingTree(NamedTuple):
    nodes: Floats
    """`[node, NODE_ENTRIES]`."""
    payoffs: Floats
    """`[terminal, player]`, in the units of the sequence form."""
    regret_count: int
    """The offset of the baselines in a run's memory."""
    max_depth: int


def build_sampling_tree(game: ExtensiveGame, form: SequenceForm) -> tuple[SamplingTree, int]:
    """Return the tree as the kernels read it, and the entries that their stack needs."""
    sets, is_terminal = game.node_sets, game.node_sets == TERMINAL
    # `TERMINAL` indexes the appended last element.
    action_counts = np.append(game.action_counts, 0)[sets]
    owners = np.append(np.repeat(np.arange(game.player_count + 1), np.diff(game.set_starts)), -1)
    indices, first_children, depths = np.zeros((3, len(sets)), np.int64)
    _number_nodes(action_counts, indices, first_children, depths)
    first_children[is_terminal] = np.arange(is_terminal.sum())
    nodes = np.empty((len(sets), NODE_ENTRIES))
    nodes[indices] = np.column_stack(
        [first_children, action_counts, game.action_starts[sets], owners[sets]]
    )
    payoffs = (game.terminal_payoffs - form.offsets) / form.units
    widths = np.zeros(depths.max() + 1, np.int64)
    np.maximum.at(widths, depths, action_counts)
    stack_size = int((FRAME_ENTRIES + ACTION_ENTRIES * widths).sum())
    return SamplingTree(nodes, payoffs, int(game.action_starts[-1]), int(depths.max())), stack_size


@kernel(allocates=False)
def _number_nodes(action_counts: Ints, indices: Ints, first_children: Ints, depths: Ints) -> None:
    """Number a tree's nodes so that siblings are adjacent. Every array is `[node]`, in preorder.

    Fills each node's index, that of its first child, and its depth, from zeros.
    """
    # The subtree sizes, in `first_children` until it is overwritten.
    for node in range(len(indices) - 1, -1, -1):
        first_children[node] = 1
        for _ in range(action_counts[node]):
            first_children[node] += first_children[node + first_children[node]]
    next_index = 1
    for node in range(len(indices)):
        child, first_children[node] = node + 1, next_index
        for _ in range(action_counts[node]):
            indices[child], depths[child] = next_index, depths[node] + 1
            child, next_index = child + first_children[child], next_index + 1
