"""The incentive constraints `A p <= 0` of a correlated equilibrium `p[cell]`, without storing `A`.

Row `(player, recommendation, deviation)` holds the gain from playing the deviation where the
player is told the recommendation. A coarse equilibrium has rows `(player, deviation)`, each of
which applies to every recommendation.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.schema.arrays import Floats, Ints


class Incentives(NamedTuple):
    rewards: Floats
    """`[player, cell]`."""
    counts: Ints
    """`[player]`: the action count."""
    strides: Ints
    """`[player]`: the distance between the cells of consecutive actions."""
    row_start: Ints
    """`[player + 1]`: the player's first row."""
    is_coarse: bool


def build_incentives(rewards: Floats, action_counts: list[int], is_coarse: bool) -> Incentives:
    """Return the constraints for `rewards[player, cell]` with the given `action_counts`."""
    counts = np.array(action_counts)
    row_start = np.concatenate([[0], np.cumsum(counts if is_coarse else counts**2)])
    return Incentives(rewards, counts, rewards.shape[1] // counts.cumprod(), row_start, is_coarse)


def build_constraint_matrix(incentives: Incentives) -> csr_array:
    """Return `A` as a sparse `[row, cell]` matrix."""
    cells = np.arange(incentives.rewards.shape[1])[:, None]
    rows, gains = [], []
    for player, (count, stride) in enumerate(
        zip(incentives.counts, incentives.strides, strict=True)
    ):
        actions, deviations, rewards = (
            cells // stride % count,
            np.arange(count),
            incentives.rewards[player],
        )
        gains.append(rewards[cells + (deviations - actions) * stride] - rewards[cells])
        block_size = 0 if incentives.is_coarse else count
        rows.append(incentives.row_start[player] + actions * block_size + deviations)
    row_indices = np.hstack(rows)
    columns = np.broadcast_to(cells, row_indices.shape)
    shape = int(incentives.row_start[-1]), len(cells)
    return csr_array((np.hstack(gains).ravel(), (row_indices.ravel(), columns.ravel())), shape)


@kernel
def compute_deviation_gains(incentives: Incentives, distribution: Floats) -> Floats:
    """Return each `[player]`'s gain from its best deviation from `distribution[cell]`."""
    row_values = np.zeros(incentives.row_start[-1])
    for cell in range(len(distribution)):
        if distribution[cell]:
            add_column(incentives, cell, distribution[cell], row_values)
    gains = np.zeros(len(incentives.counts))
    for player, count in enumerate(incentives.counts):
        for row in range(incentives.row_start[player], incentives.row_start[player + 1], count):
            gains[player] += max(row_values[row : row + count].max(), 0.0)
    return gains


@inline_function(allocates=False)
def locate_column(incentives: Incentives, cell: int, player: int) -> tuple[int, int]:
    """Return the row and the cell of the deviation of `player` from `cell` to action 0."""
    count, stride = incentives.counts[player], incentives.strides[player]
    action = cell // stride % count
    row = incentives.row_start[player] + (0 if incentives.is_coarse else action * count)
    return row, cell - action * stride


@inline_function(allocates=False)
def add_column(incentives: Incentives, cell: int, weight: float, out: Floats) -> None:
    """Add `weight * A[:, cell]` to `out[row]`."""
    for player in range(len(incentives.counts)):
        rewards, stride = incentives.rewards[player], incentives.strides[player]
        row, first_cell = locate_column(incentives, cell, player)
        reward = rewards[cell]
        for deviation in range(incentives.counts[player]):
            gain = rewards[np.uint64(first_cell + deviation * stride)] - reward
            out[np.uint64(row + deviation)] += weight * gain


@inline_function(allocates=False)
def add_row(incentives: Incentives, row: int, weight: float, out: Floats) -> None:
    """Add `weight * A[row]` to `out[cell]`."""
    player = 0
    while row >= incentives.row_start[player + 1]:
        player += 1
    rewards, count, stride = (
        incentives.rewards[player],
        incentives.counts[player],
        incentives.strides[player],
    )
    recommendation, deviation = divmod(row - incentives.row_start[player], count)
    for action in range(recommendation, count if incentives.is_coarse else recommendation + 1):
        shift = (deviation - action) * stride
        if stride == 1:
            for cell in range(action, len(rewards), count):
                gain = rewards[np.uint64(cell + shift)] - rewards[np.uint64(cell)]
                out[np.uint64(cell)] += weight * gain
        else:
            for start in range(action * stride, len(rewards), count * stride):
                for cell in range(start, start + stride):
                    gain = rewards[np.uint64(cell + shift)] - rewards[np.uint64(cell)]
                    out[np.uint64(cell)] += weight * gain
