"""`vpg` and `flow_equilibrium` against the exact solvers, and `evaluate` on their games."""

import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from tests.reference import variational as reference
from tests.reference.experiments import (
    build_catalog_spec,
    plan_experiment,
    round_trip_plan,
    run_flow_equilibrium,
    run_vpg,
)


def run_evaluate(game, policies, **settings):
    algorithm = {"name": "evaluate", "policies": policies, **settings}
    return sbr_core.run({"game": game, "algorithm": algorithm}).runs[0]


@pytest.mark.parametrize("seed", range(8))
def test_three_methods_find_the_same_logit_equilibrium(seed):
    rng = np.random.default_rng(seed)
    payoffs, tau = rng.uniform(-1, 1, rng.integers(1, 6, 2)), rng.uniform(0.15, 1)
    game = {"kind": "matrix", "payoffs": payoffs}
    exact = sbr_core.run({"game": game, "algorithm": {"name": "qre", "temperature": tau}}).runs[0]
    vpg_run = run_vpg(game, temperature=tau, alpha=0.05).runs[0]
    flow_run = run_flow_equilibrium(
        reference.build_one_move_graph([payoffs, -payoffs]), temperature=tau
    ).runs[0]
    assert vpg_run.converged
    assert flow_run.converged
    for player, policy in enumerate(exact.policies):
        assert vpg_run.policies[player] == pytest.approx(policy, abs=1e-8)
        assert flow_run.policies[player]["start"] == pytest.approx(policy, abs=1e-8)


@pytest.mark.parametrize(
    ("game", "solve"),
    [
        (build_catalog_spec("congestion"), run_vpg),
        (build_catalog_spec("battle_of_the_sexes"), run_vpg),
        (build_catalog_spec("flow_grid"), run_flow_equilibrium),
        (build_catalog_spec("flow_grid", private=True), run_flow_equilibrium),
    ],
)
def test_evaluate_reproduces_the_metrics_of_a_run(game, solve):
    run = solve(game).runs[0]
    evaluated = run_evaluate(game, run.policies)
    assert evaluated.metrics["nash_gap"] == pytest.approx(run.metrics["nash_gap"], abs=1e-9)
    assert np.array(evaluated.values) == pytest.approx(np.array(run.values), abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_evaluate_on_a_graph_matches_a_transcription(seed):
    spec = reference.build_random_graph(seed, player_count=1 + seed % 3)
    rng = np.random.default_rng(seed)
    graph = reference.Graph(spec)
    profile = graph.build_uniform_policies()
    for rows in profile.values():
        rows[: graph.player_count] = [rng.dirichlet(row * 3) for row in rows[: graph.player_count]]
    policies = [
        {name: rows[player] for name, rows in profile.items() if len(rows[player]) > 1}
        for player in range(graph.player_count)
    ]
    run = run_evaluate(spec, policies)
    terminal_probabilities = graph.compute_terminal_distribution(profile)
    assert run.terminal_distribution == pytest.approx(terminal_probabilities)
    for player in range(graph.player_count):
        value = sum(
            probability * graph.utilities[name][player]
            for name, probability in terminal_probabilities.items()
        )
        best = graph.compute_best_value(profile, player)
        assert profile["n0"][player] @ run.q[player]["n0"] == pytest.approx(value)
        assert run.best_response_values[player] == pytest.approx(best)
        assert run.gains[player] == pytest.approx(best - value)
        deviation = [*policies[:player], run.best_responses[player], *policies[player + 1 :]]
        assert run_evaluate(spec, deviation).values[player] == pytest.approx(best)


def test_policies_by_node_round_trip_through_storage():
    algorithm = {"name": "evaluate", "policies": [{"start": [0.25, 0.75]}]}
    plan = plan_experiment(reference.build_one_move_graph([[0, 1]]), algorithm)
    assert round_trip_plan(plan).algorithm == plan.algorithm


@pytest.mark.parametrize(
    ("policies", "settings", "pointer", "message"),
    [
        ([{"start": [0.5, 0.6]}], {}, "/policies/0/start", "sums to 1.1"),
        ([{"start": [-0.5, 1]}], {}, "/policies/0/start/0", "0"),
        ([{}], {}, "/policies/0/start", "player 1's 2 actions"),
        ([{"start": [1, 0], "end0": [1]}], {}, "/policies/0/end0", "no inner node"),
        ([[0.5, 0.5]], {}, "/policies/0", "should map"),
        ([{"start": [1, 0]}] * 2, {}, "/policies", "each of 1 players"),
        ([{"start": [1, 0]}], {"mixing_accuracy": 0.1}, "/mixing_accuracy", "graph"),
    ],
)
def test_invalid_policies_on_a_graph_are_rejected(policies, settings, pointer, message):
    with pytest.raises(InvalidInput) as error:
        run_evaluate(reference.build_one_move_graph([[0, 1]]), policies, **settings)
    ((actual_pointer, detail),) = error.value.problems
    assert actual_pointer == f"/algorithm{pointer}"
    assert message in detail


def test_a_matrix_game_rejects_policies_by_node():
    with pytest.raises(InvalidInput, match="/algorithm/policies/0"):
        run_evaluate(build_catalog_spec("stag_hunt"), [{"start": [1, 0]}] * 2)
