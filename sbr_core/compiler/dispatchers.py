"""Builds numba dispatchers. Importing this module imports numba and registers the lane types."""

from types import FunctionType
from typing import Any

import numba
from numba.core import event

from sbr_core.compiler import clock, lowering, numba_internals, pointer_lowering  # noqa: F401
from sbr_core.compiler.cache import KernelCache
from sbr_core.compiler.cache_key import DependencyHasher
from sbr_core.compiler.inlining import InlineDispatcher


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Excludes the time spent compiling or loading code from the clock."""

    def on_start(self, _: Any) -> None:
        clock.pause_clock()

    def on_end(self, _: Any) -> None:
        clock.resume_clock()


event.register("numba:compiler_lock", _CompilationListener())


def build_dispatcher(compiled: Any, is_cached: bool) -> Any:
    """Return a dispatcher for the decorated function `compiled`, with a cache if `is_cached`."""
    function = _copy_function(compiled.py_func)
    options = numba_internals.translate_options(compiled.targetoptions)
    if not is_cached:
        # Functions from one factory share a name, but must not share symbols in cached kernels.
        function.__qualname__ += f"_{DependencyHasher().hash_function(compiled)[:16]}"
        return InlineDispatcher(function, options)
    dispatcher = numba.njit(function, **options)
    numba_internals.install_cache(dispatcher, KernelCache(compiled, function))
    return dispatcher


def compile_entry_point(
    dispatcher: Any, arguments: tuple[Any, ...], entry_points: dict[bytes, Any]
) -> Any:
    """Return the code of `dispatcher` for the types of `arguments`, memoized in `entry_points`."""
    fingerprint = numba_internals.compute_type_fingerprint(arguments)
    if fingerprint not in entry_points:
        entry_points[fingerprint] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return entry_points[fingerprint]


def get_numba_type(dispatcher: Any) -> Any:
    """Return the type that `dispatcher` has as a value in compiled code."""
    return numba.typeof(dispatcher)


def _copy_function(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )
    # numba imports this module when it loads cached code, and the original may not be importable.
    copy.__module__ = __name__
    return copy
