"""Maximizes `costs @ p` over correlated equilibria, by the steepest-edge dual simplex method.

An optimum has few tight rows and as few nonzero cells, so the method inverts only that square
submatrix of the constraints: the *basis*. Its row 0 is `sum(p) = 1`. A *variable* is a cell, or
the cell count plus a row for that row's slack.
"""

from typing import NamedTuple

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.numerics.incentives import Incentives, add_column, add_row
from sbr_core.numerics.joint_actions import compute_dot_product
from sbr_core.schema.arrays import Floats, Ints

FEASIBILITY_TOLERANCE = 1e-11
OPTIMALITY_TOLERANCE = 1e-12
RELATIVE_PIVOT_TOLERANCE = 1e-9


class Basis(NamedTuple):
    """The complete state of the method."""

    size: Ints
    """`[1]`: the number of entries of `rows` and `cells` in use."""
    rows: Ints
    """The tight rows. Entry 0 stands for `sum(p) = 1`."""
    cells: Ints
    """The basic cells."""
    slack_norms: Floats
    """`[row]`: the squared norm of the slack's row in the inverse of the full basis."""
    costs: Floats
    """`[cell]`."""


def create_basis(incentives: Incentives, costs: Floats, capacity: int) -> Basis:
    """Return the basis of the best cell in `costs`, with space for `capacity` cells."""
    rows, cells = np.zeros((2, capacity + 1), np.int64)
    cells[0] = costs.argmax()
    return Basis(np.ones(1, np.int64), rows, cells, np.ones(incentives.row_start[-1]), costs)


def factorize_basis(incentives: Incentives, basis: Basis, spare_size: int) -> Floats:
    """Return the `[cell, row]` inverse of `basis`, padded with `spare_size` rows and columns."""
    size = basis.size[0]
    inverse = np.zeros((size + spare_size, size + spare_size))
    inverse[:size, :size] = np.linalg.inv(_build_basis_matrix(incentives, basis))
    return inverse


@kernel
def _build_basis_matrix(incentives: Incentives, basis: Basis) -> Floats:
    size = basis.size[0]
    transposed, column = np.empty((size, size)), np.empty(len(basis.slack_norms))
    for position in range(size):
        _load_column(incentives, basis, basis.cells[position], column, transposed[position])
    return transposed.T


@kernel
def compute_welfare_bound(incentives: Incentives, basis: Basis, inverse: Floats) -> float:
    """Return an upper bound on `basis.costs @ p`, which holds even if `inverse` is inexact."""
    duals, priced = _compute_duals(basis, inverse), np.empty(len(basis.costs))
    duals[0] = 0.0
    _combine_rows(incentives, basis, np.maximum(duals, 0.0), priced)
    return float((basis.costs - priced).max())


