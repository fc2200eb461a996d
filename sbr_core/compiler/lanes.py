"""SIMD operations on *lanes*: one number per run, held in a vector register.

Compiled code uses a `Lanes` value like a scalar: arithmetic and comparisons are elementwise, and
scalars are broadcast. With one lane, values are scalars, so one source produces bit-identical
results at every width. Use `where` instead of a branch whose condition can differ between lanes.

A `LanePointer` points into a float64 array, at an offset that can differ between lanes.
`pointer[i]` reads and `pointer[i] = x` writes, with `i` a scalar or lanes; `pointer + i` advances
by `i` entries. There are no bounds checks.

These functions are declarations for compiled code only. `lowering` and `pointer_lowering` implement
them.
"""

from typing import Any

type Lanes = Any
type LanePointer = Any


def make_vector(numbers: tuple[int, ...]) -> Lanes:
    """Return `numbers` as lanes. The tuple's length is part of its type, and sets the width."""


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Return `if_true if condition else if_false` in each lane, without branching."""


def reduce_any(condition: Lanes) -> Any:
    """Return whether `condition` is true in at least one lane."""


def reduce_max(integers: Lanes) -> Any:
    """Return the maximum of `integers` over the lanes."""


def is_below(index: int, count: Lanes) -> Lanes:
    """Return `index < count`, for an `index` below `reduce_max(count)`.

    For a scalar `count` this is the constant True, which LLVM does not derive from a `range` loop.
    """


def shuffle_xor(values: Lanes, distance: int) -> Lanes:
    """Return the vector whose lane `i` is lane `i ^ distance` of `values`."""


def fma(factor: Lanes, other: Lanes, addend: Lanes) -> Lanes:
    """Return `factor * other + addend`, rounded once."""


def sqrt(number: Lanes) -> Lanes:
    """Return the square root of `number`."""


def truncate(number: Lanes) -> Lanes:
    """Convert the float `number` to an integer, toward zero. Its magnitude must be below 2**31."""


def to_bits(number: Lanes) -> Lanes:
    """Reinterpret the float64 `number` as an int64."""


def from_bits(bits: Lanes) -> Lanes:
    """Reinterpret the int64 `bits` as a float64."""


def shift_right(bits: Lanes, bit_count: int) -> Lanes:
    """Return the logical (zero-filling) right shift of `bits` by `bit_count`."""


def get_pointer(array: Any, start: Lanes) -> LanePointer:
    """Return a pointer to the flat index `start` of the C-contiguous `array`."""


def prefetch(pointer: LanePointer, entry: int) -> Any:
    """Start loading `pointer[entry]` of each lane into the processor's cache."""


def get_interleaved_pointer(array: Any, lanes: Lanes) -> LanePointer:
    """Return a pointer into the C-contiguous `array[entry, lane]`, with the width of `lanes`.

    Reading or writing an entry is one vector instruction.
    """


def get_state_pointer(memory: Any, lanes: Lanes, state: Lanes) -> LanePointer:
    """Return a pointer to the entries of `state` for the lane indices `lanes`.

    `memory` has shape `[lane, state, entry]`, or `[entry, lane]` if there is only one state.
    """
