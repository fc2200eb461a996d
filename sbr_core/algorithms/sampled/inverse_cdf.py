"""Inverse-CDF sampling, as a step that a learner fuses into its loop over actions."""

from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes


@inline_function(allocates=False)
def accumulate_cdf(
    cumulative: Lanes, index: Lanes, weight: Lanes, threshold: Lanes
) -> tuple[Lanes, Lanes]:
    """Add an outcome's `weight` to `cumulative`, and return the new `(cumulative, index)`.

    Start from `(0.0, 0)`. After the last outcome, `index` is the first outcome whose cumulative
    weight exceeds `threshold`. Rounding can leave the total at or below `threshold`, so the caller
    clamps `index` to the last outcome.
    """
    total = cumulative + weight
    return total, index + (total <= threshold)
