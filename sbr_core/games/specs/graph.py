"""The `graph` and `private_graphs` kinds of game."""

from itertools import chain
from math import prod
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import BeforeValidator, Field, with_config
from typing_extensions import TypedDict

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import TitledGameSpec
from sbr_core.games.graph import GraphGame
from sbr_core.games.probabilities import normalize_rows
from sbr_core.games.specs.n_player import PER_PLAYER, JointTable
from sbr_core.games.tables import MAX_PLAYERS, Label, Labels
from sbr_core.games.topological_sort import SortedGraph, build_node_error, sort_topologically
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import Real
from sbr_core.schema.messages import build_pointer, format_shape, quote_text

Reals = Annotated[list[Real], Field(min_length=1, fail_fast=True)]
FAIL_FAST = Field(min_length=1, fail_fast=True)


def _convert_array_to_list(table: Any) -> Any:
    return table.tolist() if isinstance(table, np.ndarray) else table


# Nodes are plain dicts, because a graph may have a million of them.
@with_config(Spec.model_config)
class Node(TypedDict):
    """An inner node has `next`, and a terminal has `rewards`."""

    next: NotRequired[Annotated[list[Any], BeforeValidator(_convert_array_to_list)]]
    """Successors' names, `[action 1]...[action N]`, with one more axis if there is `chance`."""
    chance: NotRequired[Reals]
    """The chance player's distribution over the last axis of `next`."""
    rewards: NotRequired[Annotated[Reals, Field(max_length=MAX_PLAYERS)]]
    """A positive reward for each player."""


class SharedGraphSpec(TitledGameSpec):
    """An acyclic graph shared by all players, in which each joint action selects one edge."""

    kind: Literal["graph"] = "graph"
    root: Label
    nodes: Annotated[dict[Label, Node], FAIL_FAST]

    def estimate_size(self) -> int:
        tables = (node["next"] for node in self.nodes.values() if "next" in node)
        edge_count = sum(prod(_infer_shape(table)) for table in tables)
        return self._count_action_axes() * edge_count

    def build(self, limits: Limits) -> GraphGame:
        player_count = self._count_players()
        edges: dict[str, list[str]] = {}
        shapes = {}
        for name, node in self.nodes.items():
            shapes[name], edges[name] = _read_node(name, node, player_count)
        axis_count = self._count_action_axes()
        _check_size(limits, axis_count * sum(map(len, edges.values())))
        graph = sort_topologically(self.root, edges)
        rewards = np.array([self.nodes[name]["rewards"] for name in graph.terminals])
        game = GraphGame(
            names=graph.inner + graph.terminals,
            action_counts=np.array([[*shapes[name], 1][:axis_count] for name in graph.inner]),
            successors=graph.successors,
            chance=self._read_chance_policy(graph.inner)
            if axis_count > player_count
            else np.zeros(0),
            roots=np.zeros(1, np.int64),
            terminal_counts=np.array([len(rewards)]),
            utilities=np.log(rewards.T, order="C"),
        )
        return self.attach_names(game, game.player_count)

    def _count_action_axes(self) -> int:
        return self._count_players() + any("chance" in node for node in self.nodes.values())

    def _count_players(self) -> int:
        for node in self.nodes.values():
            if "rewards" in node:
                return len(node["rewards"])
        # A graph without terminals is invalid. Infer the count from one table's depth, so that
        # validation can continue and report the invalid node.
        first_node = next(iter(self.nodes.values()))
        depth = min(len(_infer_shape(first_node.get("next"))), MAX_PLAYERS)
        return max(1, depth - ("chance" in first_node))

    def _read_chance_policy(self, inner: list[str]) -> Floats:
        rows = [self.nodes[name].get("chance", [1.0]) for name in inner]
        return normalize_rows(
            np.fromiter(chain.from_iterable(rows), np.float64),
            np.fromiter(map(len, rows), np.int64),
            lambda row, detail: build_node_error(inner[row], f"has chance that {detail}", "chance"),
        )


@with_config(Spec.model_config)
class PrivateNode(TypedDict):
    """An inner node has `next`, and a terminal is empty."""

    next: NotRequired[Annotated[Labels, Field(min_length=1)]]
    """The successor of each action."""


class PrivateGraph(Spec):
    root: Label
    nodes: Annotated[dict[Label, PrivateNode], FAIL_FAST]
    """The inner nodes. Terminals may be omitted."""
    terminals: Annotated[Labels, Field(min_length=1)]
    """In the order that indexes the rewards."""

    def sort_nodes(self) -> SortedGraph:
        """Validate the graph and return its nodes in topological order."""
        edges: dict[str, list[str]] = {}
        for index, name in enumerate(self.terminals):
            if name in edges or "next" in self.nodes.get(name, {}):
                violation = "is listed twice" if name in edges else "has next, so is not a terminal"
                raise InvalidInput(f"/terminals/{index}", f"node {quote_text(name)} {violation}")
            edges[name] = []
        for name, node in self.nodes.items():
            if "next" in node:
                edges[name] = node["next"]
            elif name not in edges:
                raise build_node_error(name, "has no next, and is not among the terminals")
        return sort_topologically(self.root, edges)


