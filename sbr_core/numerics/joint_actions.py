"""Kernels over the joint actions of one node (a state or a graph node), for independent policies.

A profile is a flat array of probabilities, in which action axis `axis` of `node` starts at
`layout.slots[node, axis]`. A cell is one joint action. Indices are unsigned where speed matters,
which avoids numba's check for negative indices.
"""

import numpy as np

from sbr_core.compiler.arithmetic import LOG2_E, exp2, log2, maximum
from sbr_core.compiler.decorators import inline_function
from sbr_core.games.layout import Layout
from sbr_core.schema.arrays import Floats

NO_AXIS = -1
MIN_PROBABILITY = 1e-300


@inline_function(allocates=False)
def compute_joint_probabilities(
    layout: Layout, node: int, others: Floats, axis: int, policy: Floats, out: Floats, offset: int
) -> None:
    """Write the probability of every cell of `node` to `out`, starting at `offset`.

    The factor for `axis` comes from the profile `policy`, and the other factors from the profile
    `others`. With `axis=NO_AXIS`, all come from `others`.
    """
    _compute_outer_product(
        layout, node, others, axis, policy, 0, layout.counts.shape[1], out, offset
    )


@inline_function(allocates=False)
def marginalize_table(
    layout: Layout,
    node: int,
    profile: Floats,
    axis: int,
    table: Floats,
    offset: int,
    out: Floats,
    scratch: Floats,
) -> None:
    """Average the cells of `node` over every axis but `axis`, weighted by `profile`.

    The cells start at `table[offset]`. Writes the slots of `axis` in the profile-shaped `out`, and
    overwrites `scratch`, whose length is at least the node's cell count plus 1.
    """
    outer_size = _compute_outer_product(
        layout, node, profile, NO_AXIS, profile, 0, axis, scratch, 0
    )
    axis_count = layout.counts.shape[1]
    inner_size = _compute_outer_product(
        layout, node, profile, NO_AXIS, profile, axis + 1, axis_count, scratch, outer_size
    )
    count, slot = layout.counts[node, axis], layout.slots[node, axis]
    for action in range(count):
        out[np.uint64(slot + action)] = 0.0
    for block in range(outer_size):
        weight, start = scratch[block], offset + block * count * inner_size
        if inner_size == 1:
            weight *= scratch[outer_size]
            for action in range(count):
                out[np.uint64(slot + action)] += weight * table[np.uint64(start + action)]
        else:
            for action in range(count):
                total = compute_dot_product(
                    scratch, outer_size, table, start + action * inner_size, inner_size
                )
                out[np.uint64(slot + action)] += weight * total


@inline_function(allocates=False)
def compute_dot_product(
    left: Floats, left_offset: int, right: Floats, right_offset: int, length: int
) -> float:
    """Return the dot product of `length` entries of `left` and `right`, from the given offsets.

    Four accumulators hide the latency of addition, and the summation order is fixed.
    """
    first = second = third = fourth = 0.0
    for quad in range(length >> 2):
        x, y = left_offset + 4 * quad, right_offset + 4 * quad
        first += left[np.uint64(x)] * right[np.uint64(y)]
        second += left[np.uint64(x + 1)] * right[np.uint64(y + 1)]
        third += left[np.uint64(x + 2)] * right[np.uint64(y + 2)]
        fourth += left[np.uint64(x + 3)] * right[np.uint64(y + 3)]
    for index in range(length & ~3, length):
        first += left[np.uint64(left_offset + index)] * right[np.uint64(right_offset + index)]
    return (first + second) + (third + fourth)


@inline_function(allocates=False)
def apply_softmax(logits: Floats, out: Floats, offset: int, count: int) -> float:
    """Write the softmax of `logits[offset : offset + count]` to the same slice of `out`.

    Returns the slice's log-sum-exp. `out` may be `logits`.
    """
    max_logit = logits[np.uint64(offset)]
    for action in range(1, count):
        max_logit = maximum(max_logit, logits[np.uint64(offset + action)])
    for action in range(count):
        index = np.uint64(offset + action)
        out[index] = exp2((logits[index] - max_logit) * LOG2_E)
    total = 0.0
    for action in range(count):
        total += out[np.uint64(offset + action)]
    for action in range(count):
        out[np.uint64(offset + action)] /= total
    return float(max_logit + compute_safe_log(total))


@inline_function(allocates=False)
def compute_entropy(layout: Layout, node: int, profile: Floats, axis: int) -> float:
    """Return the entropy, in nats, of the policy in `profile` for `axis` at `node`."""
    total = 0.0
    for action in range(layout.counts[node, axis]):
        probability = profile[np.uint64(layout.slots[node, axis] + action)]
        total -= probability * compute_safe_log(probability)
    return total


@inline_function(allocates=False)
def compute_safe_log(probability: float) -> float:
    """Return the natural logarithm of `probability`, clamped so that 0 log 0 is 0."""
    return float(log2(max(probability, MIN_PROBABILITY)) / LOG2_E)


@inline_function(allocates=False)
def sample_categorical(
    probabilities: Floats, offset: int, count: int, uniform_sample: float
) -> int:
    """Return the index that `uniform_sample`, in [0, 1), selects by the inverse CDF.

    The distribution is `probabilities[offset : offset + count]`.
    """
    outcome, total = 0, 0.0
    for index in range(count - 1):
        total += probabilities[np.uint64(offset + index)]
        outcome += total <= uniform_sample
    return outcome


@inline_function(allocates=False)
def _compute_outer_product(
    layout: Layout,
    node: int,
    others: Floats,
    policy_axis: int,
    policy: Floats,
    start_axis: int,
    stop_axis: int,
    out: Floats,
    offset: int,
) -> int:
    """Write the outer product of axes `start_axis` to `stop_axis - 1` from `out[offset]` on.

    Returns its length. The factor for `policy_axis` comes from `policy`, the rest from `others`.
    """
    out[np.uint64(offset)] = 1.0
    size = 1
    for axis in range(stop_axis - 1, start_axis - 1, -1):
        count, slot = layout.counts[node, axis], layout.slots[node, axis]
        for action in range(count - 1, -1, -1):
            entry = np.uint64(slot + action)
            factor = policy[entry] if axis == policy_axis else others[entry]
            for index in range(size):
                out[np.uint64(offset + action * size + index)] = (
                    factor * out[np.uint64(offset + index)]
                )
        size *= count
    return size
