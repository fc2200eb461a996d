"""Translates expressions."""

import ast
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from sbr_core.compiler.scalar import library
from sbr_core.compiler.scalar.dependencies import MISSING, Dependencies, read_global
from sbr_core.compiler.scalar.emitter import Emitter
from sbr_core.compiler.scalar.frames import Frame
from sbr_core.compiler.scalar.operations import (
    OPERATORS,
    PRIMITIVES,
    apply_fma,
    apply_operator,
    raise_to_integer_power,
    read_number,
    select_extreme,
)
from sbr_core.compiler.scalar.values import (
    Array,
    Constant,
    Enumeration,
    GeneratorExpression,
    Instance,
    Number,
    RandomSource,
    Range,
    Record,
    Slot,
    Value,
    Variable,
    build_literal,
    describe_value,
    promote_types,
)

MAX_UNROLLED_EXPONENT = 16
ZERO = build_literal(0)
_COMPILED_FUNCTION_NAMES = ", ".join(
    sorted(
        "math." * (function.__module__ == "math") + function.__name__
        for function in [*PRIMITIVES, *library.IMPLEMENTATIONS, len, range, enumerate]
    )
)


class ExpressionTranslator(ABC):
    """Evaluates the expressions of `frame`, and emits their code to `emitter`."""

    frame: Frame

    def __init__(self, emitter: Emitter, dependencies: Dependencies) -> None:
        self.emitter = emitter
        self.dependencies = dependencies

    @abstractmethod
    def inline_call(
        self, function: FunctionType, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        """Emit the body of `function` for `arguments` and `keywords`, and return its result."""

    def locate(self, node: ast.expr | ast.stmt) -> None:
        """Attribute subsequent errors to the line of `node`."""
        if not self.frame.is_library:
            self.emitter.location = self.frame.get_location(node.lineno)

    def evaluate(self, node: ast.expr) -> Value:
        outer_location = self.emitter.location
        self.locate(node)
        value = self._evaluate_node(node)
        self.emitter.location = outer_location
        return value

    def evaluate_number(self, node: ast.expr) -> Number:
        return self.emitter.require_number(self.evaluate(node))

    def evaluate_condition(self, node: ast.expr) -> Number:
        value = self.evaluate(node)
        if isinstance(value, Constant):
            return build_literal(bool(value.value))
        return self.emitter.convert(self.emitter.require_number(value), bool)

    def _evaluate_node(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant():
                return self.wrap_object(node.value)
            case ast.Name():
                return self._read_name(node.id)
            case ast.Attribute():
                return self._read_attribute(self.evaluate(node.value), node.attr)
            case ast.Subscript():
                return self.emitter.compute(self.get_address(node, is_write=False), float)
            case ast.Tuple():
                return tuple(map(self.evaluate, node.elts))
            case ast.BinOp():
                left, right = self.evaluate_number(node.left), self.evaluate_number(node.right)
                return self.apply_binary(node.op, left, right)
            case ast.UnaryOp(op=ast.Not()):
                return self.emitter.negate(self.evaluate_condition(node.operand))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                sign = build_literal(-1 if isinstance(node.op, ast.USub) else 1)
                return self.apply_binary(ast.Mult(), sign, self.evaluate_number(node.operand))
            case ast.Compare():
                return self._compare(self.evaluate(node.left), node.ops, node.comparators)
            case ast.BoolOp():
                return self._evaluate_boolean(isinstance(node.op, ast.And), node.values)
            case ast.IfExp():
                return self._evaluate_choice(
                    self.evaluate_condition(node.test),
                    partial(self.evaluate, node.body),
                    partial(self.evaluate, node.orelse),
                )
            case ast.Call():
                return self._evaluate_call(node)
            case ast.GeneratorExp() | ast.ListComp():
                return GeneratorExpression(node, self.frame)
        return self.emitter.fail(f"the expression {ast.unparse(node)} cannot be compiled")

    def wrap_object(self, value: Any) -> Value:
        is_number = type(value) in (bool, int, float)
        return read_number(self.emitter, value) if is_number else Constant(value)

    def _read_name(self, name: str) -> Value:
        if name in self.frame.bindings:
            value = self.frame.bindings[name]
            return self.emitter.load(value.code) if isinstance(value, Variable) else value
        if (
            name
            in self.frame.function.__code__.co_varnames + self.frame.function.__code__.co_cellvars
        ):
            self.emitter.fail(f"{name} may be unassigned here; assign it before the if or the loop")
        constant = self.dependencies.read_constant(partial(read_global, self.frame.function, name))
        if constant is MISSING:
            self.emitter.fail(f"the name {name} is not defined")
        return self.wrap_object(constant)

    def _read_attribute(self, owner: Value, name: str) -> Value:
        attribute: Any = MISSING
        match owner:
            case Record():
                member = self._get_member(owner, name)
                if isinstance(member, Slot):
                    return self.emitter.compute(f"{member.pointer}[0]", float)
                return member
            case Instance():
                attribute = self.dependencies.read_attribute(name)
                if isinstance(attribute, Number):
                    return attribute
            case Constant(ModuleType() as module):
                attribute = self.dependencies.read_constant(partial(getattr, module, name, MISSING))
        if attribute is MISSING:
            self.emitter.fail(f"{describe_value(owner)} has no attribute {name} in compiled code")
        return self.wrap_object(attribute)

    def _get_member(self, record: Record, name: str) -> Number | Slot | Array:
        if name not in record.attributes:
            names = ", ".join(record.attributes)
            self.emitter.fail(f"{record.name} has no attribute {name}; it has {names}")
        return record.attributes[name]

    def get_address(self, node: ast.Attribute | ast.Subscript, *, is_write: bool) -> str:
        """Return the subscript expression of the float in memory that `node` names."""
        owner = self.evaluate(node.value)
        if is_write and isinstance(owner, Array | Record) and not owner.is_writable:
            self.emitter.fail(f"{owner.name} is read-only")
        if isinstance(node, ast.Subscript):
            if not isinstance(owner, Array):
                self.emitter.fail(f"only arrays can be indexed, not {describe_value(owner)}")
            return self.emitter.get_address(owner, self.evaluate(node.slice))
        member = self._get_member(owner, node.attr) if isinstance(owner, Record) else None
        if not isinstance(member, Slot):
            hint = "; assign its entries" if isinstance(member, Array) else "; it is not a variable"
            self.emitter.fail(f"{ast.unparse(node)} cannot be assigned{hint}")
        return f"{member.pointer}[0]"

    def apply_binary(self, operator: ast.operator, left: Number, right: Number) -> Number:
        emitter = self.emitter
        if type(operator) in OPERATORS:
            return apply_operator(emitter, type(operator), left, right)
        if isinstance(operator, ast.Pow):
            return self._raise_to_power(left, right)
        if not isinstance(operator, ast.FloorDiv | ast.Mod):
            emitter.fail(f"the operator {type(operator).__name__} cannot be compiled")
        dtype = promote_types(left.dtype, right.dtype, int)
        quotient = self._call_library(library.compute_floor_quotient, left, right)
        if isinstance(operator, ast.FloorDiv):
            return emitter.convert(quotient, dtype)
        if dtype is float:
            return apply_fma(emitter, self.apply_binary(ast.Sub(), ZERO, quotient), right, left)
        return self.apply_binary(ast.Sub(), left, self.apply_binary(ast.Mult(), quotient, right))

    def _raise_to_power(self, base: Number, exponent: Number) -> Number:
        constant = exponent.constant
        if constant is not None and abs(constant) <= MAX_UNROLLED_EXPONENT and constant % 1 == 0:
            base = self.emitter.convert(base, promote_types(base.dtype, exponent.dtype))
            return raise_to_integer_power(self.emitter, base, int(constant))
        if constant == 0.5:
            return PRIMITIVES[math.sqrt][1](self.emitter, base)
        return self._call_library(library.compute_power, base, exponent)

    def _call_library(self, function: Any, *arguments: Value) -> Number:
        return self.emitter.require_number(self.inline_call(function, list(arguments), {}))

    def _compare(self, left: Value, operators: list[ast.cmpop], nodes: list[ast.expr]) -> Value:
        right, kind = self.evaluate(nodes[0]), type(operators[0])
        if isinstance(left, Number) and isinstance(right, Number) and kind in OPERATORS:
            result = apply_operator(self.emitter, kind, left, right)
        elif kind in (ast.Eq, ast.NotEq, ast.Is, ast.IsNot) and Constant in map(
            type, (left, right)
        ):
            result = build_literal((left == right) == (kind in (ast.Eq, ast.Is)))
        else:
            operands = f"{describe_value(left)} and {describe_value(right)}"
            self.emitter.fail(f"the comparison {kind.__name__} of {operands} cannot be compiled")
        if len(nodes) == 1:
            return result
        compare_rest = partial(self._compare, right, operators[1:], nodes[1:])
        return self._evaluate_choice(result, compare_rest, lambda: result)

    def _evaluate_boolean(self, is_and: bool, nodes: list[ast.expr]) -> Value:
        first = self.evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        if isinstance(first, Constant):
            condition = build_literal(bool(first.value))
        else:
            condition = self.emitter.convert(self.emitter.require_number(first), bool)
        evaluate_rest = partial(self._evaluate_boolean, is_and, nodes[1:])
        if is_and:
            return self._evaluate_choice(condition, evaluate_rest, lambda: first)
        return self._evaluate_choice(condition, lambda: first, evaluate_rest)

    def _evaluate_choice(
        self, condition: Number, if_true: Callable[[], Value], if_false: Callable[[], Value]
    ) -> Value:
        """Evaluate each of the two functions only in the lanes where `condition` selects it."""
        emitter = self.emitter
        if condition.constant is not None:
            return if_true() if condition.constant else if_false()
        with emitter.mask_lanes(condition):
            first = emitter.require_number(if_true())
        with emitter.mask_lanes(emitter.negate(condition)):
            second = emitter.require_number(if_false())
        return emitter.select(condition, first, second)

    def _evaluate_call(self, node: ast.Call) -> Value:
        emitter, name = self.emitter, ast.unparse(node.func)
        callee = self.evaluate(node.func)
        arguments = list(map(self.evaluate, node.args))
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(callee, RandomSource) and not arguments and not keywords:
            sample = emitter.compute(callee.code, float)
            following = f"derive_uniform({sample.code})"
            emitter.emit(f"{callee.code} = {emitter.merge_lanes(following, sample.code)}")
            return sample
        function = callee.value if isinstance(callee, Constant) else None
        if isinstance(function, MethodType) and function.__self__ is self.dependencies.instance:
            function, arguments = function.__func__, [Instance(), *arguments]
        if isinstance(function, FunctionType) and not _is_third_party(function):
            return self.inline_call(function, arguments, keywords)
        result = (
            None if keywords or not callable(function) else self._call_builtin(function, arguments)
        )
        if result is None:
            emitter.fail(
                f"this call of {name} cannot be compiled; compiled code can call its own functions "
                f"and methods, argmax, sample_index, and by position {_COMPILED_FUNCTION_NAMES}"
            )
        return result

    def _call_builtin(self, function: Any, arguments: list[Value]) -> Value | None:
        """Return the result of `function` on `arguments`, or None if that is not supported."""
        emitter = self.emitter
        match arguments:
            case [Array() as array] if function is len:
                return array.length
            case [Array() as array] if function is enumerate:
                return Enumeration(array)
            case [_] | [_, _] | [_, _, _] if function is range:
                return self._build_range(arguments)
            case [Number() as number] if function is int and number.dtype is not float:
                return emitter.convert(number, int)
            case [_, _, *_] if function in (max, min):
                numbers = list(map(emitter.require_number, arguments))
                return select_extreme(emitter, ast.Gt if function is max else ast.Lt, numbers)
        if function in PRIMITIVES and PRIMITIVES[function][0] == len(arguments):
            return PRIMITIVES[function][1](emitter, *map(emitter.require_number, arguments))
        implementation = library.IMPLEMENTATIONS.get(function)
        if implementation and implementation.__code__.co_argcount == len(arguments):
            return self._call_library(implementation, *arguments)
        return None

    def _build_range(self, arguments: list[Value]) -> Range:
        bounds = [self.emitter.require_integer(item, "an argument of range") for item in arguments]
        start, stop = (ZERO, bounds[0]) if len(bounds) == 1 else bounds[:2]
        step = bounds[2].constant if len(bounds) == 3 else 1
        if not step:
            self.emitter.fail("the step of range must be a constant other than 0")
        return Range(start, stop, int(step))


def _is_third_party(function: FunctionType) -> bool:
    """Return whether an error inside `function` would mean less than an error at its call."""
    package = function.__module__.partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "scipy")
