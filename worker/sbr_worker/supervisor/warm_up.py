"""Compiles kernels once, in a low-priority process, and loads them in idle workers."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_int
from tempfile import TemporaryFile

from filelock import FileLock

from sbr_core.compiler.cache import get_cache_directory
from sbr_core.compiler.decorators import kernel
from sbr_core.execution.runner import run_plan
from sbr_core.execution.warm_up import generate_warm_up_plans
from sbr_worker.supervisor.subprocesses import SPAWN, start_child_process

log = logging.getLogger("sbr.warm_up")

MAX_NICENESS = 19


@contextmanager
def compile_in_background(enabled: bool) -> Iterator[c_int]:
    """Compile if `enabled`. Yield a shared count of the warm-up plans whose kernels are cached."""
    compiled_count = SPAWN.RawValue(c_int)
    process = start_child_process(_compile_kernels, compiled_count) if enabled else None
    try:
        yield compiled_count
    finally:
        if process:
            process.kill()
            process.join()


def _compile_kernels(compiled_count: c_int) -> None:
    os.nice(MAX_NICENESS)
    with ExitStack() as stack:
        try:
            # Of several servers and workers with one cache, one compiles and the others load.
            stack.enter_context(FileLock(get_cache_directory() / "warm-up.lock"))
            TemporaryFile(dir=get_cache_directory()).close()
        except OSError as error:
            log.warning("kernel cache is not writable, so each worker compiles its own: %s", error)
            return
        for plan in generate_warm_up_plans():
            run_plan(plan)
            compiled_count.value += 1
    log.info("kernels ready")


def load_libraries() -> None:
    """Import what every job needs before the first claim, so that its first save comes early."""
    import scipy.linalg  # noqa: F401

    _initialize_numba()
    next(generate_warm_up_plans())


@kernel
def _initialize_numba() -> None:
    pass


class KernelLoader:
    """Loads only compiled plans, so that a new job waits for at most one cache load."""

    def __init__(self, compiled_count: c_int) -> None:
        self._compiled_count = compiled_count
        self._plans = generate_warm_up_plans()
        self._loaded_count = 0

    def load_next(self) -> None:
        if self._loaded_count < self._compiled_count.value:
            self._loaded_count += 1
            run_plan(next(self._plans))
