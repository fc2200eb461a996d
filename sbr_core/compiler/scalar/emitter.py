"""Builds the source of a function on lanes: its temporaries, masks, checks and memory accesses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from sbr_core.compiler.scalar.values import (
    Array,
    DataType,
    Number,
    Value,
    build_literal,
    describe_value,
    promote_types,
)
from sbr_core.errors import SbrError

# A masked block that costs this much is skipped if no lane runs it. A store costs 1.
MIN_SKIPPED_COST = 2
INDENT = "    "


class TranslationError(SbrError):
    """A function uses Python that cannot be translated. The message names the line."""


class Location(NamedTuple):
    """A line of the function that is being translated."""

    path: str
    line_number: int
    function_name: str
    text: str

    def format_message(self, detail: str) -> str:
        return f"{detail} ({self.path}:{self.line_number}, in {self.function_name}: {self.text})"


class Emitter:
    """One pass over a function.

    Attributes:
        mask: The code of the lanes that run the current statement, or None for all lanes.
        dtypes: The type of each variable. It is shared between passes, and only widens.
        messages: The message of each run-time check, by the index that `CheckError` carries.
    """

    def __init__(self, dtypes: dict[str, DataType], messages: list[str]) -> None:
        self.dtypes = dtypes
        self.messages = messages
        self.mask: str | None = None
        self.location = Location("", 0, "", "")
        self.cost = 0
        self._lines: list[str] = []
        self._declarations: dict[str, DataType] = {}
        self._name_count = 0

    def build_source(self, signature: str) -> str:
        """Return the definition of a function with `signature`, such as `f(x)`."""
        # A skipped block leaves its variables unassigned, and masked-out lanes still read them.
        declared = self._declarations | self.dtypes
        lines = [f"{name} = {dtype()}" for name, dtype in declared.items()] + self._lines
        return "\n".join([f"def {signature}:", *(INDENT + line for line in lines or ["pass"])])

    def fail(self, detail: str) -> NoReturn:
        """Raise `TranslationError` with `detail`, at the current location."""
        raise TranslationError(self.location.format_message(detail))

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def create_name(self) -> str:
        self._name_count += 1
        return f"t{self._name_count}"

    def declare(self, number: Number) -> None:
        """Make the temporary `number` readable after the block that computes it."""
        if number.code[0] == "t" and number.code[1:].isdigit():
            self._declarations[number.code] = number.dtype

    def compute(self, code: str, dtype: DataType, *operands: Number) -> Number:
        """Assign `code` to a temporary. It is uniform if it has `operands` and they all are."""
        name = self.create_name()
        self.emit(f"{name} = {code}")
        return Number(name, dtype, bool(operands) and all(item.is_uniform for item in operands))

    def require_number(self, value: Value) -> Number:
        if not isinstance(value, Number):
            self.fail(f"expected a number, not {describe_value(value)}")
        return value

    def require_integer(self, value: Value, description: str) -> Number:
        number = self.require_number(value)
        if number.dtype is float:
            self.fail(f"{description} must be an integer, but it can be a float; use int()")
        return self.convert(number, int)

    def convert(self, number: Number, dtype: DataType) -> Number:
        """Widen `number` to `dtype`, or test its truth if `dtype` is bool."""
        if number.dtype is dtype:
            return number
        if number.constant is not None:
            return build_literal(dtype(number.constant))
        if dtype is bool:
            return self.negate(self.compute(f"{number.code} == 0", bool, number))
        if number.dtype is bool:
            return self.compute(f"where({number.code}, {dtype(1)}, {dtype(0)})", dtype, number)
        return self.compute(f"{number.code} * 1.0", float, number)

    def negate(self, condition: Number) -> Number:
        if condition.constant is not None:
            return build_literal(not condition.constant)
        return self.compute(f"{condition.code} ^ True", bool, condition)

    def select(self, condition: Number, if_true: Number, if_false: Number) -> Number:
        dtype = promote_types(if_true.dtype, if_false.dtype)
        codes = ", ".join(self.convert(number, dtype).code for number in (if_true, if_false))
        return self.compute(
            f"where({condition.code}, {codes})", dtype, condition, if_true, if_false
        )

    def restrict(self, condition: str) -> str:
        """Return the code of the active lanes in which `condition` holds."""
        return f"{self.mask} & ({condition})" if self.mask else condition

    def narrow_mask(self, condition: str) -> None:
        """Deactivate the lanes in which `condition` does not hold."""
        self.mask = self.compute(self.restrict(condition), bool).code

    @contextmanager
    def mask_lanes(self, condition: Number) -> Iterator[None]:
        """Emit the block for the lanes in which `condition` holds."""
        outer_mask = self.mask
        self.narrow_mask(condition.code)
        yield
        self.mask = outer_mask

    @contextmanager
    def branch(self, condition: Number) -> Iterator[None]:
        """Like `mask_lanes`, but skip the block at run time where that saves work."""
        if condition.is_uniform:
            with self.indent(f"if {condition.code}:"):
                yield
            return
        with self.mask_lanes(condition):
            header, start, start_cost = f"if reduce_any({self.mask}):", len(self._lines), self.cost
            yield
            if self.cost - start_cost >= MIN_SKIPPED_COST:
                self._indent_lines(start, header)

    @contextmanager
    def indent(self, header: str) -> Iterator[None]:
        """Emit the block under the compound statement `header`, and then restore the mask."""
        outer_mask, start = self.mask, len(self._lines)
        yield
        self._indent_lines(start, header)
        self.mask = outer_mask

    def _indent_lines(self, start: int, header: str) -> None:
        self._lines[start:] = [header, *(INDENT + line for line in self._lines[start:] or ["pass"])]

    def check(self, is_invalid: str, detail: str) -> None:
        """Fail at run time with `detail` if the code `is_invalid` holds in an active lane."""
        self.emit(f"if reduce_any({self.restrict(is_invalid)}):")
        self.emit(f"{INDENT}raise CheckError({len(self.messages)})")
        self.messages.append(self.location.format_message(detail))

    def assign(self, name: str, number: Number, *, is_masked: bool = True) -> None:
        """Set the variable `name` to `number`: in the active lanes, or else in all lanes."""
        dtype = self.dtypes[name] = promote_types(self.dtypes.get(name, bool), number.dtype)
        code = self.convert(number, dtype).code
        self.emit(f"{name} = {self.merge_lanes(code, name) if is_masked else code}")

    def load(self, name: str) -> Number:
        """Return the current value of the variable `name`."""
        return self.compute(name, self.dtypes[name])

    def store(self, address: str, number: Number) -> None:
        """Write `number` to the subscript expression `address`, in the active lanes."""
        self.cost += 1
        self.emit(f"{address} = {self.merge_lanes(self.convert(number, float).code, address)}")

    def merge_lanes(self, new_code: str, old_code: str) -> str:
        """Return the code of `new_code` in the active lanes, and `old_code` in the others."""
        return f"where({self.mask}, {new_code}, {old_code})" if self.mask else new_code

    def check_index(self, index: Number, length: Number, detail: str) -> Number:
        """Check that `0 <= index < length`. Return an index that is safe in inactive lanes too."""
        if index.constant == 0 or index.index_bound == length.code:
            return index
        is_invalid = self.compute(f"({index.code} < 0) | ({index.code} >= {length.code})", bool)
        self.check(is_invalid.code, detail)
        return self.select(is_invalid, build_literal(0), index) if self.mask else index

    def get_address(self, array: Array, index: Value) -> str:
        """Return the subscript expression of entry `index` of `array`, after checking `index`."""
        safe_index = self.check_index(
            self.require_integer(index, f"an index of {array.name}"),
            array.length,
            f"an index of {array.name} is out of range: it must be from 0 to len({array.name}) - 1",
        )
        return f"{array.pointer}[{array.stride} * {safe_index.code}]"
