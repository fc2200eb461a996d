"""`minimax` and `nash` on trees, against known values and the normal form."""

import math

import numpy as np
import pytest

import sbr_core
from sbr_core import Limits
from sbr_core.algorithms.tree_equilibrium import (
    barrier_path,
    interior_point,
    linear_program,
    selection,
)
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.execution.result import assemble_result
from sbr_core.execution.shard import Shard
from sbr_core.numerics.cancellation import use_cancellation_check
from tests.reference.experiments import plan_experiment
from tests.reference.trees import REFERENCE_GAMES, build_chain, build_random_tree, to_normal_form

MAX_NORMAL_FORM_CELLS = 600
KUHN, THREE_PLAYER_KUHN = REFERENCE_GAMES["kuhn"], REFERENCE_GAMES["kuhn, 3 players"]


def solve_tree(game, name, **options):
    return sbr_core.run({"game": game, "algorithm": {"name": name, **options}}).runs[0]


def build_game(spec):
    return sbr_core.Experiment(game=spec).game.build(Limits())


def build_simultaneous_tree(payoffs, opponent_payoffs):
    nodes = {"r": {"player": 1, "next": [str(row) for row in range(len(payoffs))]}}
    for row, cells in enumerate(np.stack([payoffs, opponent_payoffs], axis=-1).tolist()):
        children = {f"{row} {column}": {"payoffs": cell} for column, cell in enumerate(cells)}
        nodes[str(row)] = {"player": 2, "information_set": "column", "next": list(children)}
        nodes |= children
    return {"kind": "extensive", "root": "r", "nodes": nodes}


def map_payoffs(spec, function):
    nodes = {
        name: node | {"payoffs": function(np.array(node["payoffs"])).tolist()}
        for name, node in spec["nodes"].items()
    }
    return spec | {"nodes": nodes}


def compute_gains(spec, policies):
    """Return each player's relative gain: by the normal form, or by `evaluate` if that is large."""
    game = build_game(spec)
    ranges = np.ptp(game.terminal_payoffs, axis=0)
    ranges[ranges == 0] = 1
    if math.prod(game.action_counts[: game.set_starts[-2]].tolist()) > MAX_NORMAL_FORM_CELLS:
        return solve_tree(spec, "evaluate", policies=policies).gains / ranges
    tables, mixed = to_normal_form(spec, game.information_set_labels, policies)
    gains = []
    for player, table in enumerate(tables):
        operands = [
            operand
            for other, strategy in enumerate(mixed)
            if other != player
            for operand in (strategy, [other])
        ]
        payoffs = np.einsum(table, range(len(mixed)), *operands, [player])
        gains.append(payoffs.max() - payoffs @ mixed[player])
    return gains / ranges


@pytest.mark.parametrize(
    ("label", "value"), [("kuhn", -1 / 18), ("leduc", -0.085606424078), ("goofspiel 4", 0.0)]
)
@pytest.mark.parametrize("name", ["minimax", "nash"])
def test_reference_games_have_their_known_values(name, label, value):
    run = solve_tree(REFERENCE_GAMES[label], name, tolerance=1e-12)
    assert run.values == pytest.approx([value, -value], abs=1e-10)
    assert run.metrics["nash_gap"] < 1e-10


@pytest.mark.parametrize("seed", range(100))
def test_nash_leaves_no_gain_on_random_trees(seed):
    spec = build_random_tree(seed, player_count=1 + seed % 4, depth=3 + seed % 3)
    if seed % 5 == 0:
        spec = map_payoffs(spec, np.round)  # Ties make the game degenerate.
    assert compute_gains(spec, solve_tree(spec, "nash").policies).max() <= 1e-8


@pytest.mark.parametrize("seed", range(20))
def test_minimax_leaves_no_gain_on_random_trees(seed):
    spec = build_random_tree(seed, depth=4, is_zero_sum=True)
    assert compute_gains(spec, solve_tree(spec, "minimax").policies).sum() <= 1e-9


