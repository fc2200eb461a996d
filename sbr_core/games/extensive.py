"""The built form of a game tree."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game, PolicyLayout
from sbr_core.games.markov import CONSTANT_SUM_TOLERANCE
from sbr_core.games.probabilities import normalize_rows, require_probabilities
from sbr_core.games.tree_labels import InformationSetLabel, TreeNode
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.messages import quote_text

TERMINAL = -1
MAX_OUTLINE_NODES = 200


class ExtensiveGame(Game):
    """A tree with chance and information sets, for one or more players.

    *Sets* are the players' information sets, player by player and each in order of first visit,
    followed by the distinct chance distributions. A policy is `[..., 1, action]`, with the actions
    of the player's sets end to end. A player's *sequence* is 0 before its first move, and then 1
    plus the index in its policy of its latest action.
    """

    kind: Literal["extensive"] = "extensive"
    node_sets: Ints
    """`[node]`, in preorder: the node's set, or `TERMINAL`."""
    set_starts: Ints
    """`[player + 2]`: each player's first set, then that of chance, then the set count."""
    set_names: list[str]
    set_label_indices: Ints
    """`[set]`: an index into `label_lists`."""
    label_lists: list[list[str]]
    """The distinct lists of action labels."""
    parent_sequences: Ints
    """`[set]`: the owner's sequence on arrival."""
    chance_probabilities: Floats
    """The distributions of the chance sets, end to end."""
    terminal_payoffs: Floats
    """`[terminal, player]`, in preorder: the sum of the payoffs along the path."""
    terminal_sequences: Ints
    """`[terminal, player]`."""
    terminal_reach: Floats
    """`[terminal]`: the product of the chance probabilities along the path."""
    imperfect_recall_set: int | None
    """The first set whose nodes differ in their owner's sequence, if there is one."""

    action_labels: ClassVar[None] = None
    state_labels: ClassVar[None] = None

    @property
    def player_count(self) -> int:
        return len(self.set_starts) - 2

    @property
    def state_count(self) -> int:
        return max(1, int(self.set_starts[-2]))

    @property
    def size(self) -> int:
        return self.node_sets.size + self.terminal_payoffs.size

    @property
    def policy_size(self) -> int:
        return int(self.action_starts[self.set_starts[-2]])

    @property
    def policy_layout(self) -> PolicyLayout:
        return "by_information_set"

    @property
    def default_learner_name(self) -> str:
        return "cfr"

    @cached_property
    def action_counts(self) -> Ints:
        """`[set]`."""
        return np.fromiter(map(len, self.label_lists), np.int64)[self.set_label_indices]

    @cached_property
    def action_starts(self) -> Ints:
        """`[set + 1]`: each set's first action, with all sets' actions end to end."""
        return np.concatenate([[0], np.cumsum(self.action_counts)])

    @cached_property
    def payoff_sum(self) -> float | None:
        """The sum of both players' payoffs, if there are two and it is constant."""
        if self.player_count != 2:
            return None
        sums = self.terminal_payoffs.sum(axis=1)
        low, high = float(sums.min()), float(sums.max())
        is_constant = high - low <= CONSTANT_SUM_TOLERANCE * np.abs(self.terminal_payoffs).max()
        return (low + high) / 2 if is_constant else None

    @property
    def information_set_labels(self) -> list[list[InformationSetLabel]]:
        return [
            [
                InformationSetLabel(name=self.set_names[index], actions=self.get_labels(index))
                for index in range(start, stop)
            ]
            for start, stop in pairwise(self.set_starts[:-1].tolist())
        ]

    @property
    def tree_outline(self) -> list[TreeNode] | None:
        return list(self._generate_outline()) if len(self.node_sets) <= MAX_OUTLINE_NODES else None

    def describe(self) -> str:
        return f"tree of {len(self.node_sets):,} nodes"

    def get_labels(self, set_index: int) -> list[str]:
        """Return the action labels of the set `set_index`."""
        return self.label_lists[self.set_label_indices[set_index]]

    def get_owner(self, set_index: int) -> int:
        """Return the player of the set `set_index`, from 0; `player_count` for chance."""
        return int(np.searchsorted(self.set_starts, set_index, side="right")) - 1

    def get_chance_probabilities(self, set_index: int) -> Floats:
        """Return the distribution of the chance set `set_index`."""
        start, stop = self.action_starts[set_index : set_index + 2] - self.policy_size
        return self.chance_probabilities[start:stop]

    def get_action_counts(self, player: int) -> Ints:
        """Return the action count of each information set of `player`."""
        return self.action_counts[self.set_starts[player] : self.set_starts[player + 1]]

    def get_uniform_policy(self, player: int) -> Floats:
        counts = self.get_action_counts(player)
        return np.repeat(1 / counts, counts)[None]

    def require_perfect_recall(self, algorithm_name: str) -> None:
        """Raise `InvalidInput` for `algorithm_name` if a player forgets what it did or knew."""
        if (set_index := self.imperfect_recall_set) is not None:
            raise InvalidInput(
                "/name",
                f"{algorithm_name} needs perfect recall, but player {self.get_owner(set_index) + 1}"
                f" reaches information set {quote_text(self.set_names[set_index])} after "
                "different sequences of its own actions",
            )

    def read_profile(self, policies: Sequence[Any]) -> list[Floats]:
        if len(policies) != self.player_count:
            detail = f"has {len(policies)} policies, but there are {self.player_count} players"
            raise InvalidInput("", detail)
        profile = []
        for player, policy in enumerate(policies):
            with prefix_error_pointers(f"/{player}"):
                profile.append(self._read_policy(player, policy))
        return profile

    def format_run(self, player: int, data: Floats) -> Any:
        if data.ndim == 1:
            return data[0]
        row, stops = data[0], np.cumsum(self.get_action_counts(player)).tolist()
        return [row[start:stop] for start, stop in pairwise([0, *stops])]

    def _read_policy(self, player: int, rows: Any) -> Floats:
        counts = self.get_action_counts(player)
        names = self.set_names[self.set_starts[player] : self.set_starts[player + 1]]
        if isinstance(rows, dict) or len(rows) != len(counts) or not all(map(np.ndim, rows)):
            detail = f"should hold a list of probabilities for each of {len(counts):,} "
            raise InvalidInput("", f"{detail}information sets of player {player + 1}")
        for index, (row, count) in enumerate(zip(rows, counts.tolist(), strict=True)):
            if len(row) != count:
                detail = (
                    f"has length {len(row)}, but {quote_text(names[index])} has {count} actions"
                )
                raise InvalidInput(f"/{index}", detail)
        entries = np.concatenate([np.zeros(0), *rows])
        require_probabilities(entries, partial(_get_entry_pointer, counts))
        return normalize_rows(entries, counts, lambda row, why: InvalidInput(f"/{row}", why))[None]

    def _generate_outline(self) -> Iterator[TreeNode]:
        terminal_payoffs = iter(self.terminal_payoffs.tolist())
        pending = [TreeNode(depth=0, action=None)]
        for set_index in self.node_sets.tolist():
            node = pending.pop()
            if set_index == TERMINAL:
                yield node.model_copy(update={"payoffs": next(terminal_payoffs)})
                continue
            owner, labels = self.get_owner(set_index), self.get_labels(set_index)
            probabilities: list[Any] = [None] * len(labels)
            if owner == self.player_count:
                probabilities = self.get_chance_probabilities(set_index).tolist()
                yield node
            else:
                local_index = set_index - int(self.set_starts[owner])
                yield node.model_copy(update={"player": owner + 1, "information_set": local_index})
            pending += [
                TreeNode(depth=node.depth + 1, action=label, probability=probability)
                for label, probability in zip(labels, probabilities, strict=True)
            ][::-1]


def _get_entry_pointer(action_counts: Ints, index: int) -> str:
    starts = np.cumsum(action_counts) - action_counts
    row = int(np.searchsorted(starts, index, side="right")) - 1
    return f"/{row}/{index - starts[row]}"
