"""Hashes everything that determines a compiled function's machine code.

The hash is computed from the objects in memory, not from source files, so it does not depend on
where or how a function was defined. A dependency that cannot be hashed, such as a function whose
implementation is registered with `numba.extending.overload`, makes the kernel uncacheable.
The hash does not detect extensions that change how numba compiles NumPy or the standard library.
"""

import builtins
import hashlib
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite
import numba
import numpy as np
from numba import types

from sbr_core.compiler import (
    lane_types,
    lanes,
    lowering,
    numba_internals,
    packing,
    pointer_lowering,
)
from sbr_core.compiler.bytecode import Reference, normalize_code, normalize_source

_LITERAL_TYPES = {type(None), type(...), bool, int, float, complex, str, bytes, slice, range}
# numba implements these packages' functions, so a name and the versions identify the code.
_VERSIONED_PACKAGES = sys.stdlib_module_names | {"numpy", "numba"}
_UNBOUND = object()
_TYPES_IDENTIFIED_BY_NAME = (
    types.Array,
    types.Boolean,
    types.NoneType,
    types.Number,
    types.NumPyRandomGeneratorType,
    types.StringLiteral,
    types.UnicodeType,
)


# Read on import, so that an upgrade under a running process cannot mislabel its code.
_LOWERING_SOURCES = [
    inspect.getsource(module) for module in (lane_types, lowering, pointer_lowering)
]
_PACKING_SOURCE = inspect.getsource(packing)
_digests_by_function: WeakKeyDictionary[FunctionType, set[str]] = WeakKeyDictionary()


class DependencyHasher:
    """Traverses the dependencies of one kernel, and resolves the lazy imports among them.

    Attributes:
        unsupported: A description of each dependency that the hash does not cover.
        tuple_classes: The named tuple classes among the dependencies, in traversal order.
    """

    def __init__(self) -> None:
        self.unsupported: list[str] = []
        self.tuple_classes: list[type] = []
        self._digests: dict[FunctionType, str] = {}

    def compute_key(self, compiled: Any, signature_types: Iterable[Any], target: object) -> str:
        """Return the cache key of `compiled` for `signature_types` on the processor `target`."""
        descriptions = [self.hash_function(compiled), self._describe(tuple(signature_types))]
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        return _hash_text(repr((versions, target, descriptions)))

    def hash_function(self, compiled: Any) -> str:
        """Return the digest of `compiled`, a decorated function or a numba dispatcher."""
        function = compiled.py_func
        if function in self._digests:
            return self._digests[function]
        self._digests[function] = f"recursive call of {function.__qualname__}"
        descriptions = [
            self._describe_code(function.__code__, function),
            self._describe(function.__defaults__),
            self._describe(function.__kwdefaults__),
            self._describe(compiled.targetoptions),
            self._describe(numba_internals.get_declared_types(compiled)),
        ]
        digest = self._digests[function] = _hash_text(repr(descriptions))
        # numba reuses the code that it compiled earlier in this process, with the earlier values.
        history = _digests_by_function.setdefault(function, set())
        history.add(digest)
        if len(history) > 1:
            self.unsupported.append(f"{function.__qualname__}, whose globals changed after use")
        return digest

    def _describe_code(self, code: CodeType, function: FunctionType) -> object:
        text, constants, references = normalize_code(code)
        return (
            text,
            [
                self._describe_code(constant, function)
                if isinstance(constant, CodeType)
                else self._describe(constant)
                for constant in constants
            ],
            [self._describe(_resolve_reference(reference, function)) for reference in references],
        )

    def _describe(self, value: Any) -> object:
        """Return an object whose `repr` identifies `value` in every process."""
        if type(value) in _LITERAL_TYPES or isinstance(value, np.dtype):
            return repr(value)
        if isinstance(value, tuple):
            return self._describe(type(value)), [self._describe(item) for item in value]
        if isinstance(value, dict):
            return {name: self._describe(value[name]) for name in sorted(value)}
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if isinstance(value, np.ndarray | np.generic):
            layout = (type(value).__name__, repr(value.dtype), value.shape, value.strides)
            return layout, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Enum):
            return self._describe(type(value)), value.name
        if isinstance(value, types.Type):
            return self._describe_numba_type(value)
        if isinstance(getattr(value, "py_func", None), FunctionType):
            return self.hash_function(value)
        return self._describe_named_object(value)

    def _describe_named_object(self, value: Any) -> object:
        if isinstance(value, ModuleType) and _is_versioned(value.__name__):
            return value.__name__
        module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
        if _is_named_tuple_class(value):
            self.tuple_classes.append(value)
            return module, value.__qualname__, value._fields, self._describe(value._field_defaults)
        if module == packing.__name__:
            return name, normalize_source(_PACKING_SOURCE)
        if _is_importable(value):
            if module == lanes.__name__:
                return name, _hash_lowering()
            if isinstance(value, EnumType):
                members: Iterable[Enum] = value
                return module, name, self._describe({item.name: item.value for item in members})
            is_exception = isinstance(value, type) and issubclass(value, BaseException)
            if is_exception or _is_versioned(module):
                return module, name
        self.unsupported.append(repr(value))
        return None

    def _describe_numba_type(self, numba_type: Any) -> object:
        if isinstance(numba_type, types.BaseTuple):
            tuple_class = getattr(numba_type, "instance_class", tuple)
            return self._describe(tuple_class), self._describe(tuple(numba_type))
        if isinstance(numba_type, types.Omitted):
            return "omitted", self._describe(numba_type.value)
        if isinstance(numba_type, types.Optional):
            return "optional", self._describe(numba_type.type)
        if isinstance(numba_type, types.List | types.ListType):
            return str(numba_type), self._describe(numba_type.dtype)
        if not isinstance(numba_type, _TYPES_IDENTIFIED_BY_NAME):
            self.unsupported.append(f"the type {numba_type}")
        return str(numba_type)


