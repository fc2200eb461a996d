"""Final Nash gaps of the default learners, on games that `benchmarks.search` never samples.

    python -m benchmarks.convergence [targets] [penalties] [robustness] [budgets] [learners]

Each figure is the final Nash gap as a fraction of the uniform policy's, summed over the games.
`learners` also draws docs/figures/learners.png.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sbr_core
from benchmarks import search_games
from benchmarks.harness import build_catalog_spec
from benchmarks.penalized_games import PENALIZED_GAMES
from benchmarks.search import Task
from benchmarks.search_games import GameSpec, build_matrix
from sbr_core import InvalidInput
from sbr_core.games.catalog import CATALOG
lazy from sbr_core.plots import learning_curves, render

SELF_SCALING_LEARNERS = "vi_sbr", "bandit_mirror"
BASELINE_LEARNERS = "wolf_phc", "independent_q", "fictitious_play", "regret_matching", "minimax_q"
FIGURE_PATH = Path(__file__).parents[1] / "docs" / "figures" / "learners.png"


class Target(NamedTuple):
    label: str
    tasks: list[Task]
    max_gaps: tuple[float, float]
    """The target for each of `SELF_SCALING_LEARNERS`."""


def build_matrix_tasks(step_count: int, seed_count: int = 4) -> list[Task]:
    return [
        Task(build_catalog_spec("random_matrix", rows=size, seed=100 * seed + size), step_count)
        for size in range(3, 11)
        for seed in range(seed_count)
    ]


def build_garnet_tasks(steps_per_state: int, **params: Any) -> list[Task]:
    return [
        Task(build_catalog_spec("garnet", states=size, seed=size, **params), steps_per_state * size)
        for size in (10, 15, 20, 25, 30)
    ]


def build_tug_of_war() -> GameSpec:
    """Return a walk on 21 states, which starts in the middle. The two end states pay -1 and 1."""
    right_probabilities = np.array([[0.9, 0.3], [0.2, 0.6]])
    probabilities = np.stack([1 - right_probabilities, right_probabilities], axis=-1)
    positions = np.arange(21).reshape(-1, 1, 1, 1)
    rewards = (positions == 20) * 1.0 - (positions == 0)
    successors = np.where(rewards, 21, positions + np.array([-1, 1]))
    return search_games.build_stochastic(rewards, successors, probabilities, 0.99, [10])


def build_targets() -> dict[str, Target]:
    generator = np.random.default_rng(0)
    diagonal = build_matrix(np.diag(np.arange(1.0, 21)))
    sparse = generator.random((30, 30)) * (generator.random((30, 30)) < 0.05) + 0.2 * np.eye(30)
    rounds = [
        search_games.sample_rounds(generator, 5, 4, 2, 0.999),
        search_games.sample_rounds(generator, 10, 4, 2, 0.99),
        build_catalog_spec("garnet", states=4, horizon=5),
        build_catalog_spec("garnet", states=3, actions=2, horizon=10, seed=1),
    ]
    garnet_label = "Random games of 10 to 30 states, discount {}, 5e5 steps per state"
    return {
        "matrices": Target(
            "Random matrices, 3x3 to 10x10, 1e6 steps", build_matrix_tasks(10**6), (0.03, 0.006)
        ),
        "garnets": Target(garnet_label.format(0.9), build_garnet_tasks(500_000), (0.025, 0.006)),
        "garnets 0.99": Target(
            garnet_label.format(0.99), build_garnet_tasks(500_000, discount=0.99), (0.025, 0.006)
        ),
        "soccer": Target(
            "`soccer`, 1e8 steps", [Task(build_catalog_spec("soccer"), 10**8)], (0.012, 0.007)
        ),
        "diagonal": Target(
            "The diagonal matrix of 1 to 20, 1e6 steps", [Task(diagonal, 10**6, 16)], (0.15, 0.05)
        ),
        "sparse": Target(
            "A sparse matrix of 30x30, 1e6 steps",
            [Task(build_matrix(sparse), 10**6, 16)],
            (0.15, 0.05),
        ),
        "rounds": Target(
            "Games of five or ten rounds, discount 0.99 to 1, 1e6 steps",
            [Task(game, 10**6, 2) for game in rounds],
            (0.04, 0.015),
        ),
        "pursuit": Target(
            "`pursuit_evasion`, discount 0.99, 1e6 steps",
            [Task(build_catalog_spec("pursuit_evasion", discount=0.99), 10**6, 8)],
            (0.25, 0.07),
        ),
        "tug of war": Target(
            "A tug of war on 21 states, discount 0.99, 1e7 steps",
            [Task(build_tug_of_war(), 10**7, 2)],
            (0.06, 0.015),
        ),
    }


def compute_gap_curve(learner: str, task: Task, checkpoint_count: int = 1, **fields: Any) -> Any:
    """Return the mean Nash gap of `learner` with `fields` on `task`, at log-spaced checkpoints."""
    experiment = {
        "game": task.game,
        "algorithm": {"name": learner, "steps": task.step_count} | fields,
        "runs": task.run_count,
        "checkpoints": checkpoint_count,
        "checkpoint_spacing": "log" if checkpoint_count > 1 else "linear",
    }
    trajectory = sbr_core.run(experiment).trajectory
    assert trajectory
    return trajectory.metrics["nash_gap"].mean


def compute_relative_gap(learner: str, tasks: list[Task]) -> float:
    """Return the total final Nash gap of `learner` on `tasks`, divided by the uniform policy's."""
    uniform_gap, final_gap = sum(compute_gap_curve(learner, task) for task in tasks)
    return float(final_gap / uniform_gap)


