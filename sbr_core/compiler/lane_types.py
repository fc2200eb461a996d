"""numba's types for lanes and lane pointers."""

from collections.abc import Callable
from itertools import batched
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

INDEX_TYPE = ir.IntType(32)
# A boolean lane is 64 equal bits, and is produced and consumed in parts of one 256-bit register.
# LLVM packs a wider vector of single bits into bytes, and unpacks it again for every select.
MASK_TYPE = ir.IntType(64)
LANES_PER_PART = 4
# The bits of 2.0**84 + 2.0**63, and of 2.0**52.
_HIGH_HALF_BITS, _LOW_HALF_BITS = 0x45300000_80000000, 0x43300000_00000000


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Lanes({dtype}, {width})")

    def unify(self, context: Any, other: Any) -> Any:
        return find_common_type(self, other)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if find_common_type(self, other) == self else None


class LanePointerType(types.Type):  # type: ignore[misc]
    """A base pointer and one offset per lane. If `interleaved`, an entry's lanes are adjacent."""

    def __init__(self, width: int, interleaved: bool) -> None:
        self.width = width
        self.interleaved = interleaved and width > 1
        self.offsets = make_lanes_type(types.int64, 1 if interleaved else width)
        super().__init__(f"LanePointer({width}, {self.interleaved})")


def make_lanes_type(dtype: Any, width: int) -> Any:
    """Return the type of `width` lanes of `dtype`, which is `dtype` itself for one lane."""
    return dtype if width == 1 else LanesType(dtype, width)


def get_width(*operands: Any) -> int:
    """Return the maximum lane count of the types `operands`. A scalar type has one lane."""
    return max(getattr(operand, "width", 1) for operand in operands)


def get_dtype(operand: Any) -> Any:
    """Return the element type of the lanes or scalar type `operand`."""
    return operand.dtype if isinstance(operand, LanesType) else operand


def find_common_type(*operands: Any) -> Any:
    """Return the type to which all `operands` convert, or None if one is not numeric."""
    dtypes = [get_dtype(operand) for operand in operands]
    if not all(isinstance(dtype, types.Boolean | types.Integer | types.Float) for dtype in dtypes):
        return None
    for kind, dtype in [(types.Float, types.float64), (types.Integer, types.int64)]:
        if any(isinstance(operand_dtype, kind) for operand_dtype in dtypes):
            return make_lanes_type(dtype, get_width(*operands))
    return make_lanes_type(types.boolean, get_width(*operands))


def build_vector(builder: Any, elements: list[Any]) -> Any:
    """Return an LLVM vector of `elements`, or the element itself if there is only one."""
    if len(elements) == 1:
        return elements[0]
    vector = ir.Constant(ir.VectorType(elements[0].type, len(elements)), ir.Undefined)
    for lane, element in enumerate(elements):
        vector = builder.insert_element(vector, element, INDEX_TYPE(lane))
    return vector


def split_vector(builder: Any, value: Any, width: int) -> list[Any]:
    """Return the `width` elements of the LLVM vector `value`. A scalar is repeated."""
    if not isinstance(value.type, ir.VectorType):
        return [value] * width
    return [builder.extract_element(value, INDEX_TYPE(lane)) for lane in range(width)]


def _build_indices(start: int, stop: int) -> Any:
    return ir.Constant(ir.VectorType(INDEX_TYPE, stop - start), list(range(start, stop)))


def split_parts(builder: Any, vector: Any) -> list[Any]:
    """Split the LLVM `vector` into a power of two of parts of `LANES_PER_PART`, if possible."""
    width = vector.type.count
    size = min(LANES_PER_PART, width) if width.bit_count() == 1 else width
    return [
        builder.shuffle_vector(vector, vector, _build_indices(start, start + size))
        for start in range(0, width, size)
    ]


def map_parts(builder: Any, build_part: Callable[..., Any], *vectors: Any) -> Any:
    """Apply `build_part` to the corresponding parts of `vectors`, and concatenate the results."""
    parts = list(
        map(build_part, *(split_parts(builder, vector) for vector in vectors), strict=True)
    )
    while len(parts) > 1:
        indices = _build_indices(0, 2 * parts[0].type.count)
        parts = [builder.shuffle_vector(*pair, indices) for pair in batched(parts, 2, strict=True)]
    return parts[0]


def read_mask(builder: Any, mask: Any) -> Any:
    """Return the boolean lanes `mask` as an LLVM vector of single bits."""
    return builder.icmp_signed("<", mask, ir.Constant(mask.type, None))


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        is_mask = lanes.dtype == types.boolean
        element = MASK_TYPE if is_mask else manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


@register_model(LanePointerType)
class _LanePointerModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer_type: LanePointerType) -> None:
        members = [("pointer", types.CPointer(types.float64)), ("offsets", pointer_type.offsets)]
        super().__init__(manager, pointer_type, members)


def _broadcast_scalar(
    context: Any, builder: Any, source: Any, target: LanesType, value: Any
) -> Any:
    element = context.cast(builder, value, source, target.dtype)
    if target.dtype == types.boolean:
        element = builder.sext(element, MASK_TYPE)
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    first = builder.insert_element(empty, element, INDEX_TYPE(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(INDEX_TYPE, target.width), None)
    )


def _promote_lanes(
    context: Any, builder: Any, source: LanesType, target: LanesType, value: Any
) -> Any:
    if target.dtype == types.int64:
        return builder.neg(value)
    if source.dtype == types.boolean:
        one = context.cast(builder, context.get_constant(types.int64, 1), types.int64, target)
        return builder.bitcast(builder.and_(value, builder.bitcast(one, value.type)), one.type)
    return _convert_to_floats(builder, value, context.get_value_type(target))


def _convert_to_floats(builder: Any, integers: Any, float_type: Any) -> Any:
    """Return `sitofp(integers)`, which LLVM would compute lane by lane before AVX-512.

    Each half of an integer becomes the mantissa of a float, and only the final sum rounds.
    """
    constant = integers.type
    high = builder.xor(builder.lshr(integers, constant(32)), constant(_HIGH_HALF_BITS))
    low = builder.or_(builder.and_(integers, constant(2**32 - 1)), constant(_LOW_HALF_BITS))
    offset = float_type(2.0**84 + 2.0**63 + 2.0**52)
    high = builder.fsub(builder.bitcast(high, float_type), offset)
    return builder.fadd(high, builder.bitcast(low, float_type))


for _scalar_type in (types.Boolean, types.BooleanLiteral, types.Number, types.IntegerLiteral):
    lower_cast(_scalar_type, LanesType)(_broadcast_scalar)
lower_cast(LanesType, LanesType)(_promote_lanes)
