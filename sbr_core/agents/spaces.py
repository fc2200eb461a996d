"""Numbers the elements of finite Gymnasium spaces."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from gymnasium import spaces

from sbr_core.errors import InvalidInput

MASK_KEY = "action_mask"


class SpaceIndexer(NamedTuple):
    size: int
    get_index: Callable[[Any], int]
    """Maps an element to an integer below `size`, in row-major order."""


def build_indexer(space: Any) -> SpaceIndexer:
    """Return the indexer of `space`, or raise `InvalidInput`. A `Dict`'s action mask is skipped."""
    match space:
        case spaces.Discrete():
            start, size = int(space.start), int(space.n)
            return SpaceIndexer(size, lambda element: _get_offset(element, start, size))
        case spaces.MultiDiscrete():
            return _build_array_indexer(space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _build_array_indexer(np.zeros(space.shape, int), np.ones(space.shape, int))
        case spaces.Box() if space.low.dtype.kind in "biu":
            return _build_array_indexer(space.low, space.high)
        case spaces.Tuple():
            return _combine_indexers(dict(enumerate(map(build_indexer, space.spaces))))
        case spaces.Dict():
            parts = {key: part for key, part in space.spaces.items() if key != MASK_KEY}
            return _combine_indexers({key: build_indexer(part) for key, part in parts.items()})
    raise InvalidInput(
        "",
        f"{space!s:.100} is not discrete; expected Discrete, MultiDiscrete, MultiBinary, "
        "an integer Box, or a Tuple or Dict of those",
    )


def _get_offset(element: Any, start: int, size: int) -> int:
    offset = int(element) - start
    if not 0 <= offset < size:
        detail = f"the observation has {element}, but its space has {start} to {start + size - 1}"
        raise InvalidInput("/environment", detail)
    return offset


def _build_array_indexer(low: Any, high: Any) -> SpaceIndexer:
    starts = [int(start) for start in low.flat]
    sizes = [int(last) - start + 1 for start, last in zip(starts, high.flat, strict=True)]
    if sum(map(math.log2, sizes)) >= 63:
        raise InvalidInput("", f"the space of shape {low.shape} has over 2**63 elements")

    def get_index(element: Any) -> int:
        index = 0
        for entry, start, size in zip(np.ravel(element).tolist(), starts, sizes, strict=True):
            index = index * size + _get_offset(entry, start, size)
        return index

    return SpaceIndexer(math.prod(sizes), get_index)


def _combine_indexers(parts: Mapping[Any, SpaceIndexer]) -> SpaceIndexer:
    def get_index(element: Any) -> int:
        index = 0
        for key, part in parts.items():
            index = index * part.size + part.get_index(element[key])
        return index

    return SpaceIndexer(math.prod(part.size for part in parts.values()), get_index)
