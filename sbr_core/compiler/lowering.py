"""Type signatures and LLVM code for values on lanes. Importing this module registers them."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from sbr_core.compiler import lanes
from sbr_core.compiler.lane_types import (
    INDEX_TYPE,
    MASK_TYPE,
    LanesType,
    build_vector,
    find_common_type,
    get_dtype,
    get_width,
    make_lanes_type,
    map_parts,
    read_mask,
    split_parts,
)
from sbr_core.compiler.memory import CACHE_LINE_BYTES

FLOAT, INTEGER, BOOLEAN = types.float64, types.int64, types.boolean
_INT64 = ir.IntType(64)


def register_lowering(function: Any, infer_signature: Any, *matches: Any) -> Callable[[Any], None]:
    """Type `function` with `infer_signature`, and return a decorator for its code generator.

    `matches` restricts the argument types. The generator receives arguments that are already cast
    to the signature that `infer_signature` returned.
    """
    type_callable(function)(lambda context: infer_signature)
    arguments = matches or [types.VarArg(types.Any)]
    return lambda generate_code: lower_builtin(function, *arguments)(generate_code) and None


def _call_intrinsic(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, specialized to its first argument's type."""
    first = arguments[0].type
    is_vector = isinstance(first, ir.VectorType)
    suffix = f"v{first.count}{first.element.intrinsic_name}" if is_vector else first.intrinsic_name
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _fence(builder: Any, part: Any) -> Any:
    """Return the vector `part`, hidden from LLVM's pattern matching. This emits no instruction.

    LLVM would merge the comparisons of all parts into one, and then pack and unpack its result.
    """
    floats = builder.bitcast(part, ir.VectorType(ir.DoubleType(), part.type.count))
    fenced = _call_intrinsic(builder, "arithmetic.fence", floats.type, floats)
    return builder.bitcast(fenced, part.type)


def _register_operator(name: str, on_floats: str | None, on_integers: str | None) -> None:
    """Register the binary operator `name` for lanes.

    `on_floats` and `on_integers` are LLVM instruction names, or both the symbol of a comparison.
    """
    is_comparison = on_floats == on_integers

    def infer_signature(left: Any, right: Any) -> Any:
        operand = find_common_type(left, right, *([] if on_integers else [FLOAT]))
        if operand and name not in ("and_", "or_", "xor"):
            operand = find_common_type(operand, INTEGER)
        if not isinstance(operand, LanesType):
            return None
        return (make_lanes_type(BOOLEAN, operand.width) if is_comparison else operand)(
            operand, operand
        )

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        is_float = signature.args[0].dtype == FLOAT
        if is_comparison:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed

            def compare_part(left: Any, right: Any) -> Any:
                mask_type = ir.VectorType(MASK_TYPE, left.type.count)
                left, right = _fence(builder, left), _fence(builder, right)
                return builder.sext(compare(on_floats, left, right), mask_type)

            return map_parts(builder, compare_part, *operands)
        return getattr(builder, str(on_floats if is_float else on_integers))(*operands)

    for form in [name] if is_comparison else [name, "i" + name.rstrip("_")]:
        register_lowering(getattr(operator, form), infer_signature, LanesType, LanesType)(
            generate_code
        )


for _instructions in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", None),
    ("and_", None, "and_"),
    ("or_", None, "or_"),
    ("xor", None, "xor"),
    ("lshift", None, "shl"),
]:
    _register_operator(*_instructions)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _register_operator(_name, _symbol, _symbol)


def _make_elementwise_signature(result: Any, argument: Any, *operands: Any) -> Any:
    width = get_width(*operands)
    return make_lanes_type(result, width)(*[make_lanes_type(argument, width)] * len(operands))


def _align_stack(builder: Any) -> None:
    """Align the stack frame to a cache line, so that spilled vectors are not split across two."""
    with builder.goto_entry_block():
        slot = builder.alloca(_INT64)
        slot.align = CACHE_LINE_BYTES
        # An empty assembly statement prevents LLVM from eliminating the slot.
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


