"""The sequence form of a tree with perfect recall, laid out for vector instructions.

A *block* is `WIDTH` information sets, one in each lane, of the same player, depth and action count.
A *sequence vector* is `[row, lane]`, flattened: for each player, a row whose first lane is the
empty sequence, then a row for each action of each of its blocks. Spare lanes hold sets that pay
nothing. A *profile* is a sequence vector of action probabilities, and a *realization plan* holds
their products along each sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sbr_core.compiler.memory import allocate_aligned
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.schema.arrays import Floats, Ints

WIDTH = 8
LANES = tuple(range(WIDTH))

# Unsigned indices spare numba its checks for negative ones.
type Indices = NDArray[np.uint32]


class SequenceForm(NamedTuple):
    """An *entry* is a terminal, as a coefficient of one player's payoff."""

    block_starts: Ints
    """`[player + 1]`: each player's first block. A block precedes those of its descendants."""
    block_rows: Ints
    """`[block, 2]`: the row of the first action, and the end of the actions' rows."""
    parents: Floats
    """`[block, lane]`: the sequence that leads to each set. Lanes load only floats."""
    roots: Ints
    """`[player + 1]`: each player's empty sequence, and then the length of a sequence vector."""
    entry_starts: Ints
    """`[player + 1]`."""
    weights: Floats
    """`[entry]`: chance's reach times the payoff, less the player's offset, in its unit."""
    entry_sequences: Indices
    """`[entry, player]`: the paid player's sequence at the terminal, and then the others'."""
    action_sequences: Ints
    """`[action]`: the sequence of each action, with all players' policies end to end."""
    policy_starts: Ints
    """`[player + 1]`: each player's first index into `action_sequences`."""
    offsets: Floats
    """`[player]`: the point of the payoff range that is nearest to 0."""
    units: Floats
    """`[player]`: a power of two that scales the payoffs into [-1, 1] without rounding."""


def build_sequence_form(game: ExtensiveGame) -> SequenceForm:
    """Return the sequence form of `game`, which must have perfect recall."""
    player_count, set_count = game.player_count, game.set_starts[-2]
    owners = np.repeat(np.arange(player_count), np.diff(game.set_starts[:-1]))
    action_counts, policy_starts = (
        game.action_counts[:set_count],
        game.action_starts[game.set_starts[:-1]],
    )
    action_sets = np.repeat(np.arange(set_count), action_counts)
    # Indices into all players' actions, with -1 for an empty sequence.
    parent_sequences = game.parent_sequences[:set_count]
    parent_actions = np.where(parent_sequences, policy_starts[owners] + parent_sequences - 1, -1)
    depths = _compute_depths(np.append(action_sets, -1)[parent_actions])

    blocks, lanes, first_sets = _assign_blocks(np.stack([action_counts, depths, owners]))
    block_owners, row_counts = owners[first_sets], action_counts[first_sets]
    block_starts = np.searchsorted(block_owners, np.arange(player_count + 1))
    rows_before = np.concatenate([[0], np.cumsum(row_counts)])
    first_rows = rows_before[:-1] + block_owners + 1
    roots = (rows_before[block_starts] + np.arange(player_count + 1)) * WIDTH
    actions = np.arange(len(action_sets)) - game.action_starts[action_sets]
    action_sequences = (first_rows[blocks[action_sets]] + actions) * WIDTH + lanes[action_sets]

    def map_sequences(players: Ints, sequences: Ints) -> Indices:
        mapped = np.append(action_sequences, 0)[policy_starts[players] + sequences - 1]
        return np.where(sequences, mapped, roots[players]).astype(np.uint32)

    parents = np.repeat(roots[block_owners, None], WIDTH, axis=1).astype(np.float64)
    parents[blocks, lanes] = map_sequences(owners, parent_sequences)

    payoffs = game.terminal_payoffs
    offsets = np.clip(0, payoffs.min(axis=0), payoffs.max(axis=0))
    units = np.ldexp(1.0, np.frexp(np.abs(payoffs - offsets).max(axis=0))[1])
    weights = (payoffs - offsets) / units * game.terminal_reach[:, None]
    sequences = map_sequences(np.arange(player_count), game.terminal_sequences)
    entries = [
        _order_entries(weights[:, player], np.roll(sequences, -player, axis=1))
        for player in range(player_count)
    ]
    return SequenceForm(
        block_starts=block_starts,
        block_rows=np.column_stack([first_rows, first_rows + row_counts]),
        parents=parents,
        roots=roots,
        entry_starts=np.cumsum([0, *(len(entry_weights) for entry_weights, _ in entries)]),
        weights=np.concatenate([entry_weights for entry_weights, _ in entries]),
        entry_sequences=np.concatenate([entry_sequences for _, entry_sequences in entries]),
        action_sequences=action_sequences,
        policy_starts=policy_starts,
        offsets=offsets,
        units=units,
    )


def allocate_vectors(form: SequenceForm, count: int) -> Floats:
    """Return `count` sequence vectors of zeros for `form`."""
    return allocate_aligned((count, int(form.roots[-1])))


def join_policies(form: SequenceForm, policies: list[Floats]) -> Floats:
    """Return the `[batch, sequence]` profiles of each player's `[batch, 1, action]` `policies`."""
    profiles = allocate_vectors(form, len(policies[0]))
    profiles[:, form.action_sequences] = np.hstack([policy[:, 0] for policy in policies])
    return profiles


def split_profiles(form: SequenceForm, profiles: Floats) -> list[Floats]:
    """Return each player's `[batch, 1, action]` part of the `[batch, sequence]` `profiles`."""
    sequences_by_player = np.split(form.action_sequences, form.policy_starts[1:-1])
    return [profiles.take(sequences, axis=1)[:, None] for sequences in sequences_by_player]


def _compute_depths(parents: Ints) -> Ints:
    """Return each item's number of ancestors, by pointer jumping. A root's parent is -1."""
    ancestors, depths = np.append(parents, -1), np.append(parents >= 0, 0)
    while (ancestors >= 0).any():
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    return depths[:-1]


def _assign_blocks(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each set's block and lane, and each block's first set. `keys` is `[key, set]`."""
    order = np.lexsort(keys)
    sorted_lanes = _rank_in_groups(np.diff(keys[:, order], prepend=-1).any(axis=0)) % WIDTH
    blocks, lanes = np.empty((2, len(order)), np.int64)
    blocks[order], lanes[order] = np.cumsum(sorted_lanes == 0) - 1, sorted_lanes
    return blocks, lanes, order[sorted_lanes == 0]


def _order_entries(weights: Floats, sequences: Indices) -> tuple[Floats, Indices]:
    """Drop zero `weights`, and interleave the paid `sequences` so that additions overlap."""
    terminals = np.flatnonzero(weights)
    terminals = terminals[np.argsort(sequences[terminals, 0], stable=True)]
    ranks = _rank_in_groups(np.diff(sequences[terminals, 0].astype(np.int64), prepend=-1) != 0)
    # Interleaving only within short ranges keeps the sums in the processor's cache.
    terminals = terminals[np.lexsort([ranks, sequences[terminals, 0] // 256])]
    return weights[terminals], sequences[terminals]


def _rank_in_groups(is_first: NDArray[np.bool_] | np.bool_) -> Ints:
    """Return each item's distance from the latest item at which `is_first` holds."""
    indices = np.arange(is_first.size)
    return indices - np.maximum.accumulate(np.where(is_first, indices, 0))
