"""The paper's two payoff-based learners: Algorithm 1 (`sbr`) and Algorithm 2 (`vi_sbr`)."""

from abc import ABC
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sbr_core.algorithms.curves import Curve, CurveEvaluator, check_curves
from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled import anchored_kernel, estimator_state, smoothed_kernel, tuning
from sbr_core.algorithms.sampled.base import ValueIterationLearner
from sbr_core.algorithms.sampled.player_state import VALUE
from sbr_core.algorithms.sampled.process import PlayerStateView, SampledProcess
from sbr_core.algorithms.sampled.self_scaling import (
    SelfScalingProcess,
    build_estimator_parameters,
    initialize_values,
)
from sbr_core.algorithms.sampled.warm_start import WarmStartLearner
from sbr_core.algorithms.stepsizes import Constant, Diminishing
from sbr_core.errors import InvalidInput
from sbr_core.games.base import Game
from sbr_core.games.chains import get_terminal_rewards
from sbr_core.games.markov import MarkovGame
from sbr_core.metrics.snapshot import Snapshot
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Positive, Probability

Stepsize = Annotated[Constant | Diminishing, Field(discriminator="kind")]

# Defaults with the paper's stepsizes. Temperatures are relative to half the payoff range.
DEFAULT_RELATIVE_TEMPERATURE = 0.1
DEFAULT_OUTER_STEPS = 100
# The temperature of the regularized metrics of a run that has none. No learner reads it.
METRIC_RELATIVE_TEMPERATURE = 0.01
# Multiples and reciprocals of a smaller unit could underflow or overflow.
MIN_VALUE_UNIT = 1e-300


class SmoothedLearner(WarmStartLearner, ABC):
    """The common parameters of `sbr` and `vi_sbr`."""

    temperature: Positive | None = None
    """The softmax temperature, in payoff units. Without a stepsize, omit it to approach a Nash
    equilibrium, or set it to approach the logit equilibrium at that temperature.
    """
    stepsize: Stepsize | None = None
    """`constant` or `diminishing` runs the paper's algorithm exactly. If it is omitted, each player
    scales its updates to the payoffs that it has observed.
    """
    normalize_q: Annotated[bool, Field(strict=True)] = False
    """Take the softmax of q / ||q||, as the paper's Appendix F does."""
    exploration: Probability | None = None
    """The weight of the uniform policy in the target of the policy update."""
    curves: list[Curve] = []
    """Additional metrics to compute at each checkpoint."""

    observes = "own payoffs"
    state_version = 3

    def resolve(self, game: Game) -> Self:
        game = self.require_markov(game)
        estimates = ["q", "v"] if isinstance(self, ViSbr) else ["q"]
        check_curves(game, self.curves, estimates, has_two_learners=self.fixed_opponent is None)
        defaults = self.resolve_sampling_defaults(game)
        if self.stepsize:
            self.stepsize.check_first_step()
            unit = 1.0 if self.normalize_q else _compute_value_unit(game)
            defaults |= {"temperature": DEFAULT_RELATIVE_TEMPERATURE * unit, "exploration": 0.0}
        return self.with_defaults(defaults)

    def compute_metric_temperature(self, game: MarkovGame) -> float:
        """Return the temperature of the regularized metrics and of the theory report on `game`."""
        return self.temperature or METRIC_RELATIVE_TEMPERATURE * _compute_value_unit(game)

    def count_curves(self, game: Game) -> int:
        return super().count_curves(game) + len(self.curves)

    @property
    def _process_class(self) -> type[PaperProcess | AnchoredProcess]:
        return PaperProcess if self.stepsize else AnchoredProcess

    def count_state_entries(self, game: Game) -> int:
        layout, row_count = self._process_class, game.player_count * game.state_count
        return layout.action_stride * game.policy_size + layout.header_size * row_count

    def start(self, setup: Setup) -> Process:
        return self._process_class(self, setup)


class Sbr(SmoothedLearner):
    """Smoothed best-response dynamics for matrix games. It recommends its last iterate."""

    name: Literal["sbr"] = "sbr"

    def resolve(self, game: Game) -> Self:
        if not self.require_markov(game).is_matrix:
            raise InvalidInput("/name", "sbr supports only matrix games; use vi_sbr")
        return super().resolve(game)


class ViSbr(SmoothedLearner, ValueIterationLearner):
    """Value iteration with smoothed best responses, for stochastic games. It recommends its last
    iterate."""

    name: Literal["vi_sbr"] = "vi_sbr"

    def compute_target_outer_steps(self, game: MarkovGame, steps: int) -> int | None:
        return DEFAULT_OUTER_STEPS if self.stepsize else None


class SmoothedProcess(SampledProcess, ABC):
    """Adds the requested curves to either kernel's metrics."""

    algorithm: SmoothedLearner

    @cached_property
    def _curves(self) -> CurveEvaluator:
        temperature = self.algorithm.compute_metric_temperature(self.game)
        return CurveEvaluator(self.game, temperature, self.algorithm.curves)

    def compute_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return super().compute_metrics(snapshot) | self._curves.compute_metrics(snapshot)

    def compute_final_metrics(self, snapshot: Snapshot) -> dict[str, Floats]:
        return self._curves.compute_final_metrics(snapshot)


