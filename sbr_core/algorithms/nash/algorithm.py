"""The parameters of `nash`, and the sizes that it accepts."""

import sys
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.nash import enumeration
from sbr_core.algorithms.nash.process import MAX_STEPS, NashProcess
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.tree_equilibrium.process import TreeEquilibriumProcess
from sbr_core.algorithms.tree_equilibrium.selection import check_tree
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.equilibrium_equations import describe_size_violation


class Nash(Algorithm):
    """One or all Nash equilibria of a normal-form, stochastic or tree game, each certified."""

    name: Literal["nash"] = "nash"
    find: Literal["one", "pure", "all"] = "one"
    """One equilibrium; every pure one of a one-move game; or every extreme one of two players."""
    method: Literal["auto", "lemke_howson", "logit", "policy_iteration"] = "auto"
    """How one equilibrium is found. `auto` tries the methods that suit the game, fastest first."""
    tolerance: Annotated[float, Field(strict=True, ge=1e-14, lt=1)] = 1e-8
    """The most that a player may gain by deviating, relative to that player's payoff range."""

    observes = "the game"
    game_kinds = ("markov", "extensive")
    has_curve = False

    def resolve(self, game: Game) -> Self:
        if isinstance(game, ExtensiveGame):
            self._check_tree(game)
        else:
            self._check_markov_game(self.require_markov(game))
        return self

    @property
    def budget(self) -> int:
        return MAX_STEPS

    def start(self, setup: Setup) -> Process:
        return _PROCESS_FACTORIES[setup.game.kind](self, setup)

    def _check_tree(self, game: ExtensiveGame) -> None:
        for field, default, requirement in (
            ("find", "one", "a one-move game"),
            ("method", "auto", "a matrix, n_player or stochastic game"),
        ):
            if (value := getattr(self, field)) != default:
                raise InvalidInput(
                    f"/{field}",
                    f'{field}="{value}" needs {requirement}, not a {game.describe()}; omit {field}',
                )
        check_tree(game, self.name)

    def _check_markov_game(self, game: MarkovGame) -> None:
        is_bimatrix = game.is_matrix and game.player_count == 2
        for field, value, is_supported, requirement in (
            ("find", "pure", game.is_matrix, "a one-move game"),
            ("find", "all", is_bimatrix, "a two-player one-move game"),
            ("method", "lemke_howson", is_bimatrix, "a two-player one-move game"),
            ("method", "policy_iteration", not game.is_matrix, "a stochastic game"),
        ):
            if getattr(self, field) == value and not is_supported:
                raise InvalidInput(
                    f"/{field}",
                    f'{field}="{value}" needs {requirement}, but this game has '
                    f"{game.player_count} players and is {game.describe()}; omit {field}",
                )
        # Below this, a computed gain could be 0 by rounding alone.
        min_tolerance = sys.float_info.epsilon * game.effective_horizon
        if self.tolerance < min_tolerance:
            raise InvalidInput(
                "/tolerance",
                f"tolerance={self.tolerance:g} is below the rounding error of this game's values "
                f"({min_tolerance:.1e} of the payoff range); increase tolerance or reduce discount",
            )
        if self.find == "all":
            enumeration.check_enumeration_size(game)
            return
        max_count = enumeration.get_max_equilibrium_count(game)
        if self.find == "pure" and game.rewards.shape[1] > max_count:
            count = len(enumeration.find_pure_equilibria(game, self.tolerance))
            if count > max_count:
                raise InvalidInput(
                    "/find",
                    f"the game has {count:,} pure equilibria, but the limit for its size is "
                    f'{max_count:,}; use find="one"',
                )
        violation = describe_size_violation(game)
        if violation and not self._has_method_for_any_size(game):
            raise InvalidInput("/name", f"the game is too large for nash: {violation}")

    def _has_method_for_any_size(self, game: MarkovGame) -> bool:
        if self.method != "auto":
            return self.method == "lemke_howson"
        if not game.is_matrix:
            return game.payoff_sum is not None
        return game.player_count == 2 or bool(
            len(enumeration.find_pure_equilibria(game, self.tolerance))
        )


_PROCESS_FACTORIES: dict[str, Callable[[Nash, Setup], Process]] = {
    "markov": lambda nash, setup: NashProcess(nash.find, nash.method, nash.tolerance, setup),
    "extensive": lambda nash, setup: TreeEquilibriumProcess(nash.name, nash.tolerance, setup),
}
"""One entry for each of `Nash.game_kinds`."""
