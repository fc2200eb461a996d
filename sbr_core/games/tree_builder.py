"""Builds an `ExtensiveGame` from its nodes in preorder, in time and memory linear in them."""

from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import add

import numpy as np

from sbr_core.games.extensive import TERMINAL, ExtensiveGame

type Payoffs = Sequence[float]


@dataclass
class _Owner:
    """The sets of one player, or of chance."""

    indices: dict[Hashable, int] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    label_indices: list[int] = field(default_factory=list)
    parent_sequences: list[int] = field(default_factory=list)
    first_sequences: list[int] = field(default_factory=lambda: [1])


class TreeBuilder:
    """Call one `add_` method for each node in preorder, and then `build`.

    The nodes of an information set must have equal action counts. `payoffs`, which have an entry
    for each player, add up along a path.
    """

    def __init__(self, player_count: int) -> None:
        self._player_count = player_count
        self._owners = [_Owner() for _ in range(player_count + 1)]
        self._label_indices: dict[tuple[str, ...], int] = {}
        self._node_owners, self._node_sets = array("q"), array("q")
        self._chance_probabilities = array("d")
        self._terminal_payoffs, self._terminal_reach = array("d"), array("d")
        self._terminal_sequences = array("q")
        self._imperfect_recall: tuple[int, int] | None = None
        # For each node still to come: the players' sequences, chance's reach, the payoffs so far.
        self._pending: list[tuple[tuple[int, ...], float, Payoffs]] = [((0,) * player_count, 1, ())]

    def add_terminal(self, payoffs: Payoffs) -> None:
        """Add a leaf that pays `payoffs`."""
        sequences, reach, total = self._visit(TERMINAL, 0, payoffs)
        self._terminal_sequences.extend(sequences)
        self._terminal_reach.append(reach)
        self._terminal_payoffs.extend(total or [0.0] * self._player_count)

    def add_chance(
        self, probabilities: Sequence[float], labels: Sequence[str], payoffs: Payoffs = ()
    ) -> None:
        """Add a node where chance takes the actions `labels` with `probabilities`."""
        chance, key = self._owners[-1], (*probabilities, *labels)
        if (index := chance.indices.get(key)) is None:
            index = self._add_set(chance, key, "", labels, 0)
            self._chance_probabilities.extend(probabilities)
        sequences, reach, total = self._visit(self._player_count, index, payoffs)
        self._pending += [(sequences, reach * weight, total) for weight in reversed(probabilities)]

    def add_decision(
        self, player: int, set_name: str, labels: Sequence[str], payoffs: Payoffs = ()
    ) -> None:
        """Add a node where `player` (from 0), in information set `set_name`, has `labels`."""
        owner, parent_sequence = self._owners[player], self._pending[-1][0][player]
        if (index := owner.indices.get(set_name)) is None:
            index = self._add_set(owner, set_name, set_name, labels, parent_sequence)
        elif owner.parent_sequences[index] != parent_sequence and not self._imperfect_recall:
            self._imperfect_recall = player, index
        sequences, reach, total = self._visit(player, index, payoffs)
        before, after = sequences[:player], sequences[player + 1 :]
        first, stop = owner.first_sequences[index : index + 2]
        for sequence in range(stop - 1, first - 1, -1):
            self._pending.append(((*before, sequence, *after), reach, total))

    def build(self) -> ExtensiveGame:
        """Return the game, once every node has been added."""
        assert not self._pending
        owners, shape = self._owners, (-1, self._player_count)
        set_starts = np.cumsum([0, *(len(owner.names) for owner in owners)])
        node_owners = np.array(self._node_owners)
        node_sets = set_starts[node_owners] + np.array(self._node_sets)
        recall = self._imperfect_recall
        return ExtensiveGame(
            node_sets=np.where(node_owners == TERMINAL, TERMINAL, node_sets),
            set_starts=set_starts,
            set_names=[name for owner in owners for name in owner.names],
            set_label_indices=_concatenate([owner.label_indices for owner in owners]),
            label_lists=list(map(list, self._label_indices)),
            parent_sequences=_concatenate([owner.parent_sequences for owner in owners]),
            chance_probabilities=np.array(self._chance_probabilities),
            terminal_payoffs=np.array(self._terminal_payoffs).reshape(shape),
            terminal_sequences=np.array(self._terminal_sequences).reshape(shape),
            terminal_reach=np.array(self._terminal_reach),
            imperfect_recall_set=int(set_starts[recall[0]]) + recall[1] if recall else None,
        )

    def _visit(
        self, owner_index: int, set_index: int, payoffs: Payoffs
    ) -> tuple[tuple[int, ...], float, Payoffs]:
        self._node_owners.append(owner_index)
        self._node_sets.append(set_index)
        sequences, reach, total = self._pending.pop()
        if total and payoffs:
            return sequences, reach, list(map(add, total, payoffs, strict=True))
        return sequences, reach, total or payoffs

    def _add_set(
        self, owner: _Owner, key: Hashable, name: str, labels: Sequence[str], parent_sequence: int
    ) -> int:
        owner.indices[key] = len(owner.names)
        owner.names.append(name)
        label_index = self._label_indices.setdefault(tuple(labels), len(self._label_indices))
        owner.label_indices.append(label_index)
        owner.parent_sequences.append(parent_sequence)
        owner.first_sequences.append(owner.first_sequences[-1] + len(labels))
        return owner.indices[key]


def _concatenate(lists: list[list[int]]) -> np.ndarray:
    return np.array([item for items in lists for item in items], np.int64)
