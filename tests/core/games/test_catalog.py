"""The built-in games follow their rules and have their known values."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from sbr_core import InvalidInput, Limits, run
from sbr_core.games.catalog import CATALOG, CatalogGameSpec
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.parsing import parse


def build_game(name, **params):
    return CatalogGameSpec(name=name, params=params).build(Limits())


def solve_catalog_game(name, **params):
    game = {"kind": "catalog", "name": name, "params": params}
    return run({"game": game, "algorithm": {"name": "minimax"}}).runs[0]


def get_successors(game, cell):
    span = slice(*game.successor_start[cell : cell + 2])
    return dict(zip(game.successors[span].tolist(), game.probabilities[span].tolist(), strict=True))


def solve_matrix_value(table):
    row_count, column_count = table.shape
    return -linprog(
        [0] * row_count + [-1],
        A_ub=np.column_stack([-table.T, np.ones(column_count)]),
        b_ub=np.zeros(column_count),
        A_eq=[[1] * row_count + [0]],
        b_eq=[1],
        bounds=[(0, None)] * row_count + [(None, None)],
    ).fun


@pytest.mark.parametrize("name", CATALOG)
def test_every_game_is_described_and_builds_within_its_stated_size(name):
    generator, game = CATALOG[name], build_game(name)
    assert generator.get_description().endswith(".")
    assert "required" not in generator.model_json_schema()
    assert game == build_game(name)
    assert game.size <= generator().size
    if isinstance(game, MarkovGame) and not game.is_matrix:
        sums = np.add.reduceat(game.probabilities, game.successor_start[:-1])
        assert sums == pytest.approx(np.ones(game.cell_start[-1]))
        assert game.initial.sum() == pytest.approx(1)
        assert game.state_labels is None or len(set(game.state_labels)) == game.state_count
    if isinstance(game, MarkovGame) and game.action_labels:
        assert list(map(len, game.action_labels)) == game.max_action_counts


@pytest.mark.parametrize(
    ("name", "params", "value"),
    [
        ("matching_pennies", {}, 0),
        ("rock_paper_scissors", {}, 0),
        ("biased_rock_paper_scissors", {"n": 3}, 1 / 3),
        ("biased_rock_paper_scissors", {"n": 50}, 1 / 3),
        ("colonel_blotto", {}, 14 / 9),
        ("colonel_blotto", {"regiments": 5, "opponent_regiments": 5, "posts": 3}, 0),
    ],
)
def test_matrix_games_have_their_known_values(name, params, value):
    assert solve_matrix_value(build_game(name, **params).get_table(0)) == pytest.approx(
        value, abs=1e-9
    )


@pytest.mark.parametrize(
    ("name", "params", "value"),
    [
        ("big_match", {"discount": 0.8}, 1 / (2 * (1 - 0.8))),
        ("alesia", {}, 0.1000133186),
        ("pursuit_evasion", {"n": 3}, 0.3181092284),
        ("pursuit_evasion", {"n": 5}, 0.1730296547),
        ("pursuit_evasion", {"slip": 0}, 0),
    ],
)
def test_stochastic_games_have_their_known_values(name, params, value):
    values = solve_catalog_game(name, **params).values[0]
    assert build_game(name, **params).initial @ values == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize("name", ["soccer", "matching_pennies", "flow_grid"])
def test_catalog_spec_is_described_by_its_name(name):
    assert CatalogGameSpec(name=name).describe(build_game(name)) == name


def test_soccer_has_its_known_values_at_kickoff():
    kickoffs = build_game("soccer").initial > 0
    values = solve_catalog_game("soccer").values[0][kickoffs]
    assert values == pytest.approx([0.2184844404, -0.2184844404], abs=1e-8)


def test_soccer_matches_a_scalar_reference_implementation():
    game = build_game("soccer")
    steps = [(-1, 0), (1, 0), (0, 1), (0, -1), (0, 0)]
    squares = list(itertools.product(range(4), range(5)))
    index = {label: state for state, label in enumerate(game.state_labels)}

    def get_state(positions, holder):
        return index[f"{positions[0]} v {positions[1]}, ball with {holder + 1}"]

    def simulate_moves(positions, holder, moves, order):
        positions = list(positions)
        for player in order:
            row, column = (
                coordinate + step
                for coordinate, step in zip(positions[player], moves[player], strict=True)
            )
            if holder == player and row in (1, 2) and column == (-1, 5)[player]:
                return (1, -1)[player], [get_state([(2, 3), (1, 1)], coin) for coin in (0, 1)]
            if (row, column) == positions[1 - player]:
                holder = 1 - player
            elif (row, column) in squares:
                positions[player] = row, column
        return 0, [get_state(positions, holder)] * 2

    for positions, holder in itertools.product(itertools.permutations(squares, 2), (0, 1)):
        for cell, moves in enumerate(
            itertools.product(steps, steps), 25 * get_state(positions, holder)
        ):
            outcomes = [
                simulate_moves(positions, holder, moves, order) for order in [(0, 1), (1, 0)]
            ]
            successors = outcomes[0][1] + outcomes[1][1]
            assert game.rewards[0, cell] == (outcomes[0][0] + outcomes[1][0]) / 2
            assert get_successors(game, cell) == {
                successor: successors.count(successor) / 4 for successor in successors
            }


@pytest.mark.parametrize(("states", "branching"), [(1, 1), (6, 5), (12, 3)])
def test_garnet_successors_are_distinct_and_uniform(states, branching):
    game = build_game("garnet", states=states, actions=20, opponent_actions=30, branching=branching)
    assert game.max_action_counts == [20, 30]
    assert set(np.diff(game.successor_start)) == {branching}
    assert np.bincount(game.successors) == pytest.approx(600 * branching, rel=0.1)


@pytest.mark.parametrize("name", ["garnet", "random_matrix"])
def test_seed_determines_the_random_game(name):
    assert build_game(name, seed=1) != build_game(name, seed=2)
    assert np.abs(build_game(name).rewards).max() <= 1


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("random_matrix", {"rows": 10**9}),
        ("garnet", {"states": 2**62, "actions": 2**62}),
        ("colonel_blotto", {"regiments": 1000, "opponent_regiments": 1000, "posts": 20}),
        ("alesia", {"coins": 10**6}),
        ("pursuit_evasion", {"n": 1000}),
    ],
)
def test_oversized_game_is_rejected_before_it_is_built(name, params):
    with pytest.raises(InvalidInput, match=r"^/params: .* max_game_size"):
        build_game(name, **params)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("socer", {}, "/name: unknown game 'socer'; did you mean 'soccer'?"),
        ("garnet", {"sates": 3}, "/params/sates: unknown field; did you mean 'states'?"),
        (
            "garnet",
            {"states": 2, "branching": 3},
            "/params/branching: is 3, but must be at most states=2",
        ),
        ("soccer", {"discount": 1.5}, "/params/discount: should be less than or equal to 1"),
        ("pursuit_evasion", {"n": 1}, "/params/n: should be greater than or equal to 2"),
    ],
)
def test_invalid_names_and_parameters_report_their_pointer(name, params, message):
    with pytest.raises(InvalidInput) as error_info:
        parse(CatalogGameSpec, {"name": name, "params": params})
    assert str(error_info.value) == message


@pytest.mark.parametrize(
    ("name", "algorithm", "learner"),
    [
        ("matching_pennies", "sbr", "sbr"),
        ("big_match", "vi_sbr", "vi_sbr"),
        ("stag_hunt", "nash", "vpg"),
        ("congestion", "nash", "vpg"),
    ],
)
def test_defaults_depend_on_whether_the_game_is_constant_sum(name, algorithm, learner):
    game = CATALOG[name]().build()
    assert (game.default_algorithm_name, game.default_learner_name) == (algorithm, learner)
