"""Game specs and policies convert to the expected arrays, and errors report a JSON pointer."""

import copy
import json

import jsonschema_rs
import numpy as np
import pytest

from sbr_core import Experiment, InvalidInput, Limits
from sbr_core.execution import serialization
from sbr_core.games.policies import read_policy, read_profile
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse

MATRIX = {"kind": "matrix", "payoffs": [[1, -2, 3], [-4, 5, 0]]}
RAGGED = {
    "kind": "stochastic",
    "discount": 0.9,
    "rewards": [[[1, 2], [3, 4]], [[5, 6, 7]]],
    "transitions": [[[[1, 0], [0.25, 0.75]], [[0, 1], [0.5, 0.5]]], [[[0, 1], [1, 0], [0, 1]]]],
}
ENTRIES = [
    [state, row, column, next_state, probability]
    for state, table in enumerate(RAGGED["transitions"])
    for (row, column, next_state), probability in np.ndenumerate(table)
    if probability
]
SPARSE = RAGGED | {"transitions": {"entries": np.array(ENTRIES).tolist()}}
THREE_PLAYER = {"kind": "n_player", "payoffs": np.arange(36.0).reshape(3, 2, 3, 2).tolist()}
THREE_PLAYER_STOCHASTIC = {
    "kind": "n_player",
    "discount": 0.5,
    "rewards": [[[[[player, 2]]], [[[3]], [[4]]]] for player in range(3)],
    "transitions": [[[[[1, 0], [0, 1]]]], [[[[0.5, 0.5]]], [[[0, 1]]]]],
}
GAMES = [
    MATRIX,
    RAGGED,
    SPARSE,
    THREE_PLAYER,
    THREE_PLAYER_STOCHASTIC,
    {"kind": "catalog", "name": "garnet"},
]


def build_game(game, **limits):
    return parse(GameSpec, game).build(Limits(**limits))


def replace_at_pointer(game, pointer, value):
    game = container = copy.deepcopy(game)
    *path, key = (int(part) if part.isdigit() else part for part in pointer[1:].split("/"))
    for part in path:
        container = container[part]
    container[key] = value
    return game


def get_error_message(function, *arguments, **keywords):
    with pytest.raises(InvalidInput) as error_info:
        function(*arguments, **keywords)
    return str(error_info.value)


def test_opponent_payoffs_default_to_the_negation():
    game = build_game(MATRIX)
    assert game.is_matrix
    assert game.get_table(1).tolist() == [[-1, 2, -3], [4, -5, 0]]
    assert not np.signbit(game.get_table(1)[1, 2])


@pytest.mark.parametrize(
    ("game", "expected"),
    [(MATRIX, "2x3 matrix"), (RAGGED, "2 states of 2x3"), (THREE_PLAYER, "2x3x2 matrix")],
)
def test_inline_spec_is_described_by_its_shape(game, expected):
    assert parse(GameSpec, game).describe(build_game(game)) == expected


def test_action_counts_may_differ_by_state():
    game = build_game(RAGGED)
    assert game.action_counts.tolist() == [[2, 2], [1, 3]]
    assert game.rewards[0].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert game.successor_start.tolist() == [0, 1, 3, 4, 6, 7, 8, 9]
    assert game.successors.tolist() == [0, 0, 1, 1, 0, 1, 1, 0, 1]
    assert game.probabilities.tolist() == [1, 0.25, 0.75, 1, 0.5, 0.5, 1, 1, 1]
    assert game.initial.tolist() == [0.5, 0.5]


def test_sparse_entries_may_be_shuffled_split_or_zero():
    halves = [[*entry[:4], entry[4] / 2] for entry in ENTRIES] * 2 + [[0, 0, 0, 1, 0]]
    entries = np.random.default_rng(0).permutation(halves)
    assert build_game(RAGGED | {"transitions": {"entries": entries}}) == build_game(RAGGED)


