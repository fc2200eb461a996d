"""The logit quantal response equilibrium, and its process for constant-sum games."""

import math
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.exact.general_qre import GeneralQreProcess
from sbr_core.algorithms.exact.qre_path import PATH_STEPS, QrePathProcess
from sbr_core.algorithms.exact.shapley import (
    MULTIPLICATIONS_PER_STEP,
    ShapleyProcess,
    ShapleySolver,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.compiler.decorators import kernel
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.base import Game
from sbr_core.metrics.regularized import compute_regularized_nash_gap
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics import logit
from sbr_core.numerics.equilibrium_equations import describe_size_violation
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.fields import Positive

ACCURACY = 1e-9
# Relative to the payoffs. Outside this range, the squared temperature underflows or overflows.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-100, 1e100
MULTIPLICATIONS_PER_CELL = 200


class Qre(ShapleySolver):
    """The logit equilibrium: each policy is the softmax of its payoffs against the others."""

    name: Literal["qre"] = "qre"
    temperature: Positive
    """The softmax temperature, in payoff units."""
    path: Annotated[bool, Field(strict=True)] = False
    """Whether to record the solutions from a high temperature down, as the trajectory."""

    def resolve(self, game: Game) -> Self:
        markov_game = self.require_markov(game)
        if markov_game.payoff_sum is None and (violation := describe_size_violation(markov_game)):
            raise InvalidInput("/name", f"the game is too large for qre: {violation}")
        return self

    @property
    def has_curve(self) -> bool:  # type: ignore[override]
        return self.path

    @property
    def budget(self) -> int:
        return PATH_STEPS if self.path else super().budget

    def start(self, setup: Setup) -> Process:
        process_class = GeneralQreProcess if setup.game.payoff_sum is None else QreProcess
        if not self.path:
            return process_class(self.temperature, setup)
        return QrePathProcess(self.temperature, partial(process_class, setup=setup), setup)


class QreProcess(ShapleyProcess):
    def __init__(self, temperature: float, setup: Setup) -> None:
        super().__init__(setup)
        self.temperature = temperature
        self.tau = min(max(temperature / self.payoff_unit, MIN_TEMPERATURE), MAX_TEMPERATURE)
        self.logits = [np.zeros(policy.shape) for policy in self.policies]
        self.continuation = np.zeros(3)
        # The largest change of a probability in the current iteration.
        self.max_policy_change = np.zeros(1)
        self.state |= {
            "row_logits": self.logits[0],
            "column_logits": self.logits[1],
            "position": self.continuation,
            "moved": self.max_policy_change,
        }

    def solve_stage_games(self, stage_payoffs: Floats) -> float:
        game, is_warm_start = self.game, bool(self.best_residual < np.inf)
        if self.cursor[0] == 0:
            self.max_policy_change[0] = 0
        try:
            status = _solve_stage_games(
                game.action_counts[: self.stop_state],
                game.cell_start,
                stage_payoffs,
                self.tau,
                is_warm_start,
                self.cursor,
                self.continuation,
                (self.logits[0], self.logits[1]),
                (self.policies[0], self.policies[1], self.backup, self.max_policy_change),
            )
        except np.linalg.LinAlgError:
            status = logit.FAILED
        if status == logit.FAILED:
            raise self._build_precision_error()
        current_tau = self.continuation[logit.TEMPERATURE]
        return (
            math.log(current_tau / 4) / math.log(self.tau / 4) / 1.1 if 0 < current_tau < 1 else 0.0
        )

    def is_accurate(self, residual: float) -> bool:
        # A value error of e changes a probability by at most e / temperature.
        return residual / float(self.game.stop_probability) <= ACCURACY / 10 * min(self.tau, 1.0)

    def certify(self, residual: float) -> None:
        if residual and not (
            self.max_policy_change[0] <= ACCURACY / 2
            and residual <= self.estimate_rounding_residual()
        ):
            raise self._build_precision_error()

    def take_snapshot(self) -> Snapshot:
        snapshot, game = super().take_snapshot(), self.game
        if game.is_matrix:
            return snapshot
        # Above MAX_TEMPERATURE, the entropy term dominates the values.
        payoff_unit = max(self.payoff_unit, self.temperature / MAX_TEMPERATURE)
        value = (
            payoff_unit * self.estimate_fixed_point()[None] + self.offset / game.stop_probability
        )
        return Snapshot(snapshot.policies, {"v": [value, game.value_sums - value]})

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        gap = compute_regularized_nash_gap(self.game, snapshot, self.temperature)
        return super().compute_metrics(snapshot) | {"regularized_nash_gap": gap}

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return [{"converged": True, "smoothed": True}]

    def _build_precision_error(self) -> MethodFailed:
        return MethodFailed(
            f"qre could not find the policies to within {ACCURACY:g}: "
            f"temperature={self.temperature:g} is too low for the rounding error of this game's "
            "values; increase temperature, or use minimax for the zero-temperature limit"
        )


@kernel
def _solve_stage_games(
    action_counts: Ints,
    cell_start: Ints,
    stage_payoffs: Floats,
    tau: float,
    is_warm_start: bool,
    cursor: Ints,
    continuation: Floats,
    logits: tuple[Floats, Floats],
    outputs: tuple[Floats, Floats, Floats, Floats],
) -> int:
    """Solve stage games from state `cursor[0]` on, and return a status from `logit`.

    `action_counts` is `[state, player]` and `stage_payoffs` is `[cell]`. Mutates `cursor`,
    `continuation`, both `[state, action]` `logits`, and `outputs`: both `[state, action]` policies,
    the `[state]` regularized values and the `[1]` maximum policy change.
    """
    (x, y, values, max_policy_change), remaining_work = outputs, MULTIPLICATIONS_PER_STEP
    while remaining_work > 0 and cursor[0] < len(action_counts):
        state = cursor[0]
        row_count, column_count = action_counts[state, 0], action_counts[state, 1]
        payoffs = stage_payoffs[cell_start[state] : cell_start[state + 1]].reshape(
            row_count, column_count
        )
        u, w = logits[0][state, :row_count], logits[1][state, :column_count]
        iteration_cost = payoffs.size * (MULTIPLICATIONS_PER_CELL + min(row_count, column_count))
        status = logit.advance_solver(
            payoffs, u, w, tau, is_warm_start, continuation, remaining_work // iteration_cost + 1
        )
        if status != logit.SOLVED:
            return status
        value = 0.0
        for policy, log_policy, sign in (x[state], u, 1.0), (y[state], w, -1.0):
            for action in range(len(log_policy)):
                probability = math.exp(log_policy[action])
                max_policy_change[0] = max(max_policy_change[0], abs(probability - policy[action]))
                policy[action] = probability
                value -= sign * tau * probability * log_policy[action]
        for i in range(row_count):
            for j in range(column_count):
                value += x[state, i] * y[state, j] * payoffs[i, j]
        values[state] = value
        remaining_work -= iteration_cost
        cursor[0] += 1
    return logit.UNFINISHED
