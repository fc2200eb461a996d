"""Recovery of the self-scaling estimator from rewards that are far outside the typical range.

A costly action is played many times before its owner suppresses it. Those rewards spread through
the values of both players, leave wrong regrets on actions that are then never sampled again, and
absorb the precision of the baselines. So once such rewards have stopped, the player starts a new
*epoch*: it discards its estimates, and samples every action again, now with a bound on the errors.

A live agent loads only the states that a step touches, so a state is reset at its next visit.
"""

from sbr_core.algorithms.sampled.estimator_state import (
    ADVANTAGE,
    EPOCH,
    ERROR_BOUND,
    IS_SAMPLED,
    LEVEL,
    LEVEL_STATUS,
    LEVEL_TRACKING,
    MAX_FLOAT,
    MIN_SCALE,
    MIN_STOP_PROBABILITY,
    NOISE,
    OUTLIER_COUNT,
    PEAK_RANGE,
    PEAK_SPREAD,
    PRIOR_VISIT_COUNT,
    RECENT_RETURN,
    REFRESH_VISIT_COUNT,
    STAGE_BASELINE,
    STATE_EPOCH,
    STEP_COUNT,
    STOP_PROBABILITY_SUM,
    TERMINAL_MAX,
    TERMINAL_MIN,
    TYPICAL_RANGE,
    VISITS_SINCE_DUE,
    WINDOW_COUNT,
    WINDOW_MAX,
    WINDOW_MEAN,
    WINDOW_MIN,
    WINDOW_STEP_COUNT,
    WINDOW_STOP_SUM,
    EstimatorParameters,
    compute_target,
    get_magnitude,
    store_where,
)
from sbr_core.algorithms.sampled.player_state import VALUE, PlayerState, Transition
from sbr_core.compiler.arithmetic import maximum, minimum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, reduce_any, reduce_max, sqrt, where

WINDOW_LENGTH = 256
# Recording slows a step, so after the first period only one window per period is recorded.
WINDOWS_PER_PERIOD = 64
PERIOD_LENGTH = WINDOWS_PER_PERIOD * WINDOW_LENGTH
# A smaller range, relative to the return, is the rounding error of sums over a window.
MIN_RELATIVE_RANGE = 1e-12
# An outlier exceeds a window's reward range by this factor, and by one that grows with the steps
# whose estimates a new epoch would discard.
MIN_OUTLIER_RATIO, OUTLIER_RATIO_PER_WINDOW = 16.0, 2.0
# Rewards that still exceed the bound after this many epochs are a recurring part of the game.
MAX_RECURRENCE_COUNT = 3.0
# A state's errors are bounded for its first visits of an epoch. Late in an epoch only a few are,
# so that a rarely visited state with large rewards gets its value.
BOUNDED_VISITS_PER_ACTION = 64.0
EARLY_STEPS_PER_STATE = 256.0
MAX_LATE_OUTLIER_COUNT = 2.0


@inline_function(allocates=False)
def is_recorded(step: int) -> bool:
    """Return whether the reward of `step`, counted within its stage, is added to a window."""
    return step < PERIOD_LENGTH or step % PERIOD_LENGTH < WINDOW_LENGTH


@inline_function(allocates=False)
def screen_transition(
    parameters: EstimatorParameters,
    step: int,
    player_state: PlayerState,
    stride: int,
    action: Lanes,
    transition: Transition,
) -> tuple[Lanes, Lanes]:
    """Prepare `player_state`, with `stride` entries per action, for the `transition` of `action`.

    Return the successor's value, and a factor for the error: 0 for an outlier, and otherwise 1.
    """
    entries, shared, offset = player_state.entries, player_state.shared, stride * action
    # All lanes have the same step count.
    if reduce_any(shared[WINDOW_STEP_COUNT] >= WINDOW_LENGTH):
        _finish_window(parameters, step, shared)
    reward, successor_value, error_factor = transition.reward, transition.successor_value, 1.0
    stop_probability = 1.0 - transition.continuation
    if reduce_any(shared[EPOCH] > 0.0):
        successor_value = where(_is_stale(transition.successor), 0.0, successor_value)
        _reset_stale_state(parameters, player_state, stride)
        target = compute_target(parameters, shared, transition, successor_value)
        error = target - entries[parameters.baseline_entry] - (entries + ADVANTAGE)[offset]
        is_outlier = _filter_outlier(parameters, player_state, offset, error)
        reward = where(is_outlier, stop_probability * shared[RECENT_RETURN], reward)
        error_factor = where(is_outlier, 0.0, 1.0)
    if is_recorded(step):
        _record_reward(shared, reward, stop_probability)
    return successor_value, error_factor


