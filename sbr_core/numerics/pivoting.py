"""Pivot rules shared by the solvers that walk on a two-player game's best-response polytopes.

A polytope is `{x >= 0: x @ payoffs <= 1 + epsilon * perturbation}` for an infinitesimal epsilon.
A generic perturbation makes it simple, so that a degenerate game needs no other special case.
"""

import math

import numpy as np

from sbr_core.compiler.decorators import inline_function
from sbr_core.schema.arrays import Floats

ZERO_TOLERANCE = 1e-11
"""With payoffs in [1, 2], a tableau entry below this magnitude is rounding error."""


@inline_function(allocates=False)
def get_generic_number(index: int) -> float:
    """Return a number in [1, 2) that has no small rational relation to those of other indices."""
    return 1.0 + (1000.0 * math.sin(index + 1.0)) % 1.0


@inline_function(allocates=False)
def select_leaving_row(column: Floats, values: Floats, perturbation: Floats, row_count: int) -> int:
    """Return the row that first reaches 0 as `column` enters the basis, or -1 if none does.

    `values` holds the basic variables, and `perturbation` their coefficients of epsilon.
    """
    max_ratio = np.inf
    for row in range(row_count):
        bound = max(values[row], 0.0) + ZERO_TOLERANCE
        if column[row] > ZERO_TOLERANCE and bound < max_ratio * column[row]:
            max_ratio = bound / column[row]
    leaving_row, min_perturbation = -1, np.inf
    for row in range(row_count):
        if column[row] > ZERO_TOLERANCE and values[row] <= max_ratio * column[row]:
            ratio = perturbation[row] / column[row]
            if ratio < min_perturbation:
                leaving_row, min_perturbation = row, ratio
    return leaving_row


@inline_function(allocates=False)
def eliminate_row(vector: Floats, column: Floats, pivot_row: int) -> None:
    """Update the tableau column `vector` for a pivot on `column[pivot_row]`."""
    multiplier = vector[pivot_row] / column[pivot_row]
    for row in range(len(vector)):
        vector[row] -= multiplier * column[row]
    vector[pivot_row] = multiplier
