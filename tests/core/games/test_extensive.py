"""Game trees: the catalog against OpenSpiel 2.0.2's figures, and trees from JSON."""

import numpy as np
import pytest

import sbr_core
from sbr_core import InvalidInput, Limits
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from tests.reference.trees import REFERENCE_GAMES, build_chain, build_random_tree, to_normal_form

# Nodes, terminals, each player's information sets and actions, uniform NashConv and payoffs.
OPENSPIEL_FIGURES = {
    "kuhn": (58, 30, 6, 12, 11 / 12, [0.125, -0.125]),
    "kuhn, 3 players": (617, 312, 16, 32, 2.0625, [0.234375, -0.046875, -0.1875]),
    "leduc": (9457, 5520, 468, 1092, 4.747222222222222, [-0.078125, 0.078125]),
    "goofspiel 4": (1077, 576, 81, 174, 17 / 12, [0, 0]),
    "goofspiel 5": (26931, 14400, 1062, 2283, 1.55, [0, 0]),
    "liar's dice": (294883, 147420, 12288, 24570, 1.5614886463844795, [-7 / 216, 7 / 216]),
}
ENTRY_GAME = {
    "kind": "extensive",
    "root": "entry",
    "nodes": {
        "entry": {"player": 1, "actions": ["out", "in"], "next": ["out", "in"]},
        "out": {"payoffs": [0, 2]},
        "in": {"player": 2, "payoffs": [-1, 0], "next": ["fight", "share"]},
        "fight": {"payoffs": [0, -1]},
        "share": {"payoffs": [2, 1]},
    },
}


def evaluate(game, policies="uniform"):
    algorithm = {"name": "evaluate", "policies": policies}
    return sbr_core.run({"game": game, "algorithm": algorithm}).runs[0]


def replace_nodes(**nodes):
    return ENTRY_GAME | {"nodes": ENTRY_GAME["nodes"] | nodes}


@pytest.mark.parametrize("name", OPENSPIEL_FIGURES)
def test_catalog_trees_match_openspiel(name):
    node_count, terminal_count, set_count, action_count, nash_conv, payoffs = OPENSPIEL_FIGURES[
        name
    ]
    spec = parse(GameSpec, REFERENCE_GAMES[name])
    game = spec.build(Limits())
    assert (len(game.node_sets), len(game.terminal_reach)) == (node_count, terminal_count)
    assert spec.estimate_size() == game.size
    for player in range(game.player_count):
        counts = game.get_action_counts(player)
        assert (len(counts), counts.sum()) == (set_count, action_count)
    run = evaluate(spec)
    assert run.metrics["nash_gap"] == pytest.approx(nash_conv, rel=1e-12)
    np.testing.assert_allclose(run.values, payoffs, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "params"),
    [("kuhn_poker", {"players": 30}), ("liars_dice", {"dice": 2}), ("goofspiel", {"cards": 8})],
)
def test_an_oversized_tree_is_rejected_before_it_is_built(name, params):
    with pytest.raises(InvalidInput, match="max_game_size"):
        evaluate({"kind": "catalog", "name": name, "params": params})


def test_liars_dice_sorts_a_hand_of_several_dice():
    spec = parse(
        GameSpec, {"kind": "catalog", "name": "liars_dice", "params": {"dice": 2, "sides": 2}}
    )
    game = spec.build(Limits())
    # Three hands, times the bid sequences of even length among 8 bids.
    assert (len(game.get_action_counts(0)), game.size) == (3 * 2**7, spec.estimate_size())


def test_payoffs_at_inner_nodes_add_up():
    run = evaluate(ENTRY_GAME, [[[0, 1]], [[0.25, 0.75]]])
    assert run.values == [0.5, 0.5]
    assert (run.gains, run.best_responses) == ([0, 0.5], [[[0, 1]], [[0, 1]]])


@pytest.mark.parametrize("seed", range(30))
def test_random_trees_agree_with_their_normal_form(seed):
    spec = build_random_tree(seed, player_count=1 + seed % 3)
    game = parse(GameSpec, spec).build(Limits())
    rng = np.random.default_rng(seed)
    labels = game.information_set_labels
    policies = [[rng.dirichlet(np.ones(len(s.actions))).tolist() for s in sets] for sets in labels]
    tables, mixed = to_normal_form(spec, labels, policies)
    run = evaluate(spec, policies)
    for player, table in enumerate(tables):
        for other in reversed(range(len(tables))):
            if other != player:
                table = np.tensordot(table, mixed[other], axes=([other], [0]))
        assert run.values[player] == pytest.approx(table @ mixed[player], abs=1e-12)
        assert run.best_response_values[player] == pytest.approx(table.max(), abs=1e-12)
        deviation = [*policies[:player], run.best_responses[player], *policies[player + 1 :]]
        assert evaluate(spec, deviation).values[player] == pytest.approx(table.max(), abs=1e-12)


