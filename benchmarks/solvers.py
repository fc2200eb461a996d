"""The exact solvers' `compute_seconds`, against QuantEcon, HiGHS, Nashpy and Gambit."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import nashpy
import numba
import numpy as np
import pygambit
from quantecon.markov import DiscreteDP
from quantecon.optimize import minmax
from scipy import sparse

import sbr_core
from benchmarks.harness import (
    Comparison,
    measure_compute_seconds,
    measure_interleaved,
    measure_min_time,
)
from sbr_core.games.catalog import CatalogGameSpec

MINIMAX = {"name": "minimax"}
TEMPERATURE = 0.05
MAX_PEAK_BYTES = 10**9
LARGE_SOLVE_SCRIPT = """
import resource, sbr_core
game = {"kind": "catalog", "name": "garnet", "params": {"states": 10000, "actions": 5}}
sbr_core.run({"game": game, "algorithm": {"name": "minimax"}})
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def build_catalog_game(name, **params):
    spec = CatalogGameSpec(name=name, params=params)
    return spec, spec.build(sbr_core.Limits())


def measure_against_peer(spec, algorithm, run_peer):
    measure_sbr = partial(measure_compute_seconds, {"game": spec, "algorithm": algorithm})
    return measure_interleaved(measure_sbr, partial(measure_min_time, run_peer, warm_up=False))


def build_transition_matrix(game):
    return sparse.csr_array(game.transitions[::-1], shape=(game.rewards.shape[1], game.state_count))


@numba.njit
def solve_stage_games(stages):
    return np.array([minmax(stage)[0] for stage in stages])


def run_shapley_iteration(game):
    """Run value iteration on `game` to nine digits, with the stopping rule of `minimax`."""
    transitions, values = build_transition_matrix(game), np.zeros(game.state_count)
    while True:
        stage_payoffs = game.rewards[0] + game.discount * (transitions @ values)
        next_values = solve_stage_games(stage_payoffs.reshape(-1, *game.max_action_counts))
        change, values = np.ptp(next_values - values), next_values
        if game.discount * change <= 1e-9 * (1 - game.discount) * np.abs(next_values).max():
            return values


@numba.njit(fastmath=True)
def iterate_values(starts, successors, probabilities, rewards, discount, is_best_response):
    """Return the values of the best or the uniform policy, to the tolerance of `evaluate`."""
    (state_count, action_count), values = rewards.shape, np.zeros(len(rewards))
    while True:
        next_values = np.empty(state_count)
        for state in range(state_count):
            best, total = -1e300, 0.0
            for action in range(action_count):
                row, mean = state * action_count + action, 0.0
                for k in range(starts[row], starts[row + 1]):
                    mean += probabilities[k] * values[successors[k]]
                value = rewards[state, action] + discount * mean
                best, total = max(best, value), total + value
            next_values[state] = best if is_best_response else total / action_count
        change, values = next_values - values, next_values
        if discount * np.ptp(change) <= 1e-10 * (1 - discount) * np.ptp(values):
            return values + discount / (1 - discount) * change.mean()


def build_induced_mdps(game):
    """Yield each player's `[state * action]` rewards and transitions against uniform play."""
    cells = np.arange(game.rewards.shape[1]).reshape(game.state_count, *game.max_action_counts)
    transitions = build_transition_matrix(game)
    for player, groups in enumerate([cells, cells.swapaxes(1, 2)]):
        starts = np.arange(0, cells.size + 1, groups.shape[2])
        mean = sparse.csr_array((np.full(cells.size, 1 / groups.shape[2]), groups.ravel(), starts))
        yield mean @ game.rewards[player], mean @ transitions


def evaluate_by_numba(game):
    """Compute both best responses' values against uniform play in `game`, and its own values."""
    for player, (rewards, matrix) in enumerate(build_induced_mdps(game)):
        arrays = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
        for is_best_response in [True, False][: 2 - player]:
            iterate_values(
                *arrays, rewards.reshape(game.state_count, -1), game.discount, is_best_response
            )


def solve_best_responses(game):
    """Solve both best responses to uniform play in `game` by modified policy iteration."""
    for rewards, transitions in build_induced_mdps(game):
        pairs = np.divmod(np.arange(len(rewards)), len(rewards) // game.state_count)
        problem = DiscreteDP(rewards, transitions, game.discount, *pairs)
        problem.solve("modified_policy_iteration", epsilon=1e-9)


def run_comparisons() -> Iterator[Comparison]:
    # This runs first, because a child process inherits its parent's peak memory.
    peak_bytes = int(subprocess.check_output([sys.executable, "-c", LARGE_SOLVE_SCRIPT]))
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    print(f"minimax, 10,000 sparse states: {peak_bytes / 1e6:.0f} MB at its peak")
    assert peak_bytes < MAX_PEAK_BYTES

    for size, target in {3: 2, 10: 2, 100: 2, 200: 2, 500: 5}.items():
        spec, game = build_catalog_game("random_matrix", rows=size)
        workload, table = f"minimax, {size}x{size}", game.get_table(0)
        sbr_seconds, peer_seconds = measure_against_peer(spec, MINIMAX, partial(minmax, table))
        yield Comparison(workload, sbr_seconds, "QuantEcon", peer_seconds, target)
        if size <= 200:
            peer_seconds = measure_min_time(nashpy.Game(table).linear_program, 2)
            yield Comparison(workload, sbr_seconds, "Nashpy on HiGHS", peer_seconds, 2)

    for workload, (spec, game), target in [
        ("1,000 states of 5x5", build_catalog_game("garnet", states=1000, actions=5), 10),
        ("20 states of 3x3", build_catalog_game("garnet"), 2),
        ("soccer", build_catalog_game("soccer"), 2),
    ]:
        sbr_seconds, peer_seconds = measure_against_peer(
            spec, MINIMAX, partial(run_shapley_iteration, game)
        )
        yield Comparison(
            f"minimax, {workload}", sbr_seconds, "A numba loop on QuantEcon", peer_seconds, target
        )
        uniform = [game.get_uniform_policy(player) for player in range(2)]
        evaluate = {"name": "evaluate", "policies": uniform}
        for peer, run_peer in [
            ("QuantEcon, best responses only", solve_best_responses),
            ("SciPy and a numba loop", evaluate_by_numba),
        ]:
            sbr_seconds, peer_seconds = measure_against_peer(
                spec, evaluate, partial(run_peer, game)
            )
            yield Comparison(f"evaluate, {workload}", sbr_seconds, peer, peer_seconds, 2)

    for size, target in {3: 2, 10: 2, 100: 10}.items():
        spec, game = build_catalog_game("random_matrix", rows=size)
        gambit_game = pygambit.StrategicGame.from_arrays(game.get_table(0), game.get_table(1))
        solve = partial(pygambit.qre.logit_solve_lambda, gambit_game, 1 / TEMPERATURE)
        sbr_seconds, peer_seconds = measure_against_peer(
            spec, {"name": "qre", "temperature": TEMPERATURE}, solve
        )
        yield Comparison(f"qre, {size}x{size}", sbr_seconds, "Gambit", peer_seconds, target)
