"""Gambit's `.efg` files: a header, and then one record for each node of a tree, in preorder."""

import re
from collections import Counter
from fractions import Fraction
from typing import Any, cast

from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.builder import check_game_size
from sbr_core.games.extensive import TERMINAL, ExtensiveGame
from sbr_core.games.formats.gambit import (
    CLOSE_BRACE,
    OPEN_BRACE,
    Scanner,
    format_labels,
    format_number,
    quote_label,
    read_names,
)
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.preview import get_player_names
from sbr_core.games.formats.text import decode
from sbr_core.limits import Limits

CHANCE = 0
_HEADER = re.compile(r"EFG\s+2\s+[RD]")
_NODE_TYPE = re.compile(r'[cpt](?=[\s"])')
_INTEGER = re.compile(r'[0-9]{1,18}(?![^\s,"{])')

type _SetKey = tuple[int, int]
"""A player's number, or `CHANCE`, and the set's number."""


class _TreeReader:
    """Reads the nodes that follow the header. Each is named by its line, as errors then are."""

    def __init__(self, scanner: Scanner, player_count: int, limits: Limits) -> None:
        self._scanner, self._player_count, self._limits = scanner, player_count, limits
        self._outcomes: dict[int, list[float]] = {}
        self._set_fields: dict[_SetKey, dict[str, list[Any]]] = {}
        self._set_names: dict[_SetKey, str] = {}
        self._decisions: list[tuple[dict[str, Any], _SetKey]] = []

    def read_nodes(self) -> dict[str, dict[str, Any]]:
        scanner, nodes = self._scanner, dict[str, dict[str, Any]]()
        # For each node still to come, its parent's list of children.
        pending: list[list[str]] = [[]]
        line, offset = 1, 0
        while pending:
            line, offset = line + scanner.text.count("\n", offset, scanner.offset), scanner.offset
            name = f"line {line}"
            name += f", node {len(nodes) + 1}" * (name in nodes)
            pending.pop().append(name)
            nodes[name] = node = self._read_node()
            pending += [node.get("next", [])] * len(node.get("actions", ()))
            check_game_size(self._limits, len(nodes))
        if scanner.offset < len(scanner.text):
            raise scanner.build_error("the tree is complete, but the file goes on", scanner.offset)
        self._name_information_sets()
        return nodes

    def _read_node(self) -> dict[str, Any]:
        scanner, node = self._scanner, dict[str, Any]()
        node_type = scanner.consume(_NODE_TYPE, "a node: c, p or t")[0]
        scanner.read_string("the node's name in quotes")
        if node_type != "t":
            offset = scanner.offset
            player = self._read_integer("a player number") if node_type == "p" else CHANCE
            if node_type == "p" and not 1 <= player <= self._player_count:
                detail = f"expected a player from 1 to {self._player_count}, found {player}"
                raise scanner.build_error(detail, offset)
            key = player, self._read_integer("an information set number")
            node = {"next": [], **self._read_set(key)}
            if player != CHANCE:
                self._decisions.append((node, key))
        if payoffs := self._read_outcome():
            node["payoffs"] = payoffs
        return node

    def _read_set(self, key: _SetKey) -> dict[str, list[Any]]:
        scanner, offset = self._scanner, self._scanner.offset
        if scanner.is_next('"'):
            self._set_names.setdefault(key, scanner.read_string())
        fields = self._read_actions(key[0] == CHANCE) if scanner.is_next("{") else None
        return self._resolve(self._set_fields, key, fields, f"information set {key[1]}", offset)

    def _read_actions(self, is_chance: bool) -> dict[str, list[Any]]:
        scanner, labels, probabilities = self._scanner, list[str](), list[float]()
        scanner.consume(OPEN_BRACE, "{")
        while not (labels and scanner.is_next("}")):
            labels.append(scanner.read_string("an action's label in quotes"))
            if is_chance:
                probabilities.append(scanner.read_number())
        scanner.consume(CLOSE_BRACE, "}")
        return {"actions": labels, "chance": probabilities} if is_chance else {"actions": labels}

    def _read_outcome(self) -> list[float]:
        scanner, offset, payoffs = self._scanner, self._scanner.offset, None
        number = self._read_integer("an outcome number")
        if scanner.is_next('"'):
            scanner.read_string()
        if scanner.is_next("{"):
            payoffs = scanner.read_braced_list(scanner.read_number, self._player_count, "payoffs")
            if len(payoffs) < self._player_count:
                detail = f"expected {self._player_count} payoffs, found {len(payoffs)}"
                raise scanner.build_error(detail, offset)
        if number == 0:
            if payoffs and any(payoffs):
                raise scanner.build_error("outcome 0 means none, so it can have no payoffs", offset)
            return []
        return self._resolve(self._outcomes, number, payoffs, f"outcome {number}", offset)

    def _resolve[K, V](
        self, definitions: dict[K, V], key: K, definition: V | None, name: str, offset: int
    ) -> V:
        """Return what `key` stands for. A repeated `definition` is optional, but must match."""
        if definition is None and key not in definitions:
            raise self._scanner.build_error(f"{name} is used before it is described", offset)
        if definition is not None and definitions.setdefault(key, definition) != definition:
            raise self._scanner.build_error(f"{name} differs from its first description", offset)
        return definitions[key]

    def _read_integer(self, expected: str) -> int:
        return int(self._scanner.consume(_INTEGER, expected)[0])

    def _name_information_sets(self) -> None:
        """Use the file's names, but add the set's number where a name is blank or not unique."""
        labels = {key: self._set_names.get(key, "") for key in self._set_fields}
        label_counts = Counter((key[0], label) for key, label in labels.items())
        for node, key in self._decisions:
            label = labels[key]
            if not label or label_counts[key[0], label] > 1 or re.search(r"\bset [0-9]+$", label):
                label = f"{label} set {key[1]}".lstrip()
            node |= {"player": key[0], "information_set": label}