@kernel
def run_pivots(
    incentives: Incentives, basis: Basis, inverse: Floats, max_pivots: int
) -> tuple[int, float]:
    """Pivot until `basis` is optimal or full, at most `max_pivots` times; mutate it and `inverse`.

    `inverse` needs `max_pivots` spare rows and columns. Returns the pivot count and the last
    violation: 0 at the optimum, and infinite if no pivot element is large enough.
    """
    cell_count, row_count, capacity = len(basis.costs), len(basis.slack_norms), len(inverse)
    pivot_row, reduced_costs = np.empty(cell_count), np.empty(cell_count)
    slacks, slack_column, slack_products = (
        np.empty(row_count),
        np.empty(row_count),
        np.empty(row_count),
    )
    column, products, entries = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    duals = _compute_duals(basis, inverse)
    _combine_rows(incentives, basis, duals, reduced_costs)
    for cell in range(cell_count):
        reduced_costs[cell] -= basis.costs[cell]
    violation = 0.0
    for pivot_count in range(max_pivots):
        size = basis.size[0]
        for position in range(size):
            entries[position] = inverse[position, 0]
        slacks[:] = 0.0
        _subtract_columns(incentives, basis, entries, slacks)
        leaving, row, violation = _select_leaving(basis, inverse, slacks)
        if violation == 0 or size == len(basis.cells):
            return pivot_count, violation
        # A leaving slack is first appended to the basis, so that it leaves as a cell does.
        weights = inverse[leaving]
        if leaving == size:
            _append_row(incentives, basis, inverse, row, pivot_row)
            duals[size] = 0.0
        extended_size = max(size, leaving + 1)
        _combine_rows(incentives, basis, weights, pivot_row)
        if leaving == size:
            add_row(incentives, row, 1.0, pivot_row)
        for position in range(size):
            pivot_row[basis.cells[position]] = position == leaving
            reduced_costs[basis.cells[position]] = 0.0
        cell, tight, step = _select_entering(
            pivot_row, reduced_costs, weights[1:size], duals[1:size]
        )
        if cell < 0 and tight < 0:
            return pivot_count, np.inf
        _add_multiple(pivot_row, step, reduced_costs, cell_count)
        _add_multiple(weights, step, duals, extended_size)

        if tight < 0:
            _load_column(incentives, basis, cell, slack_column, entries)
            entries[size] = slack_column[row]
        else:
            slack_column[:] = 0.0
            entries[:] = 0.0
            entries[tight + 1] = 1.0
        for position in range(extended_size):
            column[position] = compute_dot_product(inverse[position], 0, entries, 0, extended_size)
            products[position] = compute_dot_product(
                inverse[position], 0, weights, 0, extended_size
            )
        slack_products[:] = 0.0
        _subtract_columns(incentives, basis, column, slack_column)
        _subtract_columns(incentives, basis, products, slack_products)
        pivot, norm = column[leaving], products[leaving]
        for index in range(row_count):
            ratio = slack_column[index] / pivot
            updated = basis.slack_norms[index] + ratio * (ratio * norm - 2 * slack_products[index])
            basis.slack_norms[index] = max(updated, 1.0)

        for index in range(extended_size):
            weights[index] /= pivot
        for position in range(extended_size):
            if position != leaving:
                _add_multiple(weights, -column[position], inverse[position], extended_size)
        basis.size[0], basis.cells[leaving] = extended_size, cell
        if tight >= 0:
            basis.slack_norms[basis.rows[tight + 1]] = max(norm / pivot**2, 1.0)
            _remove_row(basis, inverse, duals, leaving, tight + 1)
    return max_pivots, violation


@inline_function
def _compute_duals(basis: Basis, inverse: Floats) -> Floats:
    duals, size = np.zeros(len(inverse)), basis.size[0]
    for position in range(size):
        _add_multiple(inverse[position], basis.costs[basis.cells[position]], duals, size)
    return duals


@inline_function(allocates=False)
def _select_leaving(basis: Basis, inverse: Floats, slacks: Floats) -> tuple[int, int, float]:
    """Return `(position, row, violation)` of the steepest infeasibility, or a violation of 0.

    The position is the basis size if the slack of `row` leaves. Zeroes the tight `slacks`.
    """
    size = basis.size[0]
    leaving, leaving_row, best_score, violation = size, 0, 0.0, 0.0
    for position in range(1, size):
        slacks[basis.rows[position]] = 0.0
    for row in range(len(slacks)):
        shortfall = min(slacks[row] + FEASIBILITY_TOLERANCE, 0.0)
        if shortfall * shortfall > best_score * basis.slack_norms[row]:
            best_score, leaving_row, violation = (
                shortfall**2 / basis.slack_norms[row],
                row,
                -slacks[row],
            )
    for position in range(size):
        weights = inverse[position]
        if weights[0] < -FEASIBILITY_TOLERANCE:
            score = weights[0] ** 2 / compute_dot_product(weights, 0, weights, 0, size)
            if score > best_score:
                best_score, leaving, violation = score, position, -weights[0]
    return leaving, leaving_row, violation


