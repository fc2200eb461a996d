"""Passes a kernel's constant arguments by address. Importing this module imports numba.

Converting a named tuple of arrays from Python takes longer than many steps of a learner, and
compiling the conversion takes a tenth of its kernel's time. `PackedValue` does both once.
"""

from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.numba_internals import compute_type_fingerprint


def _cast_address(context: Any, builder: Any, value_type: Any, address: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(value_type).as_pointer())


def _build_store(_: Any, address: Any, value_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[1], _cast_address(context, builder, value_type, arguments[0]))
        return context.get_dummy_value()

    return types.none(types.intp, value_type), generate_code


def _build_unpack(_: Any, type_reference: Any, address: Any) -> Any:
    value_type = type_reference.instance_type

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_cast_address(context, builder, value_type, arguments[1]))

    return value_type(type_reference, types.intp), generate_code


_store_value = intrinsic(_build_store)
unpack_value = intrinsic(_build_unpack)
"""`(value_type, address)`: return the value of the `PackedValue` that has these attributes.

Its arrays are bare pointers, so the calling kernel must have `allocates=False`.
"""


@kernel(allocates=False)
def _pack_value(value: Any, address: int) -> None:
    _store_value(address, value)


# The numba type, the size in 8-byte words and the compiled `_pack_value`, by type fingerprint.
_layouts: dict[bytes, tuple[Any, int, Any]] = {}


class PackedValue:
    """`value` in the representation of compiled code. `address` is valid while this object lives.

    Attributes:
        value_type: The numba type of `value`.
        address: The location of the packed value.
    """

    def __init__(self, value: Any) -> None:
        fingerprint = compute_type_fingerprint((value,))
        if fingerprint not in _layouts:
            value_type, context = typeof(value), cpu_target.target_context
            word_count = context.get_abi_sizeof(context.get_value_type(value_type)) // 8 + 1
            pack = _pack_value.dispatcher.compile((value_type, types.intp))
            _layouts[fingerprint] = value_type, word_count, pack
        self.value_type, word_count, pack = _layouts[fingerprint]
        self._value, self._words = value, np.empty(word_count)
        self.address: int = self._words.ctypes.data
        pack(value, self.address)
