"""Selects the maximum-entropy equilibrium of a constant-sum matrix game, and rates its actions."""

from typing import Any

import numpy as np

from sbr_core.algorithms.per_player import normalize_rewards
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics import max_entropy
from sbr_core.schema.arrays import Floats

# Relative to the payoff range. An action that loses more against an optimal policy is never played.
SUPPORT_TOLERANCE = 1e-7
ROUNDING_MARGIN = 2.0**-50
MIN_GAP_TOLERANCE = 1e-11


def check_max_entropy_game(game: MarkovGame) -> None:
    """Raise `InvalidInput` unless `MaxEntropyMinimaxProcess` can solve `game`."""
    if not game.is_matrix:
        raise InvalidInput("/selection", "max_entropy supports only matrix games; use any, or qre")
    smaller, larger = sorted(game.max_action_counts)
    operation_count = max_entropy.count_operations(larger, larger**2 * smaller)
    if operation_count > max_entropy.MAX_OPERATIONS_PER_ITERATION:
        detail = (
            f"max_entropy needs {operation_count:,} operations per iteration for this "
            f"{game.describe()}, but its limit is "
            f"{max_entropy.MAX_OPERATIONS_PER_ITERATION:,}; use any"
        )
        raise InvalidInput("/selection", detail)


class MaxEntropyMinimaxProcess(Process):
    """Runs `simplex`, which finds any equilibrium, and then one entropy problem after another.

    A player with identical actions has a second problem, in which each group of them has the prior
    weight of one action. The opponent is rated against its solution, which clones do not change.
    """

    max_steps_per_call = 1

    def __init__(self, simplex: Process, tolerance: float, setup: Setup) -> None:
        super().__init__(setup)
        self.simplex, self.tolerance = simplex, max(tolerance, MIN_GAP_TOLERANCE)
        counts = self.game.max_action_counts
        table = normalize_rewards(self.game)[0].reshape(counts)
        self.tables = table, -table.T
        """Each player's `[own action, other action]` payoffs."""
        self.problems: list[tuple[int, Floats]] = []
        """The player and the prior of each problem."""
        for player, payoffs in enumerate(self.tables):
            _, groups, sizes = np.unique(payoffs, axis=0, return_inverse=True, return_counts=True)
            self.problems.append((player, np.ones(len(payoffs))))
            if len(sizes) < len(payoffs):
                self.problems.append((player, 1 / sizes[groups]))
        self.solutions = [np.zeros(len(prior)) for _, prior in self.problems]
        self.cursor = np.full((), -1)
        """The current problem, or -1 while `simplex` runs."""
        self.solver_state = max_entropy.create_state(max(counts), max(counts))
        self.state = (
            simplex.state
            | self.solver_state
            | {f"solution_{index}": solution for index, solution in enumerate(self.solutions)}
            | {"problem": self.cursor}
        )

    def advance(self, start_step: int, stop_step: int) -> int | None:
        for step in range(start_step, stop_step):
            if self.cursor < 0:
                self.cursor += self.simplex.advance(step, step + 1) is not None
            else:
                self.cursor += self._advance_problem(int(self.cursor))
            if self.cursor == len(self.problems):
                self._certify()
                return step + 1
        return None

    def take_snapshot(self) -> Snapshot:
        return Snapshot([policy[None, None].copy() for policy in self._get_policies(0)])

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        row, column = self._get_policies(-1)
        ratings = [self.game.get_table(0) @ column, row @ self.game.get_table(1)]
        return [{"converged": True, "ratings": ratings}]

    def estimate_progress(self, budget_fraction: float) -> float:
        fraction = self.simplex.estimate_progress(budget_fraction) if self.cursor < 0 else 0.0
        return (int(self.cursor) + 1 + fraction) / (len(self.problems) + 1)

    def _get_policies(self, index: int) -> list[Floats]:
        """Return the solution of each player's first (`index` 0) or last (-1) problem."""
        pairs = list(zip(self.problems, self.solutions, strict=True))
        return [
            [solution for (owner, _), solution in pairs if owner == player][index]
            for player in range(2)
        ]

    def _advance_problem(self, index: int) -> bool:
        """Run one iteration of the problem `index`, and return whether it is solved."""
        player, prior = self.problems[index]
        payoffs, optimal = self.tables[player], self.simplex.take_snapshot().policies
        policy, other = optimal[player][0, 0], optimal[1 - player][0, 0]
        guarantee = (policy @ payoffs).min() - ROUNDING_MARGIN
        is_candidate = (payoffs @ other >= guarantee - SUPPORT_TOLERANCE) | (policy > 0)
        matrix = guarantee - payoffs[is_candidate].T
        solver = max_entropy.MaxEntropySolver(
            matrix[matrix.max(axis=1) > 0], prior[is_candidate], self.solver_state
        )
        solution = solver.iterate()
        if solution is not None:
            self.solutions[index][is_candidate] = solution
        return solution is not None

    def _certify(self) -> None:
        table = self.tables[0]
        for row, column in self._get_policies(0), self._get_policies(-1):
            gap = (table @ column).max() - (row @ table).min()
            if not gap <= self.tolerance:
                raise MethodFailed(
                    f"minimax could not certify the maximum-entropy solution: its Nash gap is "
                    f"{gap:.1e} of the payoff range, which exceeds tolerance={self.tolerance:g}"
                )