@register_lowering(lanes.make_vector, lambda numbers: make_lanes_type(INTEGER, len(numbers)))
def _lower_make_vector(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _align_stack(builder)
    return build_vector(builder, cgutils.unpack_tuple(builder, arguments[0]))


def _infer_where_signature(condition: Any, if_true: Any, if_false: Any) -> Any:
    width = get_width(condition, if_true, if_false)
    selected = make_lanes_type(get_dtype(find_common_type(if_true, if_false)), width)
    return selected(make_lanes_type(BOOLEAN, get_width(condition)), selected, selected)


@register_lowering(lanes.where, _infer_where_signature)
def _lower_where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if isinstance(arguments[0].type, ir.VectorType):

        def select_part(mask: Any, *parts: Any) -> Any:
            # With the same fences as a comparison, LLVM still recognizes a minimum or maximum.
            return builder.select(read_mask(builder, mask), *(_fence(builder, p) for p in parts))

        return map_parts(builder, select_part, *arguments)
    selected = builder.select(*arguments)
    # Otherwise LLVM converts some scalar selects to branches, which mispredict on random data.
    selected.set_metadata("unpredictable", builder.module.add_metadata([]))
    return selected


def _register_reduction(function: Any, name: str) -> None:
    @register_lowering(function, lambda operand: get_dtype(find_common_type(operand)))
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        if not isinstance(value.type, ir.VectorType):
            return value
        if signature.return_type == BOOLEAN:
            parts = [_fence(builder, part) for part in split_parts(builder, value)]
            value = read_mask(builder, reduce(builder.or_, parts))
        return _call_intrinsic(builder, f"vector.reduce.{name}", value.type.element, value)


_register_reduction(lanes.reduce_any, "or")
_register_reduction(lanes.reduce_max, "smax")


@register_lowering(
    lanes.is_below, lambda index, count: _make_elementwise_signature(BOOLEAN, INTEGER, index, count)
)
def _lower_is_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if signature.return_type == BOOLEAN:
        return cgutils.true_bit
    return context.get_function(operator.lt, signature)(builder, arguments)


@register_lowering(lanes.shuffle_xor, lambda values, distance: values(values, types.int32))
def _lower_shuffle_xor(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values, distance = arguments
    sources = (builder.xor(INDEX_TYPE(lane), distance) for lane in range(values.type.count))
    return build_vector(builder, [builder.extract_element(values, lane) for lane in sources])


@register_lowering(
    lanes.fma,
    lambda factor, other, addend: _make_elementwise_signature(FLOAT, FLOAT, factor, other, addend),
)
def _lower_fma(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _call_intrinsic(builder, "fma", arguments[0].type, *arguments)


@register_lowering(lanes.sqrt, lambda number: _make_elementwise_signature(FLOAT, FLOAT, number))
def _lower_sqrt(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _call_intrinsic(builder, "sqrt", arguments[0].type, *arguments)


@register_lowering(
    lanes.truncate, lambda number: _make_elementwise_signature(INTEGER, FLOAT, number)
)
def _lower_truncate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Processors without AVX-512 convert vectors to 32 bits only.
    width = get_width(signature.return_type)
    narrow = builder.fptosi(
        arguments[0], context.get_value_type(make_lanes_type(types.int32, width))
    )
    return builder.sext(narrow, context.get_value_type(signature.return_type))


def _lower_bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


register_lowering(
    lanes.to_bits, lambda number: _make_elementwise_signature(INTEGER, FLOAT, number)
)(_lower_bitcast)
register_lowering(lanes.from_bits, lambda bits: _make_elementwise_signature(FLOAT, INTEGER, bits))(
    _lower_bitcast
)


@register_lowering(
    lanes.shift_right,
    lambda bits, bit_count: _make_elementwise_signature(INTEGER, INTEGER, bits, bit_count),
)
def _lower_shift_right(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.lshr(*arguments)
