"""The range of an array of payoffs or values, and the shift that centers it."""

from typing import Any


def find_range(array: Any) -> tuple[float, float]:
    """Return the minimum and maximum of `array`, with less overhead than those methods."""
    return array.item(array.argmin()), array.item(array.argmax())


def find_offset(array: Any) -> float:
    """Return the point of the range of `array` that is nearest to 0.

    Subtracting it removes a large common shift, and leaves entries of exactly 0 unchanged.
    """
    low, high = find_range(array)
    return min(max(low, 0.0), high)


def find_max_magnitude(array: Any) -> float:
    """Return the largest absolute value in `array`."""
    return max(map(abs, find_range(array)))
