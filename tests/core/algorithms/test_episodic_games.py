"""Algorithms on games that end, against backward induction and equivalent discounted games."""

import numpy as np
import pytest

from sbr_core import run
from tests.reference import episodes
from tests.reference.experiments import build_catalog_spec, plan_experiment, run_with_restarts

HORIZON_SPECS = {
    "one step": episodes.build_horizon_spec(1),
    "zero discount": episodes.build_horizon_spec(3, discount=0),
    "constant-sum": episodes.build_horizon_spec(5, payoff_sum=2),
    "discounted": episodes.build_horizon_spec(4, payoff_sum=-1, discount=0.8),
}
LEARNERS = ["vi_sbr", "bandit_mirror", "minimax_q", "independent_q", "wolf_phc"]


@pytest.fixture(params=HORIZON_SPECS)
def spec(request):
    return HORIZON_SPECS[request.param]


def run_once(game, name, **fields):
    return run({"game": game, "algorithm": {"name": name, **fields}}).runs[0]


def test_evaluate_matches_backward_induction(spec):
    rng, state_count = np.random.default_rng(0), 3 * spec["horizon"]
    x, y = (rng.dirichlet(np.ones(count), state_count) for count in (2, 3))
    result = run_once(spec, "evaluate", policies=[x, y])
    for player, rewards in enumerate(["rewards", "opponent_rewards"]):
        expected = episodes.induct_backward(spec, lambda i, table: x[i] @ table @ y[i], rewards)
        assert result.values[player] == pytest.approx(expected, abs=1e-12)
    assert result.metrics["nash_gap"] == pytest.approx(episodes.compute_nash_gap(spec, [x, y]))


@pytest.mark.parametrize("name", ["minimax", "nash"])
def test_solvers_match_backward_induction(spec, name):
    result = run_once(spec, name)
    assert result.values[0] == pytest.approx(episodes.compute_minimax_values(spec), abs=1e-8)
    opponent_values = episodes.induct_backward(
        spec,
        lambda i, table: result.policies[0][i] @ table @ result.policies[1][i],
        "opponent_rewards",
    )
    assert result.values[1] == pytest.approx(opponent_values, abs=1e-8)
    assert episodes.compute_nash_gap(spec, result.policies) < 1e-8


def test_qre_is_a_logit_response_at_every_time(spec):
    x, y = run_once(spec, "qre", temperature=0.5).policies

    def check_stage(i, table):
        for policy, payoffs in (x[i], table @ y[i]), (y[i], -x[i] @ table):
            assert policy == pytest.approx(np.exp(2 * payoffs) / np.exp(2 * payoffs).sum())
        return x[i] @ table @ y[i] + 0.5 * (y[i] @ np.log(y[i]) - x[i] @ np.log(x[i]))

    episodes.induct_backward(spec, check_stage)


def test_backward_induction_resumes_bit_for_bit():
    spec = episodes.build_horizon_spec(3000)
    resumed = run_with_restarts(plan_experiment(spec, {"name": "minimax"}), range(1))
    assert resumed.steps > 1
    assert np.array_equal(resumed.policies[0][0, :-1], run_once(spec, "minimax").policies[0])


def test_a_long_horizon_has_its_closed_form():
    spec = {
        "kind": "stochastic",
        "rewards": [[[2, -1], [-1, 1]]],
        "transitions": np.ones((1, 2, 2, 1)),
    }
    values = run_once(spec | {"horizon": 20_000}, "minimax").values[0]
    np.testing.assert_allclose(values, np.arange(20_000, 0, -1) / 5, rtol=1e-9)


@pytest.mark.parametrize("stop_probability", [0.3, 1e-4])
@pytest.mark.parametrize(
    "algorithm",
    [
        {"name": "minimax"},
        {"name": "nash"},
        {"name": "qre", "temperature": 0.5},
        {"name": "evaluate", "policies": [[0.3, 0.7], [0.2, 0.2, 0.6]]},
        {"name": "vpg", "temperature": 2, "steps": 3000},
    ],
    ids=lambda algorithm: algorithm["name"],
)
def test_stopping_at_a_constant_rate_equals_discounting(algorithm, stop_probability):
    discounted = episodes.build_horizon_spec(None, discount=1 - stop_probability)
    expected = run_once(discounted, **algorithm).values[0]
    stopping = episodes.build_stopping_spec(discounted, stop_probability)
    assert run_once(stopping, **algorithm).values[0] == pytest.approx([*expected, 0], rel=1e-6)


@pytest.mark.parametrize("method", ["newton", "value_iteration"])
def test_alesia_ends_within_a_horizon_of_its_coins(method):
    values = run_once(build_catalog_spec("alesia", discount=1), "minimax", method=method).values[0]
    unrolled = run_once(build_catalog_spec("alesia", horizon=10), "minimax").values[0]
    assert values == pytest.approx(unrolled[: len(values)], abs=1e-8)


def test_vpg_reports_the_true_gap_of_its_policies(spec):
    result = run_once(spec, "vpg", steps=200)
    assert result.metrics["nash_gap"] == pytest.approx(
        episodes.compute_nash_gap(spec, result.policies)
    )


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("has_horizon", [True, False])
def test_learners_find_a_strategy_that_needs_foresight(name, has_horizon):
    # In state 0, action 0 pays 1 and action 1 pays 0 but leads to state 1, which pays 3.
    rewards = np.array([[[1, 2], [0, 1]], [[3, 4], [2, 3]], [[0, 0], [0, 0]]])
    transitions = np.eye(3)[[[[2, 2], [1, 1]], [[2, 2], [2, 2]], [[2, 2], [2, 2]]]]
    spec = {
        "kind": "stochastic",
        "rewards": rewards,
        "transitions": transitions,
        "initial": [1, 0, 0],
    }
    spec |= {"horizon": 2, "opponent_rewards": 5 - rewards} if has_horizon else {"discount": 1}
    result = run_once(spec, name, steps=200_000)
    assert len(result.policies[0]) == (6 if has_horizon else 3)
    assert result.values[0][0] == pytest.approx(3, abs=0.3)
    assert result.metrics["nash_gap"] < 0.5
