"""The general-sum solvers and dynamics, against HiGHS, SciPy, JAX, NumPy and numba loops."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from benchmarks import dynamics_peers as peers
from benchmarks.harness import Comparison, measure_compute_seconds, measure_min_time
from tests.reference import general_sum as reference

TARGET = 2
GAME_COUNT = 3
STEPS_BY_SHAPE = {(3, 3): 100_000, (5, 5, 5): 20_000, (100, 100): 5000, (1000, 1000): 200}
# The steps are small enough that no run converges early.
DYNAMICS = {
    "replicator": (reference.take_replicator_step, {"stepsize": 0.01, "mutation": 0.01}),
    "magnetic_mirror_descent": (reference.take_magnetic_step, {"temperature": 0.01, "eta": 0.001}),
}
ALPHA, POPULATION_SIZE = 0.2, 50


def measure_algorithm(payoffs: np.ndarray, name: str, **parameters: Any) -> float:
    algorithm = {"name": name, **parameters}
    experiment = {"game": reference.build_spec(payoffs), "algorithm": algorithm, "checkpoints": 1}
    return measure_compute_seconds(experiment)


def measure_once(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    return measure_min_time(partial(function, *arguments, **keywords), 1, warm_up=False)


def format_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def compare_correlated(shape: tuple[int, ...], objective: str, coarse: bool) -> Comparison:
    """The peer's time excludes building its constraint matrix."""
    sbr_seconds = peer_seconds = 0.0
    for seed in range(GAME_COUNT):
        payoffs = reference.draw_payoffs(shape, seed)
        rows = csr_array(reference.build_incentive_rows(payoffs, coarse))
        sbr_seconds += measure_algorithm(payoffs, "correlated", objective=objective, coarse=coarse)
        if objective == "max_entropy":
            peer_seconds += measure_once(reference.solve_max_entropy, rows)
        else:
            solve = partial(reference.solve_max_welfare, rows, payoffs.sum(axis=0).ravel())
            peer_seconds += min(
                measure_once(solve, method="highs-ds", options={"presolve": presolve})
                for presolve in (False, True)
            )
    workload = f"`correlated`, {'coarse, ' * coarse}{objective}, {format_shape(shape)}"
    peer = "SciPy L-BFGS-B on the dual" if objective == "max_entropy" else "HiGHS dual simplex"
    return Comparison(workload, sbr_seconds / GAME_COUNT, peer, peer_seconds / GAME_COUNT, TARGET)


def compare_ratings(size: int) -> Comparison:
    """The peer is told the game's value, which is 0."""
    table = reference.draw_payoffs((size, size), 0)[0]
    table -= table.T
    sbr_seconds = measure_algorithm(np.array([table, -table]), "minimax", selection="max_entropy")
    peer_seconds = sum(
        measure_once(reference.solve_max_entropy, rows) for rows in (-table.T, table)
    )
    workload = f"`minimax`, max_entropy, {size}x{size}"
    return Comparison(workload, sbr_seconds, "SciPy L-BFGS-B on the dual", peer_seconds, TARGET)


def solve_by_bicgstab(chain: np.ndarray) -> np.ndarray:
    """Return the stationary distribution of the sparse `chain`, with a small absolute residual."""
    inflows, size = csr_array(chain).T, len(chain)
    system = LinearOperator(chain.shape, lambda x: x - inflows @ x + x.sum() / size, dtype=float)
    return bicgstab(system, np.full(size, 1 / size), rtol=1e-10)[0]


def compare_alpha_rank(shape: tuple[int, ...]) -> Comparison:
    """The intensity is low, because the peers are inaccurate on slowly mixing chains."""
    payoffs = reference.draw_payoffs(shape, 0)
    build_chain = partial(reference.build_alpha_rank_chain, payoffs, ALPHA, POPULATION_SIZE)
    peer_seconds, peer = min(
        (
            measure_min_time(lambda: reference.solve_stationary_distribution(build_chain())),
            "NumPy `solve`",
        ),
        (measure_min_time(lambda: solve_by_bicgstab(build_chain())), "SciPy's sparse BiCGSTAB"),
    )
    sbr_seconds = measure_algorithm(
        payoffs, "alpha_rank", alpha=ALPHA, population_size=POPULATION_SIZE
    )
    return Comparison(
        f"`alpha_rank`, {format_shape(shape)}", sbr_seconds, peer, peer_seconds, TARGET
    )


def compare_dynamics(name: str, shape: tuple[int, ...], step_count: int) -> Comparison:
    take_step, parameters = DYNAMICS[name]
    payoffs = reference.draw_payoffs(shape, 0)
    start, peer_step_count = [np.full(count, 1 / count) for count in shape], step_count // 4

    def take_array_step(xp: Any, tables: Any, policies: Any) -> Any:
        return take_step(
            tables, policies, **parameters, **({} if name == "replicator" else {"xp": xp})
        )

    timers = peers.build_array_timers(take_array_step, list(payoffs), start, peer_step_count)
    if len(shape) == 2:
        run_loop = partial(getattr(peers, f"run_{name}"), payoffs, peer_step_count, **parameters)
        timers["A numba loop"] = peers.build_timer(run_loop, peer_step_count)
    return peers.compare_steps(
        f"`{name}`, {format_shape(shape)}",
        lambda: measure_algorithm(payoffs, name, steps=step_count, **parameters) / step_count,
        timers,
    )


def run_comparisons() -> Iterator[Comparison]:
    for shape in (5, 5), (30, 30), (60, 60), (8, 8, 8):
        yield compare_correlated(shape, "max_welfare", coarse=False)
    yield compare_correlated((30, 30), "max_welfare", coarse=True)
    for shape in (5, 5), (15, 15):
        yield compare_correlated(shape, "max_entropy", coarse=False)
    yield from map(compare_ratings, (10, 200))
    yield from map(compare_alpha_rank, [(5, 5), (30, 30)])
    for name in DYNAMICS:
        for shape, step_count in STEPS_BY_SHAPE.items():
            yield compare_dynamics(name, shape, step_count)