def compute_warm_start_peak(learner: str, task: Task) -> float:
    """Return the peak relative gap of `learner` on `task`, started from an equilibrium."""
    solution = sbr_core.run({"game": task.game, "algorithm": {"name": "minimax"}}).runs[0]
    gaps = compute_gap_curve(learner, task, 60, initial_policies=solution.policies)
    return float(gaps.max() / compute_gap_curve(learner, task._replace(step_count=1))[0])


def generate_unsolved_catalog_games() -> Iterator[GameSpec]:
    """Yield the constant-sum catalog games in which uniform play is not an equilibrium."""
    for name in CATALOG:
        game = build_catalog_spec(name)
        try:
            sbr_core.run({"game": game, "algorithm": {"name": "minimax"}})
            if compute_gap_curve("vi_sbr", Task(game, 1))[0] > 1e-9:
                yield game
        except InvalidInput:
            continue


def print_row(label: str, cells: list[str]) -> None:
    print("|", " | ".join([label, *cells]), "|", flush=True)


def print_gap_row(
    label: str, tasks: list[Task], learners: tuple[str, ...] = SELF_SCALING_LEARNERS
) -> None:
    cells = []
    for learner in learners:
        try:
            cells.append(f"{compute_relative_gap(learner, tasks):.2%}")
        except InvalidInput:
            cells.append("")
    print_row(label, cells)


def report_targets() -> None:
    for target in build_targets().values():
        cells = [
            f"{compute_relative_gap(learner, target.tasks):.2%} (target {max_gap:.1%})"
            for learner, max_gap in zip(SELF_SCALING_LEARNERS, target.max_gaps, strict=True)
        ]
        print_row(target.label, cells)
    large_matrix = build_catalog_spec("random_matrix", rows=100)
    print_gap_row("A random matrix of 100x100, 1e6 steps", [Task(large_matrix, 10**6, 2)])


def report_penalties() -> None:
    """Print the absolute gaps with dominated actions, by their cost."""
    costs = None, 10, 100, 1e3, 1e9, 1e15, 1e100
    print_row("", ["", *map(str, costs)])
    for kind, build_game in PENALIZED_GAMES.items():
        for learner in SELF_SCALING_LEARNERS:
            tasks = [Task(build_game(cost), 10**6, 8) for cost in costs]
            gaps = [compute_gap_curve(learner, task)[1] for task in tasks]
            print_row(kind, [learner, *(f"{gap:.2g}" for gap in gaps)])


def report_robustness() -> None:
    """Print early catalog gaps, and warm-start peaks."""
    for game in generate_unsolved_catalog_games():
        for step_count in (10**4, 10**5):
            print_gap_row(f"`{game['name']}`, {step_count:,} steps", [Task(game, step_count, 16)])
        task = Task(game, 10**6, 2)
        peaks = [compute_warm_start_peak(learner, task) for learner in SELF_SCALING_LEARNERS]
        print_row(f"`{game['name']}`, peak from an equilibrium", [f"{peak:.2%}" for peak in peaks])


def report_budgets() -> None:
    for exponent in range(4, 8):
        steps = 10**exponent
        print_gap_row(f"Random matrices, 1e{exponent} steps", build_matrix_tasks(steps, 1))
        for name in ("garnet", "soccer"):
            task = Task(build_catalog_spec(name), steps, 8 if exponent < 7 else 1)
            print_gap_row(f"`{name}`, 1e{exponent} steps", [task])


def report_learners() -> None:
    learners = SELF_SCALING_LEARNERS + BASELINE_LEARNERS
    print_row("", list(learners))
    print_gap_row("Random matrices, 1e5 steps", build_matrix_tasks(10**5, 2), learners)
    print_gap_row("Random games of 3x3, 1e5 steps per state", build_garnet_tasks(10**5), learners)
    print_gap_row("Soccer, 1e7 steps", [Task(build_catalog_spec("soccer"), 10**7)], learners)
    experiment = {
        "game": build_catalog_spec("random_matrix", rows=8),
        "runs": 16,
        "checkpoint_spacing": "log",
    }
    curves = {}
    for name in ("sbr", *learners[1:-1]):
        trajectory = sbr_core.run(experiment | {"algorithm": {"name": name}}).trajectory
        assert trajectory
        curves[name] = trajectory
    figure = learning_curves(curves, log_x=True, log_y=True)
    figure.axes[0].set_xlim(left=100)
    FIGURE_PATH.write_bytes(render(figure, "png"))


REPORTS = {
    "targets": report_targets,
    "penalties": report_penalties,
    "robustness": report_robustness,
    "budgets": report_budgets,
    "learners": report_learners,
}

if __name__ == "__main__":
    for report_name in sys.argv[1:] or REPORTS:
        REPORTS[report_name]()
