"""The operators and the primitive functions on numbers, with Python's semantics and errors."""

import ast
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from sbr_core.compiler.scalar.emitter import MIN_SKIPPED_COST, Emitter
from sbr_core.compiler.scalar.runtime import MAX_ROUNDED_MAGNITUDE
from sbr_core.compiler.scalar.values import Number, build_literal, promote_types

OPERATORS: dict[type[ast.AST], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
}
MAX_INTEGER = 2**62


def apply_operator(emitter: Emitter, kind: type[ast.AST], left: Number, right: Number) -> Number:
    """Return the result of the operator `kind`, a key of `OPERATORS`, on `left` and `right`."""
    symbol, function = OPERATORS[kind]
    is_bitwise, is_comparison = symbol in ("&", "|", "^"), issubclass(kind, ast.cmpop)
    dtype = promote_types(left.dtype, right.dtype, bool if is_bitwise else int)
    if is_bitwise and dtype is float:
        emitter.fail(f"the operands of {symbol} must be integers or booleans, not floats")
    if left.constant is not None and right.constant is not None:
        with suppress(ArithmeticError):
            return read_number(emitter, function(left.constant, right.constant))
    if kind is ast.NotEq:
        return emitter.negate(apply_operator(emitter, ast.Eq, left, right))
    if kind is ast.Div:
        dtype = float
        if not right.constant:
            emitter.check(f"{emitter.convert(right, float).code} == 0.0", "division by zero")
        if right.constant == 0:
            return build_literal(math.nan)
    code = f"{emitter.convert(left, dtype).code} {symbol} {emitter.convert(right, dtype).code}"
    result = emitter.compute(code, bool if is_comparison else dtype, left, right)
    if kind is ast.Mult and dtype is int and {left.constant, right.constant}.isdisjoint({1, -1}):
        product = f"({left.code} * 1.0) * ({right.code} * 1.0)"
        limit = float(MAX_INTEGER)
        is_invalid = f"({product} > {limit}) | ({product} < {-limit})"
        emitter.check(is_invalid, "an integer product exceeds 2**62; use floats")
    return result


def read_number(emitter: Emitter, number: float) -> Number:
    """Return the Python `number` as a literal, or fail if it does not fit in a lane."""
    if isinstance(number, int) and abs(number) > MAX_INTEGER:
        emitter.fail(f"the integer {number} exceeds 2**62; use a float")
    return build_literal(number)


def raise_to_integer_power(emitter: Emitter, base: Number, exponent: int) -> Number:
    """Return `base ** exponent`, by repeated multiplication."""
    multiply = partial(apply_operator, emitter, ast.Mult)
    one = build_literal(1.0 if exponent < 0 else 1)
    product = reduce(multiply, [base] * abs(exponent), one)
    return apply_operator(emitter, ast.Div, one, product) if exponent < 0 else product


def select_extreme(emitter: Emitter, kind: type[ast.AST], numbers: list[Number]) -> Number:
    """Return the first maximum of `numbers` if `kind` is `ast.Gt`, or minimum if `ast.Lt`."""
    best = numbers[0]
    for number in numbers[1:]:
        best = emitter.select(apply_operator(emitter, kind, number, best), number, best)
    return best


def _apply_sqrt(emitter: Emitter, number: Number) -> Number:
    number = emitter.convert(number, float)
    emitter.check(f"{number.code} < 0.0", "the argument of a square root is negative")
    return emitter.compute(f"sqrt({number.code})", float, number)


def _apply_exp2(emitter: Emitter, power: Number) -> Number:
    power = emitter.convert(power, float)
    emitter.cost += MIN_SKIPPED_COST
    emitter.check(f"{power.code} >= 1024.0", "an exponential or a power overflows")
    return emitter.compute(f"compute_exp2({power.code})", float, power)


def _apply_log2(emitter: Emitter, number: Number) -> Number:
    number = emitter.convert(number, float)
    emitter.cost += MIN_SKIPPED_COST
    emitter.check(f"{number.code} <= 0.0", "the argument of a logarithm is not positive")
    return emitter.compute(f"compute_log2({number.code})", float, number)


def _apply_rounding(function_name: str, emitter: Emitter, number: Number) -> Number:
    if number.dtype is not float:
        return emitter.convert(number, int)
    is_valid = f"{number.code} * {number.code} < {MAX_ROUNDED_MAGNITUDE**2}"
    emitter.check(
        f"({is_valid}) ^ True", "a number to round is NaN, or its magnitude exceeds 2**51"
    )
    return emitter.compute(f"{function_name}({number.code})", int, number)


def apply_fma(emitter: Emitter, factor: Number, other: Number, addend: Number) -> Number:
    """Return `factor * other + addend`, rounded once."""
    operands = [emitter.convert(number, float) for number in (factor, other, addend)]
    return emitter.compute(f"fma({', '.join(item.code for item in operands)})", float, *operands)


PRIMITIVES: dict[Any, tuple[int, Callable[..., Number]]] = {
    float: (1, lambda emitter, number: emitter.convert(number, float)),
    bool: (1, lambda emitter, number: emitter.convert(number, bool)),
    round: (1, partial(_apply_rounding, "round_to_integer")),
    math.floor: (1, partial(_apply_rounding, "round_down")),
    math.sqrt: (1, _apply_sqrt),
    math.exp2: (1, _apply_exp2),
    math.log2: (1, _apply_log2),
    math.fma: (3, apply_fma),
}
"""Each function's argument count, and its implementation, which takes the emitter first."""
