"""A game tree's policies, under the labels of its information sets and nodes."""

from typing import NamedTuple

from sbr_core.execution.result import Run
from sbr_service.presentation.formatting import format_number
from sbr_service.presentation.strategies import get_player_name
from sbr_service.schemas import Labels


class InformationSetPolicy(NamedTuple):
    player_name: str
    name: str
    actions: list[tuple[str, float]]
    """`(label, probability)`, in action order."""


class LabelledNode(NamedTuple):
    """A node of a tree whose nodes are listed in preorder."""

    depth: int
    action: str | None
    """The action that leads here. None at the root."""
    probability: float | None
    """That of `action`, under chance or under its player's policy."""
    player: int | None
    """Who acts here, from 1. None at a chance node or a terminal."""
    label: str
    """The name of the information set, "chance", or a terminal's payoffs."""
    is_terminal: bool


def find_information_sets(labels: Labels, search: str = "") -> list[tuple[int, int]]:
    """Return the `(player, set)` indices of the information sets that match `search`.

    A set matches if its player's name and its own, joined by a space, contain `search` in any
    letter case.
    """
    text = search.strip().casefold()
    return [
        (player, index)
        for player, player_sets in enumerate(labels.information_sets or [])
        for index, information_set in enumerate(player_sets)
        if text in f"{get_player_name(labels, player)} {information_set.name}".casefold()
    ]


def get_set_policy(run: Run, labels: Labels, player: int, index: int) -> InformationSetPolicy:
    """Return the policy in `run` at one of the indices that `find_information_sets` returns."""
    assert labels.information_sets
    label = labels.information_sets[player][index]
    actions = zip(label.actions, map(float, run.policies[player][index]), strict=True)
    return InformationSetPolicy(get_player_name(labels, player), label.name, list(actions))


def list_tree_nodes(run: Run, labels: Labels) -> list[LabelledNode]:
    """Return the nodes of the tree with the policies of `run`, or none if it is not small."""
    nodes = []
    # For each ancestor that is a player's node, the probabilities of its unvisited actions.
    pending_probabilities: list[list[float]] = []
    for node in labels.tree or []:
        del pending_probabilities[node.depth :]
        probability = node.probability
        if node.depth and probability is None:
            probability = pending_probabilities[-1].pop(0)
        if node.player is not None and node.information_set is not None:
            policy = get_set_policy(run, labels, node.player - 1, node.information_set)
            label = policy.name
            pending_probabilities.append([item[1] for item in policy.actions])
        else:
            label = ", ".join(map(format_number, node.payoffs)) if node.payoffs else "chance"
            pending_probabilities.append([])
        nodes.append(
            LabelledNode(
                node.depth, node.action, probability, node.player, label, bool(node.payoffs)
            )
        )
    return nodes
