"""Tick positions for logarithmic axes. Does not import matplotlib."""

import math

MAX_DECADE_INTERVALS = 8


def compute_log_ticks(low: float, high: float) -> list[float]:
    """Return at least two ascending round ticks that enclose `0 < low <= high`.

    The first tick is at most `low` and the last is at least `high`, so they can serve as the axis
    limits. Where no enclosing round number fits a float, `low` or `high` is itself a tick.
    """
    decades = math.log10(high) - math.log10(low)
    mantissas = [1] if decades > 2.5 else [1, 2, 5] if decades > 0.8 else [1, 1.5, 2, 3, 5, 7]
    stride = max(1, math.ceil(decades / MAX_DECADE_INTERVALS))
    start = (math.floor(math.log10(low) / stride) - 1) * stride
    exponents = range(start, math.ceil(math.log10(high)) + stride + 1, stride)
    candidates = {float(f"{mantissa}e{power}") for power in exponents for mantissa in mantissas}
    ticks = sorted(candidates - {0, math.inf})
    first = max((tick for tick in ticks if tick <= low), default=low)
    last = min((tick for tick in ticks if tick >= high and tick > first), default=high)
    return [first, *(tick for tick in ticks if first < tick < last), last]
