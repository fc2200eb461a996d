"""Functions in scalar Python that translated code can call. They also run untranslated."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sbr_core.compiler.arithmetic import LOG2_E

LN_2 = math.log(2)


def argmax(values: Sequence[float]) -> int:
    """Return the index of the first largest entry of the array `values`."""
    best_index, best_value = 0, values[0]
    for index in range(1, len(values)):
        value = values[index]
        if value > best_value:
            best_index, best_value = index, value
    return best_index


def sample_index(weights: Sequence[float], uniform_sample: float) -> int:
    """Map `uniform_sample` in [0, 1) to an index, with probability proportional to `weights`."""
    total, min_weight = 0.0, 0.0
    for index in range(len(weights)):
        total += weights[index]
        min_weight = min(min_weight, weights[index])
    assert (min_weight >= 0) & (total > 0) & (total < math.inf), (
        "the weights of sample_index must be at least 0, with a finite sum above 0"
    )
    threshold, cumulative, sampled_index = uniform_sample * total, 0.0, 0
    for index in range(len(weights) - 1):
        cumulative += weights[index]
        sampled_index += cumulative <= threshold
    return sampled_index


def _compute_sum(values: Iterable[Any]) -> Any:
    total = 0
    for value in values:
        total += value
    return total


def _compute_max(values: Iterable[Any]) -> Any:
    largest, is_empty = 0, True
    for value in values:
        if is_empty | (value > largest):
            largest = value
        is_empty = False
    assert not is_empty, "the iterable is empty"
    return largest


def _compute_min(values: Iterable[Any]) -> Any:
    return -max(-value for value in values)


def _compute_any(values: Iterable[Any]) -> bool:
    for value in values:  # noqa: SIM110
        if value:
            return True
    return False


def _compute_all(values: Iterable[Any]) -> bool:
    return not any(not value for value in values)


def _compute_abs(number: Any) -> Any:
    return number if number > 0 else 0 - number


def _compute_fabs(number: float) -> float:
    return float(abs(number))


def _round_up(number: float) -> int:
    return -math.floor(-number)


def _round_toward_zero(number: float) -> int:
    magnitude = math.floor(abs(number))
    return -magnitude if number < 0 else magnitude


def _compute_exp(power: float) -> float:
    return math.exp2(power * LOG2_E)


def _compute_log(number: float) -> float:
    return math.log2(number) * LN_2


def _compute_tanh(number: float) -> float:
    decay = math.exp(-2 * abs(number))
    # The quotient loses its relative precision near 0.
    square = number * number
    if square < 1e-5:
        return number * (1 - square * (1 / 3 - square * (2 / 15)))
    return (1 - decay) / (1 + decay) * (-1 if number < 0 else 1)


def _is_nan(number: float) -> bool:
    return number != number


def _is_finite(number: float) -> bool:
    return abs(number) < math.inf


def _is_infinite(number: float) -> bool:
    return abs(number) == math.inf


def compute_power(base: float, exponent: float) -> float:
    """Return `base ** exponent`, for `base` at least 0."""
    assert (base >= 0) | (base != base), "the base of ** is negative"
    if base == 0:
        assert exponent >= 0, "0 is raised to a negative power"
        return float(exponent == 0)
    return math.exp2(exponent * math.log2(base))


def compute_floor_quotient(dividend: float, divisor: float) -> int:
    """Return `dividend // divisor` as an integer."""
    quotient = math.floor(dividend / divisor)
    # The division can round up to an integer.
    remainder = math.fma(-quotient, divisor, dividend)
    return quotient - (remainder < 0 if divisor > 0 else remainder > 0)


IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {
    sum: _compute_sum,
    max: _compute_max,
    min: _compute_min,
    any: _compute_any,
    all: _compute_all,
    abs: _compute_abs,
    int: _round_toward_zero,
    math.fabs: _compute_fabs,
    math.ceil: _round_up,
    math.trunc: _round_toward_zero,
    math.exp: _compute_exp,
    math.log: _compute_log,
    math.pow: compute_power,
    math.tanh: _compute_tanh,
    math.isnan: _is_nan,
    math.isfinite: _is_finite,
    math.isinf: _is_infinite,
}
"""The scalar Python that replaces each of these built-in functions."""
