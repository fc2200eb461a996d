"""The `extensive` kind of game."""

from math import fsum
from typing import Annotated, Literal, NotRequired

import numpy as np
from pydantic import Field, with_config
from typing_extensions import TypedDict

from sbr_core.errors import InvalidInput
from sbr_core.games.base import TitledGameSpec
from sbr_core.games.builder import MAX_VALUE, check_game_size
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.probabilities import normalize_rows
from sbr_core.games.tables import MAX_PLAYERS, Label, Labels
from sbr_core.games.topological_sort import build_node_error
from sbr_core.games.tree_builder import TreeBuilder
from sbr_core.limits import Limits
from sbr_core.schema.base import Spec
from sbr_core.schema.fields import INTEGRAL, Probability, Real
from sbr_core.schema.messages import quote_text

_DECISION_FIELDS = {"player", "information_set"}


# Nodes are plain dicts, because a tree may have millions.
@with_config(Spec.model_config)
class ExtensiveNode(TypedDict):
    """A decision has `player` and `next`, a chance node `chance` and `next`, a terminal neither."""

    next: NotRequired[Annotated[Labels, Field(min_length=1)]]
    """The name of the child for each action."""
    actions: NotRequired[Labels]
    """A label for each action. Within an information set, one node's labels suffice."""
    player: NotRequired[Annotated[int, Field(strict=True, ge=1, le=MAX_PLAYERS), INTEGRAL]]
    """Who acts, from 1."""
    information_set: NotRequired[Label]
    """Shared by the nodes that the player cannot distinguish. By default, the node's name."""
    chance: NotRequired[Annotated[list[Probability], Field(fail_fast=True)]]
    """The probability of each action."""
    payoffs: NotRequired[Annotated[list[Real], Field(max_length=MAX_PLAYERS, fail_fast=True)]]
    """One for each player, at any node. They add up along a path."""


class ExtensiveGameSpec(TitledGameSpec):
    """A game tree, with chance moves and information sets."""

    kind: Literal["extensive"] = "extensive"
    root: Label
    nodes: Annotated[dict[Label, ExtensiveNode], Field(min_length=1, fail_fast=True)]

    def estimate_size(self) -> int:
        terminal_count = sum("next" not in node for node in self.nodes.values())
        return len(self.nodes) + terminal_count * self._count_players()

    def build(self, limits: Limits) -> ExtensiveGame:
        check_game_size(limits, self.estimate_size())
        if self.root not in self.nodes:
            raise InvalidInput("/root", f"there is no node {quote_text(self.root)}")
        player_count = self._count_players()
        if not 1 <= player_count <= MAX_PLAYERS:
            detail = f"has {player_count} names, but a tree has 1 to {MAX_PLAYERS} players"
            raise InvalidInput("/players", detail)
        for name, node in self.nodes.items():
            _check_node(name, node, player_count)
        labels_by_set = self._collect_labels()
        builder, names = TreeBuilder(player_count), self._list_in_preorder()
        for name in names:
            node = self.nodes[name]
            payoffs = node.get("payoffs", ())
            if "player" in node:
                key = node["player"], node.get("information_set", name)
                builder.add_decision(key[0] - 1, key[1], labels_by_set[key], payoffs)
            elif "chance" in node:
                labels = node.get("actions") or _number_actions(node)
                builder.add_chance(_normalize_chance(name, node["chance"]), labels, payoffs)
            else:
                builder.add_terminal(payoffs)
        game = builder.build()
        if not (is_bounded := np.abs(game.terminal_payoffs).max(axis=1) <= MAX_VALUE).all():
            name = [name for name in names if "next" not in self.nodes[name]][is_bounded.argmin()]
            raise build_node_error(name, f"has a total payoff above {MAX_VALUE:g} in magnitude")
        return self.attach_names(game, player_count)

    def _count_players(self) -> int:
        if self.players is not None:
            return len(self.players)
        nodes = self.nodes.values()
        payoff_counts = (len(node["payoffs"]) for node in nodes if node.get("payoffs"))
        return next(payoff_counts, 0) or max(node.get("player", 1) for node in nodes)

    def _list_in_preorder(self) -> list[str]:
        names, visited, pending = [], {self.root}, [self.root]
        while pending:
            names.append(name := pending.pop())
            for child in reversed(self.nodes[name].get("next", ())):
                if child not in self.nodes:
                    detail = f"leads to {quote_text(child)}, which is not a node"
                    raise build_node_error(name, detail, "next")
                if child in visited:
                    detail = f"leads to {quote_text(child)}, which is the root or has a parent"
                    raise build_node_error(name, f"{detail}; a tree has one path to a node", "next")
                visited.add(child)
                pending.append(child)
        if len(names) < len(self.nodes):
            name = next(name for name in self.nodes if name not in visited)
            raise build_node_error(name, f"cannot be reached from the root {quote_text(self.root)}")
        return names

    def _collect_labels(self) -> dict[tuple[int, str], list[str]]:
        """Return each information set's action labels, which its nodes must agree on."""
        # Of each set, the first node that has labels, or else its first node.
        references: dict[tuple[int, str], str] = {}
        for name, node in self.nodes.items():
            if "player" not in node:
                continue
            key = node["player"], node.get("information_set", name)
            reference = self.nodes[references.setdefault(key, name)]
            labels = reference.get("actions", node.get("actions"))
            if len(node["next"]) != len(reference["next"]) or node.get("actions", labels) != labels:
                raise build_node_error(
                    name,
                    f"is in information set {quote_text(key[1])} with node "
                    f"{quote_text(references[key])}, so it must have the same "
                    f"{len(reference['next'])} actions",
                )
            if "actions" in node and "actions" not in reference:
                references[key] = name
        return {
            key: self.nodes[name].get("actions") or _number_actions(self.nodes[name])
            for key, name in references.items()
        }


def _check_node(name: str, node: ExtensiveNode, player_count: int) -> None:
    if len(node.get("payoffs", range(player_count))) != player_count:
        detail = f"has {len(node['payoffs'])} payoffs, but there are {player_count} players"
        raise build_node_error(name, detail, "payoffs")
    if "next" not in node:
        if unused_fields := node.keys() - {"payoffs"}:
            raise build_node_error(name, f"has {min(unused_fields)}, so it needs next")
        return
    if "chance" in node and node.keys() & _DECISION_FIELDS:
        raise build_node_error(name, "has chance, so it can have no player or information_set")
    if "chance" not in node and "player" not in node:
        raise build_node_error(name, "has next, so it needs either player or chance")
    if node.get("player", 1) > player_count:
        detail = f"has player {node['player']}, but the players are 1 to {player_count}"
        raise build_node_error(name, detail, "player")
    for field, entries in ("actions", node.get("actions")), ("chance", node.get("chance")):
        if entries is not None and len(entries) != len(node["next"]):
            detail = f"has {len(entries)} entries in {field}, but {len(node['next'])} in next"
            raise build_node_error(name, detail, field)


def _number_actions(node: ExtensiveNode) -> list[str]:
    return [f"action {index}" for index in range(len(node["next"]))]


def _normalize_chance(name: str, probabilities: list[float]) -> list[float]:
    if fsum(probabilities) == 1:
        return probabilities
    normalized: list[float] = normalize_rows(
        np.array(probabilities),
        np.array([len(probabilities)]),
        lambda _, detail: build_node_error(name, f"has chance that {detail}", "chance"),
    ).tolist()
    return normalized
