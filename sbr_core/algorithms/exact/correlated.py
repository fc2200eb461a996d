"""The correlated or coarse correlated equilibrium of the highest welfare or entropy."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.exact.minimax import Minimax
from sbr_core.algorithms.normal_form import JointDistributionProcess, NormalFormAlgorithm
from sbr_core.algorithms.per_player import compute_payoff_units, normalize_rewards
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics import dual_simplex, max_entropy
from sbr_core.numerics.incentives import (
    build_constraint_matrix,
    build_incentives,
    compute_deviation_gains,
)
from sbr_core.schema.arrays import Floats

MAX_STEPS = 100_000
# Relative to each player's payoff range, and to the range of the welfare.
GAIN_TOLERANCE, WELFARE_TOLERANCE = 1e-9, 1e-7
MINIMAX_TOLERANCE = 1e-11
# Breaks ties in the welfare, on which the simplex method could cycle.
COST_PERTURBATION = 1e-9
MAX_BASIS_SIZE = 1600
MAX_CONSTRAINT_ENTRIES = 20_000_000
MAX_WELFARE_ROWS = 20_000
MIN_PIVOTS_PER_STEP, MAX_PIVOTS_PER_STEP, OPERATIONS_PER_STEP = 4, 100, 200_000_000
# A sparse matrix product is about this many times slower per multiplication than a dense one.
SPARSE_COST_FACTOR = 150


class Correlated(NormalFormAlgorithm):
    """A distribution over joint actions whose recommendations no player gains by disobeying.

    It solves one-move games with any number of players, and is certified by `correlated_gap`.
    """

    name: Literal["correlated"] = "correlated"
    coarse: Annotated[bool, Field(strict=True)] = False
    """Whether a player must choose to deviate before it sees its recommendation."""
    objective: Literal["max_welfare", "max_entropy"] = "max_welfare"
    """Which equilibrium to return. The welfare is the sum of the players' values."""

    observes = "the game"
    has_curve = False

    def resolve(self, game: Game) -> Self:
        markov = self.require_normal_form(game)
        counts, cell_count = markov.max_action_counts, markov.rewards.shape[1]
        row_count = sum(count if self.coarse else count * (count - 1) for count in counts)
        sizes = [("constraint entries", cell_count * sum(counts), MAX_CONSTRAINT_ENTRIES)]
        if self.objective == "max_welfare":
            sizes.append(("incentive constraints", row_count, MAX_WELFARE_ROWS))
        else:
            product_cost = cell_count * min(row_count**2, SPARSE_COST_FACTOR * sum(counts) ** 2)
            operation_count = max_entropy.count_operations(row_count, product_cost)
            sizes.append(
                (
                    "operations per iteration",
                    operation_count,
                    max_entropy.MAX_OPERATIONS_PER_ITERATION,
                )
            )
        for unit, size, limit in sizes:
            if size > limit:
                hint = "use nash" if self.coarse else "set coarse to true, or use nash"
                detail = (
                    f"correlated with objective={self.objective} needs {size:,} {unit} for this "
                    f"{game.describe()}, but its limit is {limit:,}; {hint}"
                )
                raise InvalidInput("/name", detail)
        return self

    @property
    def budget(self) -> int:
        return MAX_STEPS

    def start(self, setup: Setup) -> Process:
        if self.objective == "max_entropy":
            return MaxEntropyProcess(self, setup)
        game = setup.game
        # `payoff_sum` alone allows a difference that is small only relative to a large offset.
        is_constant_sum = game.payoff_sum is not None and (
            np.ptp(game.rewards.sum(axis=0)) <= MINIMAX_TOLERANCE * compute_payoff_units(game).min()
        )
        return (ConstantSumProcess if is_constant_sum else MaxWelfareProcess)(self, setup)


class CorrelatedProcess(JointDistributionProcess, ABC):
    def __init__(self, algorithm: Correlated, setup: Setup) -> None:
        super().__init__(setup)
        self.incentives = build_incentives(
            normalize_rewards(self.game), self.game.max_action_counts, algorithm.coarse
        )

    @abstractmethod
    def take_step(self) -> Floats | None:
        """Advance the solver, and return the optimal `[cell]` distribution after its last step."""

    def advance(self, start_step: int, stop_step: int) -> int | None:
        for step in range(start_step, stop_step):
            if (solution := self.take_step()) is not None:
                self.distribution[:] = solution
                self._certify()
                return step + 1
        if stop_step == MAX_STEPS:
            raise MethodFailed(f"correlated did not converge in {MAX_STEPS:,} steps")
        return None

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        gains = compute_deviation_gains(self.incentives, self.distribution)
        gap = np.array([gains @ compute_payoff_units(self.game)])
        return {"correlated_gap": gap} | super().compute_metrics(snapshot)

    def _certify(self) -> None:
        gains = compute_deviation_gains(self.incentives, self.distribution)
        if not gains.max() <= GAIN_TOLERANCE:
            raise MethodFailed(
                f"correlated could not certify the solution: player {gains.argmax() + 1} can gain "
                f"{gains.max():.1e} of its payoff range, which exceeds {GAIN_TOLERANCE:g}"
            )


