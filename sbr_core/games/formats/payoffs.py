"""Parsing of a table's payoff cells, in the one notation that fits them all."""

import re
from array import array
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.builder import MAX_VALUE
from sbr_core.games.formats.cells import (
    THOUSANDS_SEPARATORS,
    is_payoff,
    parse_number,
    parse_pair,
    strip_brackets,
)
from sbr_core.games.formats.options import ReadOptions
from sbr_core.games.formats.regular_rows import RegularRows
from sbr_core.games.formats.rows import SAMPLE_LINES, TableRow
from sbr_core.games.formats.text import parse_plain_numbers
from sbr_core.schema.arrays import Floats
from sbr_core.schema.messages import quote_text

CELLS_PER_BATCH = 8192
MAX_MARGIN_CORNER_CELLS = 64
_INTEGER_PAIR = re.compile(r"(-?(?:0|[1-9][0-9]{0,8})),(0|[1-9][0-9]{0,8})")


class Notation(NamedTuple):
    """The `ReadOptions` fields that determine how a cell is parsed."""

    decimal: str
    pairs: bool


def read_payoffs(
    rows: Sequence[TableRow], columns: Sequence[int], options: ReadOptions
) -> tuple[Floats, Notation]:
    """Return the `[row][column][1 or 2]` payoffs, and their notation.

    A cell without a payoff is NaN, up to as many as a diagonal and margins can explain.
    """
    # Use the first notation that parses the table, unless it read a mark as a thousands separator
    # and the other decimal mark also parses the table.
    failures: list[_ParseAttempt] = []
    accepted: _ParseAttempt | None = None
    for notation in _list_notations(rows, columns, options):
        if accepted and notation.pairs != accepted.notation.pairs:
            continue
        attempt = _ParseAttempt(columns, notation)
        if not attempt.try_parse(rows):
            failures.append(attempt)
        elif accepted and accepted.ambiguity_error:
            raise accepted.ambiguity_error
        elif not (accepted := attempt).ambiguity_error:
            break
    if accepted is None:
        raise max(failures, key=lambda attempt: attempt.cell_count).failure
    payoffs = np.frombuffer(accepted.numbers).reshape(len(rows), len(columns), -1)
    if (is_too_large := (payoffs > MAX_VALUE) | (payoffs < -MAX_VALUE)).any():
        row, column, _ = np.argwhere(is_too_large)[0]
        detail = f"a payoff's magnitude must be at most {MAX_VALUE:g}; use a larger unit"
        raise rows[row].build_error(columns[column], detail)
    return payoffs, accepted.notation


def require_payoffs(payoffs: Floats, rows: Sequence[TableRow], columns: Sequence[int]) -> None:
    """Raise `InvalidInput` at the first NaN of `payoffs`, the result of `read_payoffs`."""
    if (is_missing := np.isnan(payoffs)).any():
        row, column, _ = np.argwhere(is_missing)[0]
        raise _build_missing_error(rows[row], columns[column])


def _build_missing_error(row: TableRow, column: int) -> InvalidInput:
    cell = row.get_cell(column)
    detail = f"{quote_text(cell)} is not a number" if cell else "a payoff is missing"
    if not any(row.cells[:column]):
        detail += "; if this column holds labels, set the option index to true"
    return row.build_error(column, detail)


def _list_notations(
    rows: Sequence[TableRow], columns: Sequence[int], options: ReadOptions
) -> list[Notation]:
    """Return the notations that `options` allows, the most likely first."""
    marks = [options.decimal] if options.decimal else ",." if rows[0].delimiter == ";" else ".,"
    pairs = options.pairs
    if pairs is None and options.decimal is None:
        pairs = _detect_integer_pairs(rows, columns)
    pair_settings = [False, True] if pairs is None else [pairs]
    if pairs is None and options.decimal != ",":
        # (3,1) is also -3.1 to an accountant, but rarely in most cells of a table.
        cells = [row.get_cell(column) for row in rows[:SAMPLE_LINES] for column in columns[:8]]
        cells = list(filter(is_payoff, cells))
        pair_count = sum(strip_brackets(cell) != cell and bool(parse_pair(cell)) for cell in cells)
        if 2 * pair_count > len(cells):
            pair_settings = [True] if pair_count > 0.7 * len(cells) else [True, False]
    return [Notation(mark, has_pairs) for has_pairs in pair_settings for mark in marks]


