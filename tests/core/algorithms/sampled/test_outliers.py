"""The self-scaling learners on games with costly dominated actions. The runs are seeded."""

from functools import cache

import numpy as np
import pytest

import sbr_core
from benchmarks.convergence import SELF_SCALING_LEARNERS, compute_gap_curve, compute_relative_gap
from benchmarks.penalized_games import PENALIZED_GAMES, build_game, sample_tables
from benchmarks.search import Task

pytestmark = pytest.mark.parametrize("learner", SELF_SCALING_LEARNERS)

REWARD_RANGE = 2


@cache
def compute_final_gap(learner, kind, cost):
    return compute_gap_curve(learner, Task(PENALIZED_GAMES[kind](cost), 10**6, 8))[1]


@pytest.mark.parametrize(
    ("kind", "cost"),
    [
        *[("matrix", cost) for cost in (10, 1e3, 1e18, 1e290)],
        *[("every state", cost) for cost in (30, 1e3, 1e15, 1e290)],
        ("both players", 1e3),
        ("unequal costs", 1e30),
        ("one of two actions", 100),
        ("rounds", 300),
        ("rounds", 1e15),
        ("pit", 1e9),
    ],
)
def test_a_dominated_action_hardly_changes_the_gap(learner, kind, cost):
    base_kind = "every state" if kind in ("both players", "unequal costs", "pit") else kind
    max_gap = 3 * compute_final_gap(learner, base_kind, None) + 0.01 * REWARD_RANGE
    assert compute_final_gap(learner, kind, cost) < max_gap


@pytest.mark.parametrize("kind", ["every state", "rounds"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e4)])
def test_the_recovery_is_invariant_to_the_payoff_unit_and_origin(learner, kind, scale, shift):
    game = PENALIZED_GAMES[kind](1e3)
    rewards = [(scale * np.array(table) + shift).tolist() for table in game["rewards"]]
    algorithm = {"name": learner, "steps": 6000}
    expected, actual = (
        sbr_core.run({"game": spec, "algorithm": algorithm, "checkpoints": 1}).runs[0]
        for spec in (game, game | {"rewards": rewards})
    )
    # The visit counts start again with the new epoch.
    assert sum(actual.estimates["visits"][0]) == sum(expected.estimates["visits"][0]) < 6000
    for actual_policy, expected_policy in zip(actual.policies, expected.policies, strict=True):
        np.testing.assert_allclose(np.hstack(actual_policy), np.hstack(expected_policy), atol=1e-4)


def test_an_ordinary_loss_does_not_suppress_an_action_where_most_actions_tie(learner):
    rewards, successors = sample_tables()
    game = build_game(np.sign(rewards) * (np.abs(rewards) > 0.9), successors)
    assert compute_relative_gap(learner, [Task(game, 10**6, 8)]) < 0.05
