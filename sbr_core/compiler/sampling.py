"""Sampling from fixed categorical distributions in constant time, by Walker's alias method."""

import numpy as np

from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import Lanes, get_pointer, truncate, where
from sbr_core.schema.arrays import Floats, Ints

THRESHOLD, PRIMARY, ALIAS = range(3)


@kernel
def build_alias_table(starts: Ints, probabilities: Floats, outcomes: Floats) -> Floats:
    """Return the `[entry, 3]` alias table of several concatenated distributions.

    Distribution `i` is entries `starts[i]:starts[i + 1]` of `probabilities[entry]` and
    `outcomes[entry]`. The columns are `THRESHOLD`, `PRIMARY` and `ALIAS`. No argument is mutated.
    """
    table = np.empty((len(outcomes), 3))
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        for entry in range(start, stop):
            table[entry, THRESHOLD] = probabilities[entry] * (stop - start)
            table[entry, PRIMARY] = table[entry, ALIAS] = outcomes[entry]
        donor = start
        for entry in range(start, stop):
            underfull = entry
            # A donor that drops below 1 needs an alias too: immediately, if the scan is past it.
            while underfull <= entry and table[underfull, THRESHOLD] < 1:
                while donor < stop and table[donor, THRESHOLD] <= 1:
                    donor += 1
                if donor == stop:
                    break
                table[underfull, ALIAS] = outcomes[donor]
                table[donor, THRESHOLD] -= 1 - table[underfull, THRESHOLD]
                underfull = donor
    return table


@inline_function(allocates=False)
def sample_alias_table(
    table: Floats, start: Lanes, entry_count: Lanes, uniform_sample: Lanes
) -> Lanes:
    """Map `uniform_sample` in [0, 1) to an outcome of `table[start : start + entry_count]`."""
    position = uniform_sample * entry_count
    index = truncate(position)
    entry = get_pointer(table, 3 * (truncate(start) + index))
    return where(position - index < entry[THRESHOLD], entry[PRIMARY], entry[ALIAS])
