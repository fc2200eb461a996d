"""How equilibria, joint distributions, ratings and game trees are printed."""

import json
from pathlib import Path

import pytest

BATTLE = {
    "kind": "matrix",
    "payoffs": [[3, 0], [0, 2]],
    "opponent_payoffs": [[2, 0], [0, 3]],
    "actions": [["Opera", "Football"]] * 2,
    "players": ["Ann", "Bob"],
}
ENTRY_TREE = """EFG 2 R "Entry" { "Entrant" "Incumbent" }
p "" 1 1 "start" { "enter" "exit" } 0
p "" 2 1 "entered" { "fight" "share" } 0
t "" 1 "" { -1, -1 }
t "" 2 "" { 1, 1 }
t "" 3 "" { 0, 2 }
"""


@pytest.fixture(autouse=True)
def write_games(run_cli):
    Path("battle.json").write_text(json.dumps(BATTLE))
    Path("entry.efg").write_text(ENTRY_TREE)


def test_every_equilibrium_is_listed_under_its_labels(run_cli):
    text = run_cli("run battle.json -a nash --set algorithm.find=all").text
    assert "3 equilibria" in text
    assert "Ann, value 3: Opera Bob, value 2: Opera" in text
    assert "Ann, value 2: Football Bob, value 3: Football" in text
    assert "Ann, value 1.2: Opera 0.6, Football 0.4 Bob, value 1.2: Opera 0.4, Football 0.6" in text


def test_the_absence_of_a_pure_equilibrium_is_stated(run_cli):
    text = run_cli("run game.csv -a nash --set algorithm.find=pure").text
    assert "No pure equilibrium A mixed equilibrium: Player 1, value 0.1429 Top 0.4286" in text


def test_a_joint_distribution_is_printed(run_cli):
    Path("dilemma.csv").write_text(",Quiet,Confess\nQuiet,(3;3),(0;5)\nConfess,(5;0),(1;1)\n")
    assert "Probability Confess Confess 1.0000" in run_cli("run dilemma.csv -a correlated").text


def test_ratings_are_printed(run_cli):
    text = run_cli("run game.csv -a minimax --set algorithm.selection=max_entropy").text
    assert "Action Rating Probability Top 0.1429 0.4286" in text


def test_learner_settings_select_vpg_and_report_a_smoothed_equilibrium(run_cli):
    text = run_cli("run battle.json --temperature 5").text
    assert text.startswith("vpg:")
    assert "Converged yes, to a smoothed equilibrium" in text
    assert run_cli("run battle.json --grid algorithm.temperature=5,6").text.count("(smoothed)") == 4


def test_a_small_tree_is_drawn_with_its_policies(run_cli):
    result = run_cli("run entry.efg -a evaluate --set algorithm.policies=uniform")
    assert "Incumbent entered fight: 0.500, share: 0.500" in result.text
    assert (
        "Entrant [start]\n"
        "|- enter (0.500): Incumbent [entered]\n"
        "|  |- fight (0.500): payoffs -1, -1\n"
        "|  `- share (0.500): payoffs 1, 1\n"
        "`- exit (0.500): payoffs 0, 2\n"
    ) in result.out


def test_search_filters_information_sets(run_cli):
    line = "run entry.efg -a evaluate --set algorithm.policies=uniform --search"
    text = run_cli(line, "ENTERED").text
    assert "fight: 0.500" in text
    assert "exit: 0.500" not in text
    assert "Nothing matches" in run_cli(line, "absent").text