class PrivateGraphsSpec(TitledGameSpec):
    """One unobserved graph per player. Rewards depend on the terminals that all players reach."""

    kind: Literal["private_graphs"] = "private_graphs"
    graphs: Annotated[list[PrivateGraph], PER_PLAYER]
    rewards: Annotated[list[JointTable], PER_PLAYER]
    """Positive, `[player][terminal of graph 1]...[terminal of graph N]`."""

    def estimate_size(self) -> int:
        nodes = (node for graph in self.graphs for node in graph.nodes.values())
        edge_count = sum(len(node.get("next", ())) for node in nodes)
        return edge_count + sum(table.size for table in self.rewards)

    def build(self, limits: Limits) -> GraphGame:
        self._check_rewards()
        graphs, counts = [], []
        for player, spec in enumerate(self.graphs):
            with prefix_error_pointers(f"/graphs/{player}"):
                graphs.append(spec.sort_nodes())
            counts += [len(spec.nodes[name]["next"]) for name in graphs[-1].inner]
        _check_size(limits, self.estimate_size())

        inner_offsets = np.cumsum([0, *(len(graph.inner) for graph in graphs)])
        terminal_offsets = np.cumsum(
            [inner_offsets[-1], *(len(graph.terminals) for graph in graphs)]
        )
        renumbered = [
            np.r_[
                inner_offsets[player] : inner_offsets[player + 1],
                terminal_offsets[player] : terminal_offsets[player + 1],
            ][graph.successors]
            for player, graph in enumerate(graphs)
        ]
        game = GraphGame(
            names=[name for graph in graphs for name in graph.inner]
            + [name for graph in graphs for name in graph.terminals],
            action_counts=np.array(counts)[:, None],
            successors=np.concatenate(renumbered),
            roots=inner_offsets[:-1],
            terminal_counts=np.diff(terminal_offsets),
            utilities=np.log([table.ravel() for table in self.rewards]),
        )
        return self.attach_names(game, game.player_count)

    def _check_rewards(self) -> None:
        shape = tuple(len(graph.terminals) for graph in self.graphs)
        if len(self.rewards) != len(shape):
            detail = f"needs a table for each of {len(shape)} players, not {len(self.rewards)}"
            raise InvalidInput("/rewards", detail)
        for player, table in enumerate(self.rewards):
            if table.shape != shape:
                detail = (
                    f"is {format_shape(table.shape)}, but the terminals are {format_shape(shape)}"
                )
                raise InvalidInput(f"/rewards/{player}", detail)
            if table.min() <= 0:
                indices = np.unravel_index(table.argmin(), shape)
                names = [
                    graph.terminals[index]
                    for graph, index in zip(self.graphs, indices, strict=True)
                ]
                raise InvalidInput(
                    build_pointer("rewards", player, *indices),
                    f"is {table.min():.12g} at nodes {', '.join(map(quote_text, names))}, "
                    "but rewards must be positive",
                )


def _infer_shape(table: Any) -> list[int]:
    """Return the shape of the nested lists `table`, from the first item at each level."""
    shape: list[int] = []
    while isinstance(table, list | tuple) and table and len(shape) <= MAX_PLAYERS:
        shape.append(len(table))
        table = table[0]
    return shape


def _check_size(limits: Limits, number_count: int) -> None:
    limits.check("max_game_size", number_count, "", "numbers for this game's edges and players")


def _read_node(name: str, node: Node, player_count: int) -> tuple[list[int], list[str]]:
    """Return the action counts of `node` (chance's last) and its successors in cell order."""
    if "rewards" in node:
        if len(node) > 1:
            raise build_node_error(
                name, "has rewards, so it is a terminal and can have nothing else"
            )
        if len(node["rewards"]) != player_count:
            detail = (
                f"has {len(node['rewards'])} rewards, but the first terminal has {player_count}"
            )
            raise build_node_error(name, detail, "rewards")
        _require_positive(name, "rewards", node["rewards"])
        return [], []
    if "next" not in node:
        raise build_node_error(name, "needs either next or rewards")

    axis_count = player_count + ("chance" in node)
    shape: list[int] = []
    level = [node["next"]]
    for _ in range(axis_count):
        if not set(map(type, level)) <= {list, tuple} or len(set(map(len, level))) != 1:
            raise _build_shape_error(name, axis_count)
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))
    if not level or not set(map(type, level)) <= {str, np.str_}:
        raise _build_shape_error(name, axis_count)
    if "chance" in node:
        _require_positive(name, "chance", node["chance"])
        if len(node["chance"]) != shape[-1]:
            detail = (
                f"should have a probability for each of the {shape[-1]} names on the last axis, "
                f"but has {len(node['chance'])}"
            )
            raise build_node_error(name, detail, "chance")
    return shape, level  # type: ignore[return-value]


def _build_shape_error(name: str, axis_count: int) -> InvalidInput:
    detail = (
        f"should have a full table of names, nested {axis_count} deep: "
        "an axis for each player's action, and a last one if it has chance"
    )
    return build_node_error(name, detail, "next")


def _require_positive(name: str, field: str, numbers: list[float]) -> None:
    if (minimum := min(numbers)) <= 0:
        detail = f"has {minimum:.12g} in its {field}, where every number must be positive"
        raise build_node_error(name, detail, field, numbers.index(minimum))
