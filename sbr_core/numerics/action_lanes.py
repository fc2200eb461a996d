"""One profile of a one-move game, with adjacent actions in SIMD lanes.

Per-action arrays are `[group, lane]`: each player's groups in turn, with its last group padded.
"""

import numpy as np

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, shuffle_xor
from sbr_core.compiler.memory import allocate_aligned
from sbr_core.schema.arrays import Floats

LANE_COUNT = 4
"""Sums and passes over tables are unrolled for exactly this many lanes."""
LANES = tuple(range(LANE_COUNT))
PADDING_LOGIT = -1e300
"""The logit of padding lanes, which gives them probability 0."""
PREFETCH_DISTANCE = 64
"""In vectors."""


class ActionMemory:
    """`array_count` per-action arrays in one block, `memory[array, group, lane]`.

    With constant group counts, LLVM sees that no two overlap, and keeps them in registers.
    """

    def __init__(self, action_counts: list[int], array_count: int) -> None:
        self.group_counts = list(map(count_groups, action_counts))
        self.group_start = np.cumsum([0, *self.group_counts])
        """`[player + 1]`."""
        self.memory = allocate_aligned((array_count, self.group_start[-1], LANE_COUNT))
        starts = (LANE_COUNT * self.group_start[:-1]).tolist()
        self._slices = [
            slice(start, start + count) for start, count in zip(starts, action_counts, strict=True)
        ]

    def write(self, array: int, values: list[Floats] | Floats, padding: float = 0.0) -> Floats:
        """Fill `memory[array]` with each player's `values` and `padding`, and return that view."""
        view: Floats = self.memory[array]
        view[...] = padding
        for actions, player_values in zip(self._slices, values, strict=True):
            view.reshape(-1)[actions] = player_values
        return view

    def read(self, array: int) -> list[Floats]:
        """Return a copy of each player's `[action]` part of `memory[array]`."""
        values = self.memory[array].flatten()
        return [values[actions] for actions in self._slices]


def count_groups(count: int) -> int:
    """Return the number of vectors that hold `count` numbers."""
    return -(-count // LANE_COUNT)


def pad_table(table: Floats) -> Floats:
    """Return the matrix `table`, with zeros that pad both axes to whole groups."""
    padded = np.zeros([LANE_COUNT * count_groups(count) for count in table.shape])
    padded[: len(table), : table.shape[1]] = table
    return padded


@inline_function(allocates=False)
def sum_lanes(values: Lanes) -> Lanes:
    """Return the sum of the lanes of `values`, in every lane."""
    pairs = values + shuffle_xor(values, 1)
    return pairs + shuffle_xor(pairs, 2)


@inline_function(allocates=False)
def find_lane_max(values: Lanes) -> Lanes:
    """Return the maximum of the lanes of `values`, in every lane."""
    pairs = maximum(values, shuffle_xor(values, 1))
    return maximum(pairs, shuffle_xor(pairs, 2))


@inline_function(allocates=False)
def find_group_max(values: LanePointer, groups: tuple[int, int]) -> Lanes:
    """Return the maximum of `values` over `range(*groups)`, in every lane."""
    max_value = values[groups[0]]
    for group in range(groups[0] + 1, groups[1]):
        max_value = maximum(max_value, values[group])
    return find_lane_max(max_value)
