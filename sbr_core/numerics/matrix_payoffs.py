"""Expected payoffs in a one-move game, for a batch of profiles.

Sums are sequential, so an entry's bits do not depend on the batch. These kernels compile in a
tenth of the time of value iteration, which a job on a matrix game therefore never needs.
"""

import math

import numpy as np

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.lanes import fma
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

# The results of this many entries stay in the cache while the table is read once.
ENTRIES_PER_BLOCK = 16


def compute_action_payoffs(game: MarkovGame, player: int, table: Floats, others: Floats) -> Floats:
    """Return the `[batch, 1, action]` means of `table[cell]` for the actions of `player`.

    `others` is the other players' `[batch, 1, joint action]` policy.
    """
    counts = game.max_action_counts
    blocks = table.reshape(math.prod(counts[:player]), counts[player], -1)
    payoffs = np.zeros((len(others), 1, counts[player]))
    _add_products(others, blocks.swapaxes(1, 2).ravel(), payoffs)
    return payoffs


def reduce_payoffs(payoffs: Floats, policy: Floats | None) -> Floats:
    """Return the `[batch, 1]` means of `payoffs[batch, 1, action]` under `policy`, or maxima."""
    values, payoffs = np.empty((len(payoffs), 1)), np.ascontiguousarray(payoffs)
    _reduce_payoffs(payoffs, payoffs if policy is None else policy, policy is None, values)
    return values


@kernel(allocates=False)
def _add_products(weights: Floats, table: Floats, out: Floats) -> None:
    """Add `weights[batch, 1, row] @ table` to `out[batch, 1, column]`, for the flat `table`."""
    row_count, width = weights.shape[2], out.shape[2]
    for start in range(0, len(out), ENTRIES_PER_BLOCK):
        stop = min(start + ENTRIES_PER_BLOCK, len(out))
        for row in range(0, row_count - 3, 4):
            for entry in range(start, stop):
                first, second = weights[entry, 0, row], weights[entry, 0, row + 1]
                third, fourth = weights[entry, 0, row + 2], weights[entry, 0, row + 3]
                for column in range(width):
                    cell = row * width + column
                    total = fma(first, table[np.uint64(cell)], out[entry, 0, column])
                    total = fma(second, table[np.uint64(cell + width)], total)
                    total = fma(third, table[np.uint64(cell + 2 * width)], total)
                    out[entry, 0, column] = fma(fourth, table[np.uint64(cell + 3 * width)], total)
        for row in range(row_count & ~3, row_count):
            for entry in range(start, stop):
                weight = weights[entry, 0, row]
                for column in range(width):
                    payoff = table[np.uint64(row * width + column)]
                    out[entry, 0, column] = fma(weight, payoff, out[entry, 0, column])


@kernel(allocates=False)
def _reduce_payoffs(payoffs: Floats, policy: Floats, is_maximum: bool, out: Floats) -> None:
    for entry in range(len(out)):
        mean, best = 0.0, -np.inf
        for action in range(payoffs.shape[2]):
            mean = fma(policy[entry, 0, action], payoffs[entry, 0, action], mean)
            best = maximum(best, payoffs[entry, 0, action])
        out[entry, 0] = best if is_maximum else mean
