import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import entropy

import sbr_core
from sbr_core import MethodFailed, run
from sbr_core.algorithms.exact.qre import Qre
from sbr_core.algorithms.exact.shapley import run_solver
from tests.reference import exact


def run_qre(payoffs, temperature):
    algorithm = {"name": "qre", "temperature": temperature}
    return run({"game": {"kind": "matrix", "payoffs": payoffs}, "algorithm": algorithm}).runs[0]


@pytest.mark.parametrize("name", [name for name, case in exact.HARD_GAMES.items() if "qre" in case])
def test_hard_games_match_their_known_distributions(name):
    game, expected = exact.HARD_GAMES[name]["game"], exact.HARD_GAMES[name]["qre"]
    algorithm = {"name": "qre", "temperature": expected["temperature"]}
    result = run({"game": game, "algorithm": algorithm}).runs[0]
    actual, expected_entries = np.concatenate(result.policies), np.concatenate(expected["policies"])
    assert actual == pytest.approx(expected_entries, rel=1e-9, abs=0)


@pytest.mark.parametrize("temperature", [1e6, 0.3, 1e-2, 1e-5])
@pytest.mark.parametrize("seed", range(12))
def test_each_policy_is_the_softmax_of_its_payoffs(seed, temperature):
    payoffs = exact.build_ill_conditioned_matrix(seed)
    result = run_qre(payoffs, temperature)
    x, y = result.policies
    assert x == pytest.approx(softmax(payoffs @ y / temperature), abs=1e-9)
    assert y == pytest.approx(softmax(-x @ payoffs / temperature), abs=1e-9)
    assert result.metrics["nash_gap"] <= temperature * np.log(payoffs.size) + 1e-12
    assert result.metrics["regularized_nash_gap"] <= 1e-12 * (1 + temperature)


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (1e290, 0), (1, 1e5)])
def test_the_solution_is_invariant_to_scaling_and_shifting(scale, shift):
    payoffs = exact.build_ill_conditioned_matrix(0)
    transformed = run_qre(scale * payoffs + shift, 0.1 * scale).policies
    expected = np.concatenate(run_qre(payoffs, 0.1).policies)
    assert np.concatenate(transformed) == pytest.approx(expected, abs=1e-9)


def test_it_approaches_the_equilibrium_as_probabilities_underflow():
    x, y = run_qre([[3, -1, 2], [-2, 4, 1]], 1e-12).policies
    assert [*x, *y] == pytest.approx([0.6, 0.4, 0.5, 0.5, 0], abs=1e-9)
    assert y[2] == 0


def test_ties_that_rounding_would_decide_fail_with_the_reason():
    distances = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
    with pytest.raises(MethodFailed, match="temperature=1e-12 is too low"):
        run_qre(distances, 1e-12)


@pytest.mark.parametrize(
    ("discount", "absorbing", "temperature"), [(0, 0, 1), (0.9, 0, 0.5), (0.999, 2, 0.01)]
)
def test_a_stochastic_game_reaches_the_regularized_fixed_point(discount, absorbing, temperature):
    game = exact.build_random_game(0, 10, discount, total=3, absorbing=absorbing)
    snapshot = run_solver(Qre(temperature=temperature), game).take_snapshot()
    value, opponent_value = (values[0] for values in snapshot.estimates["v"])
    assert value + opponent_value == pytest.approx(np.full(10, 3 / (1 - discount)))
    for state, table in enumerate(exact.compute_stage_tables(game, 0, value)):
        x, y = (snapshot.policies[i][0, state, : table.shape[i]] for i in range(2))
        assert x == pytest.approx(softmax(table @ y / temperature), abs=1e-9)
        assert y == pytest.approx(softmax(-x @ table / temperature), abs=1e-9)
        regularized_value = temperature * (logsumexp(table @ y / temperature) - entropy(y))
        assert value[state] == pytest.approx(regularized_value, abs=1e-10)


def test_slowly_converging_newton_steps_reach_the_tolerance():
    game = {"kind": "catalog", "name": "alesia"}
    result = sbr_core.run({"game": game, "algorithm": {"name": "qre", "temperature": 1e-4}})
    assert result.summary["regularized_nash_gap"].mean < 1e-9
