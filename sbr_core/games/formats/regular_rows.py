"""Column-wise access to many rows of equal width, without an object for each row or cell."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.rows import UNQUOTED_PAIR, TableRow, split_rows
from sbr_core.schema.arrays import Ints

WORD_BYTES = 8
# A column is copied at the width of its longest cell, so longer cells are read one at a time.
MAX_CELL_BYTES = 64
SCAN_BYTES = 2**17
_NEWLINE, _QUOTE, _SPACE = b'\n" '


class RegularRows(Sequence[TableRow]):
    """Consecutive lines of `data`, from the row `start_number`, with `width` cells each.

    `bounds[row * width + column]` is the offset of the separator before a cell.
    """

    def __init__(
        self, data: bytes, bounds: Ints, width: int, delimiter: str, start_number: int
    ) -> None:
        self.data, self.bounds, self.width = data, bounds, width
        self.delimiter, self.start_number = delimiter, start_number
        self._bytes = np.frombuffer(data, np.uint8)

    @classmethod
    def from_text(
        cls, text: str, first_row: TableRow, last_row: TableRow, max_width: int
    ) -> Self | None:
        """Return the rows of `text` from `first_row` to `last_row`, of at most `max_width` cells.

        Returns None unless `split_rows` would split each of them at every delimiter.
        """
        delimiter = first_row.delimiter
        has_pairs = ("(" in text or "[" in text) and UNQUOTED_PAIR.search(text)
        if delimiter in "| " or "\0" in text or has_pairs:
            return None
        data = b"".join([b"\n", text.encode(errors="surrogatepass"), b"\n", bytes(MAX_CELL_BYTES)])
        codes = np.frombuffer(data, np.uint8)
        chunks = (
            (start, codes[start : start + SCAN_BYTES]) for start in range(0, len(codes), SCAN_BYTES)
        )
        separators = np.concatenate(
            [
                start + np.flatnonzero((chunk == _NEWLINE) | (chunk == ord(delimiter)))
                for start, chunk in chunks
            ]
        )
        newlines = np.flatnonzero(codes[separators] == _NEWLINE)
        newlines = newlines[first_row.number - 1 : last_row.number + 1]
        width = int(newlines[1] - newlines[0])
        if (np.diff(newlines) != width).any():
            return None
        rows = cls(
            data, separators[newlines[0] : newlines[-1] + 1], width, delimiter, first_row.number
        )
        return rows if rows._is_plain(first_row, max_width) else None

    def __len__(self) -> int:
        return len(self.bounds) // self.width

    def __getitem__(self, index: Any) -> Any:
        indices = range(len(self))[index]
        if isinstance(indices, range):
            bounds = self.bounds[indices.start * self.width : indices.stop * self.width + 1]
            return RegularRows(
                self.data, bounds, self.width, self.delimiter, self.start_number + indices.start
            )
        start, stop = self.bounds[indices * self.width], self.bounds[(indices + 1) * self.width]
        line = self.data[start + 1 : stop].decode(errors="surrogatepass")
        for row in split_rows(line, self.delimiter, self.start_number + indices):
            return row
        raise InvalidInput("", f"row {self.start_number + indices} is empty")

    def encode_column(self, column: int) -> Ints:
        """Return `[row]` codes from 0, which are equal where the cells in `column` are."""
        if (cells := self._copy_cells([column])) is None:
            starts, stops = (
                self.bounds[column : -1 : self.width],
                self.bounds[column + 1 :: self.width],
            )
            spans = zip(starts.tolist(), stops.tolist(), strict=True)
            return encode_values(self.data[start + 1 : stop] for start, stop in spans)
        first_words, *other_words = cells.view(np.uint64).T
        codes = rank_integers(first_words)
        for words in other_words:
            codes = rank_integers(codes * len(codes) + rank_integers(words))
        return codes

    def join_cells(self, columns: Sequence[int], separator: str) -> str:
        """Return the cells in `columns`, by row and padded with spaces, or "" if one is long."""
        if (cells := self._copy_cells(columns)) is None:
            return ""
        cells |= (cells == 0) * np.uint8(_SPACE)
        cells[:-1, -1] = ord(separator)
        return str(cells.data, errors="surrogatepass")

    def _copy_cells(self, columns: Sequence[int]) -> Any:
        """Return the `[row * column, byte]` cells, padded with zeros, or None if one is long."""
        starts = self.bounds[:-1].reshape(-1, self.width)[:, columns].ravel() + 1
        lengths = self.bounds[1:].reshape(-1, self.width)[:, columns].ravel() - starts
        if (size := (lengths.max() // WORD_BYTES + 1) * WORD_BYTES) > MAX_CELL_BYTES:
            return None
        windows = np.ndarray(len(self.data) - size + 1, f"V{size}", self.data, strides=1)
        cells = windows[starts].view(np.uint8).reshape(-1, size)
        cells *= np.tri(size, k=-1, dtype=np.uint8).take(lengths, axis=0)
        return cells

    def _is_plain(self, first_row: TableRow, max_width: int) -> bool:
        """Return whether there are no comments, extra cells, or quotes around a separator."""
        line_starts = self.bounds[: -1 : self.width] + 1
        for prefix in b"# ", b"``":
            if (
                self._bytes[line_starts[self._bytes[line_starts] == prefix[0]] + 1] == prefix[1]
            ).any():
                return False
        if self.width > max_width:
            extra_bytes = (
                self.bounds[self.width :: self.width] - self.bounds[max_width : -1 : self.width]
            )
            if (extra_bytes > self.width - max_width).any():
                return False
        if self.data.find(_QUOTE, self.bounds[0], self.bounds[-1]) >= 0:
            firsts, lasts = self.bounds[:-1] + 1, self.bounds[1:] - 1
            is_quoted = (self._bytes[firsts] == _QUOTE) & (self._bytes[lasts] == _QUOTE)
            quote_count = self.data.count(_QUOTE, self.bounds[0], self.bounds[-1])
            if quote_count != 2 * np.count_nonzero(is_quoted & (firsts < lasts)):
                return False
        # After a quoted line break, row numbers are not line numbers.
        return bool(self[0].line == first_row.line)


def encode_values(values: Iterable[Hashable]) -> Ints:
    """Return a code from 0 for each of `values`, in order of appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values])


def rank_integers(values: Any) -> Ints:
    """Return each of the non-negative `values`' rank among the distinct ones.

    Both methods are several times faster than the inverse of `np.unique`.
    """
    if values.max() < len(values):
        indices = values.astype(np.int64)
        return np.asarray((np.cumsum(np.bincount(indices) > 0) - 1)[indices])
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered[np.r_[True, ordered[1:] != ordered[:-1]]], values))
