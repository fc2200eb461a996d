"""The policy rule of `bandit_mirror`. On each visit, with `mean = policy . q` and `n` actions:

    sample a from policy; error = target - q[a]
    policy *= 1 + eta * (q - mean)
    policy += eta * damping * (average - policy) + eta * exploration * (1 / n - policy)
    policy[a] += eta * error

To first order, lines 2 and 4 are an entropic mirror step along an unbiased payoff estimate, with q
as a control variate that removes most of the variance. Line 3 damps the cycling of the iterates. It
regularizes toward the average policy, so it adds no bias once that average has converged.
"""

from typing import NamedTuple

from sbr_core.algorithms.sampled.estimator import publish_value, update_advantage
from sbr_core.algorithms.sampled.estimator_state import (
    ADVANTAGE,
    FIRST_RULE_ACTION_ENTRY,
    FIRST_RULE_ENTRY,
    HEADER_SIZE,
    MAX_FLOAT,
    MIN_PROBABILITY,
    POLICY,
    POLICY_INFLOW,
    EstimatorParameters,
    store_where,
)
from sbr_core.algorithms.sampled.inverse_cdf import accumulate_cdf
from sbr_core.algorithms.sampled.player_state import PlayerState, Transition
from sbr_core.algorithms.sampled.refresh import Refresh, evaluate_power_law, refresh_estimator
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.algorithms.sampled.tuning import PowerLaw
from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, reduce_any, reduce_max, where

# The stored policy sums to POLICY_SUM, and its dot product with the advantages is ADVANTAGE_SUM.
POLICY_SUM, ADVANTAGE_SUM, ETA, MIXING_RATE, MAX_DECAY, AVERAGING_WEIGHT, PEAK_SCALE = range(
    FIRST_RULE_ENTRY, HEADER_SIZE
)
PLAY_WEIGHT: int = FIRST_RULE_ACTION_ENTRY
ACTION_STRIDE: int = PLAY_WEIGHT + 1 - HEADER_SIZE

MAX_RELATIVE_CHANGE = 0.5
MAX_MIXING_RATE = 0.25
MIN_RETENTION = 0.01


class KernelParameters(NamedTuple):
    estimator: EstimatorParameters
    eta: PowerLaw
    damping: PowerLaw
    exploration: PowerLaw
    averaging_weight: PowerLaw
    error_weight: float
    max_disadvantage: float
    """The bound on `mean - q` in line 2, in units of the state's payoff scale."""
    max_scale_ratio: float
    """Earlier play loses weight once the scale falls below its peak by more than this factor."""
    is_eta_absolute: bool
    """Whether `eta` is in payoff units, instead of units of the state's payoff scale."""
    is_damping_absolute: bool
    is_exploration_absolute: bool


@inline_function(allocates=False)
def _select_action(
    parameters: KernelParameters, step: int, player_state: PlayerState, uniform_sample: Lanes
) -> Lanes:
    """Sample an action, and apply lines 2 and 3 to `player_state` in the same pass."""
    entries = player_state.entries
    threshold, normalizer = uniform_sample * entries[POLICY_SUM], 1.0 / entries[POLICY_SUM]
    mean, retention = entries[ADVANTAGE_SUM] * normalizer, (1.0 - entries[MIXING_RATE]) * normalizer
    eta, min_change = entries[ETA], 0.0 - entries[MAX_DECAY]
    cumulative, sampled_action, policy_sum, advantage_sum = 0.0, 0, 0.0, 0.0
    for action in range(reduce_max(player_state.action_count)):
        entry = entries + ACTION_STRIDE * action
        probability, advantage = entry[POLICY], entry[ADVANTAGE]
        cumulative, sampled_action = accumulate_cdf(
            cumulative, sampled_action, probability, threshold
        )
        change = minimum(maximum(eta * (advantage - mean), min_change), MAX_RELATIVE_CHANGE)
        growth = fma(retention, change, retention)
        entry[POLICY] = probability = fma(probability, growth, entry[POLICY_INFLOW])
        policy_sum += probability
        advantage_sum = fma(probability, advantage, advantage_sum)
    entries[POLICY_SUM], entries[ADVANTAGE_SUM] = policy_sum, advantage_sum
    return minimum(sampled_action, player_state.action_count - 1)


