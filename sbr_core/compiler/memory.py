"""Allocation of aligned arrays for SIMD code."""

import math

import numpy as np

from sbr_core.schema.arrays import Arrays, Floats

CACHE_LINE_BYTES = 64
CACHE_LINE_FLOATS = CACHE_LINE_BYTES // 8


def allocate_aligned(shape: tuple[int, ...]) -> Floats:
    """Return zeros of `shape`, aligned to a cache line so that no vector load spans two lines."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE_FLOATS)
    start = -(memory.ctypes.data // memory.itemsize) % CACHE_LINE_FLOATS
    return memory[start : start + size].reshape(shape)


class BufferLayout:
    """Consecutive arrays of `shapes`, by name, in one buffer. Each starts at a cache line.

    Attributes:
        size: The length of the buffer.
    """

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self.size = 0
        self._parts = []
        for name, shape in shapes.items():
            size = math.prod(shape)
            self._parts.append((name, slice(self.size, self.size + size), shape))
            self.size += size + -size % CACHE_LINE_FLOATS

    def split_buffer(self, buffer: Floats) -> Arrays:
        """Return a view of each array in `buffer[..., entry]`, with the same leading axes."""
        return {
            name: buffer[..., entries].reshape(buffer.shape[:-1] + shape)
            for name, entries, shape in self._parts
        }
