"""Parsing of games from tables written by spreadsheets, by pandas or by hand."""

from contextlib import suppress

from sbr_core.errors import InvalidInput
from sbr_core.games.builder import check_game_size
from sbr_core.games.formats.long import read_long_table
from sbr_core.games.formats.long_layout import find_long_table, find_regular_table
from sbr_core.games.formats.options import ParsedFile, ReadOptions
from sbr_core.games.formats.rows import find_delimiter, split_rows
from sbr_core.games.formats.text import decode
from sbr_core.games.formats.wide import read_wide_table
from sbr_core.limits import Limits


def read_csv(data: bytes, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the game in the delimited text `data`, within `limits`."""
    text = decode(data, options.encoding)
    parsed = read_table(text, find_delimiter(text), limits, options)
    parsed.detected["encoding"] = options.encoding
    return parsed


def read_table(text: str, delimiter: str, limits: Limits, options: ReadOptions) -> ParsedFile:
    """Return the game in the wide or long table `text`, whose cells `delimiter` separates."""
    if len(text) > limits.max_game_size:  # fail before splitting any row
        check_game_size(limits, text.count("\n" if delimiter == " " else delimiter))
        check_game_size(limits, 2 * text.count("\n"))
    # An error may come from a row that is no data, such as a blank one. Splitting all rows decides.
    with suppress(InvalidInput):
        if options.layout != "wide" and (table := find_regular_table(text, delimiter, options)):
            return read_long_table(table, limits, options)
    rows = list(split_rows(text, delimiter))
    if options.layout != "wide" and (table := find_long_table(rows, options)):
        return read_long_table(table, limits, options)
    return read_wide_table(rows, limits, options)
