"""The kernel of the paper's smoothed best-response dynamics, for matrix and stochastic games.

A step costs one exponential and O(action count), independent of the state count, because:

- A step changes one q-value, so each action's softmax weight, `exp((q - offset) / temperature)`,
  is cached. The offset, `SCORE_OFFSET`, is reset before the weights can overflow or underflow.
- Between visits a state's softmax target is constant, so its policy is
  `target + (policy - target) * retention`, where `retention` is the product of `1 - beta` over the
  steps since the last visit. The block's clock is that product since step 0, `LAST_CLOCK` is the
  clock at the state's last visit, and `retention` is their ratio.
"""

from typing import NamedTuple

from sbr_core.algorithms.sampled.inverse_cdf import accumulate_cdf
from sbr_core.algorithms.sampled.player_state import (
    VALUE,
    Block,
    PlayerState,
    Transition,
    get_player_state,
)
from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.algorithms.sampled.softmax import compute_inverse_norm, replace_weight
from sbr_core.algorithms.stepsizes import compute_stepsize
from sbr_core.compiler.arithmetic import LOG2_E, exp2, maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, fma, is_below, reduce_any, reduce_max, where

# Declared because mypy cannot infer names that other modules use at import time.
HEADER_SIZE: int
# Entry offsets: the header, then per action.
WEIGHT_SUM, SCORE_OFFSET, LAST_CLOCK, HEADER_SIZE = range(VALUE + 1, 5)
POLICY, WEIGHT, Q = range(HEADER_SIZE, HEADER_SIZE + 3)
ACTION_STRIDE = 3

MAX_WEIGHT_SUM = 2.0**100
MIN_CLOCK = 2.0**-500
MAX_FLOAT = 1.7e308


class KernelParameters(NamedTuple):
    alpha: float
    beta: float
    slope: float
    offset: float
    logit_scale: float
    """log2(e) / temperature."""
    exploration: float
    normalize_q: bool
    is_lazy: bool
    """Whether unvisited states are updated too, in closed form at their next visit."""


@inline_function(allocates=False)
def _compute_step_parameters(
    parameters: KernelParameters, block: Block, step: int
) -> tuple[float, float, bool]:
    """Return `(alpha, retention, is_lazy)`. Unless `is_lazy`, `retention` is `1 - beta`.

    In the lazy case it is the running product of those. This function then updates `block.clock`,
    and rescales every `LAST_CLOCK` before the clock underflows.
    """
    alpha, retention = parameters.alpha, 1.0 - parameters.beta
    if parameters.slope:
        alpha = compute_stepsize(step, parameters.alpha, parameters.slope, parameters.offset)
        retention = 1.0 - compute_stepsize(
            step, parameters.beta, parameters.slope, parameters.offset
        )
    # For a matrix game the first test is constant, which keeps `retention` a scalar.
    if block.memory.ndim == 2 or not parameters.is_lazy:
        return alpha, retention, False
    clock = block.clock[0] * retention
    if clock < MIN_CLOCK:
        # LAST_CLOCK may overflow, and always does at beta = 1. That gives the correct retention, 0.
        for state in range(len(block.states)):
            for player in range(len(block.player_offsets)):
                entries = get_player_state(block, state, player).entries
                entries[LAST_CLOCK] = entries[LAST_CLOCK] / clock
        clock = 1.0
    block.clock[0] = clock
    return alpha, clock, True


@inline_function(allocates=False)
def _update_policy_and_sample(
    player_state: PlayerState, retention: Lanes, exploration: Lanes, uniform_sample: Lanes
) -> Lanes:
    """Move the policy toward its target by `1 - retention`, and sample an action from it."""
    entries, stepsize = player_state.entries, 1.0 - retention
    weight_scale = stepsize * (1.0 - exploration) / entries[WEIGHT_SUM]
    exploration_term = stepsize * exploration / player_state.action_count
    cumulative, sampled_action, weight_sum = 0.0, 0, 0.0
    for action in range(reduce_max(player_state.action_count)):
        entry = entries + ACTION_STRIDE * action
        base_probability = fma(
            retention,
            entry[POLICY],
            where(is_below(action, player_state.action_count), exploration_term, 0.0),
        )
        weight = entry[WEIGHT]
        entry[POLICY] = probability = fma(weight_scale, weight, base_probability)
        weight_sum += weight
        cumulative, sampled_action = accumulate_cdf(
            cumulative, sampled_action, probability, uniform_sample
        )
    # Recomputed on every visit, so that rounding error does not accumulate.
    entries[WEIGHT_SUM] = weight_sum
    return minimum(sampled_action, player_state.action_count - 1)


