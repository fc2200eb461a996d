"""Timing utilities. A topic is a module whose `run_comparisons()` yields `Comparison` rows."""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import sbr_core


class Comparison(NamedTuple):
    """The times of sbr and of a baseline on one workload, measured in the same run."""

    workload: str
    sbr_seconds: float
    baseline: str
    baseline_seconds: float
    target: float | None = None
    """The minimum acceptable `ratio`."""

    @property
    def ratio(self) -> float:
        return self.baseline_seconds / self.sbr_seconds

    @property
    def is_below_target(self) -> bool:
        return self.target is not None and self.ratio < self.target


def measure_min_time(
    function: Callable[[], object],
    repeat_count: int = 3,
    *,
    warm_up: bool = True,
    clock: Callable[[], float] = time.process_time,
) -> float:
    """Return the minimum of `repeat_count` timings of `function`, in seconds.

    If `warm_up`, an untimed call first compiles kernels and fills caches. The default `clock` is
    this process's CPU time.
    """
    if warm_up:
        function()
    timings = []
    for _ in range(repeat_count):
        started = clock()
        function()
        timings.append(clock() - started)
    return min(timings)


measure_wall_time = partial(measure_min_time, clock=time.perf_counter)


def build_catalog_spec(name: str, **params: Any) -> dict[str, Any]:
    """Return the spec of the catalog game `name` with the parameters `params`."""
    return {"kind": "catalog", "name": name, "params": params}


def measure_compute_seconds(experiment: dict[str, Any]) -> float:
    """Return the minimum `compute_seconds` of three runs of `experiment` in this process."""
    return min(sbr_core.run(experiment).compute_seconds for _ in range(3))


def measure_interleaved(*timers: Callable[[], Any], round_count: int = 3) -> list[Any]:
    """Return each of `timers`' minimum over `round_count` rounds, interleaved to cancel drift."""
    timings = [[timer() for timer in timers] for _ in range(round_count)]
    return list(map(min, zip(*timings, strict=True)))


def get_peak_memory() -> int:
    """Return the peak resident bytes of this process or of any child that it has waited for."""
    unit = 1 if sys.platform == "darwin" else 1024
    scopes = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return unit * max(resource.getrusage(scope).ru_maxrss for scope in scopes)
