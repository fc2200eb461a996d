"""The simplex method for a matrix game, on a condensed tableau with steepest-edge pricing.

With the payoffs shifted to B so that the value is positive, the column player's policy is
proportional to the w >= 0 that maximises sum(w) subject to B w <= 1, and the row player's to the
dual solution. The tableau's last column holds the basic variables and its last row the duals.
"""

import numpy as np

from sbr_core.compiler.decorators import inline_function
from sbr_core.numerics.tableau import (
    VECTOR_WIDTH,
    allocate_tableau,
    multiply_add,
    pivot_tableau,
    pivot_tableau_double_double,
)
from sbr_core.schema.arrays import Floats, Ints

type Workspace = tuple[Floats, Floats, Floats, Ints, Ints, Ints]
"""`(tableau, low_parts, squared_norms, basic, nonbasic, [attempt, iteration])`.

`tableau` and `low_parts` are `[row + 1, column + 1]`. `basic` holds each row's variable and
`nonbasic` each column's: j for column j, and ~i for row i's slack variable.
"""

ROUNDING_ERROR = 2.0**-50
_MAX_ITERATIONS_PER_ACTION = 30
_MIN_WARM_START_PIVOT = 1e-9


def create_workspace(row_count: int, column_count: int) -> Workspace:
    """Allocate a workspace for any game of up to `row_count` by `column_count` actions."""
    rows = allocate_tableau(2 * row_count + 3, column_count + 1)
    tableau, low_parts, squared_norms = rows[: row_count + 1], rows[row_count + 1 : -1], rows[-1]
    variables = np.zeros(row_count, np.int64), np.zeros(column_count, np.int64)
    return tableau, low_parts, squared_norms, *variables, np.zeros(2, np.int64)


@inline_function(allocates=False)
def load_tableau(
    payoffs: Floats,
    row_count: int,
    column_count: int,
    lower_bound: float,
    upper_bound: float,
    is_double_double: bool,
    workspace: Workspace,
) -> None:
    """Initialize the tableau in `workspace` from `payoffs[:row_count, :column_count]`.

    `lower_bound` and `upper_bound` enclose the game's value and are mapped to 1 and 2. Scaling by
    the range of the payoffs instead would lose precision when one payoff is much larger than the
    rest. The low parts are computed if `is_double_double`.
    """
    tableau, low_parts, squared_norms, basic, nonbasic, _ = workspace
    scale = 1 / (upper_bound - lower_bound)
    for i in range(row_count + 1):
        for j in range(column_count, min(column_count + VECTOR_WIDTH, tableau.shape[1])):
            tableau[i, j] = low_parts[i, j] = 0.0
    for j in range(column_count):
        tableau[row_count, j], low_parts[row_count, j], squared_norms[j], nonbasic[j] = (
            -1.0,
            0.0,
            1.0,
            j,
        )
    for i in range(row_count):
        for j in range(column_count):
            if is_double_double:
                high, low = multiply_add(payoffs[i, j], 0.0, 1.0, 0.0, -lower_bound, 0.0)
                tableau[i, j], low_parts[i, j] = multiply_add(high, low, scale, 0.0, 1.0, 0.0)
            else:
                tableau[i, j] = (payoffs[i, j] - lower_bound) * scale + 1.0
            squared_norms[j] += tableau[i, j] ** 2
        tableau[i, column_count], basic[i] = 1.0, ~i


@inline_function(allocates=False)
def run_iteration(
    row_count: int,
    column_count: int,
    x: Floats,
    y: Floats,
    workspace: Workspace,
    rounding_error: float,
    iteration: int,
) -> bool:
    """Run simplex iteration number `iteration` on `workspace`, in place; return False when done.

    The first `column_count` iterations move the supports of `x` (`[row]`) and `y` (`[column]`) into
    the basis. A `rounding_error` below `ROUNDING_ERROR` selects double-double precision. Iteration
    ends when no pivot improves the solution, or at the iteration limit.
    """
    tableau, low_parts, squared_norms, basic, nonbasic, _ = workspace
    tolerance = rounding_error * (row_count + column_count)
    if iteration < column_count and y[iteration] == 0:
        return True
    row = _find_infeasible_row(tableau, row_count, column_count, 4 * tolerance)
    if iteration < column_count:
        column, row = iteration, _find_warm_start_row(tableau, basic, row_count, x, iteration)
        if row < 0:
            return True
    elif row >= 0:
        column = _run_ratio_test(tableau, row, row_count, column_count, True, tolerance)
    else:
        column = _find_steepest_column(tableau, squared_norms, row_count, column_count, tolerance)
        if column >= 0:
            row = _run_ratio_test(tableau, column, column_count, row_count, False, tolerance)
    if min(row, column) < 0 or iteration > _MAX_ITERATIONS_PER_ACTION * (row_count + column_count):
        return False
    if rounding_error < ROUNDING_ERROR:
        pivot_tableau_double_double(
            tableau, low_parts, squared_norms, row_count, column_count, row, column
        )
    else:
        pivot_tableau(
            tableau, squared_norms, row_count, column_count, row, column, iteration % 2 == 0
        )
    basic[row], nonbasic[column] = nonbasic[column], basic[row]
    return True


