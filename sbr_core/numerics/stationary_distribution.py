"""The stationary distribution of an irreducible chain whose rates may be far below 1e-308.

As in Grassmann-Taksar-Heyman elimination, nothing is subtracted, so every probability has a small
relative error however slowly the chain mixes. States are eliminated in order. Entry (i, j) of the
strictly upper triangular `exits` is the probability that, from the eliminated state i, the chain
first leaves the eliminated states below j at j. Keeping these instead of LU factors halves the
work, because the chain's own rates stay sparse.
"""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.decorators import kernel
from sbr_core.numerics.extended_range import (
    ZERO_EXPONENT,
    Extended,
    add_multiple,
    add_numbers,
    add_scaled_matrix,
    get_row,
    normalize_number,
    scale_rows,
)
from sbr_core.schema.arrays import Floats, Ints


class Elimination(NamedTuple):
    """A chain in which state i moves to `targets[i, k]` at the rate `rates[i, k]`."""

    targets: Ints
    rates: Extended
    exits: Extended
    """`[state, state]`."""
    exit_rates: Extended
    """`[state]`: the rate to later states, once the earlier ones are eliminated."""


def create_elimination(targets: Ints, log2_rates: Floats) -> Elimination:
    """Allocate the elimination of the chain with the `[state, move]` `targets` and `log2_rates`."""
    state_count, exponents = len(targets), np.floor(log2_rates)
    return Elimination(
        targets,
        (np.exp2(log2_rates - exponents), exponents),
        (np.zeros((state_count, state_count)), np.zeros((state_count, state_count))),
        (np.zeros(state_count), np.zeros(state_count)),
    )


def eliminate_block(elimination: Elimination, start: int, stop: int) -> None:
    """Eliminate the states from `start` to `stop - 1`, after all earlier ones."""
    _eliminate_within_block(elimination, start, stop)
    if not start:
        return
    mantissas, exponents = exits = elimination.exits
    entries, entry_exponents, is_left_in_range = scale_rows(
        (mantissas[:start, start:stop].copy(), exponents[:start, start:stop].copy())
    )
    block, block_exponents, is_right_in_range = scale_rows(
        (mantissas[start:stop, start:].T.copy(), exponents[start:stop, start:].T.copy())
    )
    if is_left_in_range and is_right_in_range:
        add_scaled_matrix(entries @ block.T, entry_exponents, block_exponents, exits, start)
    else:
        _route_through_block(exits, 0, start, stop)


@kernel(allocates=False)
def _eliminate_within_block(elimination: Elimination, start: int, stop: int) -> None:
    """Fill the rows of `exits` from `start` to `stop - 1`, and their `exit_rates`."""
    targets, rates, exits, exit_rates = elimination
    for state in range(start, stop):
        mantissas, exponents = get_row(exits, state, 0)
        exponents[start:] = ZERO_EXPONENT
        for move, target in enumerate(targets[state]):
            if target >= start:
                mantissas[target], exponents[target] = rates[0][state, move], rates[1][state, move]
        for move, target in enumerate(targets[state]):
            if target < start:
                rate, exponent = rates[0][state, move], rates[1][state, move]
                add_multiple(
                    get_row(exits, target, start), rate, exponent, get_row(exits, state, start)
                )
        later = get_row(exits, state, state + 1)
        for earlier in range(start, state):
            add_multiple(
                get_row(exits, earlier, state + 1), mantissas[earlier], exponents[earlier], later
            )
        total, total_exponent = 0.0, ZERO_EXPONENT
        for target in range(state + 1, len(targets)):
            total, total_exponent = add_numbers(
                total, total_exponent, mantissas[target], exponents[target]
            )
        exit_rates[0][state], exit_rates[1][state] = total, total_exponent
        mantissas[start : state + 1], exponents[start : state + 1] = 0.0, ZERO_EXPONENT
        for target in range(state + 1, len(targets)):
            mantissas[target], exponents[target] = normalize_number(
                mantissas[target] / total, exponents[target] - total_exponent
            )
        _route_through_block(exits, start, state, state + 1)


@kernel(allocates=False)
def _route_through_block(exits: Extended, first_row: int, start: int, stop: int) -> None:
    """Continue the exits of rows from `first_row` through the states `start` to `stop - 1`."""
    for row in range(first_row, start):
        # In this order, no earlier pass has changed the entry that is the factor.
        for state in range(stop - 1, start - 1, -1):
            factor, exponent = exits[0][row, state], exits[1][row, state]
            add_multiple(
                get_row(exits, state, state + 1), factor, exponent, get_row(exits, row, state + 1)
            )


@kernel
def solve_log2_weights(elimination: Elimination) -> Floats:
    """Once all states are eliminated, return log2 of their weights, with the largest near 0."""
    targets, rates, exits, exit_rates = elimination
    last = len(targets) - 1
    # Below `state`, these hold the flows from the later states instead of weights.
    weights, exponents = np.zeros(last + 1), np.full(last + 1, ZERO_EXPONENT)
    weights[last], exponents[last] = 1.0, 0.0
    for state in range(last, -1, -1):
        if state < last:
            inflow, exponent = weights[state], exponents[state]
            for earlier in range(state):
                inflow, exponent = add_numbers(
                    inflow,
                    exponent,
                    weights[earlier] * exits[0][earlier, state],
                    exponents[earlier] + exits[1][earlier, state],
                )
            weights[state], exponents[state] = normalize_number(
                inflow / exit_rates[0][state], exponent - exit_rates[1][state]
            )
        for move, target in enumerate(targets[state]):
            if target < state:
                weights[target], exponents[target] = add_numbers(
                    weights[target],
                    exponents[target],
                    weights[state] * rates[0][state, move],
                    exponents[state] + rates[1][state, move],
                )
    log2_weights: Floats = np.log2(weights) + (exponents - exponents.max())
    return log2_weights
