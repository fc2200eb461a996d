"""`nash` against closed forms, brute force and an independent best-response check."""

import numpy as np
import pytest

import sbr_core
from sbr_core import Experiment, InvalidInput, Limits, MethodFailed
from sbr_core.algorithms.nash import enumeration, two_player
from sbr_core.execution.plan import build_plan
from sbr_core.execution.shard import Shard
from sbr_core.schema.parsing import parse
from tests.reference.equilibria import (
    build_random_game,
    compute_max_relative_gain,
    list_extreme_equilibria,
)
from tests.reference.sampled import build_random_stochastic


def run_nash(game, **fields):
    return sbr_core.run({"game": game, "algorithm": {"name": "nash"} | fields}).runs[0]


def build_one_move_game(*tables):
    return {"kind": "n_player", "payoffs": [np.array(table, float) for table in tables]}


def list_profiles(run):
    return sorted(tuple(np.concatenate(entry["policies"]).round(10)) for entry in run.equilibria)


@pytest.mark.parametrize("method", ["auto", "lemke_howson", "logit"])
def test_unique_mixed_equilibrium_matches_closed_form(method):
    run = run_nash(build_one_move_game([[0, 50], [30, 20]], [[10, -40], [-10, 20]]), method=method)
    np.testing.assert_allclose(run.policies, [[0.375, 0.625], [0.5, 0.5]], atol=1e-12)
    np.testing.assert_allclose(run.values, [25, -2.5])
    assert [entry["values"] for entry in run.equilibria] == [run.values]


@pytest.mark.parametrize("method", ["auto", "logit"])
@pytest.mark.parametrize("seed", range(18))
def test_no_player_gains_in_random_games(seed, method):
    action_counts = [(4, 3), (2, 3, 3), (2, 2, 3, 2)][seed % 3]
    game = build_random_game(seed, action_counts, [0, 1, 6][seed // 6], levels=seed % 2 * 3)
    assert compute_max_relative_gain(game, run_nash(game, method=method).policies) <= 1e-8


@pytest.mark.parametrize(("action_counts", "state_count"), [((150, 200), 0), ((3, 3), 210)])
def test_no_player_gains_in_large_games(action_counts, state_count):
    game = build_random_game(0, action_counts, state_count, branching=10)
    assert compute_max_relative_gain(game, run_nash(game).policies) <= 1e-8


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (1e297, 0), (0.01, -7), (1, 1e12)])
@pytest.mark.parametrize(
    ("action_counts", "state_count"), [((5, 5), 0), ((3, 3, 3), 0), ((3, 3), 4)]
)
def test_policies_ignore_a_players_unit_and_shift(action_counts, state_count, scale, shift):
    game = build_random_game(3, action_counts, state_count, levels=20)
    field = "rewards" if state_count else "payoffs"
    transformed = game | {field: [scale * game[field][0] + shift, *game[field][1:]]}
    np.testing.assert_allclose(run_nash(transformed).policies, run_nash(game).policies, atol=1e-8)


@pytest.mark.parametrize("find", ["one", "pure", "all"])
@pytest.mark.parametrize("payoff", [0, 1e-300, 1e300])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 2)])
def test_constant_games(shape, payoff, find):
    run = run_nash(build_one_move_game(*np.full((2, *shape), payoff)), find=find)
    assert run.values == pytest.approx([payoff] * 2, rel=1e-12, abs=0)
    assert len(run.equilibria) == (1 if find == "one" else np.prod(shape))