@inline_function(allocates=False)
def _find_warm_start_row(
    tableau: Floats, basic: Ints, row_count: int, x: Floats, column: int
) -> int:
    """Return the row in the support of `x` with the largest pivot in `column`, or -1."""
    row, max_pivot = -1, _MIN_WARM_START_PIVOT
    for i in range(row_count):
        if x[i] > 0 and basic[i] < 0 and abs(tableau[i, column]) > max_pivot:
            row, max_pivot = i, abs(tableau[i, column])
    return row


@inline_function(allocates=False)
def _find_infeasible_row(
    tableau: Floats, row_count: int, column_count: int, tolerance: float
) -> int:
    """Return the row whose basic variable is furthest below `-tolerance`, or -1."""
    row, min_value = -1, -tolerance
    for i in range(row_count):
        if tableau[i, column_count] < min_value:
            row, min_value = i, tableau[i, column_count]
    return row


@inline_function(allocates=False)
def _find_steepest_column(
    tableau: Floats, squared_norms: Floats, row_count: int, column_count: int, tolerance: float
) -> int:
    """Return the entering column by steepest-edge pricing, or -1 if the basis is optimal."""
    column, max_score = -1, 0.0
    for j in range(column_count):
        cost = tableau[row_count, j]
        if cost < -tolerance and cost * cost > max_score * squared_norms[j]:
            column, max_score = j, cost * cost / squared_norms[j]
    return column


@inline_function(allocates=False)
def _run_ratio_test(
    tableau: Floats,
    line_index: int,
    bound_index: int,
    entry_count: int,
    is_dual: bool,
    tolerance: float,
) -> int:
    """Return the index of the largest pivot among near ties (Harris's ratio test), or -1.

    Scans column `line_index` against the right-hand side in column `bound_index`. If `is_dual`,
    both indices are rows.
    """
    best_index, max_ratio, max_pivot = -1, np.inf, 0.0
    for k in range(entry_count):
        entry = -tableau[line_index, k] if is_dual else tableau[k, line_index]
        relaxed_bound = (
            max(tableau[bound_index, k] if is_dual else tableau[k, bound_index], 0.0) + tolerance
        )
        if entry > 0 and relaxed_bound < max_ratio * entry:
            best_index, max_ratio, max_pivot = k, relaxed_bound / entry, entry
    for k in range(entry_count):
        entry = -tableau[line_index, k] if is_dual else tableau[k, line_index]
        if (
            entry > max_pivot
            and (tableau[bound_index, k] if is_dual else tableau[k, bound_index])
            <= max_ratio * entry
        ):
            best_index, max_pivot = k, entry
    return best_index


@inline_function(allocates=False)
def extract_policies(
    row_count: int, column_count: int, x: Floats, y: Floats, workspace: Workspace
) -> None:
    """Write the basic solution of `workspace` to `x[:row_count]` and `y[:column_count]`.

    Both are probability vectors even if the basis is not optimal.
    """
    tableau, _, _, basic, nonbasic, _ = workspace
    clear_policies(row_count, column_count, x, y)
    row_total = column_total = 0.0
    for i in range(row_count):
        if basic[i] >= 0 and 0 < tableau[i, column_count] < np.inf:
            y[basic[i]] = tableau[i, column_count]
            column_total += tableau[i, column_count]
    for j in range(column_count):
        if nonbasic[j] < 0 and 0 < tableau[row_count, j] < np.inf:
            x[~nonbasic[j]] = tableau[row_count, j]
            row_total += tableau[row_count, j]
    for i in range(row_count):
        x[i] = x[i] / row_total if 0 < row_total < np.inf else 1 / row_count
    for j in range(column_count):
        y[j] = y[j] / column_total if 0 < column_total < np.inf else 1 / column_count


@inline_function(allocates=False)
def clear_policies(row_count: int, column_count: int, x: Floats, y: Floats) -> None:
    """Set `x[:row_count]` and `y[:column_count]` to zero."""
    for i in range(row_count):
        x[i] = 0.0
    for j in range(column_count):
        y[j] = 0.0
