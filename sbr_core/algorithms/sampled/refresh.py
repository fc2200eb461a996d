"""Recomputes a state's cached stepsizes, payoff scale and value, at geometric visit counts.

Lanes reach a refresh at different steps, so a refresh writes only through `store_where`.
"""

from typing import NamedTuple

from sbr_core.algorithms.sampled.estimator_state import (
    ADVANTAGE,
    ALPHA,
    BASELINE_RATE,
    ERROR_BOUND,
    IS_SAMPLED,
    LEVEL,
    MAX_FLOAT,
    MAX_RATE,
    MIN_PROBABILITY,
    MIN_RELATIVE_SCALE,
    MIN_SCALE,
    NOISE,
    NOISE_GAIN,
    PEAK_SPREAD,
    POLICY,
    POLICY_INFLOW,
    PRIOR_VISIT_COUNT,
    REFRESH_VISIT_COUNT,
    STEP_COUNT,
    STOP_PROBABILITY_SUM,
    TYPICAL_RANGE,
    VISITS_SINCE_DUE,
    EstimatorParameters,
    get_magnitude,
    store_where,
)
from sbr_core.algorithms.sampled.outliers import record_spread
from sbr_core.algorithms.sampled.player_state import PlayerState
from sbr_core.algorithms.sampled.tuning import (
    REFERENCE_ACTION_COUNT,
    REFERENCE_HORIZON,
    REFERENCE_VISIT_COUNT,
    PowerLaw,
)
from sbr_core.compiler.arithmetic import exp2, log2, maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, reduce_any, reduce_max, sqrt, where

MIN_REFRESH_INTERVAL = 4.0
RELATIVE_REFRESH_INTERVAL = 1 / 16
# Noise shows in the regrets, so noise far above all of them is left over from an outlier.
MAX_NOISE_PER_REGRET = 1e5
# Where most actions tie, the noise is tiny, and one typical loss would suppress an action for good.
MIN_RELATIVE_SUPPRESSION_UNIT = 0.02


class LogRatios(NamedTuple):
    """The base-2 logarithms of the three ratios of a `PowerLaw`."""

    visits: Lanes
    actions: Lanes
    horizon: Lanes


class Refresh(NamedTuple):
    """What a policy rule needs in order to recompute its cached entries."""

    scale: Lanes
    """The state's payoff scale, or 1 if no difference between payoffs has been observed."""
    inverse_scale: Lanes
    """0 if no difference between payoffs has been observed."""
    log_ratios: LogRatios
    relative_interval: Lanes
    """The visits until the next refresh, divided by the visit count plus the offset."""


@inline_function(allocates=False)
def evaluate_power_law(law: PowerLaw, log_ratios: LogRatios) -> Lanes:
    """Return the value of `law` at `log_ratios`."""
    exponent = fma(
        law.actions_exponent, log_ratios.actions, law.visits_exponent * log_ratios.visits
    )
    return law.reference_value * exp2(fma(law.horizon_exponent, log_ratios.horizon, exponent))


@inline_function(allocates=False)
def _round_down(number: Lanes) -> Lanes:
    """Return the largest integer that is at most `number`, which is from 0 to 2**52."""
    nearest = (number + 2.0**52) - 2.0**52
    return where(nearest > number, nearest - 1.0, nearest)


@inline_function(allocates=False)
def _get_regret(entry: LanePointer, best_advantage: Lanes) -> Lanes:
    """Return the regret of the action at `entry`; 0 for padding and before its first sample."""
    return where(entry[IS_SAMPLED] > 0.0, best_advantage - entry[ADVANTAGE], 0.0)


@inline_function(allocates=False)
def _compute_upper_median(
    player_state: PlayerState, stride: int, best_advantage: Lanes, max_regret: Lanes
) -> Lanes:
    """Return the upper median of the regrets, by bisection. Each pass excludes at least one."""
    low, high = 0.0 * max_regret, max_regret
    while reduce_any(low < high):
        midpoint = 0.5 * (low + high)
        pivot = where(midpoint < high, midpoint, low)
        count_above, max_below, min_above = 0, low, high
        for action in range(reduce_max(player_state.action_count)):
            regret = _get_regret(player_state.entries + stride * action, best_advantage)
            is_above = regret > pivot
            count_above += is_above
            max_below = where(is_above, max_below, maximum(max_below, regret))
            min_above = where(is_above, minimum(min_above, regret), min_above)
        is_median_below = 2 * count_above < player_state.action_count
        low, high = where(is_median_below, low, min_above), where(is_median_below, max_below, high)
    return high


