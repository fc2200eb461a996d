import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from sbr_core.compiler.random import create_stream_keys
from tests.reference import variational as reference
from tests.reference.experiments import (
    build_catalog_spec,
    plan_experiment,
    round_trip_plan,
    run_flow_equilibrium,
    run_vpg,
    run_with_restarts,
)

SKEW = np.diag([1, 0.25])
SAMPLED = {"method": "trajectory_balance"}


def compute_total_variation(one, other):
    return sum(abs(one[name] - other[name]) for name in one) / 2


def get_policies_by_node(graph, run):
    return {
        name: [policy[name] for policy in run.policies] + graph.chance.get(name, [])
        for name in graph.next
    }


@pytest.mark.parametrize(
    ("rewards", "corner", "distances", "gain"),
    [
        ("separable", 0.04, [0, 0], 0.363563),
        ("diagonal", 0.125991, [0.163041, 0.163041], 0.399722),
        ("opposed", 0.133239, [0.127170, 0.449275], 0.306609),
    ],
)
def test_known_grids_by_both_methods(rewards, corner, distances, gain):
    game = build_catalog_spec("flow_grid", rewards=rewards)
    result = sbr_core.run({"game": game})
    run = result.runs[0]
    assert result.algorithm.name == "flow_equilibrium"
    assert result.summary["converged"] is True
    assert run.metrics["residual"] < 1e-12
    assert run.terminal_distribution["3,3,3"] == pytest.approx(corner, abs=1e-6)
    assert run.target_distances == pytest.approx(distances, abs=1e-6)
    assert run.gains[0] == pytest.approx(gain, abs=1e-6)
    for sampled in run_flow_equilibrium(game, {"runs": 4}, **SAMPLED).runs:
        assert (
            compute_total_variation(sampled.terminal_distribution, run.terminal_distribution) < 0.06
        )


def test_the_catalog_grid_matches_an_explicit_spec():
    explicit = run_flow_equilibrium(
        reference.build_grid_graph(4, lambda x, y: [1 + x * y, 1 + (4 - x) * y])
    ).runs[0]
    built_in = run_flow_equilibrium(build_catalog_spec("flow_grid", moves=4)).runs[0]
    assert built_in.terminal_distribution == pytest.approx(explicit.terminal_distribution)
    assert built_in.policies[1]["2,0,1"] == pytest.approx(explicit.policies[1]["2,0,1"])


def build_explicit_private_grid():
    nodes = {
        f"{t},{x}": {"next": [f"{t + 1},{x}", f"{t + 1},{x + 1}"]}
        for t in range(3)
        for x in range(t + 1)
    }
    graph = {"root": "0,0", "nodes": nodes, "terminals": [f"3,{x}" for x in range(4)]}
    x, y = np.indices((4, 4))
    return {
        "kind": "private_graphs",
        "graphs": [graph] * 2,
        "rewards": [1 + x * y, 1 + (3 - x) * y],
    }


@pytest.mark.parametrize(
    "game", [build_catalog_spec("flow_grid", private=True), build_explicit_private_grid()]
)
def test_private_graphs_have_a_strict_equilibrium(game):
    run = run_flow_equilibrium(game).runs[0]
    first = list(run.terminal_distribution[0].values())
    assert first == pytest.approx([0.076149, 0.200078, 0.309990, 0.413783], abs=1e-6)
    assert max(run.metrics["target_distance"], run.metrics["residual"]) < 1e-10
    sampled = run_flow_equilibrium(game, **SAMPLED).runs[0].terminal_distribution
    assert max(map(compute_total_variation, sampled, run.terminal_distribution, strict=True)) < 0.06


