"""Operations on per-action entries, `stride` apart, that both kernels of `sbr` use."""

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    is_below,
    reduce_any,
    reduce_max,
    sqrt,
    where,
)

MIN_WEIGHT_SUM_RATIO = 2.0**-8
MIN_NORMAL_FLOAT = 2.3e-308


@inline_function(allocates=False)
def replace_weight(
    weights: LanePointer,
    stride: int,
    action_count: Lanes,
    offset: Lanes,
    weight: Lanes,
    previous_sum: Lanes,
) -> Lanes:
    """Set `weights[offset]` to `weight`, and return the new sum, given `previous_sum`."""
    weight_sum = previous_sum - weights[offset] + weight
    weights[offset] = weight
    has_cancellation = weight_sum < previous_sum * MIN_WEIGHT_SUM_RATIO
    if reduce_any(has_cancellation):
        exact_sum = 0.0
        for action in range(reduce_max(action_count)):
            exact_sum += weights[stride * action]
        weight_sum = where(has_cancellation, exact_sum, weight_sum)
    return weight_sum


@inline_function(allocates=False)
def compute_inverse_norm(
    values: LanePointer, stride: int, action_count: Lanes, baseline: Lanes
) -> Lanes:
    """Return `1 / ||baseline + values||`, or 0 if that norm is 0. No square overflows."""
    max_magnitude = MIN_NORMAL_FLOAT
    for action in range(reduce_max(action_count)):
        q = where(is_below(action, action_count), baseline + values[stride * action], 0.0)
        max_magnitude = maximum(max_magnitude, maximum(q, 0.0 - q))
    scale, square_sum = 1.0 / max_magnitude, 0.0
    for action in range(reduce_max(action_count)):
        q = where(is_below(action, action_count), baseline + values[stride * action], 0.0) * scale
        square_sum = fma(q, q, square_sum)
    return where(square_sum > 0.0, scale / sqrt(square_sum), 0.0)
