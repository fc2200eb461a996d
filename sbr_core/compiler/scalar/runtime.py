"""The functions on lanes that translated code calls, and the namespace in which it runs."""

import math
from typing import Any

from sbr_core.compiler.arithmetic import ROUNDING_OFFSET, exp2, log2
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import (
    Lanes,
    fma,
    is_below,
    reduce_any,
    reduce_max,
    sqrt,
    to_bits,
    where,
)
from sbr_core.compiler.random import derive_uniform

MAX_ROUNDED_MAGNITUDE = 2.0**51


class CheckError(Exception):
    """A run-time check failed. The only argument is the index of its message."""


@inline_function(allocates=False)
def round_to_integer(number: Lanes) -> Lanes:
    """Round `number`, whose magnitude is below `MAX_ROUNDED_MAGNITUDE`, with ties to even."""
    return to_bits(number + ROUNDING_OFFSET) - to_bits(ROUNDING_OFFSET)


@inline_function(allocates=False)
def round_down(number: Lanes) -> Lanes:
    """Return the floor of `number`, whose magnitude is below `MAX_ROUNDED_MAGNITUDE`."""
    rounded = (number + ROUNDING_OFFSET) - ROUNDING_OFFSET
    return round_to_integer(rounded - where(rounded > number, 1.0, 0.0))


@inline_function(allocates=False)
def compute_exp2(power: Lanes) -> Lanes:
    """Return `2**power` over the whole float64 range, and NaN for NaN."""
    root = exp2(0.5 * power)
    return where(power == power, root * root, power)


@inline_function(allocates=False)
def compute_log2(number: Lanes) -> Lanes:
    """Return the base-2 logarithm of `number`, which can be subnormal, infinite or NaN."""
    is_tiny = number < 2.0**-1000
    logarithm = log2(where(is_tiny, number * 2.0**100, number)) - where(is_tiny, 100.0, 0.0)
    return where(number < math.inf, logarithm, number)


def build_namespace() -> dict[str, Any]:
    """Return the globals of a translated function."""
    functions: list[Any] = [fma, is_below, reduce_any, reduce_max, sqrt, where, CheckError]
    functions += [round_to_integer, round_down, compute_exp2, compute_log2, derive_uniform]
    constants = {"__name__": __name__, "inf": math.inf, "nan": math.nan}
    return constants | {function.__name__: function for function in functions}