@inline_function(allocates=False)
def record_spread(shared: LanePointer, spread: Lanes, is_due: Lanes) -> None:
    """Record a state's largest noise or regret, `spread`, in the lanes `is_due`."""
    # Between windows, an outlier shows only as a jump in the spread.
    is_late = shared[WINDOW_COUNT] >= WINDOWS_PER_PERIOD
    is_jump = is_due & is_late & (spread > MIN_OUTLIER_RATIO * shared[PEAK_SPREAD])
    store_where(is_jump, shared, PEAK_RANGE, maximum(shared[PEAK_RANGE], spread))
    store_where(is_due, shared, PEAK_SPREAD, maximum(shared[PEAK_SPREAD], spread))


@inline_function(allocates=False)
def _record_reward(shared: LanePointer, reward: Lanes, stop_probability: Lanes) -> None:
    shared[WINDOW_MEAN] = fma(reward, 1.0 / WINDOW_LENGTH, shared[WINDOW_MEAN])
    shared[WINDOW_STOP_SUM] += stop_probability
    shared[WINDOW_STEP_COUNT] += 1.0
    is_last, continues = stop_probability >= 1.0, stop_probability < 1.0
    store_where(is_last, shared, TERMINAL_MIN, minimum(shared[TERMINAL_MIN], reward))
    store_where(is_last, shared, TERMINAL_MAX, maximum(shared[TERMINAL_MAX], reward))
    store_where(continues, shared, WINDOW_MIN, minimum(shared[WINDOW_MIN], reward))
    store_where(continues, shared, WINDOW_MAX, maximum(shared[WINDOW_MAX], reward))


@inline_function(allocates=False)
def _measure_window(parameters: EstimatorParameters, shared: LanePointer) -> Lanes:
    """Set `RECENT_RETURN` from the window, and return its reward range, or 0 if it has none."""
    stop_probability = shared[WINDOW_STOP_SUM] / WINDOW_LENGTH
    can_stop = stop_probability >= MIN_STOP_PROBABILITY
    store_where(can_stop, shared, RECENT_RETURN, shared[WINDOW_MEAN] / stop_probability)
    # An episode's last reward includes all later ones. Without them, a shift keeps the range.
    remainder = parameters.discount * shared[RECENT_RETURN]
    low = minimum(shared[WINDOW_MIN], shared[TERMINAL_MIN] - remainder)
    high = maximum(shared[WINDOW_MAX], shared[TERMINAL_MAX] - remainder)
    rounding_error = MIN_RELATIVE_RANGE * get_magnitude(shared[RECENT_RETURN])
    return where(high - low > maximum(rounding_error, MIN_SCALE), high - low, 0.0)


@inline_function(allocates=False)
def _finish_window(parameters: EstimatorParameters, step: int, shared: LanePointer) -> None:
    """Empty the window, and start an epoch in the lanes whose estimates hold an outlier."""
    reward_range = _measure_window(parameters, shared)
    has_range = reward_range > 0.0
    store_where(has_range, shared, TYPICAL_RANGE, minimum(shared[TYPICAL_RANGE], reward_range))
    shared[PEAK_RANGE] = maximum(shared[PEAK_RANGE], reward_range)
    shared[WINDOW_COUNT] += 1.0 if step <= PERIOD_LENGTH else WINDOWS_PER_PERIOD
    outlier = minimum(shared[PEAK_RANGE], shared[PEAK_SPREAD])
    min_ratio = maximum(OUTLIER_RATIO_PER_WINDOW * shared[WINDOW_COUNT], MIN_OUTLIER_RATIO)
    may_start = (outlier < shared[ERROR_BOUND]) | (shared[EPOCH] < MAX_RECURRENCE_COUNT)
    starts_epoch = has_range & may_start & (outlier / min_ratio > reward_range)
    if reduce_any(starts_epoch) and not parameters.resumes_estimates:
        _start_epoch(parameters, shared, sqrt(outlier) * sqrt(reward_range), starts_epoch)
    shared[WINDOW_MIN] = shared[TERMINAL_MIN] = MAX_FLOAT
    shared[WINDOW_MAX] = shared[TERMINAL_MAX] = -MAX_FLOAT
    shared[WINDOW_MEAN] = shared[WINDOW_STOP_SUM] = shared[WINDOW_STEP_COUNT] = 0.0


