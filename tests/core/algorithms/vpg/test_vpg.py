import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.games.potential import require_potential
from tests.reference import exact
from tests.reference import variational as reference
from tests.reference.experiments import (
    build_catalog_spec,
    plan_experiment,
    run_vpg,
    run_with_restarts,
)

PENNIES = build_catalog_spec("skewed_pennies", tails=1)


def get_first_probabilities(result):
    return [np.ravel(policy)[0] for policy in result.runs[0].policies]


@pytest.mark.parametrize(
    ("game", "temperature", "mode", "first", "second", "gap", "potential"),
    [
        ("coordination", 0.2, "conditioned", 0.918925, 0.918925, 0.071216, 0.960264),
        ("coordination", 0.2, "plain", 0.992946, 0.992946, 0.006979, 1.002757),
        ("stag_hunt", 1, "conditioned", 0.422887, 0.422887, 0.138332, 1.656916),
        ("stag_hunt", 0.2, "plain", 0.026096, 0.026096, 0.018891, 0.759896),
        ("skewed_pennies", 0.05, "conditioned", 0.500011, 0.496642, 0.186248, None),
        ("skewed_pennies", 0.05, "plain", 0.266479, 0.159498, 0.013491, None),
        ("congestion", 0.2, "conditioned", 0.590757, 0.590757, 0.595118, 21.905421),
        ("congestion", 0.2, "plain", 0.624957, 0.624957, 0.429409, 21.937416),
        ("team", 0.2, "conditioned", 0.387003, 0.308978, 0.718372, 8.829518),
        ("team", 0.2, "plain", 0.359342, 0.231896, 0.551913, 8.855106),
    ],
)
def test_known_limits(game, temperature, mode, first, second, gap, potential):
    result = run_vpg(build_catalog_spec(game), temperature=temperature, mode=mode)
    metrics = result.runs[0].metrics
    assert result.summary["converged"] is True
    assert get_first_probabilities(result)[:2] == pytest.approx([first, second], abs=1e-6)
    assert metrics["worst_state_gap"] == pytest.approx(gap, abs=1e-6)
    assert metrics.get("potential") == pytest.approx(potential, abs=1e-6)


@pytest.mark.parametrize(("mode", "first"), [("conditioned", 0.389890), ("plain", 0.345815)])
def test_a_run_at_its_step_limit_has_not_converged(mode, first):
    result = run_vpg(build_catalog_spec("team"), temperature=0.2, mode=mode, steps=10)
    assert get_first_probabilities(result)[0] == pytest.approx(first, abs=1e-6)
    assert result.steps == 10
    assert result.runs[0].converged is result.summary["converged"] is False


def test_conditioned_mode_can_lower_the_potential():
    start = [[0.99, 0.01]] * 2
    result = run_vpg(
        build_catalog_spec("coordination"),
        temperature=0.2,
        mode="conditioned",
        initial_policies=start,
    )
    curve = result.trajectory.metrics["potential"].mean
    assert curve[[0, -1]] == pytest.approx([1.002551, 0.960264], abs=1e-6)


def test_conditioned_mode_can_stop_far_from_equilibrium():
    stalled = run_vpg(build_catalog_spec("coordination"), temperature=0.01, mode="conditioned")
    assert stalled.summary["converged"]
    assert get_first_probabilities(stalled)[0] == pytest.approx(0.501681, abs=1e-6)
    battle = run_vpg(
        build_catalog_spec("battle_of_the_sexes"), temperature=0.05, mode="conditioned"
    ).runs[0]
    assert battle.metrics["worst_state_gap"] == pytest.approx(0.124989, abs=1e-6)


def test_pennies_converges_unless_alpha_is_one():
    settings = {"temperature": 0.2, "initial_policies": [[0.9, 0.1], [0.3, 0.7]]}
    for mode in ("plain", "conditioned"):
        result = run_vpg(PENNIES, mode=mode, **settings)
        assert get_first_probabilities(result) == pytest.approx([0.5, 0.5], abs=1e-6)
    assert run_vpg(PENNIES, alpha=1, **settings).summary["converged"] is False


