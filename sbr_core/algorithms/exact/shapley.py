"""Finds the fixed point of v(s) = value of the stage game R(s) + discount P(s) v.

A matrix game is the special case of one stage game. A game with a horizon is solved by backward
induction, one time step after another.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import Process, Setup
from sbr_core.compiler.decorators import kernel
from sbr_core.errors import MethodFailed
from sbr_core.games.base import Game
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.games.markov import MarkovGame, Transitions
from sbr_core.games.ranges import find_max_magnitude, find_offset
from sbr_core.metrics import gaps
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.cancellation import check_cancellation
from sbr_core.numerics.matrix_game import compute_value_and_gap
from sbr_core.numerics.newton import NewtonIteration
from sbr_core.schema.arrays import Floats

MAX_STEPS = 10**6
MULTIPLICATIONS_PER_CALL = 20_000
"""The overhead of one call to `solve_stage_games`."""
MULTIPLICATIONS_PER_STEP = 20_000_000
"""A step also ends when an iteration, which solves every stage game once, is complete."""
# An iteration is stalled if it does not halve the best residual so far. A Newton step may exceed
# that residual by a factor that decays with each stalled iteration.
RESIDUAL_GROWTH_LIMIT, GROWTH_LIMIT_DECAY = 2.0, 0.98
MAX_STALLED_ITERATIONS = 5000
MAX_STALLED_ITERATIONS_AT_ROUNDING = 8
PROGRESS_DIGITS = 10


class ShapleySolver(Algorithm, ABC):
    """Base class of the solvers for two-player constant-sum games."""

    observes = "the game"
    has_curve = False

    def resolve(self, game: Game) -> Self:
        self.require_constant_sum(game)
        return self

    @property
    def budget(self) -> int:
        return MAX_STEPS


class ShapleyProcess(Process):
    """Iterates on `scaled_rewards`: player 1's rewards minus `offset`, over `payoff_unit`."""

    max_steps_per_call = 16

    def __init__(self, setup: Setup, use_newton: bool = True) -> None:
        super().__init__(setup)
        game = self.game
        use_newton = use_newton and game.discount > 0 and game.horizon is None
        self.newton = NewtonIteration(game) if use_newton else None
        self.offset = find_offset(game.rewards[0])
        self.scaled_rewards: Floats = game.rewards[0] - self.offset
        max_magnitude = find_max_magnitude(self.scaled_rewards)
        self.payoff_unit = math.ldexp(0.5, math.frexp(max_magnitude)[1])
        self.scaled_rewards /= self.payoff_unit
        self.max_scaled_reward = max_magnitude / self.payoff_unit
        self.policies = [
            np.zeros((game.state_count, action_count)) for action_count in game.max_action_counts
        ]
        # The stage games use `value_estimate`, shifted to be near 0. `backup` holds their values.
        self.value_estimate: Floats = np.zeros(game.state_count)
        self.backup: Floats = np.zeros(game.state_count)
        self.cursor = np.zeros(1, np.int64)
        self.stop_state = game.state_count
        """`solve_stage_games` stops before this state."""
        self.value_magnitude = 0.0
        """The largest magnitude in `value_estimate`."""
        self._cached_payoffs: Floats | None = None
        self._values: list[Floats] = []
        self.best_residual = np.array(np.inf)
        self.stalled_count = np.zeros((), np.int64)
        # The keys are part of the storage format.
        self.state = {
            "row": self.policies[0],
            "column": self.policies[1],
            "guess": self.value_estimate,
            "backup": self.backup,
            "cursor": self.cursor,
            "record": self.best_residual,
            "misses": self.stalled_count,
            "progress": np.zeros(()),
            **(self.newton.state if self.newton else {}),
        }
        if game.horizon is not None:
            self.cursor[0] = game.reported_state_count
            self.state["time"] = np.array(game.horizon)

    @abstractmethod
    def solve_stage_games(self, stage_payoffs: Floats) -> float:
        """Advance `cursor` through the stage games in `stage_payoffs` (`[cell]`), for one step.

        Stops at `stop_state`. Returns the completed fraction of the stage game at the new `cursor`.
        """

    @abstractmethod
    def is_accurate(self, residual: float) -> bool:
        """Return whether a value error of `residual * effective_horizon` meets the tolerance."""

    @abstractmethod
    def certify(self, residual: float) -> None:
        """Raise `MethodFailed` unless the final solution, with `residual`, is accurate enough."""

    def advance(self, start_step: int, stop_step: int) -> int | None:
        game = self.game
        for step in range(start_step, stop_step):
            check_cancellation()
            if self._cached_payoffs is None:
                self._cached_payoffs = self._compute_stage_payoffs()
                self.value_magnitude = find_max_magnitude(self.value_estimate)
            if game.horizon is not None:
                if self._advance_backward_induction(self._cached_payoffs, game.horizon):
                    return step + 1
                continue
            stage_fraction = self.solve_stage_games(self._cached_payoffs)
            solved_fraction = (self.cursor.item() + stage_fraction) / game.state_count
            self._update_progress(solved_fraction * (0.1 if game.discount else 1))
            if self.cursor.item() == game.state_count and self._finish_iteration():
                return step + 1
        if stop_step == MAX_STEPS:
            raise MethodFailed(
                f"the values did not converge in {MAX_STEPS:,} steps "
                f"(discount={game.discount}); reduce discount"
            )
        return None

    def take_snapshot(self) -> Snapshot:
        return Snapshot([policy[None].copy() for policy in self.policies])

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        if self.game.is_matrix:
            return self._compute_matrix_metrics(snapshot)
        self._values, gains = gaps.compute_values_and_gains(
            self.game, snapshot.policies, self._compute_initial_values()
        )
        return gaps.compute_gap_metrics(self.game, gains)

    def compute_values(self, snapshot: Snapshot) -> list[Floats]:
        return self._values or super().compute_values(snapshot)

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return [{"converged": True}]

    def estimate_progress(self, budget_fraction: float) -> float:
        return float(self.state["progress"])

    def estimate_fixed_point(self) -> Floats:
        """Return the `[state]` values from the last iteration, in units of `payoff_unit`."""
        if self.game.is_episodic:
            return self.backup.copy()
        change, discount = self.backup - self.value_estimate, float(self.game.discount)
        return self.backup + discount / (1 - discount) * find_offset(change)

    def estimate_rounding_residual(self) -> float:
        """Return the residual that rounding error alone could cause."""
        return ROUNDING_TOLERANCE * (1 + find_max_magnitude(self.backup))

    def _compute_matrix_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        """Return the same bits as `gaps`, whose overhead exceeds the time of a small solve."""
        row_policy, column_policy = snapshot.policies
        value, nash_gap = compute_value_and_gap(
            self.game.rewards[0], row_policy.ravel(), column_policy.ravel()
        )
        self._values = [np.array([[value]]), np.array([[self.game.payoff_sum - value]])]
        return {"nash_gap": np.array([nash_gap])}

    def _compute_initial_values(self) -> Floats:
        """Return the values up to a constant, such that a state of value 0 gets exactly 0."""
        baseline = float(self.backup[np.abs(self.estimate_fixed_point()).argmin()])
        return self.payoff_unit * (self.backup - baseline)

    def _advance_backward_induction(self, stage_payoffs: Floats, horizon: int) -> bool:
        """Solve the stage games of the next few times, and return True once time 0 is solved."""
        game, time = self.game, self.state["time"]
        states_per_time = game.reported_state_count // horizon
        cells_per_time = int(game.cell_start[states_per_time])
        work_per_time = cells_per_time * sum(game.max_action_counts) + MULTIPLICATIONS_PER_CALL
        for _ in range(max(1, MULTIPLICATIONS_PER_STEP // work_per_time)):
            start_state = int(time) * states_per_time
            self.stop_state = min(start_state + states_per_time, game.state_count)
            self.solve_stage_games(stage_payoffs)
            if self.cursor[0] < self.stop_state:
                break
            values = self.backup[start_state : self.stop_state]
            self.value_estimate[start_state : self.stop_state] = values
            self.value_magnitude = max(self.value_magnitude, find_max_magnitude(values))
            if time == 0:
                self.certify(0.0)
                return True
            time -= 1
            self.cursor[0] = start_state - states_per_time
            cells = slice(int(time) * cells_per_time, int(time + 1) * cells_per_time)
            self._write_stage_payoffs(stage_payoffs, cells)
        self._update_progress(1 - int(time) / horizon)
        return False

    def _finish_iteration(self) -> bool:
        """Return True if the solve is complete; otherwise prepare the next iteration."""
        newton, discount = self.newton, self.game.discount
        if discount == 0:
            self.certify(0.0)
            return True
        self.backup[self.game.is_terminal] = 0
        change, magnitude = (
            self.backup - self.value_estimate,
            find_max_magnitude(self.value_estimate),
        )
        residual = discount * float(change.max() - change.min()) + math.ulp(magnitude)
        if self.is_accurate(residual):
            return True
        if residual < self.best_residual / 2:
            self.best_residual[...], self.stalled_count[...] = residual, 0
            self._update_progress(-math.log10(residual) / PROGRESS_DIGITS)
        else:
            self.stalled_count += 1
        change -= find_offset(change)
        max_residual = (
            RESIDUAL_GROWTH_LIMIT
            * GROWTH_LIMIT_DECAY ** int(self.stalled_count)
            * float(self.best_residual)
        )
        is_accepted = not newton or newton.accept_or_reject_step(
            self.value_estimate, change, self.policies, residual, max_residual
        )
        max_stalled_iterations = (
            MAX_STALLED_ITERATIONS_AT_ROUNDING
            if residual <= self.estimate_rounding_residual()
            else MAX_STALLED_ITERATIONS
        )
        if is_accepted and self.stalled_count > (
            max_stalled_iterations if newton else 2 / self.game.stop_probability
        ):
            self.certify(residual)
            return True
        values = newton.compute_next_values() if newton else self.backup
        self.value_estimate[:] = values - find_offset(values)
        self.cursor[0], self._cached_payoffs = 0, None
        return False

    def _compute_stage_payoffs(self) -> Floats:
        if self.game.discount == 0 and self.game.horizon is None:
            return self.scaled_rewards
        stage_payoffs = np.empty_like(self.scaled_rewards)
        self._write_stage_payoffs(stage_payoffs, slice(0, len(stage_payoffs)))
        return stage_payoffs

    def _write_stage_payoffs(self, stage_payoffs: Floats, cells: slice) -> None:
        """Set `stage_payoffs[cells]` to the rewards plus the discounted next `value_estimate`."""
        start, successors, probabilities = self.game.transitions
        stage_payoffs[cells] = self.scaled_rewards[cells]
        _add_expected_values(
            (start[cells.start :], successors, probabilities),
            self.game.discount,
            self.value_estimate,
            stage_payoffs[cells],
        )

    def _update_progress(self, progress: float) -> None:
        self.state["progress"][...] = min(max(progress, float(self.state["progress"])), 0.99)


def run_solver(solver: Algorithm, game: MarkovGame) -> Process:
    """Run `solver` on `game` to completion, and return its process."""
    process = solver.start(Setup(game, seed=0, run_indices=range(1)))
    process.advance(0, solver.budget)
    return process


@kernel(allocates=False)
def _add_expected_values(
    transitions: Transitions, discount: float, values: Floats, stage_payoffs: Floats
) -> None:
    """Add the discounted mean next `values` (`[state]`) to `stage_payoffs` (`[cell]`), in place."""
    start, successors, probabilities = transitions
    for cell in range(len(stage_payoffs)):
        expected = 0.0
        # Unsigned indices avoid numba's checks for negative indices.
        for k in range(np.uint64(start[cell]), np.uint64(start[cell + 1])):
            expected += probabilities[k] * (discount * values[np.uint64(successors[k])])
        stage_payoffs[cell] += expected
