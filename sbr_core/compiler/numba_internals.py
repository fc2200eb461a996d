"""Every use of numba's private API, apart from `inlining` and the attributes of `Compiled`.

`tests/core/compiler/test_numba_internals.py` checks each use. Run it before raising numba's upper
bound in `pyproject.toml`.
"""

import io
import pickle
from typing import Any

import numba
from numba.core import sigutils
from numba.core.compiler import CompileResult
from numba.core.serialize import NumbaPickler

# The settings in `numba.config` that change the generated code.
CODE_GENERATION_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_NRT",
    "EXTEND_VARIABLE_LIFETIMES",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def translate_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` for `numba.njit`, with `allocates` as its reference counting switch."""
    return {"_nrt" if name == "allocates" else name: value for name, value in options.items()}


def compute_type_fingerprint(arguments: tuple[Any, ...]) -> bytes:
    """Return bytes that identify the types of `arguments`, much faster than `numba.typeof`."""
    fingerprint: bytes = numba._dispatcher.compute_fingerprint(arguments)
    return fingerprint


def install_cache(dispatcher: Any, cache: object) -> None:
    """Make `dispatcher` call `cache.load_overload` before compiling and `save_overload` after."""
    dispatcher._cache = cache


def list_signature_types(signature: Any) -> tuple[Any, ...]:
    """Return the return type of `signature`, or None if it has none, then its argument types."""
    argument_types, return_type = sigutils.normalize_signature(signature)
    return return_type, *argument_types


def get_declared_types(compiled: Any) -> tuple[Any, ...]:
    """Return the local variable types and signatures that `compiled` declared to `numba.njit`."""
    signatures = [] if getattr(compiled, "_can_compile", True) else compiled.nopython_signatures
    return getattr(compiled, "locals", {}), *map(list_signature_types, signatures)


def describe_target(context: Any) -> tuple[object, ...]:
    """Return the platform, processor model, processor features and settings of `context`."""
    settings = [repr(getattr(numba.config, name)) for name in CODE_GENERATION_SETTINGS]
    return *context.codegen().magic_tuple(), *settings


def is_relocatable(result: Any) -> bool:
    """Return whether the compile result `result` is free of this process's memory addresses."""
    return not (result.library.has_dynamic_globals or result.lifted)


def serialize_result(result: Any, classes: list[type]) -> bytes:
    """Serialize the compile result `result`, storing each of `classes` as its index."""
    indices = {id(class_): index for index, class_ in enumerate(classes)}
    buffer = io.BytesIO()
    pickler = NumbaPickler(buffer, protocol=pickle.HIGHEST_PROTOCOL)
    pickler.persistent_id = lambda value: indices.get(id(value))
    pickler.dump(result._reduce())
    return buffer.getvalue()


def deserialize_result(payload: bytes, classes: list[type], context: Any) -> Any:
    """Load `payload` from `serialize_result` into `context`, given this process's `classes`."""
    context.refresh()
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    unpickler.persistent_load = classes.__getitem__  # type: ignore[method-assign]
    return CompileResult._rebuild(context, *unpickler.load())
