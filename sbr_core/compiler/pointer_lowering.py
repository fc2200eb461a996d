"""Type signatures and LLVM code for lane pointers. Importing this module registers them."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sbr_core.compiler import lanes
from sbr_core.compiler.lane_types import (
    INDEX_TYPE,
    LanePointerType,
    build_vector,
    get_width,
    make_lanes_type,
    split_vector,
)
from sbr_core.compiler.lowering import FLOAT, INTEGER, register_lowering

_INT64 = ir.IntType(64)


def _build_pointer(
    context: Any, builder: Any, pointer_type: LanePointerType, base: Any, offsets: Any
) -> Any:
    structure = cgutils.create_struct_proxy(pointer_type)(context, builder)
    structure.pointer = base
    structure.offsets = _INT64(0) if pointer_type.interleaved else offsets
    return structure._getvalue()


def _infer_pointer_signature(array: Any, index: Any, interleaved: bool, *other_indices: Any) -> Any:
    if array.dtype != FLOAT or array.layout != "C":
        return None
    indices = [make_lanes_type(INTEGER, get_width(index))] * (1 + len(other_indices))
    return LanePointerType(get_width(index), interleaved)(array, *indices)


def _lower_get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return _build_pointer(context, builder, signature.return_type, data, arguments[1])


register_lowering(
    lanes.get_pointer, lambda array, start: _infer_pointer_signature(array, start, False)
)(_lower_get_pointer)
register_lowering(
    lanes.get_interleaved_pointer, lambda array, lanes: _infer_pointer_signature(array, lanes, True)
)(_lower_get_pointer)


@register_lowering(
    lanes.get_state_pointer,
    lambda memory, lanes, state: _infer_pointer_signature(memory, lanes, memory.ndim == 2, state),
)
def _lower_get_state_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory, start, state = arguments
    array = context.make_array(signature.args[0])(context, builder, memory)
    if signature.args[0].ndim == 3:
        _, state_count, entry_count = (
            context.cast(builder, length, INTEGER, signature.args[1])
            for length in cgutils.unpack_tuple(builder, array.shape)
        )
        start = builder.mul(builder.add(builder.mul(start, state_count), state), entry_count)
    return _build_pointer(context, builder, signature.return_type, array.data, start)


def _offset_pointer(builder: Any, pointer_type: LanePointerType, pointer: Any, entries: Any) -> Any:
    stride = _INT64(pointer_type.width if pointer_type.interleaved else 1)
    return builder.gep(pointer, [builder.mul(entries, stride)], inbounds=True)


def _compute_addresses(
    builder: Any, pointer_type: LanePointerType, value: Any, index: Any
) -> list[Any]:
    """Return the address of entry `index`: one for the whole vector, or one per lane.

    Scalar loads are faster than gather instructions when a pointer is read more than once.
    """
    pointer, offsets = builder.extract_value(value, 0), builder.extract_value(value, 1)
    if pointer_type.interleaved and not isinstance(index.type, ir.VectorType):
        vector = ir.VectorType(ir.DoubleType(), pointer_type.width).as_pointer()
        return [builder.bitcast(_offset_pointer(builder, pointer_type, pointer, index), vector)]
    width = max(pointer_type.width, getattr(index.type, "count", 1))
    starts = (
        map(INDEX_TYPE, range(width))
        if pointer_type.interleaved
        else split_vector(builder, offsets, width)
    )
    return [
        _offset_pointer(
            builder, pointer_type, builder.gep(pointer, [start], inbounds=True), entries
        )
        for start, entries in zip(starts, split_vector(builder, index, width), strict=True)
    ]


def _infer_read_signature(pointer_type: Any, index: Any) -> Any:
    if not isinstance(pointer_type, LanePointerType):
        return None
    return make_lanes_type(FLOAT, get_width(pointer_type, index))(
        pointer_type, make_lanes_type(INTEGER, get_width(index))
    )


def _infer_write_signature(pointer_type: Any, index: Any, value: Any) -> Any:
    read = _infer_read_signature(pointer_type, index)
    return read and types.none(*read.args, read.return_type)


@register_lowering(operator.getitem, _infer_read_signature, LanePointerType, types.Any)
def _lower_read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    addresses = _compute_addresses(builder, signature.args[0], *arguments)
    return build_vector(builder, [builder.load(address, align=8) for address in addresses])


@register_lowering(operator.setitem, _infer_write_signature, LanePointerType, types.Any, types.Any)
def _lower_write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, index, value = arguments
    addresses = _compute_addresses(builder, signature.args[0], pointer, index)
    values = [value] if len(addresses) == 1 else split_vector(builder, value, len(addresses))
    for address, element in zip(addresses, values, strict=True):
        builder.store(element, address, align=8)
    return context.get_dummy_value()


@register_lowering(lanes.prefetch, lambda pointer_type, entry: types.none(pointer_type, INTEGER))
def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    for address in _compute_addresses(builder, signature.args[0], *arguments):
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        prototype = ir.FunctionType(
            ir.VoidType(), [pointer.type, INDEX_TYPE, INDEX_TYPE, INDEX_TYPE]
        )
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        # The arguments mean: for reading, maximum temporal locality, data cache.
        builder.call(function, [pointer, INDEX_TYPE(0), INDEX_TYPE(3), INDEX_TYPE(1)])
    return context.get_dummy_value()


def _infer_offset_signature(pointer_type: Any, entries: Any) -> Any:
    is_offset = isinstance(pointer_type, LanePointerType) and isinstance(entries, types.Integer)
    return pointer_type(pointer_type, INTEGER) if is_offset else None


@register_lowering(operator.add, _infer_offset_signature, LanePointerType, types.Integer)
def _lower_offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, entries = arguments
    base = _offset_pointer(builder, signature.args[0], builder.extract_value(pointer, 0), entries)
    return builder.insert_value(pointer, base, 0)