def has_unimportable_class(numba_type: Any) -> bool:
    """Return whether `numba_type` contains a named tuple class that pickle copies by value."""
    if isinstance(numba_type, types.BaseTuple):
        tuple_class = getattr(numba_type, "instance_class", tuple)
        return not _is_importable(tuple_class) or any(map(has_unimportable_class, numba_type))
    element_type = getattr(numba_type, "dtype", None) or getattr(numba_type, "type", None)
    return isinstance(element_type, types.Type) and has_unimportable_class(element_type)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _hash_lowering() -> str:
    """Return the digest of the code generators of `lanes`, and of the numbers that they import."""
    numbers = [value for value in vars(lowering).values() if type(value) in (int, float)]
    return _hash_text(repr((*map(normalize_source, _LOWERING_SOURCES), numbers)))


def _resolve_reference(reference: Reference, function: FunctionType) -> object:
    """Return the value that numba reads for `reference` in `function` or its nested functions."""
    name = reference.name
    value: object = None
    if reference.is_global:
        value = function.__globals__.get(name, vars(builtins).get(name))
        if isinstance(value, LazyImportType):
            # numba reads the dictionary directly, which does not trigger the import.
            value = function.__globals__[name] = value.resolve()
        elif name not in function.__globals__ and name not in vars(builtins):
            return _UNBOUND
    elif function.__closure__ and name in function.__code__.co_freevars:
        value = _UNBOUND
        with suppress(ValueError):
            value = function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    for attribute in reference.attributes:
        if not isinstance(value, ModuleType) or not hasattr(value, attribute):
            break
        value = getattr(value, attribute)
    return value


def _is_named_tuple_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def _is_importable(value: object) -> bool:
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is value


def _is_versioned(module: str) -> bool:
    return module.partition(".")[0] in _VERSIONED_PACKAGES