@inline_function(allocates=False)
def _compute_lower_median(
    player_state: PlayerState, stride: int, best_advantage: Lanes, upper_median: Lanes
) -> Lanes:
    """Return the lower median of the regrets, given their `upper_median`."""
    count_from_median, max_below = 0, 0.0
    for action in range(reduce_max(player_state.action_count)):
        regret = _get_regret(player_state.entries + stride * action, best_advantage)
        count_from_median += regret >= upper_median
        max_below = where(regret < upper_median, maximum(max_below, regret), max_below)
    return where(2 * count_from_median > player_state.action_count, upper_median, max_below)


@inline_function(allocates=False)
def _refresh_stepsizes(
    parameters: EstimatorParameters, player_state: PlayerState, horizon: Lanes, is_due: Lanes
) -> tuple[LogRatios, Lanes]:
    """Set the estimator's stepsizes and schedule the next refresh, in the lanes `is_due`.

    Return the `log_ratios` and `relative_interval` of a `Refresh`.
    """
    entries = player_state.entries
    visit_count = entries[REFRESH_VISIT_COUNT] + entries[VISITS_SINCE_DUE]
    interval = MIN_REFRESH_INTERVAL + _round_down(visit_count * RELATIVE_REFRESH_INTERVAL)
    store_where(is_due, entries, REFRESH_VISIT_COUNT, visit_count + interval)
    store_where(is_due, entries, VISITS_SINCE_DUE, 0.0 - interval)
    total_count = visit_count + entries[PRIOR_VISIT_COUNT]
    log_actions = log2(player_state.action_count * (1 / REFERENCE_ACTION_COUNT))
    log_horizon = log2(horizon * (1 / REFERENCE_HORIZON))
    clock = (total_count if parameters.resumes_estimates else visit_count) + parameters.offset
    log_ratios = LogRatios(log2(clock * (1 / REFERENCE_VISIT_COUNT)), log_actions, log_horizon)
    alpha = evaluate_power_law(parameters.alpha, log_ratios)
    store_where(is_due, entries, ALPHA, alpha / player_state.action_count)
    baseline_rate = evaluate_power_law(parameters.baseline_rate, log_ratios)
    store_where(is_due, entries, BASELINE_RATE, minimum(baseline_rate, MAX_RATE))
    noise_rate = maximum(evaluate_power_law(parameters.noise_rate, log_ratios), 1.0 / visit_count)
    store_where(is_due, entries, NOISE_GAIN, sqrt(minimum(noise_rate, MAX_RATE)))
    clock = total_count if parameters.has_initial_policy else visit_count
    clock = clock + evaluate_power_law(parameters.policy_offset, log_ratios)
    log_visits = log2(clock * (1 / REFERENCE_VISIT_COUNT))
    return LogRatios(log_visits, log_actions, log_horizon), interval / clock


@inline_function(allocates=False)
def _find_advantage_range(player_state: PlayerState, stride: int) -> tuple[Lanes, Lanes]:
    """Return the worst and the best advantage of the sampled actions."""
    worst_advantage, best_advantage, unsampled_advantage = MAX_FLOAT, -MAX_FLOAT, -MAX_FLOAT
    for action in range(reduce_max(player_state.action_count)):
        entry = player_state.entries + stride * action
        advantage, is_sampled = entry[ADVANTAGE], entry[IS_SAMPLED] > 0.0
        best_advantage = maximum(best_advantage, where(is_sampled, advantage, -MAX_FLOAT))
        worst_advantage = minimum(worst_advantage, where(is_sampled, advantage, MAX_FLOAT))
        is_unsampled = (entry[IS_SAMPLED] <= 0.0) & (action < player_state.action_count)
        unsampled_advantage = where(is_unsampled, advantage, unsampled_advantage)
    # An outlier sets the state's value only once every action has been sampled.
    is_best_outlier = unsampled_advantage - best_advantage > player_state.shared[ERROR_BOUND]
    return worst_advantage, where(is_best_outlier, unsampled_advantage, best_advantage)


@inline_function(allocates=False)
def _replace_outlier(shared: LanePointer, regret: Lanes) -> Lanes:
    """Return `regret`, or the typical reward range if `regret` exceeds the epoch's bound."""
    return where(regret > shared[ERROR_BOUND], shared[TYPICAL_RANGE], regret)