@inline_function(allocates=False)
def _select_entering(
    pivot_row: Floats, reduced_costs: Floats, weights: Floats, duals: Floats
) -> tuple[int, int, float]:
    """Apply Harris's ratio test to the cells' `pivot_row` and the tight rows' `weights`.

    Returns the entering cell or -1, the entering index of `weights` or -1, and the dual step.
    """
    max_step, magnitude = np.inf, 1.0
    for entries in pivot_row, weights:
        for index in range(len(entries)):
            magnitude = max(magnitude, abs(entries[index]))
    threshold = RELATIVE_PIVOT_TOLERANCE * magnitude
    for entries, costs in (pivot_row, reduced_costs), (weights, duals):
        for index in range(len(entries)):
            cost = max(costs[index], 0.0) + OPTIMALITY_TOLERANCE
            if (cost < -entries[index] * max_step) & (-entries[index] > threshold):
                max_step = cost / -entries[index]
    cell, tight, step = -1, -1, 0.0
    for index in range(len(pivot_row)):
        if (reduced_costs[index] <= -pivot_row[index] * max_step) & (-pivot_row[index] > threshold):
            cell, threshold, step = (
                index,
                -pivot_row[index],
                reduced_costs[index] / -pivot_row[index],
            )
    for index in range(len(weights)):
        if (duals[index] <= -weights[index] * max_step) & (-weights[index] > threshold):
            tight, threshold, step = index, -weights[index], duals[index] / -weights[index]
    return (cell if tight < 0 else -1), tight, max(step, 0.0)


@inline_function(allocates=False)
def _append_row(
    incentives: Incentives, basis: Basis, inverse: Floats, row: int, scratch: Floats
) -> None:
    """Border `inverse` with `row` and its slack, keeping the basis size. Overwrites `scratch`."""
    size = basis.size[0]
    scratch[:] = 0.0
    add_row(incentives, row, 1.0, scratch)
    weights = inverse[size]
    weights[:size] = 0.0
    for position in range(size):
        inverse[position, size] = 0.0
        coefficient = scratch[basis.cells[position]]
        if coefficient != 0:
            _add_multiple(inverse[position], -coefficient, weights, size)
    weights[size], basis.rows[size] = 1.0, row


@inline_function(allocates=False)
def _remove_row(basis: Basis, inverse: Floats, duals: Floats, position: int, tight: int) -> None:
    """Remove the row at index `tight`, whose slack has entered the basis at `position`."""
    last = basis.size[0] - 1
    for index in range(last + 1):
        inverse[position, index] = inverse[last, index]
    for index in range(last):
        inverse[index, tight] = inverse[index, last]
    basis.cells[position], basis.rows[tight], duals[tight] = (
        basis.cells[last],
        basis.rows[last],
        duals[last],
    )
    basis.size[0] = last


@inline_function(allocates=False)
def _load_column(
    incentives: Incentives, basis: Basis, cell: int, column: Floats, tight_entries: Floats
) -> None:
    """Write the entries of `cell` to `column[row]`, and those in the basis to `tight_entries`."""
    column[:] = 0.0
    add_column(incentives, cell, 1.0, column)
    tight_entries[0] = 1.0
    for position in range(1, basis.size[0]):
        tight_entries[position] = column[basis.rows[position]]


@inline_function(allocates=False)
def _combine_rows(incentives: Incentives, basis: Basis, weights: Floats, out: Floats) -> None:
    """Overwrite `out[cell]` with the sum of the tight rows times `weights`."""
    out[:] = weights[0]
    for position in range(1, basis.size[0]):
        add_row(incentives, basis.rows[position], weights[position], out)


@inline_function(allocates=False)
def _subtract_columns(incentives: Incentives, basis: Basis, weights: Floats, out: Floats) -> None:
    """Subtract the basic columns times `weights` from `out[row]`."""
    for position in range(basis.size[0]):
        add_column(incentives, basis.cells[position], -weights[position], out)


@inline_function(allocates=False)
def _add_multiple(source: Floats, factor: float, target: Floats, length: int) -> None:
    for index in range(length):
        target[index] += factor * source[index]