def test_three_player_tables_have_one_axis_per_player():
    assert build_game(THREE_PLAYER).get_table(2).tolist() == THREE_PLAYER["payoffs"][2]
    game = build_game(THREE_PLAYER_STOCHASTIC)
    assert game.action_counts.tolist() == [[1, 1, 2], [2, 1, 1]]
    assert game.rewards.tolist() == [[player, 2, 3, 4] for player in range(3)]
    entries = [[0, 0, 0, 0, 0, 1], [0, 0, 0, 1, 1, 1], [1, 1, 0, 0, 1, 1]]
    entries += [[1, 0, 0, 0, next_state, 0.5] for next_state in (0, 1)]
    assert build_game(THREE_PLAYER_STOCHASTIC | {"transitions": {"entries": entries}}) == game


def test_potential_must_match_every_unilateral_deviation():
    generator = np.random.default_rng(0)
    potential = [generator.normal(size=shape) for shape in [(2, 3, 4), (3, 1, 2)]]
    # A player's reward may differ from the potential by any term independent of its action.
    rewards = [[x + (x**2).sum(player, keepdims=True) for x in potential] for player in range(3)]
    transitions = [np.full((*table.shape, 2), 0.5) for table in potential]
    game = THREE_PLAYER_STOCHASTIC | {"rewards": rewards, "transitions": transitions}
    built = build_game(game | {"potential": potential})
    assert built.potential.tolist() == np.concatenate(potential, axis=None).tolist()
    rewards[2][1][:, 0, 1] += 0.01
    message = get_error_message(build_game, game | {"potential": potential})
    assert message.startswith(
        "/potential: is not a potential: from (0, 0, 0) of state 1 to (0, 0, 1)"
    )
    assert "player 3" in message


@pytest.mark.parametrize("game", GAMES)
def test_spec_round_trips_and_matches_its_json_schema(game):
    experiment = parse(Experiment, {"game": game})
    text = experiment.model_dump_json()
    assert parse(Experiment, text.encode()) == experiment
    assert (
        parse(
            Experiment,
            serialization.deserialize_tree(serialization.serialize_tree(experiment.model_dump())),
        )
        == experiment
    )
    assert experiment.game.build(Limits()) == experiment.game.build(Limits())
    for document in [{"game": game}, json.loads(text)]:
        jsonschema_rs.validate(Experiment.model_json_schema(), document)


def test_spec_copies_input_arrays():
    payoffs = np.eye(2)
    game = parse(GameSpec, {"kind": "matrix", "payoffs": payoffs})
    payoffs[:] = 7
    assert game.model_dump()["payoffs"].tolist() == [[1, 0], [0, 1]]


def test_rounded_probabilities_are_scaled_to_one():
    game = build_game(replace_at_pointer(RAGGED, "/transitions/0/0/1", [0.333333, 0.666666]))
    assert game.probabilities[1:3] == pytest.approx([1 / 3, 2 / 3], abs=1e-15)


