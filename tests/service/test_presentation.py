"""The formatting and input handling that the command line and the dashboard share."""

import json

import pytest

from sbr_core import run
from sbr_core.errors import InvalidInput
from sbr_core.execution.result import Statistics
from sbr_core.games.formats import ReadOptions
from sbr_core.games.specs import GameSpec
from sbr_core.limits import Limits
from sbr_core.schema.parsing import parse
from sbr_service.presentation import formatting, information_sets, solutions
from sbr_service.presentation.experiment_builder import JSON, ExperimentBuilder, parse_field
from sbr_service.presentation.payoff_scale import compute_payoff_scale
from sbr_service.presentation.summaries import format_metric, format_summary
from sbr_service.schemas import Labels

BATTLE = {
    "kind": "matrix",
    "payoffs": [[3, 0], [0, 2]],
    "opponent_payoffs": [[2, 0], [0, 3]],
    "actions": [["Opera", "Football"]] * 2,
}


def build_game(fields):
    return parse(GameSpec, fields).build(Limits())


@pytest.mark.parametrize(
    ("value", "scale", "expected"),
    [
        (1.138e5, 0, "113,800"),
        (-1234567.8, 0, "-1,234,568"),
        (1 / 7, 0, "0.1429"),
        (99.9999, 0, "100"),
        (2.5e-5, 1, "0.000025"),
        (-0.0, 0, "0"),
        (-3.081e-33, 1, "0"),
        (3.081e-33, 1e-32, "3.081e-33"),
        (2e-9, 1, "2e-9"),
        (1e299, 0, "1e299"),
    ],
)
def test_numbers_are_formatted_as_people_write_them(value, scale, expected):
    assert formatting.format_number(value, scale) == expected


def test_payoff_scale_ignores_outliers_and_uses_the_smaller_unit():
    assert (
        compute_payoff_scale(build_game({"kind": "matrix", "payoffs": [[1, 2], [0, -1e30]]})) == 2
    )
    tiny_opponent = BATTLE | {"opponent_payoffs": [[2e-30, 0], [0, 2e-30]]}
    assert compute_payoff_scale(build_game(tiny_opponent)) == 2e-30


def test_smoothed_equilibrium_is_stated_after_the_nash_gap():
    gap = Statistics(mean=0.03, std=0, min=0.03, max=0.03)
    summary = {"worst_state_gap": gap, "nash_gap": gap, "converged": True, "smoothed": True}
    assert list(format_summary(summary).items()) == [
        ("Nash gap", "0.03"),
        ("Converged", "yes, to a smoothed equilibrium"),
        ("Worst state gap", "0.03"),
    ]
    assert format_metric(summary, "converged") == "yes (smoothed)"
    unconverged = format_summary(summary | {"converged": False})
    assert (unconverged["Target"], unconverged["Converged"]) == ("a smoothed equilibrium", "no")


def test_equilibria_are_listed_under_their_labels():
    [result] = run({"game": BATTLE, "algorithm": {"name": "nash", "find": "all"}}).runs
    labels = Labels.from_game(build_game(BATTLE))
    equilibria = solutions.list_equilibria(result, labels, 0, 10, slice(None))
    assert {tuple(map(solutions.format_support, item.strategies)) for item in equilibria} == {
        ("Opera", "Opera"),
        ("Football", "Football"),
        ("Opera 0.6, Football 0.4", "Opera 0.4, Football 0.6"),
    }


def test_tree_nodes_carry_the_probabilities_of_the_policies():
    game = {"kind": "catalog", "name": "kuhn_poker"}
    [result] = run({"game": game, "algorithm": {"name": "cfr", "steps": 5}}).runs
    reach_probabilities, expected_payoff = [], 0
    for node in information_sets.list_tree_nodes(result, Labels.from_game(build_game(game))):
        reach = reach_probabilities[node.depth - 1] * node.probability if node.depth else 1
        reach_probabilities[node.depth :] = [reach]
        if node.is_terminal:
            expected_payoff += reach * float(node.label.split(", ")[0])
    assert expected_payoff == pytest.approx(result.values[0])


def test_learner_settings_without_a_name_select_the_learner():
    builder = ExperimentBuilder({"game": BATTLE, "algorithm": {"steps": 10}})
    assert builder.build(Limits()).algorithm.name == "vpg"


def test_thousands_separators_are_accepted_only_in_counts():
    assert parse_field("algorithm.steps", "100,000") == 100_000
    assert parse_field("runs", "1,5") == "1,5"
    assert parse_field("algorithm.temperature", "1,500") == "1,500"


def test_reading_options_apply_to_games_only():
    options = ReadOptions(header=True, index=False)
    builder = ExperimentBuilder.read(b"1,2\n3,4\n5,6", None, Limits(), options)
    assert builder.experiment["game"].payoffs.tolist() == [[3, 4], [5, 6]]
    with pytest.raises(InvalidInput, match="header, index"):
        ExperimentBuilder.read(json.dumps({"game": BATTLE}).encode(), JSON, Limits(), options)
    with pytest.raises(InvalidInput, match="kind"):
        ExperimentBuilder.read(b'{"payoffs": [[1]]}', JSON, Limits())
