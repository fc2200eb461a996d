"""A game tree's policies: a page of its information sets, and the geometry of a small tree."""

from typing import NamedTuple

from sbr_core.execution.result import Run
from sbr_service.presentation import information_sets
from sbr_service.presentation.information_sets import InformationSetPolicy, LabelledNode
from sbr_service.schemas import Labels
from sbr_service.web.paging import Pager

SETS_PER_PAGE = 30


class PositionedNode(NamedTuple):
    """A node in the column of its depth. Each terminal has its own row."""

    node: LabelledNode
    row: float
    parent_row: float | None


class TreeView(NamedTuple):
    values: list[float]
    policies: list[InformationSetPolicy]
    pager: Pager
    nodes: list[PositionedNode]
    """Empty if the tree is too large to draw."""


def build_tree_view(run: Run, labels: Labels, search: str, page: int) -> TreeView | None:
    """Return `page` of the information sets that match `search`, or None if there is no tree."""
    if labels.information_sets is None:
        return None
    indices = information_sets.find_information_sets(labels, search)
    pager = Pager.create(len(indices), SETS_PER_PAGE, page)
    return TreeView(
        list(map(float, run.values)),
        [information_sets.get_set_policy(run, labels, *item) for item in indices[pager.selection]],
        pager,
        _compute_node_positions(information_sets.list_tree_nodes(run, labels)),
    )


def _compute_node_positions(nodes: list[LabelledNode]) -> list[PositionedNode]:
    """Centre each of `nodes`, which are in preorder, on the rows of its terminals."""
    terminal_rows: list[list[int]] = [[] for _ in nodes]
    parents: list[int | None] = []
    path: list[int] = []
    row_count = 0
    for index, node in enumerate(nodes):
        path[node.depth :] = [index]
        parents.append(path[-2] if node.depth else None)
        if node.is_terminal:
            for ancestor in path:
                terminal_rows[ancestor].append(row_count)
            row_count += 1
    centres = [(rows[0] + rows[-1]) / 2 for rows in terminal_rows]
    return [
        PositionedNode(node, centre, None if parent is None else centres[parent])
        for node, centre, parent in zip(nodes, centres, parents, strict=True)
    ]
