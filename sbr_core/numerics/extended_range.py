"""Non-negative numbers far outside float64's range, as a mantissa and a separate base-2 exponent.

An array of them is a pair of float64 arrays. Zero has an exponent near `ZERO_EXPONENT`.
"""

import math

import numpy as np

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import from_bits, shift_right, to_bits
from sbr_core.schema.arrays import Floats

ZERO_EXPONENT = -1e300
MIN_SCALED_EXPONENT = -450.0
"""A product of two floats of at least 2 to this power cannot underflow."""
# Adding this to an integral exponent leaves its IEEE 754 biased form in the lowest bits.
_EXPONENT_OFFSET = 2.0**52 + 1023

type Extended = tuple[Floats, Floats]
"""Mantissas and exponents."""


@inline_function(allocates=False)
def get_row(matrix: Extended, row: int, start: int) -> Extended:
    """Return a view of `matrix[row, start:]`, for callers that also count no references."""
    return matrix[0][row, start:], matrix[1][row, start:]


@inline_function(allocates=False)
def add_multiple(vector: Extended, factor: float, factor_exponent: float, out: Extended) -> None:
    """Add `vector` times the number `(factor, factor_exponent)` to `out`."""
    if factor == 0:
        return
    factor, factor_exponent = normalize_number(factor, factor_exponent)
    (mantissas, exponents), (out_mantissas, out_exponents) = vector, out
    for index in range(len(mantissas)):
        out_mantissas[index], out_exponents[index] = add_numbers(
            out_mantissas[index],
            out_exponents[index],
            factor * mantissas[index],
            factor_exponent + exponents[index],
        )


@kernel
def scale_rows(matrix: Extended) -> tuple[Floats, Floats, bool]:
    """Return each row of `matrix` as floats, and its exponent.

    The last result is whether every nonzero float is at least about `2 ** MIN_SCALED_EXPONENT`.
    """
    mantissas, exponents = matrix
    scaled, row_exponents = np.empty(mantissas.shape), np.full(len(mantissas), ZERO_EXPONENT)
    is_in_range = True
    for row in range(len(scaled)):
        for column in range(scaled.shape[1]):
            row_exponents[row] = maximum(row_exponents[row], exponents[row, column])
        for column in range(scaled.shape[1]):
            exponent = exponents[row, column] - row_exponents[row]
            scaled[row, column] = _scale(mantissas[row, column], exponent)
            is_in_range &= (exponent >= MIN_SCALED_EXPONENT) | (mantissas[row, column] == 0)
    return scaled, row_exponents, is_in_range


@kernel(allocates=False)
def add_scaled_matrix(
    scaled: Floats, row_exponents: Floats, column_exponents: Floats, out: Extended, start: int
) -> None:
    """Add `scaled[i, j] * 2 ** (row_exponents[i] + column_exponents[j])` to `out[i, start + j]`."""
    for row in range(len(scaled)):
        (mantissas, exponents), row_exponent = get_row(out, row, start), row_exponents[row]
        for column in range(scaled.shape[1]):
            bits = to_bits(scaled[row, column])
            # This is `normalize_number` for a normal float, in a form that LLVM vectorizes.
            shift = from_bits(shift_right(bits, 52) | to_bits(2.0**52)) - _EXPONENT_OFFSET
            mantissa = from_bits(bits & (2**52 - 1) | to_bits(1.0)) if bits else 0.0
            exponent = row_exponent + column_exponents[column] + shift if bits else ZERO_EXPONENT
            mantissas[column], exponents[column] = add_numbers(
                mantissas[column], exponents[column], mantissa, exponent
            )


@inline_function(allocates=False)
def add_numbers(
    left: float, left_exponent: float, right: float, right_exponent: float
) -> tuple[float, float]:
    """Return the sum of two numbers, with the larger of their exponents."""
    exponent = maximum(left_exponent, right_exponent)
    return _scale(left, left_exponent - exponent) + _scale(
        right, right_exponent - exponent
    ), exponent


@inline_function(allocates=False)
def _scale(mantissa: float, exponent: float) -> float:
    """Return `mantissa * 2 ** exponent`, for an integral `exponent` of at most 0."""
    scaled: float = mantissa * from_bits(
        to_bits(maximum(exponent, -1023.0) + _EXPONENT_OFFSET) << 52
    )
    return scaled


@inline_function(allocates=False)
def normalize_number(mantissa: float, exponent: float) -> tuple[float, float]:
    """Return the same number with a mantissa from 0.5 to 1, unless it is 0."""
    fraction, shift = math.frexp(mantissa)
    return fraction, exponent + shift
