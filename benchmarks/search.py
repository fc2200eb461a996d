"""The CMA-ES search for the constants in `sbr_core.algorithms.sampled.tuning`.

    python -m benchmarks.search SMOOTHED|MIRROR matrix|stochastic GENERATIONS [SEED]

It starts from the current constants, and prints the search's mean at the end. Each generation
samples new games from `benchmarks.search_games`; `benchmarks.convergence` reports on none of them.
The loss is a weighted sum of the logarithms of relative Nash gaps, late and early in each run.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
lazy import cma

from benchmarks import search_games as games
from sbr_core import Experiment, Limits
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.sampled import tuning
from sbr_core.algorithms.sampled.tuning import PowerLaw, PowerLaws
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.metrics.gaps import compute_nash_gap
from sbr_core.schema.parsing import parse

LEARNERS = {"SMOOTHED": "vi_sbr", "MIRROR": "bandit_mirror"}
POPULATION_SIZE = 12
INITIAL_STEP_SIZE = 0.5
# Coordinate scales: of a log value, and of the exponents of visits, actions and horizon.
COORDINATE_SCALES = np.array([0.7, 0.12, 0.3, 0.2])
# A change of the visit exponent keeps the value at this multiple of the reference visit count.
PIVOTS = {"matrix": 15.0, "stochastic": 3.0}
# These are chosen for robustness, which the loss hardly measures.
FIXED_PARAMETERS = {"suppression_threshold", "noise_rate", "max_scale_ratio"}
# Fractions of a task's steps. The first is the early checkpoint.
CHECKPOINT_FRACTIONS = 0.1, 0.55, 0.7, 0.85, 1.0
EARLY_WEIGHT = 0.2
# Added to each relative gap, so that solving an easy game ever more exactly earns nothing.
GAP_FLOOR = 0.002


class Task(NamedTuple):
    game: games.GameSpec
    step_count: int
    run_count: int = 1
    reference_gap: float | None = None
    """Replaces the uniform policy's gap, where a dominated action would inflate that."""


type TaskGroups = dict[str, tuple[float, list[Task]]]
"""Each family's weight in the loss, and its tasks."""


def sample_matrix_tasks(generator: games.Generator) -> TaskGroups:
    def draw(low: int, high: int) -> int:
        return int(generator.integers(low, high + 1))

    dense = [
        games.sample_dense_matrix(generator, n, n) for n in (draw(3, 4), draw(5, 7), draw(8, 10))
    ]
    unusual = [
        games.sample_saddle_matrix(generator, 5),
        games.sample_heavy_tailed_matrix(generator, 6),
        games.sample_dense_matrix(generator, 2, 15),
    ]
    penalized = games.add_dominated_row(dense[0], 10 ** generator.uniform(1, 12))
    return {
        "dense": (4.0, [Task(game, 600_000) for game in dense * 2]),
        "diagonal": (1.0, [Task(games.sample_sparse_matrix(generator, draw(14, 24), 0), 600_000)]),
        "sparse": (0.5, [Task(games.sample_sparse_matrix(generator, draw(16, 28), 0.06), 300_000)]),
        "large": (0.5, [Task(games.sample_dense_matrix(generator, draw(40, 90), 60), 150_000)]),
        "unusual": (0.4, [Task(game, 60_000) for game in unusual]),
        "dominated": (0.2, [Task(penalized, 100_000, reference_gap=0.7)]),
    }


def sample_stochastic_tasks(generator: games.Generator) -> TaskGroups:
    def draw(low: int, high: int) -> int:
        return int(generator.integers(low, high + 1))

    garnets = [
        games.sample_garnet(generator, states=4, actions=draw(3, 4), discount=discount)
        for discount in (0.9, 0.99)
    ]
    rounds = games.sample_rounds(generator, draw(5, 10), 3, draw(2, 3), 0.999)
    chases = [games.sample_chase(generator, node_count, 0.99) for node_count in (7, 8)]
    penalized = games.sample_penalized_game(generator, 10 ** generator.uniform(2, 8))
    return {
        "garnet": (1.5, [Task(game, 1_000_000) for game in garnets]),
        "rounds": (0.5, [Task(rounds, 500_000)]),
        "chain": (1.0, [Task(games.sample_chain(generator, draw(7, 11), 0.99), 2_000_000)]),
        "chase": (1.5, [Task(game, 700_000) for game in chases]),
        "possession": (1.0, [Task(games.sample_possession(generator, draw(5, 7)), 1_500_000)]),
        "dominated": (0.3, [Task(penalized, 200_000, reference_gap=3.0)]),
    }


