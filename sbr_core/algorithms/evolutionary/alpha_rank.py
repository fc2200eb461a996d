"""Multi-population alpha-rank (Omidshafiei et al., 2019)."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.normal_form import JointDistributionProcess, NormalFormAlgorithm
from sbr_core.algorithms.per_player import (
    PerPlayer,
    collapse_per_player,
    compute_payoff_units,
    expand_per_player,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.compiler.arithmetic import LOG2_E
from sbr_core.errors import InvalidInput, MethodFailed
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.numerics.stationary_distribution import (
    create_elimination,
    eliminate_block,
    solve_log2_weights,
)
from sbr_core.schema.arrays import Floats, Ints
from sbr_core.schema.fields import INTEGRAL

DEFAULT_RELATIVE_INTENSITY = 100.0
# Of alpha * population_size * payoff range. A rate's relative error is about 1e-16 times this.
MAX_LOG_RATE = 1e12
MAX_JOINT_ACTIONS = 2500
ROWS_PER_STEP = 25
BALANCE_TOLERANCE = 1e-9


class AlphaRank(NormalFormAlgorithm):
    """Ranks joint actions by the time that evolving populations spend in them.

    It solves one-move games with any number of players. Its answer is unique, cycles included.
    """

    name: Literal["alpha_rank"] = "alpha_rank"
    alpha: PerPlayer | None = None
    """The ranking intensity, per payoff unit. By default 100 over each player's payoff range."""
    population_size: Annotated[int, Field(strict=True, ge=2, le=10**9), INTEGRAL] = 50
    """The number of individuals in each player's population."""

    observes = "the game"
    has_curve = False

    def resolve(self, game: Game) -> Self:
        markov = self.require_normal_form(game)
        if (cell_count := markov.rewards.shape[1]) > MAX_JOINT_ACTIONS:
            detail = (
                f"alpha_rank supports at most {MAX_JOINT_ACTIONS:,} joint actions, "
                f"but this {game.describe()} has {cell_count:,}"
            )
            raise InvalidInput("/name", detail)
        alpha = self.alpha
        if alpha is None:
            alpha = collapse_per_player(DEFAULT_RELATIVE_INTENSITY / compute_payoff_units(markov))
        ranges = np.ptp(markov.rewards, axis=1).tolist()
        for player, value in enumerate(expand_per_player(alpha, markov, "alpha").tolist()):
            if value * ranges[player] * self.population_size > MAX_LOG_RATE:
                maximum = MAX_LOG_RATE / self.population_size / ranges[player]
                detail = (
                    f"{value} must be at most {maximum:.3g} for player {player + 1}'s "
                    f"payoffs and population_size={self.population_size}"
                )
                raise InvalidInput("/alpha", detail)
        return self.model_copy(update={"alpha": alpha})

    @property
    def budget(self) -> int:
        return MAX_JOINT_ACTIONS // ROWS_PER_STEP

    def count_state_entries(self, game: Game) -> int:
        return 2 * (game.size // game.player_count) ** 2

    def start(self, setup: Setup) -> Process:
        return AlphaRankProcess(self, setup)


class AlphaRankProcess(JointDistributionProcess):
    def __init__(self, algorithm: AlphaRank, setup: Setup) -> None:
        super().__init__(setup)
        alphas = expand_per_player(algorithm.alpha, self.game, "alpha")
        self.targets, self.log2_rates = _build_chain(self.game, alphas, algorithm.population_size)
        self.elimination = create_elimination(self.targets, self.log2_rates)
        names = "exits", "exit_exponents", "exit_rates", "exit_rate_exponents"
        self.state |= zip(names, self.elimination.exits + self.elimination.exit_rates, strict=True)

    def advance(self, start_step: int, stop_step: int) -> int | None:
        stop_row = min(stop_step * ROWS_PER_STEP, len(self.targets))
        for row in range(start_step * ROWS_PER_STEP, stop_row, ROWS_PER_STEP):
            eliminate_block(self.elimination, row, min(row + ROWS_PER_STEP, stop_row))
        if stop_row < len(self.targets):
            return None
        weights = np.exp2(solve_log2_weights(self.elimination))
        self.distribution[:] = weights / weights.sum()
        self._certify()
        return -(-stop_row // ROWS_PER_STEP)

    def estimate_progress(self, budget_fraction: float) -> float:
        return min(budget_fraction * MAX_JOINT_ACTIONS / len(self.targets), 0.99)

    def _certify(self) -> None:
        flows = self.distribution[:, None] * np.exp2(self.log2_rates)
        inflows = np.bincount(self.targets.ravel(), flows.ravel(), len(flows))
        imbalance = np.abs(inflows - flows.sum(axis=1)).sum() / max(flows.shape[1], 1)
        if not imbalance <= BALANCE_TOLERANCE:
            raise MethodFailed(
                f"alpha_rank could not certify the solution: one transition changes it by "
                f"{imbalance:.1e}, which exceeds {BALANCE_TOLERANCE:g}; reduce alpha"
            )


def _build_chain(game: MarkovGame, alphas: Floats, population_size: int) -> tuple[Ints, Floats]:
    """Return each `[cell, mutation]`'s next cell, and log2 of the probability that it fixates."""
    cells = np.arange(game.rewards.shape[1])[:, None]
    targets, scaled_gains, stride = [], [], len(cells)
    for rewards, count, alpha in zip(game.rewards, game.max_action_counts, alphas, strict=True):
        stride //= count
        actions = cells // stride % count
        targets.append(cells + ((actions + np.arange(1, count)) % count - actions) * stride)
        scaled_gains.append(alpha * (rewards[targets[-1]] - rewards[cells]))
    gains = np.hstack(scaled_gains)
    # The floor turns 0 / 0 into its limit, 1 / population_size.
    magnitudes = np.maximum(np.abs(gains), 1e-100)
    log2_rates = np.log2(np.expm1(-magnitudes) / np.expm1(-population_size * magnitudes))
    return np.hstack(targets), log2_rates + LOG2_E * (population_size - 1) * np.minimum(gains, 0)
