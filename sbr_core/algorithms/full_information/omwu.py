"""Optimistic multiplicative weights, as in the paper's Appendix F.1."""

import sys
from typing import Literal, Self

import numpy as np

from sbr_core.algorithms.full_information.base import FullInformationLearner, FullInformationProcess
from sbr_core.algorithms.full_information.softmax_play import (
    EXTRA,
    LOGITS,
    MAX_UNSHIFTED_LOGIT,
    RunArrays,
    compute_softmax_payoffs,
    compute_weights,
    get_arrays,
    get_groups,
)
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled.tuning import compute_payoff_unit
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import Lanes, fma
from sbr_core.errors import prefix_error_pointers
from sbr_core.games.base import Game
from sbr_core.games.policies import require_no_zeros
from sbr_core.numerics.action_lanes import PADDING_LOGIT, find_group_max
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Positive

# With payoffs in [-1, 1], no equilibrium is unstable below 1 / sqrt(3).
DEFAULT_ETA = 0.5


class Omwu(FullInformationLearner):
    """Each action's weight grows with its expected payoff, plus that payoff's latest change.

    Its last iterate reaches an equilibrium of a constant-sum matrix game, with no smoothing bias.
    """

    name: Literal["omwu"] = "omwu"
    eta: Positive | None = None
    """The stepsize, per payoff unit. By default, 1 over the range of the payoffs."""

    def resolve(self, game: Game) -> Self:
        matrix = self.require_matrix(game)
        with prefix_error_pointers("/initial_policies"):
            require_no_zeros(matrix, self.initial_policies)
        eta = self.eta or min(DEFAULT_ETA / compute_payoff_unit(matrix), sys.float_info.max)
        return self.model_copy(update={"steps": self.resolve_steps(matrix), "eta": eta})

    def start(self, setup: Setup) -> Process:
        return OmwuProcess(self, setup)


class OmwuProcess(FullInformationProcess):
    def __init__(self, algorithm: Omwu, setup: Setup) -> None:
        super().__init__(setup, algorithm.initial_policies)
        assert algorithm.eta
        self._logit_scale = self.compute_logit_scale(algorithm.eta, 1.0)
        # Storing logits lets an action recover after its probability has underflowed.
        logits = list(map(np.log2, self.initial_profile))
        self.state |= {
            "logits": self.arrays.write(LOGITS, logits, PADDING_LOGIT),
            "previous": self.arrays.memory[EXTRA],
        }

    def advance(self, start_step: int, stop_step: int) -> None:
        _advance(self.tiles, self.arrays.memory, self._logit_scale, start_step, stop_step)


@kernel(allocates=False)
def _advance(
    tiles: Floats, memory: Floats, logit_scale: float, start_step: int, stop_step: int
) -> None:
    """Run the steps from `start_step` to `stop_step - 1`, and write the weights to `POLICIES`."""
    # A step shifts the largest logit to 0, and adds a forecast of at most 3 scaled payoffs.
    max_logit, steps = 3 * logit_scale, range(start_step, stop_step)
    arrays = get_arrays(tiles, memory, tiles.shape[:2])
    if tiles.shape[:2] == (1, 1) and max_logit <= MAX_UNSHIFTED_LOGIT:
        _run_steps(get_arrays(tiles, memory, (1, 1)), 0.0, logit_scale, steps)
    else:
        _run_steps(arrays, max_logit, logit_scale, steps)
    for player in range(2):
        compute_weights(arrays, player, np.inf, arrays.policies)


@inline_function(allocates=False)
def _run_steps(arrays: RunArrays, max_logit: float, logit_scale: float, steps: range) -> None:
    """Add `eta * (2 * payoffs - previous)` to the logits at each of `steps`.

    Step 0 has no previous payoffs, and adds `eta * payoffs`.
    """
    for step in steps:
        row_normalizer, column_normalizer = compute_softmax_payoffs(arrays, max_logit)
        forecast_scale = logit_scale * (2 if step else 1)
        _update_player(arrays, 0, column_normalizer, forecast_scale, logit_scale)
        _update_player(arrays, 1, row_normalizer, forecast_scale, logit_scale)


@inline_function(allocates=False)
def _update_player(
    arrays: RunArrays, player: int, normalizer: Lanes, forecast_scale: float, logit_scale: float
) -> None:
    logits, payoffs, previous = arrays.logits, arrays.payoffs, arrays.extra
    max_logit, sign = find_group_max(logits, get_groups(arrays, player)), 1 - 2 * player
    for group in range(*get_groups(arrays, player)):
        shifted_logit = fma(previous[group], -logit_scale, logits[group] - max_logit)
        logits[group] = fma(sign * forecast_scale * payoffs[group], normalizer, shifted_logit)
        previous[group] = sign * normalizer * payoffs[group]