def plan_task(learner: str, task: Task) -> Plan:
    experiment = {"game": task.game, "algorithm": {"name": learner, "steps": task.step_count}}
    return build_plan(parse(Experiment, experiment), Limits())


def measure_relative_gaps(task: Task, plan: Plan, seed: int) -> tuple[float, float]:
    """Run `plan` from `seed`, and return its early and late gaps relative to `task`'s reference."""
    process = plan.algorithm.start(Setup(plan.game, seed, range(task.run_count)))
    raw_states, start_step = [process.copy_raw_state()], 0
    for fraction in CHECKPOINT_FRACTIONS:
        process.advance(start_step, start_step := int(fraction * task.step_count))
        raw_states.append(process.copy_raw_state())
    gaps = compute_nash_gap(plan.game, process.build_snapshots(raw_states).policies)
    uniform_gap, early_gap, *late_gaps = gaps.reshape(len(raw_states), -1).mean(axis=1)
    reference_gap = task.reference_gap or uniform_gap
    return early_gap / reference_gap, float(np.mean(late_gaps)) / reference_gap


def find_free_coordinates(laws: PowerLaws) -> Any:
    """Return the `[law, field]` mask of the numbers in `laws` to search: the nonzero ones."""
    return np.array(
        [[bool(x) and name not in FIXED_PARAMETERS for x in laws[name]] for name in laws]
    )


def apply_offsets(laws: PowerLaws, point: Any, pivot: float) -> PowerLaws:
    """Return `laws` moved by the search coordinates `point`, about the visit ratio `pivot`."""
    offsets = np.zeros((len(laws), len(COORDINATE_SCALES)))
    offsets[find_free_coordinates(laws)] = point
    offsets *= COORDINATE_SCALES
    numbers = np.array(list(laws.values()))
    numbers[:, 0] *= np.exp(offsets[:, 0]) / pivot ** offsets[:, 1]
    numbers[:, 1:] += offsets[:, 1:]
    return {name: PowerLaw(*row) for name, row in zip(laws, numbers.tolist(), strict=True)}


def search_constants(table: str, kind: str, generation_count: int, seed: int = 1) -> None:
    laws = getattr(getattr(tuning, table), kind)
    initial_laws = dict(laws)
    options = {"popsize": POPULATION_SIZE, "seed": seed, "verbose": -9, "CMA_diagonal": True}
    options |= {"CMA_mirrors": POPULATION_SIZE // 2, "CMA_mirrormethod": 0}
    dimension = find_free_coordinates(laws).sum()
    strategy = cma.CMAEvolutionStrategy(np.zeros(dimension), INITIAL_STEP_SIZE, options)
    generator = np.random.default_rng(games.MIN_SEED + seed)
    sample_tasks = sample_matrix_tasks if kind == "matrix" else sample_stochastic_tasks
    for generation in range(generation_count):
        groups, points = sample_tasks(generator), strategy.ask()
        gaps = np.zeros((len(points), len(groups), 2))
        for group_index, (_, tasks) in enumerate(groups.values()):
            for task in tasks:
                plan, run_seed = plan_task(LEARNERS[table], task), int(generator.integers(2**31))
                for point_gaps, point in zip(gaps, points, strict=True):
                    laws.update(apply_offsets(initial_laws, point, PIVOTS[kind]))
                    point_gaps[group_index] += measure_relative_gaps(task, plan, run_seed)
            gaps[:, group_index] /= len(tasks)
        weights = [weight for weight, _ in groups.values()]
        strategy.tell(points, (np.log(gaps + GAP_FLOOR) @ [EARLY_WEIGHT, 1] @ weights).tolist())
        medians = zip(groups, np.median(gaps[..., 1], axis=0), strict=True)
        print(generation, *(f"{name} {gap:.2%}" for name, gap in medians), flush=True)
    for name, law in apply_offsets(initial_laws, strategy.mean, PIVOTS[kind]).items():
        numbers = np.trim_zeros([float(f"{number:.3g}") for number in law], "b") or [0.0]
        print(f'"{name}": PowerLaw({", ".join(map(str, numbers))}),')


if __name__ == "__main__":
    search_constants(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
