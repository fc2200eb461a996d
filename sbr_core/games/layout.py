"""Offsets of joint actions and policies in the flat arrays that kernels use."""

from typing import NamedTuple

import numpy as np

from sbr_core.schema.arrays import Ints


class Layout(NamedTuple):
    """Index arrays of a game.

    A *node* is a state or an inner graph node. An *axis* is one component of the joint action. A
    *profile* is the concatenation of the policies of all axes.
    """

    counts: Ints
    """`[node, axis]`: the action count."""
    slots: Ints
    """`[node, axis]`: the offset of the first action's probability in a profile."""
    cell_start: Ints
    """`[node + 1]`: the index of the first joint action. The last axis varies fastest."""


def build_layout(counts: Ints, widths: Ints) -> Layout:
    """Return the layout for action `counts`, with `widths[node, axis]` profile entries each."""
    offsets = np.cumsum(widths.T).reshape(widths.T.shape).T - widths
    cell_start = np.concatenate([[0], np.cumsum(counts.prod(axis=1))])
    return Layout(np.ascontiguousarray(counts), np.ascontiguousarray(offsets), cell_start)
