"""The `compute_seconds` of `nash`, summed over random games, against QuantEcon and Gambit."""

from collections.abc import Iterator
from functools import partial

import pygambit
from quantecon import game_theory

import sbr_core
from benchmarks.harness import Comparison, measure_min_time
from tests.reference.equilibria import build_random_game

GAME_COUNT = 20
CAPPINGS = 5, 10, 20, 50
# sGameSolver needs NumPy 1, so this is its time for one game on one Zen 3 core, measured once.
SGAMESOLVER_SECONDS = 0.58


def build_games(*arguments, **options):
    return [build_random_game(seed, *arguments, **options) for seed in range(GAME_COUNT)]


def measure_nash(games, **fields):
    experiments = [{"game": game, "algorithm": {"name": "nash"} | fields} for game in games]
    sbr_core.run(experiments[0])
    return sum(sbr_core.run(experiment).compute_seconds for experiment in experiments)


def measure_peer(solve, games):
    solve(games[0])
    return measure_min_time(lambda: list(map(solve, games)), 1, warm_up=False)


def convert_to_quantecon(games):
    tables = (game["payoffs"] for game in games)
    return [
        game_theory.NormalFormGame([game_theory.Player(rows), game_theory.Player(columns.T.copy())])
        for rows, columns in tables
    ]


def run_comparisons() -> Iterator[Comparison]:
    games = build_games((300, 300))
    peer_games = convert_to_quantecon(games)
    seconds, capping = min(
        (measure_peer(partial(game_theory.lemke_howson, capping=cap), peer_games), cap)
        for cap in CAPPINGS
    )
    yield Comparison(
        "`nash`, 300x300", measure_nash(games), f"QuantEcon, capping {capping}", seconds, 2
    )
    for size in 12, 15:
        games = build_games((size, size))
        seconds = measure_peer(game_theory.vertex_enumeration, convert_to_quantecon(games))
        yield Comparison(
            f"`nash`, all, {size}x{size}", measure_nash(games, find="all"), "QuantEcon", seconds, 2
        )
    for size in 5, 8:
        games = build_games((size,) * 3)
        peer_games = [pygambit.StrategicGame.from_arrays(*game["payoffs"]) for game in games]
        seconds = measure_peer(pygambit.nash.logit_solve, peer_games)
        workload = f"`nash`, logit, {size}x{size}x{size}"
        yield Comparison(workload, measure_nash(games, method="logit"), "Gambit", seconds, 2)
    baseline = "sGameSolver, as stated", GAME_COUNT * SGAMESOLVER_SECONDS
    games = build_games((3, 3), 20, discount=0.95)
    yield Comparison("`nash`, 20 states of 3x3", measure_nash(games), *baseline, 4)
    game = build_random_game(0, (3, 3), 1000, discount=0.95, branching=10)
    seconds = sbr_core.run({"game": game, "algorithm": {"name": "nash"}}).compute_seconds
    yield Comparison("`nash`, one game of 1,000 states", seconds, "A limit of one minute", 60, 1)
