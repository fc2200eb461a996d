"""The damped fixed-point iteration for a flow equilibrium."""

from typing import NamedTuple

from sbr_core.compiler.decorators import kernel
from sbr_core.games.chain_solver import ROUNDING_TOLERANCE
from sbr_core.games.graph import GraphArrays
from sbr_core.numerics import adaptive_damping
from sbr_core.numerics.adaptive_damping import DAMPING, adapt_damping
from sbr_core.numerics.graph_passes import compute_soft_response
from sbr_core.numerics.value_iteration import MAX_ROUNDING_ERROR
from sbr_core.schema.arrays import Floats

INITIAL_DAMPING = 0.5
WINDOW_LENGTH = 8.0
# Indices into `FixedPointState.statistics`. Their order is part of the storage format.
STATISTIC_COUNT = adaptive_damping.STATISTIC_COUNT + 2
LAST_RESIDUAL, CONVERGED = range(adaptive_damping.STATISTIC_COUNT, STATISTIC_COUNT)


class FixedPointState(NamedTuple):
    profile: Floats
    """`[slot]`: the current iterate."""
    window_start: Floats
    """`[slot]`: the iterate at the start of the window."""
    statistics: Floats
    """`[STATISTIC_COUNT]`: the damping, the window's accumulators and the convergence flag."""


@kernel
def iterate_fixed_point(
    graph_arrays: GraphArrays,
    scores: Floats,
    state: FixedPointState,
    is_adaptive: bool,
    tolerance: float,
    max_steps: int,
) -> int:
    """Take up to `max_steps` steps, mutating `state`; return the step count.

    `scores[axis, terminal]` holds the utilities of `graph_arrays` over the temperature. The loop
    stops when the residual is below `tolerance`, or stalls within rounding error. If `is_adaptive`,
    the damping may be reduced.
    """
    profile, statistics = state.profile, state.statistics
    response = profile.copy()
    for step in range(max_steps):
        rounding_error = min(
            ROUNDING_TOLERANCE * compute_soft_response(graph_arrays, profile, scores, response),
            MAX_ROUNDING_ERROR,
        )
        residual = 0.0
        for slot in range(len(profile)):
            residual = max(residual, abs(response[slot] - profile[slot]))
        if residual < tolerance or 0 < statistics[LAST_RESIDUAL] <= residual <= rounding_error:
            statistics[CONVERGED] = 1.0
            return step + 1
        statistics[LAST_RESIDUAL] = residual
        for slot in range(len(profile)):
            profile[slot] += statistics[DAMPING] * (response[slot] - profile[slot])
        if is_adaptive:
            step_length = statistics[DAMPING] * residual
            adapt_damping(
                statistics, profile, state.window_start, WINDOW_LENGTH, residual, step_length
            )
    return max_steps
