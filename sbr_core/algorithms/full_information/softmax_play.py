"""The step that `dsbr` and `omwu` share: each player's payoffs against the other's softmax.

A step on a small game is bound by latency. The payoffs are therefore computed from unnormalized
weights, while the processor sums those weights and divides by the sum.
"""

from typing import NamedTuple

from sbr_core.compiler.arithmetic import exp2
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    make_vector,
    prefetch,
    shuffle_xor,
    where,
)
from sbr_core.numerics.action_lanes import (
    LANE_COUNT,
    LANES,
    PREFETCH_DISTANCE,
    find_group_max,
    sum_lanes,
)
from sbr_core.schema.arrays import Floats

MAX_UNSHIFTED_LOGIT = 300.0
"""Up to this magnitude of its largest logit, a softmax needs no shift to stay in range."""

POLICIES, LOGITS, EXTRA, PAYOFFS, WEIGHTS = range(ARRAY_COUNT := 5)
"""The order of the arrays in a run's memory."""


class RunArrays(NamedTuple):
    """Pointers to the payoffs and to the `[group, lane]` arrays of a run."""

    lanes: Lanes
    group_counts: tuple[int, int]
    """`[player]`."""
    tiles: LanePointer
    """`[row group, column group, row, lane]`: player 1's payoffs, in access order."""
    policies: LanePointer
    logits: LanePointer
    extra: LanePointer
    """The algorithm's own."""
    payoffs: LanePointer
    weights: LanePointer
    row_weights: LanePointer
    """The same memory as `weights`, one number at a time."""


@inline_function(allocates=False)
def get_arrays(tiles: Floats, memory: Floats, group_counts: tuple[int, int]) -> RunArrays:
    """Return pointers to `tiles` and into `memory[array, group, lane]`, an `ActionMemory`'s."""
    lanes, size = make_vector(LANES), sum(group_counts)
    start = get_interleaved_pointer(memory, lanes)
    return RunArrays(
        lanes,
        group_counts,
        get_interleaved_pointer(tiles, lanes),
        start + POLICIES * size,
        start + LOGITS * size,
        start + EXTRA * size,
        start + PAYOFFS * size,
        start + WEIGHTS * size,
        get_pointer(memory, WEIGHTS * size * LANE_COUNT),
    )


@inline_function(allocates=False)
def get_groups(arrays: RunArrays, player: int) -> tuple[int, int]:
    """Return the first group of `player`, and the one after its last."""
    counts = arrays.group_counts
    return (counts[0], sum(counts)) if player else (0, counts[0])


@inline_function(allocates=False)
def compute_softmax_payoffs(arrays: RunArrays, max_logit: float) -> tuple[Lanes, Lanes]:
    """Overwrite `weights` with `2 ** logits`, and `payoffs` with player 1's payoffs against those.

    Returns 1 over each player's sum of weights, in every lane. `max_logit` bounds the magnitude of
    each player's largest logit.
    """
    row_sum = compute_weights(arrays, 0, max_logit, arrays.weights)
    column_sum = compute_weights(arrays, 1, max_logit, arrays.weights)
    _compute_payoffs(arrays)
    return 1 / row_sum, 1 / column_sum


@inline_function(allocates=False)
def compute_weights(arrays: RunArrays, player: int, max_logit: float, out: LanePointer) -> Lanes:
    """Write the softmax weights of `player` to `out`, and return their sum."""
    # Unlike 0.0, adding -0.0 is an identity that LLVM can remove.
    total = shift = arrays.lanes * -0.0
    if max_logit > MAX_UNSHIFTED_LOGIT:
        shift = 0.0 - find_group_max(arrays.logits, get_groups(arrays, player))
    for group in range(*get_groups(arrays, player)):
        weight = exp2(arrays.logits[group] + shift)
        out[group] = weight
        total += weight
    return sum_lanes(total)


@inline_function(allocates=False)
def _compute_payoffs(arrays: RunArrays) -> None:
    """Read `tiles` once for both players, because that dominates the cost for large games."""
    lanes, tile, (row_group_count, column_group_count) = (
        arrays.lanes,
        arrays.tiles,
        arrays.group_counts,
    )
    column_payoffs, column_weights = (
        arrays.payoffs + row_group_count,
        arrays.weights + row_group_count,
    )
    zero = lanes * -0.0
    for group in range(column_group_count):
        column_payoffs[group] = zero
    for row_group in range(row_group_count):
        row_weights = arrays.row_weights + LANE_COUNT * row_group
        weight0, weight1 = row_weights[0], row_weights[1]
        weight2, weight3 = row_weights[2], row_weights[3]
        sum0 = sum1 = sum2 = sum3 = zero
        for group in range(column_group_count):
            cells0, cells1, cells2, cells3 = tile[0], tile[1], tile[2], tile[3]
            prefetch(tile, PREFETCH_DISTANCE)
            prefetch(tile, PREFETCH_DISTANCE + 2)
            tile = tile + LANE_COUNT
            weights = column_weights[group]
            sum0, sum1 = fma(cells0, weights, sum0), fma(cells1, weights, sum1)
            sum2, sum3 = fma(cells2, weights, sum2), fma(cells3, weights, sum3)
            partial_sum = fma(cells1, weight1, fma(cells0, weight0, column_payoffs[group]))
            column_payoffs[group] = fma(cells3, weight3, fma(cells2, weight2, partial_sum))
        arrays.payoffs[row_group] = _add_lane_pairs(
            lanes, _add_lane_pairs(lanes, sum0, sum1, 1), _add_lane_pairs(lanes, sum2, sum3, 1), 2
        )


@inline_function(allocates=False)
def _add_lane_pairs(lanes: Lanes, left: Lanes, right: Lanes, distance: int) -> Lanes:
    """Sum lanes `distance` apart: `left` into the lower lane of each pair, `right` the upper."""
    is_lower = (lanes & distance) == 0
    return where(is_lower, left, right) + shuffle_xor(where(is_lower, right, left), distance)
