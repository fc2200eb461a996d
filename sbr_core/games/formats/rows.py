"""Splitting of delimited text into rows and cells."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import MISSING, is_payoff, is_text
from sbr_core.schema.messages import quote_text

DELIMITERS = "\t;,| "
SAMPLE_LINES, SAMPLE_WIDTH = 32, 400
_DECLARED = re.compile(r'"?sep=([\t;,| ])"?\n')
_DECIMAL_COMMAS = re.compile(r'[^;,"(]*(?:,[^;,"(]*)?(?:;[^;,"(]*(?:,[^;,"(]*)?)+')
_SPACED_COMMA_CELLS = re.compile(r"-?[0-9]++,-?[0-9]++(?: ++-?[0-9]++,-?[0-9]++)++\s*")
UNQUOTED_PAIR = re.compile(r"[(\[][-\u2212+0-9.%$€£/eE ]++(?:[,;][-\u2212+0-9.%$€£/eE ]++)++[)\]]")
_MASK = "\uffff"
"""A noncharacter, which stands for a delimiter inside brackets while a line is split."""
_RULE_CHARACTERS = "-:| "
MAX_LABEL_LENGTH = 1000
MAX_LAZY_COLUMNS = 4


@dataclass(eq=False)
class TableRow:
    number: int
    """From 1, as a spreadsheet shows it."""
    delimiter: str
    line: str
    quoted: list[str] | None
    """The cells if the line has quotes or bracketed pairs, else None."""
    origins: list[int] | None = None
    """The file's column index for each cell, if some were split into several."""

    @cached_property
    def cells(self) -> list[str]:
        """The stripped cells, without trailing empty ones."""
        cells = list(map(str.strip, self.quoted or self.line.split(self.delimiter)))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    @cached_property
    def width(self) -> int:
        """At least `len(cells)`, computed without splitting the line."""
        if self.quoted is None:
            return self.line.rstrip(self.delimiter).count(self.delimiter) + 1
        return len(self.cells)

    @cached_property
    def payoffs_end(self) -> int:
        """The column after the last payoff, or 0 if there is none."""
        backwards = range(len(self.cells), 0, -1)
        return next((end for end in backwards if is_payoff(self.cells[end - 1])), 0)

    @property
    def start(self) -> int:
        """The index of the first non-empty column."""
        return next(column for column, cell in enumerate(self.cells) if cell)

    @property
    def is_comment(self) -> bool:
        return self.line.startswith("# ")

    def get_cell(self, column: int) -> str:
        """Return the cell at index `column`, or "" past the end of the row."""
        if column < MAX_LAZY_COLUMNS and len(self.line) > SAMPLE_WIDTH and self.quoted is None:
            # Reading the label of a long row must not split all of its payoffs.
            cells = self.line.split(self.delimiter, column + 1)
            return cells[column].strip() if column < len(cells) else ""
        return self.cells[column] if column < len(self.cells) else ""

    def read_label(self, column: int) -> str:
        """Return the normalized label at index `column`, or raise `InvalidInput`."""
        cell = self.get_cell(column)
        if "\0" in cell:
            raise self.build_error(column, f"{quote_text(cell)} holds a control character (NUL)")
        if len(cell) > MAX_LABEL_LENGTH:
            raise self.build_error(column, f"a label has at most {MAX_LABEL_LENGTH:,} characters")
        return unicodedata.normalize("NFC", cell).replace("\xa0", " ")

    def build_error(self, column: int, detail: str) -> InvalidInput:
        """Return the error `detail`, prefixed with the 1-based row and `column` numbers."""
        column = self.origins[column] if self.origins and column < len(self.origins) else column
        return InvalidInput("", f"row {self.number}, column {column + 1}: {detail}")


