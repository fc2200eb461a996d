"""Discrete smoothed best-response dynamics: the paper's equation (1) and Appendix F.1."""

import math
from typing import Any, Literal, Self

import numpy as np

from sbr_core.algorithms.curves import Curve, CurveEvaluator, check_curves
from sbr_core.algorithms.full_information.base import FullInformationLearner, FullInformationProcess
from sbr_core.algorithms.full_information.softmax_play import (
    EXTRA,
    LOGITS,
    MAX_UNSHIFTED_LOGIT,
    RunArrays,
    compute_softmax_payoffs,
    get_arrays,
    get_groups,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.tuning import compute_payoff_unit
from sbr_core.algorithms.stepsizes import (
    ConstantBeta,
    DiminishingBeta,
    PolicyStepsize,
    compute_stepsize,
)
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import Lanes, fma
from sbr_core.games.base import Game
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.numerics.action_lanes import PADDING_LOGIT
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Positive

# Constant stepsizes with this sum remove the effect of the initial policies to about nine digits.
MIN_STEPSIZE_SUM = 40
DEFAULT_DECAY = 2.0


class Dsbr(FullInformationLearner):
    """Each policy moves toward the smoothed best response to the other's policy.

    It is `sbr` with exact expected payoffs in place of estimates, for constant-sum matrix games.
    """

    name: Literal["dsbr"] = "dsbr"
    temperature: Positive | None = None
    """In payoff units. By default it falls as the square root of the last stepsize."""
    stepsize: PolicyStepsize | None = None
    """By default constant, if a stable step converges within `steps`, and otherwise diminishing."""
    curves: list[Curve] = []
    """Additional metrics to compute at each checkpoint."""

    def resolve(self, game: Game) -> Self:
        matrix = self.require_matrix(game)
        check_curves(matrix, self.curves, estimates=[])
        steps, unit = self.resolve_steps(matrix), compute_payoff_unit(matrix)
        stepsize = self.stepsize or DiminishingBeta(beta=DEFAULT_DECAY, offset=DEFAULT_DECAY)
        slope, offset = stepsize.check_first_step().decay
        last_beta = stepsize.beta / (slope * steps + offset)
        # Diminishing stepsizes damp cycles over time, so they need less smoothing.
        smoothing = math.sqrt(last_beta) / (3 if slope else 1)
        temperature = self.temperature or max(unit * smoothing, math.ulp(0))
        if self.stepsize is None:
            # Near the fixed point, policies oscillate at a frequency of at most unit / temperature.
            stable_beta = (temperature / math.hypot(temperature, unit)) ** 2
            if stable_beta * steps >= MIN_STEPSIZE_SUM:
                stepsize = ConstantBeta(beta=stable_beta)
        return self.model_copy(
            update={"steps": steps, "temperature": temperature, "stepsize": stepsize}
        )

    def start(self, setup: Setup) -> Process:
        return DsbrProcess(self, setup)


class DsbrProcess(FullInformationProcess):
    def __init__(self, algorithm: Dsbr, setup: Setup) -> None:
        super().__init__(setup, algorithm.initial_policies)
        assert algorithm.temperature
        assert algorithm.stepsize
        self.algorithm = algorithm
        self._curves = CurveEvaluator(self.game, algorithm.temperature, algorithm.curves)
        self._logit_scale = self.compute_logit_scale(1.0, algorithm.temperature)
        self._stepsize = algorithm.stepsize.beta, *algorithm.stepsize.decay
        self.arrays.write(EXTRA, np.zeros(2), PADDING_LOGIT)
        table, (row_policy, column_policy) = self.scale_table(), self.initial_profile
        # Unlike BLAS, these sums give duplicate actions equal payoffs.
        payoffs = (table * column_policy).sum(axis=1), -(table.T * row_policy).sum(axis=1)
        logits = [self._logit_scale * player_payoffs for player_payoffs in payoffs]
        self.state["logits"] = self.arrays.write(LOGITS, logits, PADDING_LOGIT)

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return super().compute_metrics(snapshot) | self._curves.compute_metrics(snapshot)

    def compute_final_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return self._curves.compute_final_metrics(snapshot)

    def get_extra_fields(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return [{"smoothed": True}]

    def advance(self, start_step: int, stop_step: int) -> None:
        _advance(
            self.tiles, self.arrays.memory, self._logit_scale, self._stepsize, start_step, stop_step
        )


@kernel(allocates=False)
def _advance(
    tiles: Floats,
    memory: Floats,
    logit_scale: float,
    stepsize: tuple[float, float, float],
    start_step: int,
    stop_step: int,
) -> None:
    """Run the steps from `start_step` to `stop_step - 1`. `stepsize` is `(beta, slope, offset)`."""
    steps = range(start_step, stop_step)
    if tiles.shape[:2] == (1, 1) and logit_scale <= MAX_UNSHIFTED_LOGIT:
        _run_steps(get_arrays(tiles, memory, (1, 1)), 0.0, logit_scale, stepsize, steps)
    else:
        _run_steps(
            get_arrays(tiles, memory, tiles.shape[:2]), logit_scale, logit_scale, stepsize, steps
        )


@inline_function(allocates=False)
def _run_steps(
    arrays: RunArrays,
    max_logit: float,
    logit_scale: float,
    stepsize: tuple[float, float, float],
    steps: range,
) -> None:
    """Apply `pi += beta * (softmax(R pi_other / tau) - pi)` to both players, at each of `steps`."""
    for step in steps:
        beta = compute_stepsize(step, stepsize[0], stepsize[1], stepsize[2])
        normalizers = compute_softmax_payoffs(arrays, max_logit)
        _update_player(arrays, 0, normalizers, beta, logit_scale)
        _update_player(arrays, 1, normalizers, beta, -logit_scale)


@inline_function(allocates=False)
def _update_player(
    arrays: RunArrays,
    player: int,
    normalizers: tuple[Lanes, Lanes],
    beta: float,
    logit_scale: float,
) -> None:
    """Step the policy of `player`, and its logits `R pi_other / tau`, which are linear in pi."""
    logits, policy, padding_logits = arrays.logits, arrays.policies, arrays.extra
    for group in range(*get_groups(arrays, player)):
        retained_logit = fma(padding_logits[group] - logits[group], beta, logits[group])
        increment = beta * logit_scale * arrays.payoffs[group]
        logits[group] = fma(increment, normalizers[1 - player], retained_logit)
        retained_policy = fma(policy[group], -beta, policy[group])
        policy[group] = fma(arrays.weights[group], beta * normalizers[player], retained_policy)