@pytest.mark.parametrize(
    ("game", "pointer", "value", "message"),
    [
        (MATRIX, "/payoffs", [], ": should not be empty"),
        (MATRIX, "/payoffs", np.ones(3), ": has shape 3 (1 axis), but should have 2 axes: [row]"),
        (
            MATRIX,
            "/payoffs",
            np.ones((1, 1, 1)),
            ": has shape 1x1x1 (3 axes), but should have 2 axes",
        ),
        (MATRIX, "/payoffs", np.eye(2, dtype=bool), "/0/0: should be a number, not true"),
        (MATRIX, "/payoffs/1", [1, 2], ": has length 2, but the first one has length 3"),
        (MATRIX, "/payoffs/1", "abc", ": should be a list, not the text 'abc'"),
        (MATRIX, "/payoffs/1", [1, 2, 10**400], ": holds a number outside the float64 range"),
        (MATRIX, "/payoffs/1/2", True, ": should be a number, not true"),
        (MATRIX, "/payoffs/1/2", "3", ": should be a number, not the text '3'"),
        (MATRIX, "/payoffs/1/2", float("nan"), ": should be a finite number, not nan"),
        (MATRIX, "/payoffs/1/2", -1e301, ": is too large: magnitude 1e+301 must be at most 1e+300"),
        (MATRIX, "/opponent_payoffs", np.ones((3, 2)), ": is 3x2 but payoffs is 2x3"),
        (MATRIX, "/potential", MATRIX["payoffs"], ": is not a potential: from (0, 0) to (0, 1)"),
        (MATRIX, "/actions", [["a", "b"], ["c"]], "/1: has 1 labels, but player 2 has 3"),
        (MATRIX, "/actions", [["a", "\0"], []], "/0/1: should hold no control characters"),
        (RAGGED, "/discount", 1, ": is 1, but from state 0"),
        (RAGGED, "/rewards/1/0/2", 2e299, ": is too large"),
        (RAGGED, "/rewards/1/0/2", None, ": should be a number, not null"),
        (RAGGED, "/rewards/0/1", [3], ": has length 1"),
        (RAGGED, "/opponent_rewards", np.ones((2, 2, 2)), "/1: is 2x2 but rewards is 1x3"),
        (RAGGED, "/opponent_rewards", np.ones((3, 2, 2)), ": has 3 states"),
        (RAGGED, "/transitions/1/0/1", [0.7, 0.7], ": sums to 1.4, not 1"),
        (RAGGED, "/transitions/1/0/1", [0, 0], ": sums to 0, not 1"),
        (RAGGED, "/transitions/1/0/1", [1e308, 1e308], ": sums to inf, not 1"),
        (RAGGED, "/transitions/1/0/1", [1.5, -0.5], "/1: is -0.5, but a probability"),
        (RAGGED, "/transitions/1", [[[1], [1], [1]]], ": is 1x3x1, but should be 1x3x2"),
        (RAGGED, "/initial", [1], ": has length 1, but there are 2 states"),
        (RAGGED, "/initial", [0.5, 0.4], ": sums to 0.9, not 1"),
        (RAGGED, "/states", ["one"], ": has 1 labels"),
        (SPARSE, "/transitions/entries/8/0", 2, ": should be a state, from 0 to 1, not 2"),
        (SPARSE, "/transitions/entries/8/1", 1, ": should be an action of player 1, from 0 to 0"),
        (SPARSE, "/transitions/entries/8/3", 0.5, ": should be a state"),
        (SPARSE, "/transitions/entries/8", [1, 0, 2, 1, 0.5], ": the row of state 1 and actions"),
        (SPARSE, "/transitions/entries", ENTRIES[:-1], ": the row of state 1 and actions (0, 2)"),
        (SPARSE, "/transitions/entries", [[0, 0, 0, 0, 0]], "/0: the row of state 0"),
        (SPARSE, "/transitions/entries", [[0, 0, 0, 1]], "/0: has length 4"),
        (
            THREE_PLAYER,
            "/payoffs",
            np.ones((3, 2, 2)),
            "/0: has 2 action axes, but there are 3 players",
        ),
        (THREE_PLAYER, "/payoffs/2", np.ones((2, 3)), ": is 2x3 but payoffs/0 is 2x3x2"),
        (THREE_PLAYER, "/discount", 0.5, ": cannot be combined with payoffs"),
        (THREE_PLAYER_STOCHASTIC, "/discount", None, ": is missing"),
        (
            THREE_PLAYER_STOCHASTIC,
            "/transitions",
            RAGGED["transitions"],
            "/0: is 2x2x2, but should be",
        ),
        ({"kind": "stored"}, "/id", "abc", ": a stored game can be used only"),
    ],
)
def test_invalid_field_reports_its_pointer(game, pointer, value, message):
    assert get_error_message(build_game, replace_at_pointer(game, pointer, value)).startswith(
        pointer + message
    )