def _detect_integer_pairs(rows: Sequence[TableRow], columns: Sequence[int]) -> bool | None:
    """If every payoff is like `3,1`, return whether they are pairs, or raise `InvalidInput`."""
    matches = []
    for row in rows:
        for column in columns:
            if match := _INTEGER_PAIR.fullmatch(cell := row.get_cell(column)):
                matches.append(match)
            elif is_payoff(cell):
                return None
    if not matches:
        return None
    first, second = np.array([match.groups() for match in matches]).astype(np.int64).T
    if not (first.any() and second.any()):
        return False  # Such as 0,58 or 3,0: as pairs, all of one player's payoffs would be 0.
    size = len(rows)
    is_symmetric = len(columns) == size and len(first) == size**2
    is_symmetric = is_symmetric and (first.reshape(size, -1).T.ravel() == second).all()
    if len(first) >= 4 and np.ptp(first) and (is_symmetric or not np.ptp(first + second)):
        return True  # A symmetric or constant-sum game is no coincidence of decimal digits.
    # Semicolons imply decimal commas, unless the zeros are not as a spreadsheet writes them.
    has_zero_pair = ((first == 0) & (second == 0)).any()
    has_uneven_padding = (second < 10).any() and (second[second > 0] % 10 == 0).any()
    if rows[0].delimiter == ";" and (first.min() < 0 or not (has_zero_pair or has_uneven_padding)):
        return False
    raise rows[0].build_error(
        columns[0],
        f"{quote_text(matches[0][0])} could be one payoff or both players'; "
        "set the option pairs to true or false",
    )


class _ParseAttempt:
    """An attempt to read the cells in `columns` in one notation."""

    failure: InvalidInput

    def __init__(self, columns: Sequence[int], notation: Notation) -> None:
        self.columns, self.notation = columns, notation
        self.numbers = array("d")
        self.missing_cells: list[tuple[TableRow, int]] = []
        self.ambiguity_error: InvalidInput | None = None
        """The error to raise if the other decimal mark also parses the table."""

    @property
    def cell_count(self) -> int:
        return len(self.numbers) // (1 + self.notation.pairs)

    def try_parse(self, rows: Sequence[TableRow]) -> bool:
        """Parse `rows` and return True, or set `failure` and return False."""
        max_missing_count = min(len(rows), len(self.columns)) + MAX_MARGIN_CORNER_CELLS
        batch_size = 1 + CELLS_PER_BATCH // len(self.columns)
        try:
            for start in range(0, len(rows), batch_size):
                batch = rows[start : start + batch_size]
                if self._add_plain_rows(batch):
                    continue
                for row in batch:
                    for column in self.columns:
                        self._add_cell(row, column)
                    if len(self.missing_cells) > max_missing_count:
                        raise _build_missing_error(*self.missing_cells[0])
        except InvalidInput as failure:
            self.failure = failure
            return False
        return True

    def _add_plain_rows(self, rows: Sequence[TableRow]) -> bool:
        """Fast path: append `rows` and return True if they hold only plain numbers."""
        columns, mark, delimiter = self.columns, self.notation.decimal, rows[0].delimiter
        if self.notation.pairs:
            return False
        lines: Iterable[str]
        if isinstance(rows, RegularRows):
            delimiter = "\0" if delimiter == mark else delimiter
            lines = [rows.join_cells(columns, delimiter)]
        elif (
            isinstance(columns, range)
            and delimiter != mark
            and all(row.quoted is None and row.width == columns.stop for row in rows)
        ):
            lines = (row.line.rstrip(delimiter).split(delimiter, columns.start)[-1] for row in rows)
        else:
            delimiter = "\0"
            lines = (delimiter.join(map(row.get_cell, columns)) for row in rows)
        text = delimiter.join(lines)
        if THOUSANDS_SEPARATORS[mark] != delimiter and THOUSANDS_SEPARATORS[mark] in text:
            return False
        numbers = parse_plain_numbers(text.replace(mark, ".").replace(delimiter, ","))
        if not numbers or len(numbers) != len(rows) * len(columns):
            return False
        self.numbers += numbers
        return True

    def _add_cell(self, row: TableRow, column: int) -> None:
        cell, (mark, has_pairs) = row.get_cell(column), self.notation
        if has_pairs and (payoff_pair := parse_pair(cell, mark)):
            self.numbers.extend(payoff_pair)
        elif not has_pairs and (payoff := parse_number(cell, mark)) is not None:
            self.numbers.append(payoff)
            if not self.ambiguity_error and THOUSANDS_SEPARATORS[mark] in cell:
                self.ambiguity_error = row.build_error(
                    column,
                    f"{quote_text(cell)} could be {payoff:.12g} or {payoff / 1000:.12g}; "
                    "set the option decimal to '.' or ','",
                )
        elif is_payoff(cell):
            expected = "a pair of payoffs" if has_pairs else "one payoff"
            detail = f"is not {expected} with the decimal mark '{mark}'; a table has one notation"
            raise row.build_error(column, f"{quote_text(cell)} {detail}")
        else:
            self.missing_cells.append((row, column))
            self.numbers.extend([nan] * (1 + has_pairs))
