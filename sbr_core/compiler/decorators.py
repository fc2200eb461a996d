"""Decorators for compiled functions. numba is not imported until a kernel is called.

`fastmath` is never enabled: reassociation would make a run's result depend on its lane.
A kernel is cached on disk unless it takes a function as an argument, or depends on an object that
`cache_key` cannot hash.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from importlib import import_module
from typing import Any, Protocol, overload

from sbr_core.compiler import clock

_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class Compiled[**P, R]:
    """A proxy that creates its numba dispatcher on first use, from Python or from compiled code.

    numba reads `_numba_type_` to type the proxy, and `py_func` and `targetoptions` to inline it.
    """

    def __init__(self, function: Callable[P, R], *, is_cached: bool, **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.targetoptions = _COMMON_OPTIONS | options
        self._is_cached = is_cached
        self._entry_points: dict[bytes, Callable[..., R]] = {}

    @cached_property
    def dispatcher(self) -> Any:
        return _import_dispatchers().build_dispatcher(self, self._is_cached)

    @property
    def _numba_type_(self) -> Any:
        return _import_dispatchers().get_numba_type(self.dispatcher)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.dispatcher(*args, **kwargs)
        return result

    def bind(self, *leading_arguments: Any) -> Callable[..., R]:
        """Return this kernel with `leading_arguments` fixed. The other arguments must be integers.

        Overload resolution runs once, because with named tuples it takes about 90% of a call.
        """
        entry_point = None

        def call_kernel(*integers: int) -> R:
            nonlocal entry_point
            entry_point = entry_point or _import_dispatchers().compile_entry_point(
                self.dispatcher, (*leading_arguments, *integers), self._entry_points
            )
            result: R = entry_point(*leading_arguments, *integers)
            return result

        return call_kernel


class _Decorator(Protocol):
    def __call__[**P, R](self, function: Callable[P, R], /) -> Compiled[P, R]: ...


@overload
def kernel[**P, R](function: Callable[P, R], /) -> Compiled[P, R]: ...
@overload
def kernel(*, allocates: bool) -> _Decorator: ...
def kernel(function: Any = None, /, *, allocates: bool = True) -> Any:
    """Compile `function` for calls from Python. It is cached on disk and releases the GIL.

    Pass `allocates=False` if it neither creates nor returns arrays, to omit reference counting.
    """
    decorate = partial(Compiled, is_cached=True, nogil=True, allocates=allocates)
    return decorate(function) if function else decorate


@overload
def inline_function[**P, R](function: Callable[P, R], /) -> Compiled[P, R]: ...
@overload
def inline_function(*, allocates: bool) -> _Decorator: ...
def inline_function(function: Any = None, /, *, allocates: bool = True) -> Any:
    """Compile `function` for calls from compiled code only. LLVM inlines it into each caller.

    Constant arguments do not have literal types, and an exception's arguments must be constants.
    Pass `allocates=False` if it neither creates nor returns arrays, to omit reference counting.
    """
    decorate = partial(
        Compiled, is_cached=False, forceinline=True, no_cpython_wrapper=True, allocates=allocates
    )
    return decorate(function) if function else decorate


def ir_inline_function[**P, R](function: Callable[P, R]) -> Compiled[P, R]:
    """Inline `function` into each caller's numba IR, before type inference.

    A function that is the entire body of its caller is then compiled once instead of twice.
    """
    return Compiled(function, is_cached=False, inline="always")


@cache
def _import_dispatchers() -> Any:
    """Import numba, and count the import as compilation time."""
    clock.pause_clock()
    try:
        return import_module("sbr_core.compiler.dispatchers")
    finally:
        clock.resume_clock()
