"""The role of each column in a long table, by its name and its cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import is_label
from sbr_core.games.formats.options import ReadOptions
from sbr_core.games.formats.rows import SAMPLE_LINES, TableRow
from sbr_core.games.tables import MAX_PLAYERS
from sbr_core.schema.messages import quote_text

SAMPLE_ROW_COUNT = 2000
_PAYOFF_WORDS = "payoff|reward|score|utility|utilitie|return|value|profit|point|goal|result|outcome"
_ACTION_WORDS = "action|strategy|strategie|agent|player|move|policy|bot|model|team|choice|profile"
_ROLES = {
    "next_state": "(next|new|to|successor) ?(state|s)|state (next|to)|next|successor|s'|s prime",
    "state": "((current|from) )?state|state from|s",
    "probability": "(transition )?prob(ability)?|p",
    "discount": "discount( factor)?|gamma",
    "weight": "count|n|weight|frequency|((n|num|number of) )?(games|matches|samples)( played)?",
    "winner": "winner|won by",
    "ignored": "((match|game|round|episode|run|trial) ?)?(id|no|number|index|#)|match|game|round"
    "|episode|run|trial|rep|repeat|replicate|iteration|seed|step|date|time|timestamp|duration|notes?|comments?|remarks?"
    r"|unnamed: \d+|(.* )?(std|stdev|stderr|sd|se|sem|ci|variance)( .*)?",
    "payoff": rf"(.* )?(({_PAYOFF_WORDS})s?|win ?(rate|prob|probability)|won|win)( .*)?|[ur] \d+",
    "action": rf"(.* )?({_ACTION_WORDS})s?( .*)?|[aps] \d+|row|col|column|opponent"
    "|home|away|white|black",
}
_PLAYER_NUMBERS = {
    **dict.fromkeys(["row", "home", "white", "first", "a"], 1),
    **dict.fromkeys(["col", "column", "away", "black", "second", "opponent", "b"], 2),
}
_NUMBERED_WORD = re.compile(r"(?<=[a-z])(?=[0-9A-Z])")


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    cells: list[str]
    """The first rows' cells."""

    @cached_property
    def words(self) -> list[str]:
        return re.sub(r"[_.\-()\[\]]", " ", _NUMBERED_WORD.sub(" ", self.name)).lower().split()

    @cached_property
    def role(self) -> str | None:
        """The key of `_ROLES` that the name matches."""
        name = " ".join(self.words)
        return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name)), None)

    @property
    def player_number(self) -> int | None:
        """The player's number in the name, as in `payoff_2` or `away`."""
        player_numbers = (
            int(w) if w.isdecimal() else _PLAYER_NUMBERS.get(w) for w in reversed(self.words)
        )
        return next(
            (player_number for player_number in player_numbers if player_number is not None), None
        )

    @cached_property
    def is_text(self) -> bool:
        return 2 * sum(map(is_label, self.cells[:SAMPLE_LINES])) > len(self.cells[:SAMPLE_LINES])

    @cached_property
    def distinct_count(self) -> int:
        return len(set(self.cells))


@dataclass
class LongTable:
    rows: Sequence[TableRow]
    titles: list[TableRow]
    header: TableRow | None
    actions: list[Column] = field(default_factory=list)
    """In player order."""
    payoffs: list[Column] = field(default_factory=list)
    """In player order, or one column for a zero-sum game."""
    payoff_player: int = 0
    """The player whose payoffs a single column holds."""
    roles: dict[str, Column] = field(default_factory=dict)
    """The optional columns: state, next_state, probability, discount, weight and winner."""
    notes: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        """The cell count of the header or of the first row, whichever is longer."""
        return max(len(row.cells) for row in (self.header or self.rows[0], self.rows[0]))

    def build_error(self, column: Column, detail: str) -> InvalidInput:
        return (self.header or self.rows[0]).build_error(column.index, detail)


def count_grid_columns(columns: list[Column], row_count: int) -> int:
    """Return N if `columns` are every profile of N players and then their payoffs, or else 0."""
    player_count = 2 if len(columns) == 3 else len(columns) // 2
    if player_count < 2 or len(columns) not in (3, 2 * player_count):
        return 0
    counts = [column.distinct_count for column in columns[:player_count]]
    profile_count = len(set(zip(*(column.cells for column in columns[:player_count]), strict=True)))
    # A sample of sorted profiles may end in the middle of player 1's action.
    is_sample = row_count > SAMPLE_ROW_COUNT
    is_grid = prod(counts) <= profile_count * (2 if is_sample else 1)
    return player_count if is_grid and min(counts) > 1 else 0


