"""Gambit's `.nfg` files, with a list of payoffs or a list of outcomes.

Both list the profiles with player 1's action changing fastest, which is Fortran order.
"""

import re
from array import array
from itertools import islice
from math import prod
from typing import Any, Literal

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.builder import check_game_size
from sbr_core.games.formats.gambit import (
    QUOTED,
    WORD,
    Scanner,
    format_labels,
    quote_label,
    read_names,
)
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.preview import get_player_names, list_default_names
from sbr_core.games.formats.text import decode, parse_plain_numbers
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats
from sbr_core.schema.messages import quote_text

_OUTCOME = re.compile(rf'\{{\s*+{QUOTED}([^{{}}"]*+)\}}', re.DOTALL)
_HEADER = re.compile(r"NFG\s+1\s+[RD]")


def read_nfg(data: bytes, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the game spec fields in the `.nfg` file `data`, within `limits`."""
    scanner = Scanner(decode(data, options.encoding))
    scanner.consume(_HEADER, "NFG 1 R")
    fields, players = read_names(scanner, min_player_count=2)
    player_count = len(players)
    counts, labels = _read_strategies(scanner, player_count, limits)
    profile_count = prod(counts)
    check_game_size(limits, player_count * profile_count)
    if scanner.is_next('"'):
        scanner.read_string()  # a comment
    if scanner.is_next("{"):
        payoffs = _read_outcome_payoffs(scanner, player_count, profile_count, limits)
    else:
        payoffs = _read_remaining_numbers(scanner, player_count * profile_count, "payoffs")

    tables = payoffs.reshape([player_count, *counts], order="F")
    if labels:
        fields["actions"] = labels
    if players != list_default_names(player_count):
        fields["players"] = players
    if player_count == 2:
        fields |= {"kind": "matrix", "payoffs": tables[0], "opponent_payoffs": tables[1]}
    else:
        fields |= {"kind": "n_player", "payoffs": tables}
    return ParsedFile(fields, {}, [])


def write_nfg(game: Game, form: Literal["payoffs", "outcomes"] = "payoffs") -> str:
    """Format the built normal-form `game` as `.nfg` text whose numbers round-trip exactly.

    `form` selects a list of payoffs or a list of outcomes.
    """
    if (tables := game.get_payoff_tables()) is None:
        detail = f"an .nfg file can hold only a normal-form game (one move), not: {game.describe()}"
        raise InvalidInput("", detail)

    names = format_labels(get_player_names(game))
    strategies = map(format_labels, game.action_labels) if game.action_labels else tables[0].shape
    header = f"NFG 1 R {quote_label(game.title or '')} {names} "
    header += f"{{ {' '.join(map(str, strategies))} }}\n\n"
    profiles = np.column_stack([table.ravel("F") for table in tables])
    if form == "payoffs":
        return header + _format_lines(profiles, "{}\n")
    outcomes, outcome_indices = np.unique(profiles, axis=0, return_inverse=True)
    outcome_lines = _format_lines(outcomes, '{{ "" {} }}\n')
    outcome_numbers = " ".join(map(str, (outcome_indices.ravel() + 1).tolist()))
    return f"{header}{{\n{outcome_lines}}}\n{outcome_numbers}\n"


def _format_lines(rows: Floats, template: str) -> str:
    line = template.replace("{}", " ".join(["{!r}"] * rows.shape[1]))
    # Older versions of Gambit reject a plus sign in an exponent.
    return "".join(map(line.format, *rows.T.tolist(), strict=True)).replace("e+", "e")


def _read_strategies(
    scanner: Scanner, player_count: int, limits: Limits
) -> tuple[list[int], list[Any]]:
    """Return each player's strategy count, and the strategy labels if the file has them."""
    labels: list[list[str]] = []

    def read_player_strategies() -> int:
        if not scanner.is_next("{"):
            return scanner.read_count()
        labels.append(scanner.read_braced_list(scanner.read_string, limits.max_game_size, "labels"))
        return len(labels[-1])

    start = scanner.offset
    counts = scanner.read_braced_list(read_player_strategies, player_count, "players' strategies")
    if len(counts) < player_count or 0 in counts or len(labels) not in (0, player_count):
        raise scanner.build_error(
            f"expected a count, or else labels, for each of {player_count} players", start
        )
    return counts, labels


def _read_outcome_payoffs(
    scanner: Scanner, player_count: int, profile_count: int, limits: Limits
) -> Floats:
    payoffs = array("d", [0] * player_count)  # Outcome 0 has zero payoffs.

    def read_outcome() -> None:
        match = scanner.consume(_OUTCOME, 'an outcome such as { "win" 1, -1 }')
        outcome_payoffs = parse_plain_numbers(match[2]) or scanner.read_numbers(*match.span(2))
        if len(outcome_payoffs) != player_count:
            raise scanner.build_error(
                f"expected {player_count} payoffs, found {len(outcome_payoffs)}", match.start()
            )
        payoffs.extend(outcome_payoffs)

    outcome_count = len(
        scanner.read_braced_list(read_outcome, limits.max_game_size // player_count, "outcomes")
    )
    outcome_indices = _read_remaining_numbers(scanner, profile_count, "outcome numbers")
    if (
        is_invalid := (outcome_indices < 0)
        | (outcome_indices > outcome_count)
        | (outcome_indices != np.floor(outcome_indices))
    ).any():
        word = next(
            islice(WORD.finditer(scanner.text, scanner.offset), int(is_invalid.argmax()), None)
        )
        raise scanner.build_error(
            f"expected an outcome from 0 to {outcome_count}, found {quote_text(word[0])}",
            word.start(),
        )
    return (
        np.frombuffer(payoffs).reshape(-1, player_count)[outcome_indices.astype(np.int64)].ravel()
    )


def _read_remaining_numbers(scanner: Scanner, expected_count: int, item_name: str) -> Floats:
    numbers = scanner.read_numbers(scanner.offset, len(scanner.text))
    if len(numbers) != expected_count:
        raise scanner.build_error(
            f"expected {expected_count} {item_name}, found {len(numbers)}", scanner.offset
        )
    return np.frombuffer(numbers)
