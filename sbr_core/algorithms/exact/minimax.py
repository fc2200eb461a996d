"""The exact solution of a two-player constant-sum game."""

import math
import sys
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.exact.max_entropy_minimax import (
    MaxEntropyMinimaxProcess,
    check_max_entropy_game,
)
from sbr_core.algorithms.exact.shapley import (
    MULTIPLICATIONS_PER_STEP,
    ShapleyProcess,
    ShapleySolver,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.tree_equilibrium.process import TreeEquilibriumProcess
from sbr_core.algorithms.tree_equilibrium.selection import check_tree
from sbr_core.compiler.decorators import kernel
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.base import Game
from sbr_core.games.extensive import ExtensiveGame
from sbr_core.games.ranges import find_range
from sbr_core.numerics import matrix_game, simplex
from sbr_core.schema.arrays import Floats, Ints


class Minimax(ShapleySolver):
    """The value and optimal policies of a constant-sum game, certified by their Nash gap."""

    name: Literal["minimax"] = "minimax"
    tolerance: Annotated[float, Field(strict=True, ge=1e-15, lt=1)] = 1e-9
    """The error allowed in the values, relative to their magnitude or a tree's payoff range."""
    method: Literal["newton", "value_iteration"] = "newton"
    """For stochastic games: safeguarded Newton steps, or plain minimax value iteration."""
    selection: Literal["any", "max_entropy"] = "any"
    """Which equilibrium of a matrix game to return. `max_entropy` also rates every action."""

    game_kinds = ("markov", "extensive")

    def resolve(self, game: Game) -> Self:
        if isinstance(game, ExtensiveGame):
            self._check_tree(game)
            return self
        if self.selection == "max_entropy":
            check_max_entropy_game(self.require_constant_sum(game))
        return super().resolve(game)

    def start(self, setup: Setup) -> Process:
        if isinstance(setup.game, ExtensiveGame):
            return TreeEquilibriumProcess(self.name, self.tolerance, setup)
        process = MinimaxProcess(self, setup)
        if self.selection == "max_entropy":
            return MaxEntropyMinimaxProcess(process, self.tolerance, setup)
        return process

    def _check_tree(self, game: ExtensiveGame) -> None:
        if game.payoff_sum is None:
            cause = f"this tree has {game.player_count} player{'s' * (game.player_count > 1)}"
            if game.player_count == 2:
                cause = "the sum of this tree's payoffs varies"
            raise InvalidInput(
                "/name", f"minimax needs a two-player constant-sum game, but {cause}; use nash"
            )
        for field, value, requirement in (
            ("method", "value_iteration", "a stochastic game"),
            ("selection", "max_entropy", "a matrix game"),
        ):
            if getattr(self, field) == value:
                raise InvalidInput(
                    f"/{field}",
                    f'{field}="{value}" needs {requirement}, not a {game.describe()}; omit {field}',
                )
        check_tree(game, self.name)


class MinimaxProcess(ShapleyProcess):
    def __init__(self, algorithm: Minimax, setup: Setup) -> None:
        super().__init__(setup, use_newton=algorithm.method == "newton")
        self.tolerance = algorithm.tolerance
        self.stage_gaps = np.zeros(self.game.state_count)
        self.workspace = simplex.create_workspace(*self.game.max_action_counts)
        self.state["stage_gaps"] = self.stage_gaps
        self.state |= {f"simplex_{index}": array for index, array in enumerate(self.workspace)}

    def solve_stage_games(self, stage_payoffs: Floats) -> float:
        game = self.game
        relative_tolerance = self.tolerance * game.stop_probability / 8
        tolerances = (
            relative_tolerance,
            relative_tolerance * self.value_magnitude,
        )
        outputs = self.policies[0], self.policies[1], self.backup, self.stage_gaps
        _solve_stage_games(
            game.action_counts[: self.stop_state],
            game.cell_start,
            stage_payoffs,
            tolerances,
            self.cursor,
            outputs,
            self.workspace,
        )
        iteration_count = self.workspace[-1].item(1)
        return -math.expm1(-iteration_count / sum(game.max_action_counts))

    def is_accurate(self, residual: float) -> bool:
        # Equal rewards give scaled values of exactly 0, but the bound is never 0.
        allowed_gap = self.tolerance * float(np.abs(self.estimate_fixed_point()).max())
        return self._bound_nash_gap(residual) <= max(allowed_gap, sys.float_info.min)

    def certify(self, residual: float) -> None:
        gap = self._bound_nash_gap(residual)
        max_value = self.max_scaled_reward / self.game.stop_probability
        if not gap <= self.tolerance * max_value:
            raise MethodFailed(
                f"minimax could not certify the solution: its Nash gap may be "
                f"{gap / max_value:.1e} of the largest possible value, which exceeds "
                f"tolerance={self.tolerance:g}; increase tolerance"
                + (" or reduce discount" if self.game.discount else "")
            )

    def _bound_nash_gap(self, residual: float) -> float:
        """Return a bound on the Nash gap from every state, which also bounds each value's error."""
        return (residual + 2 * find_range(self.stage_gaps)[1]) / float(self.game.stop_probability)


@kernel(allocates=False)
def _solve_stage_games(
    action_counts: Ints,
    cell_start: Ints,
    stage_payoffs: Floats,
    tolerances: tuple[float, float],
    cursor: Ints,
    outputs: tuple[Floats, Floats, Floats, Floats],
    workspace: simplex.Workspace,
) -> None:
    """Solve stage games from state `cursor[0]` on, for about `MULTIPLICATIONS_PER_STEP`.

    `action_counts` is `[state, player]`, `stage_payoffs` is `[cell]`, and `tolerances` is
    `(relative, absolute)`. Mutates `cursor`, `workspace` and `outputs`: both `[state, action]`
    policies, the `[state]` values and the `[state]` gaps.
    """
    (x, y, values, gaps), (relative_tolerance, absolute_tolerance), remaining_work = (
        outputs,
        tolerances,
        MULTIPLICATIONS_PER_STEP,
    )
    while remaining_work > 0 and cursor[0] < len(action_counts):
        state = cursor[0]
        row_count, column_count = action_counts[state, 0], action_counts[state, 1]
        payoffs = stage_payoffs[cell_start[state] : cell_start[state + 1]].reshape(
            row_count, column_count
        )
        max_iterations = remaining_work // payoffs.size + 1
        values[state], gaps[state] = matrix_game.advance_solver(
            payoffs,
            row_count,
            column_count,
            x[state],
            y[state],
            workspace,
            relative_tolerance,
            absolute_tolerance,
            max_iterations,
        )
        if gaps[state] == matrix_game.UNFINISHED:
            return
        remaining_work -= payoffs.size * (row_count + column_count)
        cursor[0] += 1
