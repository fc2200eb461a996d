"""The `compute_seconds` of `minimax` and `nash` on game trees, against HiGHS and Gambit."""

import io
from collections.abc import Iterator
from functools import partial

import pygambit
from scipy.optimize import linprog

from benchmarks.harness import Comparison, measure_compute_seconds, measure_min_time
from sbr_core.algorithms.tree_equilibrium.linear_program import build_linear_program
from sbr_core.games.formats.efg import write_efg
from sbr_core.numerics.sequence_graph import SequenceGraph
from tests.reference.experiments import plan_experiment
from tests.reference.trees import REFERENCE_GAMES, build_random_tree

TARGET = 2
GAME_COUNT = 5


def compare_minimax(name: str) -> Comparison:
    """The peer's time excludes building its linear program, and certifying its solution."""
    spec = REFERENCE_GAMES[name]
    game = plan_experiment(spec).game
    payoffs = game.terminal_payoffs[:, 0] * game.terminal_reach
    program = build_linear_program(SequenceGraph(game), payoffs, int(game.set_starts[1]))
    seconds, method = min(
        (measure_min_time(partial(linprog, **program, method=method), 2, warm_up=False), method)
        for method in ("highs-ds", "highs-ipm")
    )
    sbr_seconds = measure_compute_seconds({"game": spec, "algorithm": {"name": "minimax"}})
    return Comparison(f"`minimax`, {name}", sbr_seconds, f"SciPy's {method}", seconds, TARGET)


def compare_nash(player_count: int, depth: int) -> Comparison:
    """Each peer is timed on all games, and the faster total counts."""
    specs = [build_random_tree(seed, player_count, depth) for seed in range(GAME_COUNT)]
    games = [pygambit.read_efg(io.StringIO(write_efg(plan_experiment(s).game))) for s in specs]
    peers = {"logit": pygambit.nash.logit_solve}
    if player_count == 2:
        peers["Lemke"] = partial(pygambit.nash.lcp_solve, rational=False)
    seconds, peer = min(
        (sum(measure_min_time(partial(solve, game), 1, warm_up=False) for game in games), name)
        for name, solve in peers.items()
    )
    sbr_seconds = sum(
        measure_compute_seconds({"game": spec, "algorithm": {"name": "nash"}}) for spec in specs
    )
    workload = f"`nash`, {GAME_COUNT} random trees of depth {depth}, {player_count} players"
    return Comparison(workload, sbr_seconds, f"Gambit's {peer}", seconds, TARGET)


def run_comparisons() -> Iterator[Comparison]:
    yield from map(compare_minimax, ["kuhn", "leduc", "goofspiel 5", "liar's dice"])
    for player_count, depth in (2, 4), (2, 8), (3, 7):
        yield compare_nash(player_count, depth)