def read_efg(data: bytes, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the game spec fields in the `.efg` file `data`, within `limits`."""
    scanner = Scanner(decode(data, options.encoding))
    scanner.consume(_HEADER, "EFG 2 R")
    fields, players = read_names(scanner, min_player_count=1)
    if scanner.is_next('"'):
        scanner.read_string()  # a comment
    nodes = _TreeReader(scanner, len(players), limits).read_nodes()
    fields |= {"kind": "extensive", "players": players, "root": next(iter(nodes)), "nodes": nodes}
    return ParsedFile(fields, {}, [])


def write_efg(game: Game) -> str:
    """Format the built tree `game` as `.efg` text, with each path's payoffs at its terminal."""
    if game.kind != "extensive":
        raise InvalidInput("", f"an .efg file can hold only a game tree, not: {game.describe()}")
    tree = cast(ExtensiveGame, game)
    lines = [
        f'EFG 2 R {quote_label(tree.title or "")} {format_labels(get_player_names(tree))}\n""\n'
    ]
    set_lines = [_format_set(tree, index) for index in range(tree.set_starts[-1])]
    terminal_payoffs, outcomes = iter(tree.terminal_payoffs.tolist()), dict[str, int]()
    chance_count, first_chance_set = 0, int(tree.set_starts[-2])
    for set_index in tree.node_sets.tolist():
        if set_index == TERMINAL:
            payoffs = ", ".join(map(format_number, next(terminal_payoffs)))
            number = outcomes.setdefault(payoffs, len(outcomes) + 1)
            lines.append(f't "" {number} "outcome {number}" {{ {payoffs} }}')
        elif set_index >= first_chance_set:
            # Gambit takes chance nodes with one number to be the same event.
            chance_count += 1
            lines.append(f'c "" {chance_count} {set_lines[set_index]}')
        else:
            lines.append(set_lines[set_index])
    return "\n".join(lines) + "\n"


def _format_set(game: ExtensiveGame, set_index: int) -> str:
    owner, labels = game.get_owner(set_index), game.get_labels(set_index)
    if owner < game.player_count:
        number, name = set_index - game.set_starts[owner] + 1, game.set_names[set_index]
        return f'p "" {owner + 1} {number} {quote_label(name)} {format_labels(labels)} 0'
    fractions = _to_exact_distribution(game.get_chance_probabilities(set_index).tolist())
    actions = (f"{quote_label(label)} {p}" for label, p in zip(labels, fractions, strict=True))
    return f'"" {{ {" ".join(actions)} }} 0'


def _to_exact_distribution(probabilities: list[float]) -> list[Fraction]:
    """Return fractions that sum to exactly 1, as Gambit requires, and are simple if possible."""
    fractions = []
    for probability in probabilities:
        simple = Fraction(probability).limit_denominator(10**9)
        fractions.append(simple if float(simple) == probability else Fraction(probability))
    fractions[probabilities.index(max(probabilities))] += 1 - sum(fractions)
    return fractions
