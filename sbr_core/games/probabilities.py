"""Validation of probability rows: policies, transitions and initial distributions."""

from collections.abc import Callable

import numpy as np

from sbr_core.errors import InvalidInput
from sbr_core.schema.arrays import Floats, Ints

SUM_TOLERANCE = 1e-5
PointerFunction = Callable[[int], str]
"""Maps the index of a row or an entry to its JSON pointer."""


def require_probabilities(entries: Floats, get_pointer: PointerFunction) -> None:
    """Raise `InvalidInput` at `get_pointer(index)` for the first negative value in `entries`."""
    if (is_invalid := entries < 0).any():
        index = int(is_invalid.argmax())
        detail = f"is {entries[index]:.12g}, but a probability cannot be negative"
        raise InvalidInput(get_pointer(index), detail)


def normalize_rows(
    entries: Floats, lengths: Ints, build_error: Callable[[int, str], Exception]
) -> Floats:
    """Scale each row of `entries`, a concatenation of rows of `lengths`, to sum to 1.

    Raises `build_error(row, detail)` if a sum differs from 1 by more than `SUM_TOLERANCE`. A row
    that differs only by rounding error is unchanged, so normalization is idempotent.
    """
    sums = np.bincount(np.repeat(np.arange(len(lengths)), lengths), entries, len(lengths))
    error = np.abs(sums - 1)
    rounding_bound = 2 * np.finfo(float).eps * lengths
    if (is_invalid := error > SUM_TOLERANCE + rounding_bound).any():
        row = int(is_invalid.argmax())
        raise build_error(row, f"sums to {sums[row]:.12g}, not 1 (tolerance {SUM_TOLERANCE:g})")
    scaled: Floats = entries / np.repeat(np.where(error > rounding_bound, sums, 1.0), lengths)
    return scaled


def read_distribution(row: Floats, length: int, item_name: str) -> Floats:
    """Validate and normalize a `row` of `length` probabilities.

    `item_name` is the plural noun for its items in error messages, such as "states".
    """
    if len(row) != length:
        raise InvalidInput("", f"has length {len(row)}, but there are {length} {item_name}")
    require_probabilities(row, "/{}".format)
    return normalize_rows(row, np.array([length]), lambda _, detail: InvalidInput("", detail))
