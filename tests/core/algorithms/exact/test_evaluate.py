import numpy as np
import pytest

from sbr_core import InvalidInput, run
from sbr_core.algorithms.exact.evaluate import Evaluate
from sbr_core.algorithms.exact.shapley import run_solver
from sbr_core.numerics.induced_mdp import InducedMdp
from tests.reference import exact

PRISONERS_DILEMMA = {
    "kind": "matrix",
    "payoffs": [[3, 0], [5, 1]],
    "opponent_payoffs": [[3, 5], [0, 1]],
}


def run_evaluate(game, policies, **options):
    algorithm = {"name": "evaluate", "policies": policies, **options}
    return run({"game": game, "algorithm": algorithm}).runs[0].model_dump(mode="json")


def test_a_matrix_game_matches_its_closed_form():
    result = run_evaluate(PRISONERS_DILEMMA, [[1, 0], [0.5, 0.5]])
    assert result["values"] == [1.5, 4]
    assert result["q"] == [[1.5, 3], [3, 5]]
    assert result["best_responses"] == [[0, 1], [0, 1]]
    assert result["best_response_values"] == [3, 5]
    assert result["gains"] == [1.5, 1]
    assert result["metrics"] == {"nash_gap": 2.5}


def test_uniform_soccer_has_its_known_gap():
    result = run_evaluate({"kind": "catalog", "name": "soccer"}, [[0.2] * 5] * 2)
    assert result["metrics"]["nash_gap"] == pytest.approx(2.237185, abs=1e-6)


def test_best_responses_attain_their_values_with_three_players():
    game = exact.build_random_game(0, 9, 0.95, players=3)
    profile = [policy[0] for policy in exact.draw_random_policies(game, 1)]
    policies = [game.format_run(player, policy) for player, policy in enumerate(profile)]
    process = run_solver(Evaluate(policies=policies), game)
    (extra_fields,) = process.get_extra_fields(process.take_snapshot())
    for player in range(3):
        deviation = [policy.copy() for policy in profile]
        deviation[player][game.get_action_mask(player)] = np.concatenate(
            extra_fields["best_responses"][player]
        )
        best_values, policy_values = (
            exact.compute_best_response_value(game, profile, player),
            exact.compute_policy_value(game, profile, player),
        )
        assert exact.compute_policy_value(game, deviation, player) == pytest.approx(best_values)
        assert extra_fields["gains"][player] == pytest.approx((best_values - policy_values).mean())
        assert list(
            map(np.dot, extra_fields["q"][player], policies[player], strict=True)
        ) == pytest.approx(policy_values)


@pytest.mark.parametrize(("stay", "steps"), [(0.6, 3), (0.9, 18), (0.99, 194)])
def test_mixing_times_are_those_of_the_papers_example(stay, steps):
    transitions = [[[[1, 0]], [[0, 1]]], [[[0, 1]], [[1, 0]]]]
    game = {
        "kind": "stochastic",
        "discount": 0.9,
        "rewards": np.zeros((2, 2, 1)),
        "transitions": transitions,
    }
    result = run_evaluate(game, [[stay, 1 - stay], [1]], mixing_accuracy=0.01)
    assert result["mixing_time"]["steps"] == steps


def test_mixing_accuracy_is_rejected_on_a_graph():
    with pytest.raises(InvalidInput, match=r"/algorithm/mixing_accuracy: mixing_accuracy=0\.01"):
        run_evaluate({"kind": "catalog", "name": "flow_grid"}, [{}, {}], mixing_accuracy=0.01)


def test_a_policy_of_the_wrong_length_reports_its_pointer():
    with pytest.raises(InvalidInput, match="/algorithm/policies/1"):
        run_evaluate(PRISONERS_DILEMMA, [[1, 0], [0.5, 0.25, 0.25]])


@pytest.mark.parametrize("scale", [1e-250, 1, 1e250])
@pytest.mark.parametrize(("discount", "absorbing"), [(0.5, 0), (0.95, 3), (0.9999, 0), (0.9999, 3)])
def test_estimates_are_close_to_the_values_up_to_a_constant(discount, absorbing, scale):
    game = exact.build_random_game(0, 40, discount, players=3, absorbing=absorbing)
    policies = exact.draw_random_policies(game, 1)
    profile, mdp = [policy[0] for policy in policies], InducedMdp(game, policies, 1)
    policy_values = mdp.estimate_values(scale * game.rewards[1])
    best_values = mdp.estimate_values(scale * game.rewards[1], policy_values)
    for estimate, expected in (
        (policy_values, exact.compute_policy_value(game, profile, 1)),
        (best_values, exact.compute_best_response_value(game, profile, 1)),
    ):
        assert np.ptp(estimate[0] / scale - expected) <= 1e-9 * np.abs(expected).max()
