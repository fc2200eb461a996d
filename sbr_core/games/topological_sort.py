"""Validation and topological sorting of rooted acyclic graphs with named nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.schema.arrays import Ints
from sbr_core.schema.messages import build_pointer, quote_text


@dataclass(frozen=True)
class SortedGraph:
    inner: list[str]
    """The inner nodes in topological order, starting with the root."""
    terminals: list[str]
    """In input order."""
    successors: Ints
    """The concatenated successors of the inner nodes, as indices into `inner + terminals`."""


def build_node_error(name: str, detail: str, *path: object) -> InvalidInput:
    """Return the error `detail` about node `name`, located at `path` within that node."""
    return InvalidInput(build_pointer("nodes", name, *path), f"node {quote_text(name)} {detail}")


def sort_topologically(root: str, edges: Mapping[str, list[str]]) -> SortedGraph:
    """Sort the graph from `root` in linear time, or raise `InvalidInput`.

    `edges` maps each node to its successors; a terminal has an empty list.
    """
    if root not in edges:
        raise InvalidInput("/root", f"there is no node {quote_text(root)}")
    if not edges[root]:
        raise build_node_error(root, "is the root and a terminal, so no player can act")
    in_degrees = _count_incoming_edges(edges)
    for name, in_degree in in_degrees.items():
        if not in_degree and name != root:
            raise build_node_error(name, f"cannot be reached from the root {quote_text(root)}")

    inner = [] if in_degrees[root] else [root]
    for name in inner:
        for successor in edges[name]:
            in_degrees[successor] -= 1
            if not in_degrees[successor] and edges[successor]:
                inner.append(successor)
    if any(in_degrees.values()):
        raise _build_cycle_error(
            {name: targets for name, targets in edges.items() if in_degrees[name] and targets}
        )

    terminals = [name for name, targets in edges.items() if not targets]
    node_indices = {name: index for index, name in enumerate(inner + terminals)}
    successors = chain.from_iterable(map(edges.__getitem__, inner))
    return SortedGraph(
        inner, terminals, np.fromiter(map(node_indices.__getitem__, successors), np.int64)
    )


def _count_incoming_edges(edges: Mapping[str, list[str]]) -> dict[str, int]:
    in_degrees = dict.fromkeys(edges, 0)
    for name, targets in edges.items():
        for successor in targets:
            if successor not in in_degrees:
                raise build_node_error(
                    name, f"leads to {quote_text(successor)}, which is not defined", "next"
                )
            in_degrees[successor] += 1
    return in_degrees


def _build_cycle_error(unsorted: Mapping[str, list[str]]) -> InvalidInput:
    """Report one edge of a cycle in `unsorted`.

    Every unsorted node has an unsorted predecessor, so following predecessors reaches a cycle.
    """
    predecessor = {successor: name for name, targets in unsorted.items() for successor in targets}
    name, visited = next(iter(unsorted)), set()
    while name not in visited:
        visited.add(name)
        name = predecessor[name]
    return build_node_error(
        predecessor[name], f"closes a cycle by leading to {quote_text(name)}", "next"
    )
