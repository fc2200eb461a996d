import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from tests.reference import exact
from tests.reference.experiments import build_catalog_spec, plan_experiment
from tests.reference.general_sum import solve_max_entropy

ALGORITHM = {"name": "minimax", "selection": "max_entropy"}
WIN_RATES = np.array(
    [[0.5, 0.38, 0.7, 0.9], [0.62, 0.5, 0.42, 0.6], [0.3, 0.58, 0.5, 0.8], [0.1, 0.4, 0.2, 0.5]]
)
# Agents 0 and 1 tie, so every mixture of them is optimal, and agent 2's rating depends on it.
TIED_WIN_RATES = np.array([[0.5, 0.5, 0.9], [0.5, 0.5, 0.6], [0.1, 0.4, 0.5]])


def solve_table(payoffs):
    game = {"kind": "matrix", "payoffs": payoffs}
    return sbr_core.run({"game": game, "algorithm": ALGORITHM}).runs[0]


@pytest.mark.parametrize("scale", [1e-300, 1, 100])
def test_clones_share_their_probability(scale):
    agents = [0, 1, 1, 2, 3]
    run = solve_table(scale * WIN_RATES[np.ix_(agents, agents)])
    for policy in run.policies:
        assert policy == pytest.approx([0.2, 0.25, 0.25, 0.3, 0], abs=1e-9)
    assert np.divide(run.ratings[0], scale) == pytest.approx([0.5, 0.5, 0.5, 0.5, 0.28])


@pytest.mark.parametrize("table", [WIN_RATES, TIED_WIN_RATES])
@pytest.mark.parametrize("clone", range(3))
def test_clones_change_no_rating(table, clone):
    agents = [*range(len(table)), clone, clone]
    original, cloned = solve_table(table), solve_table(table[np.ix_(agents, agents)])
    np.testing.assert_allclose(cloned.ratings, np.array(original.ratings)[:, agents], atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_degenerate_games_match_the_dual_solution(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(3, size=rng.integers(2, 8, 2)).astype(float)
    run = solve_table(table)
    assert run.values[0] == pytest.approx(exact.solve_with_highs(table), abs=1e-9)
    assert run.policies[0] == pytest.approx(solve_max_entropy(run.values[0] - table.T), abs=1e-5)
    assert run.policies[1] == pytest.approx(solve_max_entropy(table - run.values[0]), abs=1e-5)


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (build_catalog_spec("big_match"), "only matrix games"),
        ({"kind": "matrix", "payoffs": np.zeros((2, 4000))}, "operations per iteration"),
    ],
)
def test_unsupported_games_are_refused(game, message):
    with pytest.raises(InvalidInput, match=f"/algorithm/selection: .*{message}"):
        plan_experiment(game, ALGORITHM)


@pytest.mark.parametrize("method", ["newton", "value_iteration"])
@pytest.mark.parametrize("reward", [0, 2, -1e-300, 1e298])
def test_equal_rewards_are_solved_in_one_step(method, reward):
    game = {
        "kind": "stochastic",
        "discount": 0.9,
        "rewards": np.full((2, 2, 2), reward, float),
        "transitions": np.full((2, 2, 2, 2), 0.5),
    }
    result = sbr_core.run({"game": game, "algorithm": {"name": "minimax", "method": method}})
    assert result.steps == 1
    np.testing.assert_allclose(result.runs[0].values[0], 10 * reward, rtol=1e-12)
