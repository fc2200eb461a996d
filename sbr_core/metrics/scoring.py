"""Exact scores of many policy profiles in one call, on any kind of game."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sbr_core.errors import InvalidInput, prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.graph import GraphGame
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics import gaps
from sbr_core.metrics.extensive import TreeProfileMetrics
from sbr_core.metrics.graph import GraphProfileMetrics
from sbr_core.numerics.sequence_form import build_sequence_form
from sbr_core.schema.arrays import Floats


class Scores(NamedTuple):
    values: Floats
    """`[profile, player]`, from the initial distribution."""
    gains: Floats
    """`[profile, player]`: what a best response would add."""

    @property
    def nash_gap(self) -> Floats:
        """`[profile]`."""
        total: Floats = self.gains.sum(axis=1)
        return total


def score_policies(game: Game, profiles: Iterable[Sequence[Any]]) -> Scores:
    """Score each of `profiles` on the built `game`. A profile is shaped as a run's `policies`."""
    arrays = []
    for index, profile in enumerate(profiles):
        with prefix_error_pointers(f"/{index}"):
            arrays.append(game.read_profile(profile))
    if not arrays:
        raise InvalidInput("", "profiles should hold at least one policy profile")
    return _SCORERS[game.kind](game, list(map(np.stack, zip(*arrays, strict=True))))


def _score_markov_game(game: MarkovGame, policies: list[Floats]) -> Scores:
    values, gains = (
        np.column_stack([gaps.compute_initial_mean(game, by_state) for by_state in by_player])
        for by_player in (
            gaps.compute_values(game, policies),
            gaps.compute_all_gains(game, policies),
        )
    )
    return Scores(values, gains)


def _score_graph(game: GraphGame, policies: list[Floats]) -> Scores:
    metrics = GraphProfileMetrics(game, policies)
    return Scores(metrics.values, metrics.gains)


def _score_tree(game: ExtensiveGame, policies: list[Floats]) -> Scores:
    game.require_perfect_recall("score_policies")
    metrics = TreeProfileMetrics(build_sequence_form(game), policies)
    return Scores(metrics.values, metrics.gains)


_SCORERS: dict[str, Callable[[Any, list[Floats]], Scores]] = {
    "markov": _score_markov_game,
    "graph": _score_graph,
    "extensive": _score_tree,
}
