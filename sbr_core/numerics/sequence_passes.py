"""Linear-time passes over a sequence form. Every vector here is a sequence vector."""

import numpy as np

from sbr_core.compiler.arithmetic import maximum
from sbr_core.compiler.decorators import inline_function, kernel
from sbr_core.compiler.lanes import (
    LanePointer,
    Lanes,
    fma,
    get_interleaved_pointer,
    get_pointer,
    make_vector,
    truncate,
    where,
)
from sbr_core.numerics.sequence_form import LANES, WIDTH, SequenceForm
from sbr_core.schema.arrays import Floats


@inline_function(allocates=False)
def get_rows(vector: Floats) -> LanePointer:
    """Return a pointer to `vector` that reads and writes a row at a time."""
    return get_interleaved_pointer(vector, make_vector(LANES))


@inline_function(allocates=False)
def compute_realization(form: SequenceForm, player: int, profile: Floats, plan: Floats) -> None:
    """Write the realization plan of `player` under `profile` into its part of `plan`."""
    plan[form.roots[player]] = 1.0
    probabilities, plan_rows = get_rows(profile), get_rows(plan)
    for block in range(
        np.uint64(form.block_starts[player]), np.uint64(form.block_starts[player + 1])
    ):
        reach = get_pointer(plan, truncate(get_rows(form.parents)[block]))[0]
        for row in range(form.block_rows[block, 0], form.block_rows[block, 1]):
            plan_rows[row] = reach * probabilities[row]


@inline_function(allocates=False)
def compute_direct_payoffs(form: SequenceForm, player: int, plan: Floats, out: Floats) -> None:
    """Write into `out` what each sequence of `player` earns before its next move, under `plan`."""
    sequences = form.entry_sequences
    for sequence in range(np.uint64(form.roots[player]), np.uint64(form.roots[player + 1])):
        out[sequence] = 0.0
    start, stop = np.uint64(form.entry_starts[player]), np.uint64(form.entry_starts[player + 1])
    if sequences.shape[1] == 2:
        for entry in range(start, stop):
            paid = sequences[entry, 0]
            out[paid] = fma(form.weights[entry], plan[sequences[entry, 1]], out[paid])
        return
    for entry in range(start, stop):
        weight = form.weights[entry]
        for other in range(1, sequences.shape[1]):
            weight *= plan[sequences[entry, other]]
        out[sequences[entry, 0]] += weight


@inline_function(allocates=False)
def compute_block_mean(form: SequenceForm, block: int, profile: Floats, values: Floats) -> Lanes:
    """Return the mean of the action `values` in each set of `block`, under `profile`."""
    probabilities, value_rows, mean = get_rows(profile), get_rows(values), 0.0
    for row in range(form.block_rows[block, 0], form.block_rows[block, 1]):
        mean = fma(probabilities[row], value_rows[row], mean)
    return mean


@inline_function(allocates=False)
def add_to_parents(
    form: SequenceForm, block: int, amounts: Lanes, values: Floats, scratch: Floats
) -> None:
    """Add each set's `amounts` to its parent in `values`. `scratch` holds one row."""
    # Lane by lane, because sets may share a parent.
    get_rows(scratch)[0] = amounts
    for lane in range(WIDTH):
        values[np.uint32(form.parents[np.uint64(block), lane])] += scratch[lane]


@inline_function(allocates=False)
def normalize_block(form: SequenceForm, block: int, total: Lanes, weights: Floats) -> None:
    """Divide the `weights` of each set in `block` by their `total`; if that is 0, by equal ones."""
    rows, start, stop = get_rows(weights), form.block_rows[block, 0], form.block_rows[block, 1]
    increment = where(total > 0.0, 0.0, 1.0)
    total += increment * (stop - start)
    for row in range(start, stop):
        rows[row] = (rows[row] + increment) / total


@kernel(allocates=False)
def normalize_weights(form: SequenceForm, weights: Floats) -> None:
    """Turn the `[batch, sequence]` `weights` into profiles, in place."""
    for index in range(len(weights)):
        rows = get_rows(weights[index])
        for block in range(len(form.block_rows)):
            total = 0.0
            for row in range(form.block_rows[block, 0], form.block_rows[block, 1]):
                total += rows[row]
            normalize_block(form, block, total, weights[index])


@kernel(allocates=False)
def compute_counterfactual_values(
    form: SequenceForm, profiles: Floats, plan: Floats, values: Floats, best_values: Floats
) -> None:
    """Fill `values` and `best_values`, `[batch, sequence]` like `profiles`, in the form's units.

    After each sequence its player follows the profile, or a best response. `plan` is scratch.
    """
    player_count = len(form.roots) - 1
    for index in range(len(profiles)):
        profile, value, best_value = profiles[index], values[index], best_values[index]
        for player in range(player_count):
            compute_realization(form, player, profile, plan)
        for player in range(player_count):
            compute_direct_payoffs(form, player, plan, value)
        for sequence in range(len(plan)):
            best_value[sequence] = value[sequence]
        for block in range(len(form.block_rows) - 1, -1, -1):
            best = -np.inf
            for row in range(form.block_rows[block, 0], form.block_rows[block, 1]):
                best = maximum(best, get_rows(best_value)[row])
            add_to_parents(
                form, block, compute_block_mean(form, block, profile, value), value, plan
            )
            add_to_parents(form, block, best, best_value, plan)
