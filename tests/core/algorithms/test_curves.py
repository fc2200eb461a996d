"""The extra curves, and the paper's inequalities between them, on real runs."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import entropy

from sbr_core import InvalidInput, run
from sbr_core.algorithms.curves import CurveEvaluator
from sbr_core.metrics.snapshot import Snapshot
from tests.reference import exact

MATRIX = {"kind": "catalog", "name": "random_matrix", "params": {"rows": 3, "columns": 4}}
GARNET = {"kind": "catalog", "name": "garnet", "params": {"states": 4, "discount": 0.6}}
STEPSIZE = {"kind": "constant", "alpha": 0.2, "beta": 0.02}
POLICY_CURVES = ["regularized_nash_gap", "distance_to_nash_distribution", "min_policy_entry"]
LYAPUNOV_CURVES = ["lyapunov_v", "lyapunov_sum", "lyapunov_pi", "lyapunov_q"]


def run_learner(game, checkpoints, **algorithm):
    result = run({"game": game, "algorithm": algorithm, "checkpoints": checkpoints, "seed": 1})
    return result.runs[0], {name: band.mean for name, band in result.trajectory.metrics.items()}


def test_curves_match_their_definitions_with_padding_and_a_constant_sum():
    game, tau = exact.build_random_game(0, 5, 0.2, total=2), 0.3
    rng = np.random.default_rng(0)
    policies = exact.draw_random_policies(game, 1)
    v, q = list(rng.normal(size=(2, 1, 5))), [rng.normal(size=array.shape) for array in policies]
    curves = CurveEvaluator(game, tau, [*LYAPUNOV_CURVES, "min_policy_entry"])
    actual = curves.compute_metrics(Snapshot(policies, {"q": q, "v": v}))

    minimax_values = np.zeros(5)
    for _ in range(12):
        minimax_values = np.array(
            [
                exact.solve_with_highs(table)
                for table in exact.compute_stage_tables(game, 0, minimax_values)
            ]
        )
    gaps, squares, entries = np.zeros(5), 0.0, []
    for i in range(2):
        mdp = exact.build_induced_mdp(game, [policy[0] for policy in policies], i)
        for state, (reward, transitions) in enumerate(mdp):
            x = reward + 0.2 * transitions @ v[i][0]
            pi = policies[i][0, state, : len(x)]
            gaps[state] += tau * logsumexp(x / tau) - pi @ x - tau * entropy(pi)
            squares += np.sum((q[i][0, state, : len(x)] - x) ** 2)
            entries += list(pi)
    assert {name: values[0] for name, values in actual.items()} == pytest.approx(
        {
            "lyapunov_v": np.abs(v[0] - minimax_values).max()
            + np.abs(v[1] - (2.5 - minimax_values)).max(),
            "lyapunov_sum": np.abs(v[0] + v[1] - 2.5).max(),
            "lyapunov_pi": gaps.max(),
            "lyapunov_q": squares,
            "min_policy_entry": min(entries),
        }
    )


@pytest.mark.parametrize("tau", [0.1, 1.0])
def test_sbr_satisfies_the_bounds_for_matrix_games(tau):
    options = {"steps": 4000, "temperature": tau, "stepsize": STEPSIZE, "curves": POLICY_CURVES}
    final, curve = run_learner(MATRIX, 200, name="sbr", **options)
    regularized = curve["regularized_nash_gap"]
    assert np.abs(np.concatenate(final.estimates["q"])).max() <= 1
    assert curve["min_policy_entry"].min() >= 1 / (1 + 3 * np.exp(2 / tau))
    assert all(tau / 2 * curve["distance_to_nash_distribution"] ** 2 <= regularized)
    assert all(curve["nash_gap"] <= regularized + 2 * tau * np.log(4))
    assert regularized.min() > 0


def test_vi_sbr_satisfies_the_bounds_for_stochastic_games():
    tau, gamma = 0.05, 0.6
    options = {"outer_steps": 30, "inner_steps": 2000, "temperature": tau, "stepsize": STEPSIZE}
    final, curve = run_learner(
        GARNET, 30, name="vi_sbr", curves=[*LYAPUNOV_CURVES, POLICY_CURVES[2]], **options
    )
    max_value, smoothing = 1 / (1 - gamma), tau * np.log(3)
    v, total, pi = (curve[name] for name in LYAPUNOV_CURVES[:3])
    assert max(np.abs(final.estimates[name]).max() for name in "qv") <= max_value
    assert curve["min_policy_entry"].min() >= 1 / (1 + 2 * np.exp(2 * max_value / tau))
    assert all(curve["nash_gap"] <= 4 * max_value * (2 * total + v + pi + 2 * smoothing))


def test_the_value_estimates_satisfy_the_papers_drift_inequalities():
    tau, gamma, game = 0.05, 0.6, exact.build_game(GARNET)
    options = {
        "inner_steps": 500,
        "temperature": tau,
        "stepsize": STEPSIZE,
        "curves": LYAPUNOV_CURVES,
    }
    runs = [run_learner(GARNET, 1, name="vi_sbr", outer_steps=t, **options)[0] for t in range(1, 9)]
    for before, after in pairwise(runs):
        # The inner loop's errors are measured against the value estimates that it used.
        estimates = {"q": after.estimates["q"], "v": before.estimates["v"]}
        batched = {name: [array[None] for array in pair] for name, pair in estimates.items()}
        snapshot = Snapshot([policy[None] for policy in after.policies], batched)
        v, total, pi, q = (
            CurveEvaluator(game, tau, LYAPUNOV_CURVES).compute_metrics(snapshot).values()
        )
        errors = 4 * total + 2 * q**0.5 + 4 * pi + 6 * tau * np.log(3)
        assert after.metrics["lyapunov_v"] <= gamma * v + errors
        assert after.metrics["lyapunov_sum"] <= gamma * total + 2 * q**0.5


def test_dsbr_converges_to_the_nash_distribution():
    _, curve = run_learner(
        MATRIX, 5, name="dsbr", steps=5000, temperature=0.3, curves=POLICY_CURVES
    )
    distance = curve["distance_to_nash_distribution"]
    assert distance[-1] < 1e-9 < 0.1 < distance[0]


def test_a_result_includes_the_regularized_gap_by_default():
    options = {"name": "sbr", "steps": 100}
    default_run, curve = run_learner(MATRIX, 5, **options)
    assert list(curve) == ["nash_gap"]
    assert (
        default_run.metrics
        == run_learner(MATRIX, 5, curves=POLICY_CURVES[:1], **options)[0].metrics
    )


@pytest.mark.parametrize(
    ("game", "name", "curve"),
    [
        (MATRIX, "dsbr", "lyapunov_q"),
        (MATRIX, "sbr", "lyapunov_v"),
        (GARNET, "vi_sbr", POLICY_CURVES[0]),
    ],
)
def test_a_curve_that_does_not_apply_is_rejected(game, name, curve):
    with pytest.raises(InvalidInput, match=f"/algorithm/curves/1: {curve}"):
        run_learner(game, 1, name=name, curves=["min_policy_entry", curve])


def test_a_fixed_opponent_excludes_the_curves_of_two_learners():
    fixed = {"player": 1, "policy": [0.5, 0.5, 0]}
    with pytest.raises(InvalidInput, match="best_response_gap"):
        run_learner(MATRIX, 1, name="sbr", fixed_opponent=fixed, curves=["lyapunov_q"])