UNEVEN = SPARSE | {
    "rewards": [[[0] * 50]] + [[[0]]] * 49,
    "transitions": {
        "entries": [[0, 0, action, 0, 1] for action in range(50)]
        + [[state, 0, 0, 0, 1] for state in range(1, 50)]
    },
}
CHANCE_GRAPH = {
    "kind": "graph",
    "root": "r",
    "nodes": {
        "r": {"next": [["a", "x", "x"]]},
        "a": {"next": [[("x", "x")], [("x", "x")]], "chance": [0.5, 0.5]},
        "x": {"rewards": [1, 2]},
    },
}
PRIVATE_GRAPHS = {
    "kind": "private_graphs",
    "graphs": [{"root": "r", "nodes": {"r": {"next": ["x", "y", "y"]}}, "terminals": ["x", "y"]}]
    * 2,
    "rewards": np.ones((2, 2, 2)),
}


@pytest.mark.parametrize("game", [*GAMES, UNEVEN, CHANCE_GRAPH, PRIVATE_GRAPHS])
def test_estimated_size_is_the_smallest_limit_that_builds(game):
    size = parse(GameSpec, game).estimate_size()
    assert build_game(game, max_game_size=size) == build_game(game)
    assert "max_game_size" in get_error_message(build_game, game, max_game_size=size - 1)


@pytest.mark.parametrize(("table", "expected"), [([], 1), ([[]], 1), ([3, [4]], 2)])
def test_estimate_size_accepts_an_invalid_graph(table, expected):
    game = {"kind": "graph", "root": "r", "nodes": {"r": {"next": table}}}
    assert parse(GameSpec, game).estimate_size() == expected


def test_size_counts_payoffs_probabilities_and_padding():
    assert build_game(SPARSE, max_game_size=23).size == 23
    assert "max_game_size" in get_error_message(build_game, SPARSE, max_game_size=22)
    assert "largest action count" in get_error_message(build_game, UNEVEN, max_game_size=1000)


def test_policies_are_padded_and_flat_policies_are_broadcast():
    first, second = read_profile(build_game(RAGGED), [[[0.25, 0.75], [1]], [[1, 0], [0, 0, 1]]])
    assert first.tolist() == [[0.25, 0.75], [1, 0]]
    assert second.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert read_policy(build_game(GAMES[-1]), 0, [0, 1, 0]).tolist() == [[0, 1, 0]] * 20


def test_read_policy_is_idempotent():
    game, generator = build_game(GAMES[-1]), np.random.default_rng(0)
    for _ in range(50):
        rounded = generator.dirichlet(np.ones(3), 20).round(6)
        normalized = read_policy(game, 0, rounded)
        assert normalized.sum(axis=1) == pytest.approx(np.ones(20), abs=1e-14)
        assert read_policy(game, 0, normalized).tolist() == normalized.tolist()


@pytest.mark.parametrize(
    ("game", "policies", "message"),
    [
        (MATRIX, [[1, 0]], "should hold a policy for each of 2 players, not 1"),
        (MATRIX, [[1, 0], [1, 0]], "/1: has length 2, but there are 3 actions for player 2"),
        (MATRIX, [[0.5, 0.6], [1, 0, 0]], "/0: sums to 1.1, not 1"),
        (MATRIX, [[2, -1], [1, 0, 0]], "/0/1: is -1"),
        (MATRIX, [[[1, 0], [1, 0]], [1, 0, 0]], "/0: has 2 rows"),
        (RAGGED, [[1, 0], [1, 0]], "/0: needs a row for each state"),
        (RAGGED, [[[1, 0], [1, 0]], []], "/0/1: has length 2, but there are 1 actions"),
        (RAGGED, [[[1, 0], [1]], [[1, 0], [1, 1, 0]]], "/1/1: sums to 2, not 1"),
        (RAGGED, [[[1, 0], [1]], [[1, 0], [1, 1, -1]]], "/1/1/2: is -1"),
    ],
)
def test_invalid_policy_reports_its_pointer(game, policies, message):
    assert get_error_message(read_profile, build_game(game), policies).startswith(message)
