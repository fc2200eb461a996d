"""Full-information dynamics as a rival would write them: JAX, NumPy, and fused numba loops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numba
import numpy as np

from benchmarks.harness import Comparison, measure_interleaved, measure_min_time

jax.config.update("jax_enable_x64", True)

MAX_NUMPY_STEPS = 200
MAX_UNROLLED_PAYOFFS = 1000
compile_loop = numba.njit(fastmath=True, error_model="numpy")
compile_inline = numba.njit(fastmath=True, error_model="numpy", inline="always")

type Timers = dict[str, Callable[[], float]]
"""For each peer, a function that measures its seconds per step."""


def build_timer(run_loop: Callable[[], Any], step_count: int) -> Callable[[], float]:
    """Compile `run_loop`, which takes `step_count` steps, and return its timer."""
    jax.block_until_ready(run_loop())
    return lambda: (
        measure_min_time(lambda: jax.block_until_ready(run_loop()), 2, warm_up=False) / step_count
    )


def build_array_timers(
    take_step: Callable[..., Any], tables: Any, state: Any, step_count: int
) -> Timers:
    """Return timers of `take_step(xp, tables, state)` in NumPy, and in JAX with two unrollings."""

    def run_numpy_loop(current: Any = state) -> None:
        for _ in range(numpy_step_count):
            current = take_step(np, tables, current)

    @partial(jax.jit, static_argnums=0)
    def run_jax_loop(unroll: int, tables: Any, state: Any) -> Any:
        return jax.lax.fori_loop(
            0,
            step_count,
            lambda _, current: take_step(jax.numpy, tables, current),
            state,
            unroll=unroll,
        )

    numpy_step_count, device_tables = min(step_count, MAX_NUMPY_STEPS), jax.device_put(tables)
    timers = {"NumPy": build_timer(run_numpy_loop, numpy_step_count)}
    for unroll in (1, 4) if np.size(tables) <= MAX_UNROLLED_PAYOFFS else (1,):
        name = "JAX" if unroll == 1 else "JAX, unrolled"
        timers[name] = build_timer(partial(run_jax_loop, unroll, device_tables, state), step_count)
    return timers


def compare_steps(workload: str, measure_sbr: Callable[[], float], timers: Timers) -> Comparison:
    """Compare the seconds per step of `measure_sbr` with those of the fastest of `timers`."""
    sbr_seconds, *seconds = measure_interleaved(measure_sbr, *timers.values(), round_count=2)
    peer_seconds, peer = min(zip(seconds, timers, strict=True))
    return Comparison(f"{workload}, per step", sbr_seconds, peer, peer_seconds, 2)


@compile_inline
def multiply_both(row_table, column_table, row, column, row_payoffs, column_payoffs):
    """Compute both players' payoffs in one pass, which reads a shared table from memory once."""
    column_payoffs[:] = 0.0
    for i in range(len(row)):
        total, weight = 0.0, row[i]
        for j in range(len(column)):
            total += row_table[i, j] * column[j]
            column_payoffs[j] += column_table[i, j] * weight
        row_payoffs[i] = total


@compile_inline
def step_toward_softmax(policy, payoffs, scale, beta):
    total = 0.0
    for action in range(len(policy)):
        payoffs[action] = np.exp(scale * payoffs[action])
        total += payoffs[action]
    for action in range(len(policy)):
        policy[action] += beta * (payoffs[action] / total - policy[action])


@compile_inline
def step_optimistically(policy, payoffs, previous, eta):
    total = 0.0
    for action in range(len(policy)):
        # The floor avoids subnormal numbers, which are slow.
        policy[action] = max(policy[action], 1e-200) * np.exp(
            eta * (2 * payoffs[action] - previous[action])
        )
        previous[action] = payoffs[action]
        total += policy[action]
    for action in range(len(policy)):
        policy[action] /= total


@compile_loop
def run_dsbr(table, step_count, temperature, beta):
    """The `table` is square, here and below."""
    row, column = np.full(len(table), 1 / len(table)), np.full(len(table), 1 / len(table))
    row_payoffs, column_payoffs = np.zeros(len(table)), np.zeros(len(table))
    for _ in range(step_count):
        multiply_both(table, table, row, column, row_payoffs, column_payoffs)
        step_toward_softmax(row, row_payoffs, 1 / temperature, beta)
        step_toward_softmax(column, column_payoffs, -1 / temperature, beta)
    return row


@compile_loop
def run_omwu(table, step_count, eta):
    row, column = np.full(len(table), 1 / len(table)), np.full(len(table), 1 / len(table))
    row_payoffs, column_payoffs = np.zeros(len(table)), np.zeros(len(table))
    row_previous, column_previous = np.zeros(len(table)), np.zeros(len(table))
    for _ in range(step_count):
        multiply_both(table, table, row, column, row_payoffs, column_payoffs)
        step_optimistically(row, row_payoffs, row_previous, eta)
        step_optimistically(column, column_payoffs, column_previous, -eta)
    return row


@compile_loop
def run_magnetic_mirror_descent(tables, step_count, temperature, eta):
    size = tables.shape[1]
    policies, logits, payoffs = (
        np.full((2, size), 1 / size),
        np.zeros((2, size)),
        np.zeros((2, size)),
    )
    for _ in range(step_count):
        multiply_both(tables[0], tables[1], policies[0], policies[1], payoffs[0], payoffs[1])
        for player in range(2):
            total = 0.0
            for action in range(size):
                logit = (logits[player, action] + eta * payoffs[player, action]) / (
                    1 + eta * temperature
                )
                logits[player, action], policies[player, action] = logit, np.exp(logit)
                total += policies[player, action]
            for action in range(size):
                policies[player, action] /= total
    return policies[0]


@compile_loop
def run_replicator(tables, step_count, stepsize, mutation):
    size = tables.shape[1]
    policies, payoffs = np.full((2, size), 1 / size), np.zeros((2, size))
    point, total = policies.copy(), policies.copy()
    for _ in range(step_count):
        for weight, offset in (1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0):
            multiply_both(tables[0], tables[1], point[0], point[1], payoffs[0], payoffs[1])
            for player in range(2):
                mean = mutation
                for action in range(size):
                    mean += point[player, action] * payoffs[player, action]
                for action in range(size):
                    move = stepsize * (
                        point[player, action] * (payoffs[player, action] - mean) + mutation / size
                    )
                    total[player, action] += weight * move
                    if not offset:
                        policies[player, action] = total[player, action]
                    point[player, action] = policies[player, action] + offset * move
    return policies[0]