def test_minimax_solves_liars_dice_in_one_step(monkeypatch):
    monkeypatch.setattr(interior_point, "MAX_ITERATIONS", 1)
    run = solve_tree({"kind": "catalog", "name": "liars_dice"}, "minimax")
    assert run.values[0] == pytest.approx(-7 / 258, abs=1e-9)
    assert run.metrics["nash_gap"] <= 2e-9


@pytest.mark.parametrize("max_pivots", [1, linear_program.MAX_PIVOTS])
def test_the_interior_point_method_continues_if_the_simplex_method_fails(monkeypatch, max_pivots):
    monkeypatch.setattr(interior_point, "MIN_SIMPLEX_ACTIONS", 0)
    monkeypatch.setattr(linear_program, "MAX_PIVOTS", max_pivots)
    run = solve_tree(REFERENCE_GAMES["leduc"], "minimax")
    assert run.values[0] == pytest.approx(-0.085606424078, abs=1e-8)
    payoffs = np.array([[2, -1, 1e12], [-1, 1, 1e12], [-1e12, -1e12, 0]])
    run = solve_tree(build_simultaneous_tree(payoffs, -payoffs), "minimax")
    assert run.values[0] == pytest.approx(0.2, abs=1e-7)


def test_nash_lists_its_equilibrium_of_three_player_poker():
    run = solve_tree(THREE_PLAYER_KUHN, "nash")
    (equilibrium,) = run.equilibria
    evaluation = solve_tree(THREE_PLAYER_KUHN, "evaluate", policies=equilibrium["policies"])
    assert max(evaluation.gains) <= 6e-8
    assert equilibrium["values"] == pytest.approx(evaluation.values)
    assert equilibrium["nash_gap"] == run.metrics["nash_gap"]
    # The same in every known equilibrium (Szafron, Gibson and Sturtevant, 2013).
    assert run.values[1] == pytest.approx(-1 / 48, abs=1e-6)


def test_nash_is_independent_of_each_players_unit():
    spec = build_random_tree(3, player_count=3, depth=4)
    scaled = map_payoffs(spec, lambda payoffs: payoffs * [1e-300, 7, 1e299])
    expected, actual = (solve_tree(game, "nash").policies for game in (spec, scaled))
    for expected_rows, rows in zip(expected, actual, strict=True):
        np.testing.assert_allclose(
            np.hstack([[], *rows]), np.hstack([[], *expected_rows]), atol=1e-7
        )


@pytest.mark.parametrize("name", ["minimax", "nash"])
def test_a_penalty_that_is_never_incurred_keeps_the_precision(name):
    payoffs = np.array([[2, -1, 1e12], [-1, 1, 1e12], [-1e12, -1e12, 0]])
    run = solve_tree(build_simultaneous_tree(payoffs, -payoffs), name)
    assert run.values[0] == pytest.approx(0.2, abs=1e-7)


def test_a_general_sum_penalty_keeps_the_precision():
    payoffs, opponent_payoffs = [[2, -1], [-1, 1], [-1e12, -1e12]], [[0, 3], [1, 0], [0, 0]]
    run = solve_tree(build_simultaneous_tree(payoffs, opponent_payoffs), "nash")
    np.testing.assert_allclose(run.policies[0][0], [0.25, 0.75, 0], atol=1e-7)
    np.testing.assert_allclose(run.policies[1][0], [0.4, 0.6], atol=1e-7)


@pytest.mark.parametrize("name", ["minimax", "nash"])
def test_a_chance_move_of_probability_zero_is_ignored(name):
    spec = build_simultaneous_tree([[2, -1], [-1, 1]], [[-2, 1], [1, -1]])
    spec["nodes"] |= {
        "chance": {"chance": [1, 0], "next": ["r", "unreached"]},
        "unreached": {"player": 2, "next": ["win", "loss"]},
        "win": {"payoffs": [-1e12, 1e12]},
        "loss": {"payoffs": [5, -5]},
    }
    assert solve_tree(spec | {"root": "chance"}, name).values[0] == pytest.approx(0.2, abs=1e-7)