def test_unequal_private_graphs_match_the_logit_equilibrium_over_terminals():
    graphs = [
        {"root": "r", "nodes": {"r": {"next": ["a", "b"]}}, "terminals": ["b", "a"]},
        {
            "root": "r",
            "nodes": {"m": {"next": ["y", "z", "z"]}, "x": {}, "r": {"next": ["m", "x", "y"]}},
            "terminals": ["x", "y", "z"],
        },
        {"root": "r", "nodes": {"r": {"next": ["only"]}}, "terminals": ["only"]},
    ]
    utilities = np.random.default_rng(0).normal(size=(3, 2, 3, 1))
    run = run_flow_equilibrium(
        {"kind": "private_graphs", "graphs": graphs, "rewards": list(np.exp(utilities))}
    ).runs[0]
    logit = run_vpg({"kind": "n_player", "payoffs": list(utilities)}, temperature=1).runs[0]
    for graph, terminal_probabilities, policy in zip(
        graphs, run.terminal_distribution, logit.policies, strict=True
    ):
        assert [terminal_probabilities[name] for name in graph["terminals"]] == pytest.approx(
            policy, abs=1e-9
        )
    assert run.values == pytest.approx(logit.values, abs=1e-9)
    assert run.metrics["nash_gap"] == pytest.approx(logit.metrics["nash_gap"], abs=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_steps_and_gains_match_a_transcription_and_the_bound_holds_anywhere(seed):
    spec, tau = reference.build_random_graph(seed, player_count=1 + seed % 3), 0.1 * (1 + seed % 7)
    graph, steps = reference.Graph(spec), 1 + seed % 5
    result = run_flow_equilibrium(spec, temperature=tau, damping=0.6, steps=steps)
    run, expected = result.runs[0], graph.iterate_fixed_point(tau, 0.6, steps)
    for name, rows in get_policies_by_node(graph, run).items():
        assert np.concatenate(rows) == pytest.approx(np.concatenate(expected[name]), abs=1e-10)
    terminal_probabilities = graph.compute_terminal_distribution(expected)
    assert run.terminal_distribution == pytest.approx(terminal_probabilities, abs=1e-10)
    values = sum(
        probability * graph.utilities[name] for name, probability in terminal_probabilities.items()
    )
    best = [graph.compute_best_value(expected, player) for player in range(graph.player_count)]
    assert run.values == pytest.approx(values, abs=1e-10)
    assert run.gains == pytest.approx(best - values, abs=1e-10)
    assert (np.array(run.gains) <= np.array(run.gain_bounds) + 1e-12).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_single_player_terminates_in_proportion_to_its_reward(seed):
    spec = reference.build_random_graph(seed, player_count=1, chance_probability=0)
    terminal_probabilities = (
        run_flow_equilibrium(spec, temperature=0.5).runs[0].terminal_distribution
    )
    weights = np.array([spec["nodes"][name]["rewards"][0] ** 2 for name in terminal_probabilities])
    assert list(terminal_probabilities.values()) == pytest.approx(
        weights / weights.sum(), abs=1e-10
    )


def test_the_bound_scales_with_the_utility_magnitude():
    metrics = run_flow_equilibrium(reference.build_one_move_graph([[0.0, 5.0]])).runs[0].metrics
    assert metrics["exploitability"] == pytest.approx(0.033464, abs=1e-6)
    assert metrics["exploitability_bound"] / 5 == pytest.approx(0.026952, abs=1e-6)


def test_adaptive_damping_converges_where_the_initial_damping_does_not():
    game = reference.build_one_move_graph([SKEW, 1 - SKEW])
    assert run_flow_equilibrium(game, temperature=0.05, damping=0.5).summary["converged"] is False
    for result in (
        run_flow_equilibrium(game, temperature=0.05, damping=0.02),
        run_flow_equilibrium(game, temperature=0.05),
    ):
        assert result.summary["converged"] is True
        first = [policy["start"][0] for policy in result.runs[0].policies]
        assert first == pytest.approx([0.266479, 0.159498], abs=1e-6)
    low_temperature_run = run_flow_equilibrium(game, temperature=0.01).runs[0]
    assert low_temperature_run.converged
    assert (
        run_flow_equilibrium(
            game, temperature=0.01, damping=low_temperature_run.damping, steps=10**5
        )
        .runs[0]
        .converged
    )


def test_trajectory_balance_matches_a_transcription():
    spec, tau, episodes = reference.build_random_graph(4, chance_probability=0.5), 0.7, 60
    graph, game = reference.Graph(spec), plan_experiment(spec).game
    policies, totals = graph.build_uniform_policies(), np.zeros(2)
    logits = {name: [0 * row for row in rows] for name, rows in policies.items()}
    start, stride = create_stream_keys(0, range(1))[0].tolist()
    assert graph.chance
    for episode in range(episodes):
        name, path, log_ratio = graph.root, [], 0
        while name in graph.next:
            actions = []
            for axis, row in enumerate(policies[name]):
                counter = (episode * game.state_count + game.names.index(name)) * 3 + axis
                actions.append(
                    np.searchsorted(
                        row.cumsum(), compute_split_mix_uniform(start + stride * counter)
                    )
                )
                log_ratio += np.log(row[actions[-1]])
            path.append((name, actions))
            name = graph.next[name][tuple(actions)]
            log_ratio += np.log(graph.in_degrees[name])
        changes = 0.1 / (1 + episode / 20) * (totals + log_ratio - graph.utilities[name] / tau)
        totals -= changes
        for name, actions in path:
            for i, change in enumerate(changes):
                row = policies[name][i]
                logits[name][i] -= change * (np.eye(len(row))[actions[i]] - row)
                policies[name][i] = np.exp(logits[name][i]) / np.exp(logits[name][i]).sum()

    run = run_flow_equilibrium(
        spec, temperature=tau, steps=episodes, decay_steps=20, **SAMPLED
    ).runs[0]
    for name, rows in get_policies_by_node(graph, run).items():
        assert np.concatenate(rows) == pytest.approx(np.concatenate(policies[name]), abs=1e-10)


def compute_split_mix_uniform(bits):
    bits %= 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return ((bits ^ bits >> 31) >> 12) / 2**52


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (reference.build_one_move_graph([SKEW, 1 - SKEW]), {"temperature": 0.1}),
        (reference.build_random_graph(4, chance_probability=0.5), {"steps": 200, **SAMPLED}),
        (build_catalog_spec("flow_grid", private=True), {}),
    ],
)
def test_a_stored_and_resumed_run_repeats_the_result(game, settings):
    result = run_flow_equilibrium(game, {"runs": 3}, **settings)
    plan = plan_experiment(game, result.algorithm.model_dump(mode="json"), runs=3, checkpoints=9)
    last = len(result.runs) - 1
    shard_result = run_with_restarts(round_trip_plan(plan), range(last, last + 1))
    assert shard_result.steps == result.steps
    assert (
        shard_result.extras[0]["terminal_distribution"] == result.runs[last].terminal_distribution
    )
    parsed = sbr_core.Result.model_validate_json(result.model_dump_json())
    assert parsed.model_dump(mode="json") == result.model_dump(mode="json")


@pytest.mark.parametrize(
    ("game", "algorithm", "message"),
    [
        ("team", {"name": "flow_equilibrium"}, "does not support this game.*choose from .*vpg"),
        ("flow_grid", {"name": "vpg"}, "choose from .*flow_equilibrium"),
        ("flow_grid", {"name": "sbr"}, "choose from .*flow_equilibrium"),
        ("congestion", {"name": "minimax"}, "needs a two-player constant-sum game"),
        ("flow_grid", {"name": "flow_equilibrium", "damping": 0.1, **SAMPLED}, "not used"),
        (
            "flow_grid",
            {"name": "flow_equilibrium", "temperature": 1e-310},
            "1e-310 must be at least",
        ),
    ],
)
def test_unsupported_games_and_settings_are_rejected(game, algorithm, message):
    with pytest.raises(InvalidInput, match=message):
        plan_experiment(build_catalog_spec(game), algorithm)