@inline_function(allocates=False)
def refresh_estimator(
    parameters: EstimatorParameters, player_state: PlayerState, stride: int, is_due: Lanes
) -> Refresh:
    """Refresh `player_state`, which has `stride` entries per action, in the lanes `is_due`.

    This normalizes the policy, and leaves each action's exploration weight in `POLICY_INFLOW`.
    """
    entries, shared = player_state.entries, player_state.shared
    worst_advantage, best_advantage = _find_advantage_range(player_state, stride)
    max_regret = where(is_due, best_advantage - worst_advantage, 0.0)
    upper_median = _compute_upper_median(player_state, stride, best_advantage, max_regret)
    lower_median = _compute_lower_median(player_state, stride, best_advantage, upper_median)
    max_noise = where(max_regret > 0.0, MAX_NOISE_PER_REGRET * max_regret, MAX_FLOAT)
    entries[NOISE] = noise = minimum(entries[NOISE], max_noise)
    max_regret = _replace_outlier(shared, max_regret)
    record_spread(shared, maximum(noise, max_regret), is_due)
    scale = maximum(noise, parameters.median_weight * _replace_outlier(shared, upper_median))
    horizon = (shared[STEP_COUNT] + REFERENCE_HORIZON) / (shared[STOP_PROBABILITY_SUM] + 1.0)
    baseline = entries[parameters.baseline_entry]
    magnitude = get_magnitude(baseline) + get_magnitude(shared[LEVEL]) / horizon
    min_scale = maximum(MIN_RELATIVE_SCALE * magnitude, MIN_SCALE)
    # Most actions can tie exactly, also because an outlier in the baseline has absorbed their
    # differences. Centering on the best action then restores the precision.
    is_tied = scale <= min_scale
    scale = where(is_tied, max_regret, scale)
    has_scale = scale > min_scale
    inverse_scale = where(has_scale, 1.0 / scale, 0.0)

    lower_scale = maximum(noise, parameters.median_weight * _replace_outlier(shared, lower_median))
    min_unit = MIN_RELATIVE_SUPPRESSION_UNIT * minimum(shared[PEAK_SPREAD], shared[TYPICAL_RANGE])
    inverse_threshold = 1.0 / parameters.suppression_threshold
    inverse_thresholds = (
        where(has_scale, inverse_threshold / maximum(scale, min_unit), 0.0),
        where(
            has_scale,
            inverse_threshold / where(is_tied, scale, maximum(lower_scale, min_unit)),
            0.0,
        ),
    )
    policy_sum, mean_regret = _suppress_actions(
        player_state, stride, best_advantage, inverse_thresholds, is_due
    )
    center = best_advantage - where(is_tied, 0.0, 1.0 - parameters.greediness) * mean_regret
    store_where(is_due, entries, parameters.baseline_entry, baseline + center)
    for action in range(reduce_max(player_state.action_count)):
        entry = entries + stride * action
        advantage = where(entry[IS_SAMPLED] > 0.0, entry[ADVANTAGE], best_advantage)
        store_where(is_due, entry, ADVANTAGE, advantage - center)
        store_where(is_due, entry, POLICY, entry[POLICY] / policy_sum)

    log_ratios, relative_interval = _refresh_stepsizes(parameters, player_state, horizon, is_due)
    return Refresh(where(has_scale, scale, 1.0), inverse_scale, log_ratios, relative_interval)


@inline_function(allocates=False)
def _compute_weight(relative_regret: Lanes) -> Lanes:
    return 1.0 / fma(relative_regret, relative_regret, 1.0)


@inline_function(allocates=False)
def _suppress_actions(
    player_state: PlayerState,
    stride: int,
    best_advantage: Lanes,
    inverse_thresholds: tuple[Lanes, Lanes],
    is_due: Lanes,
) -> tuple[Lanes, Lanes]:
    """Store each action's exploration weight, and cap its probability at that weight's square.

    `inverse_thresholds` come from the upper and the lower median. Return the capped policy's sum
    and its mean regret.
    """
    policy_sum, regret_sum = 0.0, 0.0
    for action in range(reduce_max(player_state.action_count)):
        entry = player_state.entries + stride * action
        regret = _get_regret(entry, best_advantage)
        weight = _compute_weight(regret * inverse_thresholds[0])
        # The upper median can be a costly action's own regret, as it is for one of two actions. The
        # lower median can be 0 for an ordinary one, so it must not cap the probability.
        lower_weight = _compute_weight(regret * inverse_thresholds[1])
        weight = minimum(weight, maximum(lower_weight, sqrt(entry[POLICY])))
        weight = where(action < player_state.action_count, weight, 0.0)
        probability = minimum(maximum(entry[POLICY], MIN_PROBABILITY), weight * weight)
        store_where(is_due, entry, POLICY_INFLOW, weight)
        store_where(is_due, entry, POLICY, probability)
        policy_sum += probability
        regret_sum = fma(probability, regret, regret_sum)
    return policy_sum, regret_sum / policy_sum