class ConstantSumProcess(CorrelatedProcess):
    """Every equilibrium has the same welfare, and a Nash equilibrium is the cheapest to find."""

    def __init__(self, algorithm: Correlated, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        self.minimax = Minimax(tolerance=MINIMAX_TOLERANCE).start(setup)
        self.state |= self.minimax.state

    def take_step(self) -> Floats | None:
        if self.minimax.advance(0, 1) is None:
            return None
        return np.outer(*self.minimax.take_snapshot().policies).ravel()

    def estimate_progress(self, budget_fraction: float) -> float:
        return self.minimax.estimate_progress(budget_fraction)


class MaxWelfareProcess(CorrelatedProcess):
    """Each step inverts the basis again, which discards rounding error, and then pivots."""

    def __init__(self, algorithm: Correlated, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        costs = _compute_relative_welfare(self.game)
        costs += COST_PERTURBATION * np.random.default_rng(0).random(len(costs))
        self.basis = dual_simplex.create_basis(self.incentives, costs, MAX_BASIS_SIZE)
        self.progress = np.zeros(())
        self.state |= self.basis._asdict() | {"progress": self.progress}

    def take_step(self) -> Floats | None:
        incentives, basis = self.incentives, self.basis
        size, cell_count = int(basis.size[0]), len(basis.costs)
        row_length = cell_count if incentives.is_coarse else cell_count // incentives.counts.min()
        pivot_cost = (size + MAX_PIVOTS_PER_STEP) * (3 * size + row_length) + 10 * cell_count
        max_pivots = int(
            np.clip(OPERATIONS_PER_STEP // pivot_cost, MIN_PIVOTS_PER_STEP, MAX_PIVOTS_PER_STEP)
        )
        try:
            inverse = dual_simplex.factorize_basis(incentives, basis, max_pivots)
        except np.linalg.LinAlgError:
            raise MethodFailed("correlated failed: its simplex basis became singular") from None
        pivot_count, violation = dual_simplex.run_pivots(incentives, basis, inverse, max_pivots)
        if pivot_count:
            # The number of pivots is unknown in advance, and usually near the row count.
            self.progress += (0.99 - self.progress) * -math.expm1(
                -pivot_count / len(basis.slack_norms)
            )
            return None
        if violation:
            reason = (
                "every pivot element is within rounding error of 0"
                if violation == math.inf
                else f"the support exceeds {MAX_BASIS_SIZE:,} joint actions; set coarse to true"
            )
            raise MethodFailed(f"correlated failed: {reason}")
        solution = np.zeros(cell_count)
        solution[basis.cells[:size]] = np.maximum(inverse[:size, 0], 0)
        solution /= solution.sum()
        shortfall = (
            dual_simplex.compute_welfare_bound(incentives, basis, inverse) - basis.costs @ solution
        )
        if not shortfall <= WELFARE_TOLERANCE - COST_PERTURBATION:
            raise MethodFailed(
                f"correlated could not certify the solution: its welfare may be {shortfall:.1e} "
                f"of the welfare range below the maximum, which exceeds {WELFARE_TOLERANCE:g}"
            )
        return solution

    def estimate_progress(self, budget_fraction: float) -> float:
        return float(self.progress)


class MaxEntropyProcess(CorrelatedProcess):
    def __init__(self, algorithm: Correlated, setup: Setup) -> None:
        super().__init__(algorithm, setup)
        matrix = build_constraint_matrix(self.incentives)
        matrix = matrix[matrix.max(axis=1).toarray() > 0]  # The other rows always hold.
        (row_count, cell_count), column_size = matrix.shape, int(self.incentives.counts.sum())
        matrix.data /= (
            np.repeat(abs(matrix).max(axis=1).toarray(), np.diff(matrix.indptr)) if row_count else 1
        )
        is_sparse = row_count**2 > SPARSE_COST_FACTOR * column_size**2
        state = max_entropy.create_state(row_count, cell_count)
        self.solver = max_entropy.MaxEntropySolver(
            matrix if is_sparse else matrix.toarray(), np.ones(cell_count), state
        )
        self.state |= state

    def take_step(self) -> Floats | None:
        return self.solver.iterate()

    def estimate_progress(self, budget_fraction: float) -> float:
        return 0.99 * self.solver.progress


def _compute_relative_welfare(game: MarkovGame) -> Floats:
    """Return the `[cell]` sum of the payoffs in `game`, scaled to [0, 1]."""
    welfare: Floats = (game.rewards - game.rewards.min(axis=1, keepdims=True)).sum(axis=0)
    welfare -= welfare.min()
    return welfare / (welfare.max() or 1.0)
