"""Time per step of `dsbr` and `omwu`, against the fastest of JAX, NumPy and a numba loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import dynamics_peers as peers
from benchmarks.harness import Comparison, measure_compute_seconds

TEMPERATURE, BETA, ETA = 0.1, 0.01, 0.5
STEPS_BY_SIZE = {3: 1_000_000, 10: 500_000, 100: 50_000, 1000: 2000}


def normalize_weights(weights):
    return weights / weights.sum()


def take_dsbr_step(xp, payoffs, state):
    """At `TEMPERATURE`, the softmax needs no shift."""
    row, column = state
    return (
        row + BETA * (normalize_weights(xp.exp(payoffs @ column / TEMPERATURE)) - row),
        column + BETA * (normalize_weights(xp.exp(row @ payoffs / -TEMPERATURE)) - column),
    )


def take_omwu_step(xp, payoffs, state):
    row, column, previous_row_payoffs, previous_column_payoffs = state
    row_payoffs, column_payoffs = payoffs @ column, row @ payoffs
    return (
        normalize_weights(row * xp.exp(ETA * (2 * row_payoffs - previous_row_payoffs))),
        normalize_weights(column * xp.exp(ETA * (previous_column_payoffs - 2 * column_payoffs))),
        row_payoffs,
        column_payoffs,
    )


DYNAMICS = {
    "dsbr": (
        {"temperature": TEMPERATURE, "stepsize": {"kind": "constant", "beta": BETA}},
        take_dsbr_step,
        2,
        lambda payoffs, step_count: peers.run_dsbr(payoffs, step_count, TEMPERATURE, BETA),
    ),
    "omwu": ({"eta": ETA}, take_omwu_step, 4, partial(peers.run_omwu, eta=ETA)),
}
"""sbr's parameters, the array peers' step and their state's length, and the numba peer."""


def compare_dynamics(name: str, size: int, step_count: int) -> Comparison:
    parameters, take_step, array_count, run_numba_loop = DYNAMICS[name]
    payoffs = np.random.default_rng(size).uniform(-1, 1, (size, size))
    experiment = {
        "game": {"kind": "matrix", "payoffs": payoffs},
        "algorithm": {"name": name, "steps": step_count, **parameters},
    }
    state, peer_step_count = (np.full(size, 1 / size),) * array_count, step_count // 10
    timers = peers.build_array_timers(take_step, payoffs, state, peer_step_count)
    timers["A numba loop"] = peers.build_timer(
        partial(run_numba_loop, payoffs, peer_step_count), peer_step_count
    )
    return peers.compare_steps(
        f"`{name}`, {size}x{size}", lambda: measure_compute_seconds(experiment) / step_count, timers
    )


def run_comparisons() -> Iterator[Comparison]:
    for name in DYNAMICS:
        for size, step_count in STEPS_BY_SIZE.items():
            yield compare_dynamics(name, size, step_count)
