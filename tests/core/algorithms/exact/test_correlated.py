import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput, MethodFailed
from sbr_core.algorithms.exact import correlated
from sbr_core.numerics import max_entropy
from sbr_core.numerics.incentives import build_incentives, compute_deviation_gains
from tests.reference import general_sum as reference
from tests.reference.experiments import plan_experiment, run_with_restarts
from tests.reference.general_sum import draw_payoffs, run_algorithm

CHICKEN = np.array([[[6, 2], [7, 0]], [[6, 7], [2, 0]]], float)
SHAPES = [(2, 2), (6, 4), (9, 9), (3, 4, 2), (2, 1, 3, 2)]
OBJECTIVES = ["max_welfare", "max_entropy"]


def test_chicken_has_its_textbook_solution():
    result = run_algorithm(CHICKEN, "correlated")
    run = result.runs[0]
    assert np.array(run.joint_distribution) == pytest.approx(np.array([[0.5, 0.25], [0.25, 0]]))
    assert run.values == pytest.approx([5.25, 5.25])
    assert run.policies[0] == pytest.approx([0.75, 0.25])
    assert run.metrics["correlated_gap"] < 1e-12 < run.metrics["nash_gap"]
    assert result.summary["converged"] is True


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("level_count", [None, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_welfare_matches_highs(shape, level_count, coarse):
    for seed in range(6):
        payoffs = draw_payoffs(shape, seed, level_count)
        payoffs[-1] -= seed % 2 * payoffs[0]  # Conflict gives larger supports.
        run = run_algorithm(payoffs, "correlated", coarse=coarse).runs[0]
        rows = reference.build_incentive_rows(payoffs, coarse)
        assert (rows @ np.ravel(run.joint_distribution)).max() < 1e-9
        expected = reference.solve_max_welfare(rows, payoffs.sum(axis=0).ravel())
        assert sum(run.values) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("level_count", [None, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_maximum_entropy_matches_the_dual_solution(shape, level_count, coarse):
    payoffs = draw_payoffs(shape, 1, level_count)
    run = run_algorithm(payoffs, "correlated", coarse=coarse, objective="max_entropy").runs[0]
    expected = reference.solve_max_entropy(reference.build_incentive_rows(payoffs, coarse))
    assert np.ravel(run.joint_distribution) == pytest.approx(expected, abs=1e-5)


def test_a_large_constant_sum_game_is_solved_in_one_step():
    table = draw_payoffs((80, 80), 0)[0]
    result = run_algorithm([table, 1 - table], "correlated")
    assert result.steps == 1
    assert result.runs[0].metrics["correlated_gap"] < 1e-9


def test_sparse_and_dense_constraints_agree(monkeypatch):
    payoffs = draw_payoffs((5, 6), 0)
    dense = run_algorithm(payoffs, "correlated", objective="max_entropy").runs[0]
    monkeypatch.setattr(correlated, "SPARSE_COST_FACTOR", 0)
    sparse = run_algorithm(payoffs, "correlated", objective="max_entropy").runs[0]
    np.testing.assert_allclose(sparse.joint_distribution, dense.joint_distribution, atol=1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("scale", [1e-300, 0.01, 1e299])
def test_the_payoff_unit_changes_nothing(objective, scale):
    expected, actual = (
        run_algorithm(CHICKEN * factor, "correlated", objective=objective).runs[0]
        for factor in (1, scale)
    )
    np.testing.assert_allclose(actual.joint_distribution, expected.joint_distribution, atol=1e-9)


@pytest.mark.parametrize("coarse", [False, True])
def test_the_gap_is_each_players_best_deviation(coarse):
    payoffs = draw_payoffs((3, 4, 2), 0)
    distribution = np.random.default_rng(0).dirichlet(np.ones(24))
    row_gains = reference.build_incentive_rows(payoffs, coarse) @ distribution
    counts = np.array([3, 4, 2])
    blocks = np.split(row_gains, np.cumsum(counts if coarse else counts**2)[:-1])
    expected = [
        block.reshape(count, -1).max(axis=0).clip(0).sum()
        for block, count in zip(blocks, counts, strict=True)
    ]
    incentives = build_incentives(payoffs.reshape(3, -1), list(counts), coarse)
    assert compute_deviation_gains(incentives, distribution) == pytest.approx(expected)


def test_a_long_solve_resumes_bit_for_bit():
    payoffs = draw_payoffs((16, 16), 0)
    spec = reference.build_spec([payoffs[0], payoffs[1] / 10 - payoffs[0]])
    result = sbr_core.run({"game": spec, "algorithm": {"name": "correlated"}})
    resumed = run_with_restarts(plan_experiment(spec, {"name": "correlated"}), range(1))
    assert result.steps == resumed.steps > 3
    assert resumed.extras[0]["joint_distribution"].tolist() == result.runs[0].joint_distribution


@pytest.mark.parametrize(
    ("module", "limit", "objective", "message"),
    [
        (correlated, "MAX_BASIS_SIZE", "max_welfare", "support exceeds 1 joint"),
        (max_entropy, "MAX_ITERATIONS", "max_entropy", "could not certify"),
    ],
)
def test_an_unfinished_solve_fails_with_the_reason(monkeypatch, module, limit, objective, message):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(MethodFailed, match=message):
        run_algorithm(CHICKEN, "correlated", objective=objective)


@pytest.mark.parametrize(("objective", "size"), [("max_welfare", 120), ("max_entropy", 45)])
def test_an_oversized_game_is_refused_unless_coarse(objective, size):
    spec, algorithm = (
        reference.build_spec(draw_payoffs((size, size), 0)),
        {"name": "correlated", "objective": objective},
    )
    with pytest.raises(InvalidInput, match="set coarse to true"):
        plan_experiment(spec, algorithm)
    assert plan_experiment(spec, algorithm | {"coarse": True}).algorithm.coarse
