"""Which sequences of a tree interact, and a sparse elimination order for its linear systems.

An *action index* counts all players' actions end to end. The index `action_count` stands for every
player's empty sequence. Nothing here compiles a kernel, so `resolve` may use it.
"""

import math

import numpy as np
lazy from scipy.sparse import coo_array, csc_array, eye_array, tril
lazy from scipy.sparse.linalg import spilu

from sbr_core.games.extensive import ExtensiveGame
from sbr_core.schema.arrays import Ints


class SequenceGraph:
    """The information sets and the reachable terminals of `game`, by action index."""

    def __init__(self, game: ExtensiveGame) -> None:
        self.action_count, self.set_count = game.policy_size, int(game.set_starts[-2])
        policy_starts = game.action_starts[game.set_starts[:-2]]

        def get_indices(starts: Ints, sequences: Ints) -> Ints:
            return np.where(sequences, starts + sequences - 1, self.action_count)

        self.action_counts = game.action_counts[: self.set_count]
        self.action_sets = np.repeat(np.arange(self.set_count), self.action_counts)
        self.parents = get_indices(
            np.repeat(policy_starts, np.diff(game.set_starts[:-1])),
            game.parent_sequences[: self.set_count],
        )
        """`[set]`: the action that leads to it."""
        self.terminals = np.flatnonzero(game.terminal_reach)
        self.terminal_actions = get_indices(policy_starts, game.terminal_sequences[self.terminals])
        """`[terminal, player]`: each player's last action."""

    def list_interactions(self) -> tuple[Ints, Ints, Ints]:
        """Return `(terminal, player, other player)` wherever both have moved on the path."""
        has_moved = self.terminal_actions < self.action_count
        is_other = ~np.eye(has_moved.shape[1], dtype=bool)
        terminals, players, others = np.nonzero(
            has_moved[..., None] & has_moved[:, None] & is_other
        )
        return terminals, players, others

    def rank_sets(self) -> Ints:
        """Return each set's position in a minimum-degree elimination order."""
        return _rank_by_minimum_degree(self._build_adjacency())

    def estimate_factorization_work(self, max_work: float) -> float:
        """Return the multiplications of one LU factorization, or infinity beyond `max_work`."""
        adjacency = self._build_adjacency()
        order = np.argsort(_rank_by_minimum_degree(adjacency))
        lower = tril(adjacency[order][:, order], -1, format="csc")
        sizes, rows = (self.action_counts[order] + 1).tolist(), lower.indices.tolist()
        starts, work = lower.indptr.tolist(), 0.0
        fill: dict[int, set[int]] = {}
        for index, size in enumerate(sizes):
            neighbors = fill.pop(index, set())
            neighbors.update(rows[starts[index] : starts[index + 1]])
            neighbors.discard(index)
            width = sum(map(sizes.__getitem__, neighbors))
            # Within a set, the actions are coupled only through sets eliminated earlier.
            work += size * (width + 1) ** 2 + size**2 * width
            if work > max_work:
                return math.inf
            if neighbors:
                fill.setdefault(min(neighbors), set()).update(neighbors)
        return work

    def _build_adjacency(self) -> csc_array:
        """Return a symmetric, diagonally dominant matrix with an entry for each coupled pair."""
        terminals, players, others = self.list_interactions()
        children = np.flatnonzero(self.parents < self.action_count)
        parent_sets = self.action_sets[self.parents[children]]
        rows, columns = (
            np.concatenate([self.action_sets[self.terminal_actions[terminals, movers]], *pair])
            for movers, pair in (
                (players, (children, parent_sets)),
                (others, (parent_sets, children)),
            )
        )
        pairs = coo_array((np.ones(len(rows)), (rows, columns)), shape=(self.set_count,) * 2)
        return (pairs + eye_array(self.set_count) * (len(rows) + 1)).tocsc()


def _rank_by_minimum_degree(adjacency: csc_array) -> Ints:
    # SciPy exposes the ordering only through a factorization, so this one drops every entry.
    factors = spilu(
        adjacency,
        drop_tol=1.0,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        options={"SymmetricMode": True},
    )
    return np.array(factors.perm_c, np.int64)