def test_depth_is_not_limited_by_recursion():
    # Stopping pays the depth so far, so uniform play earns the mean of a geometric distribution.
    run = evaluate(build_chain(20_000))
    assert (run.values[0], run.best_response_values[0]) == pytest.approx((1, 20_000))


def test_imperfect_recall_builds_but_is_rejected_by_name():
    driver = {"player": 1, "information_set": "junction"}
    nodes = {"a": driver | {"next": ["b", "x"]}, "b": driver | {"next": ["y", "z"]}}
    spec = {"kind": "extensive", "root": "a", "nodes": nodes | {n: {"payoffs": [1]} for n in "xyz"}}
    assert parse(GameSpec, spec).build(Limits()).player_count == 1
    for algorithm in {"name": "cfr"}, {"name": "evaluate", "policies": "uniform"}:
        with pytest.raises(InvalidInput, match=r"perfect recall.*player 1.*'junction'"):
            sbr_core.run({"game": spec, "algorithm": algorithm})


@pytest.mark.parametrize(
    ("spec", "pointer", "message"),
    [
        (ENTRY_GAME | {"root": "start"}, "/root", "no node 'start'"),
        (ENTRY_GAME | {"players": []}, "/players", "1 to 30 players"),
        (replace_nodes(extra={}), "/nodes/extra", "cannot be reached"),
        (replace_nodes(out={"player": 1, "next": ["lost"]}), "/nodes/out/next", "not a node"),
        (replace_nodes(out={"player": 1, "next": ["entry"]}), "/nodes/out/next", "one path"),
        (
            replace_nodes(out={"payoffs": [1, 2]}, share={"payoffs": [1]}),
            "/nodes/share/payoffs",
            "1 payoffs",
        ),
        (replace_nodes(out={"player": 1}), "/nodes/out", "needs next"),
        (replace_nodes(out={"next": ["x"]}), "/nodes/out", "player or chance"),
        (replace_nodes(out={"player": 3, "next": ["x"]}), "/nodes/out/player", "1 to 2"),
        (replace_nodes(out={"chance": [1, 0], "next": ["x"]}), "/nodes/out/chance", "2 entries"),
        (replace_nodes(out={"chance": [0.9], "next": ["x"]}, x={}), "/nodes/out/chance", "0.9"),
        (replace_nodes(out={"payoffs": [1e301, 0]}), "/nodes/out", "total payoff"),
        (
            replace_nodes(out={"player": 2, "information_set": "in", "next": ["x"]}, x={}),
            "/nodes/in",
            "same 1 actions",
        ),
    ],
)
def test_a_malformed_tree_is_rejected_at_its_node(spec, pointer, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        evaluate(spec)
    assert caught.value.problems[0].pointer == f"/game{pointer}"


@pytest.mark.parametrize(
    ("policies", "pointer"),
    [
        ([[[1, 0]]], ""),
        ([[1, 0], [[1, 0]]], "/0"),
        ([[[1, 0]], [[1, 0, 0]]], "/1/0"),
        ([[[1, 0]], [[0.5, 0.4]]], "/1/0"),
        ([[[2, -1]], [[1, 0]]], "/0/0/1"),
    ],
)
def test_a_malformed_policy_is_rejected_at_its_information_set(policies, pointer):
    with pytest.raises(InvalidInput) as caught:
        evaluate(ENTRY_GAME, policies)
    assert caught.value.problems[0].pointer == f"/algorithm/policies{pointer}"


def test_a_small_tree_has_labels_and_an_outline():
    game = parse(GameSpec, ENTRY_GAME).build(Limits())
    assert [(sets[0].name, sets[0].actions) for sets in game.information_set_labels] == [
        ("entry", ["out", "in"]),
        ("in", ["action 0", "action 1"]),
    ]
    assert [(node.depth, node.action, node.player, node.payoffs) for node in game.tree_outline] == [
        (0, None, 1, None),
        (1, "out", None, [0, 2]),
        (1, "in", 2, None),
        (2, "action 0", None, [-1, -1]),
        (2, "action 1", None, [1, 1]),
    ]


@pytest.mark.parametrize("name", ["big_match", "congestion", "flow_grid", "stag_hunt"])
def test_uniform_names_the_uniform_policy_of_any_game(name):
    spec = parse(GameSpec, {"kind": "catalog", "name": name})
    game = spec.build(Limits())
    players = range(game.player_count)
    policies = [game.format_run(player, game.get_uniform_policy(player)) for player in players]
    assert evaluate(spec).metrics == evaluate(spec, policies).metrics
