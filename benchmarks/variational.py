"""`vpg` and `flow_equilibrium` against plain NumPy, and scaling with graph size.

sbr's times cover whole jobs with the default checkpoints. The NumPy versions record no metrics.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sbr_core
from benchmarks.harness import (
    Comparison,
    build_catalog_spec,
    measure_compute_seconds,
    measure_interleaved,
    measure_min_time,
)
from tests.reference import variational as reference
from tests.reference.experiments import plan_experiment

NUMPY = "NumPy transcription"
TEMPERATURES_BY_GAME = {"coordination": 0.2, "stag_hunt": 0.2, "skewed_pennies": 0.05}
TEMPERATURES_BY_GAME |= {"congestion": 0.2, "team": 0.2}
MODES = ["plain", "conditioned"]


def run_comparisons() -> Iterator[Comparison]:
    for mode in MODES:
        for name, temperature in TEMPERATURES_BY_GAME.items():
            yield _compare_vpg(name, build_catalog_spec(name), temperature, mode, 5000, target=10)
        garnet = build_catalog_spec("garnet", states=1000, actions=3)
        yield _compare_vpg("1,000 states of 3x3", garnet, 0.2, mode, 20, target=2)
        matrix = build_catalog_spec("random_matrix", rows=300, columns=300)
        yield _compare_vpg("300x300", matrix, 0.2, mode, 100, target=2)

    grid = reference.build_grid_graph(3, lambda x, y: [1 + x * y, 1 + (3 - x) * y])
    numpy_seconds = measure_min_time(partial(reference.Graph(grid).iterate_fixed_point, 1.0))
    yield Comparison(
        "flow_equilibrium, grid", measure_compute_seconds({"game": grid}), NUMPY, numpy_seconds, 10
    )
    yield _compare_graph_sizes("a grid", _build_grid)
    yield _compare_graph_sizes("a chain", _build_chain)
    yield _compare_graph_sizes("a chain into one wide node", _build_chain_with_wide_node)


def _compare_vpg(
    label: str, game: dict[str, Any], temperature: float, mode: str, step_count: int, target: float
) -> Comparison:
    algorithm = {"name": "vpg", "temperature": temperature, "mode": mode, "steps": step_count}
    tables = reference.DenseTables(plan_experiment(game).game)
    run_reference = partial(reference.run_vpg, tables, temperature, mode, step_count)
    sbr_seconds, numpy_seconds = measure_interleaved(
        partial(measure_compute_seconds, {"game": game, "algorithm": algorithm}),
        partial(measure_min_time, run_reference, warm_up=False),
    )
    return Comparison(f"vpg, {mode}, {label}", sbr_seconds, NUMPY, numpy_seconds, target)


def _compare_graph_sizes(label: str, build_graph: Callable[[int], dict[str, Any]]) -> Comparison:
    """Time `build_graph`'s games of 10,000 and 100,000 nodes, from the spec to the result."""
    small, large = ({"game": build_graph(node_count)} for node_count in (10_000, 100_000))
    if _measure_peak_bytes(large) > 15 * _measure_peak_bytes(small):
        raise AssertionError(f"memory grows faster than the edges of {label}")
    return Comparison(
        f"flow_equilibrium, {label}, 100,000 nodes",
        measure_min_time(partial(_solve, large), 2, warm_up=False),
        "10 times 10,000 nodes",
        10 * measure_min_time(partial(_solve, small), 2, warm_up=False),
        0.5,
    )


def _solve(experiment: dict[str, Any]) -> None:
    if not sbr_core.run(experiment | {"checkpoints": 10}).summary["converged"]:
        raise AssertionError("flow_equilibrium did not converge")


def _measure_peak_bytes(experiment: dict[str, Any]) -> int:
    tracemalloc.start()
    _solve(experiment | {"keep_policies": False})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _build_grid(node_count: int) -> dict[str, Any]:
    move_count = round((3 * node_count) ** (1 / 3)) - 1
    return reference.build_grid_graph(
        move_count, lambda x, y: [1 + x * y, 1 + (move_count - x) * y]
    )


def _build_chain(node_count: int) -> dict[str, Any]:
    decision_nodes = {
        str(index): {"next": [[str(index + 1)] * 2] * 2} for index in range(node_count)
    }
    decision_nodes[str(node_count)] = {"next": [["a", "b"], ["b", "b"]]}
    terminal_nodes = {"a": {"rewards": [3, 1]}, "b": {"rewards": [1, 2]}}
    return {"kind": "graph", "root": "0", "nodes": decision_nodes | terminal_nodes}


def _build_chain_with_wide_node(node_count: int) -> dict[str, Any]:
    half = node_count // 2
    decision_nodes = {str(index): {"next": [str(index + 1)]} for index in range(half)}
    terminal_nodes = {f"end{index}": {"rewards": [1 + index % 7]} for index in range(half)}
    return {
        "kind": "graph",
        "root": "0",
        "nodes": decision_nodes | {str(half): {"next": [*terminal_nodes]}} | terminal_nodes,
    }
