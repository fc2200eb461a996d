"""The library on two cores against one, and the cost of default checkpoints."""

from collections.abc import Iterator
from functools import partial

import sbr_core
from benchmarks.harness import (
    Comparison,
    build_catalog_spec,
    measure_compute_seconds,
    measure_interleaved,
    measure_wall_time,
)

MATRIX = build_catalog_spec("random_matrix", rows=3, columns=3)
LARGE_MATRIX = build_catalog_spec("random_matrix", rows=300, columns=300)
GARNET = build_catalog_spec("garnet", states=100)


def build_experiment(game: dict, name: str, steps: int, run_count: int) -> dict:
    return {"game": game, "algorithm": {"name": name, "steps": steps}, "runs": run_count}


def compare_cores() -> Iterator[Comparison]:
    tiny_sweep = {
        "experiment": build_experiment(MATRIX, "sbr", 100, 1),
        "grid": {"seed": range(200)},
    }
    for workload, function, spec, target in [
        ("128 runs of sbr", sbr_core.run, build_experiment(MATRIX, "sbr", 3 * 10**6, 128), 1.8),
        ("8 runs of minimax_q", sbr_core.run, build_experiment(GARNET, "minimax_q", 10**6, 8), 1.8),
        ("A sweep of 200 tiny jobs", sbr_core.run_sweep, tiny_sweep, 0.95),
    ]:
        two, one = measure_interleaved(
            *(partial(measure_wall_time, partial(function, spec, workers=n), 1) for n in (2, 1))
        )
        yield Comparison(f"{workload}, wall time with two workers", two, "One worker", one, target)


def compare_checkpoints() -> Iterator[Comparison]:
    for label, experiment in {
        "50,000 runs at 3x3": build_experiment(MATRIX, "sbr", 5000, 50_000),
        "256 runs at 300x300": build_experiment(LARGE_MATRIX, "sbr", 20_000, 256),
        "64 runs on 100 states": build_experiment(GARNET, "vi_sbr", 10**6, 64),
        "32 runs on soccer": build_experiment(build_catalog_spec("soccer"), "vi_sbr", 10**6, 32),
    }.items():
        yield Comparison(
            f"{label}, with default checkpoints",
            measure_compute_seconds(experiment),
            "One checkpoint",
            measure_compute_seconds(experiment | {"checkpoints": 1}),
            0.8,
        )


def run_comparisons() -> Iterator[Comparison]:
    yield from compare_cores()
    yield from compare_checkpoints()
