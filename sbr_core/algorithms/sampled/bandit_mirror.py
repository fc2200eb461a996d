"""Payoff-based multiplicative weights, which recommends a weighted average of its play."""

from typing import Annotated, Literal, Self

from pydantic import Field

from sbr_core.algorithms.process import Process, Setup
from sbr_core.algorithms.sampled import estimator_state, mirror_kernel, tuning
from sbr_core.algorithms.sampled.base import ValueIterationLearner
from sbr_core.algorithms.sampled.process import PlayerStateView, normalize_counts
from sbr_core.algorithms.sampled.self_scaling import SelfScalingProcess, build_estimator_parameters
from sbr_core.algorithms.sampled.tuning import (
    REFERENCE_ACTION_COUNT,
    REFERENCE_VISIT_COUNT,
    PowerLaw,
    PowerLaws,
)
from sbr_core.algorithms.sampled.warm_start import WarmStartLearner
from sbr_core.games.base import Game
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats
from sbr_core.schema.fields import Positive, PositiveFraction

Power = Annotated[float, Field(strict=True, ge=0, le=4)]

DECAYING_PARAMETERS = "alpha", "eta", "exploration"
# The initial policy's weight in the average, in plays, besides any prior visits.
INITIAL_PLAY_COUNT = 25.0


class BanditMirror(WarmStartLearner, ValueIterationLearner):
    """Payoff-based multiplicative weights. It recommends a weighted average of its play, which
    comes much closer to equilibrium than a last iterate. No theorem covers it."""

    name: Literal["bandit_mirror"] = "bandit_mirror"
    alpha: PositiveFraction | None = None
    """The q-value stepsize."""
    eta: Positive | None = None
    """The policy's stepsize, per unit of payoff."""
    damping: Positive | None = None
    """The strength of regularization toward the average policy, in payoff units."""
    exploration: Positive | None = None
    """The strength of regularization toward the uniform policy, in payoff units. It bounds the bias
    of the gap.
    """
    offset: Annotated[float, Field(strict=True, ge=1, le=1e15)] | None = None
    """Added to a state's visit count before it is raised to a power."""
    alpha_power: Power | None = None
    """alpha decays as this power of a state's visit count. If `alpha` is set too, it is the value
    at `steps / states` visits. The next two fields do the same for `eta` and `exploration`.
    """
    eta_power: Power | None = None
    exploration_power: Power | None = None
    averaging_power: Power | None = None
    """An action's weight in the average is proportional to its state's visit count plus `offset`,
    raised to this power.
    """

    observes = "own payoffs"
    state_version = 3
    entries_per_action = mirror_kernel.ACTION_STRIDE
    entries_per_state = estimator_state.HEADER_SIZE

    @property
    def _has_final_value(self) -> bool:
        """Whether a parameter is set together with its power, and so depends on the budget."""
        return any(
            getattr(self, name) and getattr(self, f"{name}_power") for name in DECAYING_PARAMETERS
        )

    @property
    def is_anytime(self) -> bool:
        return super().is_anytime and not self._has_final_value

    def compute_target_outer_steps(self, game: MarkovGame, steps: int) -> None:
        return None

    def resolve(self, game: Game) -> Self:
        return self.with_defaults(self.resolve_sampling_defaults(self.require_markov(game)))

    def start(self, setup: Setup) -> Process:
        laws = self._build_power_laws(setup.game)
        parameters = mirror_kernel.KernelParameters(
            estimator=build_estimator_parameters(
                self, setup.game, laws, suppresses_actions=self.exploration is None
            ),
            eta=laws["eta"],
            damping=laws["damping"],
            exploration=laws["exploration"],
            averaging_weight=PowerLaw(1.0, laws["averaging_power"].reference_value),
            error_weight=laws["error_weight"].reference_value,
            max_disadvantage=laws["max_disadvantage"].reference_value,
            max_scale_ratio=laws["max_scale_ratio"].reference_value,
            is_eta_absolute=self.eta is not None,
            is_damping_absolute=self.damping is not None,
            is_exploration_absolute=self.exploration is not None,
        )
        return BanditMirrorProcess(self, setup, parameters)

    def _build_power_laws(self, game: MarkovGame) -> PowerLaws:
        """Return the default power laws for `game`, overridden by the fields that are set."""
        laws = tuning.MIRROR.select_laws(game.discount)
        for name in (*DECAYING_PARAMETERS, "damping", "offset", "averaging_power"):
            if (value := getattr(self, name)) is not None:
                laws[name] = PowerLaw(value)
        if self.offset or self._has_final_value:
            laws["policy_offset"] = laws["offset"]
        final_visit_count = self.budget / game.state_count + laws["offset"].reference_value
        for name in DECAYING_PARAMETERS:
            if (power := getattr(self, f"{name}_power")) is not None:
                law = laws[name]._replace(visits_exponent=-power)
                if value := getattr(self, name):
                    factor = (final_visit_count / REFERENCE_VISIT_COUNT) ** power
                    law = law._replace(reference_value=value * factor)
                laws[name] = law
        return laws


class BanditMirrorProcess(SelfScalingProcess):
    action_stride = mirror_kernel.ACTION_STRIDE
    rule = mirror_kernel.RULE

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        super().initialize_player_state(player, view)
        view[mirror_kernel.POLICY_SUM] = 1
        # The initial policy gets the total weight that its prior visits would have had.
        parameters = self.parameters.estimator
        power, offset_law = (
            self.parameters.averaging_weight.visits_exponent,
            parameters.policy_offset,
        )
        action_ratios = self.game.action_counts[:, player] / REFERENCE_ACTION_COUNT
        offset = offset_law.reference_value * action_ratios**offset_law.actions_exponent
        prior_count = view[estimator_state.PRIOR_VISIT_COUNT] * parameters.has_initial_policy
        weight = ((prior_count + offset) / REFERENCE_VISIT_COUNT) ** power
        total_weight = weight * (INITIAL_PLAY_COUNT + prior_count / (power + 1))
        view[mirror_kernel.PLAY_WEIGHT] = total_weight[..., None] * view[estimator_state.POLICY]

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        uniform_policy = self.game.get_uniform_policy(player)
        policy = normalize_counts(view[mirror_kernel.PLAY_WEIGHT], uniform_policy)
        return super().extract_estimates(player, view, clocks) | {"policy": policy}
