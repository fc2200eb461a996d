"""Conversion of user-supplied numeric tables (nested lists or NumPy arrays) to float64 arrays."""

import struct
from collections.abc import Sequence
from functools import partial
from itertools import chain
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.schema.arrays import Floats, to_lists
from sbr_core.schema.messages import build_pointer, format_shape, quote_text

MAX_PLAYERS = 30
MAX_AXES = MAX_PLAYERS + 2
_LIST_TYPES = (list, tuple, np.ndarray)

type ByState = Floats | list[Floats]
"""A table for each state: one array, or a list of them where their shapes differ."""


class _RaggedTableError(InvalidInput):
    """Sibling lists have different lengths."""


def build_table_schema(
    axes: range, axis_names: str = "", *, by_state: bool = False
) -> GetPydanticSchema:
    """Return the pydantic annotation of a table whose axis count is in `axes`.

    `axis_names`, such as "[state][action]", appears in the error for a wrong axis count. With
    `by_state`, the first axis is the state, and the states' tables may differ in shape.
    """
    validator = core_schema.no_info_plain_validator_function(
        partial(_validate_table, axes=axes, axis_names=axis_names, by_state=by_state),
        serialization=core_schema.plain_serializer_function_ser_schema(to_lists, when_used="json"),
    )
    return GetPydanticSchema(lambda *_: validator, lambda *_: _build_json_schema(axes))


def pack_floats(numbers: Sequence[float]) -> bytes:
    """Return `numbers` as float64 bytes, in half the time that NumPy takes to fill an array."""
    return struct.pack(f"{len(numbers)}d", *numbers)


def flatten_tables(tables: ByState) -> Floats:
    """Return all entries of `tables` as one flat array, in state order."""
    return tables.ravel() if isinstance(tables, np.ndarray) else np.concatenate(tables, axis=None)


def get_table_shapes(tables: ByState) -> Any:
    """Return the `[state, axis]` shapes of `tables`."""
    if isinstance(tables, np.ndarray):
        return np.array([tables.shape[1:]]).repeat(len(tables), axis=0)
    return np.array([table.shape for table in tables])


def count_table_entries(tables: ByState) -> int:
    """Return the total number of entries in `tables`."""
    return tables.size if isinstance(tables, np.ndarray) else sum(table.size for table in tables)


def get_entry_pointer(shapes: Any, index: int) -> str:
    """Return the JSON pointer of flat entry `index` in tables of `[state, axis]` `shapes`."""
    ends = np.cumsum(shapes.prod(axis=1))
    state = int(np.searchsorted(ends, index, side="right"))
    return f"/{state}" + _build_index_pointer(
        shapes[state], index - (ends[state - 1] if state else 0)
    )


def _validate_table(value: Any, axes: range, axis_names: str, by_state: bool) -> ByState:
    try:
        return _read_by_state(value, axes) if by_state else _read_table(value, axes)
    except InvalidInput:
        shape = _find_regular_shape(value)
        if not shape or len(shape) in axes:
            raise
    expected = f"{axes[0]} to {axes[-1]}" if len(axes) > 1 else axes[0]
    raise InvalidInput(
        "",
        f"has shape {format_shape(shape)} ({len(shape)} {'axis' if len(shape) == 1 else 'axes'}), "
        f"but should have {expected} {'axis' if expected == 1 else 'axes'}"
        + (f": {axis_names}" if axis_names else ""),
    )


def _find_regular_shape(value: Any) -> tuple[int, ...] | None:
    """Return the shape of `value`, or None unless it is a rectangular table of numbers."""
    try:
        return _read_table(value, range(1, MAX_AXES + 2)).shape
    except InvalidInput:
        return None


def _read_by_state(value: Any, axes: range) -> ByState:
    try:
        return _read_table(value, axes)
    except _RaggedTableError:
        axis_count = _count_axes(value, axes) - 1
    tables = []
    for state, table in enumerate(value):
        with prefix_error_pointers(f"/{state}"):
            tables.append(_read_table(table, range(axis_count, axis_count + 1)))
    return tables


