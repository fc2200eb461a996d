import numpy as np
import pytest

from sbr_core import Experiment, InvalidInput, Limits
from sbr_core.execution.plan import build_plan
from sbr_core.games.catalog import CATALOG
from sbr_core.schema.parsing import parse
from tests.reference.experiments import plan_experiment, run_flow_equilibrium

TERMINAL = {"rewards": [1, 2]}
PRIVATE_GRAPH = {"root": "r", "nodes": {"r": {"next": ["x", "y"]}}, "terminals": ["x", "y"]}
ONES = [[1, 1], [1, 1]]


def get_first_problem(game):
    with pytest.raises(InvalidInput) as error_info:
        plan_experiment(game)
    return error_info.value.problems[0]


def build_node(*names):
    return {"next": [list(names)]}


@pytest.mark.parametrize(
    ("nodes", "pointer", "expected_detail"),
    [
        ({"a": build_node("end")}, "/root", "no node 'r'"),
        ({"r": TERMINAL}, "/nodes/r", "no player can act"),
        ({"r": build_node("end", "lost")}, "/nodes/r/next", "'r' leads to 'lost'"),
        ({"r": build_node("end"), "a/b": TERMINAL}, "/nodes/a~1b", "'a/b' cannot be reached"),
        ({"r": build_node("r", "end")}, "/nodes/r/next", "'r' closes a cycle"),
        (
            {
                "c": build_node("end"),
                "r": build_node("a"),
                "a": build_node("b"),
                "b": build_node("a", "c"),
            },
            "/nodes/a/next",
            "'a' closes a cycle by leading to 'b'",
        ),
        ({"r": build_node("end"), "a": build_node("a")}, "/nodes/a/next", "cycle"),
        ({"r": build_node("a"), "a": {"rewards": [1, 0]}}, "/nodes/a/rewards/1", "'a' has 0"),
        ({"r": build_node("a"), "a": {"rewards": [1]}}, "/nodes/a/rewards", "first terminal has 2"),
        (
            {"r": build_node("a"), "a": {"rewards": [1, float("nan")]}},
            "/nodes/a/rewards/1",
            "finite",
        ),
        ({"r": {}}, "/nodes/r", "either next or rewards"),
        ({"r": build_node("end") | TERMINAL}, "/nodes/r", "nothing else"),
        ({"r": {"nxt": [["end"]]}}, "/nodes/r/nxt", "did you mean 'next'"),
        ({"r": {"next": ["end"]}}, "/nodes/r/next", "nested 2 deep"),
        ({"r": {"next": [["end"], ["end", "end"]]}}, "/nodes/r/next", "full table"),
        ({"r": {"next": [[]]}}, "/nodes/r/next", "full table"),
        ({"r": {"next": [[3]]}}, "/nodes/r/next", "table of names"),
        ({"r": {"next": [[["end"]]], "chance": [0.9]}}, "/nodes/r/chance", "sums to 0.9"),
        ({"r": {"next": [[["end"]]], "chance": [0.5, 0.5]}}, "/nodes/r/chance", "last axis"),
        ({"r": {"next": [[["end"] * 2]], "chance": [1, 0]}}, "/nodes/r/chance/1", "positive"),
    ],
)
def test_invalid_graph_error_names_the_node(nodes, pointer, expected_detail):
    actual_pointer, detail = get_first_problem(
        {"kind": "graph", "root": "r", "nodes": {"end": TERMINAL} | nodes}
    )
    assert actual_pointer == f"/game{pointer}"
    assert expected_detail in detail


@pytest.mark.parametrize("table", [np.array([["a", "b"]]), (("a", "b"),)])
def test_arrays_and_tuples_are_tables(table):
    nodes = {"r": {"next": table}, "a": {"rewards": np.array([1, 3])}, "b": {"rewards": (1, 1)}}
    distribution = (
        run_flow_equilibrium({"kind": "graph", "root": "r", "nodes": nodes})
        .runs[0]
        .terminal_distribution
    )
    assert distribution == pytest.approx({"a": 0.75, "b": 0.25})


def test_graph_without_terminals_reports_a_cycle():
    nodes = {"r": build_node("a"), "a": build_node("r")}
    assert (
        "closes a cycle" in get_first_problem({"kind": "graph", "root": "r", "nodes": nodes}).detail
    )


@pytest.mark.parametrize(
    ("second", "rewards", "pointer", "expected_detail"),
    [
        ({}, [ONES, [[1, 1], [-2, 1]]], "/rewards/1/1/0", "at nodes 'y', 'x'"),
        ({}, [ONES, [[1, 1]]], "/rewards/1", "terminals are 2x2"),
        ({}, [ONES] * 3, "/rewards", "each of 2 players"),
        ({"terminals": ["x", "x"]}, [ONES] * 2, "/graphs/1/terminals/1", "twice"),
        ({"terminals": ["x", "r"]}, [ONES] * 2, "/graphs/1/terminals/1", "not a terminal"),
        ({"terminals": ["x", "z"]}, [ONES] * 2, "/graphs/1/nodes/r/next", "leads to 'y'"),
        ({"nodes": PRIVATE_GRAPH["nodes"] | {"w": {}}}, [ONES] * 2, "/graphs/1/nodes/w", "no next"),
    ],
)
def test_invalid_private_graphs_are_rejected(second, rewards, pointer, expected_detail):
    game = {
        "kind": "private_graphs",
        "graphs": [PRIVATE_GRAPH, PRIVATE_GRAPH | second],
        "rewards": rewards,
    }
    actual_pointer, detail = get_first_problem(game)
    assert actual_pointer == f"/game{pointer}"
    assert expected_detail in detail


def test_a_deep_chain_with_one_wide_node_is_not_padded():
    depth = 5000
    nodes = {str(index): {"next": [str(index + 1)]} for index in range(depth)}
    nodes[str(depth)] = {"next": ["low"] * (depth - 1) + ["high"]}
    nodes |= {"low": {"rewards": [1]}, "high": {"rewards": [3]}}
    game = {"kind": "graph", "root": "0", "nodes": nodes}
    assert plan_experiment(game).game.policy_size == 2 * depth
    distribution = run_flow_equilibrium(game).runs[0].terminal_distribution
    assert distribution == pytest.approx({"low": 0.25, "high": 0.75}, abs=1e-9)
    with pytest.raises(InvalidInput, match="max_game_size"):
        build_plan(parse(Experiment, {"game": game}), Limits(max_game_size=depth))


@pytest.mark.parametrize("private", [False, True])
def test_flow_grid_size_equals_the_built_size(private):
    generator = CATALOG["flow_grid"](moves=5, private=private)
    assert generator.size == generator.build().size
