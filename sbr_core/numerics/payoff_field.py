"""Every player's expected payoffs against one profile of a one-move game, in `action_lanes`."""

import math
from typing import NamedTuple

import numpy as np

from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    make_vector,
    prefetch,
)
from sbr_core.compiler.memory import allocate_aligned
from sbr_core.numerics.action_lanes import (
    LANE_COUNT,
    LANES,
    PREFETCH_DISTANCE,
    count_groups,
    pad_table,
)
from sbr_core.schema.arrays import Floats, Ints


class PayoffTables(NamedTuple):
    entries: Floats
    """`[(player, group, row), lane]`. A *row* is a joint action of the other players."""
    entry_start: Ints
    """`[player + 1]`, in vectors."""
    action_counts: Ints
    """`[player]`."""
    group_start: Ints
    """`[player + 1]`."""
    row_counts: Ints
    """`[player]`, padded to whole groups."""
    weights: Floats
    """Scratch for the `[row]` probabilities."""


class PayoffField(NamedTuple):
    """Pointers to `PayoffTables` and to the memory of an `ActionMemory`."""

    tables: PayoffTables
    is_small: bool
    """Whether two players have one group each. As a constant, it makes every loop bound one."""
    player_count: int
    group_count: int
    lanes: Lanes
    entries: LanePointer
    vectors: LanePointer
    numbers: LanePointer
    """The same memory as `vectors`, one number at a time."""


def build_payoff_tables(rewards: Floats, action_counts: list[int]) -> PayoffTables:
    """Arrange `rewards[player, cell]` in the order in which `compute_payoffs` reads them."""
    group_counts = list(map(count_groups, action_counts))
    row_counts = [LANE_COUNT * count_groups(rewards.shape[1] // count) for count in action_counts]
    entry_start = np.cumsum([0, *np.multiply(group_counts, row_counts)])
    entries = allocate_aligned((entry_start[-1], LANE_COUNT))
    for player, count in enumerate(action_counts):
        blocks = rewards[player].reshape(math.prod(action_counts[:player]), count, -1)
        table = pad_table(blocks.swapaxes(1, 2).reshape(-1, count))
        groups = table.reshape(len(table), -1, LANE_COUNT).swapaxes(0, 1)
        entries[entry_start[player] : entry_start[player + 1]].reshape(groups.shape)[...] = groups
    group_start, weights = np.cumsum([0, *group_counts]), np.zeros(max(row_counts))
    return PayoffTables(
        entries, entry_start, np.array(action_counts), group_start, np.array(row_counts), weights
    )


@inline_function(allocates=False)
def is_small_game(tables: PayoffTables) -> bool:
    """Return whether `get_field` may be called with `is_small=True`."""
    return bool(len(tables.action_counts) == 2 and tables.group_start[2] == 2)


@inline_function(allocates=False)
def get_field(tables: PayoffTables, memory: Floats, is_small: bool) -> PayoffField:
    """Return the pointers to `tables` and to `memory[array, group, lane]`."""
    lanes = make_vector(LANES)
    return PayoffField(
        tables,
        is_small,
        2 if is_small else len(tables.action_counts),
        2 if is_small else memory.shape[1],
        lanes,
        get_interleaved_pointer(tables.entries, lanes),
        get_interleaved_pointer(memory, lanes),
        get_pointer(memory, 0),
    )


@inline_function(allocates=False)
def get_array(field: PayoffField, array: int) -> LanePointer:
    """Return a pointer to the groups of `memory[array]`."""
    return field.vectors + array * field.group_count


@inline_function(allocates=False)
def get_groups(field: PayoffField, player: int) -> tuple[int, int]:
    """Return the first group of `player`, and the one after its last."""
    if field.is_small:
        return player, player + 1
    return field.tables.group_start[player], field.tables.group_start[player + 1]


@inline_function(allocates=False)
def compute_payoffs(field: PayoffField, profile: int, out: int, is_reversed: bool) -> None:
    """Overwrite the array `out` with each action's payoff against the array `profile`.

    Alternating `is_reversed`, which changes no bit, starts on the entries that are still cached.
    """
    probabilities = field.numbers + LANE_COUNT * profile * field.group_count
    is_reversed &= not field.is_small
    for index in range(field.player_count):
        player = field.player_count - 1 - index if is_reversed else index
        if field.player_count == 2:
            weights = probabilities + LANE_COUNT * get_groups(field, 1 - player)[0]
        else:
            weights = _compute_row_weights(field.tables, probabilities, player)
        row_count = LANE_COUNT if field.is_small else field.tables.row_counts[player]
        start_group, stop_group = get_groups(field, player)
        entries = field.entries + field.tables.entry_start[player]
        payoffs, block_count = get_array(field, out) + start_group, (stop_group - start_group) >> 2
        for block in range(block_count):
            group = 4 * (block_count - 1 - block if is_reversed else block)
            _multiply_four_groups(entries + group * row_count, weights, row_count, payoffs + group)
        for group in range(4 * block_count, stop_group - start_group):
            payoffs[group] = _multiply_group(entries + group * row_count, weights, row_count)


@inline_function(allocates=False)
def _multiply_four_groups(
    entries: LanePointer, weights: LanePointer, row_count: int, out: LanePointer
) -> None:
    """Load each weight once for four groups, whose separate streams also read memory faster."""
    first = second = third = fourth = entries[0] * 0.0
    for pair in range(row_count >> 1):
        for group in range(4):
            prefetch(entries + group * row_count, 2 * pair + PREFETCH_DISTANCE // 4)
        for offset in range(2):
            row = 2 * pair + offset
            cells, weight = entries + row, weights[row]
            first, second = fma(cells[0], weight, first), fma(cells[row_count], weight, second)
            third = fma(cells[2 * row_count], weight, third)
            fourth = fma(cells[3 * row_count], weight, fourth)
    out[0], out[1], out[2], out[3] = first, second, third, fourth


@inline_function(allocates=False)
def _multiply_group(entries: LanePointer, weights: LanePointer, row_count: int) -> Lanes:
    """Return `weights @ entries`. Four sums hide the latency of addition."""
    first, second = entries[0] * weights[0], entries[1] * weights[1]
    third, fourth = entries[2] * weights[2], entries[3] * weights[3]
    for block in range(1, row_count >> 2):
        cells, factors = entries + 4 * block, weights + 4 * block
        first, second = fma(cells[0], factors[0], first), fma(cells[1], factors[1], second)
        third, fourth = fma(cells[2], factors[2], third), fma(cells[3], factors[3], fourth)
    return (first + second) + (third + fourth)


@inline_function(allocates=False)
def _compute_row_weights(
    tables: PayoffTables, probabilities: LanePointer, player: int
) -> LanePointer:
    """Return the joint policy of the others than `player`. Its padding is stale, but finite."""
    weights, size = get_pointer(tables.weights, 0), 1
    weights[0] = 1.0
    for other in range(len(tables.action_counts) - 1, -1, -1):
        if other != player:
            policy = probabilities + LANE_COUNT * tables.group_start[other]
            for action in range(tables.action_counts[other] - 1, -1, -1):
                probability, products = policy[action], weights + action * size
                for index in range(size):
                    products[index] = probability * weights[index]
            size *= tables.action_counts[other]
    return weights
