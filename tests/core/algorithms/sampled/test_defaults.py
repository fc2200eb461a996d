"""Convergence with default parameters, when only the game and the budget are specified.

The runs are seeded. `benchmarks.convergence` also reports the targets that take longer to run.
"""

import pytest

import sbr_core
from benchmarks import convergence
from benchmarks.convergence import SELF_SCALING_LEARNERS, compute_relative_gap
from benchmarks.harness import build_catalog_spec
from benchmarks.search import Task
from tests.reference.sampled import build_random_matrix

GAP_TOLERANCE = 0.01
TARGETS = convergence.build_targets()
UNSOLVED_CATALOG_GAMES = [
    "biased_rock_paper_scissors",
    "colonel_blotto",
    "random_matrix",
    "skewed_pennies",
    "garnet",
    "big_match",
    "soccer",
    "alesia",
    "pursuit_evasion",
]

parametrize_tuned_learners = pytest.mark.parametrize("learner", SELF_SCALING_LEARNERS)


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        *[
            (learner, name)
            for learner in SELF_SCALING_LEARNERS
            for name in ("matrices", "sparse", "rounds", "tug of war")
        ],
        ("vi_sbr", "pursuit"),
        ("bandit_mirror", "diagonal"),
    ],
)
def test_the_gap_target_is_met(learner, name):
    target = TARGETS[name]
    max_gap = target.max_gaps[SELF_SCALING_LEARNERS.index(learner)]
    assert compute_relative_gap(learner, target.tasks) < max_gap


@pytest.mark.parametrize(("learner", "max_gap"), [("vi_sbr", 0.025), ("bandit_mirror", 0.006)])
def test_small_random_stochastic_games_meet_the_gap_target(learner, max_gap):
    tasks = [TARGETS[name].tasks[0] for name in ("garnets", "garnets 0.99")]
    assert compute_relative_gap(learner, tasks) < max_gap


@parametrize_tuned_learners
@pytest.mark.parametrize("name", UNSOLVED_CATALOG_GAMES)
def test_the_gap_is_below_the_uniform_policy_and_decreases(learner, name):
    game = build_catalog_spec(name)
    # On soccer the early gap is about 0.99, and a mean of 16 runs has a standard error of 0.006.
    early_gap = compute_relative_gap(learner, [Task(game, 10**4, 96 if name == "soccer" else 16)])
    late_gap = compute_relative_gap(learner, [Task(game, 10**5, 16)])
    assert late_gap < early_gap < 1


@parametrize_tuned_learners
@pytest.mark.parametrize("name", UNSOLVED_CATALOG_GAMES)
def test_a_run_from_an_equilibrium_stays_near_it(request, learner, name):
    if (learner, name) == ("vi_sbr", "big_match"):
        reason = "this run peaks at 0.264; a longer prior keeps a wrong warm start for too long"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    task = Task(build_catalog_spec(name), 300_000)
    assert convergence.compute_warm_start_peak(learner, task) < 0.25


@pytest.mark.parametrize(
    ("learner", "expected_gap"),
    [
        ("fictitious_play", 0.00492),
        ("regret_matching", 0.00424),
        ("independent_q", 0.257),
        ("wolf_phc", 0.0614),
        ("minimax_q", 0.0),
    ],
)
def test_baselines_reach_the_expected_gap(learner, expected_gap):
    games = [build_random_matrix(n, n, scale=300, seed=n) for n in (3, 4, 5, 6)]
    gap = compute_relative_gap(learner, [Task(game, 100_000) for game in games])
    assert gap == pytest.approx(expected_gap, rel=GAP_TOLERANCE, abs=1e-12)


def test_restarts_are_enabled_if_a_fixed_opponent_makes_the_chain_reducible():
    # The opponent's first action stays in the state, and its second leaves it.
    game = {
        "kind": "stochastic",
        "discount": 0.9,
        "rewards": [[[1, 0], [0, 0]], [[0, 0], [1, 0]]],
        "transitions": [[[[1, 0], [0, 1]]] * 2, [[[0, 1], [1, 0]]] * 2],
    }
    algorithm = {"name": "vi_sbr", "fixed_opponent": {"player": 2, "policy": [1, 0]}}
    result = sbr_core.run({"game": game, "algorithm": algorithm})
    assert result.summary["best_response_gap"].mean < 0.1


@parametrize_tuned_learners
def test_subnormal_payoffs_get_parameters_that_can_be_submitted_again(learner):
    game = {"kind": "matrix", "payoffs": [[1e-323, 0], [0, 2e-323]]}
    original = sbr_core.run({"game": game, "algorithm": {"name": learner, "steps": 100}})
    resubmitted = sbr_core.run({"game": game, "algorithm": original.algorithm.model_dump()})
    assert resubmitted.runs == original.runs
