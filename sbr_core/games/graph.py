"""The array representation of games on directed acyclic graphs."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from sbr_core.games.base import Game, PolicyLayout
from sbr_core.games.graph_policies import read_graph_profile
from sbr_core.games.layout import Layout, build_layout
from sbr_core.schema.arrays import Floats, Ints


class GraphArrays(NamedTuple):
    """The structure of a `GraphGame`, in the form that kernels accept."""

    layout: Layout
    successors: Ints
    log_backward: Floats
    """`[node]`: the negative logarithm of the in-degree."""
    roots: Ints


class GraphGame(Game):
    """A built graph game: one graph shared by all players, or one private graph per player.

    Inner nodes come first, grouped by graph and in topological order; the terminals follow, grouped
    by graph. An *action axis* is one component of a node's joint action. A shared graph has one
    axis per player, plus a last one for chance if any node has chance moves. Private graphs have
    one axis.

    A policy is `[..., 1, action]`, with the actions of all nodes concatenated. It is not padded,
    because one node with many actions would then increase the memory of every node.
    """

    kind: Literal["graph"] = "graph"
    names: list[str]
    """`[node]`."""
    action_counts: Ints
    """`[inner node, action axis]`."""
    successors: Ints
    """`[edge]`: the node that each joint action leads to."""
    chance: Floats = np.zeros(0)
    """The fixed policy of the chance player; empty if there is none."""
    roots: Ints
    """`[graph]`: the index of the root node."""
    terminal_counts: Ints
    """`[graph]`."""
    utilities: Floats
    """`[player, outcome]`: log rewards. An outcome is one terminal of each graph."""

    action_labels: ClassVar[None] = None
    state_labels: ClassVar[None] = None

    @property
    def player_count(self) -> int:
        return len(self.utilities)

    @property
    def is_private(self) -> bool:
        return len(self.roots) > 1

    @property
    def state_count(self) -> int:
        return len(self.action_counts)

    @property
    def size(self) -> int:
        return self.successors.size * len(self.action_counts[0]) + self.utilities.size

    @cached_property
    def policy_size(self) -> int:
        return int(self.action_counts.sum()) - len(self.chance)

    @cached_property
    def arrays(self) -> GraphArrays:
        in_degrees = np.bincount(self.successors, minlength=len(self.names))
        layout = build_layout(self.action_counts, self.action_counts)
        return GraphArrays(layout, self.successors, -np.log(np.maximum(in_degrees, 1)), self.roots)

    @cached_property
    def one_move_arrays(self) -> GraphArrays:
        """The one-step graph in which each player's actions are its private graph's terminals."""
        counts, outcome_count = self.terminal_counts[None], self.utilities.shape[1]
        edges = np.arange(1, outcome_count + 1)
        return GraphArrays(
            build_layout(counts, counts), edges, np.zeros(outcome_count + 1), self.roots[:1]
        )

    @property
    def policy_layout(self) -> PolicyLayout:
        return "by_node"

    @property
    def default_learner_name(self) -> str:
        return "flow_equilibrium"

    def describe(self) -> str:
        return "private_graphs" if self.is_private else "graph"

    def read_profile(self, policies: Sequence[Any]) -> list[Floats]:
        return read_graph_profile(self, policies)

    def get_action_axis(self, player: int) -> int:
        """Return the column of `action_counts` that belongs to `player`."""
        return 0 if self.is_private else player

    def get_node_slice(self, player: int) -> slice:
        """Return the index range of the inner nodes of the graph of `player`."""
        graph = player if self.is_private else 0
        return slice(*[*self.roots, self.state_count][graph : graph + 2])

    def get_terminal_slice(self, player: int) -> slice:
        """Return the index range, among all terminals, of those in the graph of `player`."""
        graph = player if self.is_private else 0
        return slice(*np.cumsum([0, *self.terminal_counts])[graph : graph + 2])

    def get_action_counts(self, player: int) -> Ints:
        """Return the action count of `player` at each inner node of its graph."""
        return self.action_counts[self.get_node_slice(player), self.get_action_axis(player)]

    def get_uniform_policy(self, player: int) -> Floats:
        counts = self.get_action_counts(player)
        return np.repeat(1 / counts, counts)[None]

    def join_policies(self, policies: list[Floats]) -> Floats:
        """Concatenate the `[batch, 1, action]` `policies` and chance's into `[batch, entry]`."""
        chance = np.broadcast_to(self.chance, (len(policies[0]), len(self.chance)))
        return np.hstack([*(policy[:, 0] for policy in policies), chance])

    def split_profiles(self, profiles: Floats) -> list[Floats]:
        """Split `profiles` into one policy per player; the inverse of `join_policies`."""
        return [profiles[:, None, policy_slice].copy() for policy_slice in self._policy_slices]

    def format_run(self, player: int, data: Floats) -> Any:
        """Return the root's value if `data` is 1-D, else the rows of `player` by node name."""
        if data.ndim == 1:
            return data[0]
        row, ends = data[0], np.cumsum(self.get_action_counts(player)).tolist()
        rows = (row[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return dict(zip(self.names[self.get_node_slice(player)], rows, strict=True))

    def format_terminals(self, data: Floats) -> Any:
        """Map terminal names to the entries of `data`; private graphs give one map per graph."""
        names = self.names[self.state_count :]
        maps = [
            dict(zip(names[terminals], data[terminals].tolist(), strict=True))
            for terminals in map(self.get_terminal_slice, range(len(self.roots)))
        ]
        return maps if self.is_private else maps[0]

    @cached_property
    def _policy_slices(self) -> list[slice]:
        ends = np.cumsum(
            [self.get_action_counts(player).sum() for player in range(self.player_count)]
        ).tolist()
        return list(starmap(slice, pairwise([0, *ends])))
