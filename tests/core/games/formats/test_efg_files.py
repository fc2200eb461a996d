"""Gambit's `.efg` files."""

import numpy as np
import pytest

from sbr_core import InvalidInput, Limits
from sbr_core.games.formats import read_game, write_efg
from sbr_core.games.specs import GameSpec
from sbr_core.schema.parsing import parse
from tests.reference.trees import REFERENCE_GAMES, build_chain, build_random_tree

TEXT = """EFG 2 R "Inspection" { "Firm" "Auditor" } "a comment
over two lines"
c "" 1 "" { "good" 1/3 "bad" 2/3 } 1 "fee" { -1, 1 }
p "" 1 7 "good year" { "report" "hide" } 0
t "" 0
p "" 2 1 "" { "audit" "trust" } 0
t "" 2 "caught" { -4.5 4.5 }
t "" 3 "missed" { 2, -2 }
p "" 2 1 0
t "" 2 t "" 3
"""


def build_efg(text):
    data = text if isinstance(text, bytes) else text.encode()
    return read_game(data, "application/x-efg", Limits()).build(Limits())


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", " "),
        f"\ufeff\n{TEXT}\n",
    ],
    ids=["plain", "windows", "one line", "byte-order mark"],
)
def test_descriptions_may_be_omitted_and_payoffs_add_up(data):
    game = build_efg(data)
    assert (game.title, game.player_labels) == ("Inspection", ["Firm", "Auditor"])
    assert [sets[0].name for sets in game.information_set_labels] == ["good year", "set 1"]
    assert game.terminal_payoffs[:, 0].tolist() == [-1, -5.5, 1, -5.5, 1]
    assert game.terminal_reach.tolist() == [1 / 3] * 3 + [2 / 3] * 2


def test_information_sets_with_one_name_stay_apart():
    game = build_efg(TEXT.replace('p "" 2 1 0', 'p "" 1 8 "good year" { "a" "b" } 0'))
    names = [label.name for label in game.information_set_labels[0]]
    assert names == ["good year set 7", "good year set 8"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("EFG 2", "NFG 1", "line 1, column 1: expected EFG 2 R"),
        ("2/3", "1/3", "'line 3' has chance that sums to 0.66"),
        ("2/3", "x", "line 3.*found 'x'"),
        ("1 7", "3 7", "line 4.*player from 1 to 2, found 3"),
        ('{ "report" "hide" }', "{ }", "line 4.*an action's label"),
        ("{ 2, -2 }", "{ 2 }", "line 8.*expected 2 payoffs, found 1"),
        ("2 1 0", "2 2 0", "line 9.*information set 2 is used before"),
        ("2 1 0", '2 1 "" { "audit" } 0', "line 9.*information set 1 differs"),
        ('2 t "" 3', '2 t "" 3 "" { 1 1 }', "line 10.*outcome 3 differs"),
        ('2 t "" 3', "2", "expected a node: c, p or t, found the end"),
        ('2 t "" 3', '2 t "" 3 t "" 0', "line 10.*the tree is complete"),
    ],
)
def test_a_malformed_file_is_rejected_at_its_line(old, new, message):
    with pytest.raises(InvalidInput, match=message):
        build_efg(TEXT.replace(old, new))


@pytest.mark.parametrize(
    "spec",
    [
        REFERENCE_GAMES["leduc"],
        build_chain(3000),
        *(build_random_tree(seed, 1 + seed % 3, depth=5) for seed in range(6)),
    ],
)
def test_a_written_file_reads_as_the_same_tree(spec):
    game = parse(GameSpec, spec).build(Limits())
    copy = build_efg(write_efg(game))
    assert copy.information_set_labels == game.information_set_labels
    np.testing.assert_array_equal(copy.terminal_sequences, game.terminal_sequences)
    np.testing.assert_array_equal(copy.terminal_payoffs, game.terminal_payoffs)
    np.testing.assert_allclose(copy.terminal_reach, game.terminal_reach, rtol=1e-14)


def test_only_a_tree_can_be_written():
    with pytest.raises(InvalidInput, match="only a game tree"):
        write_efg(parse(GameSpec, {"kind": "matrix", "payoffs": [[1]]}).build(Limits()))
