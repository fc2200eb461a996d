"""`qre` on general-sum games, and its path."""

import numpy as np
import pytest
from scipy.special import entr, softmax

import sbr_core
from tests.reference.equilibria import average_over_others, build_random_game
from tests.reference.sampled import build_random_stochastic


def run_qre(game, temperature, **fields):
    algorithm = {"name": "qre", "temperature": temperature} | fields
    return sbr_core.run({"game": game, "algorithm": algorithm})


@pytest.mark.parametrize("temperature", [10, 0.1, 1e-4])
@pytest.mark.parametrize("action_counts", [(4, 3), (3, 2, 4)])
def test_each_policy_is_the_softmax_of_its_payoffs(action_counts, temperature):
    game = build_random_game(0, action_counts)
    policies = run_qre(game, temperature).runs[0].policies
    for player, table in enumerate(game["payoffs"]):
        expected = softmax(average_over_others(table, policies, player) / temperature)
        np.testing.assert_allclose(policies[player], expected, atol=1e-9)


def test_the_principal_branch_selects_the_risk_dominant_equilibrium():
    stag_hunt = np.array([[4.0, 0], [3, 3]])
    run = run_qre({"kind": "n_player", "payoffs": [stag_hunt, stag_hunt.T]}, 0.01).runs[0]
    np.testing.assert_allclose(run.policies, [[0, 1], [0, 1]], atol=1e-9)


def test_stochastic_solution_satisfies_the_regularized_bellman_equations():
    game, temperature = build_random_game(0, (2, 3, 2), 3), 0.1
    run = run_qre(game, temperature).runs[0]
    for player, values in enumerate(run.estimates["v"]):
        for state, table in enumerate(game["rewards"][player] + 0.9 * game["transitions"] @ values):
            profile = [policy[state] for policy in run.policies]
            payoffs = average_over_others(table, profile, player)
            entropies = [entr(policy).sum() for policy in profile]
            bonus = entropies[player] - np.delete(entropies, player).mean()
            np.testing.assert_allclose(profile[player], softmax(payoffs / temperature), atol=1e-9)
            assert values[state] == pytest.approx(profile[player] @ payoffs + temperature * bonus)


def test_a_nearly_zero_sum_game_has_nearly_the_zero_sum_solution():
    game = build_random_stochastic([(2, 3), (3, 1), (1, 2), (3, 3)], terminal=True)
    opponent_rewards = [
        1e-7 * state - np.array(table) for state, table in enumerate(game["rewards"])
    ]
    exact, perturbed = (
        run_qre(spec, 0.2).runs[0] for spec in (game, game | {"opponent_rewards": opponent_rewards})
    )
    for actual, expected in zip(perturbed.policies, exact.policies, strict=True):
        np.testing.assert_allclose(np.concatenate(actual), np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize(
    "game", [build_random_game(2, (3, 3), 2), {"kind": "catalog", "name": "random_matrix"}]
)
def test_the_path_passes_through_the_solution_at_each_temperature(game):
    result = run_qre(game, 0.05, path=True)
    temperatures, gaps = (
        result.trajectory.metrics[key].mean for key in ("temperature", "nash_gap")
    )
    assert np.all(np.diff(temperatures) < 0)
    assert temperatures[-1] == 0.05
    for index in 0, 70, 100:
        expected = run_qre(game, float(temperatures[index])).runs[0].metrics["nash_gap"]
        assert gaps[index] == pytest.approx(expected)