@inline_function(allocates=False)
def _select_action(
    parameters: KernelParameters,
    step_parameters: tuple[float, float, bool],
    player_state: PlayerState,
    uniform_sample: Lanes,
) -> Lanes:
    entries = player_state.entries
    retention = step_parameters[1]
    if step_parameters[2]:
        retention = step_parameters[1] / entries[LAST_CLOCK]
        entries[LAST_CLOCK] = step_parameters[1]
    return _update_policy_and_sample(
        player_state, retention, parameters.exploration, uniform_sample
    )


@inline_function(allocates=False)
def _update_estimates(
    parameters: KernelParameters,
    step_parameters: tuple[float, float, bool],
    player_state: PlayerState,
    action: Lanes,
    transition: Transition,
) -> None:
    """Move the q-value of `action` toward `target`, and update the cached softmax weights."""
    entries, action_offset = player_state.entries, ACTION_STRIDE * action
    alpha, logit_scale = step_parameters[0], parameters.logit_scale
    old_q = (entries + Q)[action_offset]
    (entries + Q)[action_offset] = q = fma(alpha, transition.target - old_q, old_q)
    is_stale = True
    if not parameters.normalize_q:
        weight = exp2((q - entries[SCORE_OFFSET]) * logit_scale)
        entries[WEIGHT_SUM] = weight_sum = replace_weight(
            entries + WEIGHT,
            ACTION_STRIDE,
            player_state.action_count,
            action_offset,
            weight,
            entries[WEIGHT_SUM],
        )
        is_stale = (weight_sum > MAX_WEIGHT_SUM) | (weight_sum < 1 / MAX_WEIGHT_SUM)
    if reduce_any(is_stale):
        _recompute_weights(parameters, player_state, is_stale)


@inline_function(allocates=False)
def _recompute_weights(
    parameters: KernelParameters, player_state: PlayerState, is_stale: Lanes
) -> None:
    """Recompute all softmax weights from the q-values, in the lanes where `is_stale` is set."""
    entries, max_score = player_state.entries, -MAX_FLOAT
    for action in range(reduce_max(player_state.action_count)):
        score = entries[ACTION_STRIDE * action + Q]
        max_score = where(
            is_below(action, player_state.action_count), maximum(max_score, score), max_score
        )
    scale = 1.0
    if parameters.normalize_q:
        scale = compute_inverse_norm(entries + Q, ACTION_STRIDE, player_state.action_count, 0.0)
    weight_sum = 0.0
    for action in range(reduce_max(player_state.action_count)):
        entry = entries + ACTION_STRIDE * action
        shifted_score = entry[Q] - max_score
        weight = where(
            is_below(action, player_state.action_count),
            exp2(shifted_score * scale * parameters.logit_scale),
            0.0,
        )
        entry[WEIGHT] = where(is_stale, weight, entry[WEIGHT])
        weight_sum += weight
    entries[SCORE_OFFSET] = where(is_stale, max_score, entries[SCORE_OFFSET])
    entries[WEIGHT_SUM] = where(is_stale, weight_sum, entries[WEIGHT_SUM])


@inline_function(allocates=False)
def _finish_stage(parameters: KernelParameters, block: Block, player_state: PlayerState) -> None:
    """Apply any pending lazy policy update, and set the state value to `policy . q`."""
    entries = player_state.entries
    if parameters.is_lazy:
        _update_policy_and_sample(
            player_state, block.clock[0] / entries[LAST_CLOCK], parameters.exploration, 0.0
        )
        entries[LAST_CLOCK] = block.clock[0]
    value = 0.0
    for action in range(player_state.action_count):
        value = fma(
            entries[ACTION_STRIDE * action + POLICY], entries[ACTION_STRIDE * action + Q], value
        )
    entries[VALUE] = value


RULE: UpdateRule = UpdateRule(
    _select_action,
    _update_estimates,
    compute_step_parameters=_compute_step_parameters,
    finish_stage=_finish_stage,
)


def compute_logit_scale(temperature: float) -> float:
    """Return `log2(e) / temperature`, capped to stay finite."""
    return min(LOG2_E / temperature, MAX_FLOAT)
