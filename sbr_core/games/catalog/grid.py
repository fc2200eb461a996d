"""Moves on a board whose squares are numbered row by row."""

from itertools import permutations
from typing import Any

import numpy as np

from sbr_core.schema.arrays import Ints

MOVES = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1), "stand": (0, 0)}
NORTH, SOUTH, EAST, WEST, STAND = range(len(MOVES))


def compute_destinations(row_count: int, column_count: int) -> Ints:
    """Return the `[square, move]` destination squares. A move off the board has no effect.

    The board has `row_count` rows and `column_count` columns.
    """
    row, column = np.divmod(np.arange(row_count * column_count)[:, None], column_count)
    down, right = np.transpose(list(MOVES.values()))
    squares: Ints = (row + down).clip(0, row_count - 1) * column_count + (column + right).clip(
        0, column_count - 1
    )
    return squares


def list_distinct_pairs(square_count: int) -> tuple[Ints, Ints]:
    """Return all ordered pairs of distinct squares below `square_count`, by pair index."""
    first, second = np.nonzero(~np.eye(square_count, dtype=bool))
    return first, second


def get_pair_index(first: Any, second: Any, square_count: int) -> Any:
    """Return the pair index of the distinct squares `first` and `second` (scalars or arrays)."""
    return first * (square_count - 1) + second - (second > first)


def build_pair_labels(row_count: int, column_count: int) -> list[str]:
    """Return a label per pair of distinct squares on a `row_count` x `column_count` board."""
    squares = [f"({row}, {column})" for row in range(row_count) for column in range(column_count)]
    return [f"{first} v {second}" for first, second in permutations(squares, 2)]