class AnchoredProcess(SmoothedProcess, SelfScalingProcess):
    """The default, self-scaling rule."""

    algorithm: SmoothedLearner
    action_stride = anchored_kernel.ACTION_STRIDE
    rule = anchored_kernel.RULE

    def __init__(self, algorithm: SmoothedLearner, setup: Setup) -> None:
        laws = tuning.SMOOTHED.select_laws(setup.game.discount)
        if algorithm.exploration is not None:
            laws["exploration"] = tuning.PowerLaw(algorithm.exploration)
        parameters = anchored_kernel.KernelParameters(
            estimator=build_estimator_parameters(
                algorithm, setup.game, laws, suppresses_actions=algorithm.exploration is None
            ),
            beta=laws["beta"],
            temperature=laws["temperature"],
            exploration=laws["exploration"],
            anchor_rate=laws["anchor_rate"].reference_value,
            anchor_weight=laws["anchor_weight"].reference_value,
            fixed_point_temperature=algorithm.temperature or 0.0,
            normalize_q=algorithm.normalize_q,
        )
        super().__init__(algorithm, setup, parameters)

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        super().initialize_player_state(player, view)
        view[anchored_kernel.ANCHOR] = view[estimator_state.POLICY]
        view[anchored_kernel.WEIGHT] = view[anchored_kernel.PRIOR] = self.game.get_action_mask(
            player
        )
        view[anchored_kernel.WEIGHT_SUM] = self.game.action_counts[:, player]

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        estimates = super().extract_estimates(player, view, clocks)
        if isinstance(self.algorithm, Sbr):
            del estimates["v"]
        return estimates


class PaperProcess(SmoothedProcess):
    """The paper's rule, with `constant` or `diminishing` stepsizes."""

    header_size = smoothed_kernel.HEADER_SIZE
    action_stride = smoothed_kernel.ACTION_STRIDE
    rule = smoothed_kernel.RULE
    presets_terminal_values = True

    def __init__(self, algorithm: SmoothedLearner, setup: Setup) -> None:
        assert algorithm.stepsize
        assert algorithm.temperature
        self.algorithm = algorithm
        slope, offset = algorithm.stepsize.decay
        parameters = smoothed_kernel.KernelParameters(
            alpha=algorithm.stepsize.alpha,
            beta=algorithm.stepsize.beta,
            slope=slope,
            offset=offset,
            logit_scale=smoothed_kernel.compute_logit_scale(algorithm.temperature),
            exploration=algorithm.exploration or 0.0,
            normalize_q=algorithm.normalize_q,
            is_lazy=setup.game.state_count > 1,
        )
        stage_length = algorithm.inner_steps if isinstance(algorithm, ViSbr) else None
        super().__init__(
            algorithm, setup, parameters, stage_length=stage_length, initial_q=algorithm.initial_q
        )

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        warm_start, mask = (
            self.algorithm.read_warm_start(self.game, player),
            self.game.get_action_mask(player),
        )
        view[smoothed_kernel.POLICY] = policy = warm_start.get(
            "policy", self.game.get_uniform_policy(player)
        )
        initialize_values(view, warm_start, policy)
        view[smoothed_kernel.Q] = q = warm_start.get("q", self.build_initial_q(player, view))
        max_q = np.where(mask, q, -np.inf).max(axis=-1, keepdims=True)
        logits = np.where(mask, q - max_q, 0.0)
        if self.parameters.normalize_q:
            norms = np.hypot.reduce(q, axis=-1, keepdims=True, initial=0.0)
            logits /= np.where(norms > 0, norms, 1.0)
        with np.errstate(over="ignore"):
            weights = mask * np.exp2(logits * self.parameters.logit_scale)
        view[smoothed_kernel.WEIGHT] = weights
        view[smoothed_kernel.SCORE_OFFSET] = max_q[..., 0]
        view[smoothed_kernel.WEIGHT_SUM] = weights.sum(axis=-1)
        view[smoothed_kernel.LAST_CLOCK] = 1

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        policy = view[smoothed_kernel.POLICY]
        if self.parameters.is_lazy:
            retention = clocks / view[smoothed_kernel.LAST_CLOCK]
            exploration = self.parameters.exploration
            weight_scale = (1 - retention) * (1 - exploration) / view[smoothed_kernel.WEIGHT_SUM]
            policy = (
                retention[..., None] * policy
                + weight_scale[..., None] * view[smoothed_kernel.WEIGHT]
            )
            if exploration:
                policy += ((1 - retention) * exploration)[..., None] * self.game.get_uniform_policy(
                    player
                )
        estimates = {"policy": policy, "q": view[smoothed_kernel.Q]}
        return estimates | {"v": view[VALUE]} if isinstance(self.algorithm, ViSbr) else estimates


def _compute_value_unit(game: MarkovGame) -> float:
    """Return half the payoff range of `game`, or of its terminal values if that is wider."""
    terminal_rewards = get_terminal_rewards(game)
    terminal_rewards = terminal_rewards[~np.isnan(terminal_rewards)]
    terminal_range = (
        float(np.ptp(terminal_rewards)) / game.stop_probability if len(terminal_rewards) else 0.0
    )
    return max(tuning.compute_payoff_unit(game), terminal_range / 2, MIN_VALUE_UNIT)