@inline_function(allocates=False)
def _update_estimates(
    parameters: KernelParameters,
    step: int,
    player_state: PlayerState,
    action: Lanes,
    transition: Transition,
) -> None:
    """Update the advantage of `action`, apply line 4, and add `action` to the weighted average."""
    entries, offset = player_state.entries, ACTION_STRIDE * action
    update = update_advantage(
        parameters.estimator, step, player_state, ACTION_STRIDE, action, transition
    )
    probability = update.probability
    max_increment = MAX_RELATIVE_CHANGE * probability
    increment = parameters.error_weight * (entries[ETA] * update.error)
    increment = maximum(minimum(increment, max_increment), 0.0 - max_increment)
    (entries + POLICY)[offset] = probability + increment
    entries[POLICY_SUM] += increment
    entries[ADVANTAGE_SUM] += fma(increment, update.advantage, probability * update.increment)
    (entries + PLAY_WEIGHT)[offset] += entries[AVERAGING_WEIGHT]
    if reduce_any(update.is_refresh_due):
        _refresh_state(parameters, player_state, update.is_refresh_due)


@inline_function(allocates=False)
def _update_peak_scale(
    parameters: KernelParameters, entries: LanePointer, refresh: Refresh, is_due: Lanes
) -> Lanes:
    """Return the fraction of the average's weight to keep.

    Play at a much larger scale, such as after an outlier, could not resolve the present regrets.
    """
    has_scale = refresh.inverse_scale > 0.0
    peak_scale = maximum(entries[PEAK_SCALE], refresh.scale)
    capped_scale = minimum(peak_scale, parameters.max_scale_ratio * refresh.scale)
    store_where(is_due & has_scale, entries, PEAK_SCALE, capped_scale)
    return where(has_scale, maximum(capped_scale / peak_scale, MIN_RETENTION), 1.0)


@inline_function(allocates=False)
def _refresh_state(parameters: KernelParameters, player_state: PlayerState, is_due: Lanes) -> None:
    """Recompute the stepsizes and the terms of line 3 in the lanes `is_due`."""
    entries, action_count = player_state.entries, player_state.action_count
    refresh = refresh_estimator(parameters.estimator, player_state, ACTION_STRIDE, is_due)
    eta = relative_eta = evaluate_power_law(parameters.eta, refresh.log_ratios)
    if parameters.is_eta_absolute:
        relative_eta = minimum(eta * refresh.scale, MAX_FLOAT)
    else:
        eta = minimum(eta * refresh.inverse_scale, MAX_FLOAT)
    damping = evaluate_power_law(parameters.damping, refresh.log_ratios)
    if parameters.is_damping_absolute:
        damping = damping / refresh.scale
    exploration = evaluate_power_law(parameters.exploration, refresh.log_ratios)
    if parameters.is_exploration_absolute:
        exploration = exploration / refresh.scale
    # With no difference between payoffs, damping would only reinforce sampling error.
    damping = where(refresh.inverse_scale > 0.0, damping, 0.0)
    damping_rate = minimum(relative_eta * damping, MAX_MIXING_RATE)
    exploration_rate = minimum(relative_eta * exploration, MAX_MIXING_RATE)
    retention = _update_peak_scale(parameters, entries, refresh, is_due)
    play_weight_sum = MIN_PROBABILITY
    for action in range(reduce_max(action_count)):
        play_weight_sum += entries[ACTION_STRIDE * action + PLAY_WEIGHT]
    advantage_sum = 0.0
    for action in range(reduce_max(action_count)):
        entry = entries + ACTION_STRIDE * action
        exploration_weight = entry[POLICY_INFLOW]
        max_play_weight = exploration_weight * exploration_weight * play_weight_sum
        play_weight = minimum(entry[PLAY_WEIGHT], max_play_weight)
        inflow = fma(damping_rate, play_weight / play_weight_sum, exploration_rate / action_count)
        store_where(is_due, entry, PLAY_WEIGHT, retention * play_weight)
        store_where(is_due, entry, POLICY_INFLOW, exploration_weight * inflow)
        advantage_sum = fma(entry[POLICY], entry[ADVANTAGE], advantage_sum)
    max_decay = minimum(relative_eta * parameters.max_disadvantage, MAX_RELATIVE_CHANGE)
    averaging_weight = evaluate_power_law(parameters.averaging_weight, refresh.log_ratios)
    store_where(is_due, entries, POLICY_SUM, 1.0)
    store_where(is_due, entries, ADVANTAGE_SUM, advantage_sum)
    store_where(is_due, entries, ETA, eta)
    store_where(is_due, entries, MIXING_RATE, damping_rate + exploration_rate)
    store_where(is_due, entries, MAX_DECAY, max_decay)
    store_where(is_due, entries, AVERAGING_WEIGHT, averaging_weight)


RULE: UpdateRule = UpdateRule(_select_action, _update_estimates, finish_stage=publish_value)
