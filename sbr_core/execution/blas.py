"""Limits BLAS to one thread, because the last bits of its results depend on the thread count."""

import threading
from functools import cache
from typing import Any

lazy from threadpoolctl import OpenBLASController, ThreadpoolController


class _ThreadState(threading.local):
    depth = 0


class SharedBlasLimit:
    """A context manager for any number of threads. The last to exit restores the setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread_state = _ThreadState()
        self._holder_count = 0
        self._original_counts: list[int] = []

    def __enter__(self) -> None:
        if not self._thread_state.depth:
            with self._lock:
                if not self._holder_count:
                    self._original_counts = [library.num_threads for library in _get_libraries()]
                # Every thread sets it, because some libraries have a setting for each thread.
                _set_thread_counts([1] * len(self._original_counts))
                self._holder_count += 1
        self._thread_state.depth += 1

    def __exit__(self, *_: object) -> None:
        self._thread_state.depth -= 1
        if not self._thread_state.depth:
            with self._lock:
                self._holder_count -= 1
                if not self._holder_count:
                    _set_thread_counts(self._original_counts)


def _set_thread_counts(counts: list[int]) -> None:
    # threadpoolctl ignores every thread but the first to set OpenBLAS's count, until it is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(_get_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


@cache
def _get_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (the controller finds only libraries that are loaded)

    return ThreadpoolController().select(user_api="blas").lib_controllers


SINGLE_THREADED_BLAS = SharedBlasLimit()