@pytest.mark.parametrize("mode", ["plain", "conditioned"])
@pytest.mark.parametrize("joint_entropy", [False, True])
@pytest.mark.parametrize(
    ("action_counts", "state_count", "discount", "absorbing"),
    [
        ((3, 9), 1, 0.0, 0),
        ((2, 1, 3), 4, 0.8, 0),
        ((2, 3), 120, 0.9, 0),  # Value iteration converges.
        ((2, 2), 120, 0.99, 2),  # It does not, so elimination is used.
    ],
)
def test_steps_match_a_transcription(
    mode, joint_entropy, action_counts, state_count, discount, absorbing
):
    rng = np.random.default_rng(state_count)
    cell_states = np.repeat(np.arange(state_count), np.prod(action_counts))
    transitions = rng.dirichlet(np.ones(state_count), len(cell_states))
    transitions[cell_states < absorbing] = np.eye(state_count)[cell_states[cell_states < absorbing]]
    if state_count > 100:  # Sparse, so that elimination costs more than iteration.
        transitions *= transitions >= np.sort(transitions)[:, [-3]]
        transitions /= transitions.sum(axis=1, keepdims=True)
    rewards = rng.random((len(action_counts), len(cell_states)))
    game = exact.build_markov_game([action_counts] * state_count, rewards, discount, transitions)
    settings = {"mode": mode, "steps": 12, "alpha": 0.3, "joint_entropy": joint_entropy}

    expected, _ = reference.run_vpg(reference.DenseTables(game), 0.4, **settings)
    actual = run_vpg(game, {"checkpoints": 1}, temperature=0.4, **settings).runs[0].policies
    for policy, expected_policy in zip(actual, expected, strict=True):
        assert policy == pytest.approx(expected_policy, abs=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_plain_fixed_points_are_logit_equilibria_within_the_gap_bound(seed):
    game, tau = exact.build_random_game(seed, 4, 0.7, players=2 + seed % 2), 0.3 + 0.1 * seed
    run = run_vpg(game, temperature=tau).runs[0]
    assert run.converged
    assert run.fixed_point_gap_bound == pytest.approx(
        tau * np.log(max(game.max_action_counts)) / 0.3
    )
    assert run.metrics["worst_state_gap"] <= run.fixed_point_gap_bound
    for player, policy in enumerate(run.policies):
        soft_values = run.estimates["v"][player]
        for state, q in enumerate(exact.compute_stage_tables(game, player, soft_values)):
            for other in reversed(range(game.player_count)):
                if other != player:
                    q = np.tensordot(q, run.policies[other][state], (other, 0))
            assert policy[state] == pytest.approx(np.exp((q - soft_values[state]) / tau), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_with_joint_entropy_a_team_potential_is_nondecreasing(seed):
    fields = exact.build_random_game(seed, 3, 0.9).model_dump()
    team = MarkovGame(**fields | {"rewards": np.tile(fields["rewards"][0] / 2 + 0.5, (2, 1))})
    result = run_vpg(team, {"checkpoints": 200}, temperature=0.5, joint_entropy=True, steps=200)
    assert np.diff(result.trajectory.metrics["potential"].mean).min() > -1e-9


@pytest.mark.parametrize(
    ("game", "smoothness"), [("coordination", 49.704061), ("team", 20450.406053)]
)
def test_the_eta_preset_is_the_inverse_smoothness(game, smoothness):
    resolved = plan_experiment(
        build_catalog_spec(game), {"name": "vpg", "temperature": 1, "eta": "1/L"}
    ).algorithm
    assert 1 / resolved.eta == pytest.approx(smoothness, abs=1e-6)


def test_a_tiny_step_is_not_convergence():
    assert (
        run_vpg(build_catalog_spec("stag_hunt"), alpha=1e-20, steps=50).summary["converged"]
        is False
    )


@pytest.mark.parametrize("mode", ["plain", "conditioned"])
def test_large_payoffs_converge_without_overflow(mode):
    payoffs = np.array([[3e8, 0], [5e8, 1e8]])
    dilemma = {"kind": "matrix", "payoffs": payoffs, "opponent_payoffs": payoffs.T}
    result = run_vpg(dilemma, temperature=0.01, mode=mode)
    assert result.summary["converged"]
    assert get_first_probabilities(result) == pytest.approx([0, 0], abs=1e-11)


def test_early_convergence_has_dense_checkpoints():
    experiment = {
        "game": build_catalog_spec("stag_hunt"),
        "algorithm": {"name": "vpg", "temperature": 1, "steps": 5000},
    }
    result = sbr_core.run(experiment | {"runs": 5})
    assert (result.algorithm.name, result.algorithm.mode, len(result.runs)) == ("vpg", "plain", 1)
    assert result.trajectory.steps[-1] == result.steps < 400
    assert len(result.trajectory.steps) > 40
    assert len(set(np.diff(result.trajectory.steps[:-1]))) == 1
    sparse = sbr_core.run(experiment | {"checkpoints": 100})
    assert sparse.trajectory.steps == [*range(0, result.steps, 50), result.steps]
    assert sparse.runs == result.runs
    assert run_vpg(build_catalog_spec("team"), steps=200).trajectory.steps == list(range(0, 201, 2))
    short = run_vpg(build_catalog_spec("team"), {"checkpoints": 4}, steps=20)
    assert short.trajectory.steps == [0, 5, 10, 15, 20]


@pytest.mark.parametrize("settings", [{"eta": "1/L"}, {"eta": 0.013}, {"mode": "conditioned"}])
def test_resolved_parameters_and_a_resumed_run_reproduce_the_result(settings):
    result = run_vpg(build_catalog_spec("congestion"), temperature=0.7, steps=300, **settings)
    plan = plan_experiment(
        build_catalog_spec("congestion"), result.algorithm.model_dump(mode="json"), checkpoints=7
    )
    assert plan.algorithm == result.algorithm
    shard_result = run_with_restarts(plan, range(1))
    assert shard_result.steps == result.steps
    assert np.array_equal(np.concatenate(shard_result.policies), result.runs[0].policies)


@pytest.mark.parametrize(
    ("settings", "pointer", "message"),
    [
        ({"temperature": 1, "eta": 0.2}, "/eta", "at most (1 - discount) / temperature = 0.1"),
        ({"eta": "fast"}, "/eta", "'1/L'"),
        ({"eta": 0.01, "alpha": 0.5}, "/eta", "only one"),
        ({"initial_policies": [[1, 0], [0.5, 0.5]]}, "/initial_policies/0", "action 1"),
        ({"initial_policies": [[0.5, 0.5]]}, "/initial_policies", "each of 2 players"),
        ({"replay": {}}, "/replay", "not used by the exact"),
        ({"opponent_model": "empirical", "prior": [[0.5, 0.5]] * 2}, "/prior", "not used"),
        ({"temperature": 5e-324}, "/temperature", "5e-324 must be between"),
    ],
)
def test_invalid_settings_are_rejected(settings, pointer, message):
    with pytest.raises(InvalidInput) as error:
        run_vpg(build_catalog_spec("team"), **settings)
    ((actual_pointer, detail),) = error.value.problems
    assert actual_pointer == f"/algorithm{pointer}"
    assert message in detail


def test_oversized_tables_and_buffers_are_rejected_before_allocation():
    with pytest.raises(InvalidInput, match="max_game_size"):
        run_vpg(build_catalog_spec("congestion", players=30))
    with pytest.raises(InvalidInput, match="working state"):
        run_vpg(
            build_catalog_spec("team"),
            opponent_model="empirical",
            steps=10**9,
            replay={"capacity": 10**9},
        )


def test_congestion_games_declare_a_valid_potential():
    worth = np.random.default_rng(0).random((3, 3))
    spec = build_catalog_spec("congestion", players=4, worth=worth.tolist())
    game = plan_experiment(spec).game
    assert game.get_table(2, state=1)[0, 2, 2, 2] == worth[1, 2] / 3
    require_potential(game)
    assert plan_experiment(build_catalog_spec("congestion", worth=[[1, 2]])).game.is_matrix


def test_a_temperature_that_would_overflow_is_rejected():
    game = {"kind": "matrix", "payoffs": [[3e20, 0], [5e20, 1e20]]}
    with pytest.raises(sbr_core.InvalidInput, match="1e-290 must be between"):
        run_vpg(game, temperature=1e-290)