def find_delimiter(text: str) -> str:
    """Return the delimiter that `text` declares, or else the one that yields the most payoffs."""
    if declared := _DECLARED.match(text):
        return declared[1]
    sample = [
        line[:SAMPLE_WIDTH]
        for line in islice(filter(str.strip, _iterate_lines(text)), SAMPLE_LINES)
    ]

    def score_lines(delimiter: str) -> list[int]:
        """Return payoff cells minus other cells, for each line that holds a payoff."""
        scores = []
        for line in sample:
            if delimiter == "," and (
                _DECIMAL_COMMAS.fullmatch(line) or _SPACED_COMMA_CELLS.fullmatch(line)
            ):
                continue  # Split at commas, 1,5;2,5 would hold 5;2, and 1,5 100,2 would hold 5100.
            cells = [cell.strip() for cell in _split_line(line, iter(()), delimiter)]
            cells = [cell for cell in cells if not MISSING.fullmatch(cell)]
            others = [cell for cell in cells if cell.endswith(",") or not is_payoff(cell)]
            if len(others) < len(cells):
                unsplit_count = sum(cell.count(mark) for cell in others for mark in "\t;|")
                scores.append(len(cells) - 2 * len(others) - unsplit_count)
        return scores

    candidates = [mark for mark in DELIMITERS if any(mark in line for line in sample)]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    scores = {mark: score_lines(mark) for mark in candidates}
    for mark in candidates[:-1] if sum(scores.get(" ", [])) < 0 else []:
        # In a log of winners, only a label such as "agent 1" holds a number.
        if not scores[mark] and min(line.count(mark) for line in sample) >= 2:
            return mark
    # The sum is negative for a long table, so a delimiter that finds few payoffs must not win.
    min_line_count = max(map(len, scores.values())) / 2
    return max(scores, key=lambda mark: (len(scores[mark]) >= min_line_count, sum(scores[mark])))


def split_rows(text: str, delimiter: str, start_number: int = 1) -> Iterator[TableRow]:
    """Yield the non-empty rows of `text`, split at `delimiter` and numbered from `start_number`."""
    lines = _iterate_lines(text)
    content_pattern = re.compile(rf"[^\s{delimiter}]")
    barred_line_count = 0
    for number, line in zip(count(start_number), lines):
        barred_line_count = barred_line_count + 1 if line.startswith("|") else 0
        if not content_pattern.search(line) or _is_markdown_rule(line, barred_line_count == 2):
            continue
        if number == 1 and _DECLARED.match(text):
            continue
        if delimiter == "|":
            line = line.lstrip().removeprefix("|")  # Markdown's outer bar starts no column.
        row = TableRow(number, delimiter, line, None)
        if '"' in line or "(" in line or "[" in line:
            try:
                row.quoted = _split_line(line, lines, delimiter)
            except csv.Error:
                raise row.build_error(0, "a quote in this row is never closed") from None
        elif delimiter == " ":
            row.line = " ".join(line.split())
        if row.quoted is None or row.cells:
            yield row


def filter_table_rows(rows: Iterable[TableRow], top: int) -> Iterator[TableRow]:
    """Yield `rows` from the row number `top`, without the notes below the table."""
    notes: list[TableRow] = []
    previous_number = top
    for row in rows:
        if row.number < top:
            continue
        may_be_note = (
            notes or row.number > previous_number + 1 or row.is_comment or ": " in row.line[:40]
        )
        if may_be_note and is_text(row.cells):
            notes += [] if row.is_comment else [row]
        else:
            yield from notes  # A payoff row follows, so these rows are part of the table.
            notes.clear()
            yield row
        previous_number = row.number


def read_title(rows: list[TableRow], left: int) -> dict[str, str]:
    """Return the spec's `title` field, from the `rows` above a table that starts at `left`."""
    if rows and rows[0].start <= left and not rows[0].is_comment:
        row = rows[0]
        cells = list(filter(None, row.cells))
        # An unquoted title is split at its commas or spaces, but keeps a space after each comma.
        title = cells[0] if len(cells) == 1 else row.line.strip(row.delimiter + " ")
        if len(cells) == 1 or title.count(row.delimiter) == title.count(
            row.delimiter.strip() + " "
        ):
            return {"title": title.replace("\0", "")[:MAX_LABEL_LENGTH]}
    return {}


def _split_line(line: str, next_lines: Iterator[str], delimiter: str) -> list[str]:
    """Return the cells of `line`. A quoted cell may continue into `next_lines`."""
    masked = UNQUOTED_PAIR.sub(lambda pair: pair[0].replace(delimiter, _MASK), line.rstrip(" "))
    lines = (f"{text}\n" for text in chain([masked], next_lines))
    cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return [cell.replace(_MASK, delimiter) for cell in cells] if _MASK in masked else cells


def _iterate_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` lazily, to avoid a second copy of a large file."""
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _is_markdown_rule(line: str, is_under_header: bool) -> bool:
    """Return whether `line` is a Markdown header separator or code fence.

    Single dashes are missing payoffs, unless the line `is_under_header`.
    """
    is_rule = not line.strip(_RULE_CHARACTERS) and ("-" if is_under_header else "--") in line
    return is_rule or line.startswith("```")