def assign_roles(table: LongTable, columns: list[Column], options: ReadOptions) -> None:
    """Set the actions, payoffs and roles of `table` from `columns`, or raise `InvalidInput`."""
    by_role: dict[str | None, list[Column]] = {role: [] for role in [None, *_ROLES]}
    for column in columns:
        role = column.role
        if role == "probability" and not any(c.role in ("payoff", "state") for c in columns):
            role = "payoff"
        elif role == "payoff" and column.is_text and column.words[-1] in ("result", "outcome"):
            role = "winner"
        by_role[role].append(column)
    for role in ("state", "next_state", "probability", "discount", "weight", "winner"):
        if len(by_role[role]) > 1:
            raise table.build_error(by_role[role][1], f"is a second column of {role}")
        if by_role[role]:
            table.roles[role] = by_role[role][0]
    if stochastic := [c for r in ("state", "next_state", "probability") for c in by_role[r]]:
        for role in ("state", "next_state"):
            if role not in table.roles:
                detail = f"is a stochastic game's column, but no column is named {role}"
                raise table.build_error(stochastic[0], f"{quote_text(stochastic[0].name)} {detail}")

    payoffs, actions = by_role["payoff"], by_role["action"]
    candidates = sorted(actions + by_role[None], key=lambda column: column.index)
    if payoffs:
        table.roles.pop("winner", None)
    elif "winner" not in table.roles:
        if "weight" in table.roles:
            detail = "holds counts, so the payoff columns must be named, as in payoff_1"
            raise table.build_error(table.roles["weight"], detail)
        count = options.player_count or max(
            sum(column.is_text or column.role == "action" for column in candidates),
            count_grid_columns(candidates, len(table.rows)),
        )
        count = count if count > 1 else max(2, len(candidates) // 2)
        numeric = [column for column in candidates if not column.is_text]
        payoffs = numeric[max(0, len(numeric) - (len(candidates) - count)) :]
        candidates = [column for column in candidates if column not in payoffs]
    player_count = options.player_count or max(2, len(payoffs))
    table.payoffs = payoffs
    table.actions = _select_actions(table, candidates, player_count, options)
    if len(table.actions) != player_count or not (
        len(payoffs) == player_count
        or (player_count == 2 and len(payoffs) + ("winner" in table.roles) == 1)
    ):
        raise table.rows[0].build_error(
            table.rows[0].start,
            f"found {_format_columns(table.actions, 'action')} and "
            f"{_format_columns(payoffs, 'payoff')}; a long table has one of each for each player, "
            "or one payoff column for two. Name them action_1, payoff_1 and so on, or set the "
            "option player_count or layout",
        )
    _sort_players(table, options)
    used = [*table.actions, *payoffs, *table.roles.values()]
    if skipped := [column for column in columns if column not in used]:
        table.notes.append(f"Skipped {_format_columns(skipped, 'other')}.")


def _select_actions(
    table: LongTable, candidates: list[Column], player_count: int, options: ReadOptions
) -> list[Column]:
    """Narrow `candidates` to `player_count` columns, if their names or cells single some out."""
    row_count = min(len(table.rows), SAMPLE_ROW_COUNT)
    # Beside a vague name such as goals, another numeric column could be part of the payoff.
    has_explicit_payoffs = any(
        re.search("(?i)payoff|reward|utility", c.name) for c in table.payoffs
    )
    for subset in (
        candidates,
        [column for column in candidates if column.role == "action"],
        [column for column in candidates if column.is_text and has_explicit_payoffs],
        [column for column in candidates if 1 < column.distinct_count < row_count],
    ):
        if len(subset) == player_count:
            return subset
    return candidates[: options.player_count]


def _sort_players(table: LongTable, options: ReadOptions) -> None:
    """Sort the action columns by player, and match each payoff column with its player."""
    player_numbers = [column.player_number for column in table.actions]
    if None not in player_numbers and len(set(player_numbers)) == len(player_numbers):
        table.actions.sort(key=lambda column: column.player_number or 0)
    word_sets = [set(column.words) for column in table.actions]
    shared_words = set.intersection(*word_sets)

    def find_player(payoff: Column) -> int | None:
        """Return the only player that the name of `payoff` refers to, or None."""
        players = [
            player
            for player, (action, words) in enumerate(zip(table.actions, word_sets, strict=True))
            if (words - shared_words) & set(payoff.words)
            or (payoff.player_number is not None and payoff.player_number == action.player_number)
        ]
        return players[0] if len(players) == 1 else None

    players = list(map(find_player, table.payoffs))
    if not players:
        return
    if len(players) == 1:
        is_second = table.payoffs[0].player_number == 2 and table.actions[0].player_number is None
        table.payoff_player = int(is_second) if players[0] is None else players[0]
        return
    unmatched = iter(sorted(set(range(len(players))) - set(players)))
    matched = [player for player in players if player is not None]
    payoff_numbers = [
        column.player_number for column in table.payoffs if column.player_number is not None
    ]
    is_unordered = not matched and payoff_numbers != sorted(payoff_numbers)
    is_anonymous = not (matched or payoff_numbers) and table.payoffs[0].role == "payoff"
    if len(set(matched)) < len(matched) or (
        (is_unordered or is_anonymous) and not options.player_count
    ):
        hint = ", or set the option player_count to match them from left to right" * (not matched)
        raise table.build_error(
            table.payoffs[0],
            f"{_format_columns(table.payoffs, 'payoff')} cannot be matched with the action "
            f"columns; name them action_1, payoff_1 and so on{hint}",
        )
    if is_unordered:
        order = sorted(
            range(len(players)), key=lambda index: table.payoffs[index].player_number or 0
        )
        table.actions = [table.actions[index] for index in order]
        table.payoffs = [table.payoffs[index] for index in order]
        return
    order = [next(unmatched) if player is None else player for player in players]
    table.payoffs = [table.payoffs[order.index(player)] for player in range(len(order))]


def _format_columns(columns: list[Column], kind: str) -> str:
    names = (quote_text(c.name) if c.name else str(c.index + 1) for c in columns[:MAX_PLAYERS])
    plural = "s" * (len(columns) > 1)
    return f"the {kind} column{plural} {', '.join(names)}" if columns else f"no {kind} column"
