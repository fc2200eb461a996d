"""The entries and parameters of the self-scaling estimator, which docs/self-scaling.md specifies.

A q-value is stored as `level + baseline[state] + advantage[state, action]`, so that a change in the
value of the game or of a state reaches rarely played actions without a sample of each.
"""

from typing import NamedTuple

from sbr_core.algorithms.sampled.player_state import VALUE, Transition
from sbr_core.algorithms.sampled.tuning import PowerLaw
from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import LanePointer, Lanes, fma, where

# Header entries. A policy rule owns those from FIRST_RULE_ENTRY to HEADER_SIZE.
# The visit count is REFRESH_VISIT_COUNT + VISITS_SINCE_DUE, and a refresh is due when the latter
# reaches 0.
STAGE_BASELINE, VISITS_SINCE_DUE, REFRESH_VISIT_COUNT, PRIOR_VISIT_COUNT = range(VALUE + 1, 5)
NOISE, NOISE_GAIN, ALPHA, BASELINE_RATE, STATE_EPOCH, OUTLIER_COUNT = range(5, 11)
FIRST_RULE_ENTRY: int = 11
HEADER_SIZE: int = 18
# Per-action entries. A policy rule adds its own from FIRST_RULE_ACTION_ENTRY.
POLICY, ADVANTAGE, IS_SAMPLED, POLICY_INFLOW = range(HEADER_SIZE, HEADER_SIZE + 4)
FIRST_RULE_ACTION_ENTRY: int = HEADER_SIZE + 4
# Entries that are common to all states.
LEVEL, LEVEL_STATUS, STEP_COUNT, STOP_PROBABILITY_SUM = range(4)
# The rewards of the current window of steps. Those that ended an episode have their own extremes.
WINDOW_MIN, WINDOW_MAX, TERMINAL_MIN, TERMINAL_MAX, WINDOW_MEAN = range(4, 9)
# The steps in the current window, and the sum of their stop probabilities.
WINDOW_STEP_COUNT, WINDOW_STOP_SUM = range(9, 11)
# Of the finished windows: the last one's mean reward per stop probability, and the smallest range.
WINDOW_COUNT, RECENT_RETURN, TYPICAL_RANGE = range(11, 14)
# The epoch's largest reward range of a window, and its largest noise or regret at a refresh.
EPOCH, ERROR_BOUND, PEAK_RANGE, PEAK_SPREAD = range(14, 18)
SHARED_SIZE: int = 18
LEVEL_UNSET, LEVEL_TRACKING, LEVEL_FIXED = 0.0, 1.0, 2.0

MAX_RATE = 0.5
# The level is a reward divided by the stop probability, which must not overflow.
MIN_STOP_PROBABILITY = 1e-6
# A smaller scale is rounding error, or has no finite reciprocal.
MIN_RELATIVE_SCALE = 1e-14
MIN_SCALE = 1e-306
MAX_FLOAT = 1.7e308
# Keeps a policy's sum positive if all of its probability is on suppressed actions.
MIN_PROBABILITY = 1e-100

INITIAL_SHARED_VALUES = {
    **dict.fromkeys([WINDOW_MIN, TERMINAL_MIN, TYPICAL_RANGE, ERROR_BOUND], MAX_FLOAT),
    **dict.fromkeys([WINDOW_MAX, TERMINAL_MAX], -MAX_FLOAT),
}
"""The shared entries that do not start at 0."""


class EstimatorParameters(NamedTuple):
    alpha: PowerLaw
    baseline_rate: PowerLaw
    noise_rate: PowerLaw
    offset: float
    policy_offset: PowerLaw
    """Replaces `offset` in a policy rule's power laws. It depends only on the action count."""
    median_weight: float
    suppression_threshold: float
    """The regret, in units of the scale, that halves an action's exploration. May be infinite."""
    greediness: float
    level_gain: float
    state_count: int
    discount: float
    baseline_entry: int
    """`VALUE`, or `STAGE_BASELINE` if values change only between stages."""
    bootstraps: bool
    """False if the discount is 0."""
    has_initial_values: bool
    has_initial_policy: bool
    resumes_estimates: bool
    """Whether the estimator's stepsizes count `PRIOR_VISIT_COUNT`."""


@inline_function(allocates=False)
def store_where(condition: Lanes, pointer: LanePointer, entry: int, value: Lanes) -> None:
    """Set `pointer[entry]` to `value` in the lanes where `condition` is true."""
    pointer[entry] = where(condition, value, pointer[entry])


@inline_function(allocates=False)
def compute_target(
    parameters: EstimatorParameters,
    shared: LanePointer,
    transition: Transition,
    successor_value: Lanes,
) -> Lanes:
    """Return the target of `transition`, relative to the level, given its `successor_value`."""
    if not parameters.bootstraps:
        return transition.reward
    centered_reward = fma(transition.continuation - 1.0, shared[LEVEL], transition.reward)
    return fma(transition.continuation, successor_value, centered_reward)


@inline_function(allocates=False)
def get_magnitude(number: Lanes) -> Lanes:
    return maximum(number, 0.0 - number)
