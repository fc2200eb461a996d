"""The default policy rule of `sbr` and `vi_sbr`: a smoothed best response around recent policies.

    policy += beta * ((1 - exploration) * target + exploration * uniform - policy)
    target  = prior * exp(q / temperature), normalized

The paper's softmax has a uniform prior, so only a low temperature removes its bias, and a low
temperature amplifies the noise in q. Here the prior follows the policy, which removes the bias at
any temperature. The prior's lag damps the cycling.
"""

from typing import NamedTuple

from sbr_core.algorithms.sampled.estimator import publish_value, update_advantage
from sbr_core.algorithms.sampled.estimator_state import (
    ADVANTAGE,
    FIRST_RULE_ACTION_ENTRY,
    FIRST_RULE_ENTRY,
    HEADER_SIZE,
    LEVEL,
    MAX_RATE,
    MIN_PROBABILITY,
    MIN_SCALE,
    POLICY,
    POLICY_INFLOW,
    EstimatorParameters,
    store_where,
)
from sbr_core.algorithms.sampled.inverse_cdf import accumulate_cdf
from sbr_core.algorithms.sampled.player_state import PlayerState, Transition
from sbr_core.algorithms.sampled.refresh import evaluate_power_law, refresh_estimator
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.algorithms.sampled.softmax import compute_inverse_norm, replace_weight
from sbr_core.algorithms.sampled.tuning import PowerLaw
from sbr_core.compiler.arithmetic import LOG2_E, exp2, log2, maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, fma, reduce_any, reduce_max, where

WEIGHT_SUM, LOGIT_SCALE, BETA, TARGET_RATE = range(FIRST_RULE_ENTRY, FIRST_RULE_ENTRY + 4)
WEIGHT, PRIOR, ANCHOR = range(FIRST_RULE_ACTION_ENTRY, FIRST_RULE_ACTION_ENTRY + 3)
ACTION_STRIDE: int = ANCHOR + 1 - HEADER_SIZE


class KernelParameters(NamedTuple):
    estimator: EstimatorParameters
    beta: PowerLaw
    temperature: PowerLaw
    """In units of the state's payoff scale."""
    exploration: PowerLaw
    anchor_rate: float
    anchor_weight: float
    fixed_point_temperature: float
    """The temperature of the logit equilibrium to approach, or 0 for a Nash equilibrium."""
    normalize_q: bool


@inline_function(allocates=False)
def _select_action(
    parameters: KernelParameters, step: int, player_state: PlayerState, uniform_sample: Lanes
) -> Lanes:
    """Move the policy toward its target, and sample an action from it."""
    entries = player_state.entries
    retention, weight_scale = 1.0 - entries[BETA], entries[TARGET_RATE] / entries[WEIGHT_SUM]
    cumulative, sampled_action, weight_sum = 0.0, 0, 0.0
    for action in range(reduce_max(player_state.action_count)):
        entry = entries + ACTION_STRIDE * action
        weight, base_probability = (
            entry[WEIGHT],
            fma(retention, entry[POLICY], entry[POLICY_INFLOW]),
        )
        entry[POLICY] = probability = fma(weight_scale, weight, base_probability)
        weight_sum += weight
        cumulative, sampled_action = accumulate_cdf(
            cumulative, sampled_action, probability, uniform_sample
        )
    entries[WEIGHT_SUM] = weight_sum
    return minimum(sampled_action, player_state.action_count - 1)


@inline_function(allocates=False)
def _update_estimates(
    parameters: KernelParameters,
    step: int,
    player_state: PlayerState,
    action: Lanes,
    transition: Transition,
) -> None:
    """Update the advantage and softmax weight of `action`."""
    entries, offset = player_state.entries, ACTION_STRIDE * action
    update = update_advantage(
        parameters.estimator, step, player_state, ACTION_STRIDE, action, transition
    )
    weight = (entries + PRIOR)[offset] * exp2(entries[LOGIT_SCALE] * update.advantage)
    entries[WEIGHT_SUM] = replace_weight(
        entries + WEIGHT,
        ACTION_STRIDE,
        player_state.action_count,
        offset,
        weight,
        entries[WEIGHT_SUM],
    )
    if reduce_any(update.is_refresh_due):
        _refresh_state(parameters, player_state, update.is_refresh_due)


@inline_function(allocates=False)
def _refresh_state(parameters: KernelParameters, player_state: PlayerState, is_due: Lanes) -> None:
    """Recompute the stepsizes, the prior and the softmax weights in the lanes `is_due`."""
    entries, action_count = player_state.entries, player_state.action_count
    refresh = refresh_estimator(parameters.estimator, player_state, ACTION_STRIDE, is_due)
    beta = minimum(evaluate_power_law(parameters.beta, refresh.log_ratios), MAX_RATE)
    exploration = minimum(evaluate_power_law(parameters.exploration, refresh.log_ratios), 1.0)
    temperature = refresh.scale * evaluate_power_law(parameters.temperature, refresh.log_ratios)
    min_temperature = parameters.fixed_point_temperature + 0.0 * temperature
    if parameters.normalize_q:
        baseline = player_state.shared[LEVEL] + entries[parameters.estimator.baseline_entry]
        inverse_norm = compute_inverse_norm(
            entries + ADVANTAGE, ACTION_STRIDE, action_count, baseline
        )
        min_temperature = where(inverse_norm > 0.0, min_temperature / inverse_norm, 0.0)
    temperature = maximum(maximum(temperature, min_temperature), MIN_SCALE)
    logit_scale = where(refresh.inverse_scale > 0.0, LOG2_E / temperature, 0.0)
    # At a fixed point the prior is the policy, so log(policy) is q / min_temperature + constant.
    prior_exponent = 1.0 - minimum(min_temperature / temperature, 1.0)
    anchor_rate = minimum(parameters.anchor_rate * refresh.relative_interval, 1.0)
    inflow_sum, weight_sum = 0.0, 0.0
    for action in range(reduce_max(action_count)):
        entry = entries + ACTION_STRIDE * action
        probability = entry[POLICY]
        anchor = fma(anchor_rate, probability - entry[ANCHOR], entry[ANCHOR])
        exploration_probability = entry[POLICY_INFLOW] * exploration / action_count
        prior = fma(parameters.anchor_weight, anchor - probability, probability)
        prior = maximum(prior + exploration_probability, MIN_PROBABILITY)
        if parameters.fixed_point_temperature:
            prior = exp2(prior_exponent * log2(prior))
        # This covers padding, and costs that would outweigh the smallest result of `exp2`.
        prior = where(entry[POLICY_INFLOW] > MIN_PROBABILITY, prior, 0.0)
        weight = prior * exp2(logit_scale * entry[ADVANTAGE])
        store_where(is_due, entry, ANCHOR, anchor)
        store_where(is_due, entry, PRIOR, prior)
        store_where(is_due, entry, WEIGHT, weight)
        store_where(is_due, entry, POLICY_INFLOW, beta * exploration_probability)
        inflow_sum += beta * exploration_probability
        weight_sum += weight
    store_where(is_due, entries, WEIGHT_SUM, weight_sum)
    store_where(is_due, entries, LOGIT_SCALE, logit_scale)
    store_where(is_due, entries, BETA, beta)
    store_where(is_due, entries, TARGET_RATE, maximum(beta - inflow_sum, 0.0))


RULE: UpdateRule = UpdateRule(_select_action, _update_estimates, finish_stage=publish_value)