def _read_table(value: Any, axes: range) -> Floats:
    if hasattr(value, "__array__"):
        value = np.asarray(value)
    depth = _count_axes(value, axes)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.ndim == depth:
        if not value.size:
            raise InvalidInput("", "should not be empty")
        with np.errstate(over="ignore"):
            table = value.astype(np.float64, order="C")
    else:
        table = _convert_lists(value, depth)
    if np.count_nonzero(is_finite := np.isfinite(table)) < table.size:
        index = is_finite.argmin()
        detail = f"should be a finite number, not {table.flat[index]}"
        raise InvalidInput(_build_index_pointer(table.shape, index), detail)
    return table


def _count_axes(value: Any, axes: range) -> int:
    """Return the nesting depth of the first number in `value`, clamped to `axes`."""
    depth = 0
    while depth < axes[-1] and _is_list(value) and len(value):
        depth, value = depth + 1, value[0]
    return max(depth, axes[0])


def _convert_lists(value: Any, depth: int) -> Floats:
    # Process one nesting level at a time, so that only locating an error loops in Python.
    shape: list[int] = []
    rows = [value]
    while True:
        shape.append(_get_common_length(rows, shape))
        if len(shape) == depth:
            return _convert_rows(rows, shape)
        rows = list(chain.from_iterable(rows))


def _get_common_length(rows: list[Any], shape: list[int]) -> int:
    if not set(map(type, rows)) <= {list, tuple}:
        for index, row in enumerate(rows):
            if not _is_list(row):
                detail = f"should be a list, not {_describe_value(row)}"
                raise InvalidInput(_build_index_pointer(shape, index), detail)
    length = len(rows[0])
    if not length:
        raise InvalidInput(_build_index_pointer(shape, 0), "should not be empty")
    if len(set(map(len, rows))) > 1:
        index = next(index for index, row in enumerate(rows) if len(row) != length)
        detail = f"has length {len(rows[index])}, but the first one has length {length}"
        raise _RaggedTableError(_build_index_pointer(shape, index), detail)
    return length


def _convert_rows(rows: list[Any], shape: list[int]) -> Floats:
    entry_types = set(map(type, chain.from_iterable(rows)))
    if invalid_types := {
        entry_type
        for entry_type in entry_types
        if entry_type is bool or not issubclass(entry_type, Real)
    }:
        index, cell = next(
            x for x in enumerate(chain.from_iterable(rows)) if type(x[1]) in invalid_types
        )
        raise InvalidInput(
            _build_index_pointer(shape, index), f"should be a number, not {_describe_value(cell)}"
        )
    numbers = bytearray()
    for index, row in enumerate(rows):
        try:
            numbers += pack_floats(row)
        except struct.error:
            detail = "holds a number outside the float64 range, -1.8e308 to 1.8e308"
            raise InvalidInput(_build_index_pointer(shape[:-1], index), detail) from None
    return np.frombuffer(numbers).reshape(shape)


def _is_list(value: Any) -> bool:
    return isinstance(value, _LIST_TYPES) and getattr(value, "ndim", 1) > 0


def _describe_value(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {quote_text(value)}"
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Real):
        return "a number"
    if _is_list(value):
        return "a list"
    return {type(None): "null", dict: "an object"}.get(type(value), type(value).__name__)


def _build_index_pointer(shape: Sequence[int], index: Any) -> str:
    return build_pointer(*np.unravel_index(index, shape)) if len(shape) else ""


def _build_json_schema(axes: range) -> dict[str, Any]:
    def wrap_in_arrays(depth: int, items: dict[str, Any]) -> dict[str, Any]:
        table = {"type": "array", "minItems": 1, "items": items}
        return wrap_in_arrays(depth - 1, table) if depth else items

    if len(axes) == 1:
        return wrap_in_arrays(axes[0], {"type": "number"})
    nested_items = wrap_in_arrays(1, {"type": "number"}) if len(axes) == 2 else {"type": "array"}
    return wrap_in_arrays(axes[0], {"anyOf": [{"type": "number"}, nested_items]})


Vector = Annotated[Floats, build_table_schema(range(1, 2))]
Matrix = Annotated[Floats, build_table_schema(range(2, 3), "[row][column]")]
MatrixByState = Annotated[
    ByState, build_table_schema(range(3, 4), "[state][row action][column action]", by_state=True)
]

Label = Annotated[str, Field(strict=True, max_length=1000, pattern=r"^[^\x00]*$")]
Labels = Annotated[list[Label], Field(fail_fast=True)]
