"""The per-step update of the self-scaling estimator, which reads one player's observations only.

A step updates one advantage, with stepsizes that `refresh` caches.
"""

from typing import Any, NamedTuple

from sbr_core.algorithms.sampled.estimator_state import (
    ADVANTAGE,
    ALPHA,
    BASELINE_RATE,
    EPOCH,
    IS_SAMPLED,
    LEVEL,
    LEVEL_FIXED,
    LEVEL_STATUS,
    LEVEL_TRACKING,
    LEVEL_UNSET,
    MAX_RATE,
    MIN_STOP_PROBABILITY,
    NOISE,
    NOISE_GAIN,
    POLICY,
    REFRESH_VISIT_COUNT,
    STAGE_BASELINE,
    STEP_COUNT,
    STOP_PROBABILITY_SUM,
    VISITS_SINCE_DUE,
    EstimatorParameters,
    compute_target,
    get_magnitude,
    store_where,
)
from sbr_core.algorithms.sampled.outliers import is_recorded, screen_transition
from sbr_core.algorithms.sampled.player_state import VALUE, Block, PlayerState, Transition
from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, reduce_any, where

# A termination fixes the level if it comes within this many discount horizons of step 0.
MAX_FIRST_EPISODE_HORIZONS = 2.0
LEVEL_GAIN_OFFSET = 10.0


class AdvantageUpdate(NamedTuple):
    """The outcome of `update_advantage` for the sampled action."""

    error: Lanes
    """0 for an action's first sample, which had no estimate to differ from."""
    increment: Lanes
    advantage: Lanes
    """After the update."""
    probability: Lanes
    is_refresh_due: Lanes


@inline_function(allocates=False)
def _update_level(
    parameters: EstimatorParameters,
    shared: LanePointer,
    continuation: Lanes,
    error: Lanes,
    is_repeat_sample: Lanes,
) -> Lanes:
    """Move the level by the temporal-difference `error`, and return the error that remains."""
    stop_probability, status = 1.0 - continuation, shared[LEVEL_STATUS]
    previous_sum = shared[STOP_PROBABILITY_SUM]
    shared[STOP_PROBABILITY_SUM] = stop_sum = previous_sum + stop_probability
    shared[STEP_COUNT] += 1.0
    if not reduce_any(status < LEVEL_FIXED):
        return error
    is_adjustable = (status < LEVEL_FIXED) & (stop_probability >= MIN_STOP_PROBABILITY)
    is_episodic = (
        is_adjustable & (continuation <= 0.0) & (previous_sum < MAX_FIRST_EPISODE_HORIZONS)
    )
    is_reset = is_episodic | (is_adjustable & (status <= LEVEL_UNSET))
    tracking_divisor = fma(
        stop_sum, 1.0 / parameters.level_gain, LEVEL_GAIN_OFFSET * stop_probability
    )
    level = shared[LEVEL] + error / where(is_reset, stop_probability, tracking_divisor)
    store_where(is_reset | (is_adjustable & is_repeat_sample), shared, LEVEL, level)
    shared[LEVEL_STATUS] = where(is_episodic, LEVEL_FIXED, maximum(status, LEVEL_TRACKING))
    return where(is_reset, 0.0, error)


@inline_function(allocates=False)
def update_advantage(
    parameters: EstimatorParameters,
    step: int,
    player_state: PlayerState,
    stride: int,
    action: Lanes,
    transition: Transition,
) -> AdvantageUpdate:
    """Learn from `action` and its `transition`. `player_state` has `stride` entries per action."""
    entries, shared, action_offset = player_state.entries, player_state.shared, stride * action
    successor_value, error_factor = transition.successor_value, 1.0
    # One branch keeps this rare work out of the usual step's registers.
    if is_recorded(step) or reduce_any(shared[EPOCH] > 0.0):
        successor_value, error_factor = screen_transition(
            parameters, step, player_state, stride, action, transition
        )
    baseline, advantage = entries[parameters.baseline_entry], (entries + ADVANTAGE)[action_offset]
    probability = (entries + POLICY)[action_offset]
    is_repeat_sample = (entries + IS_SAMPLED)[action_offset] > 0.0
    target = compute_target(parameters, shared, transition, successor_value)
    error, continuation = error_factor * (target - baseline - advantage), transition.continuation
    if parameters.bootstraps:
        error = _update_level(parameters, shared, continuation, error, is_repeat_sample)
    stepsize, noise_gain = minimum(entries[ALPHA] / probability, MAX_RATE), entries[NOISE_GAIN]
    increment = stepsize * error
    if reduce_any(where(is_repeat_sample, 0.0, 1.0) > 0.0):
        (entries + IS_SAMPLED)[action_offset] = 1.0
        if not parameters.has_initial_values:
            is_first_visit = entries[REFRESH_VISIT_COUNT] <= 0.0
            baseline = where(is_first_visit, baseline + error, baseline)
            error = where(is_first_visit, 0.0, error)
        increment = where(is_repeat_sample, increment, error)
        error = where(is_repeat_sample, error, 0.0)
        noise_gain = where(is_repeat_sample, noise_gain, 0.0)
    (entries + ADVANTAGE)[action_offset] = advantage = advantage + increment
    entries[parameters.baseline_entry] = fma(entries[BASELINE_RATE], error, baseline)
    # One Newton step toward sqrt((1 - gain**2) noise**2 + (gain error)**2), with no square of a
    # payoff that could overflow or underflow.
    noise, weighted_error = entries[NOISE], noise_gain * get_magnitude(error)
    growth = weighted_error * minimum(0.5 * weighted_error / noise, 1.0)
    entries[NOISE] = fma(fma(-0.5 * noise_gain, noise_gain, 1.0), noise, growth)
    entries[VISITS_SINCE_DUE] = visits_since_due = entries[VISITS_SINCE_DUE] + 1.0
    return AdvantageUpdate(error, increment, advantage, probability, visits_since_due >= 0.0)


@inline_function(allocates=False)
def publish_value(parameters: Any, block: Block, player_state: PlayerState) -> None:
    """The `finish_stage` hook: set the state's value to its current baseline."""
    player_state.entries[VALUE] = player_state.entries[STAGE_BASELINE]
