"""Time per step of the sampled learners, from `compute_seconds` of jobs submitted over HTTP."""

import os
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax

import sbr_core
from benchmarks import baseline_peers, plugin_peers
from benchmarks.harness import (
    Comparison,
    build_catalog_spec,
    measure_compute_seconds,
    measure_interleaved,
    measure_min_time,
)
from benchmarks.jax_forms import FORMS, draw_uniform_samples
from benchmarks.learner_peers import (
    ALPHA,
    BETA,
    TEMPERATURE,
    build_dense_arrays,
    run_jax_sbr,
    run_jax_vi_sbr,
    run_numba_loop,
)
from examples.plugin.sbr_optimistic_q import OptimisticQ
from sbr_core import Limits
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from tests.support.deployment import deploy

PAPER_PARAMETERS = {
    "temperature": TEMPERATURE,
    "stepsize": {"kind": "constant", "alpha": ALPHA, "beta": BETA},
}
# The action count, the step count for 128 runs, and the minimum ratio to JAX.
MATRIX_CASES = [(3, 2_000_000, 6), (10, 2_000_000, 12), (100, 500_000, 30)]


class Timing(NamedTuple):
    step_seconds: float
    """Seconds for one step of one run."""
    compute_seconds: float
    wall_seconds: float


def measure_job(
    server: Any, game: Any, algorithm: Any, step_count: int, run_count: int, **options: Any
) -> Timing:
    """Return the faster of two jobs on `server`, after one that loads the kernels."""
    experiment = {"game": game, "runs": run_count, **options}
    server.run(experiment | {"algorithm": algorithm | {"steps": 100}, "runs": min(run_count, 16)})
    timings = []
    for _ in range(2):
        started = time.perf_counter()
        request = experiment | {"algorithm": algorithm | {"steps": step_count}}
        seconds = server.run(request)["compute_seconds"]
        timings.append(
            Timing(seconds / step_count / run_count, seconds, time.perf_counter() - started)
        )
    return min(timings)


def measure_peer_step(function: Callable[[], Any], step_count: int) -> float:
    return measure_min_time(lambda: jax.block_until_ready(function())) / step_count


def measure_jax_step(run_peer: Any, sample_shape: tuple[int, ...], step_count: int) -> float:
    """Return the time per step of the fastest `run_peer(form, uniform_samples)`.

    It includes drawing samples of `sample_shape`. `step_count` is the sum over all runs.
    """
    return min(
        measure_peer_step(
            lambda form=form: run_peer(form, draw_uniform_samples(*sample_shape)), step_count
        )
        for form in FORMS
    )


def build_game_arrays(game: Any) -> Any:
    return build_dense_arrays(parse(GameSpec, game).build(Limits()))


def compare_tuned_learners(
    server: Any,
    game: Any,
    name: str,
    size: str,
    step_count: int,
    run_count: int,
    paper_version: Timing,
) -> Iterator[Comparison]:
    for learner in (name, "bandit_mirror"):
        sbr_seconds = measure_job(
            server, game, {"name": learner}, step_count // 2, run_count
        ).step_seconds
        workload = f"Tuned `{learner}`, {size}, {run_count} runs"
        yield Comparison(
            workload,
            sbr_seconds,
            "3 times the paper's algorithm",
            3 * paper_version.step_seconds,
            1,
        )