@inline_function(allocates=False)
def _start_epoch(
    parameters: EstimatorParameters, shared: LanePointer, error_bound: Lanes, is_due: Lanes
) -> None:
    """Reset `shared` for an epoch with `error_bound`, in the lanes `is_due`."""
    store_where(is_due, shared, EPOCH, shared[EPOCH] + 1.0)
    store_where(is_due, shared, ERROR_BOUND, error_bound)
    if parameters.bootstraps:
        store_where(is_due, shared, LEVEL, shared[RECENT_RETURN])
    if parameters.has_initial_values:
        store_where(is_due, shared, LEVEL_STATUS, LEVEL_TRACKING)
    for entry in (STEP_COUNT, STOP_PROBABILITY_SUM, PEAK_RANGE, PEAK_SPREAD):
        store_where(is_due, shared, entry, 0.0)


@inline_function(allocates=False)
def _is_stale(player_state: PlayerState) -> Lanes:
    """Return whether the estimates of `player_state` belong to an earlier epoch."""
    return player_state.entries[STATE_EPOCH] < player_state.shared[EPOCH]


@inline_function(allocates=False)
def _reset_stale_state(
    parameters: EstimatorParameters, player_state: PlayerState, stride: int
) -> None:
    """Make `player_state`, which has `stride` entries per action, unvisited if it is stale.

    Its policy is kept.
    """
    entries, shared, needs_reset = (
        player_state.entries,
        player_state.shared,
        _is_stale(player_state),
    )
    if not reduce_any(needs_reset):
        return
    entries[STATE_EPOCH] = shared[EPOCH]
    for entry in (
        VALUE,
        STAGE_BASELINE,
        VISITS_SINCE_DUE,
        REFRESH_VISIT_COUNT,
        NOISE,
        OUTLIER_COUNT,
    ):
        store_where(needs_reset, entries, entry, 0.0)
    if not parameters.bootstraps:
        store_where(needs_reset, entries, parameters.baseline_entry, shared[RECENT_RETURN])
    for action in range(reduce_max(player_state.action_count)):
        store_where(needs_reset, entries + stride * action, ADVANTAGE, 0.0)
        store_where(needs_reset, entries + stride * action, IS_SAMPLED, 0.0)


@inline_function(allocates=False)
def _filter_outlier(
    parameters: EstimatorParameters, player_state: PlayerState, action_offset: Lanes, error: Lanes
) -> Lanes:
    """Return whether `error` is an outlier, which the estimator must then ignore.

    An outlier that is a loss is added to the advantage at `action_offset`, and to nothing else.
    """
    entries, shared = player_state.entries, player_state.shared
    is_outlier = get_magnitude(error) > shared[ERROR_BOUND]
    if not reduce_any(is_outlier):
        return is_outlier
    visit_count = entries[REFRESH_VISIT_COUNT] + entries[VISITS_SINCE_DUE]
    # A warm start explores little, so it takes longer to sample every action.
    max_visit_count = (
        BOUNDED_VISITS_PER_ACTION * player_state.action_count + entries[PRIOR_VISIT_COUNT]
    )
    is_early = shared[STEP_COUNT] < EARLY_STEPS_PER_STATE * parameters.state_count
    is_rare = entries[OUTLIER_COUNT] < MAX_LATE_OUTLIER_COUNT
    is_outlier = is_outlier & (visit_count < max_visit_count) & (is_early | is_rare)
    entries[OUTLIER_COUNT] += where(is_outlier, 1.0, 0.0)
    (entries + ADVANTAGE)[action_offset] += where(is_outlier, minimum(error, 0.0), 0.0)
    # This step ends with a refresh, so that the action is suppressed before it is played again.
    store_where(is_outlier, entries, REFRESH_VISIT_COUNT, visit_count + 1.0)
    store_where(is_outlier, entries, VISITS_SINCE_DUE, -1.0)
    return is_outlier
