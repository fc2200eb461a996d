"""The process that holds the self-scaling estimator: its parameters, warm start and estimates."""

from abc import ABC
from typing import Any

import numpy as np

from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.sampled import estimator_state
from sbr_core.algorithms.sampled.player_state import VALUE
from sbr_core.algorithms.sampled.process import PlayerStateView, SampledProcess
from sbr_core.algorithms.sampled.tuning import PowerLaws
from sbr_core.algorithms.sampled.warm_start import WarmStartLearner
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats

# An initial policy with no `visits` counts as this many visits, plus some per squared action count.
MIN_PRIOR_VISIT_COUNT, PRIOR_VISITS_PER_SQUARED_ACTION = 50_000.0, 2000.0
# Estimates do not include the noise, so a resumed state measures it before anything else changes.
NOISE_CALIBRATION_VISITS = 32.0
# Counts above 2**53 would no longer increase.
MAX_PRIOR_VISIT_COUNT = 1e15


def build_estimator_parameters(
    algorithm: WarmStartLearner, game: MarkovGame, laws: PowerLaws, *, suppresses_actions: bool
) -> estimator_state.EstimatorParameters:
    """Return the parameters of the resolved `algorithm` from `laws` and the discount of `game`.

    Unless `suppresses_actions`, all actions are explored equally.
    """
    estimate_names = (algorithm.initial_estimates or {}).keys()
    has_stages = getattr(algorithm, "inner_steps", None) is not None
    threshold = laws["suppression_threshold"].reference_value if suppresses_actions else np.inf
    return estimator_state.EstimatorParameters(
        alpha=laws["alpha"],
        baseline_rate=laws["baseline_rate"],
        noise_rate=laws["noise_rate"],
        offset=laws["offset"].reference_value,
        policy_offset=laws["policy_offset"],
        median_weight=laws["median_weight"].reference_value,
        suppression_threshold=threshold,
        greediness=laws["greediness"].reference_value,
        level_gain=laws["level_gain"].reference_value,
        state_count=game.state_count,
        discount=float(game.discount),
        baseline_entry=estimator_state.STAGE_BASELINE if has_stages else VALUE,
        bootstraps=game.discount > 0,
        has_initial_values=algorithm.initial_q is not None or bool(estimate_names & {"q", "v"}),
        has_initial_policy=algorithm.initial_policies is not None,
        resumes_estimates=estimate_names >= {"q", "visits"},
    )


def initialize_values(view: PlayerStateView, warm_start: dict[str, Floats], policy: Floats) -> None:
    """Set the state values in `view` to the `v` of `warm_start`, or else to `policy` . its `q`."""
    if "v" in warm_start:
        view[VALUE] = warm_start["v"]
    elif "q" in warm_start:
        view[VALUE] = (policy * warm_start["q"]).sum(axis=-1)


class SelfScalingProcess(SampledProcess, ABC):
    """Subclasses add a policy rule, whose `parameters` have the field `estimator`."""

    algorithm: WarmStartLearner
    header_size = estimator_state.HEADER_SIZE
    shared_size = estimator_state.SHARED_SIZE

    def __init__(self, algorithm: WarmStartLearner, setup: Setup, parameters: Any) -> None:
        self.algorithm = algorithm
        stage_length = getattr(algorithm, "inner_steps", None)
        super().__init__(
            algorithm, setup, parameters, stage_length=stage_length, initial_q=algorithm.initial_q
        )

    def initialize_player_state(self, player: int, view: PlayerStateView) -> None:
        game, warm_start = self.game, self.algorithm.read_warm_start(self.game, player)
        view[estimator_state.POLICY] = policy = warm_start.get(
            "policy", game.get_uniform_policy(player)
        )
        if "visits" in warm_start:
            view[estimator_state.PRIOR_VISIT_COUNT] = warm_start["visits"].clip(
                max=MAX_PRIOR_VISIT_COUNT
            )
        elif "policy" in warm_start:
            view[estimator_state.PRIOR_VISIT_COUNT] = (
                MIN_PRIOR_VISIT_COUNT
                + PRIOR_VISITS_PER_SQUARED_ACTION * game.action_counts[:, player] ** 2
            )
        mask = game.get_action_mask(player)
        initialize_values(view, warm_start, policy)
        view[estimator_state.STAGE_BASELINE] = view[VALUE]
        if "q" in warm_start:
            view[estimator_state.ADVANTAGE] = mask * (warm_start["q"] - view[VALUE][..., None])
        if "q" in warm_start or self.algorithm.initial_q is not None:
            view[estimator_state.IS_SAMPLED] = mask
        if self.parameters.estimator.resumes_estimates:
            view[estimator_state.REFRESH_VISIT_COUNT] = NOISE_CALIBRATION_VISITS
            view[estimator_state.VISITS_SINCE_DUE] = -NOISE_CALIBRATION_VISITS
            view[estimator_state.NOISE_GAIN] = (2 / NOISE_CALIBRATION_VISITS) ** 0.5
        for entry, initial_value in estimator_state.INITIAL_SHARED_VALUES.items():
            view.shared[..., entry] = initial_value
        if self.parameters.estimator.has_initial_values:
            view.shared[..., estimator_state.LEVEL_STATUS] = estimator_state.LEVEL_FIXED

    def extract_estimates(
        self, player: int, view: PlayerStateView, clocks: Floats
    ) -> dict[str, Floats]:
        level = view.shared[..., estimator_state.LEVEL, None]
        # A state's estimates from an earlier epoch are discarded at its next visit.
        is_current = (
            view[estimator_state.STATE_EPOCH] == view.shared[..., estimator_state.EPOCH, None]
        )
        baseline = level + is_current * view[self.parameters.estimator.baseline_entry]
        values = level + is_current * view[VALUE]
        q = baseline[..., None] + is_current[..., None] * view[estimator_state.ADVANTAGE]
        visit_counts = (
            view[estimator_state.REFRESH_VISIT_COUNT] + view[estimator_state.VISITS_SINCE_DUE]
        )
        # The learner never acts in a state that ends the episode, so the report fills it in.
        terminal_values = self.terminal_values[player]
        is_terminal = ~np.isnan(terminal_values) & (visit_counts == 0)
        is_terminal &= self.game.is_episodic or self.algorithm.effective_restart_probability > 0
        q = np.where(is_terminal[..., None], terminal_values[:, None], q)
        return {
            "policy": view[estimator_state.POLICY],
            "q": np.where(self.game.get_action_mask(player), q, 0.0),
            "v": np.where(is_terminal, terminal_values, values),
            "visits": visit_counts + view[estimator_state.PRIOR_VISIT_COUNT],
        }
