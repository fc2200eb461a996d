"""Encoding of a long table's labels as integers, and checks that it lists every profile."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.games.formats.cells import parse_number
from sbr_core.games.formats.long_columns import Column
from sbr_core.games.formats.regular_rows import RegularRows, encode_values, rank_integers
from sbr_core.games.formats.rows import TableRow
from sbr_core.schema.arrays import Ints
from sbr_core.schema.messages import quote_text


class Factor(NamedTuple):
    """Categorical columns with one list of labels."""

    labels: list[str]
    codes: Ints
    """`[column, row]`: indices into `labels`."""


def fold_spelling(label: str) -> str:
    """Return a key that ignores letter case, width, spacing, a final period and number format."""
    if (number := parse_number(label)) is not None:
        return repr(number)
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def encode_labels(
    rows: Sequence[TableRow], columns: list[Column], key: Callable[[str], str]
) -> Factor:
    """Encode `columns`. Labels are in order of appearance, or ascending if all are numbers."""
    counts: Counter[str] = Counter()
    spellings: dict[str, dict[str, str]] = {}
    encoded_columns = []
    for column in columns:
        codes = _encode_column(rows, column.index)
        row_counts = np.bincount(codes).tolist()
        first_indices, cells = np.full(len(row_counts), len(rows)), [""] * len(row_counts)
        np.minimum.at(first_indices, codes, np.arange(len(rows)))
        for code in np.argsort(first_indices).tolist():
            row = rows[first_indices[code]]
            cells[code] = cell = row.get_cell(column.index)
            if not (label := row.read_label(column.index)):
                raise row.build_error(column.index, "a label is missing")
            spellings.setdefault(key(label), {})[cell] = label
            counts[cell] += row_counts[code]
        encoded_columns.append((cells, codes))
    groups = list(spellings.values())
    labels = [group[max(group, key=counts.__getitem__)] for group in groups]
    code_by_cell = {cell: code for code, group in enumerate(groups) for cell in group}
    order = np.arange(len(labels))
    with suppress(ValueError):
        order = np.argsort([float(label) for label in labels], kind="stable")
    ranks = np.argsort(order)
    label_codes = [
        ranks[[code_by_cell[cell] for cell in cells]][codes] for cells, codes in encoded_columns
    ]
    return Factor([labels[i] for i in order], np.array(label_codes))


def _encode_column(rows: Sequence[TableRow], column: int) -> Ints:
    if isinstance(rows, RegularRows):
        return rows.encode_column(column)
    return encode_values(row.get_cell(column) for row in rows)


def count_profiles(codes: Ints) -> int:
    """Return the number of distinct columns in the `[player, row]` `codes`."""
    ranks = codes[0]
    for player_codes in codes[1:]:
        ranks = rank_integers(ranks * (player_codes.max() + 1) + player_codes)
    return int(ranks.max()) + 1


def require_profiles(labels: list[list[str]], codes: Ints, location: str, hint: str = "") -> None:
    """Raise `InvalidInput` unless the `[player, row]` `codes` list every profile of `labels`."""
    if missing_count := prod(map(len, labels)) - count_profiles(codes):
        listed = set(zip(*codes.tolist(), strict=True))
        profiles = product(*(range(len(names)) for names in labels))
        profile = next(profile for profile in profiles if profile not in listed)
        names = ", ".join(quote_text(labels[player][code]) for player, code in enumerate(profile))
        more = f", nor for {missing_count - 1:,} more" * (missing_count > 1)
        raise InvalidInput("", f"has no row for the actions {names}{location}{more}{hint}")
