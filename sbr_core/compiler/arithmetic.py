"""Elementary functions on lanes. libm's prevent vectorization and differ between platforms."""

import math

from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, fma, from_bits, shift_right, to_bits, where

LOG2_E = math.log2(math.e)
MAX_EXPONENT = 700.0
# Adding this to a float rounds it to an integer, which is left in the lowest bits.
ROUNDING_OFFSET = 1.5 * 2.0**52
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(13))
_LOG2_SERIES = tuple(2 * LOG2_E / (2 * n + 1) for n in reversed(range(10)))
ONE_BITS = 1023 << 52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline_function(allocates=False)
def minimum(left: Lanes, right: Lanes) -> Lanes:
    """Return the elementwise minimum of `left` and `right`, or `right` if either is NaN."""
    return where(left < right, left, right)


@inline_function(allocates=False)
def maximum(left: Lanes, right: Lanes) -> Lanes:
    """Return the elementwise maximum of `left` and `right`, or `right` if either is NaN."""
    return where(left > right, left, right)


@inline_function(allocates=False)
def exp2(power: Lanes) -> Lanes:
    """Return `2**power`, with `power` clamped to ±`MAX_EXPONENT` so that the result is normal."""
    power = maximum(minimum(power, MAX_EXPONENT), -MAX_EXPONENT)
    rounded = power + ROUNDING_OFFSET
    x = power - (rounded - ROUNDING_OFFSET)
    # Estrin's scheme has a third of the latency of Horner's, and one run is latency-bound.
    c = _EXP2_SERIES
    square = x * x
    fourth = square * square
    low = fma(fma(c[3], x, c[2]), square, fma(c[1], x, c[0]))
    middle = fma(fma(c[7], x, c[6]), square, fma(c[5], x, c[4]))
    high = fma(c[12], fourth, fma(fma(c[11], x, c[10]), square, fma(c[9], x, c[8])))
    series = fma(high, fourth * fourth, fma(middle, fourth, low))
    return series * from_bits((to_bits(rounded) << 52) + ONE_BITS)


@inline_function(allocates=False)
def log2(number: Lanes) -> Lanes:
    """Return the base-2 logarithm of `number`, which must be a positive, normal float."""
    bits = to_bits(number)
    exponent = shift_right(bits + (ONE_BITS - _SQRT_HALF_BITS), 52) - 1023
    mantissa = from_bits(bits - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _LOG2_SERIES:
        series = fma(series, ratio * ratio, coefficient)
    return fma(series, ratio, exponent)
