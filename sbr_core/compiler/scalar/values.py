"""What an expression evaluates to at translation time."""

import ast
from dataclasses import dataclass
from typing import Any

type DataType = type[bool | int | float]

_DATA_TYPES: tuple[DataType, ...] = (bool, int, float)


@dataclass(frozen=True)
class Number:
    """A number in each lane. `code` is a literal, or a name that is assigned only once."""

    code: str
    dtype: DataType
    is_uniform: bool = False
    """Whether it is known to be a scalar, common to all lanes."""
    constant: float | None = None
    index_bound: str | None = None
    """The code of an array length, if this is known to be a valid index for that length."""


@dataclass(frozen=True)
class Variable:
    """A local name that is assigned more than once."""

    code: str
    mask: str | None
    """The mask under which it was first assigned. No other lane holds a value that is read."""


@dataclass(frozen=True)
class Constant:
    """A Python object other than a number, such as a string, a module or a function."""

    value: Any


@dataclass(frozen=True)
class Slot:
    """One float in memory, at the `LanePointer` expression `pointer`."""

    pointer: str


@dataclass(frozen=True)
class Array:
    """`length` floats in memory, `stride` entries apart, from the `LanePointer` `pointer`.

    The memory extends to the largest `length` of any lane, and `length` is at least 1.
    """

    name: str
    pointer: str
    stride: int
    length: Number
    is_writable: bool


@dataclass(frozen=True)
class Record:
    """An argument with named attributes."""

    name: str
    attributes: dict[str, Number | Slot | Array]
    is_writable: bool


@dataclass(frozen=True)
class Instance:
    """`self`. Its numbers are read at run time, and its other attributes at translation time."""


@dataclass(frozen=True)
class RandomSource:
    """A function that returns uniform samples. The variable `code` holds the next one."""

    code: str


@dataclass(frozen=True)
class Range:
    start: Number
    stop: Number
    step: int


@dataclass(frozen=True)
class Enumeration:
    array: Array


@dataclass(frozen=True)
class GeneratorExpression:
    node: ast.GeneratorExp | ast.ListComp
    frame: Any


type Value = (
    Number
    | Constant
    | Array
    | Record
    | Instance
    | RandomSource
    | Range
    | Enumeration
    | GeneratorExpression
    | tuple[Value, ...]
)


def build_literal(number: float) -> Number:
    """Return the Python bool, int or float `number` as a `Number`."""
    return Number(f"({number!r})", type(number), is_uniform=True, constant=number)


def promote_types(*dtypes: DataType) -> DataType:
    """Return the narrowest type to which all `dtypes` convert."""
    return max(dtypes, key=_DATA_TYPES.index)


def describe_value(value: Value) -> str:
    """Return the kind of `value`, for error messages."""
    match value:
        case Number():
            return f"a number of type {value.dtype.__name__}"
        case Constant(None):
            return "None"
        case Constant():
            return f"an object of type {type(value.value).__name__}"
        case Array():
            return f"the array {value.name}"
        case Record():
            return value.name
        case tuple():
            return "a tuple"
        case Instance():
            return "self"
        case RandomSource():
            return "the function that returns random numbers"
    return "an iterator"