@pytest.mark.parametrize("seed", range(40))
def test_extreme_equilibria_of_degenerate_games_match_brute_force(seed):
    game = build_random_game(seed, (2 + seed % 4, 2 + seed // 10), levels=2 + seed % 3)
    expected = sorted(map(tuple, np.round(list_extreme_equilibria(*game["payoffs"]), 10)))
    in_tenths = build_one_move_game(*(table / 10 + 0.3 for table in game["payoffs"]))
    for spec in game, in_tenths:
        np.testing.assert_allclose(list_profiles(run_nash(spec, find="all")), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["logit", "policy_iteration"])
def test_ragged_zero_sum_game_has_the_minimax_values(method):
    game = build_random_stochastic([(2, 3), (3, 1), (1, 2), (3, 3)], terminal=True)
    expected = sbr_core.run({"game": game, "algorithm": {"name": "minimax"}}).runs[0].values
    np.testing.assert_allclose(run_nash(game, method=method).values, expected, atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "logit"])
def test_undiscounted_game_matches_its_discounted_equivalent(method):
    game = build_random_game(0, (2, 3), 3, discount=0.8)
    transitions = np.pad(0.8 * game["transitions"], [(0, 1), (0, 0), (0, 0), (0, 1)])
    transitions[..., -1] = 1 - transitions.sum(axis=3)
    rewards = [np.pad(table, [(0, 1), (0, 0), (0, 0)]) for table in game["rewards"]]
    episodic = game | {"rewards": rewards, "transitions": transitions, "discount": 1}
    policies = [policy[:3] for policy in run_nash(episodic, method=method).policies]
    assert compute_max_relative_gain(game, policies) <= 1e-8


def test_coordination_game_has_an_equilibrium_for_every_support():
    assert len(run_nash(build_one_move_game(np.eye(8), np.eye(8)), find="all").equilibria) == 255


def test_pure_equilibria_are_listed_and_policies_exist_without_any():
    agreement = np.zeros((2, 2, 2))
    agreement[0, 0, 0] = agreement[1, 1, 1] = 1
    run = run_nash(build_one_move_game(*[agreement] * 3), find="pure")
    assert list_profiles(run) == [(0, 1) * 3, (1, 0) * 3]
    run = run_nash(build_one_move_game(np.eye(2), -np.eye(2)), find="pure")
    assert run.equilibria == []
    np.testing.assert_allclose(run.policies, 0.5)


def test_finitely_repeated_prisoners_dilemma_defects_throughout():
    payoffs = np.array([[3.0, 0], [5, 1]])
    game = {"kind": "n_player", "rewards": [payoffs[None], payoffs.T[None]], "horizon": 5}
    run = run_nash(game | {"transitions": np.ones((1, 2, 2, 1))})
    np.testing.assert_allclose(run.policies, [[[0, 1]] * 5] * 2)
    np.testing.assert_allclose(run.values, [[5, 4, 3, 2, 1]] * 2)


@pytest.mark.parametrize(
    ("game", "fields"),
    [
        (build_random_game(1, (60, 60)), {}),
        (build_random_game(1, (6, 6), levels=2), {"find": "all"}),
        (build_random_game(1, (3, 3), 20), {"method": "logit"}),
        (build_random_game(1, (2, 2), 8), {"method": "policy_iteration"}),
    ],
)
def test_resuming_after_every_step_gives_the_same_bits(game, fields, monkeypatch):
    expected = run_nash(game, **fields)
    for module in enumeration, two_player:
        monkeypatch.setattr(module, "WORK_PER_STEP", 5000)
    monkeypatch.setattr("sbr_core.algorithms.nash.process.MAX_FALLBACK_ACTIONS", 0)
    experiment = parse(Experiment, {"game": game, "algorithm": {"name": "nash"} | fields})
    plan = build_plan(experiment, Limits())
    shard, progress = Shard(plan, range(1)), []
    while not shard.finished:
        shard.advance(0)
        shard = Shard(plan, range(1), shard.save())
        progress.append(shard.progress)
    assert len(progress) > 1
    assert progress == sorted(progress)
    equilibria = shard.get_result().extras[0]["equilibria"]
    for actual, entry in zip(equilibria, expected.equilibria, strict=True):
        np.testing.assert_array_equal(actual["policies"], entry["policies"])


@pytest.mark.parametrize(
    ("game", "fields", "pointer"),
    [
        (build_random_game(0, (40, 40)), {"find": "all"}, "find"),
        (build_random_game(0, (2, 2, 2)), {"find": "all"}, "find"),
        (build_random_game(0, (2, 2), 2), {"find": "pure"}, "find"),
        (build_random_game(0, (300, 300), levels=1), {"find": "pure"}, "find"),
        (build_random_game(0, (2, 2, 2)), {"method": "lemke_howson"}, "method"),
        (build_random_game(0, (2, 3000)), {"method": "logit"}, "name"),
        (build_random_game(0, (2, 2), 2, discount=0.9999), {"tolerance": 1e-14}, "tolerance"),
    ],
)
def test_unsupported_requests_are_rejected(game, fields, pointer):
    with pytest.raises(InvalidInput) as caught:
        run_nash(game, **fields)
    assert caught.value.problems[0].pointer == f"/algorithm/{pointer}"


def test_an_exhausted_search_fails_with_the_reason(monkeypatch):
    monkeypatch.setattr("sbr_core.algorithms.nash.tracing.POINTS_PER_ATTEMPT", 0)
    with pytest.raises(MethodFailed, match="in logit, none of 12 paths reached an equilibrium"):
        run_nash(build_random_game(0, (2, 2, 2)))


def test_too_many_equilibria_fail_with_the_limit(monkeypatch):
    monkeypatch.setattr(enumeration, "MAX_EQUILIBRIA", 10)
    with pytest.raises(MethodFailed, match="more than 10 extreme equilibria"):
        run_nash(build_one_move_game(np.eye(4), np.eye(4)), find="all")
