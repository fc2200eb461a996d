"""Times OpenSpiel and noregret, and prints JSON. It runs in their own Python environment."""

import json
import time

import noregret
import pyspiel

TARGET_NASH_CONV = 1e-5
ITERATIONS_PER_CHECK = 100


def time_openspiel_iteration(name, iteration_count=100):
    solver = pyspiel.CFRPlusSolver(pyspiel.load_game(name))
    started = time.process_time()
    for _ in range(iteration_count):
        solver.evaluate_and_update_policy()
    return (time.process_time() - started) / iteration_count


def time_noregret_to_target(name):
    kernel = noregret.FPKer()
    game = noregret.to_efg(kernel, noregret.OpenSpielGame(kernel, name))
    row = noregret.CFR_plus(kernel, game.row_sequence_form_polytope)
    column = noregret.CFR_plus(kernel, game.column_sequence_form_polytope)

    def has_converged():
        if row.iteration_count % ITERATIONS_PER_CHECK:
            return False
        # Its exploitability is half of NashConv.
        exploitability = game.exploitability(row.average_strategy, column.average_strategy)
        return 2 * exploitability <= TARGET_NASH_CONV

    started = time.process_time()
    noregret.rm(
        game,
        row,
        column,
        alternation=True,
        iteration_count=10**6,
        update=has_converged,
        progress_bar=False,
    )
    return time.process_time() - started


if __name__ == "__main__":
    timings = {name: time_noregret_to_target(name) for name in ("leduc_poker", "liars_dice")}
    print(json.dumps(timings | {"openspiel": time_openspiel_iteration("leduc_poker")}))