def compare_matrix_games(server: Any) -> Iterator[Comparison]:
    for action_count, step_count, target in MATRIX_CASES:
        game = build_catalog_spec("random_matrix", rows=action_count, seed=41)
        size = f"{action_count}x{action_count}"
        arrays = build_game_arrays(game)
        batch, peer_seconds = measure_interleaved(
            partial(measure_job, server, game, {"name": "sbr"} | PAPER_PARAMETERS, step_count, 128),
            partial(measure_jax_step, partial(run_jax_sbr, arrays[0][0]), (1000, 2, 128), 128_000),
        )
        yield Comparison(
            f"`sbr`, {size}, 128 runs", batch.step_seconds, "JAX", peer_seconds, target
        )
        yield Comparison(
            "Its wall time", batch.wall_seconds, "its `compute_seconds`", batch.compute_seconds
        )
        yield from compare_tuned_learners(server, game, "sbr", size, step_count, 128, batch)
        loop_seconds = measure_peer_step(
            partial(run_numba_loop, arrays, 0.0, 1, step_count // 4), step_count // 4
        )
        single_run = measure_job(server, game, {"name": "sbr"}, 5 * step_count, 1)
        yield Comparison(
            f"Tuned `sbr`, {size}, one run",
            single_run.step_seconds,
            "direct numba loop",
            loop_seconds,
            2,
        )


def compare_stochastic_games(server: Any) -> Iterator[Comparison]:
    games = {n: build_catalog_spec("garnet", states=n, actions=5, seed=41) for n in (10, 100, 1000)}
    paper_version = {"name": "vi_sbr"} | PAPER_PARAMETERS
    small, large = measure_interleaved(
        *(partial(measure_job, server, games[n], paper_version, 2_000_000, 32) for n in (100, 1000))
    )
    peer_seconds = measure_jax_step(
        partial(run_jax_vi_sbr, build_game_arrays(games[100]), 0.9), (2, 500, 3, 32), 32_000
    )
    yield Comparison(
        "`vi_sbr`, 100 states of 5x5, 32 runs", small.step_seconds, "JAX", peer_seconds, 250
    )
    yield Comparison(
        "Its wall time", small.wall_seconds, "its `compute_seconds`", small.compute_seconds
    )
    yield Comparison(
        "The same, 1,000 states", large.step_seconds, "twice 100 states", 2 * small.step_seconds, 1
    )
    yield from compare_tuned_learners(
        server, games[100], "vi_sbr", "100 states", 2_000_000, 32, small
    )
    for state_count, game in games.items():
        step_count = 2_000_000 // state_count
        loop_seconds = measure_peer_step(
            partial(run_numba_loop, build_game_arrays(game), 0.9, 1, step_count), step_count
        )
        single_run = measure_job(server, game, {"name": "vi_sbr"}, 10**7, 1)
        workload = f"Tuned `vi_sbr`, {state_count:,} states, one run"
        yield Comparison(workload, single_run.step_seconds, "direct numba loop", loop_seconds, 2)


def compare_checkpoints(server: Any) -> Iterator[Comparison]:
    """Time checkpoints at 2,000 steps per state. A ratio of 0.8 means 20% of the job's time."""
    for size, game, name, state_count, run_count in [
        ("3x3", build_catalog_spec("random_matrix", rows=3, seed=41), "sbr", 1, 20_000),
        (
            "1,000 states",
            build_catalog_spec("garnet", states=1000, actions=5, seed=41),
            "vi_sbr",
            1000,
            32,
        ),
        (
            "10,000 states",
            build_catalog_spec("garnet", states=10_000, actions=5, seed=41),
            "vi_sbr",
            10_000,
            1,
        ),
    ]:
        measure = partial(measure_job, server, game, {"name": name}, 2000 * state_count, run_count)
        workload = f"Default checkpoints, {size}, {run_count:,} run{'s' * (run_count > 1)}"
        default_timing, single_checkpoint = measure_interleaved(
            measure, partial(measure, checkpoints=1)
        )
        yield Comparison(
            workload,
            default_timing.step_seconds,
            "one checkpoint",
            single_checkpoint.step_seconds,
            0.8,
        )


def compare_baselines(server: Any) -> Iterator[Comparison]:
    for action_count, step_count in [(3, 300_000), (100, 30_000)]:
        game = build_catalog_spec("random_matrix", rows=action_count, seed=41)
        size = f"{action_count}x{action_count}"
        payoffs = build_game_arrays(game)[0][0]
        for name, take_step in baseline_peers.STEP_FUNCTIONS.items():
            sbr_seconds = measure_job(server, game, {"name": name}, step_count, 128).step_seconds
            peer_seconds = measure_jax_step(
                partial(baseline_peers.run_jax_learner, take_step, payoffs, 1000),
                (1 if name == "fictitious_play" else 1000, 2, 128),
                128_000,
            )
            yield Comparison(f"`{name}`, {size}, 128 runs", sbr_seconds, "JAX", peer_seconds, 2)
    game = build_catalog_spec("garnet", states=20, actions=5, seed=41)
    sbr_seconds = measure_job(server, game, {"name": "minimax_q"}, 300_000, 1).step_seconds
    peer_seconds = measure_peer_step(
        partial(baseline_peers.run_minimax_q, build_game_arrays(game), 0.9, 50_000), 50_000
    )
    yield Comparison(
        "`minimax_q`, 20 states of 5x5", sbr_seconds, "numba on QuantEcon", peer_seconds, 2
    )


def compare_plugin() -> Iterator[Comparison]:
    """Time `optimistic_q` in this process, against the same rule on lanes and in JAX."""

    def measure_step(game: Any, learner_class: Any, run_count: int) -> float:
        step_count = 3_000_000 // run_count
        experiment = {"game": game, "runs": run_count, "checkpoints": 1}
        seconds = measure_compute_seconds(
            experiment | {"algorithm": learner_class(steps=step_count)}
        )
        return seconds / step_count / run_count

    for size, game, run_count in [
        ("3x3", build_catalog_spec("random_matrix", rows=3, seed=41), 1),
        ("3x3", build_catalog_spec("random_matrix", rows=3, seed=41), 128),
        ("10x10", build_catalog_spec("random_matrix", rows=10, seed=41), 128),
        ("20 states of 5x5", build_catalog_spec("garnet", states=20, actions=5, seed=41), 8),
    ]:
        timers = [
            partial(measure_step, game, learner_class, run_count)
            for learner_class in (OptimisticQ, plugin_peers.BuiltInOptimisticQ)
        ]
        if run_count == 128:
            run_peer = partial(plugin_peers.run_jax_optimistic_q, build_game_arrays(game)[0][0])
            timers.append(partial(measure_jax_step, run_peer, (1000, 2, 128), 128_000))
        plugin_seconds, built_in_seconds, *jax_seconds = measure_interleaved(*timers)
        workload = f"`optimistic_q`, {size}, {run_count} run{'s' * (run_count > 1)}"
        yield Comparison(workload, plugin_seconds, "1.5 times built in", 1.5 * built_in_seconds, 1)
        if jax_seconds:
            yield Comparison(workload, plugin_seconds, "JAX", jax_seconds[0], 5)


def check_memory() -> None:
    """Print a run's peak memory at two budgets, and fail if it grows with them."""

    def measure_peak_bytes(step_count: int) -> int:
        algorithm = {"name": "vi_sbr", "steps": step_count}
        tracemalloc.start()
        sbr_core.run(
            {"game": build_catalog_spec("garnet"), "algorithm": algorithm, "checkpoints": 10}
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    _, short_run_bytes, long_run_bytes = map(measure_peak_bytes, [10**5, 10**5, 10**8])
    print(f"vi_sbr allocates {short_run_bytes:,} B for 1e5 steps, and {long_run_bytes:,} B for 1e8")
    assert long_run_bytes < 1.5 * short_run_bytes


def run_comparisons() -> Iterator[Comparison]:
    check_memory()
    with deploy("embedded", workers=1) as server:
        if hasattr(os, "sched_setaffinity"):
            # Restrict the baselines to one core, like the worker.
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        for compare_group in (
            compare_matrix_games,
            compare_stochastic_games,
            compare_checkpoints,
            compare_baselines,
        ):
            yield from compare_group(server)
    yield from compare_plugin()
