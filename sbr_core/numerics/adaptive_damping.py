"""Halves the damping of a fixed-point iteration while its iterates oscillate.

Time is measured in units of `1 / damping` steps. The damping is halved if, over one window, the
iterates oscillate and the peak residual does not halve. Slow progress in one direction leaves it
unchanged.
"""

from sbr_core.compiler.decorators import inline_function
from sbr_core.numerics.markov_chain import copy_array
from sbr_core.schema.arrays import Floats

# Indices into `statistics`. Their order is part of the storage format.
STATISTIC_COUNT = 5
DAMPING, ELAPSED, PATH_LENGTH, PEAK, PREVIOUS_PEAK = range(STATISTIC_COUNT)


@inline_function(allocates=False)
def adapt_damping(
    statistics: Floats,
    iterate: Floats,
    window_start: Floats,
    window_length: float,
    residual: float,
    step_length: float,
) -> None:
    """Add a step to the window; at the window's end, halve the damping on oscillation.

    `step_length` is the largest change in `iterate`. Mutates `statistics`, and `window_start`,
    which holds the iterate at the start of the window.
    """
    statistics[ELAPSED] += statistics[DAMPING]
    statistics[PATH_LENGTH] += step_length
    statistics[PEAK] = max(statistics[PEAK], residual)
    if statistics[ELAPSED] < window_length:
        return
    displacement = 0.0
    for index in range(len(iterate)):
        displacement = max(displacement, abs(iterate[index] - window_start[index]))
    has_stalled = 0 < statistics[PREVIOUS_PEAK] < 2 * statistics[PEAK]
    if has_stalled and 2 * displacement < statistics[PATH_LENGTH]:
        statistics[DAMPING] /= 2
        statistics[PEAK] = 0.0  # Skip the comparison in the next window.
    statistics[PREVIOUS_PEAK] = statistics[PEAK]
    statistics[ELAPSED] = statistics[PATH_LENGTH] = statistics[PEAK] = 0.0
    copy_array(iterate, window_start)
