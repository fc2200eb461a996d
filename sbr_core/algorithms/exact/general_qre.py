"""The process of `qre` for games that are not two-player constant-sum."""

import math
from typing import Any

import numpy as np

from sbr_core.algorithms.exact.shapley import MAX_STEPS
from sbr_core.algorithms.process import Process, Setup
from sbr_core.errors import MethodFailed
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics import gaps
from sbr_core.metrics.regularized import compute_regularized_nash_gap
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics import logit_path
from sbr_core.numerics.equilibrium_equations import EquilibriumEquations, Parameters
from sbr_core.schema.arrays import Floats

# Relative to the payoff range. Outside this range, squares of the precision underflow or overflow.
MIN_PRECISION, MAX_PRECISION = 1e-100, 1e100
MAX_PATH_POINTS = 50_000


class GeneralQreProcess(Process):
    """Traces the principal branch to `temperature`, which may be lowered once it is reached.

    A stochastic game's values include entropy, so play at infinite temperature need not be uniform.
    A first path reaches that play from the uniform one, by raising the entropy's weight to 1.
    """

    game: MarkovGame
    max_steps_per_call = 4

    def __init__(self, temperature: float, setup: Setup) -> None:
        super().__init__(setup)
        game, self.temperature = self.game, temperature
        self.offsets = game.rewards.min(axis=1) * (not game.is_episodic)
        rewards = game.rewards - self.offsets[:, None]
        self.payoff_unit = float(np.abs(rewards).max()) or 1.0
        self.equations = EquilibriumEquations(
            game.model_copy(update={"rewards": rewards / self.payoff_unit})
        )
        self.path = logit_path.LogitPath(self.equations)
        self.is_entropy_varied = np.array(not game.is_matrix)
        self.progress = np.zeros(())
        self.state = self.path.state | {
            "is_entropy_varied": self.is_entropy_varied,
            "progress": self.progress,
        }

    @property
    def precision(self) -> float:
        """The inverse of `temperature`, in units of `payoff_unit`."""
        return min(max(self.payoff_unit / self.temperature, MIN_PRECISION), MAX_PRECISION)

    def advance(self, start_step: int, stop_step: int) -> int | None:
        for step in range(start_step, stop_step):
            for _ in range(self.equations.iterations_per_step):
                if self._advance_path():
                    return step + 1
        if stop_step == MAX_STEPS:
            raise self._build_failure(f"it did not end in {MAX_STEPS:,} steps")
        return None

    def take_snapshot(self) -> Snapshot:
        game, policies = self.game, [policy[None] for policy in self.path.get_policies()]
        if game.is_matrix:
            return Snapshot(policies)
        unit = max(self.temperature, self.payoff_unit / MAX_PRECISION)
        values = unit * self.path.point[:, self.equations.action_count :]
        values += self.offsets / game.stop_probability
        values[game.is_terminal] = 0
        return Snapshot(policies, {"v": list(np.ascontiguousarray(values.T)[:, None])})

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        game = self.game
        metrics = gaps.compute_gap_metrics(game, gaps.compute_all_gains(game, snapshot.policies))
        gap = compute_regularized_nash_gap(game, snapshot, self.temperature)
        return metrics | {"regularized_nash_gap": gap}

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return [{"converged": True, "smoothed": True}]

    def estimate_progress(self, budget_fraction: float) -> float:
        return float(self.progress)

    def _advance_path(self) -> bool:
        """Make one Newton iteration, and return whether `temperature` is reached."""
        path, is_entropy_varied = self.path, bool(self.is_entropy_varied)
        target = 1.0 if is_entropy_varied else self.precision
        status = path.advance(Parameters(True, 0.0, 1.0, is_entropy_varied), target)
        if status == logit_path.FAILED:
            raise self._build_failure("the branch is singular there, or lost in rounding error")
        if path.point_count > MAX_PATH_POINTS:
            raise self._build_failure(f"the branch has more than {MAX_PATH_POINTS:,} points")
        if not is_entropy_varied:
            progress = 0.99 * math.log1p(path.parameter) / math.log1p(target)
            self.progress[...] = max(progress, float(self.progress))
            return status == logit_path.ARRIVED
        if status == logit_path.ARRIVED:
            self.is_entropy_varied[...] = False
            path.restart()
        return False

    def _build_failure(self, reason: str) -> MethodFailed:
        precision = 0.0 if self.is_entropy_varied else self.path.parameter
        reached = self.payoff_unit / precision if precision else math.inf
        return MethodFailed(
            f"qre could not follow the principal branch from temperature {reached:.3g} to "
            f"temperature={self.temperature:g}: {reason}; increase temperature, or use nash for "
            "the zero-temperature limit"
        )
