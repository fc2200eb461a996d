"""Solves one zero-sum matrix game, and verifies the solution against the payoffs."""

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import fma
from sbr_core.numerics.simplex import (
    ROUNDING_ERROR,
    Workspace,
    clear_policies,
    extract_policies,
    load_tableau,
    run_iteration,
)
from sbr_core.schema.arrays import Floats

UNFINISHED = -1.0
# For each attempt: its assumed rounding error, and whether it starts from the previous solution.
# All but the first use double-double precision, for payoffs of very different magnitudes.
_ROUNDING_ERRORS = (ROUNDING_ERROR, 1e-24, 1e-29, 1e-20, 1e-29, 1e-18)
_IS_WARM_START = (True, True, True, False, True, False)
_FIRST_RELAXED_ATTEMPT = 4


@inline_function(allocates=False)
def solve_matrix_game(
    payoffs: Floats, row_count: int, column_count: int, x: Floats, y: Floats, workspace: Workspace
) -> float:
    """Return the value of `payoffs[:row_count, :column_count]`, to 9 digits.

    Overwrites `x` (`[row]`) and `y` (`[column]`) with optimal policies, and mutates `workspace`.
    Their supports are the warm start: pass the solution of a similar game, or zeros.
    """
    return advance_solver(payoffs, row_count, column_count, x, y, workspace, 1e-9, 0.0, 2**62)[0]


@kernel(allocates=False)
def advance_solver(
    payoffs: Floats,
    row_count: int,
    column_count: int,
    x: Floats,
    y: Floats,
    workspace: Workspace,
    relative_tolerance: float,
    absolute_tolerance: float,
    max_iterations: int,
) -> tuple[float, float]:
    """Continue `solve_matrix_game` for up to `max_iterations`; return `(value, gap)`.

    The gap is `UNFINISHED` if another call is needed. Mutates `x` (`[row]`), `y` (`[column]`) and
    `workspace`. The target gap is `absolute_tolerance` plus `relative_tolerance` times the expected
    absolute payoff. Later attempts use the maximum absolute payoff instead, and the last attempt
    returns its result whatever the gap.
    """
    counters = workspace[5]
    for _ in range(max_iterations):
        attempt, iteration = counters[0], counters[1]
        if iteration == 0:
            lower_bound, upper_bound, row, column = _compute_pure_bounds(
                payoffs, row_count, column_count, workspace[2]
            )
            is_pure = upper_bound - lower_bound <= absolute_tolerance
            if is_pure or not _IS_WARM_START[attempt]:
                clear_policies(row_count, column_count, x, y)
            if is_pure:
                x[row] = y[column] = 1.0
                return payoffs[row, column], upper_bound - lower_bound
            load_tableau(
                payoffs, row_count, column_count, lower_bound, upper_bound, attempt > 0, workspace
            )
        counters[1] += 1
        if run_iteration(
            row_count, column_count, x, y, workspace, _ROUNDING_ERRORS[attempt], iteration
        ):
            continue
        extract_policies(row_count, column_count, x, y, workspace)
        value, gap, mean_magnitude, max_magnitude = _evaluate_policies(
            payoffs, row_count, column_count, x, y
        )
        magnitude = mean_magnitude if attempt < _FIRST_RELAXED_ATTEMPT else max_magnitude
        counters[0], counters[1] = attempt + 1, 0
        if gap <= absolute_tolerance + relative_tolerance * magnitude or counters[0] == len(
            _ROUNDING_ERRORS
        ):
            counters[0] = 0
            return value, gap
    return 0.0, UNFINISHED


@kernel
def compute_value_and_gap(payoffs: Floats, x: Floats, y: Floats) -> tuple[float, float]:
    """Return the value and Nash gap of `x[row]` and `y[column]`, for the flat `payoffs[cell]`."""
    value, upper, lower, column_means = 0.0, -np.inf, np.inf, np.zeros(len(y))
    for i in range(len(x)):
        row, mean = payoffs[i * len(y) :], 0.0
        for j in range(len(y)):
            mean = fma(y[j], row[j], mean)
            column_means[j] = fma(x[i], row[j], column_means[j])
        value, upper = fma(x[i], mean, value), max(upper, mean)
    for j in range(len(y)):
        lower = min(lower, column_means[j])
    return value + 0.0, max(0.0, upper - value) + max(0.0, value - lower)


@inline_function(allocates=False)
def _compute_pure_bounds(
    payoffs: Floats, row_count: int, column_count: int, column_maxima: Floats
) -> tuple[float, float, int, int]:
    """Return the pure maximin and minimax values, and the row and column that attain them.

    Overwrites the scratch array `column_maxima` (`[column]`).
    """
    lower_bound, upper_bound, row, column = -np.inf, np.inf, 0, 0
    for j in range(column_count):
        column_maxima[j] = -np.inf
    for i in range(row_count):
        row_minimum = np.inf
        for j in range(column_count):
            row_minimum = min(row_minimum, payoffs[i, j])
            column_maxima[j] = max(column_maxima[j], payoffs[i, j])
        if row_minimum > lower_bound:
            lower_bound, row = row_minimum, i
    for j in range(column_count):
        if column_maxima[j] < upper_bound:
            upper_bound, column = column_maxima[j], j
    return lower_bound, upper_bound, row, column


@inline_function(allocates=False)
def _evaluate_policies(
    payoffs: Floats, row_count: int, column_count: int, x: Floats, y: Floats
) -> tuple[float, float, float, float]:
    """Return the value, the gap net of rounding, and the expected and maximum absolute payoff."""
    value, mean_magnitude, max_magnitude, upper, lower = 0.0, 0.0, 0.0, -np.inf, np.inf
    for i in range(row_count):
        mean = magnitude = 0.0
        for j in range(column_count):
            mean += payoffs[i, j] * y[j]
            magnitude += abs(payoffs[i, j]) * y[j]
            max_magnitude = max(max_magnitude, abs(payoffs[i, j]))
        upper = max(upper, mean - ROUNDING_ERROR * magnitude)
        value, mean_magnitude = value + x[i] * mean, mean_magnitude + x[i] * magnitude
    for j in range(column_count):
        mean = magnitude = 0.0
        for i in range(row_count):
            mean += payoffs[i, j] * x[i]
            magnitude += abs(payoffs[i, j]) * x[i]
        lower = min(lower, mean + ROUNDING_ERROR * magnitude)
    return value, max(upper - lower, 0.0), mean_magnitude, max_magnitude