@pytest.mark.parametrize("name", ["minimax", "nash"])
@pytest.mark.parametrize("payoff", [0.0, 2.0, 1e-300, 1e300])
def test_constant_and_one_node_trees_have_their_payoff_as_value(name, payoff):
    one_node = {"kind": "extensive", "root": "a", "nodes": {"a": {"payoffs": [payoff] * 2}}}
    for spec in one_node, build_simultaneous_tree(*np.full((2, 2, 3), payoff)):
        run = solve_tree(spec, name)
        assert (list(run.values), run.metrics["nash_gap"]) == ([payoff] * 2, 0)


def test_one_player_is_solved_at_any_depth():
    assert list(solve_tree(build_chain(6000), "nash").values) == [6000]


@pytest.mark.parametrize(("name", "game"), [("minimax", KUHN), ("nash", THREE_PLAYER_KUHN)])
def test_resuming_changes_nothing_and_progress_grows(name, game):
    experiment = {"game": game, "algorithm": {"name": name}}
    plan, fractions = plan_experiment(game, experiment["algorithm"]), []
    shard = Shard(plan, range(1))
    while not shard.finished:
        shard.advance(0)
        shard = Shard(plan, range(1), shard.save())
        fractions.append(shard.progress)
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 3
    assert assemble_result(plan, [shard.get_result()]).runs == sbr_core.run(experiment).runs


def test_a_factorization_in_a_thread_gives_the_same_result():
    expected = solve_tree(REFERENCE_GAMES["leduc"], "minimax")
    with use_cancellation_check(lambda: None):
        assert solve_tree(REFERENCE_GAMES["leduc"], "minimax") == expected


def test_an_uncertified_search_fails_with_the_reason(monkeypatch):
    monkeypatch.setattr(interior_point, "MAX_ITERATIONS", 2)
    monkeypatch.setattr(barrier_path, "MAX_ITERATIONS_PER_ATTEMPT", 2)
    with pytest.raises(MethodFailed, match=r"minimax could not certify.*2 iterations.*was reached"):
        solve_tree(KUHN, "minimax")
    with pytest.raises(MethodFailed, match=r"nash could not certify.*4 attempts"):
        solve_tree(THREE_PLAYER_KUHN, "nash")


@pytest.mark.parametrize(
    ("game", "algorithm", "field", "message"),
    [
        (KUHN, {"name": "nash", "find": "all"}, "find", "one-move game"),
        (KUHN, {"name": "nash", "find": "pure"}, "find", "one-move game"),
        (KUHN, {"name": "nash", "method": "logit"}, "method", "omit method"),
        (KUHN, {"name": "minimax", "method": "value_iteration"}, "method", "stochastic game"),
        (KUHN, {"name": "minimax", "selection": "max_entropy"}, "selection", "matrix game"),
        (THREE_PLAYER_KUHN, {"name": "minimax"}, "name", "3 players"),
        (build_random_tree(3), {"name": "minimax"}, "name", "sum of this tree's payoffs varies"),
    ],
)
def test_options_that_do_not_apply_are_rejected(game, algorithm, field, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        plan_experiment(game, algorithm)
    assert caught.value.problems[0].pointer == f"/algorithm/{field}"


@pytest.mark.parametrize("name", ["minimax", "nash"])
def test_imperfect_recall_is_rejected(name):
    driver = {"player": 1, "information_set": "junction"}
    nodes = {"a": driver | {"next": ["b", "x"]}, "b": driver | {"next": ["y", "z"]}}
    nodes |= {terminal: {"payoffs": [1, -1]} for terminal in "xyz"}
    with pytest.raises(InvalidInput, match=r"perfect recall.*'junction'"):
        solve_tree({"kind": "extensive", "root": "a", "nodes": nodes}, name)


@pytest.mark.parametrize(
    ("limits", "message"),
    [(selection.MAX_ACTIONS, "2,184 actions"), (selection.MAX_WORK, "multiplications")],
)
def test_a_tree_past_a_limit_is_rejected_before_it_runs(monkeypatch, limits, message):
    monkeypatch.setitem(limits, "interior_point", 2000)
    with pytest.raises(InvalidInput, match=f"too large for minimax.*{message}"):
        plan_experiment(REFERENCE_GAMES["leduc"], {"name": "minimax"})
