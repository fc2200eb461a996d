"""Pivoting on a condensed simplex tableau, in float64 and in double-double precision.

A double-double entry is the sum of its elements in `tableau` and in `low_parts`.
"""

from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import fma, get_interleaved_pointer, make_vector
from sbr_core.compiler.memory import allocate_aligned
from sbr_core.schema.arrays import Floats

VECTOR_WIDTH = 8
_LANES = tuple(range(VECTOR_WIDTH))


def allocate_tableau(row_count: int, column_count: int) -> Floats:
    """Return aligned zeros of shape `[row_count, column_count]`, padded to whole vectors."""
    return allocate_aligned((row_count, -(-column_count // VECTOR_WIDTH) * VECTOR_WIDTH))


@inline_function(allocates=False)
def pivot_tableau(
    tableau: Floats,
    squared_norms: Floats,
    row_count: int,
    column_count: int,
    row: int,
    column: int,
    is_reversed: bool,
) -> None:
    """Pivot `tableau[: row_count + 1, : column_count + 1]` in place on (`row`, `column`).

    Overwrites `squared_norms` (`[column]`) with 1 plus each column's sum of squares. Both arrays
    must come from `allocate_tableau`. Alternating `is_reversed` between calls starts each pass on
    the rows that are still in the cache.
    """
    entries, sums = (
        get_interleaved_pointer(tableau, make_vector(_LANES)),
        get_interleaved_pointer(squared_norms, make_vector(_LANES)),
    )
    stride, vector_count = tableau.shape[1] // VECTOR_WIDTH, column_count // VECTOR_WIDTH + 1
    pivot_row, inverse = entries + row * stride, 1 / tableau[row, column]
    tableau[row, column] = 1.0
    for k in range(vector_count):
        pivot_row[k] = entry = pivot_row[k] * inverse
        sums[k] = fma(entry, entry, 1.0)
    for index in range(row_count + 1):
        i = row_count - index if is_reversed else index
        if i != row:
            factor, target_row = -tableau[i, column], entries + i * stride
            tableau[i, column] = 0.0
            for k in range(vector_count):
                target_row[k] = entry = fma(factor, pivot_row[k], target_row[k])
                sums[k] = fma(entry, entry, sums[k])


@inline_function(allocates=False)
def pivot_tableau_double_double(
    tableau: Floats,
    low_parts: Floats,
    squared_norms: Floats,
    row_count: int,
    column_count: int,
    row: int,
    column: int,
) -> None:
    """Pivot like `pivot_tableau`, to about 31 digits.

    Mutates `tableau`, `low_parts` (of the same shape) and `squared_norms`.
    """
    inverse = 1 / tableau[row, column]
    inverse_error = multiply_add(
        -inverse, 0.0, tableau[row, column], low_parts[row, column], 1.0, 0.0
    )[0]
    tableau[row, column], low_parts[row, column] = 1.0, 0.0
    for j in range(column_count + 1):
        tableau[row, j], low_parts[row, j] = multiply_add(
            inverse, inverse * inverse_error, tableau[row, j], low_parts[row, j], 0.0, 0.0
        )
        squared_norms[j] = 1 + tableau[row, j] ** 2
    for i in range(row_count + 1):
        if i != row:
            factor, factor_low = -tableau[i, column], -low_parts[i, column]
            tableau[i, column] = low_parts[i, column] = 0.0
            for j in range(column_count + 1):
                tableau[i, j], low_parts[i, j] = multiply_add(
                    factor,
                    factor_low,
                    tableau[row, j],
                    low_parts[row, j],
                    tableau[i, j],
                    low_parts[i, j],
                )
                squared_norms[j] += tableau[i, j] ** 2


@inline_function(allocates=False)
def multiply_add(
    a: float, a_low: float, b: float, b_low: float, c: float, c_low: float
) -> tuple[float, float]:
    """Return the high and low parts of `(a + a_low) * (b + b_low) + (c + c_low)`."""
    product = a * b
    total = product + c
    rounded_c = total - product
    error = (product - (total - rounded_c)) + (c - rounded_c)
    error += fma(a, b, -product) + (a * b_low + a_low * b) + c_low
    high = total + error
    return high, error - (high - total)
