"""Checks the tables of docs/methods.md against the registry."""

import re
from pathlib import Path

import pytest

import sbr_core
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.execution.plan import build_plan

PAGE = (Path(__file__).parents[1] / "docs" / "methods.md").read_text(encoding="utf-8")
ROWS = [line[1:-1].split("|") for line in PAGE.splitlines() if re.match(r"\| .*`", line)]
GAME_ROWS = [row for row in ROWS if len(row) == 5]
SUPPORTED_GAMES = {row[0].split("`")[1]: row[1].lower() for row in ROWS if len(row) == 3}
REQUIRED_PARAMETERS = {"qre": {"temperature": 0.1}, "evaluate": {"policies": "uniform"}}


def build_catalog_game(name, **params):
    return {"kind": "catalog", "name": name, "params": params}


# Each entry has a game's kind, the qualifiers that admit it, and the game.
GAMES = [
    ("normal-form", {"zero-sum", "two-player"}, build_catalog_game("skewed_pennies")),
    ("normal-form", {"two-player"}, build_catalog_game("stag_hunt")),
    ("normal-form", set(), {"kind": "n_player", "payoffs": [[[[1, 0]], [[0, 2]]]] * 3}),
    ("stochastic", {"zero-sum", "two-player"}, build_catalog_game("big_match")),
    ("stochastic", {"two-player"}, build_catalog_game("team")),
    ("stochastic", set(), build_catalog_game("congestion")),
    ("tree", {"zero-sum", "two-player"}, build_catalog_game("kuhn_poker")),
    ("tree", set(), build_catalog_game("kuhn_poker", players=3)),
    ("graph", {"two-player"}, build_catalog_game("flow_grid")),
]


def plan_experiment(game, name=None):
    algorithm = name and {"name": name} | REQUIRED_PARAMETERS.get(name, {})
    return build_plan(sbr_core.Experiment(game=game, algorithm=algorithm), sbr_core.Limits())


@pytest.mark.parametrize("name", list(ALGORITHMS))
def test_an_algorithm_accepts_exactly_the_listed_games(name):
    description = SUPPORTED_GAMES[name]
    restrictions = set(re.findall("zero-sum|two-player", description))
    for kind, qualifiers, game in GAMES:
        if kind in description and restrictions <= qualifiers:
            assert plan_experiment(game, name).algorithm.name == name
        else:
            with pytest.raises(sbr_core.InvalidInput):
                plan_experiment(game, name)


@pytest.mark.parametrize("row", GAME_ROWS, ids=lambda row: re.sub(r"\(.*|[][]", "", row[0]).strip())
def test_a_game_has_the_listed_default_and_accepts_the_recommendations(row):
    params = {"players": 3} if "`players` 3" in row[1] else {}
    game = build_catalog_game(row[1].split("`")[1], **params)
    assert plan_experiment(game).algorithm.name == row[2].strip(" `")
    for name in re.findall(r"`(\w+)`", row[3] + row[4]):
        assert plan_experiment(game, name).algorithm.name == name
