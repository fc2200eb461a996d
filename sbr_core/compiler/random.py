"""Counter-based random streams, one per run: SplitMix64 (Steele, Lea and Flood, 2014).

A sample is a function of the run's key and a counter, so a stream has no state to save and does
not depend on how the work is partitioned.
"""

import numpy as np

from sbr_core.compiler.arithmetic import ONE_BITS
from sbr_core.compiler.decorators import inline_function
from sbr_core.compiler.lanes import Lanes, from_bits, shift_right, to_bits
from sbr_core.schema.arrays import Ints

_FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_MULTIPLIER = 0x94D049BB133111EB - 2**64
_GOLDEN_RATIO_STRIDE = 0x9E3779B97F4A7C15 - 2**64
_ALTERNATING_BITS = 0xAAAAAAAAAAAAAAAA


def create_stream_keys(seed: int, run_indices: range) -> Ints:
    """Return `[run, 2]`: the start and stride of each stream in `run_indices`, from `seed`."""
    keys = []
    for run_index in run_indices:
        sequence = np.random.SeedSequence(seed, spawn_key=(run_index,))
        start, stride = sequence.generate_state(2, np.uint64).tolist()
        # A stride with few transitions between adjacent bits gives correlated samples.
        if (stride ^ (stride >> 1)).bit_count() < 24:
            stride ^= _ALTERNATING_BITS
        keys.append((start, stride | 1))
    return np.array(keys, np.uint64).view(np.int64)


@inline_function(allocates=False)
def draw_uniform(start: Lanes, stride: Lanes, counter: int) -> Lanes:
    """Return sample `counter`, in [0, 1), of the stream whose key is `(start, stride)`."""
    bits = start + stride * counter
    bits = (bits ^ shift_right(bits, 30)) * _FIRST_MULTIPLIER
    bits = (bits ^ shift_right(bits, 27)) * _SECOND_MULTIPLIER
    return from_bits(shift_right(bits ^ shift_right(bits, 31), 12) | ONE_BITS) - 1.0


@inline_function(allocates=False)
def draw_keyed_uniform(start: Lanes, counter: int) -> Lanes:
    """Return sample `counter` of the stream that has `start` and SplitMix64's usual stride."""
    return draw_uniform(start, _GOLDEN_RATIO_STRIDE, counter + 1)


@inline_function(allocates=False)
def derive_uniform(uniform_sample: Lanes) -> Lanes:
    """Return another uniform sample in [0, 1), by hashing the bits of `uniform_sample`."""
    return draw_keyed_uniform(to_bits(uniform_sample), 0)
